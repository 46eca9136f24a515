"""A reduction at a lower resolution, made without reading the visibilities again."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from refsdal.radio.reduction import Reduction

_WIDTH = 0.9  # of the smoothing Gaussian, in coarse pixels: weights fall to 2% at their Nyquist frequency
_MARGIN = 3.0  # widths from the grid's edge, within which the smoothed dirty image is incomplete


def coarse_mask(mask: np.ndarray, stride: int) -> np.ndarray:
    """Every `stride`-th pixel, true within about one stride of the mask."""
    kept = _kept(len(mask), len(mask) // stride, stride)
    inside = np.minimum(kept, len(mask) - 1 - kept) >= _MARGIN * _WIDTH * stride
    grown = ndimage.maximum_filter(mask, 2 * round(0.7 * stride) + 1)
    return grown[np.ix_(kept, kept)] & inside & inside[:, None]


def tapered(reduction: Reduction, stride: int) -> Reduction:
    """On every `stride`-th pixel, with a Gaussian taper on the weights. `totals` are not updated.

    Model images stay in Jy per original pixel, so that a source's strength means the same at every stride.
    """
    if stride == 1:
        return reduction
    grid, size = reduction.grid, reduction.grid.size // stride

    def smoothed(image: np.ndarray, count: int) -> np.ndarray:
        lags = (_kept(len(image), count, stride)[:, None] - np.arange(len(image))) / (_WIDTH * stride)
        kernel = np.exp(-np.minimum(lags**2, 200) / 2) / (np.sqrt(2 * np.pi) * _WIDTH * stride)
        return kernel @ image @ kernel.T

    kept = _kept(grid.size, size, stride)
    return replace(
        reduction,
        grid=replace(grid, size=size, pixel_scale=stride * grid.pixel_scale),
        dirty_sum=smoothed(reduction.dirty_sum, size),
        beam_sum=smoothed(reduction.beam_sum, 2 * size),
        primary_beam=stride**2 * reduction.primary_beam[np.ix_(kept, kept)],
        mask=coarse_mask(reduction.mask, stride),
        clean=smoothed(reduction.clean, size),
    )


def _kept(length: int, count: int, stride: int) -> np.ndarray:
    return length // 2 + stride * (np.arange(count) - count // 2)
