"""A linear model too large to factor: A = W + H, with W an operator and the prior's precision H sparse.

ln E = (b^T A^-1 b - ln det(A H^-1)) / 2 + constants. Batches of vectors are rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import qdldl
from numpy.typing import ArrayLike
from scipy import linalg, sparse

Operator = Callable[[np.ndarray], ArrayLike]
_BATCH = 16
_SETTLED = 0.002
_ROOT_EFFORT = 4  # a square root converges more slowly than the quadrature
_MAX_STEPS, _MAX_LANCZOS_STEPS = 5000, 200


class SparseFactor:
    """L D L^T of a sparse positive-definite matrix."""

    def __init__(self, matrix: sparse.sparray) -> None:
        self._solver = qdldl.Solver(sparse.csc_matrix(sparse.triu(matrix)), upper=True)
        self._lower, self._pivots, self._order = self._solver.factors()
        self.log_det = float(np.log(self._pivots).sum())

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        return np.apply_along_axis(lambda row: self._solver.solve(np.ascontiguousarray(row)), -1, vectors)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Gaussian vectors whose covariance is the matrix."""
        scaled = rng.standard_normal((count, len(self._pivots))) * np.sqrt(self._pivots)
        return (scaled + scaled @ self._lower.T)[:, np.argsort(self._order)]


@dataclass(frozen=True)
class Solution:
    values: np.ndarray  # s = A^-1 b
    fit: float  # b^T A^-1 b, with an error of second order in that of s
    rough_log_det: float  # ln det(diag(W) + H): far from ln det A, though it varies in much the same way
    steps: int


def solve(
    weight: Operator,
    diagonal: np.ndarray,
    prior: sparse.sparray,
    data: np.ndarray,
    start: np.ndarray | None = None,
    tolerance: float = 0.01,
) -> Solution:
    """Conjugate gradients, preconditioned by diag(W) + H, until ten steps add under `tolerance` to ln E."""
    factor = SparseFactor(prior + sparse.diags_array(np.asarray(diagonal, float)))
    data, values = np.asarray(data, float), np.zeros(len(data)) if start is None else np.array(start, float)
    residual = data - np.asarray(weight(values)) - prior @ values
    direction = factor.solve(residual)
    size, gains = residual @ direction, [np.inf] * 10
    while size > 1e-12 * tolerance and sum(gains[-10:]) > tolerance:
        if len(gains) > _MAX_STEPS:
            raise linalg.LinAlgError(f"conjugate gradients did not converge in {_MAX_STEPS} steps")
        product = np.asarray(weight(direction)) + prior @ direction
        step = size / (direction @ product)
        values, residual = values + step * direction, residual - step * product
        gains.append(step * size / 2)
        preconditioned = factor.solve(residual)
        previous, size = size, residual @ preconditioned
        direction = preconditioned + size / previous * direction
    return Solution(values, float(values @ (data + residual)), factor.log_det, len(gains) - 10)


@dataclass(frozen=True)
class Estimate:
    """The mean of one value for each probe. A difference keeps the probes paired, so shared noise cancels."""

    samples: np.ndarray

    @property
    def value(self) -> float:
        return float(self.samples.mean())

    @property
    def error(self) -> float:
        return float(self.samples.std(ddof=1) / np.sqrt(len(self.samples)))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.samples - other.samples)


class LogDeterminant:
    """Estimates of ln det(W + H) - ln det H, for priors H near the one that it is built with.

    W = F^T F + E, where F is a Nystrom approximation of the `rank` modes that the data constrain best.
    With M = H + F^T F, ln det(M H^-1) is exact. The rest, tr ln(1 + E M^-1), is the mean of
    b^T M^-1 g(E M^-1) b, g(x) = ln(1 + x) / x, over probes b ~ N(0, E), by Lanczos quadrature.
    F and the probes are drawn once, so the estimate is as smooth in H as the true value is.
    `weight` must work in double precision. F takes 8 bytes times `rank` times the size of H.
    """

    def __init__(
        self, weight: Operator, prior: sparse.sparray, rank: int = 3000, probes: int = 64, seed: int = 0
    ) -> None:
        rng, factor, self._weight = np.random.default_rng(seed), SparseFactor(prior), weight
        self._modes = _nystrom(weight, factor, min(rank, prior.shape[0]), rng)
        inverse, _ = self._inverse(factor)
        self._probes = []
        for count in _batch_sizes(probes):
            start = factor.draw(rng, count) + rng.standard_normal((count, len(self._modes))) @ self._modes
            basis, spectra = _lanczos(self._remainder, inverse, start, _ROOT_EFFORT)
            roots = [vectors @ (np.sqrt(nodes) * vectors[0]) * norm for nodes, vectors, norm in spectra]
            self._probes.append(np.einsum("ps,spn->pn", roots, basis))

    def __call__(self, prior: sparse.sparray) -> Estimate:
        inverse, exact = self._inverse(SparseFactor(prior))
        spectra = [s for batch in self._probes for s in _lanczos(self._remainder, inverse, batch)[1]]
        return Estimate(exact + np.array([_quadrature(*spectrum) for spectrum in spectra]))

    def _remainder(self, vectors: np.ndarray) -> np.ndarray:
        return np.asarray(self._weight(vectors)) - vectors @ self._modes.T @ self._modes

    def _inverse(self, factor: SparseFactor) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
        """M^-1, by Woodbury's identity, and ln det(M H^-1)."""
        modes = self._modes
        inner = np.eye(len(modes)) + _lower_products(modes, factor.solve)
        cholesky = linalg.cho_factor(inner, lower=True, overwrite_a=True)

        def inverse(vectors: np.ndarray) -> np.ndarray:
            amounts = linalg.cho_solve(cholesky, modes @ factor.solve(vectors).T, check_finite=False)
            return factor.solve(vectors - amounts.T @ modes)

        return inverse, 2 * float(np.log(cholesky[0].diagonal()).sum())


