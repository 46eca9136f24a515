"""The costly steps that lead to the mode of a model of visibilities, each kept in the journal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from refsdal.inference.ascent import Peak, climb
from refsdal.model.visibility_correction import Correction, Shortfall
from refsdal.model.visibility_posterior import STRENGTH_WIDTH, MarginalPosterior
from refsdal.workflows.journal import Journal
from refsdal.workflows.settings import FitSettings

_MOST_STEPS, _MOST_ROUNDS = 12, 4
_SPARE_POINTS = 4  # beyond the terms of the determinant's plane, to measure its scatter
_STRENGTH_SPAN, _WIDTH_SPAN = 0.9 / STRENGTH_WIDTH, 0.5  # over which the determinant is measured


@dataclass(frozen=True)
class Steps:
    """`update` takes the keywords of a progress bar."""

    journal: Journal
    settings: FitSettings
    update: Callable[..., None]

    def climb(self, posterior: MarginalPosterior, start: Peak, tolerance: float = 1.0) -> Peak:
        self.update(status=f"{sum(len(source.places) for source in posterior.sources.values())} vertices")
        found = self.journal.step(lambda: climb(posterior, start, _MOST_STEPS, tolerance)._asdict())
        return Peak(found["center"], found["axes"], float(found["height"]))

    def corrected(self, rough: MarginalPosterior, peak: Peak) -> tuple[MarginalPosterior, Peak, float, float]:
        """With the true determinant in place of the preconditioner's, and its mode.

        Then come the error of its ln E, and the part of that which varies across the posterior.
        """
        # The preconditioner's determinant prefers too high a strength.
        center = peak.center.copy()
        center[-len(rough.sources) :] -= _STRENGTH_SPAN
        shortfall = Shortfall(rough, center, self.settings.seed)
        correction, peak = self._curves(shortfall, peak._replace(center=center))
        # The corners of a simplex and a few random points, all at the typical distance of a draw.
        size, rng = len(center), np.random.default_rng(self.settings.seed)
        corners = np.linalg.svd(np.ones((1, size + 1)))[2][1:].T
        white = np.vstack([corners, rng.standard_normal((_SPARE_POINTS, size))])
        white *= np.sqrt(size) / np.linalg.norm(white, axis=1)[:, None]
        for _ in range(_MOST_ROUNDS):
            points, before = peak.center + white @ peak.axes, correction
            values, error = self._measured(shortfall, points)
            correction = correction.through(peak, points, values)
            posterior = replace(rough, correction=correction)
            # A tilt moves the mode by as many sigma. It must stay among the points that were measured.
            tilt = np.array([correction(u) - before(u) for u in [peak.center, *peak.center + peak.axes]])
            if np.sum((shift := tilt[1:] - tilt[0]) ** 2) < size:
                peak = peak._replace(center=peak.center + shift @ peak.axes)
                return posterior, peak, float(np.hypot(error, correction.scatter)), correction.scatter
            peak = self.climb(posterior, peak)
        raise np.linalg.LinAlgError("the correction to the determinant did not settle")

    def _curves(self, shortfall: Shortfall, peak: Peak) -> tuple[Correction, Peak]:
        """Parabolas in the sources' variables, measured again until their mode lies within them."""
        rough = shortfall.posterior
        count, sources = rough.source_variables, len(rough.sources)
        spans = np.r_[np.full(count - sources, _WIDTH_SPAN), np.full(sources, _STRENGTH_SPAN)]
        shifts = spans[:, None] * np.eye(len(peak.center))[-count:]
        for _ in range(_MOST_ROUNDS):
            middle = peak.center
            values = self._measured(shortfall, middle + np.vstack([0 * middle, -shifts, shifts]))[0]
            sides = (values[1:].reshape(2, count) - values[0]).T
            correction = Correction(
                [
                    np.polynomial.Polynomial.fit([at - span, at, at + span], [below, 0, above], 2)
                    for at, span, (below, above) in zip(middle[-count:], spans, sides, strict=True)
                ]
            )
            peak = self.climb(replace(rough, correction=correction), peak)
            if np.all(np.abs(peak.center - middle)[-count:] < 0.7 * spans):
                break
        return correction, peak

    def _measured(self, shortfall: Shortfall, points: np.ndarray) -> tuple[np.ndarray, float]:
        found = []
        for number, point in enumerate(points, 1):
            self.update(status=f"the determinant, {number} of {len(points)}")
            found.append(self.journal.step(partial(shortfall, point)))
        return np.array([each["value"] for each in found]), float(found[0]["error"])
