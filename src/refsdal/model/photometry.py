"""A source's flux and size, from its light on rings around its centre."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

_EDGES = np.geomspace(1e-3, 20.0, 97)  # arcsec
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False) + 2.4 * np.arange(len(_EDGES) - 1)[:, None]


def flux_and_half_light_radius(brightness: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
    """`brightness` takes the offset from the centre. The flux is its integral over square arcsec."""
    radii = np.sqrt(_EDGES[1:] * _EDGES[:-1])[:, None]
    light = brightness(
        jnp.asarray(radii * np.cos(_ANGLES)).ravel(), jnp.asarray(radii * np.sin(_ANGLES)).ravel()
    )
    areas = 2 * np.pi * radii[:, 0] ** 2 * np.log(_EDGES[1] / _EDGES[0])
    enclosed = jnp.cumsum(light.reshape(_ANGLES.shape).mean(1) * areas)
    return enclosed[-1], jnp.interp(enclosed[-1] / 2, jnp.maximum.accumulate(enclosed), _EDGES[1:])
