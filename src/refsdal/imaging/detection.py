"""Finding point sources, the lens galaxy and unrelated objects in an image. Positions are (column, row)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sep
from scipy import ndimage, spatial, special

from refsdal.errors import InputError
from refsdal.imaging import peaks
from refsdal.imaging.defects import find_bad_pixels as find_bad_pixels
from refsdal.imaging.defects import mended
from refsdal.imaging.image import Image
from refsdal.imaging.pixels import cutout, half_maximum_width, robust_scatter

Pixel = tuple[float, float]

SEARCH_RADIUS = 6.0  # arcsec from the frame's centre, for a lens with no position
MAX_SKIRT = 0.125  # of a point source; a Moffat PSF has under 0.08, and an elliptical galaxy over 0.15


class PointSource(NamedTuple):
    """`height` is that of the peak above its surroundings, in the image's unit.

    `skirt` is the fraction of that height which is left at 1.5 times the PSF's FWHM.
    """

    column: float
    row: float
    height: float
    skirt: float = 0.0
    fwhm: float = 0.0


def point_width(image: Image, values: np.ndarray) -> float:
    """The FWHM of a point source in pixels: the PSF's, or else that of the sharpest bright peak."""
    if image.psf is not None:
        return image.psf.fwhm
    response = peaks.roundness(values, 1.5)
    brightest = peaks.local_maxima(response, response > 0.25 * response.max())[:4]
    above_sky = values - np.median(values)
    widths = sorted(half_maximum_width(above_sky, *peak) for peak in brightest) or [2.0]
    # A hot pixel on one core makes it narrower than the PSF, so two wider peaks that agree outvote it.
    outvoted = len(widths) > 2 and widths[0] < 1.6 and widths[2] < 1.3 * widths[1] < 2.6 * widths[0]
    return widths[1] if outvoted else widths[0]


def refine_peak(image: Image, column: float, row: float) -> Pixel:
    """The centre of the peak within about two pixels, or one FWHM, of a rough position.

    Sloping light does not move it, and a saturated or masked core is bridged.
    """
    half_width = max(20, round(0.4 / image.grid.scale))
    stamp, corner = image.crop(column, row, half_width), np.round([column, row]) - half_width
    values = mended(stamp)
    holes, _ = ndimage.label(~stamp.usable | find_bad_pixels(stamp))
    hole = cutout(holes, half_width, half_width, 2, 0).max()
    hole_radius = np.sqrt((holes == hole).sum() / np.pi) if hole else 0
    width = max(peaks.matched_width(point_width(stamp, values)), min(hole_radius, half_width / 5))
    found = peaks.summit(values, (column, row) - corner, width) + corner
    return float(found[0]), float(found[1])


def find_point_sources(image: Image, threshold: float = 10.0) -> list[PointSource]:
    """Round peaks as sharp as the PSF, `threshold` times above the noise, brightest first.

    A peak no brighter than the speckles and spikes of another is left out. Crop a large frame first.
    """
    values = mended(image)
    return round_peaks(values, image.variance(values), point_width(image, values), threshold, MAX_SKIRT)


def round_peaks(
    values: np.ndarray, variance: np.ndarray, fwhm: float, threshold: float, max_skirt: float
) -> list[PointSource]:
    """As `find_point_sources`, in an array with no gaps and with a chosen limit on the peaks' width."""
    width = peaks.matched_width(fwhm)
    response = peaks.roundness(values, width)
    significant = response > threshold * peaks.roundness_noise(variance, width)
    sources: list[PointSource] = []
    for column, row in peaks.local_maxima(response, significant)[:200]:
        height, skirt = peaks.height_and_skirt(values, column, row, fwhm)
        if height > speckles(sources, column, row, fwhm) and skirt < max_skirt:
            found = peaks.summit(values, np.array([column, row]), width)
            own_width = peaks.width_above(values, column, row, height, fwhm)
            sources.append(PointSource(float(found[0]), float(found[1]), height, skirt, own_width))
    return sorted(sources, key=lambda source: -source.height)


def speckles(sources: Sequence[PointSource], column: Any, row: Any, fwhm: float) -> Any:
    """How high the speckles and spikes of these sources may be at a pixel, or an array of them."""
    return sum(0.3 * s.height / (1 + (np.hypot(s.column - column, s.row - row) / fwhm) ** 2) for s in sources)


