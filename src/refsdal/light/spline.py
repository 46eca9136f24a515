"""Cubic B-splines on unit-spaced nodes."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


@jax.custom_jvp
def cubic(distance: ArrayLike) -> Array:
    """The weight of a node at this distance."""
    far = jnp.abs(distance)
    return (jnp.maximum(2 - far, 0) ** 3 - 4 * jnp.maximum(1 - far, 0) ** 3) / 6


@cubic.defjvp
def _cubic_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """In closed form, which spares the many selections that differentiating the kinks would take."""
    (distance,), far = primals, jnp.abs(primals[0])
    slope = 2 * jnp.maximum(1 - far, 0) ** 2 - jnp.maximum(2 - far, 0) ** 2 / 2
    return cubic(distance), jnp.where(distance < 0, -slope, slope) * tangents[0]


def cubic_stencil(fraction: Array) -> tuple[Array, Array, Array, Array]:
    """The weights of the nodes at -1, 0, 1 and 2 for a point at `fraction` in [0, 1)."""
    rest = 1 - fraction
    return (
        rest**3 / 6,
        2 / 3 - fraction**2 * (1 - fraction / 2),
        2 / 3 - rest**2 * (1 - rest / 2),
        fraction**3 / 6,
    )
