"""A point-spread function given as samples."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage, signal

from refsdal.errors import InputError
from refsdal.files.fits import read_fits_image
from refsdal.imaging.pixels import (
    FWHM_PER_SIGMA,
    cutout,
    fill_gaps,
    half_maximum_width,
    has_flat_top,
    isolated_spikes,
    peak_of,
    robust_scatter,
    windowed_centroid,
)

MAX_SIDE = 2048
MAX_OVERSAMPLING = 16


@dataclass(frozen=True, eq=False)
class Kernel:
    """The PSF integrated over a pixel, sampled `oversampling` times per pixel along each axis.

    `values` is odd-sized and square, and sums to 1. The centroid of its core lies at the middle sample plus
    `offset`, which is (column, row) in samples and at most half of one.
    """

    values: np.ndarray
    oversampling: int = 1
    offset: tuple[float, float] = (0.0, 0.0)

    @property
    def fwhm(self) -> float:
        """In pixels of the image."""
        return half_maximum_width(self.values, *peak_of(self.values)) / self.oversampling

    @classmethod
    def read(cls, path: str | Path, oversampling: int = 1) -> Kernel:
        """A fit's own psf.fits states its sampling in its header, and is not blurred by the pixel again."""
        samples, header = read_fits_image(path, MAX_SIDE**2)
        integrated = header.get("INTEGRAT") is True
        return cls.from_array(
            samples, header.get("OVERSAMP", 1) if integrated else oversampling, str(path), integrated
        )

    @classmethod
    def from_array(
        cls, samples: np.ndarray, oversampling: int = 1, name: str = "psf", integrated: bool = False
    ) -> Kernel:
        """From a star or a model of any size, centring and sum.

        Oversampled, it is optical unless `integrated`.
        """
        if oversampling not in range(1, MAX_OVERSAMPLING + 1):
            raise InputError(
                f"psf_oversampling: is {oversampling}; give a whole number, 1 to {MAX_OVERSAMPLING}"
            )
        oversampling = int(oversampling)
        values = _cleaned(np.asarray(samples, float), name)
        values = signal.convolve2d(values, np.ones((1, 1) if integrated else (oversampling, oversampling)))
        peak = peak_of(values)
        width = max(half_maximum_width(values, *peak) / FWHM_PER_SIGMA, 1.5)
        column, row = windowed_centroid(values, *peak, width)
        middle = round(column), round(row)
        reach = [max(at, size - 1 - at) for at, size in zip(middle, values.shape[::-1], strict=True)]
        values = cutout(values, *middle, min(max(reach), max(values.shape) // 2), 0)
        if values.sum() <= 0:
            raise _not_a_psf(name, "its sum is not positive")
        return cls(values / values.sum(), oversampling, (column - middle[0], row - middle[1]))


def _not_a_psf(name: str, cause: str) -> InputError:
    return InputError(f"{name}: is not a PSF: {cause}; give a sky-subtracted image of one star, or a model")


def _cleaned(samples: np.ndarray, name: str) -> np.ndarray:
    """The samples with gaps and spikes mended, once they are known to show one compact source."""
    if samples.ndim != 2 or min(samples.shape) < 3:
        raise _not_a_psf(name, "it is not an image of at least 3 x 3 pixels")
    if not np.isfinite(samples).any():
        raise _not_a_psf(name, "it has no finite value")
    values = fill_gaps(np.where(np.isfinite(samples), samples, np.nan))
    if np.ptp(values) == 0:
        raise _not_a_psf(name, "it is flat")
    noise = robust_scatter(np.diff(np.diff(values, axis=0), axis=1)) / 2
    smooth = ndimage.median_filter(values, 3)
    speckle = 0.1 * smooth + 1e-3 * smooth.max()  # True structure, which a noiseless model shows too.
    spikes = isolated_spikes(values, np.hypot(noise, speckle))
    values = fill_gaps(np.where(spikes & ~_undersampled_core(values, smooth), np.nan, values))
    _check_compact(values, noise, name)
    return values


def _undersampled_core(values: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """The core, if it is so narrow that its peak could pass for a hot pixel."""
    if smooth.max() <= 0:
        return values == values.max()
    core = smooth >= 0.5 * smooth.max()
    return ndimage.binary_dilation(core, np.ones((3, 3))) & (core.sum() <= 16)


def _check_compact(values: np.ndarray, noise: float, name: str) -> None:
    border = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    if min(values.shape) > 7 and values.max() - np.median(border) < 8 * noise:
        raise _not_a_psf(name, "no peak stands above its noise")
    if border.max() > 0.7 * values.max() or np.median(border) > 0.4 * values.max():
        raise _not_a_psf(name, "it has no compact peak inside the frame")
    islands, _ = ndimage.label(values > 0.1 * values.max(), np.ones((3, 3)))
    if np.unique(islands[values > max(0.5 * values.max(), 6 * noise)]).size > 1:
        raise _not_a_psf(name, "it shows several sources")
    if has_flat_top(values):
        raise _not_a_psf(name, "its peak is flat, as if saturated")
