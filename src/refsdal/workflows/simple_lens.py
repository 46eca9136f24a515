"""The lens of first guesses: an SIE at the origin plus shear, as (theta_e, e1, e2, gamma1, gamma2)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from refsdal.lensing.lens import Lens
from refsdal.lensing.profiles import SIE, Shear

SHAPE_SCATTER = np.array([0.12, 0.12, 0.06, 0.06])  # of e1, e2, gamma1 and gamma2 among real lenses
_CIRCLE = np.exp(2j * np.pi * np.arange(1441) / 1440)


@dataclass(frozen=True, eq=False)
class Guess:
    """An SIE plus shear at (0, 0), and its source's centre and half-light radius, all in arcsec."""

    theta_e: float
    e1: float
    e2: float
    gamma1: float
    gamma2: float
    source_x: float
    source_y: float
    source_radius: float


@jax.jit
@jax.vmap
def _trace_many(mass: Array, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    theta_e, e1, e2, gamma1, gamma2 = mass
    parts = [SIE(theta_e=theta_e, e1=e1, e2=e2), Shear(gamma1=gamma1, gamma2=gamma2)]
    return Lens.single_plane(parts).trace(x, y)


def trace(mass: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The source positions of the rays at z = x + i y, as complex numbers too."""
    x, y = _trace_many(np.r_[mass[0], mass[1:].clip(-0.6, 0.6)][None], z.real[None], z.imag[None])
    return np.asarray(x)[0] + 1j * np.asarray(y)[0]


def images_of(mass: np.ndarray, source: complex) -> tuple[np.ndarray, np.ndarray]:
    """The positions and signed magnifications of a source's images.

    Along each direction the lens equation is linear in the radius, which leaves a search in angle alone.
    """
    near = trace(mass, _CIRCLE)
    slope = trace(mass, 2 * _CIRCLE) - near
    radius = 1 + (source - near) / slope  # real at an image
    i = np.flatnonzero(
        ((radius.imag[:-1] > 0) != (radius.imag[1:] > 0)) & (radius.real[:-1] > 0.02 * mass[0])
    )
    change = radius[i + 1] - radius[i]
    share = -radius.imag[i] / change.imag
    distance = (radius[i] + share * change).real
    step = 2 * np.pi / (len(_CIRCLE) - 1)
    magnification = -distance * step / (change.imag * np.abs(slope[i]) ** 2)
    return distance * _CIRCLE[i] * np.exp(1j * step * share), magnification


class PointFit(NamedTuple):
    """`source` is relative to `center`. `misfit` is the chi-square of the positions and priors."""

    mass: np.ndarray
    center: complex
    source: complex
    misfit: float


def fit_points(z: np.ndarray, center: complex, center_error: float, error: float) -> PointFit:
    """The lens whose rays from two to four images meet, within `error`, in the source plane."""
    padded, count = np.resize(z, 4), len(z)
    theta_e = np.abs(z - center).mean()
    widths = np.r_[theta_e, 1.5 * SHAPE_SCATTER, center_error, center_error]
    start, white = np.r_[theta_e, np.zeros(4), center.real, center.imag], np.zeros(7)
    trials = 1e-5 * np.eye(8, 7, -1)
    for _ in range(5):
        values = start + widths * (white + trials)
        values[:, 1:5] = values[:, 1:5].clip(-0.6, 0.6)
        rays = padded - (values[:, 5] + 1j * values[:, 6])[:, None]
        x, y = np.asarray(_trace_many(values[:, :5], rays.real, rays.imag))[..., :count]
        apart = np.hstack([x - x.mean(1)[:, None], y - y.mean(1)[:, None]]) / error
        residuals = np.hstack([apart, white + trials])
        white = white - np.linalg.lstsq((residuals[1:] - residuals[0]).T / 1e-5, residuals[0])[0]
    source = complex(x[0].mean(), y[0].mean())
    return PointFit(values[0, :5], complex(*values[0, 5:]), source, float(residuals[0] @ residuals[0]))
