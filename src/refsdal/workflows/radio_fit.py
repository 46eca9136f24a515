"""A whole fit to visibilities, with the source integrated out (Powell et al. 2022)."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from refsdal.inference.ascent import Peak
from refsdal.lensing.curves import critical_curves
from refsdal.model.declaration import Model
from refsdal.model.posterior import Posterior
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.model.visibility_source import MeshSource
from refsdal.progress import progress_bar
from refsdal.radio.reduction import Reduction
from refsdal.radio.taper import tapered
from refsdal.workflows import radio_problem, variants
from refsdal.workflows.journal import Journal
from refsdal.workflows.radio_problem import RadioProblem
from refsdal.workflows.radio_products import radio_products
from refsdal.workflows.radio_sampling import Sampled, sample
from refsdal.workflows.radio_start import first_lens
from refsdal.workflows.radio_steps import Steps
from refsdal.workflows.result import RadioProducts, Result, Variant
from refsdal.workflows.settings import FitSettings

_LEAST_GAIN = 5.0  # in ln E, over no lens at all
_LARGEST_RESIDUAL = 7.0, 0.03  # in the noise, and of the dirty image's peak; both must be exceeded


class Ladder:
    """The data at each resolution, from coarse to fine, shared by the variants of a model."""

    def __init__(self, reductions: Mapping[str, Reduction], journal: Journal) -> None:
        self.reductions, self.journal, self.levels = reductions, journal, radio_problem.ladder(reductions)
        self.weights = {name: reduction.noise**-2 for name, reduction in reductions.items()}
        self.source = cache(lambda name, stride: MeshSource.of(tapered(reductions[name], stride)))
        self._search = cache(self._first_lens)

    def _first_lens(self, given: complex | None, concentrated: bool) -> dict[str, np.ndarray]:
        name, stride = next(iter(self.levels[0].items()))
        sources = {name: self.source(name, stride)}
        coarse = MarginalPosterior(lambda u, _, places: places, sources, self.weights, concentrated)
        return self.journal.step(lambda: first_lens(coarse, self.reductions[name], given))

    def first_lens(self, model: Model) -> dict[str, np.ndarray]:
        """It is the same for every mass model, which so share their origin and their priors."""
        return self._search(radio_problem.given_position(model), radio_problem.is_concentrated(model))

    def find_mode(self, model: Model, steps: Steps) -> tuple[RadioProblem, MarginalPosterior, Peak]:
        steps.update(status="a first lens")
        first, concentrated = self.first_lens(model), radio_problem.is_concentrated(model)
        problem = radio_problem.complete(model, self.reductions, first["mass"], complex(first["center"]))
        start = np.r_[problem.start, np.repeat(first["source"], len(self.reductions))]
        peak = Peak(start, 0.01 * np.eye(len(start)))
        for level in self.levels:
            sources = {name: self.source(name, stride) for name, stride in level.items()}
            posterior = MarginalPosterior(problem.tracer, sources, self.weights, concentrated)
            peak = steps.climb(posterior, peak, last=level is self.levels[-1])
        return problem, posterior, peak

    def doubts(self, model: Model, radio: Mapping[str, RadioProducts]) -> Iterator[str]:
        if not self.first_lens(model)["gain"] > _LEAST_GAIN:
            yield "No lens explains the emission better than none. Give lens.position, or a mask."
        for name, each in radio.items():
            limit = max(_LARGEST_RESIDUAL[0] * each.noise, _LARGEST_RESIDUAL[1] * each.dirty.max())
            if not np.abs(each.residual).max() < limit:
                yield (
                    f"data.{name}: the residual image reaches {each.residual_peak:.0f} sigma. Look in it for"
                    " emission outside the mask, a galaxy to add, or errors of calibration."
                )


def fit_visibilities(
    model: Model, data: Mapping[str, Any], settings: FitSettings, journal: Journal
) -> Result:
    declared, began = variants.declared_variants(model, settings.variants), time.perf_counter()
    for _, variant in declared:
        radio_problem.check(variant, data)
    ladder = Ladder({name: item.reduce() for name, item in data.items()}, journal)
    with progress_bar("Finding the mode") as update:
        modes = [ladder.find_mode(variant, Steps(journal, settings, update)) for _, variant in declared]
    found = time.perf_counter()
    with progress_bar("Sampling") as update:
        samples = [sample(Steps(journal, settings, update), *mode) for mode in modes]
    timing = {"seconds_to_mode": found - began, "seconds_sampling": time.perf_counter() - found}
    weights = variants.weights_of([each.log_evidence[0] for each in samples], settings.variant_weights)
    best = int(np.argmax(weights))
    result = _result(*modes[best][:2], samples, best, [labels for labels, _ in declared], weights)
    doubts = tuple(ladder.doubts(declared[best][1], result.radio))
    return replace(result, problems=result.problems + doubts, sampler=result.sampler | timing)


def _result(
    problem: RadioProblem,
    posterior: MarginalPosterior,
    samples: list[Sampled],
    best: int,
    labels: list[dict[str, str]],
    weights: np.ndarray,
) -> Result:
    runs, chosen = variants.unwrapped([each.draws for each in samples]), samples[best]
    draws, parameters = variants.pooled(runs, weights)
    # Equally weighted draws are worth no more than the weights that they were drawn with.
    most = sum(each.statistics["weights_ess"] for each in samples)
    lens = Posterior(problem.tracer.layout, {}).model_at(chosen.best[: len(problem.start)]).tracer()
    curves = critical_curves(lens, 2.5 * problem.theta_e)
    return Result(
        model=problem.model,
        draws=draws,
        parameters={name: replace(one, ess=min(one.ess, most)) for name, one in parameters.items()},
        units={name: chosen.units[name] for name in draws},
        problems=tuple(dict.fromkeys(problem for each in samples for problem in each.problems)),
        log_evidence=chosen.log_evidence,
        images={},
        radio={name: radio_products(problem, posterior, chosen.best, name) for name in posterior.sources},
        critical_curves=[curve.curve for curve in curves],
        caustics=[curve.caustic for curve in curves],
        variants=tuple(
            Variant(
                label,
                float(weight),
                each.log_evidence,
                {name: float(np.median(values)) for name, values in run.items()},
                {name: float(np.std(values)) for name, values in run.items()},
            )
            for label, weight, each, run in zip(labels, weights, samples, runs, strict=True)
        ),
        error_budget=variants.error_budget(runs, labels, weights, list(draws)),
        sampler=chosen.statistics,
    )
