"""A galaxy's smooth departures from ellipses: lopsidedness, twists, boxes and discs.

Left unmodelled they would go to the source's faint outskirts, and bend the mass model to suit them.
"""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.inference.field import Field
from refsdal.light.spline import cubic

_RINGS, _ORDERS = 8, 4
_FIRST_FRACTION = 0.02
_LEAST_FRACTION, _MOST_FRACTION = 0.001, 0.05  # With more, a faint galaxy would imitate arcs.
SIZE = _RINGS * 2 * _ORDERS


class Structure(eqx.Module):
    """The galaxy's image times Fourier orders 1 to 4 in angle, whose factors are splines in ln radius."""

    rings: Array
    waves: Array

    @classmethod
    def blank(cls, pixels: int) -> Self:
        return cls(jnp.zeros((_RINGS, pixels)), jnp.zeros((2 * _ORDERS, pixels)))

    @staticmethod
    @jax.jit
    def of(galaxy: Array, u: Array, v: Array, core: float, radius: float) -> "Structure":  # noqa: UP037
        """(u, v) are each pixel's offsets where the isophotes are circles. It is smooth within `core`."""
        place, soft = (u + 1j * v).ravel(), jnp.sqrt(u**2 + v**2 + core**2).ravel()
        depth = (_RINGS - 1) * jnp.minimum(jnp.log(soft / core) / jnp.log(radius / core), 1)
        waves = jnp.stack([(place / soft) ** order for order in range(1, _ORDERS + 1)])
        rings = cubic(depth - jnp.arange(_RINGS)[:, None]) * jnp.abs(galaxy).ravel()
        return Structure(rings, jnp.concatenate([waves.real, waves.imag]))

    def __call__(self, fractions: Array) -> Array:
        """The flattened image."""
        by_ring = jnp.matmul(fractions.reshape(_RINGS, -1), self.waves, precision="highest")
        return sum(jnp.unstack(by_ring * self.rings))  # type: ignore[return-value]


def structure_prior() -> Field:
    """Independent fractions, whose size the evidence sets for the inner and for the outer rings."""
    field = Field.independent(np.arange(SIZE), _FIRST_FRACTION, tuned=True)
    return field.limited(_FIRST_FRACTION, _LEAST_FRACTION, _MOST_FRACTION).banded(2 * np.arange(SIZE) // SIZE)
