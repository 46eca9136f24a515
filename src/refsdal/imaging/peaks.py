"""Peaks in an array of pixels with no gaps. Positions are (column, row), and widths are in pixels."""

import numpy as np
from scipy import ndimage, optimize

from refsdal.imaging.pixels import FWHM_PER_SIGMA, cutout, half_maximum_width


def matched_width(fwhm: float) -> float:
    """The sigma of the Gaussian filter for a peak of this FWHM."""
    return max(fwhm / FWHM_PER_SIGMA, 1.0)


def roundness(values: np.ndarray, width: float) -> np.ndarray:
    """The lesser downward curvature of the smoothed image, times width^2: high on peaks, low on arcs."""
    orders = (2, 0), (1, 1), (0, 2)
    rr, rc, cc = (
        ndimage.gaussian_filter(values, width, order, mode="nearest", truncate=6) for order in orders
    )
    return -(width**2) * ((rr + cc) / 2 + np.hypot((rr - cc) / 2, rc))


def roundness_noise(variance: np.ndarray, width: float) -> np.ndarray:
    """The scatter that white noise gives to one curvature in `roundness`."""
    return np.sqrt(ndimage.gaussian_filter(variance, width) * 3 / (16 * np.pi)) / width


def local_maxima(response: np.ndarray, allowed: np.ndarray) -> list[tuple[int, int]]:
    """Highest first."""
    rows, columns = np.nonzero(allowed & (response == ndimage.maximum_filter(response, 3)))
    return [(int(columns[i]), int(rows[i])) for i in np.argsort(-response[rows, columns])]


def summit(values: np.ndarray, start: np.ndarray, width: float) -> np.ndarray:
    """The sub-pixel maximum near `start` after a Laplacian-of-Gaussian filter, or else `start`."""
    half_width = int(7 * width) + 4
    middle = np.round(start).astype(int)
    offsets = np.arange(-half_width, half_width + 1)
    stamp = values.take(middle[1] + offsets, 0, mode="clip").take(middle[0] + offsets, 1, mode="clip")
    response = -ndimage.gaussian_laplace(stamp, width, truncate=6)
    peaks = local_maxima(response, (np.hypot(offsets, offsets[:, None]) <= 2 * width + 1.5) & (response > 0))
    if not peaks:
        return start.astype(float)
    spline = ndimage.spline_filter(response / response[peaks[0][::-1]], 5)
    fit = optimize.minimize(
        lambda at: -ndimage.map_coordinates(spline, at[::-1, None], order=5, prefilter=False)[0],
        peaks[0],
        bounds=[(at - 1, at + 1) for at in peaks[0]],
    )
    return fit.x + middle - half_width


def height_and_skirt(values: np.ndarray, column: int, row: int, fwhm: float) -> tuple[float, float]:
    """A peak's height above the light 3 FWHM away, and the fraction of it that is left at 1.5 FWHM."""
    half_width = int(3.5 * fwhm) + 1
    stamp = cutout(values, column, row, half_width, np.nan)
    radius = np.hypot(*(np.indices(stamp.shape) - half_width))
    rings = (np.abs(radius - at * fwhm) < max(fwhm / 4, 0.7) for at in (1.5, 3))
    skirt, base = (np.nanmedian(stamp[ring]) for ring in rings)
    height = np.nanmax(stamp[radius < 1.5]) - base
    return float(height), float((skirt - base) / height) if height > 0 else np.inf


def width_above(values: np.ndarray, column: int, row: int, height: float, fwhm: float) -> float:
    """The FWHM of a peak that stands `height` above its surroundings, where a point has `fwhm`."""
    half_width = int(2 * fwhm) + 2
    base = cutout(values, column, row, 1, -np.inf).max() - height
    return half_maximum_width(cutout(values, column, row, half_width, base) - base, half_width, half_width)


def point_light(values: np.ndarray, points: np.ndarray, fwhm: float) -> np.ndarray:
    """The light of the point sources at `points`, each as the falling median profile around it."""
    rows, columns = np.indices(values.shape)
    models = np.zeros((len(points), *values.shape))
    for _ in range(2):
        for model, (column, row) in zip(models, points, strict=True):
            radius = np.hypot(columns - column, rows - row)
            near = radius < 10 * fwhm
            rings = np.round(6 * np.arcsinh(radius[near] / 3)).astype(int)
            index = np.unique(rings)
            profile = np.minimum.accumulate(
                ndimage.median((values - models.sum(0) + model)[near], rings, index)
            )
            model[:] = np.interp(radius, ndimage.mean(radius[near], rings, index), profile - profile[-1])
    return models.sum(0)
