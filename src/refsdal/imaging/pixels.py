"""Operations on plain arrays of pixels, in which NaN marks a pixel with no value."""

import numpy as np
from scipy import ndimage

FWHM_PER_SIGMA = 2.3548


def cutout(values: np.ndarray, column: int, row: int, half_width: int, fill: float) -> np.ndarray:
    """The odd square around a pixel, holding `fill` beyond the frame."""
    offsets = np.arange(-half_width, half_width + 1)
    rows, columns = row + offsets, column + offsets
    inside = np.ix_((rows >= 0) & (rows < values.shape[0]), (columns >= 0) & (columns < values.shape[1]))
    result = np.full((offsets.size, offsets.size), fill, values.dtype)
    result[inside] = values[rows[inside[0]], columns[inside[1]]]
    return result


def peak_of(values: np.ndarray) -> tuple[int, int]:
    """The (column, row) of the largest value."""
    row, column = np.unravel_index(np.argmax(values), values.shape)
    return int(column), int(row)


def fill_gaps(values: np.ndarray) -> np.ndarray:
    """Give each gap the mean of its neighbours, working inwards; far from any value, the median."""
    values = values.copy()
    kernel = np.outer([1, 4, 1], [1, 4, 1]).astype(float)
    for _ in range(8):
        gaps = np.isnan(values)
        if not gaps.any():
            return values
        weight = ndimage.convolve((~gaps).astype(float), kernel, mode="constant")
        total = ndimage.convolve(np.nan_to_num(values), kernel, mode="constant")
        edge = gaps & (weight > 0)
        values[edge] = total[edge] / weight[edge]
    return np.nan_to_num(values, nan=np.nanmedian(values))


def robust_scatter(values: np.ndarray) -> float:
    """The standard deviation of zero-mean Gaussian values among outliers: their rms, clipped at 3.5 sigma."""
    scatter = 1.4826 * np.median(np.abs(values)) or np.std(values)
    for _ in range(3):
        scatter = np.sqrt(np.mean(values[np.abs(values) <= 3.5 * scatter] ** 2)) / 0.9969
    return float(scatter)


def windowed_centroid(values: np.ndarray, column: float, row: float, width: float) -> tuple[float, float]:
    """The point that is the centroid of the light within a Gaussian window of sigma `width` around it."""
    half_width = int(4 * width) + 3
    middle = np.array([round(column), round(row)])
    stamp = cutout(values, middle[0], middle[1], half_width, 0).clip(0)
    offsets = np.mgrid[-half_width : half_width + 1, -half_width : half_width + 1][::-1]
    shift = np.array([column, row]) - middle
    for _ in range(60):
        weight = stamp * np.exp(-0.5 * ((offsets - shift[:, None, None]) ** 2).sum(0) / width**2)
        if weight.sum() <= 0:
            break
        shift = (offsets * weight).sum((1, 2)) / weight.sum()
    return float(middle[0] + shift[0]), float(middle[1] + shift[1])


def half_maximum_width(values: np.ndarray, column: int, row: int) -> float:
    """The diameter, in pixels, of a circle with the area over which this peak is above half its height."""
    labels, _ = ndimage.label(values >= values[row, column] / 2)
    half_width = int(np.sqrt((labels == labels[row, column]).sum())) + 3
    zoom = max(1, 64 // half_width)
    stamp = cutout(values, column, row, half_width, 0)
    fine = ndimage.map_coordinates(stamp, np.indices((2 * half_width * zoom + 1,) * 2) / zoom)
    middle = half_width * zoom
    top = cutout(fine, middle, middle, zoom, 0).max()
    labels, _ = ndimage.label(fine >= min(top / 2, fine[middle, middle]))
    return float(2 * np.sqrt((labels == labels[middle, middle]).sum() / np.pi) / zoom)


def isolated_spikes(values: np.ndarray, sigma: np.ndarray | float, spill: float = 0.1) -> np.ndarray:
    """Pixels that stand far above or below all their neighbours, in an array with no gaps.

    Any point source spills light into the next pixels. A hot pixel is one whose four neighbours rise above the
    surroundings by less than `spill` of its own height, on average along either axis. A dead pixel is one far below
    all eight neighbours, or all but one.
    """
    ring = np.ones((3, 3), bool)
    ring[1, 1] = False
    surroundings = ndimage.median_filter(
        values, footprint=np.pad(np.zeros((3, 3), bool), 1, constant_values=True)
    )
    height = values - surroundings
    beside = [
        ndimage.convolve1d(values, [0.5, 0, 0.5], axis, mode="mirror") - surroundings for axis in (0, 1)
    ]
    above = values - ndimage.maximum_filter(values, footprint=ring, mode="mirror")
    hot = (above > 6 * sigma) & (np.maximum(*beside) < spill * height)
    low = ndimage.rank_filter(values, 1, footprint=ring, mode="mirror")
    dead = (low - values > 8 * sigma) & (values < 0.2 * low)
    return hot | dead
