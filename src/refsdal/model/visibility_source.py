"""A source with one vertex for each masked pixel, integrated out of one data set of visibilities.

With the prior's precision H and A = W + H, the source is s = A^-1 d_x, and
2 ln E = d_x^T s - ln det(A H^-1) - d^T C^-1 d - ln det(2 pi C). The last two terms are kept apart.
"""

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from refsdal.inference import iterative
from refsdal.radio.operator import apply_weight
from refsdal.radio.reduction import Reduction

MOST_DENSE = 6000  # vertices; a dense factor then takes under 2 s and 300 MB


class SourceFit(NamedTuple):
    values: np.ndarray  # s, in Jy per pixel
    fit: float  # d_x^T s
    log_det: float  # ln det(A H^-1)

    @property
    def log_evidence(self) -> float:
        return (self.fit - self.log_det) / 2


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
    def of(reduction: Reduction) -> "MeshSource":
        return (DenseSource if reduction.mask.sum() <= MOST_DENSE else IterativeSource)(reduction)

    @abstractmethod
    def fit(self, prior: sparse.csc_array, anchor: bool = False) -> SourceFit:
        """With `anchor`, later calls are expected to be near this one."""

    @abstractmethod
    def _inverse_products(self, prior: sparse.csc_array, rows: np.ndarray) -> np.ndarray:
        """rows A^-1 rows^T."""

    def information(self, prior: sparse.csc_array, pulls: np.ndarray) -> np.ndarray:
        """The curvature of -ln E, as the mean of the observed and the expected: g^T (H^-1 - A^-1) g / 2.

        Each row g of `pulls` is (dH / d parameter) s.
        """
        return (
            pulls @ iterative.SparseFactor(prior).solve(pulls).T - self._inverse_products(prior, pulls)
        ) / 2


class DenseSource(MeshSource):
    """Exact, by a Cholesky factor."""

    def __init__(self, reduction: Reduction) -> None:
        super().__init__(reduction)
        size, gain = reduction.grid.size, reduction.primary_beam[reduction.mask]
        flat = np.ravel_multi_index(np.nonzero(reduction.mask), (size, 2 * size)).astype(np.int32)
        self._weight = reduction.beam_sum.ravel()[flat[:, None] - flat + size * (2 * size + 1)]
        self._weight *= gain
        self._weight *= gain[:, None]

    def _factor(self, prior: sparse.csc_array) -> tuple[np.ndarray, bool]:
        total, entries = self._weight.copy(), prior.tocoo()
        total[entries.coords] += entries.data
        return linalg.cho_factor(total.T, lower=True, overwrite_a=True, check_finite=False)

    def fit(self, prior: sparse.csc_array, anchor: bool = False) -> SourceFit:
        factor = self._factor(prior)
        values = linalg.cho_solve(factor, self.data, check_finite=False)
        log_det = 2 * np.log(factor[0].diagonal()).sum() - iterative.SparseFactor(prior).log_det
        return SourceFit(values, float(values @ self.data), float(log_det))

    def _inverse_products(self, prior: sparse.csc_array, rows: np.ndarray) -> np.ndarray:
        return rows @ linalg.cho_solve(self._factor(prior), rows.T, check_finite=False)


class IterativeSource(MeshSource):
    """By conjugate gradients. `log_det` is the preconditioner's, which `Correction` must put right.

    Only the change from the anchor's source is solved for, so single precision serves for the FFTs.
    """

    def __init__(self, reduction: Reduction) -> None:
        super().__init__(reduction)
        double, single = reduction.operator(), reduction.operator(np.float32)
        self.weight, self._quick = partial(apply_weight, double), partial(apply_weight, single)
        self._solve = partial(iterative.solve, self._quick, np.asarray(double.diagonal))
        self._anchor, self._left = np.zeros_like(self.data), self.data  # s and d_x - W s

    def fit(self, prior: sparse.csc_array, anchor: bool = False) -> SourceFit:
        if anchor:
            self._anchor = self._anchor + self._solve(prior, self._left - prior @ self._anchor).values
            self._left = self.data - self.weight(self._anchor)
        residual = self._left - prior @ self._anchor
        change = self._solve(prior, residual)
        return SourceFit(
            self._anchor + change.values,
            float(self._anchor @ (self.data + residual)) + change.fit,
            change.rough_log_det - iterative.SparseFactor(prior).log_det,
        )

    def _inverse_products(self, prior: sparse.csc_array, rows: np.ndarray) -> np.ndarray:
        solved = np.array([self._solve(prior, row).values for row in rows])
        # This form is wrong only to second order in the solutions' errors.
        half = solved @ (rows - (np.array([self.weight(row) for row in solved]) + solved @ prior) / 2).T
        return half + half.T
