"""Choosing a grid from the baselines and the emission."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy import fft, ndimage

from refsdal.errors import InputError
from refsdal.radio.block import ARCSEC, Block
from refsdal.radio.emission import deconvolve, padded
from refsdal.radio.grid import RadioGrid
from refsdal.radio.options import MAX_SIZE, VisibilityOptions
from refsdal.radio.scatter import LENGTH_BINS
from refsdal.radio.transform import ROUGH, dirty_and_beam

PIXELS_PER_FRINGE = 3.0
MIN_SIZE = 64
SEARCH_SIZE, SEARCH_FIELD = 1024, 8.0  # pixels; arcsec
_SEARCH_THRESHOLD, _SEARCH_PIXELS_PER_FRINGE = 5.5, 2.0
_FEWEST_ROWS = 1000  # with fewer, or under a quarter of all, the field is narrowed to admit longer baselines
_FAINTEST = 0.01  # an island below this share of the peak does not widen the grid


def fringe(baseline: float) -> float:
    """The period, in arcsec, of a baseline in wavelengths."""
    return 1 / (baseline * ARCSEC)


def check_sampling(pixel_scale: float, longest: float) -> None:
    if pixel_scale > fringe(longest) / 2:
        raise InputError(
            f"pixel_scale: {pixel_scale:g} arcsec is too coarse for baselines of {longest:.4g} wavelengths; "
            f"use {fringe(longest) / PIXELS_PER_FRINGE:.3g}, or leave it out"
        )


def _shorter_than(blocks: Iterable[Block], limit: float) -> Iterator[Block]:
    for block in blocks:
        rows = np.hypot(block.uvw[:, 0], block.uvw[:, 1]) * block.frequency.max() <= limit
        by_row = {name: getattr(block, name)[rows] for name in ("uvw", "data", "weight", "time", "antennas")}
        yield Block(**vars(block) | by_row)


def _find_emission(
    blocks: Iterable[Block], lengths: np.ndarray, center: np.ndarray, widest: float, padding: float
) -> np.ndarray:
    """x and y around the emission, from a wide image of the shorter baselines."""
    rows = min(lengths.sum(), max(lengths.sum() / 4, _FEWEST_ROWS))
    needed, longest = LENGTH_BINS[1 + np.searchsorted(np.cumsum(lengths), [rows, lengths.sum()])]
    finest, coarsest = fringe(longest) / PIXELS_PER_FRINGE, fringe(needed) / _SEARCH_PIXELS_PER_FRINGE
    pixel = min(max(SEARCH_FIELD / SEARCH_SIZE, finest), coarsest)
    grid = RadioGrid(2 * int(np.clip(widest / pixel, 32, SEARCH_SIZE) / 2), float(pixel), *center)
    limit = fringe(pixel) / _SEARCH_PIXELS_PER_FRINGE
    dirty, beam = dirty_and_beam(_shorter_than(blocks, limit), grid, ROUGH)
    if not beam.any():
        raise InputError("every sample is flagged as noisy, or every short baseline; raise max_noise")
    found = deconvolve(dirty, beam, _SEARCH_THRESHOLD)
    islands, _ = ndimage.label(found.restored > _SEARCH_THRESHOLD * found.noise)
    bright = np.isin(islands, islands[found.restored > _FAINTEST * found.restored.max()]) & (islands > 0)
    return np.array(grid.coordinates())[:, padded(bright, beam, padding)]


def choose_grid(
    blocks: Callable[[], Iterable[Block]],
    longest: float,
    lengths: np.ndarray,
    widest: float,
    options: VisibilityOptions,
) -> RadioGrid:
    """Fill in what the options leave out. `widest` is the field, in arcsec, that the antennas see."""
    pixel, size = options.pixel_scale, options.size
    finest = fringe(longest) / PIXELS_PER_FRINGE
    check_sampling(pixel or finest, longest)
    center = np.array([-options.center.east, options.center.north] if options.center else [0.0, 0.0])
    if size and (options.center or pixel):
        return RadioGrid(size, pixel or finest, *center.tolist())
    points = _find_emission(blocks(), lengths, center, widest, options.mask_padding)
    if not points.size:
        raise InputError(
            "the dirty image shows no emission; check the data, or set center, size and pixel_scale"
        )
    if not options.center:
        center = (points.min(axis=1) + points.max(axis=1)) / 2
    side = 2.4 * np.abs(points.T - center).max()
    pixel = pixel or min(finest, side / (size or MIN_SIZE))
    size = size or 2 * fft.next_fast_len(int(np.ceil(side / pixel / 2 - 1e-6)), real=True)
    if size > MAX_SIZE:
        raise InputError(
            f"the emission spans {size} pixels, and {MAX_SIZE} is the limit; set center and size"
        )
    if not options.center:
        center = np.rint(center / pixel) * pixel
    return RadioGrid(size, float(pixel), *center.tolist())
