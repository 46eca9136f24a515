"""Visibilities with other data. They are fitted first, and enter the other data's fit as a Gaussian term.

Their exact evidence at that fit's draws then tests the Gaussian, and completes the joint evidence.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from scipy import special, stats

from refsdal.errors import InputError
from refsdal.inference.parameters import Ref
from refsdal.inference.priors import Prior
from refsdal.inference.tree import replace_named, walk
from refsdal.lensing.geometry import Position
from refsdal.light.pixels import Pixels
from refsdal.model.declaration import Band, Model
from refsdal.model.stars import Stars
from refsdal.model.visibility_term import VisibilityTerm, shared_variables
from refsdal.progress import progress_bar
from refsdal.radio.visibilities import Visibilities
from refsdal.workflows import completion, radio_problem
from refsdal.workflows.draws import mass_draws
from refsdal.workflows.framing import around
from refsdal.workflows.journal import Journal
from refsdal.workflows.radio_fit import Ladder
from refsdal.workflows.radio_products import radio_products
from refsdal.workflows.radio_sampling import Sampled, sample
from refsdal.workflows.radio_steps import Steps
from refsdal.workflows.result import Result
from refsdal.workflows.settings import FitSettings

ASTROMETRY = 0.1  # arcsec, of the visibilities' first lens about the other data's origin
_CHECKS = 256
_LEAST_SHARE, _MOST_SHIFT = 0.2, 0.5  # of the checks that count; sigma


def fit_jointly(
    model: Model,
    data: Mapping[str, Any],
    settings: FitSettings,
    journal: Journal,
    fit_others: Callable[[Model, Mapping[str, Any], FitSettings, Journal], Result],
) -> Result:
    radio = {name: item for name, item in data.items() if isinstance(item, Visibilities)}
    others = {name: item for name, item in data.items() if name not in radio}
    bands = {name: band for name, band in model.data.items() if name in radio}
    model = replace(model, data={name: band for name, band in model.data.items() if name not in radio})
    _check(model, settings)
    first = next(iter(radio))
    own = _radio_model(
        completion.complete(model, others), {first: Band(offset=around(0, 0, ASTROMETRY))} | bands
    )
    radio_problem.check(own, radio)
    ladder = Ladder({name: item.reduce() for name, item in radio.items()}, journal)
    with progress_bar("Fitting the visibilities") as update:
        problem, posterior, peak = ladder.find_mode(own, steps := Steps(journal, settings, update))
        sampled = sample(steps, problem, posterior, peak)
    term = VisibilityTerm.build(problem.tracer.layout, sampled.moments)
    result = fit_others(model, others | {first: term}, settings, journal)
    with progress_bar("Checking against the visibilities"):
        check = journal.step(lambda: _weighed(result, term, sampled, np.random.default_rng(settings.seed)))
    products = {name: radio_products(problem, posterior, check["best"], name) for name in radio}
    weights, lenses = special.softmax(check["log_weights"]), check["lenses"]
    share, shifts = 1 / np.sum(weights**2) / _CHECKS, (weights @ lenses - lenses.mean(0)) / lenses.std(0)
    problems = [*sampled.problems, *ladder.doubts(own, products)]
    if not (share > _LEAST_SHARE and np.abs(shifts).max() < _MOST_SHIFT):
        problems.append(
            "The visibilities' likelihood is not Gaussian where the other data put the lens, as happens when"
            " the two disagree. Fit each kind apart, and see them with `refsdal compare --overlay`."
        )
    evidence = result.log_evidence and (
        float(
            result.log_evidence[0]
            + special.logsumexp(check["log_weights"], b=1 / _CHECKS)
            + posterior.log_constant
        ),
        float(
            np.linalg.norm(
                [result.log_evidence[1], sampled.log_evidence[1], ((1 / share - 1) / _CHECKS) ** 0.5]
            )
        ),
    )
    return replace(
        result,
        model=replace(result.model, data=result.model.data | bands),
        radio=products,
        log_evidence=evidence,
        problems=(*result.problems, *problems),
        sampler=result.sampler
        | {"gaussian_share": float(share), "gaussian_shift": float(np.abs(shifts).max())},
    )


def _check(model: Model, settings: FitSettings) -> None:
    for name in settings.variants:
        if ".light" not in name and not name.startswith("data."):
            raise InputError(f"variants.{name}: with visibilities only light may vary; fit each lens apart")
    for name, galaxy, part in model.named_parts("mass", "shear"):
        for key, node in walk(part, name):
            is_centre = ".center" in key
            if isinstance(node, Stars) or (isinstance(node, Ref) and ".light" in node.name and not is_centre):
                raise InputError(f"{key}: with visibilities, only a mass's centre can follow light; free it")
            if isinstance(node, Prior) and is_centre and galaxy.seen:
                raise InputError(
                    f"{key}: with visibilities, this galaxy needs a fixed centre or seen = false"
                )


def _radio_model(problem: completion.Problem, bands: dict[str, Band]) -> Model:
    """The deflectors alone. A centre that follows light is free, unless its galaxy is itself lensed."""
    model, light = problem.model, problem.model.source.light
    for name, galaxy in problem.model.named_galaxies():
        place = problem.places.get(name)
        position = None if name == "lens" or place is None else Position(-place[0], place[1])
        model = replace_named(model, f"{name}.position", position)
        for number, (key, part) in enumerate(galaxy.parts("mass").items()):
            if any(isinstance(node, Ref) and ".light" in node.name for _, node in walk(part)):
                centre = around(*place, ASTROMETRY) if place and not (number or galaxy.seen) else None
                model = replace_named(model, f"{name}.{key}.center", centre)
    if model.cosmology is not None:
        model = replace_named(model, "cosmology.h0", 70.0)  # It bends no ray.
    plain = isinstance(light, Pixels) and light.regularization == "gradient"
    model = completion.without_light(model)
    source = replace(
        model.source, quasar=None, light=Pixels(regularization="gradient") if plain else Pixels()
    )
    return Model(model.lens, source, model.galaxies, bands, model.cosmology)


def _weighed(
    result: Result, term: VisibilityTerm, sampled: Sampled, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The true likelihood over the term's, at joint draws. The offsets and strengths are drawn afresh."""
    lenses = np.asarray(jax.vmap(term.variables)(mass_draws(result, _CHECKS)))  # type: ignore[arg-type]
    (mean, axes, _), shared = sampled.moments, shared_variables(term.layout)
    own = np.setdiff1d(np.arange(len(mean)), shared)
    # With the lens first, a triangular factor gives the others' Gaussian for each lens.
    lower = np.linalg.qr(axes[:, np.r_[shared, own]]).R.T
    white = np.linalg.solve(lower[: len(shared), : len(shared)], (lenses - mean[shared]).T).T
    student = stats.multivariate_t(np.zeros(len(own)), df=10)
    fresh, points = student.rvs(_CHECKS, rng), np.empty((_CHECKS, len(mean)))
    points[:, np.r_[shared, own]] = mean[np.r_[shared, own]] + np.c_[white, fresh] @ lower.T
    heights = sampled.posterior.log_density(points) - stats.norm.logpdf(lenses).sum(axis=1)
    proposed = student.logpdf(fresh) - np.log(np.abs(lower.diagonal()[len(shared) :])).sum()
    log_weights = heights - proposed + np.sum((lenses @ term.root.T - term.middle) ** 2, axis=1) / 2
    return {"lenses": lenses, "log_weights": np.asarray(log_weights), "best": points.mean(axis=0)}
