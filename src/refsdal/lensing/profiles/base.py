"""What every mass profile provides."""

from abc import abstractmethod

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from refsdal.inference.parameters import Component


class MassProfile(Component):
    """A mass distribution in one plane. Convergence and shear follow from derivatives: see `Lens`."""

    @abstractmethod
    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The reduced deflection angle in arcseconds, which is the gradient of `potential`."""

    @abstractmethod
    def potential(self, x: Array, y: Array) -> Array:
        """The lensing potential in square arcseconds, up to a constant."""


def radius_squared(x: Array, y: Array, core: ArrayLike = 0.0) -> Array:
    """x^2 + y^2 + core^2, but 1 within a microarcsecond of a cusp, so that derivatives stay finite."""
    squared = x**2 + y**2 + core**2
    return jnp.where(squared > 1e-12, squared, 1.0)
