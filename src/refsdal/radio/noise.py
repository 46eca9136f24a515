"""The noise of a file's visibilities, measured from differences in which the sky cancels.

The variance is measured relative to the stored weights, so that their pattern across channels survives.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage, special
from scipy.spatial import KDTree

from refsdal.radio import scatter as sums
from refsdal.radio.block import Block
from refsdal.radio.scatter import Scatter

ENOUGH_PAIRS = 200  # these measure sigma to 4%
OUTLIER = 5.0  # in sigma, above the baseline's or the window's usual value
TOLERANCE = 1.1  # in variance: smaller disagreements are let be
_CHANCE = 1e-5
_NEAR = 5000.0  # wavelengths, over which the fringes of emission 2 arcsec away turn by 0.3 radians


@dataclass(frozen=True)
class Noise:
    """`ratio` is the measured sigma over the stored one, or None if nothing in the file measures it."""

    method: str  # what was differenced: "time", "hands", "neighbours" or "nothing"
    ratio: float | None
    flagged: int = 0  # samples on noisy baselines and in noisy intervals
    factor: float = 1.0  # on the weights of a file that has no cells
    cells: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # keys and factors

    def apply(self, block: Block) -> Block:
        if not self.cells:
            return replace(block, weight=block.weight * self.factor)
        keys, factors = self.cells[block.setup]
        factor = factors[np.searchsorted(keys, sums.cell_keys(block))].astype(block.weight.dtype)
        return replace(block, weight=block.weight * factor[..., None])


def measure_noise(scatter: Scatter) -> Noise:
    """Use differences in time (Powell et al. 2022) if the sky cancels in them; else check the weights."""
    totals = np.sum([cells.sum(axis=(0, 2, 3)) for _, cells in scatter.cells.values()], axis=0)
    in_time, time_pairs, between_hands, hand_pairs, samples = totals
    if time_pairs >= max(samples / 3, 30):
        (near, pairs), (far, _) = scatter.lags
        if hand_pairs >= 30:  # What is left of the sky can only add to a difference.
            ratio = (in_time / time_pairs) / (between_hands / hand_pairs)
            leaks = _exceeds(ratio, min(time_pairs, hand_pairs) / 3, TOLERANCE)
        else:  # It adds four times as much over two steps as over one.
            leaks = pairs > 0 and _exceeds(far / near, pairs / 3, 3 * TOLERANCE - 2)
        if not leaks:
            return _from_cells(scatter, "time")
    if hand_pairs >= max(samples / 6, 15):
        return _from_cells(scatter, "hands")
    return _from_neighbours(np.concatenate(scatter.first_rows))


def _exceeds(ratio: np.ndarray | float, pairs: np.ndarray | float, by: float) -> np.ndarray:
    """Whether a mean of `pairs` unit exponentials is above `by`, and higher than chance allows."""
    return (ratio > by) & (special.gammaincc(pairs, pairs * ratio) < _CHANCE)


def _differs(ratio: np.ndarray | float, pairs: np.ndarray | float) -> np.ndarray:
    low = (ratio < 1 / TOLERANCE) & (special.gammainc(pairs, pairs * ratio) < _CHANCE)
    return low | _exceeds(ratio, pairs, TOLERANCE)


def _pooled(total: np.ndarray, pairs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the variance and the pairs of its group, without the group's wild cells."""
    measured, groups = pairs > 0, np.arange(labels.max() + 1)
    count = np.where(measured, pairs, 1)
    unbiased_in_median = total / special.gammaincinv(count, 0.5)
    usual = np.ones(len(groups))
    present = np.unique(labels[measured])
    usual[present] = ndimage.median(unbiased_in_median[measured], labels[measured], present)
    kept = ~_exceeds(total / count / usual[labels], count, 2.0)
    total, pairs = (np.bincount(labels, values * kept, len(groups))[labels] for values in (total, pairs))
    return total / np.where(pairs > 0, pairs, 1), pairs


def _from_cells(scatter: Scatter, method: str) -> Noise:
    """From the file to each window, to each baseline and hand, to each interval, as the pairs allow."""
    windows, series, offset = [], [], 0
    for keys, cells in scatter.cells.values():
        baselines = np.unique(sums.baseline_of(keys), return_inverse=True)[1]
        series.append(offset + (baselines[:, None] * cells[0, 0].size + np.arange(cells[0, 0].size)).ravel())
        windows.append(np.broadcast_to(offset + np.arange(cells.shape[-1]), cells[:, 0].shape).ravel())
        offset = series[-1].max() + 1
    # Successive differences share a sample, so three of them are worth two independent ones.
    timed = method == "time"
    columns, worth = ((sums.TIME, sums.TIME_PAIRS), 2 / 3) if timed else ((sums.HANDS, sums.HAND_PAIRS), 1)
    total, pairs, samples = (
        np.concatenate([cells[:, column].ravel() for _, cells in scatter.cells.values()])
        for column in (*columns, sums.SAMPLES)
    )
    groupings = np.zeros(len(total), int), np.hstack(windows), np.hstack(series)
    levels = [_pooled(total * worth, pairs * worth, labels) for labels in groupings]
    levels.append((total / np.where(pairs > 0, pairs, 1), pairs * worth))
    variance, noisy = np.ones(len(total)), np.zeros(len(total), bool)
    for level, (own, count) in enumerate(levels):
        precise = timed & (count >= ENOUGH_PAIRS * worth)
        replaced = precise | ((count > 0) & _differs(own / variance, count))
        noisy |= replaced & (own > OUTLIER**2 * variance) & (level > 1)
        variance = np.where(replaced, own, variance)
    parts = np.split(np.where(noisy, 0, 1 / variance), np.cumsum([len(labels) for labels in series])[:-1])
    factors = {
        setup: (keys, part.reshape(cells[:, 0].shape))
        for (setup, (keys, cells)), part in zip(scatter.cells.items(), parts, strict=True)
    }
    return Noise(method, float(np.sqrt(levels[0][0][0])), int(samples[noisy].sum()), cells=factors)


def _from_neighbours(rows: np.ndarray) -> Noise:
    """Difference mutual nearest neighbours in the uv plane. Noise alone does not grow with their distance."""
    if len(rows) < ENOUGH_PAIRS:
        return Noise("nothing", None)
    uv, data, variance = rows[:, :2].real, rows[:, 2], rows[:, 3].real
    distance, nearest = (found[:, 1] for found in KDTree(uv).query(uv, 2))
    own = np.arange(len(rows))
    first = np.flatnonzero((nearest[nearest] == own) & (own < nearest))
    first = first[np.argsort(distance[first])]
    squares = sums.squared_differences(
        data[first] - data[nearest[first]], variance[first] + variance[nearest[first]]
    )
    near, far = np.array_split(squares[squares > 0], 2)
    if len(far) < 30 or _differs(far.mean() / near.mean(), len(far) / 2):
        return Noise("nothing", None)
    measured = float(np.r_[near, far].mean())
    if _exceeds(measured, 2 * len(far), TOLERANCE) and np.median(distance[first]) > _NEAR:
        return Noise("nothing", None)  # The excess may be the sky's.
    factor = 1 / measured if _differs(measured, 2 * len(far)) else 1.0
    return Noise("neighbours", measured**0.5, factor=factor)
