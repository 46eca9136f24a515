"""A simulation's image, by brute force. It shares no sampling or PSF code with the fit, which it tests."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage, signal

from refsdal.imaging.grid import PixelGrid
from refsdal.imaging.kernel import Kernel
from refsdal.inference.rows import padded
from refsdal.light.profiles import Scales
from refsdal.model.declaration import Model

REFINED_CELLS = 1024  # the most sharply curved cells of the fine grid, such as galaxies' centres
REFINEMENT = 16  # samples across each of them
_BATCH = 2**16
_POINT_SCALES = Scales(1e-5, 1e3)  # so that a Sersic profile has no core to speak of


@partial(jax.jit, static_argnums=1)
def _brightness(model: Model, lensed: bool, x: Array, y: Array) -> Array:
    """The light per square arcsec of the lensed galaxies, or of the others."""
    total = jnp.zeros_like(x)
    for _, galaxy in model.named_galaxies():
        if model.is_lensed(galaxy) == lensed:
            place = model.tracer(galaxy).trace(x, y) if lensed else (x, y)
            for part in galaxy.parts("light").values():
                total += part.flux / part.fluxes(_POINT_SCALES) @ part.shapes(*place, _POINT_SCALES)
    return total


def _fine_sky(brightness: Callable, grid: PixelGrid, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The light in each cell of a fine grid, whose centres are given in pixels."""

    def sample(column: np.ndarray, row: np.ndarray) -> np.ndarray:
        x, y = np.broadcast_arrays(*grid.to_sky(column, row))
        batches = (padded(np.ravel(values), _BATCH) for values in (x, y))
        return np.concatenate(list(map(brightness, *batches, strict=True)))[: x.size].reshape(x.shape)

    step = columns[1] - columns[0]
    sky = sample(columns, rows[:, None])
    sharpest = np.argsort(np.abs(ndimage.laplace(sky)), axis=None)[-REFINED_CELLS:]
    row, column = np.unravel_index(sharpest, sky.shape)
    within = step * ((np.arange(REFINEMENT) + 0.5) / REFINEMENT - 0.5)
    cells = sample(columns[column, None, None] + within, rows[row, None, None] + within[:, None])
    sky[row, column] = cells.mean(axis=(1, 2))
    return sky * (step * grid.scale) ** 2


class Renderer:
    """Light is laid on a grid `oversampling` times finer than the pixels, out to a margin beyond the frame.

    The PSF holds the pixel's own response, so that reading the blurred grid at the pixels' centres bins it.
    """

    def __init__(self, grid: PixelGrid, psf: Kernel, oversampling: int) -> None:
        self.grid, self.psf, self.oversampling = grid, psf, oversampling
        self.reach = len(psf.values) // 2 / psf.oversampling  # in pixels
        self._spline = ndimage.spline_filter(psf.values, 5)

    def _response(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The share of a point's light in the pixel that is centred this many pixels away."""
        psf, middle = self.psf, len(self.psf.values) // 2
        at = np.broadcast_arrays(
            middle + psf.offset[1] + rows * psf.oversampling,
            middle + psf.offset[0] + columns * psf.oversampling,
        )
        return psf.oversampling**2 * ndimage.map_coordinates(self._spline, at, order=5, prefilter=False)

    def extended(self, model: Model) -> dict[str, np.ndarray]:
        """The blurred "galaxies" and "arcs"."""
        fine, margin = self.oversampling, int(min(self.reach, max(self.grid.shape) / 2))
        rows, columns = (np.arange(-margin * fine, (n + margin) * fine) / fine for n in self.grid.shape)
        lags = np.arange(-int(self.reach * fine), int(self.reach * fine) + 1) / fine
        kernel = self._response(lags, lags[:, None])
        centres = tuple(slice(margin * fine, (margin + n) * fine, fine) for n in self.grid.shape)
        return {
            name: signal.fftconvolve(
                _fine_sky(partial(_brightness, model, name == "arcs"), self.grid, columns, rows),
                kernel,
                "same",
            )[centres]
            for name in ("galaxies", "arcs")
        }

    def points(self, x: Any, y: Any, fluxes: Any) -> np.ndarray:
        rows, columns = np.indices(self.grid.shape)
        total = np.zeros(self.grid.shape)
        for column, row, flux in zip(*self.grid.to_pixel(x, y), fluxes, strict=True):
            total += flux * self._response(columns - column, rows - row)
        return total


def add_noise(
    light: np.ndarray, sky_noise: float, exposure: float, correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """Photon and sky noise. As drizzling does, `correlation` ties adjacent pixels; their variance is kept."""
    photons = np.maximum(light, 0) * exposure
    sigma = np.sqrt(sky_noise**2 + photons / exposure**2)
    noise = ((rng.poisson(photons) - photons) / exposure + rng.normal(0, sky_noise, light.shape)) / sigma
    # The filter (a, 1, a) correlates neighbours by 2a / (1 + 2a^2).
    side = correlation / (1 + np.sqrt(1 - 2 * correlation**2))
    taps = np.array([side, 1, side]) / np.sqrt(1 + 2 * side**2)
    return light + sigma * ndimage.convolve(noise, np.outer(taps, taps), mode="wrap")
