"""Large dense matrices. On a CPU they are NumPy's, for LAPACK; with an accelerator they stay on it."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import pairwise, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, sparse

from refsdal.inference import threads

type Matrix = Any  # np.ndarray or jax.Array
_STRIP = 2048  # columns of a Jacobian


def _compiled_if_accelerated(function: Callable[..., Matrix]) -> Callable[..., Matrix]:
    compiled = jax.jit(function)
    return wraps(function)(lambda *arguments: (compiled if threads.accelerated() else function)(*arguments))


def _library(matrix: Matrix) -> Any:
    return jax.scipy.linalg if isinstance(matrix, jax.Array) else linalg


def _added(matrix: Matrix, index: Any, values: Matrix) -> Matrix:
    if isinstance(matrix, jax.Array):
        return matrix.at[index].add(values, unique_indices=True)
    matrix[index] += values
    return matrix


@_compiled_if_accelerated
def _cholesky(gram: Matrix, entries: tuple[np.ndarray, np.ndarray], values: np.ndarray) -> Matrix:
    # The tiny constant keeps the factor's decaying fill-in clear of denormal numbers, which are slow.
    total = _added(gram + 1e-60, entries, values)
    total = _added(total, np.diag_indices(len(total)), 1e-12 * total.diagonal())
    return _library(total).cholesky(total.T, overwrite_a=True, check_finite=False)


def upper_factor(gram: Matrix, prior: sparse.sparray) -> Matrix:
    """U, with U^T U = gram + prior."""
    entries = prior.tocoo()
    factor = _cholesky(gram, entries.coords, entries.data)
    if np.isnan(diagonal(factor)).any():
        raise linalg.LinAlgError("the curvature is not positive definite")
    return factor


def diagonal(matrix: Matrix) -> np.ndarray:
    return np.asarray(matrix.diagonal())


def solve(factor: Matrix, vectors: Matrix, transposed: bool = False) -> np.ndarray:
    """U^-1 or U^-T, on a vector or on columns."""
    solved = _library(factor).solve_triangular(factor, vectors, int(transposed), check_finite=False)
    return np.require(solved, requirements=["W", "E"])


def inverse(factor: Matrix) -> np.ndarray:
    if isinstance(factor, jax.Array):
        return solve(factor, jnp.eye(len(factor)))
    return linalg.lapack.dtrtri(factor)[0]


def _runs(places: np.ndarray) -> tuple[tuple[int, int, int], ...]:
    """Each stretch of consecutive places: its first place, and where it starts and stops among them."""
    edges = [0, *(np.flatnonzero(np.diff(places) != 1) + 1).tolist(), len(places)]
    return tuple((int(places[start]), start, stop) for start, stop in pairwise(edges))


def _summed(blocks: Sequence[Matrix], runs: tuple, size: int) -> Matrix:
    total = (jnp if isinstance(blocks[0], jax.Array) else np).zeros((size, size))
    for block, own in zip(blocks, runs, strict=True):
        for (row, top, bottom), (column, left, right) in product(own, own):
            index = np.s_[row : row + bottom - top, column : column + right - left]
            total = _added(total, index, block[top:bottom, left:right])
    return total


_summed_on_device = jax.jit(_summed, static_argnums=(1, 2))


def summed(blocks: Sequence[Matrix], places: Sequence[np.ndarray], size: int) -> Matrix:
    """Of square blocks, each at its own rows and columns. Stretches add many times faster than indices."""
    return (_summed_on_device if threads.accelerated() else _summed)(blocks, tuple(map(_runs, places)), size)


@jax.jit
def gram_of_batches(batches: Sequence[jax.Array], rows: np.ndarray) -> jax.Array:
    """J J^T in double precision, for these rows of a Jacobian that lies on an accelerator."""
    jacobian = jnp.concatenate(batches)[rows].astype(float)
    return jacobian @ jacobian.T


def gram_of(jacobian: np.ndarray) -> np.ndarray:
    """J J^T in double precision, strip by strip, since most of a PSF's knots do not reach a given strip."""
    gram = np.zeros((len(jacobian),) * 2)
    for start in range(0, jacobian.shape[1], _STRIP):
        strip = jacobian[:, start : start + _STRIP]
        rows = np.flatnonzero(strip.any(1))
        strip = strip[rows].astype(float)
        gram[np.ix_(rows, rows)] += strip @ strip.T
    return gram
