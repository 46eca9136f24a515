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


def shifted(values: np.ndarray, rows: int, columns: int, fill: float) -> np.ndarray:
    """result[i, j] = values[i + rows, j + columns], or `fill` beyond the frame."""
    margin = max(abs(rows), abs(columns))
    padded = np.pad(values, margin, constant_values=fill)
    return padded[margin + rows :, margin + columns :][: values.shape[0], : values.shape[1]]


def peak_of(values: np.ndarray) -> tuple[int, int]:
    """The (column, row) of the largest value."""
    row, column = np.unravel_index(np.argmax(values), values.shape)
    return int(column), int(row)


def typical(values: np.ndarray, quantile: float = 0.5) -> float:
    """A quantile of the values that are not NaN; of a regular sample of them, in a large frame."""
    step = max(1, int(np.sqrt(values.size)) // 1000)
    sample = values[::step, ::step]
    return float(np.nanquantile(values if np.isnan(sample).all() else sample, quantile))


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


def has_flat_top(values: np.ndarray) -> bool:
    """Whether a peak at the highest level is flat, as a saturated one is, in an array whose sky is zero.

    The top tenth of a Gaussian covers 15% of its area above half height, and that of a real PSF less.
    """
    peaks = ndimage.label(values > 0.5 * values.max())[0].ravel()
    top_area, area = np.bincount(peaks, values.ravel() > 0.9 * values.max())[1:], np.bincount(peaks)[1:]
    return bool(((top_area >= 5) & (top_area > 0.35 * area)).any())


def isolated_spikes(
    values: np.ndarray, sigma: np.ndarray | float, spill: np.ndarray | float = 0.1
) -> np.ndarray:
    """Hot pixels, thin cosmic-ray tracks and dead pixels, in an array with no gaps.

    Any point source spills light into the next pixels along both axes. A pixel is hot if, along either,
    its two neighbours rise on average by less than `spill` of its height. It is dead if far below all four.
    """
    padded = np.pad(values, 2, mode="reflect")
    hot, lowest = np.zeros(values.shape, bool), np.inf
    for row, column in ((0, 1), (1, 0)):
        line = np.array([shifted(padded, k * row, k * column, 0)[2:-2, 2:-2] for k in (-1, 1, -2, 2)])
        beside, base = line[:2], line[2:].mean(0)
        sharp = beside.mean(0) - base + sigma < spill * (values - base)
        hot |= sharp & (values - np.maximum(beside.max(0), line[2:].max(0)) > 7 * sigma)
        lowest = np.minimum(lowest, beside.min(0))
    return hot | ((lowest - values > 7 * sigma) & (values < 0.2 * lowest))
