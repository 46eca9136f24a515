"""The posterior of a sample of lenses. It has few parameters and curved ridges, so an ensemble samples it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import emcee
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from scipy.special import softmax

from refsdal.errors import InputError
from refsdal.inference.diagnostics import Estimate, estimates
from refsdal.inference.layout import Layout
from refsdal.inference.parameters import Component
from refsdal.inference.priors import Prior, Uniform
from refsdal.lensing.distances import Cosmology
from refsdal.progress import progress_bar
from refsdal.workflows import blinding
from refsdal.workflows.checks import of_chains
from refsdal.workflows.hubble.density import effective_size, quantile_points
from refsdal.workflows.hubble.lenses import Population, SampleLens
from refsdal.workflows.hubble.likelihood import LensLikelihood, prior_draws, prior_range

OMEGA_M = Uniform(0.05, 0.5)  # with Cosmology's h0, the priors of Wong et al. 2020
WALKERS = 32
_SURVEY = 2**14  # points of the prior, from which the walkers start and each lens's own H0 comes
_STEPS = (1500, 40_000)  # the first and the most
_KEPT = 500  # draws of each walker


class Universe(Component):
    cosmology: Cosmology = eqx.field(default_factory=lambda: Cosmology(omega_m=OMEGA_M))
    population: Population = eqx.field(default_factory=Population)


@dataclass(frozen=True)
class SampleResult:
    """`lenses` holds the H0 of each time-delay lens alone, under the same priors, by importance sampling."""

    draws: dict[str, np.ndarray]
    parameters: dict[str, Estimate]
    units: dict[str, str]
    lenses: dict[str, Estimate]
    problems: tuple[str, ...]
    notes: tuple[str, ...]  # what the error leaves out
    priors: str = ""  # as TOML
    runs: dict[str, str] = field(default_factory=dict)  # the lenses' run folders, from the sample's

    @property
    def converged(self) -> bool:
        return not self.problems

    def blinded(self) -> SampleResult:
        """Each lens is over its own median: its offset from the rest would give H0 if it is published."""
        medians = blinding.hidden_medians(self.parameters, self.units)
        return replace(
            self,
            draws=blinding.relative(self.draws, medians),
            parameters=blinding.relative(self.parameters, medians),
            units=self.units | dict.fromkeys(medians, blinding.BLIND_UNIT),
            lenses=blinding.relative(self.lenses, {name: one.median for name, one in self.lenses.items()}),
        )


@jax.jit
def _log_likelihoods(layout: Layout, lenses: list[LensLikelihood], quantiles: Array) -> Array:
    """For each row of the parameters' prior quantiles, and each lens."""

    def one(row: Array) -> Array:
        bound = layout.bind(ndtri(row))
        return jnp.stack([lens.log(bound.cosmology, bound.population) for lens in lenses])

    values = jax.vmap(one)(quantiles)
    return jnp.where(
        jnp.isnan(values) | ((quantiles <= 0) | (quantiles >= 1)).any(1)[:, None], -jnp.inf, values
    )


def likelihoods(lenses: Mapping[str, SampleLens], universe: Universe) -> list[LensLikelihood]:
    """Every fault of the input shows here, before any sampling."""
    Layout.of(universe)
    if not isinstance(universe.cosmology.h0, Prior):
        raise InputError("cosmology.h0: is fixed; give a prior such as { uniform = [0, 150] }")
    if not any(lens.distances for lens in lenses.values()):
        raise InputError("lenses: none has a distance, so H0 is not measured; add a lens with time delays")
    found = []
    for name, lens in lenses.items():
        try:
            found.append(LensLikelihood.of(lens, universe.population))
        except InputError as error:
            raise InputError(f"lenses.{name}: {error}") from None
    return found


