"""The lens of first guesses: an SIE at the origin plus shear, as (theta_e, e1, e2, gamma1, gamma2)."""

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from refsdal.lensing.lens import Lens
from refsdal.lensing.profiles import SIE, Shear

SHAPE_SCATTER = np.array([0.12, 0.12, 0.06, 0.06])  # of e1, e2, gamma1 and gamma2 among real lenses


def simple_lens(mass: Array | np.ndarray) -> Lens:
    theta_e, e1, e2, gamma1, gamma2 = mass
    return Lens.single_plane([SIE(theta_e=theta_e, e1=e1, e2=e2), Shear(gamma1=gamma1, gamma2=gamma2)])


@jax.jit
def _trace(mass: Array, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    return simple_lens(mass).trace(x, y)


def trace(mass: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The source positions of the rays at z = x + i y, as complex numbers too."""
    x, y = _trace(np.concatenate([mass[:1], mass[1:].clip(-0.6, 0.6)]), z.real, z.imag)
    return np.asarray(x) + 1j * np.asarray(y)
