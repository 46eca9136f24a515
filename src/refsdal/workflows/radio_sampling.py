"""The posterior and evidence of one model of visibilities, by importance sampling about its mode."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import numpy as np

from refsdal.inference.ascent import Peak, climb
from refsdal.inference.diagnostics import MAX_R_HAT, MIN_ESS, estimates
from refsdal.inference.importance import MAX_TAIL_INDEX, WeightedDraws, propose
from refsdal.model.posterior import Posterior
from refsdal.model.reported import reported
from refsdal.model.visibility_correction import Correction, Shortfall
from refsdal.model.visibility_posterior import STRENGTH_WIDTH, MarginalPosterior
from refsdal.workflows.journal import Journal
from refsdal.workflows.radio_problem import RadioProblem
from refsdal.workflows.settings import FitSettings
from refsdal.workflows.variants import unwrapped

_MOST_STEPS = 12
_SPARE_POINTS = 4  # beyond the terms of the determinant's plane, to measure its scatter
_STRENGTH_SPAN, _WIDTH_SPAN = 0.9, 0.3  # in their logarithms, over which the determinant is measured
_FIRST_WIDTH = 1.4  # of the first proposal, since a proposal shrinks more readily than it grows
_MOST_SCATTER = 0.5  # in ln E


@dataclass(frozen=True, eq=False)
class Sampled:
    """`draws` are (chain, draw) arrays of equal weight. `best` is the point of highest density."""

    draws: dict[str, np.ndarray]
    units: dict[str, str]
    best: np.ndarray
    log_evidence: tuple[float, float]
    statistics: dict[str, float]
    problems: list[str]


@dataclass(frozen=True)
class Steps:
    """The costly steps, each kept in the journal. `update` takes the keywords of a progress bar."""

    journal: Journal
    settings: FitSettings
    update: Callable[..., None]

    def climb(self, posterior: MarginalPosterior, start: Peak, tolerance: float = 1.0) -> Peak:
        self.update(status=f"{sum(len(source.places) for source in posterior.sources.values())} vertices")
        found = self.journal.step(lambda: climb(posterior, start, _MOST_STEPS, tolerance)._asdict())
        return Peak(found["center"], found["axes"], float(found["height"]))

    def corrected(self, posterior: MarginalPosterior, peak: Peak) -> tuple[MarginalPosterior, Peak, float]:
        """With the true determinant in place of the preconditioner's, its mode, and the error of its ln E."""
        count, size, sources = posterior.source_variables, len(peak.center), len(posterior.sources)
        spans = np.r_[
            np.full(count - sources, _WIDTH_SPAN), np.full(sources, _STRENGTH_SPAN / STRENGTH_WIDTH)
        ]
        shifts = spans[:, None] * np.eye(size)[-count:]
        # The preconditioner's determinant prefers too high a strength.
        middle = peak.center - shifts[-sources:].sum(axis=0)
        shortfall = Shortfall(posterior, middle, self.settings.seed)

        def measured(points: np.ndarray) -> tuple[np.ndarray, float]:
            found = []
            for number, point in enumerate(points, 1):
                self.update(status=f"the determinant, {number} of {len(points)}")
                found.append(self.journal.step(lambda point=point: shortfall(point)))  # type: ignore[misc]
            return np.array([each["value"] for each in found]), float(found[0]["error"])

        values = measured(middle + np.vstack([0 * middle, -shifts, shifts]))[0]
        below, above = values[1:].reshape(2, count) - values[0]
        curves = [
            np.polynomial.Polynomial.fit(at + span * np.array([-1, 0, 1]), [low, 0, high], 2)
            for at, span, low, high in zip(middle[-count:], spans, below, above, strict=True)
        ]
        correction = Correction(curves)
        peak = self.climb(replace(posterior, correction=correction), peak)
        # The corners of a simplex and a few random points, all at the typical distance of a draw.
        rng = np.random.default_rng(self.settings.seed)
        corners = np.linalg.svd(np.ones((1, size + 1)))[2][1:].T
        white = np.vstack([corners, rng.standard_normal((_SPARE_POINTS, size))])
        points = peak.center + np.sqrt(size) * white / np.linalg.norm(white, axis=1)[:, None] @ peak.axes
        values, error = measured(points)
        correction = correction.through(peak, points, values)
        peak = peak._replace(center=peak.center + np.asarray(correction.plane)[1:] @ peak.axes)
        return replace(posterior, correction=correction), peak, float(np.hypot(error, correction.scatter))

    def sample(self, problem: RadioProblem, posterior: MarginalPosterior, peak: Peak) -> Sampled:
        """Add batches until every reported number has converged, or the limit is reached."""
        settings, weighted, error = self.settings, WeightedDraws(), 0.0
        if not posterior.exact:
            posterior, peak, error = self.corrected(posterior, peak)
            posterior.anchor(peak.center)
        limit, size = settings.chains * settings.max_draws, len(peak.center)
        batch, rows = max(100, 12 * size, size**2), list[np.ndarray]()
        scalars = Posterior(problem.tracer.layout, {})

        def report(u: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
            found = jax.device_get(reported(scalars, u[: len(problem.start)], problem.theta_e))
            for name in posterior.sources:
                found[f"data.{name}.strength", "(Jy/pixel)^-2"] = posterior.strength(u, name)
                if posterior.concentrated:
                    found[f"data.{name}.envelope_width", ""] = posterior.width(u, name)
            return found

        def evaluate(points: np.ndarray) -> dict[str, np.ndarray]:
            numbers = np.array([list(report(point).values()) for point in points])
            return {"points": points, "log_density": posterior.log_density(points), "reported": numbers}

        units, peak = dict(report(peak.center).keys()), peak._replace(axes=_FIRST_WIDTH * peak.axes)
        while True:
            rng = np.random.default_rng([settings.seed, self.journal.count])
            points = propose(peak, batch, rng)
            step = self.journal.step(lambda points=points: evaluate(points))  # type: ignore[misc]
            weighted = weighted.extended(peak, step["points"], step["log_density"])
            rows.append(step["reported"])
            ess, spent = weighted.effective_size, len(weighted.points)
            self.update(completed=min(ess, MIN_ESS), total=MIN_ESS, status=f"ESS {ess:.0f} of {spent} draws")
            if ess >= MIN_ESS or spent >= limit:
                length = max(int(min(spent, 4 * ess)) // settings.chains, 20)
                chosen = np.concatenate(rows)[weighted.resampled(settings.chains * length, rng)]
                draws = dict(zip(units, chosen.T.reshape(len(units), settings.chains, length), strict=True))
                problems = _doubts(weighted, draws)
                if not problems or spent >= limit:
                    break
            peak = weighted.next_proposal()
        if (scatter := getattr(posterior.correction, "scatter", 0.0)) > _MOST_SCATTER:
            problems.append(
                f"The determinant is known across the posterior only to {scatter:.1f} in ln E. Use a smaller"
                " mask or max_baseline, for which it is exact."
            )
        value, noise = weighted.log_integral
        return Sampled(
            draws,
            units,
            weighted.points[np.concatenate(weighted.log_densities).argmax()],
            (value + posterior.log_constant, float(np.hypot(noise, error))),
            {"importance_draws": spent, "weights_ess": ess, "pareto_k": weighted.tail_index},
            problems,
        )


def _doubts(weighted: WeightedDraws, draws: dict[str, np.ndarray]) -> list[str]:
    remedy = "Raise sampler.max_draws, or narrow the priors of parameters that the data do not measure."
    varying = {name: values for name, values in unwrapped([draws])[0].items() if np.ptp(values) != 0}
    if weighted.effective_size < MIN_ESS:
        return [
            f"The importance weights have an ESS of {weighted.effective_size:.0f}, under {MIN_ESS}. {remedy}"
        ]
    if not weighted.tail_index <= MAX_TAIL_INDEX:
        return [f"The importance weights have a heavy tail (Pareto k = {weighted.tail_index:.2f}). {remedy}"]
    slow = [name for name, estimate in estimates(varying).items() if not estimate.converged]
    return [f"{name} misses R-hat <= {MAX_R_HAT} or ESS >= {MIN_ESS}. {remedy}" for name in slow[:1]]
