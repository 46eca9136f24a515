"""A linear model too large to factor: A = W + H, with W an operator and the prior's precision H sparse.

W = F^T F + E, where the rows of F span the modes that the data constrain best. M = H + F^T F can be inverted
exactly, and E M^-1 is small, so conjugate gradients and Lanczos quadrature need few steps.
Batches of vectors are rows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import qdldl
from scipy import linalg, sparse

Operator = Callable[[np.ndarray], np.ndarray]
BATCH = 32
_MOST_ENTRIES, _LEAST_ROOM = 140_000_000, 3072  # of F; its rows
_BLOCK = 128  # rows of F
_MAX_STEPS = 2000
_SETTLED = 0.02  # in ln det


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
        scaled = rng.standard_normal((len(self._pivots), count)) * np.sqrt(self._pivots)[:, None]
        return (scaled + self._lower @ scaled)[np.argsort(self._order)].T


def strong_modes(
    weight: Operator, factor: SparseFactor, modes: np.ndarray, rng: np.random.Generator, left: float
) -> np.ndarray:
    """F, grown from `modes` until tr(E H^-1) is under `left` for each of its rows, or memory is short.

    It is a Nystrom approximation from the action of W on draws from the prior, so that E stays positive.
    """

    def sketch(count: int) -> tuple[np.ndarray, np.ndarray, float]:
        draws = factor.solve(factor.draw(rng, count))
        whole = weight(draws)
        rounding = np.finfo(whole.dtype).eps * np.vecdot(draws, whole).mean()
        return draws, whole - draws @ modes.T @ modes, rounding

    size, room = modes.shape[1], None
    most = min(size, max(_MOST_ENTRIES // size, _LEAST_ROOM))
    while (rank := len(modes)) < most and np.vecdot(*sketch(4)[:2]).mean() > left * rank:
        if room is None:
            room = np.empty((most, size))
            room[:rank] = modes
        count = min(_BLOCK, most - rank)
        draws, products, rounding = sketch(count)
        # What the shift takes from F stays in E.
        gram = draws @ products.T + (2 * rounding + 0.01) * np.eye(count)
        room[rank : rank + count] = np.linalg.inv(np.linalg.cholesky((gram + gram.T) / 2)) @ products
        modes = room[: rank + count]
    return modes


class Probed(NamedTuple):
    """One row for each random probe."""

    log_det: np.ndarray  # estimates of ln det(A H^-1)
    explained: np.ndarray  # draws with the covariance M^-1 - A^-1
    errors: np.ndarray  # draws with the covariance A^-1


class Deflation:
    """M^-1 = H^-1 - Z^T Z, by Woodbury's identity. F and Z each take 8 bytes for each mode and unknown."""

    def __init__(self, weight: Operator, factor: SparseFactor, modes: np.ndarray) -> None:
        self._weight, self._factor, self._modes = weight, factor, modes
        solved, inner = np.empty_like(modes), np.eye(len(modes))
        for first in range(0, len(modes), _BLOCK):
            rows = slice(first, first + _BLOCK)
            solved[rows] = factor.solve(modes[rows])
            inner[first:, rows] += modes[first:] @ solved[rows].T
        lower = linalg.cholesky(inner, lower=True, overwrite_a=True)
        self._log_det = 2 * float(np.log(lower.diagonal()).sum())
        self._z = linalg.blas.dtrsm(1.0, lower, solved.T, side=1, lower=1, trans_a=1, overwrite_b=1).T

    def inverse(self, vectors: np.ndarray) -> np.ndarray:
        return self._factor.solve(vectors) - vectors @ self._z.T @ self._z

    def solve(
        self, priors: Sequence[sparse.sparray], data: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """s = (W + H)^-1 b and b^T s, for each row b of `data` and its own H, by conjugate gradients.

        They stop when about `tolerance` of b^T s is missing. An H far from that of M needs more steps,
        and gets NaN if it needs too many.
        """
        values, direction, residual = np.zeros_like(data), np.zeros_like(data), data.copy()
        fits, sizes, rows = np.zeros(len(data)), np.ones(len(data)), np.arange(len(data))
        for _ in range(_MAX_STEPS):
            preconditioned = self.inverse(residual[rows])
            now = np.vecdot(residual[rows], preconditioned)
            direction[rows] = preconditioned + (now / sizes[rows])[:, None] * direction[rows]
            sizes[rows], rows = now, rows[now > tolerance]
            if not len(rows):
                break
            along = direction[rows]
            product = self._weight(along) + [priors[n] @ row for n, row in zip(rows, along, strict=True)]
            steps = sizes[rows] / np.vecdot(along, product)
            values[rows] += steps[:, None] * along
            residual[rows] -= steps[:, None] * product
            fits[rows] += steps * sizes[rows]
        fits[rows] = np.nan
        return values, fits

    def probe(self, rng: np.random.Generator, count: int) -> Probed:
        """Functions of E M^-1 on `count` draws from N(0, M). Only tr ln(1 + E M^-1) is left to chance."""
        batches = [self._lanczos(rng, min(BATCH, count - first)) for first in range(0, count, BATCH)]
        return Probed(*map(np.concatenate, zip(*batches, strict=True)))

    def _lanczos(self, rng: np.random.Generator, count: int) -> Probed:
        modes, duals, diagonals, norms = self._modes, [], [], []
        residual = self._factor.draw(rng, count) + rng.standard_normal((count, len(modes))) @ modes
        vector, before = np.zeros_like(residual), np.inf
        for step in range(1, _MAX_STEPS // 10):
            dual = self.inverse(residual)
            norms.append(np.sqrt(np.maximum(np.vecdot(residual, dual), 1e-30))[:, None])
            previous, vector, dual = vector, residual / norms[-1], dual / norms[-1]
            product = self._weight(dual) - dual @ modes.T @ modes
            duals.append(dual)
            diagonals.append(np.vecdot(dual, product)[:, None])
            residual = product - diagonals[-1] * vector - norms[-1] * previous
            on, below = np.stack(diagonals, 1) * np.eye(step), np.stack(norms, 1) * np.eye(step, k=-1)
            nodes, vectors = np.linalg.eigh(on + below)
            nodes, shares = nodes.clip(0), norms[0] * vectors[:, 0]
            log_det = np.vecdot(shares**2, np.log1p(nodes))
            if abs(log_det.mean() - before) < _SETTLED:
                roots = np.sqrt([nodes / (1 + nodes), 1 / (1 + nodes)])
                amounts = np.einsum("psk,fpk->pfs", vectors, roots * shares)
                return Probed(self._log_det + log_det, *(amounts @ np.stack(duals, 1)).swapaxes(0, 1))
            before = log_det.mean()
        raise linalg.LinAlgError("the determinant did not converge")

    def explained(self, probed: Probed, pattern: sparse.sparray) -> sparse.csr_array:
        """H^-1 - A^-1 at the entries of a symmetric pattern. It is -d ln det(A H^-1) / dH."""
        rows, columns = sparse.triu(pattern).coords
        blocks = [self._z[first : first + 16] for first in range(0, len(self._z), 16)]
        total = np.zeros(len(rows))
        for block in [*blocks, probed.explained / np.sqrt(len(probed.explained))]:
            by_unknown = np.ascontiguousarray(block.T)
            total += np.einsum("ek,ek->e", by_unknown.take(rows, 0), by_unknown.take(columns, 0))
        half = sparse.csr_array((total / (1 + (rows == columns)), (rows, columns)), pattern.shape)
        return half + half.T
