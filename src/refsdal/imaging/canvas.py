"""The points at which a model's sky is sampled, and the blurring that turns them into an image.

The canvas reaches beyond the image, so that light from outside blurs inwards. It holds n x n interleaved
grids, or phases: phase (a, b) lies at (a / n, b / n) from the pixels' centres. The PSF already includes the
pixel's area, so the sky is sampled and never averaged.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.fft import next_fast_len

from refsdal.imaging.grid import PixelGrid
from refsdal.imaging.psf import ShapedPsf

_PATCH_REACH = 7  # pixels
_PATCH_STEPS = np.arange(-4 * _PATCH_REACH, 4 * _PATCH_REACH + 1) / 4


def _keys(distance: np.ndarray) -> np.ndarray:
    """Keys' cubic kernel, which keeps a profile's flux, centre and width."""
    far = np.abs(distance)
    return np.where(far < 1, (1.5 * far - 2.5) * far**2 + 1, -0.5 * (far - 1) * (2 - far).clip(0) ** 2)


def _patch_share(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.cos(np.pi * np.clip((np.hypot(rows, columns) - 2) / (_PATCH_REACH - 2), 0, 1))


class Samples(eqx.Module):
    """Sky positions, and how the light found there is laid on the canvas."""

    x: Array
    y: Array
    weights: Array
    index: Array  # into the flattened canvas


class Canvas(eqx.Module):
    side: int = eqx.field(static=True)  # of the image
    oversample: int = eqx.field(static=True)
    kernel_reach: int = eqx.field(static=True)

    @property
    def size(self) -> int:
        return 2 * next_fast_len((self.side + self.kernel_reach + 1) // 2, real=True)

    @property
    def margin(self) -> int:
        return (self.size - self.side) // 2

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.oversample**2, self.size, self.size

    def _pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """The column and row of the image at every point of the flattened canvas."""
        down, across, row, column = np.indices(
            (self.oversample, self.oversample, self.size, self.size)
        ).reshape(4, -1)
        return column + across / self.oversample - self.margin, row + down / self.oversample - self.margin

    def rays(self, grid: PixelGrid) -> Samples:
        """Every point within the image's inscribed circle, and a little beyond."""
        column, row = self._pixels()
        middle = self.side // 2
        index = np.flatnonzero(np.hypot(column - middle, row - middle) <= middle + min(3, self.margin - 1))
        return Samples(
            *map(jnp.asarray, (*grid.to_sky(column[index], row[index]), np.ones(len(index)), index))
        )

    def galaxy_samples(self, grid: PixelGrid, x: float, y: float) -> Samples:
        """One point a pixel, and a finer patch around a galaxy's centre; `lay_galaxy` joins the two."""
        centre_column, centre_row = np.round(grid.to_pixel(x, y))
        column, row = (pixels[: self.size**2] for pixels in self._pixels())
        down, across = (steps.ravel() for steps in np.meshgrid(_PATCH_STEPS, _PATCH_STEPS, indexing="ij"))
        weights = np.r_[
            1 - _patch_share(row - centre_row, column - centre_column), _patch_share(down, across) / 16
        ]
        lattice = np.round(self._lattice * self.oversample).astype(int)
        rows, row_phase = np.divmod(
            lattice[:, None] + int(centre_row + self.margin) * self.oversample, self.oversample
        )
        columns, column_phase = np.divmod(
            lattice + int(centre_column + self.margin) * self.oversample, self.oversample
        )
        index = ((row_phase * self.oversample + column_phase) * self.size + rows) * self.size + columns
        off_canvas = (np.minimum(rows, columns) < 0) | (np.maximum(rows, columns) >= self.size)
        index = np.where(off_canvas, np.prod(self.shape), index).ravel()
        sky = grid.to_sky(np.r_[column, centre_column + across], np.r_[row, centre_row + down])
        return Samples(*map(jnp.asarray, (*sky, weights * self.oversample**2, index)))

    @property
    def _lattice(self) -> np.ndarray:
        reach = _PATCH_REACH * self.oversample + 1
        return np.arange(-reach, reach + 1) / self.oversample

    def lay_galaxy(self, sky: Array, samples: Samples, light: Array) -> Array:
        """Add light found at `galaxy_samples` to the flattened canvas."""
        light, coarse = light * samples.weights, self.size**2
        spread = _keys((self._lattice[:, None] - _PATCH_STEPS) * self.oversample)
        patch = spread @ light[coarse:].reshape(len(_PATCH_STEPS), -1) @ spread.T
        return sky.at[:coarse].add(light[:coarse]).at[samples.index].add(patch.ravel(), mode="drop")

    @jax.jit
    def blur(self, psf: ShapedPsf) -> "Blur":  # noqa: UP037 (jit reads it at once)
        n, reach = self.oversample, self.kernel_reach
        offsets = jnp.asarray(np.arange(-reach, reach + 1) - np.arange(n)[:, None] / n)
        kernels = jnp.einsum("aik,bjk->abij", *psf.factors(offsets, offsets)).reshape(n**2, 2 * reach + 1, -1)
        kernels /= n**2 * kernels.sum((1, 2), keepdims=True)
        padding = self.size - 2 * reach - 1
        kernels = jnp.roll(jnp.pad(kernels, ((0, 0), (0, padding), (0, padding))), (-reach, -reach), (1, 2))
        return Blur(self, jnp.fft.rfft2(kernels))


class Blur(eqx.Module):
    """The linear map from the flattened canvas to the image."""

    canvas: Canvas
    spectra: Array

    def __call__(self, sky: Array) -> Array:
        canvas = self.canvas
        spectrum = (jnp.fft.rfft2(sky.reshape(canvas.shape)) * self.spectra).sum(0)
        kept = slice(canvas.margin, canvas.margin + canvas.side)
        return jnp.fft.irfft2(spectrum, canvas.shape[1:])[kept, kept]

    def transposed(self, image: Array) -> Array:
        canvas = self.canvas
        padded = jnp.pad(image, (canvas.margin, canvas.size - canvas.side - canvas.margin))
        return jnp.fft.irfft2(jnp.fft.rfft2(padded) * self.spectra.conj(), canvas.shape[1:]).ravel()
