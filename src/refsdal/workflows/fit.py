"""A whole fit: from a declared model and its data to a converged posterior."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from refsdal.inference.diagnostics import MIN_ESS
from refsdal.lensing.curves import critical_curves
from refsdal.model.declaration import Model
from refsdal.progress import progress_bar
from refsdal.radio.visibilities import Visibilities
from refsdal.workflows import checks, variants
from refsdal.workflows.completion import Problem, complete
from refsdal.workflows.journal import Journal
from refsdal.workflows.mode import Search
from refsdal.workflows.pilot import Descent, Pilot
from refsdal.workflows.products import image_products
from refsdal.workflows.radio_fit import fit_visibilities
from refsdal.workflows.radio_joint import fit_jointly
from refsdal.workflows.result import Result, Variant
from refsdal.workflows.sampling import Chains
from refsdal.workflows.settings import FitSettings

_FEWEST_DRAWS = 20


@dataclass(frozen=True, eq=False)
class Mode:
    """One variant at its mode. Those of one `family` differ only in their default resolution."""

    labels: dict[str, str]
    family: int
    descent: Descent
    history: list[tuple[str, Pilot]]


def fit_model(
    model: Model, data: Mapping[str, Any], settings: FitSettings | None = None, journal: Path | None = None
) -> Result:
    """Finished steps are kept in the folder `journal`, from which a second call resumes."""
    settings = settings or FitSettings()
    steps = Journal(journal, settings.blind)
    radio = [isinstance(item, Visibilities) for item in data.values()]
    if not any(radio):
        return _fit_terms(model, data, settings, steps)
    if all(radio):
        return fit_visibilities(model, data, settings, steps)
    return fit_jointly(model, data, settings, steps, _fit_terms)


def _fit_terms(model: Model, data: Mapping[str, Any], settings: FitSettings, steps: Journal) -> Result:
    began = time.perf_counter()
    modes = find_modes(model, data, settings, steps)
    searching = time.perf_counter() - began
    result = sample_modes(modes, settings, steps)
    return replace(result, sampler=result.sampler | {"seconds_to_mode": searching})


def find_modes(model: Model, data: Mapping[str, Any], settings: FitSettings, journal: Journal) -> list[Mode]:
    declared = variants.declared_variants(model, settings.variants)
    problems = [(labels, complete(variant, data, journal)) for labels, variant in declared]
    spread = not any(name.endswith(".size") for name in settings.variants)
    return [mode for family, each in enumerate(problems) for mode in _modes(family, *each, spread, journal)]


def sample_modes(modes: Sequence[Mode], settings: FitSettings, journal: Journal) -> Result:
    weights, began = _weights(modes, settings.variant_weights), time.perf_counter()
    chains = _sample(modes, weights, settings, journal)
    return _result(modes, weights, chains, {"seconds_sampling": time.perf_counter() - began})


def _modes(
    family: int, labels: dict[str, str], problem: Problem, spread: bool, journal: Journal
) -> list[Mode]:
    with progress_bar("Finding the mode") as update:
        search = Search(journal, lambda status: update(status=status))
        descent, sizes = search.find_mode(problem)
        if not (sizes and spread):
            return [Mode(labels, family, descent, search.history)]
        descents = [
            descent,
            *(search.coarsened(descent.end, sizes, scale) for scale in variants.RESOLUTIONS[1:]),
        ]
    texts = (", ".join(str(round(scale * size)) for size in sizes.values()) for scale in variants.RESOLUTIONS)
    return [
        Mode(labels | {variants.RESOLUTION: text}, family, each, search.history)
        for text, each in zip(texts, descents, strict=True)
    ]


def _weights(modes: Sequence[Mode], kind: str) -> np.ndarray:
    """A family's resolutions share its weight equally, whatever their evidence: their spread is an error."""
    families = np.array([mode.family for mode in modes])
    counts = np.bincount(families)
    evidences = np.bincount(families, [mode.descent.log_evidence for mode in modes]) / counts
    return (variants.weights_of(evidences.tolist(), kind) / counts)[families]


def _sample(
    modes: Sequence[Mode], weights: np.ndarray, settings: FitSettings, journal: Journal
) -> list[Chains]:
    """Lengthen the chains until every reported number has converged, or the limit is reached."""
    with progress_bar("Sampling") as update:
        chains: list[Chains] = []
        for index, mode in enumerate(modes):
            update(status=f"warming up {index + 1} of {len(modes)}")
            like = chains[-1] if index and modes[index - 1].family == mode.family else None
            chains.append(Chains(mode.descent, settings.chains, [settings.seed, index], journal, like))
            chains[-1].advance(_FEWEST_DRAWS)
        total = min(settings.max_draws, max(_FEWEST_DRAWS, round(1.2 * MIN_ESS / settings.chains)))
        while True:
            for each, weight in zip(chains, weights, strict=True):
                if (more := max(round(total * weight), _FEWEST_DRAWS) - each.length) > 0:
                    each.advance(more)
            found = variants.pooled(variants.unwrapped([each.draws for each in chains]), weights)[1].values()
            ess, r_hat = min(e.ess for e in found), max(e.r_hat for e in found)
            update(
                completed=min(ess, MIN_ESS),
                total=MIN_ESS,
                status=f"least ESS {ess:.0f}, worst R-hat {r_hat:.3f}",
            )
            if all(e.converged for e in found) or total >= settings.max_draws:
                return chains
            total = min(settings.max_draws, round(total * np.clip(MIN_ESS / max(ess, 1), 1.15, 1.6)))


def _result(
    modes: Sequence[Mode], weights: np.ndarray, chains: Sequence[Chains], timing: dict[str, float]
) -> Result:
    runs = variants.unwrapped([each.draws for each in chains])
    draws, parameters = variants.pooled(runs, weights)
    best = int(np.argmax(weights))
    pilot, kept = modes[best].descent.end, np.concatenate(chains[best].joined("x"))
    images = {name: image_products(pilot, name, kept, modes[best].history) for name in pilot.problem.frames}
    curves = critical_curves(
        pilot.posterior.model_at(pilot.x).tracer(), 2.5 * pilot.problem.guesses[0].theta_e
    )
    evidences = [each.log_evidence() for each in chains]
    totals = {key: sum(each.statistics[key] for each in chains) for key in chains[0].statistics}
    sampler = {"gradients": totals["gradients"], "divergences": totals["divergences"]}
    sampler["acceptance"] = totals["accepted"] / totals["trajectories"]
    return Result(
        model=pilot.problem.model,
        draws=draws,
        parameters=parameters,
        units={name: chains[0].units[name] for name in draws},
        problems=(
            *checks.of_chains(parameters, totals),
            *checks.of_images(images, len(pilot.problem.points) > 0),
            *checks.of_psfs(images),
            *checks.of_quasar(pilot, kept, parameters, curves),
            *checks.of_priors(pilot, kept),
        ),
        log_evidence=evidences[best],
        images=images,
        critical_curves=[curve.curve for curve in curves],
        caustics=[curve.caustic for curve in curves],
        variants=tuple(
            Variant(
                mode.labels,
                float(weight),
                evidence,
                {name: float(np.median(values)) for name, values in run.items()},
                {name: float(np.std(values)) for name, values in run.items()},
            )
            for mode, weight, evidence, run in zip(modes, weights, evidences, runs, strict=True)
        ),
        error_budget=variants.error_budget(runs, [mode.labels for mode in modes], weights, list(draws)),
        sampler=sampler | timing,
    )
