"""Pixels whose values cannot be trusted, found from the image itself."""

import numpy as np
from scipy import ndimage

from refsdal.imaging.image import Image
from refsdal.imaging.pixels import cutout, fill_gaps, has_flat_top, isolated_spikes, peak_of


def find_bad_pixels(image: Image) -> np.ndarray:
    """True at usable pixels that are hot, dead, far below zero, on a thin track, or in a saturated core.

    On a bright source, the pixels around a hot or dead one are marked with it.
    """
    values = fill_gaps(np.where(image.usable, image.pixels, np.nan))
    smooth, sky = ndimage.median_filter(values, 3), np.median(values)
    sigma = np.sqrt(image.variance(smooth))
    speckle = 0.05 * (smooth - sky)  # A PSF's wings are grainy on the scale of a pixel.
    bad = isolated_spikes(values, np.hypot(sigma, speckle), _least_spill(image, (values - smooth) / sigma))
    bad |= values < min(sky, 0) - 20 * sigma
    light = np.where(image.usable & ~bad, values - sky, 0)
    bad |= ndimage.binary_dilation(bad & (smooth - sky > 100 * np.median(sigma)), np.ones((3, 3)))
    if light.max() > 100 * np.median(sigma) and has_flat_top(light):
        bad |= ndimage.binary_fill_holes(light > 0.8 * light.max())
    return image.usable & bad


def mended(image: Image) -> np.ndarray:
    """The pixels, with the unusable and the bad ones filled in from their neighbours."""
    return fill_gaps(np.where(image.usable & ~find_bad_pixels(image), image.pixels, np.nan))


def _least_spill(image: Image, significance: np.ndarray) -> np.ndarray | float:
    """A safe lower bound on the height of a point source's next pixels over that of its peak.

    With no PSF, it is that for a FWHM of 0.85 pixel, or of 0.6 where the peak is bright enough to matter.
    """
    if image.psf is None:
        return 3 / significance.clip(30, 75)
    step = image.psf.oversampling
    around = cutout(image.psf.values, *peak_of(image.psf.values), step, 0)[::step, ::step]
    spill = min(around[1, ::2].mean(), around[::2, 1].mean()) / around[1, 1]
    return min(0.4 * spill, 0.15)
