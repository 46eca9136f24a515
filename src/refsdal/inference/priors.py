"""Priors, each a smooth map from a standard normal variable u to the parameter.

Every free parameter is sampled as its u. The sampled space is then unbounded, and every prior is one more
Gaussian residual with a known normalisation.
"""

import math
from abc import abstractmethod
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike

from refsdal.errors import InputError


class Prior(eqx.Module):
    """A free parameter's distribution."""

    @abstractmethod
    def from_normal(self, u: ArrayLike) -> Array:
        """The value whose quantile is that of u in a standard normal."""

    @abstractmethod
    def to_normal(self, value: ArrayLike) -> Array:
        """The inverse of `from_normal`; values beyond the support land just inside it."""

    @abstractmethod
    def within(self, lower: float, upper: float) -> Prior:
        """This prior for a parameter that is physical only between the bounds."""

    def traded(self, u: ArrayLike) -> Array:
        """The value, on the scale in which a likelihood's ridges are expected to be straight."""
        return self.from_normal(u)


def _quantile_to_normal(quantile: ArrayLike) -> Array:
    return ndtri(jnp.clip(quantile, 1e-6, 1 - 1e-6))


class Uniform(Prior):
    """Flat between `lower` and `upper`."""

    lower: Any
    upper: Any

    def __check_init__(self) -> None:
        if not -math.inf < self.lower < self.upper < math.inf:
            raise InputError(f"a uniform prior needs finite lower < upper, not [{self.lower}, {self.upper}]")

    def from_normal(self, u: ArrayLike) -> Array:
        return self.lower + (self.upper - self.lower) * ndtr(u)

    def to_normal(self, value: ArrayLike) -> Array:
        return _quantile_to_normal((value - self.lower) / (self.upper - self.lower))

    def within(self, lower: float, upper: float) -> Self:
        if self.lower < lower or self.upper > upper:
            raise InputError(f"the prior reaches unphysical values; keep it within [{lower:g}, {upper:g}]")
        return self


class LogUniform(Uniform):
    """Flat in the logarithm between `lower` and `upper`."""

    def __check_init__(self) -> None:
        if self.lower <= 0:
            raise InputError(f"a log-uniform prior needs a positive lower bound, not {self.lower}")

    def from_normal(self, u: ArrayLike) -> Array:
        return self.lower * jnp.exp(jnp.log(self.upper / self.lower) * ndtr(u))

    def to_normal(self, value: ArrayLike) -> Array:
        ratio = jnp.maximum(value / self.lower, 1)
        return _quantile_to_normal(jnp.log(ratio) / jnp.log(self.upper / self.lower))

    def traded(self, u: ArrayLike) -> Array:
        return jnp.log(self.from_normal(u))


class Normal(Prior):
    """Gaussian. It is truncated where the parameter stops being physical."""

    mean: Any
    sigma: Any

    def __check_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.sigma < math.inf):
            raise InputError(
                f"a normal prior needs [mean, sigma] with sigma > 0, not [{self.mean}, {self.sigma}]"
            )

    def from_normal(self, u: ArrayLike) -> Array:
        return self.mean + self.sigma * jnp.asarray(u)

    def to_normal(self, value: ArrayLike) -> Array:
        return (jnp.asarray(value) - self.mean) / self.sigma

    def within(self, lower: float, upper: float) -> Prior:
        if not lower <= self.mean <= upper:
            raise InputError(f"the prior's mean is unphysical; keep it within [{lower:g}, {upper:g}]")
        if lower < self.mean - 7 * self.sigma and upper > self.mean + 7 * self.sigma:
            return self
        below, above = (
            0.5 * math.erfc((self.mean - end) / self.sigma / math.sqrt(2)) for end in (lower, upper)
        )
        return TruncatedNormal(self.mean, self.sigma, below, above)


class TruncatedNormal(Prior):
    """The part of a Gaussian between two of its quantiles; `Normal.within` makes it."""

    mean: Any
    sigma: Any
    first_quantile: Any
    last_quantile: Any

    def from_normal(self, u: ArrayLike) -> Array:
        span = self.last_quantile - self.first_quantile
        return self.mean + self.sigma * ndtri(self.first_quantile + span * ndtr(u))

    def to_normal(self, value: ArrayLike) -> Array:
        quantile = ndtr((value - self.mean) / self.sigma)
        return _quantile_to_normal(
            (quantile - self.first_quantile) / (self.last_quantile - self.first_quantile)
        )

    def within(self, lower: float, upper: float) -> Self:
        return self


_NORMAL_NODES = np.linspace(-3.5, 3.5, 57)


class Empirical(Prior):
    """A distribution known by samples or a histogram, held as its quantiles out to 3.5 sigma."""

    quantiles: Any

    @classmethod
    def from_samples(cls, values: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """From samples, or from the centres of a histogram's narrow bins with their weights."""
        weights = np.ones(len(values)) if weights is None else weights
        order = np.argsort(values)
        order = order[weights[order] > 0]
        cumulative = (np.cumsum(weights[order]) - weights[order] / 2) / weights[order].sum()
        return cls(np.interp(np.asarray(ndtr(_NORMAL_NODES)), cumulative, values[order]))

    def from_normal(self, u: ArrayLike) -> Array:
        return jnp.interp(u, jnp.array(_NORMAL_NODES, float), self.quantiles)

    def to_normal(self, value: ArrayLike) -> Array:
        return jnp.interp(value, self.quantiles, jnp.array(_NORMAL_NODES, float))

    def within(self, lower: float, upper: float) -> Self:
        Uniform(self.quantiles[0], self.quantiles[-1]).within(lower, upper)
        return self
