"""A source with one vertex for each masked pixel, integrated out of one data set of visibilities.

With the prior's precision H and A = W + H, the source is s = A^-1 d_x, and
2 ln E = d_x^T s - ln det(A H^-1) - d^T C^-1 d - ln det(2 pi C). The last two terms are kept apart.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from refsdal.inference.iterative import BATCH, Deflation, SparseFactor, strong_modes
from refsdal.radio.operator import apply_weight
from refsdal.radio.reduction import Reduction

MOST_DENSE = 2500  # vertices
_SINGLE_RANGE = 5000  # the dirty image's peak over its noise, up to which single precision serves for FFTs
_MOST_ROUNDING = 0.02  # in ln E, of a factor in single precision
TOLERANCE = 0.03  # of conjugate gradients, in d_x^T s
_ROUGH, _FINE = 1.0, 0.03  # what `strong_modes` leaves, for slopes and for the determinant's value


class MeshSource(ABC):
    """`places` holds x + i y of the masked pixels, in arcsec from the phase centre.

    `shares` follow the square of the CLEAN image, and say only where to centre the prior's envelope.
    """

    def __init__(self, reduction: Reduction) -> None:
        x, y = reduction.grid.coordinates()
        self.reduction, self.places = reduction, (x + 1j * y)[reduction.mask]
        self.data = (reduction.primary_beam * reduction.dirty_sum)[reduction.mask]
        squares = reduction.clean[reduction.mask].clip(0) ** 2 + 1e-6 * reduction.noise**2
        self.shares = squares / squares.sum()

    @staticmethod
    def of(reduction: Reduction) -> MeshSource:
        return (DenseSource if reduction.mask.sum() <= MOST_DENSE else IterativeSource)(reduction)

    @abstractmethod
    def log_evidences(self, priors: Sequence[sparse.csc_array]) -> np.ndarray:
        """NaN for a prior that cannot be solved."""

    @abstractmethod
    def solve(self, prior: sparse.csc_array, rows: np.ndarray) -> np.ndarray:
        """A^-1 on each row."""

    @abstractmethod
    def errors(self, prior: sparse.csc_array, rng: np.random.Generator, count: int) -> np.ndarray:
        """Rows with the source's posterior covariance, A^-1."""

    def values(self, prior: sparse.csc_array) -> np.ndarray:
        """s, in Jy per pixel."""
        return self.solve(prior, self.data[None])[0]

    def information(self, prior: sparse.csc_array, pulls: np.ndarray) -> np.ndarray:
        """The curvature of -ln E, as the mean of the observed and the expected: g^T (H^-1 - A^-1) g / 2.

        Each row g of `pulls` is (dH / d parameter) s.
        """
        products = pulls @ (SparseFactor(prior).solve(pulls) - self.solve(prior, pulls)).T
        return (products + products.T) / 4


class DenseSource(MeshSource):
    """Exact, by a Cholesky factor."""

    def __init__(self, reduction: Reduction) -> None:
        super().__init__(reduction)
        size, gain = reduction.grid.size, reduction.primary_beam[reduction.mask]
        flat = np.ravel_multi_index(np.nonzero(reduction.mask), (size, 2 * size)).astype(np.int32)
        self._weight = reduction.beam_sum.ravel()[np.subtract.outer(flat, flat) + size * (2 * size + 1)]
        self._weight *= gain
        self._weight *= gain[:, None]

    def _factor(self, prior: sparse.csc_array, dtype: type = np.float64) -> tuple[np.ndarray, bool]:
        total: np.ndarray = self._weight.astype(dtype)
        entries = prior.tocoo()
        total[entries.coords] += entries.data
        return linalg.cho_factor(total.T, lower=True, overwrite_a=True, check_finite=False)

    def _log_evidence(self, prior: sparse.csc_array) -> float:
        """Single precision, with one refinement, is twice as fast. Double is used where that would show."""
        for dtype in (np.float32, np.float64):
            with suppress(linalg.LinAlgError):
                lower = self._factor(prior, dtype)[0]
                solve, pivots = (
                    partial(linalg.get_blas_funcs("trsv", [lower]), lower, lower=1),
                    lower.diagonal(),
                )
                values = solve(solve(self.data), trans=1).astype(float)
                left = self.data - linalg.blas.dsymv(1.0, self._weight.T, values) - prior @ values
                first, second = values @ (self.data + left), float(np.sum(solve(left) ** 2))
                growth = np.sum((self._weight.diagonal() + prior.diagonal()) / pivots**2)
                if np.finfo(dtype).eps * growth + second**1.5 / abs(first) ** 0.5 < _MOST_ROUNDING:
                    log_det = 2 * np.log(pivots, dtype=float).sum() - SparseFactor(prior).log_det
                    return (first + second - log_det) / 2
        return np.nan

    def log_evidences(self, priors: Sequence[sparse.csc_array]) -> np.ndarray:
        return np.array([self._log_evidence(prior) for prior in priors])

    def solve(self, prior: sparse.csc_array, rows: np.ndarray) -> np.ndarray:
        return linalg.cho_solve(self._factor(prior), rows.T, check_finite=False).T

    def errors(self, prior: sparse.csc_array, rng: np.random.Generator, count: int) -> np.ndarray:
        white = rng.standard_normal((len(self.data), count))
        return linalg.solve_triangular(self._factor(prior)[0], white, "T", lower=True, check_finite=False).T


