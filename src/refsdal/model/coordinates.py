"""Sampling in the coordinates that the data measure, under the priors as declared.

Delays pin h0 / (lambda_int (1 - kappa_ext)), and images pin the mass of stars and halo together. In the
declared parameters each is a thin curved ridge. So the standard normal variable of h0, or of the halo's
kappa_s, stands for the pinned combination instead, and one more term puts the declared prior in its place.
"""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.inference.dense import Matrix
from refsdal.inference.layout import Layout
from refsdal.inference.priors import LogUniform, Normal, Prior, TruncatedNormal, Uniform
from refsdal.lensing.profiles import NFW
from refsdal.model.declaration import Model
from refsdal.model.planes import in_own_planes
from refsdal.model.sheets import sheet_factor
from refsdal.model.term import SCALARS, Blocks, Term

SMOOTH_PRIORS = (Uniform, Normal, TruncatedNormal)

_SPREAD = 0.3  # of the pinned combination, over its usual value, for a unit of the variable
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(12)


class Coordinate(eqx.Module):
    """The positive parameter `name` is gain (1 + 0.3 u) + offset, bent smoothly into its prior's range."""

    name: str = eqx.field(static=True)
    prior: Any
    rounding: float  # the width of the bends at the prior's ends

    @abstractmethod
    def gain_and_offset(self, values: Mapping[str, Array]) -> tuple[Array | float, Array | float]:
        """From the other parameters."""

    @property
    def _bends(self) -> tuple[Any, Any, Array]:
        lower, upper = (self.prior.lower, self.prior.upper) if isinstance(self.prior, Uniform) else (0.0, 1e6)
        return lower, upper, jnp.minimum(self.rounding, (upper - lower) / 8)

    def located(self, value: float, values: Mapping[str, Array]) -> Array:
        """The u of this value. Values beyond the prior land just inside it."""
        (gain, offset), (lower, upper, width) = self.gain_and_offset(values), self._bends
        above, below = jnp.maximum(jnp.array([value - lower, upper - value]) / width, 1e-6)
        straight = lower + width * (above + jnp.log(jnp.expm1(-above) / jnp.expm1(-below)))
        return ((straight - offset) / gain - 1) / _SPREAD

    def at(self, u: Array, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """The parameter, and the logarithm of its derivative with respect to u."""
        (gain, offset), (lower, upper, width) = self.gain_and_offset(values), self._bends
        straight = gain * (1 + _SPREAD * u) + offset
        above, below = jax.nn.softplus(jnp.stack([straight - upper, lower - straight]) / width)
        log_slope = jnp.log(-_SPREAD * gain * jnp.expm1((lower - upper) / width)) - above - below
        return lower + width * (jax.nn.softplus((straight - lower) / width) - above), log_slope


class HubbleCoordinate(Coordinate):
    """u measures h0_model."""

    usual: float

    def gain_and_offset(self, values: Mapping[str, Array]) -> tuple[Array | float, float]:
        return self.usual * sheet_factor(values), 0.0


class HaloCoordinate(Coordinate):
    """u measures the mean convergence of the halo and the stars within `radius`, near the Einstein radius."""

    radius: float
    stars: dict[str, float]  # the mean convergence for a unit of each mass-to-light ratio

    def gain_and_offset(self, values: Mapping[str, Array]) -> tuple[Array, Array]:
        halo = NFW(kappa_s=1.0, r_s=values[self.name.removesuffix("kappa_s") + "r_s"], q=1.0)
        nodes, weights = jnp.array((_ROOTS + 1) / 2, float), jnp.array(_WEIGHTS, float)
        gain = 1 / (halo.radial_convergence(self.radius**2 * nodes**4) @ (2 * nodes**3 * weights))
        return gain, -gain * sum(unit * values[name] for name, unit in self.stars.items())


class ModelLayout(Layout):
    """A layout with these coordinates, whose bound model has every centre in its own plane."""

    coordinates: tuple[Coordinate, ...] = ()

    @classmethod
    def with_coordinates(cls, model: Model, coordinates: Sequence[Coordinate]) -> Self:
        return dataclasses.replace(cls.of(model), coordinates=tuple(coordinates))

    def _measured(self, u: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        values, log_slopes = Layout.values(self, u), {}
        for each in self.coordinates:
            values[each.name], log_slopes[each.name] = each.at(u[self.names.index(each.name)], values)
        return values, log_slopes

    def values(self, u: Array) -> dict[str, Array]:
        return self._measured(u)[0]

    def traded(self, nodes: Array) -> Array:
        measured = np.isin(self.free_names, [each.name for each in self.coordinates])
        return jnp.where(measured, nodes[:, None], Layout.traded(self, nodes))

    def bind(self, u: Array) -> Model:
        return in_own_planes(Layout.bind(self, u))

    def locate(self, wanted: Mapping[str, float]) -> np.ndarray:
        u = Layout.locate(self, wanted)
        for each in self.coordinates:
            if each.name in wanted:
                u[self.names.index(each.name)] = _located(self, each, wanted[each.name], u)
        return u

    def prior_correction(self, u: Array) -> Array:
        """Minus the logarithm of the declared priors' density in u, over that of standard normals."""
        (values, log_slopes), total = self._measured(u), jnp.zeros((), u.dtype)
        for each in self.coordinates:
            total -= _log_density(each.prior, values[each.name]) + log_slopes[each.name]
            total += _log_density(Normal(0.0, 1.0), u[self.names.index(each.name)])
        return total


@jax.jit
def _located(layout: Layout, coordinate: Coordinate, value: float, u: Array) -> Array:
    return coordinate.located(value, layout.values(u))


def _log_density(prior: Prior, value: Array) -> Array:
    if isinstance(prior, LogUniform):
        return -jnp.log(value * jnp.log(prior.upper / prior.lower))
    if isinstance(prior, Uniform):
        return -jnp.log(prior.upper - prior.lower)
    assert isinstance(prior, Normal | TruncatedNormal)
    kept = prior.last_quantile - prior.first_quantile if isinstance(prior, TruncatedNormal) else 1.0
    return -(((value - prior.mean) / prior.sigma) ** 2) / 2 - jnp.log(
        kept * prior.sigma * math.sqrt(math.tau)
    )


class DeclaredPriors(Term):
    """Its residuals are those of Gaussian priors. They serve only the Hessian; the misfit is exact."""

    layout: ModelLayout

    def residuals(self, model: Model, blocks: Blocks) -> Array:
        values = self.layout.values(blocks[SCALARS])
        return jnp.stack(
            [values[each.name] / getattr(each.prior, "sigma", jnp.inf) for each in self.layout.coordinates]
        )

    def gram(self, layout: Layout, blocks: Blocks, free: Mapping[str, np.ndarray]) -> Matrix:
        if all(isinstance(each.prior, Uniform) for each in self.layout.coordinates):
            return np.zeros((len(free[SCALARS]),) * 2)
        return super().gram(layout, blocks, free)

    def misfit(self, model: Model, blocks: Blocks) -> Array:
        return self.layout.prior_correction(blocks[SCALARS])
