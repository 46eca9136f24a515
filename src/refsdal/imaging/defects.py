"""Pixels whose values cannot be trusted, found from the image itself."""

import numpy as np
from scipy import ndimage

from refsdal.imaging.image import Image
from refsdal.imaging.pixels import fill_gaps, isolated_spikes, peak_of, shifted


def find_bad_pixels(image: Image) -> np.ndarray:
    """True at usable pixels that are hot, dead, on a thin cosmic-ray track, or in a flat saturated core.

    On a bright source, the pixels around a hot or dead one are marked with it.
    """
    values = fill_gaps(np.where(image.usable, image.pixels, np.nan))
    light = ndimage.median_filter(values, 3) - np.median(values)
    speckle = 0.05 * light  # A PSF's wings are grainy on the scale of a pixel.
    spikes = isolated_spikes(values, np.sqrt(image.variance(light) + speckle**2), _least_spill(image))
    damaged_cores = ndimage.binary_dilation(spikes & (light > 100 * image.sigma), np.ones((3, 3)))
    saturated = _saturated(np.where(image.usable & ~spikes, values - np.median(values), 0), image.sigma)
    return image.usable & (spikes | damaged_cores | saturated)


def mended(image: Image) -> np.ndarray:
    """The pixels, with the unusable and the bad ones filled in from their neighbours."""
    return fill_gaps(np.where(image.usable & ~find_bad_pixels(image), image.pixels, np.nan))


def _least_spill(image: Image) -> float:
    """A safe lower bound on the height of a point source's next pixels over that of its peak."""
    if image.psf is None:
        return 0.1
    values, step = image.psf.values, image.psf.oversampling
    column, row = peak_of(values)
    pairs = [shifted(values, *lag, 0) + shifted(values, *-lag, 0) for lag in step * np.eye(2, dtype=int)]
    return min(0.4 * min(pair[row, column] for pair in pairs) / (2 * values.max()), 0.15)


def _saturated(values: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """The pixels near the frame's highest level, if a peak is flat there.

    The top tenth of a Gaussian covers 15% of its area above half height, and that of any real PSF covers less.
    """
    level = values.max()
    top = values > 0.9 * level
    peaks, _ = ndimage.label(values > 0.5 * level)
    top_area, area = np.bincount(peaks.ravel(), top.ravel())[1:], np.bincount(peaks.ravel())[1:]
    flat = (top_area >= 5) & (top_area > 0.35 * area)
    if not flat.any() or level < 100 * np.median(sigma):
        return np.zeros(values.shape, bool)
    return ndimage.binary_fill_holes(values > 0.8 * level)