class Determinant(NamedTuple):
    value: float  # ln det(A H^-1)
    error: float
    explained: sparse.csr_array  # H^-1 - A^-1 at some entries


class IterativeSource(MeshSource):
    """By conjugate gradients, for the change from the source at the prior that it was last anchored to.

    Its ln E leaves out ln det(A H^-1). That is smooth, so it is measured at a few anchors and interpolated.
    """

    def __init__(self, reduction: Reduction) -> None:
        super().__init__(reduction)
        single = np.abs(reduction.dirty_image).max() < _SINGLE_RANGE * reduction.noise
        self._exact = reduction.operator()
        self._quick = reduction.operator(np.float32) if single else self._exact
        self._modes, self._prior = np.empty((0, len(self.data))), sparse.csc_array((len(self.data),) * 2)

    def _weight(self, rows: np.ndarray) -> np.ndarray:
        return apply_weight(self._quick, rows)

    def anchor(self, prior: sparse.csc_array) -> None:
        if (prior != self._prior).nnz:
            self._prior = prior
            for stale in ("_deflation", "_solution"):
                vars(self).pop(stale, None)

    @cached_property
    def _deflation(self) -> Deflation:
        factor, rng = SparseFactor(self._prior), np.random.default_rng(len(self._modes))
        self._modes = strong_modes(self._weight, factor, self._modes, rng, _ROUGH)
        return Deflation(self._weight, factor, self._modes)

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray]:
        """s at the anchor, and d_x - W s."""
        values, left = np.zeros_like(self.data), self.data
        for _ in range(2):
            values = values + self.solve(self._prior, (left - self._prior @ values)[None])[0]
            left = self.data - apply_weight(self._exact, values)
        return values, left

    def log_evidences(self, priors: Sequence[sparse.csc_array]) -> np.ndarray:
        values, left = self._solution
        residuals = np.array([left - prior @ values for prior in priors])
        return ((self.data + residuals) @ values + self._deflation.solve(priors, residuals, TOLERANCE)[1]) / 2

    def solve(self, prior: sparse.csc_array, rows: np.ndarray) -> np.ndarray:
        self.anchor(prior)
        return self._deflation.solve([prior] * len(rows), rows, 1e-5)[0]

    def values(self, prior: sparse.csc_array) -> np.ndarray:
        self.anchor(prior)
        return self._solution[0]

    def errors(self, prior: sparse.csc_array, rng: np.random.Generator, count: int) -> np.ndarray:
        self.anchor(prior)
        return self._deflation.probe(rng, count).errors

    def determinant(
        self, prior: sparse.csc_array, pattern: sparse.sparray, rng: np.random.Generator, fine: bool
    ) -> Determinant:
        """Its slopes are good either way. Its value is good if it is `fine`, which takes more modes."""
        self.anchor(prior)
        if fine:
            factor = SparseFactor(prior)
            modes = strong_modes(self._weight, factor, self._modes, rng, _FINE)
            deflation = Deflation(self._weight, factor, modes)
        else:
            deflation = self._deflation
        probed = deflation.probe(rng, BATCH if fine else BATCH // 4)
        error = probed.log_det.std(ddof=1) / np.sqrt(len(probed.log_det))
        return Determinant(probed.log_det.mean(), error, deflation.explained(probed, pattern))