def find_lens(image: Image, quasar_pixels: Sequence[Pixel] | np.ndarray | None = None) -> Pixel:
    """The centre of the main lens galaxy: among the quasar images, or else near the frame's centre.

    Where no galaxy shows among the quasar images, it is their mean position.
    """
    quasars = np.reshape([] if quasar_pixels is None else quasar_pixels, (-1, 2)).astype(float)
    among = len(quasars) > 1
    middle = quasars.mean(0) if among else (np.array(image.pixels.shape[::-1]) - 1) / 2
    radius = spatial.distance.pdist(quasars).max() if among else SEARCH_RADIUS / image.grid.scale
    half_width = int(min(radius + 10, max(image.pixels.shape) / 2))
    stamp, corner = image.crop(middle[0], middle[1], half_width), np.round(middle) - half_width
    pixels = np.moveaxis(np.indices(stamp.pixels.shape)[::-1], 0, -1)
    if among:
        found = rank_galaxies(stamp, quasars - corner, _between(quasars - corner, pixels))
    else:
        points = np.array([source[:2] for source in find_point_sources(stamp)[:12]])
        if image.psf is None and len(points) == 1:  # It set the width of a point, so it may be the galaxy.
            points = points[:0]
        arcsec = np.linalg.norm(pixels - half_width, axis=-1) * image.grid.scale
        found = rank_galaxies(stamp, points, 1 / (1 + arcsec**2))
        if not found:
            raise InputError("no galaxy stands out near the centre of the image; give the lens's position")
    column, row = found[0][1] + corner if found else middle
    return float(column), float(row)


def _between(images: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """How plausible each pixel is for the lens: inside the images' polygon, and not close to one image."""
    angles = np.linspace(0, 2 * np.pi, 36, endpoint=False)
    directions = np.array([np.cos(angles), np.sin(angles)])
    depth = ((images @ directions).max(0) - pixels @ directions).min(-1) / spatial.distance.pdist(
        images
    ).max()
    distances = np.linalg.norm(pixels[:, :, None] - images, axis=-1)
    return special.expit(depth / 0.05) * (depth > -0.25) * distances.min(-1) / distances.max(-1)


def rank_galaxies(image: Image, points: np.ndarray, prior: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Up to four round peaks that are left once the point sources are subtracted, whose light is distrusted.

    Each is its significance times the prior, and its pixel; the highest comes first.
    """
    values = mended(image)
    fwhm = point_width(image, values)
    glare, variance = peaks.point_light(values, points, fwhm), image.variance(values)
    smallest = 1.5 * peaks.matched_width(fwhm)
    candidates = []
    for width in smallest * 1.5 ** np.arange(4):
        response = peaks.roundness(values - glare, width)
        noise = np.hypot(peaks.roundness_noise(variance, width), 0.03 * ndimage.gaussian_filter(glare, width))
        score = (response / noise - 3) * prior * image.usable
        candidates += [
            (score[row, column], column, row) for column, row in peaks.local_maxima(response, score > 0)
        ]
    distinct: list[tuple[float, np.ndarray]] = []
    for score, *pixel in sorted(candidates, reverse=True):
        if len(distinct) < 4 and all(np.hypot(*(other - pixel)) > 3 * smallest for _, other in distinct):
            distinct.append((float(score), peaks.summit(values - glare, np.array(pixel), smallest)))
    return distinct


def find_neighbours(
    residual_over_sigma: np.ndarray, protected: np.ndarray, threshold: float = 5.0
) -> np.ndarray:
    """A mask of the objects left in the residuals whose peaks lie outside `protected`, which is never masked.

    An object's smoothed peak is `threshold` times the smoothed noise. Unusable pixels should hold zero.
    """
    width = 1.5
    residuals = np.nan_to_num(np.asarray(residual_over_sigma, float))
    smooth = ndimage.gaussian_filter(residuals, width, mode="constant")
    sky = smooth[(residuals != 0) & ~protected]
    if sky.size == 0:
        return np.zeros(residuals.shape, bool)
    noise = max(robust_scatter(sky - np.median(sky)), 1 / (2 * np.sqrt(np.pi) * width))
    smooth = np.ascontiguousarray(smooth - np.median(sky))
    sep.set_extract_pixstack(max(2 * smooth.size, sep.get_extract_pixstack()))
    objects, segments = sep.extract(smooth, 2 * noise, filter_kernel=None, segmentation_map=True)
    unrelated = (objects["peak"] > threshold * noise) & ~protected[objects["ypeak"], objects["xpeak"]]
    return (
        ndimage.binary_dilation(np.isin(segments, np.flatnonzero(unrelated) + 1), iterations=2) & ~protected
    )
