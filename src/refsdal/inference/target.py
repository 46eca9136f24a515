"""The density to optimise and sample: a misfit, and Gaussian priors on the free coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import jax
import numpy as np
from jax import Array
from scipy import sparse

from refsdal.inference.dense import Matrix
from refsdal.inference.field import Field
from refsdal.inference.precision import single
from refsdal.inference.rows import Rowwise


class Likelihood(Protocol):
    """A JAX pytree. Its vector x has a fixed length, so that one compilation serves any choice of fields."""

    def misfit(self, x: Array) -> Array:
        """Minus the log-likelihood."""

    def gram(self, x: np.ndarray, free: np.ndarray) -> Matrix:
        """The misfit's Gauss-Newton Hessian over x[free]."""


@Rowwise
def misfit_and_gradient(likelihood: Likelihood, x: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(likelihood.misfit)(x)


@Rowwise
def misfit(likelihood: Likelihood, x: Array) -> Array:
    return likelihood.misfit(x)


@dataclass(frozen=True, eq=False)
class Target:
    """The entries of x that the fields cover are free, in the fields' order; the others keep their values.

    Its methods take one vector of free values, or rows of them.
    """

    likelihood: Likelihood
    fields: Mapping[str, Field]
    x: np.ndarray

    @cached_property
    def free(self) -> np.ndarray:
        return np.concatenate([field.index for field in self.fields.values()])

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each field lies among the free entries."""
        ends = np.cumsum([len(field.index) for field in self.fields.values()])
        return {
            name: slice(end - len(self.fields[name].index), end)
            for name, end in zip(self.fields, ends, strict=True)
        }

    @cached_property
    def precision(self) -> sparse.csr_array:
        return sparse.block_diag([field.precision for field in self.fields.values()], format="csr")

    def filled(self, values: np.ndarray) -> np.ndarray:
        """The whole vector x, with these free values."""
        x = np.tile(self.x, (*values.shape[:-1], 1))
        x[..., self.free] = values
        return x

    def energy(self, values: np.ndarray) -> Any:
        """Minus the log-density, without the priors' normalisation. It is infinite where the model fails."""
        total = misfit(self._double, self.filled(values)) + np.vecdot(values, self._prior_pull(values)) / 2
        return np.where(np.isfinite(total), total, np.inf)[()]

    def _prior_pull(self, values: np.ndarray) -> np.ndarray:
        return (self.precision @ values.T).T

    @cached_property
    def _double(self) -> Likelihood:
        return jax.device_put(self.likelihood)

    @cached_property
    def _single(self) -> Likelihood:
        return single(self.likelihood)

    def rough(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The energy and its gradient, to single precision."""
        value, pull = misfit_and_gradient(self._single, self.filled(values).astype(np.float32))
        prior_pull = self._prior_pull(values)
        return value + np.vecdot(values, prior_pull) / 2, pull[..., self.free] + prior_pull

    def gradient(self, values: np.ndarray) -> np.ndarray:
        return self.rough(values)[1]
