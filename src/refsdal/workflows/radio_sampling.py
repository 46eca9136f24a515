"""The posterior and evidence of one model of visibilities, by importance sampling about its mode."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from refsdal.inference.ascent import Peak
from refsdal.inference.diagnostics import MAX_R_HAT, MIN_ESS, estimates
from refsdal.inference.importance import MAX_TAIL_INDEX, WeightedDraws
from refsdal.inference.iterative import BATCH
from refsdal.inference.transport import Transport
from refsdal.model.posterior import Posterior
from refsdal.model.reported import reported
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.model.visibility_source import MOST_DENSE
from refsdal.workflows.radio_problem import RadioProblem
from refsdal.workflows.radio_steps import Steps
from refsdal.workflows.variants import unwrapped

_FIRST_WIDTH = 1.2  # of the first proposal, since a proposal shrinks more readily than it grows
_MOST_SCATTER = 0.5  # in ln E
_MOST_DRIFT = 3.0  # sigma^2 for each variable
_ESS_PER_VARIABLE = 5  # that give a posterior's place and shape


@dataclass(frozen=True, eq=False)
class Sampled:
    """`draws` are (chain, draw) arrays of equal weight. `best` is the point of highest density."""

    draws: dict[str, np.ndarray]
    units: dict[str, str]
    best: np.ndarray
    moments: Peak
    posterior: MarginalPosterior  # with its determinants
    log_evidence: tuple[float, float]
    statistics: dict[str, float]
    problems: list[str]


def sample(
    steps: Steps, problem: RadioProblem, posterior: MarginalPosterior, peak: Peak, moves: int = 2
) -> Sampled:
    """Add batches until every reported number has converged, or the limit is reached.

    Where the draws lie far from the peak at which the determinant was measured, it starts again about them,
    at most `moves` times.
    """
    settings, weighted, error, faults = steps.settings, WeightedDraws(), 0.0, []
    if posterior.iterative:
        correction = steps.correction(posterior, peak)
        posterior, error = replace(posterior, correction=correction), correction.error
        posterior.anchor(peak.center)
        if not correction.scatter < _MOST_SCATTER:
            faults.append(
                f"The determinant is uncertain by over {_MOST_SCATTER} in ln E across the posterior. Narrow"
                f" the priors, or make pixel_scale finer. With up to {MOST_DENSE} vertices it is exact."
            )
    limit, size = settings.chains * settings.max_draws, len(peak.center)
    batch = BATCH * max(4, size**2 // BATCH)
    scalars = Posterior(problem.tracer.layout, {})

    def report(u: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        found = reported(scalars, u[: len(problem.start)], problem.theta_e)
        for name in posterior.sources:
            found[f"data.{name}.strength", "(Jy/pixel)^-2"] = posterior.strength(u, name)
            if posterior.concentrated:
                found[f"data.{name}.envelope_width", ""] = posterior.width(u, name)
        return found

    def evaluate(points: np.ndarray) -> dict[str, np.ndarray]:
        return {"points": points, "log_density": posterior.log_density(points)}

    row = cache(lambda number: list(report(weighted.points[number]).values()))
    units, proposal = dict(report(peak.center).keys()), Transport.around(peak, _FIRST_WIDTH)
    while True:
        rng = np.random.default_rng([settings.seed, steps.journal.count])
        step = steps.journal.step(partial(evaluate, proposal.draw(batch, rng)))
        weighted = weighted.extended(proposal, step["points"], step["log_density"])
        ess, spent = weighted.effective_size, len(weighted.points)
        steps.update(completed=min(ess, MIN_ESS), total=MIN_ESS, status=f"ESS {ess:.0f} of {spent} draws")
        drift = np.mean(peak.standardised(weighted.moments.center) ** 2) if posterior.iterative else 0.0
        if moves and drift > _MOST_DRIFT and ess > _ESS_PER_VARIABLE * size:
            return sample(steps, problem, posterior, weighted.moments, moves - 1)
        if ess >= MIN_ESS or spent >= limit:
            length = max(int(min(spent, 4 * ess)) // settings.chains, 20)
            chosen = np.array([row(number) for number in weighted.resampled(settings.chains * length, rng)])
            draws = dict(zip(units, chosen.T.reshape(len(units), settings.chains, length), strict=True))
            problems = _doubts(weighted, draws)
            if not problems or spent >= limit:
                break
        proposal = weighted.next_proposal()
    if drift > _MOST_DRIFT:
        faults.append(
            "The posterior lies far from where its determinant was measured, a sign that the"
            " pixels do not resolve the source. Make pixel_scale finer."
        )
    value, noise = weighted.log_integral
    return Sampled(
        draws,
        units,
        weighted.points[weighted.heights.argmax()],
        weighted.moments,
        posterior,
        (value + posterior.log_constant, float(np.hypot(noise, error))),
        {"importance_draws": spent, "weights_ess": ess, "pareto_k": weighted.tail_index},
        faults + problems,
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
