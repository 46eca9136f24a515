"""A second point source beside the quasar. It has one image near each of the quasar's."""

import jax.numpy as jnp
from jax import Array

from refsdal.lensing.lens import Lens

_NEWTON_STEPS = 3


def knot_images(lens: Lens, x: Array, y: Array, offset: tuple[Array, Array]) -> tuple[Array, Array, Array]:
    """x, y and |magnification|, from the quasar's images and the knot's source-plane offset (x, y)."""
    landing, jacobian = lens.differenced(x, y)
    wanted = landing + jnp.stack(offset)[:, None]
    for _ in range(_NEWTON_STEPS):
        (a, b), (c, d) = jacobian
        (miss_x, miss_y), magnification = wanted - landing, 1 / (a * d - b * c)
        x, y = x + (d * miss_x - b * miss_y) * magnification, y + (a * miss_y - c * miss_x) * magnification
        landing, jacobian = lens.differenced(x, y)
    return x, y, jnp.abs(magnification)
