"""One pass over a file that gathers its counts, and the differences from which the noise follows.

For two samples of the same sky, |V1 - V2|^2 / (2 (1/w1 + 1/w2)) has a mean of 1 if the weights are right.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from refsdal.radio.block import Block

INTERVAL = 900.0  # seconds over which the noise is taken as steady
MAX_GAP = 65.0  # seconds between samples that may still be differenced
LENGTH_BINS = np.geomspace(1e-2, 1e12, 14 * 40 + 1)
TIME, TIME_PAIRS, HANDS, HAND_PAIRS, SAMPLES = range(5)
_INTERVAL_BITS = 24
_KEPT_ROWS = 200_000


def cell_keys(block: Block) -> np.ndarray:
    """One integer for each baseline and interval."""
    intervals = (block.time // INTERVAL).astype(np.int64) % 2**_INTERVAL_BITS
    return block.baselines << _INTERVAL_BITS | intervals


def baseline_of(keys: np.ndarray) -> np.ndarray:
    return keys >> _INTERVAL_BITS


def squared_differences(difference: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Zero where a sample is flagged (its variance is infinite) or merely a copy of the other."""
    return np.abs(difference) ** 2 / (2 * variance)


def _sums(values: np.ndarray) -> list[np.ndarray]:
    return [values.sum(axis=-1), (values > 0).sum(axis=-1, dtype=np.int32)]


def _by_key(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(keys)
    unique, starts = np.unique(keys[order], return_index=True)
    return unique, np.add.reduceat(values[order], starts, axis=0, dtype=float)


class _Previous:
    """Gives each row the values of the row before it on its baseline, across blocks. Zeros come first."""

    def __init__(self) -> None:
        self._slots: dict[int, int] = {}
        self._last: dict[int, np.ndarray] = {}

    def __call__(self, baselines: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        order = np.argsort(baselines, kind="stable")
        unique, starts = np.unique(baselines[order], return_index=True)
        slots = [self._slots.setdefault(baseline, len(self._slots)) for baseline in unique.tolist()]
        before = np.empty_like(order)
        before[order] = np.roll(order, 1)
        shifted = [array[before] for array in arrays]
        for n, array in enumerate(arrays):
            last = self._last.get(n, array[:0])
            if missing := len(self._slots) - len(last):
                last = np.concatenate([last, np.zeros((missing, *array.shape[1:]), array.dtype)])
            shifted[n][order[starts]] = last[slots]
            last[slots] = array[order[np.roll(starts, -1) - 1]]
            self._last[n] = last
        return shifted


@dataclass
class Scatter:
    """Totals over a file, with its stored weights."""

    unflagged: int = 0
    weight: float = 0.0
    longest: float = 0.0  # wavelengths
    lengths: np.ndarray = field(default_factory=lambda: np.zeros(len(LENGTH_BINS) - 1))  # rows in each bin
    frequencies: set[float] = field(default_factory=set)  # the ends of each window, Hz
    copied_hands: bool | None = None  # whether both hands hold the same numbers
    # For each set-up: the keys of its cells, and their sums as (cells, 5, hands, windows).
    cells: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    # Sums and counts over the middle channels, for samples one and two steps apart in time.
    lags: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    # u, v, value and variance of one channel of the first rows.
    first_rows: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def gather(cls, blocks: Iterable[Block]) -> Scatter:
        self = cls()
        pending: dict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        previous: dict[tuple[int, int], tuple[_Previous, _Previous]] = defaultdict(
            lambda: (_Previous(), _Previous())
        )
        for block in blocks:
            self._count(block)
            with np.errstate(divide="ignore", invalid="ignore"):
                sums = self._differences(self.independent(block), *previous[block.setup, block.field])
            parts = pending[block.setup]
            parts.append(_by_key(cell_keys(block), sums))
            if len(parts) > 64:
                parts[:] = [_by_key(*map(np.concatenate, zip(*parts, strict=True)))]
        for setup, parts in pending.items():
            self.cells[setup] = _by_key(*map(np.concatenate, zip(*parts, strict=True)))
        return self

    def independent(self, block: Block) -> Block:
        """Some pipelines write Stokes I into both hands. The pair is then one sample, kept in the first."""
        if not self.copied_hands or block.data.shape[1] == 1:
            return block
        merged = block.stokes_i()
        pad = ((0, 0), (0, 1), (0, 0), (0, 0))
        return replace(block, data=np.pad(merged.data, pad), weight=np.pad(merged.weight, pad))

    def _count(self, block: Block) -> None:
        used = block.weight > 0
        self.unflagged += int(np.count_nonzero(used))
        self.weight += float(block.weight.sum(dtype=float))
        highest = (
            block.frequency.max() if used.all() else (used.any(axis=1) * block.frequency).max(axis=(1, 2))
        )
        lengths = np.hypot(block.uvw[:, 0], block.uvw[:, 1]) * highest
        self.longest = max(self.longest, float(lengths.max()))
        self.lengths += np.histogram(lengths, LENGTH_BINS)[0]
        self.frequencies.update(block.frequency[:, [0, -1]].ravel().tolist())
        if self.copied_hands is None and block.data.shape[1] == 2 and (both := used.all(axis=1)).any():
            self.copied_hands = np.array_equal(block.data[:, 0][both], block.data[:, 1][both])

    def _differences(self, block: Block, one_step: _Previous, two_steps: _Previous) -> np.ndarray:
        data, variance = block.data, 1 / block.weight
        middle = np.s_[..., data.shape[-1] // 2]
        time1, data1, variance1 = one_step(block.baselines, block.time, data, variance)
        variance1[(time1 == 0) | (block.time <= time1) | (block.time > time1 + MAX_GAP)] = np.inf
        in_time = squared_differences(data - data1, variance + variance1)
        time2, data2, variance2 = two_steps(block.baselines, time1, data1[middle], variance1[middle])
        variance2[(time2 == 0)[:, None, None] | np.isinf(variance1[middle])] = np.inf
        further = squared_differences(data[middle] - data2, variance[middle] + variance2)
        self.lags += [_sums(in_time[middle][further > 0]), _sums(further.ravel())]
        # A difference of hands is shared between them. With one hand it is zero.
        between = _sums(squared_differences(data[:, :1] - data[:, -1:], variance[:, :1] + variance[:, -1:]))
        if sum(map(len, self.first_rows)) < _KEPT_ROWS:
            uv = block.uvw[:, :2] * block.frequency[0][middle]
            rows = np.c_[uv, data[middle][:, 0, 0], variance[middle][:, 0, 0]]
            self.first_rows.append(rows[np.isfinite(rows[:, 3])])
        sums = [*_sums(in_time), between[0] / 2, between[1] / 2, _sums(block.weight)[1]]
        return np.stack(np.broadcast_arrays(*sums), axis=1)
