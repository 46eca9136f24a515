"""Cubic B-splines on unit-spaced nodes."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def cubic(distance: ArrayLike) -> Array:
    """The weight of a node at this distance."""
    far = jnp.abs(distance)
    return (jnp.maximum(2 - far, 0) ** 3 - 4 * jnp.maximum(1 - far, 0) ** 3) / 6


def cubic_stencil(fraction: Array) -> tuple[Array, Array, Array, Array]:
    """The weights of the nodes at -1, 0, 1 and 2 for a point at `fraction` in [0, 1)."""
    rest = 1 - fraction
    return (
        rest**3 / 6,
        2 / 3 - fraction**2 * (1 - fraction / 2),
        2 / 3 - rest**2 * (1 - rest / 2),
        fraction**3 / 6,
    )
