"""Stellar mass that follows a galaxy's multi-Gaussian light."""

import math
from functools import lru_cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage

from refsdal.errors import InputError
from refsdal.inference.parameters import Parameter, parameter
from refsdal.inference.priors import Uniform
from refsdal.lensing.geometry import Centered
from refsdal.lensing.profiles import GaussianSum, MassProfile
from refsdal.light.spline import cubic_stencil

Gaussians = tuple[tuple[float, float, float, float], ...]

_REACH = 1000.0  # of the table, in widths of the widest Gaussian
_NODES = 257  # across it


def _rows(given: Any) -> Any:
    return None if given is None else tuple(tuple(map(float, row)) for row in given)


class Stars(Centered, MassProfile):
    """kappa = mass_to_light sum_k peak_k exp(-R_k^2 / (2 sigma_k^2)).

    `gaussians` holds (peak, sigma, e1, e2) for each. Left out, a fit measures them on the galaxy's light, and
    scales them so that `mass_to_light` is the stars' share of the mass within the main Einstein radius.
    """

    mass_to_light: Parameter = parameter(Uniform(0.0, 1.2), bounds=(0.0, math.inf))
    gaussians: Gaussians | None = eqx.field(default=None, static=True, converter=_rows)

    def __check_init__(self) -> None:
        rows = self.gaussians
        if rows is not None and not (
            rows and all(len(row) == 4 and row[1] > 0 and math.hypot(*row[2:]) < 1 for row in rows)
        ):
            raise InputError("gaussians: give rows of [peak, sigma, e1, e2], or leave it to the fit")

    def as_gaussians(self) -> GaussianSum:
        peaks, sigmas, e1, e2 = jnp.array(self.gaussians, float).T
        return GaussianSum(self.center, self.mass_to_light * peaks, sigmas, e1, e2)

    def unit_mean_convergence(self, radius: float) -> float:
        """Within the ellipses of this intermediate-axis radius, at a mass-to-light ratio of 1."""
        peaks, sigmas = np.array(self.gaussians)[:, :2].T
        depth = (radius / sigmas) ** 2 / 2
        return float(peaks @ (-np.expm1(-depth) / depth))

    def _interpolated(self, x: Array, y: Array, *quantities: int) -> Any:
        """The shape is fixed, so one table serves every ray: a cubic spline in asinh x and asinh y."""
        if self.gaussians is None:
            raise InputError(
                "stars: only a fit can measure their shape; give gaussians, or use a sersic mass"
            )
        scale, step, tables = _tables(self.gaussians)
        column, row = (
            jnp.clip(jnp.arcsinh(offset / scale) / step + _NODES // 2, 1, _NODES - 3)
            for offset in jnp.broadcast_arrays(*self.offsets(x, y))
        )
        first = (row.astype(int) - 1) * _NODES + column.astype(int) - 1
        across, up = cubic_stencil(column % 1), cubic_stencil(row % 1)
        return tuple(
            self.mass_to_light
            * sum(
                up[j] * sum(across[i] * table[first + (j * _NODES + i)] for i in range(4)) for j in range(4)
            )
            for table in (jnp.array(tables[quantity], float) for quantity in quantities)
        )

    def deflection(self, x: Array, y: Array) -> tuple[Array, Array]:
        return self._interpolated(x, y, 0, 1)

    def potential(self, x: Array, y: Array) -> Array:
        return self._interpolated(x, y, 2)[0]


@lru_cache(maxsize=16)
def _tables(gaussians: Gaussians) -> tuple[float, float, list[np.ndarray]]:
    """The grid's scale and step, and the spline coefficients of the two deflections and the potential."""
    peaks, sigmas, e1, e2 = np.array(gaussians).T
    scale = float(sigmas.min())
    step = math.asinh(_REACH * sigmas.max() / scale) / (_NODES // 2)
    axis = scale * np.sinh(step * (np.arange(_NODES) - _NODES // 2))
    with jax.core.eval_context(), jax.enable_x64(True):  # also when the caller is being compiled
        values = jax.device_get(_exact(GaussianSum(None, peaks, sigmas, e1, e2), *np.meshgrid(axis, axis)))
    return scale, step, [ndimage.spline_filter(table, mode="nearest").ravel() for table in values]


@jax.jit
def _exact(stars: GaussianSum, x: Array, y: Array) -> tuple[Array, Array, Array]:
    return *stars.deflection(x, y), stars.potential(x, y)
