"""The likelihood of one lens, given the cosmology and the population."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp, ndtr, ndtri

from refsdal.errors import InputError
from refsdal.inference.layout import Layout
from refsdal.inference.parameters import Component, Parameter
from refsdal.inference.priors import Prior
from refsdal.lensing.distances import Cosmology
from refsdal.workflows.hubble.density import Density, quantile_points
from refsdal.workflows.hubble.dispersions import DispersionTable
from refsdal.workflows.hubble.lenses import Population, SampleLens, Spread

NODES = 512


def prior_range(value: Parameter) -> tuple[float, float]:
    """The values that a parameter takes, out to 3.5 sigma."""
    low, high = value.from_normal(np.array([-3.5, 3.5])).tolist() if isinstance(value, Prior) else [value] * 2
    return low, high


def prior_draws(tree: Component, quantiles: np.ndarray) -> dict[str, np.ndarray]:
    """Each parameter by name, with the free ones at the quantiles of successive columns."""
    layout = Layout.of(tree)
    return jax.device_get(_values(layout, quantiles[:, : len(layout.free_names)]))


@jax.jit
def _values(layout: Layout, quantiles: Array) -> dict[str, Array]:
    return jax.vmap(layout.values)(ndtri(quantiles))


def _drawn(spread: Spread, quantiles: Array, low: Array | float, high: Array | float) -> Array:
    """From the Gaussian, cut off at both ends."""
    scatter = jnp.maximum(spread.scatter, 1e-9)
    first, last = (ndtr((end - spread.mean) / scatter) for end in (low, high))
    return jnp.clip(spread.mean + scatter * ndtri(first + (last - first) * quantiles), low, high)


class LensLikelihood(eqx.Module):
    """The lens's own sheets and anisotropy are integrated out, over fixed quasi-random nodes."""

    z_lens: float
    z_source: float
    density: Density | None  # of the logarithms of the `distances`
    dispersions: DispersionTable | None
    kappa_ext: np.ndarray
    lambda_int: np.ndarray
    quantiles: np.ndarray  # of the population's sheet and anisotropy
    distances: tuple[str, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, lens: SampleLens, population: Population) -> Self:
        kind, density, table = population.anisotropy, None, None
        if lens.distances:
            samples, weights = lens.samples()
            density = Density.of(np.log(samples), weights)
        if lens.dispersion is not None:
            table = lens.dispersion.table(kind)
        if table is not None and kind is not None:
            (low, high), ends = prior_range(getattr(population, kind).mean), table.anisotropy[[0, -1]]
            if max(ends[0] - low, high - ends[1]) > 0.01 * np.ptp(ends):
                raise InputError(
                    f"its dispersion is modelled for {kind} from {ends[0]:.2g} to {ends[1]:.2g};"
                    f" keep population.{kind}.mean within that"
                )
        varies = kind or population.lambda_int or Layout.of(lens.sheets).free_names
        quantiles = quantile_points(NODES if varies else 1, 4)
        own = prior_draws(lens.sheets, quantiles[:, 1::2])
        sheets = own["kappa_ext"], own["lambda_int"]
        return cls(lens.z_lens, lens.z_source, density, table, *sheets, quantiles.T[::2], (*lens.distances,))

    def log(self, cosmology: Cosmology, population: Population) -> Array:
        lambda_int, total = jnp.asarray(self.lambda_int), jnp.zeros(len(self.kappa_ext))
        if (spread := population.lambda_int) is not None:
            lambda_int = jnp.maximum(spread.mean + spread.scatter * ndtri(self.quantiles[0]), 1e-4)
        log_sheet = jnp.log(lambda_int * (1 - self.kappa_ext))
        log_ddt = jnp.log(cosmology.time_delay_distance(self.z_lens, self.z_source)) + log_sheet
        log_dd = jnp.log(cosmology.angular_distance(0.0, self.z_lens)) + total  # No sheet changes it.
        if self.density is not None:
            point = jnp.stack([log_dd if key == "dd" else log_ddt for key in self.distances])
            total += self.density.log(point) - point.sum(axis=0)  # the density in the distances themselves
        if (table := self.dispersions) is not None:
            anisotropy = jnp.zeros_like(total)
            if population.anisotropy is not None:
                spread = getattr(population, population.anisotropy)
                anisotropy = _drawn(spread, self.quantiles[1], table.anisotropy[0], table.anisotropy[-1])
            total += table.log_likelihood(log_ddt - log_dd - jnp.log1p(self.z_lens), anisotropy, log_ddt)
        return logsumexp(total)
