"""Gaussian priors on groups of coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import qdldl
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Field:
    """The prior exp(-1/2 sum_i strength[band_i] (R s)_i^2) on the coefficients s = x[index].

    Where `tuned`, the evidence sets the strengths, from `weakest` to `strongest`. R may have more rows than
    columns only with one band.
    """

    index: np.ndarray
    root: sparse.csr_array
    bands: np.ndarray
    strengths: np.ndarray
    tuned: bool = True
    weakest: float = 0.0
    strongest: float = np.inf

    @classmethod
    def independent(cls, index: np.ndarray, sigma: np.ndarray | float = 1.0, tuned: bool = False) -> Self:
        root = sparse.diags_array(np.ones(len(index)) / sigma, format="csr")
        return cls(np.asarray(index), root, np.zeros(len(index), int), np.ones(1), tuned)

    @cached_property
    def weighted_root(self) -> sparse.csr_array:
        return sparse.diags_array(np.sqrt(self.strengths[self.bands])) @ self.root

    @cached_property
    def precision(self) -> sparse.csr_array:
        return (self.weighted_root.T @ self.weighted_root).tocsr()

    @cached_property
    def log_determinant(self) -> float:
        return float(np.log(qdldl.Solver(sparse.csc_matrix(self.precision)).factors()[1]).sum())

    def per_band(self, row_values: np.ndarray) -> np.ndarray:
        return np.bincount(self.bands, row_values, len(self.strengths))

    def shifted(self, start: int) -> Self:
        return replace(self, index=self.index + start)

    def limited(self, unit: float, least: float, most: float) -> Self:
        """Tuning keeps its width, which is `unit` at a strength of 1, between these."""
        return replace(self, weakest=(unit / most) ** 2, strongest=(unit / least) ** 2)

    def banded(self, bands: np.ndarray) -> Self:
        return replace(self, bands=bands, strengths=np.full(bands.max() + 1, self.strengths[0]))

    def subset(self, kept: np.ndarray) -> Self:
        """Of independent coefficients, those that `kept` marks."""
        return replace(self, index=self.index[kept], root=self.root[kept][:, kept], bands=self.bands[kept])
