"""A fit as one lens of a sample: its draws, with its own priors on cosmology and mass sheets divided out."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

from refsdal.errors import InputError
from refsdal.inference.parameters import Component, Parameter, Ref, parameter
from refsdal.inference.priors import Prior
from refsdal.inference.tree import walk
from refsdal.lensing.distances import Cosmology
from refsdal.lensing.profiles import Sheet
from refsdal.workflows.hubble.density import effective_size, quantile_points
from refsdal.workflows.hubble.dispersions import FittedDispersions
from refsdal.workflows.hubble.lenses import TWICE, SampleLens
from refsdal.workflows.hubble.likelihood import NODES, prior_draws, prior_range
from refsdal.workflows.result import Result

Measured = tuple[list[str], np.ndarray, np.ndarray]  # the names of the dispersions' draws, km/s, covariance

_NAMES = {
    "omega_m": "cosmology.omega_m",
    "w": "cosmology.w",
    "kappa_ext": "line_of_sight.kappa_ext",
    "lambda_int": "lambda_int",
}
_REWEIGHTED = ("cosmology", "ddt_model", "line_of_sight", "lambda_int", "lens.z", "source.z")
_FEWEST_DRAWS = 150


class _Interim(Component):
    """What a fit assumed, besides H0, to go from its angles to distances and velocities."""

    omega_m: Parameter = parameter(0.3, bounds=(0.0, 1.0))
    w: Parameter = parameter(-1.0)
    kappa_ext: Parameter = parameter(0.0, bounds=(-1.0, 1.0))
    lambda_int: Parameter = parameter(1.0, bounds=(0.0, np.inf))


def lens_of_fit(
    result: Result,
    measured: Measured | None = None,
    *,
    kappa_ext: Parameter = None,
    z_lens: float | None = None,
    z_source: float | None = None,
) -> SampleLens:
    """The lens holds what the images and delays say. Dispersions are divided out, to be applied afresh."""
    model, declared = result.model, dict(walk(result.model))
    _check(result, declared, kappa_ext)
    for key, own, given in (("z_lens", model.lens.z, z_lens), ("z_source", model.source.z, z_source)):
        if own is not None and given not in (None, own):
            raise InputError(f"{key}: is {given}, but the run was fitted with {own}; remove it")
    draws = {name: values.ravel() for name, values in result.draws.items()}
    timed = "ddt_model" in draws and any(name.startswith("delays.") for name in draws)
    if measured is None and any(name.startswith("kinematics.") for name in draws):
        raise InputError("the run's measured dispersions are missing; run its fit again, which restores them")
    if not timed and measured is None:
        raise InputError("the run measures no distance; fit it with [delays], and leave h0 free")
    own_priors = {key: declared[name] for key, name in _NAMES.items() if declared.get(name) is not None}
    lens = SampleLens(
        model.lens.z or z_lens,  # type: ignore[arg-type]
        model.source.z or z_source,  # type: ignore[arg-type]
        ddt_model=draws.get("ddt_model", ()),
        kappa_ext=own_priors.get("kappa_ext", kappa_ext),
        lambda_int=own_priors.get("lambda_int"),
    )
    # ln of each draw's interim prior: its density in ddt_model and its dispersions' likelihood, both
    # averaged over what the fit assumed. Averaging keeps the weights even where a mass sheet was free.
    assumed = prior_draws(_Interim(**own_priors), quantile_points(NODES, 4))
    unit_ddt, log_s = _scales(assumed, lens)
    log_prior, log_j = np.zeros((1, NODES)), None
    if timed and model.cosmology is None:
        log_prior = log_prior + _log_density(model.ddt_model, draws["ddt_model"])[:, None]
    elif timed:
        h0 = unit_ddt / draws["ddt_model"][:, None]
        log_prior = _log_density(declared["cosmology.h0"], h0) + np.log(h0 / draws["ddt_model"][:, None])
    if measured is not None:
        names, sigma, covariance = measured
        drawn = {key: draws.get(name, assumed[key][0]) for key, name in _NAMES.items()}
        log_j = np.log([draws[name] for name in names]).T - np.reshape(_scales(drawn, lens)[1], (-1, 1)) / 2
        j, precision, root = np.exp(log_j), np.linalg.inv(covariance), np.exp(log_s / 2)
        square, cross = np.sum(j @ precision * j, axis=1), j @ precision @ sigma
        log_prior = log_prior - np.outer(square, root**2) / 2 + np.outer(cross, root)
    log_weights = -np.asarray(logsumexp(log_prior, axis=1))
    reached = np.isfinite(log_weights)  # All but a draw at the very end of a prior.
    weights = np.where(reached, np.exp(log_weights - log_weights[reached].max()), 0.0)
    lens = replace(lens, weights=weights, problems=_problems(result, weights, timed))
    if log_j is None:
        return lens
    ddt_model = draws["ddt_model"] if timed else None
    log_ddt = None if ddt_model is None else np.log(ddt_model)
    free = _anisotropies(declared, draws)
    dispersions = FittedDispersions(sigma, covariance, log_j, weights, log_ddt, free)
    return replace(lens, ddt_model=ddt_model, dispersion=dispersions)


def _check(result: Result, declared: dict[str, Any], kappa_ext: Parameter) -> None:
    if kappa_ext is not None and declared.get(_NAMES["kappa_ext"]) is not None:
        raise InputError(f"{TWICE} the run declares line_of_sight.kappa_ext; remove it here")
    for name, node in declared.items():
        if kappa_ext is not None and isinstance(node, Sheet):
            raise InputError(f"{TWICE} the run's {name} is a sheet; remove it here")
        if isinstance(node, Ref) and name.startswith(_REWEIGHTED):
            raise InputError(f"the run ties {name}, so its prior cannot be divided out; fit it with a prior")
    for name in {name for variant in result.variants for name in variant.settings}:
        if name.startswith(_REWEIGHTED):
            raise InputError(f"the run's variants differ in {name}, so it has no one prior; fit one of them")


def _scales(values: dict[str, Any], lens: SampleLens) -> tuple[np.ndarray, np.ndarray]:
    """ddt_model at h0 = 1, and ln of the sheets' factor times D_s / D_ds."""
    cosmology, z = Cosmology(1.0, values["omega_m"], values["w"]), (lens.z_lens, lens.z_source)
    sheet = values["lambda_int"] * (1 - values["kappa_ext"])
    return np.asarray(sheet * cosmology.time_delay_distance(*z)), np.log(sheet * cosmology.distance_ratio(*z))