def combine(lenses: Mapping[str, SampleLens], universe: Universe, seed: int = 0) -> SampleResult:
    terms, layout = jax.device_put((likelihoods(lenses, universe), Layout.of(universe)))

    def log_likelihoods(quantiles: np.ndarray) -> np.ndarray:
        return np.asarray(_log_likelihoods(layout, terms, quantiles))

    def named(quantiles: np.ndarray) -> dict[str, np.ndarray]:
        values = prior_draws(universe, quantiles.reshape(-1, quantiles.shape[-1]))
        return {_public(name): values[name].reshape(quantiles.shape[:-1]) for name in layout.free_names}

    survey = quantile_points(_SURVEY, len(layout.free_names))
    # In batches of the size that the ensemble asks for, so that one compilation serves.
    each = np.concatenate(
        [log_likelihoods(part) for part in survey.reshape(-1, WALKERS // 2, survey.shape[1])]
    )
    start = np.argsort(each.sum(axis=1) + np.random.default_rng(seed).gumbel(size=_SURVEY))[-WALKERS:]
    for chains in _lengthening(lambda rows: log_likelihoods(rows).sum(axis=1), survey[start], seed):
        parameters = estimates(draws := named(chains))
        if all(found.converged for found in parameters.values()):
            break
    h0 = named(survey)["h0"]
    return SampleResult(
        draws=draws,
        parameters=parameters,
        units={_public(name): unit for name, unit in zip(layout.free_names, layout.units, strict=False)},
        lenses={name: _weighted(h0, each[:, n]) for n, name in enumerate(lenses) if lenses[name].distances},
        problems=(
            *(f"lenses.{name}: {problem}" for name, lens in lenses.items() for problem in lens.problems),
            *_problems(parameters, draws["h0"], universe),
        ),
        notes=tuple(_notes(lenses, universe.population)),
    )


def _public(name: str) -> str:
    return "h0" if name == "cosmology.h0" else name


def _lengthening(
    log_density: Callable[[np.ndarray], np.ndarray], start: np.ndarray, seed: int
) -> Iterator[np.ndarray]:
    """Ever longer chains in the unit cube, as (walker, draw, parameter), less their first fifth."""
    moves = [(emcee.moves.DEMove(), 0.8), (emcee.moves.DEMove(gamma0=0.2), 0.2)]
    sampler = emcee.EnsembleSampler(*start.shape, log_density, moves=moves, vectorize=True)
    first = np.concatenate([log_density(half) for half in np.split(start, 2)])
    state = emcee.State(start, first, random_state=np.random.RandomState(seed).get_state())
    with progress_bar("Sampling") as update:
        while (done := sampler.iteration) < _STEPS[1]:
            state = sampler.run_mcmc(state, max(_STEPS[0], done // 2))
            update(status=f"{sampler.iteration} steps")
            burnt = sampler.iteration // 5
            yield sampler.get_chain(discard=burnt, thin=4 * burnt // _KEPT).swapaxes(0, 1)


def _weighted(values: np.ndarray, log_weights: np.ndarray) -> Estimate:
    weights = softmax(log_weights)
    median, lower, upper = np.quantile(
        values, [0.5, 0.16, 0.84], weights=weights, method="inverted_cdf"
    ).tolist()
    return Estimate(median, lower, upper, effective_size(weights), 1.0)


def _problems(parameters: Mapping[str, Estimate], h0: np.ndarray, universe: Universe) -> Iterator[str]:
    for problem in of_chains(parameters, {"divergences": 0, "trajectories": 1}):
        yield problem.replace("Raise sampler.max_draws, or narrow", "Narrow")
    low, high = prior_range(universe.cosmology.h0)
    if np.mean(np.minimum(h0 - low, high - h0) < 0.02 * (high - low)) > 0.05:
        yield "h0 lies against an end of its prior. Check the redshifts and distances, or widen it."


def _notes(lenses: Mapping[str, SampleLens], population: Population) -> Iterator[str]:
    if bare := [name for name, lens in lenses.items() if lens.ddt is None and lens.kappa_ext is None]:
        yield f"No kappa_ext is declared for {', '.join(bare)}, so it is taken as 0."
    if population.lambda_int is None and all(lens.lambda_int is None for lens in lenses.values()):
        yield "No internal mass sheet is declared, so the error trusts the models' mass profiles."
    elif all(lens.dispersion is None and lens.dd is None for lens in lenses.values()):
        yield "No dispersion measures the internal mass sheet, so H0 follows its prior."
    planes = [(lens.z_lens, lens.z_source) for lens in lenses.values()]
    if twins := [name for name, own in zip(lenses, planes, strict=True) if planes.count(own) > 1]:
        yield f"{', '.join(twins)} share their redshifts. If they are one lens, it counts more than once."