def _batch_sizes(total: int, size: int = _BATCH) -> list[int]:
    return [min(size, total - first) for first in range(0, total, size)]


def _lower_products(rows: np.ndarray, operator: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The lower triangle of rows . operator . rows^T, without a second array as large as `rows`."""
    products = np.zeros((len(rows), len(rows)))
    for first in range(0, len(rows), 256):
        products[first:, first : first + 256] = rows[first:] @ operator(rows[first : first + 256]).T
    return products


def _nystrom(weight: Operator, factor: SparseFactor, rank: int, rng: np.random.Generator) -> np.ndarray:
    """F with F^T F <= W, from the action of W on draws from the prior."""
    size = factor.draw(rng, 1).size
    modes, gram, first = np.empty((rank, size)), np.zeros((rank, rank)), 0
    for count in _batch_sizes(rank, 8 * _BATCH):
        draws, end = factor.solve(factor.draw(rng, count)), first + count
        for at in range(0, count, _BATCH):
            modes[first:end][at : at + _BATCH] = weight(draws[at : at + _BATCH])
        gram[first:end, :end], first = draws @ modes[:end].T, end
    # The shift outweighs the error of W, whose rank may be lower. What it takes from F stays in E.
    gram[np.diag_indices(rank)] += 1e-9 * gram.diagonal().mean() + 1e-6
    lower = linalg.cholesky(gram, lower=True, overwrite_a=True)
    return linalg.blas.dtrsm(1.0, lower, modes.T, side=1, lower=1, trans_a=1, overwrite_b=1).T


Spectrum = tuple[np.ndarray, np.ndarray, float]  # Ritz values and vectors, and the norm of the start


def _quadrature(nodes: np.ndarray, vectors: np.ndarray, norm: float) -> float:
    return float(norm**2 * vectors[0] ** 2 @ (np.log1p(nodes) / nodes))


def _lanczos(
    operator: Callable[[np.ndarray], np.ndarray],
    inverse: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    effort: int = 1,
) -> tuple[list[np.ndarray], list[Spectrum]]:
    """Tridiagonalise E M^-1, in the inner product of M^-1, for `effort` times the quadrature's steps."""
    basis, diagonals, norms = [np.zeros_like(start)], [], []
    residual, before, last = start, np.inf, None
    for step in range(1, effort * _MAX_LANCZOS_STEPS):
        dual = inverse(residual)
        norms.append(np.sqrt(np.maximum(np.vecdot(residual, dual), 1e-30)))
        basis.append(residual / norms[-1][:, None])
        dual /= norms[-1][:, None]
        product = operator(dual)
        diagonals.append(np.vecdot(dual, product))
        residual = product - diagonals[-1][:, None] * basis[-1] - norms[-1][:, None] * basis[-2]
        spectra = []
        for diagonal, lengths in zip(np.transpose(diagonals), np.transpose(norms), strict=True):
            nodes, vectors = linalg.eigh_tridiagonal(diagonal, lengths[1:])
            spectra.append((np.maximum(nodes, 1e-300), vectors, lengths[0]))
        now = float(np.mean([_quadrature(*spectrum) for spectrum in spectra]))
        if last is None and abs(now - before) < _SETTLED:
            last = effort * step
        if step == last:
            return basis[1:], spectra
        before = now
    raise linalg.LinAlgError(
        "the determinant did not converge; the data constrain far more modes than its rank"
    )