def _log_density(prior: Prior, values: np.ndarray) -> np.ndarray:
    """Up to a constant: that of the standard normal variable, times its derivative."""

    def log_density(held: Prior, at: Array) -> Array:
        u, slope = jax.jvp(held.to_normal, (at,), (jnp.ones_like(at),))
        return jnp.log(slope) - u**2 / 2

    return np.asarray(jax.jit(log_density)(prior, values))


def _anisotropies(
    declared: dict[str, Any], draws: dict[str, np.ndarray]
) -> dict[str, tuple[np.ndarray, tuple[float, float]]]:
    """The kind of anisotropy that the fit left free, if it is one that a population can describe."""
    beta, a_ani, r_ani = (declared.get(f"anisotropy.{key}") for key in ("beta", "a_ani", "r_ani"))
    if isinstance(beta, Prior) and a_ani is None and r_ani is None:
        return {"beta": (draws["anisotropy.beta"], prior_range(beta.within(-2.0, 1.0)))}
    if isinstance(a_ani, Prior) and not isinstance(beta, Prior):
        return {"a_ani": (draws["anisotropy.a_ani"], prior_range(a_ani.within(0.0, np.inf)))}
    return {}


def _problems(result: Result, weights: np.ndarray, timed: bool) -> tuple[str, ...]:
    problems = [f"its fit failed: {problem}" for problem in result.problems]
    if (size := effective_size(weights)) < min(_FEWEST_DRAWS, len(weights) / 2):
        problems.append(
            f"without the run's own priors, {size:.0f} draws carry the weight. Fit it with a uniform h0,"
            " and with a wide lambda_int if it has dispersions."
        )
    cosmology = result.model.cosmology
    name = ("h0" if "h0" in result.draws else "h0_model") if cosmology else "ddt_model"
    prior = cosmology.h0 if cosmology else result.model.ddt_model
    if timed and np.mean(np.abs(prior.to_normal(result.draws[name])) > 2.2) > 0.03:
        problems.append("the run's distance lies against an end of its prior. Fit it with a wider one.")
    return tuple(problems)
