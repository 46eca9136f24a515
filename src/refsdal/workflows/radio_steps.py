"""The costly steps that lead to the mode of a model of visibilities, each kept in the journal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from refsdal.inference.ascent import Peak, climb, newton_step
from refsdal.model.visibility_correction import Correction, Measured, measure
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.workflows.journal import Journal
from refsdal.workflows.settings import FitSettings

_MOST_STEPS = 12
_FEWEST_POINTS, _MOST_POINTS = 3, 40  # at which the determinant is measured
_WANTED_SCATTER = 0.1  # in ln E


@dataclass(frozen=True)
class Steps:
    """`update` takes the keywords of a progress bar."""

    journal: Journal
    settings: FitSettings
    update: Callable[..., None]

    def climb(self, posterior: MarginalPosterior, peak: Peak, last: bool = True) -> Peak:
        """A level that is not the `last` need only come near its mode."""
        self.update(status=f"{sum(len(source.places) for source in posterior.sources.values())} vertices")
        if not posterior.iterative:
            return self._peak(partial(climb, posterior, peak, _MOST_STEPS))
        size = len(peak.center)
        for _ in range(_MOST_STEPS):
            peak = self._peak(partial(newton_step, self._corrected_at(posterior, peak), peak))
            if peak.height < size * (1 if last else 2):
                break
        # A slope at one point is rough, and can stall on a ridge that wide differences follow.
        for _ in range(_MOST_STEPS if last else 0):
            before, peak = peak, self._peak(partial(climb, self._corrected_at(posterior, peak), peak, 4, 2.0))
            if np.sum(peak.standardised(before.center) ** 2) < 2 * size:
                break
        return peak

    def _corrected_at(self, posterior: MarginalPosterior, peak: Peak) -> MarginalPosterior:
        correction = Correction.through(posterior, peak, [self._measured(posterior, peak)])
        return replace(posterior, correction=correction)

    def correction(self, posterior: MarginalPosterior, peak: Peak) -> Correction:
        """The determinants across a posterior, measured at typical draws until they are predicted."""
        size, rng = len(peak.center), np.random.default_rng(self.settings.seed)
        self.update(status="the determinant")
        measured = [self._measured(posterior, peak, fine=True)]
        while True:
            self.update(status=f"the determinant, at point {len(measured) + 1}")
            white = rng.standard_normal(size)
            point = peak.center + white * np.sqrt(size) / np.linalg.norm(white) @ peak.axes
            measured.append(self._measured(posterior, peak._replace(center=point)))
            correction = Correction.through(posterior, peak, measured)
            settled = len(measured) >= _FEWEST_POINTS and correction.scatter < _WANTED_SCATTER
            if settled or len(measured) >= _MOST_POINTS:
                return correction

    def _measured(self, posterior: MarginalPosterior, at: Peak, fine: bool = False) -> Measured:
        rng = np.random.default_rng([self.settings.seed, self.journal.count])
        return self.journal.step(partial(measure, posterior, at, rng, fine))

    def _peak(self, search: Callable[[], Peak]) -> Peak:
        found = self.journal.step(lambda: search()._asdict())
        return Peak(found["center"], found["axes"], float(found["height"]))
