"""The covariance of a few measurements."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.errors import InputError


def checked_covariance(given: Sequence[Sequence[float]], count: int, name: str, rows: str) -> np.ndarray:
    if len(given) != count or any(np.shape(row) != (count,) for row in given):
        raise InputError(f"{name}: give {count} rows of {count} numbers, in the order of the {rows}")
    matrix = np.array(given, float)
    if not np.allclose(matrix, matrix.T) or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError(f"{name}: not symmetric and positive definite; check its entries")
    return matrix


def whitening_of(covariance: np.ndarray) -> Array:
    """The triangular matrix that turns errors of this covariance into independent unit ones."""
    return jnp.asarray(np.linalg.inv(np.linalg.cholesky(covariance)))


def log_determinant_of(whitening: Array) -> Array:
    """ln det (2 pi C)."""
    return jnp.sum(jnp.log(2 * math.pi / jnp.diag(whitening) ** 2))
