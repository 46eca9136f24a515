"""The point sources from which a PSF is measured, and the cutouts that hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from refsdal.errors import InputError
from refsdal.imaging import peaks
from refsdal.imaging.defects import find_bad_pixels, mended
from refsdal.imaging.detection import Pixel, find_lens, find_point_sources, point_width, refine_peak
from refsdal.imaging.image import Image
from refsdal.imaging.pixels import has_flat_top

MOST_FOUND = 12
MOST_POINTS = 40
LEAST_SIGNAL = 20.0  # the peaks' heights over the noise, summed in quadrature
_WIDEST = 1.35  # of a point that is found, against the PSF
_WORST_GUESS = 1.7  # the ratio of a guess's width to the points'
_LOOK = 32  # pixels around a point, for its first measurement


@dataclass(frozen=True)
class Points:
    """`pixels` are rows of (column, row). A point that is not `whole` has a saturated or masked core."""

    pixels: np.ndarray
    heights: np.ndarray
    skirts: np.ndarray
    whole: np.ndarray
    fwhm: float


def _found(image: Image) -> np.ndarray:
    sources = find_point_sources(image)
    if not sources:
        raise InputError(
            "no point source stands out from the noise and the extended light; "
            "give their pixels with --at X,Y, or a deeper image"
        )
    widths = sorted(source.fwhm for source in sources[:MOST_FOUND])
    fwhm = widths[len(widths) // 3]
    # Saturation widens the brightest ones, whose wings still count.
    sharp = [source.height for source in sources if source.fwhm < _WIDEST * fwhm] or [0.0]
    kept = [source for source in sources if source.fwhm < _WIDEST * fwhm or source.height > max(sharp)]
    return np.array(kept[:MOST_FOUND])[:, :2]


def _given(image: Image, positions: Sequence[Pixel]) -> np.ndarray:
    try:
        pixels = np.array(positions, float)
    except TypeError, ValueError:
        pixels = np.zeros(0)
    if pixels.ndim != 2 or pixels.shape[1] != 2 or not 0 < len(pixels) <= MOST_POINTS:
        raise InputError(f"positions: give 1 to {MOST_POINTS} pairs of 0-based (x, y) pixels")
    rows, columns = image.pixels.shape
    for x, y in pixels:
        if not (0 <= x <= columns - 1 and 0 <= y <= rows - 1):
            raise InputError(f"({x:g}, {y:g}): is outside the {columns} x {rows} frame; give 0-based (x, y)")
    apart = cdist(pixels, pixels) + np.diag(np.full(len(pixels), np.inf))
    if apart.min() < 1:
        x, y = pixels[apart.min(1).argmin()]
        raise InputError(f"({x:g}, {y:g}): is given twice; give each point once")
    refined = np.array([refine_peak(image, *pixel) for pixel in pixels])
    # A point that is blended with a brighter one has no peak of its own to move to.
    near = np.linalg.norm(refined - pixels, axis=1) < apart.min(1) / 3
    return np.where(near[:, None], refined, pixels)


def _flat_top(stamp: Image, fwhm: float) -> np.ndarray:
    """The saturated pixels of the point in the middle of a stamp."""
    light, middle = mended(stamp), len(stamp.pixels) // 2
    light = light - np.median(light)
    islands, _ = ndimage.label(light > light[middle, middle] / 3)
    own = np.where(islands == islands[middle, middle], np.where(stamp.usable, stamp.pixels, light), 0)
    bright = light[middle, middle] > 100 * np.median(stamp.sigma)
    return (own > 0.7 * own.max()) & (bright and has_flat_top(own))


def usable_points(image: Image, positions: Sequence[Pixel] | None) -> tuple[Image, Points]:
    """The points, and the image without their saturated pixels. Refuses points that cannot give a PSF."""
    guess, image = image.psf, replace(image, psf=None)  # The data, and not a guess, set the width.
    pixels = _found(image) if positions is None else _given(image, positions)
    stamps, usable = [image.crop(pixel[0], pixel[1], _LOOK) for pixel in pixels], image.usable.copy()
    values = [mended(stamp) for stamp in stamps]
    tops = np.array([one[_LOOK, _LOOK] - np.median(one) for one in values])
    widths = np.array([point_width(*pair) for pair in zip(stamps, values, strict=True)])
    radius, whole = np.hypot(*np.indices(values[0].shape) - _LOOK), []
    for stamp, pixel, width in zip(stamps, pixels, widths, strict=True):
        flat = _flat_top(stamp, width) & stamp.usable
        usable[tuple((np.argwhere(flat) + np.round(pixel[::-1]).astype(int) - _LOOK).T)] = False
        good = stamp.usable & ~flat & ~find_bad_pixels(stamp)
        whole.append(good[radius <= max(width / 2, 1)].mean() > 0.7)
    if not any(whole):
        raise InputError(
            "every point source is saturated or masked at its core, so the PSF's core is not measured; "
            "add a fainter star with --at X,Y"
        )
    clear = np.array(whole)
    fwhm = float(np.median(widths[clear & (tops >= min(np.array([0.3, 1]) * tops[clear].max()))]))
    heights, skirts = np.transpose([peaks.height_and_skirt(one, _LOOK, _LOOK, fwhm) for one in values])
    noise = [np.sqrt(s.variance(v)[_LOOK, _LOOK]) for s, v in zip(stamps, values, strict=True)]
    signal = np.linalg.norm((heights.clip(0) / noise)[clear])
    if not signal >= LEAST_SIGNAL:
        raise InputError(
            f"too little signal for a PSF: the points' peaks add up to {signal:.0f} times the noise, and "
            f"{LEAST_SIGNAL:.0f} are needed; give brighter points with --at X,Y, or a deeper image"
        )
    if guess is not None and not 1 / _WORST_GUESS < guess.fwhm / fwhm < _WORST_GUESS:
        raise InputError(
            f"guess: has a FWHM of {guess.fwhm:.1f} pixels, and the points of {fwhm:.1f}; "
            "check its oversampling, or leave it out"
        )
    points = Points(pixels, np.maximum(heights, noise), skirts, clear, fwhm)
    return replace(image, usable=usable, psf=guess), points


@dataclass(frozen=True)
class Cutout:
    """`corner` is the (column, row) of its first pixel in the frame, and `members` number its points.

    `galaxy` is the pixel of the cutout around which extended light may form arcs, if it holds several points.
    """

    image: Image
    corner: np.ndarray
    members: np.ndarray
    galaxy: np.ndarray | None


def cutouts(image: Image, points: Points, reach: int) -> list[Cutout]:
    """One for each group of points whose light overlaps. No pixel is usable in two of them."""
    count, groups = connected_components(cdist(points.pixels, points.pixels) < 2 * reach)
    last, found = np.array(image.pixels.shape[::-1]) - 1, []
    for group in range(count):
        members = np.flatnonzero(groups == group)
        own = points.pixels[members]
        low, high = (own.min(0) - reach).clip(0), np.minimum(own.max(0) + reach, last)
        middle, half = np.round((low + high) / 2), int(np.ceil((high - low).max() / 2))
        if len(members) == 1:
            middle, half = np.round(own[0]), reach
        stamp = image.crop(middle[0], middle[1], half)
        pixels = np.argwhere(np.ones_like(stamp.usable))[:, ::-1] + middle - half
        distances = cdist(pixels, points.pixels).reshape(*stamp.usable.shape, -1)
        near = (groups[distances.argmin(-1)] == group) & (distances.min(-1) < 1.2 * reach)
        stamp = replace(stamp, usable=stamp.usable & near & ~find_bad_pixels(stamp))
        galaxy = np.array(find_lens(stamp, own - middle + half)) if len(members) > 1 else None
        found.append(Cutout(stamp, middle - half, members, galaxy))
    return found
