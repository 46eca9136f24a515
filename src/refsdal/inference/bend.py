"""A map of unit Jacobian that takes the cubic terms out of a whitened posterior.

Along a few directions t of the nonlinear parameters the posterior curves, and the source's well-measured
modes turn into its free ones. Either holds a chain back. So every coordinate is offset by a quadratic in t,
and the source is sheared in proportion to t. Each part depends only on coordinates that come before it in
one fixed order, so volume is kept and the chains stay exact, however rough the map.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg

from refsdal.inference.linear import LinearModel
from refsdal.inference.target import Target
from refsdal.inference.threads import in_parallel

_DIRECTIONS = 10
_DRAWS = 24
_PROBE = 1.0  # sigma
_SMALL_STEP = 0.02  # sigma
_LEAST_JOSTLING = 0.6  # The source's random force on a direction, in units of that direction's own.
_RANK = 160


class Bend(NamedTuple):
    """t = `directions` @ the last coordinates. `basis` holds the source's modes that `shears` mix."""

    directions: np.ndarray
    offsets: np.ndarray
    basis: np.ndarray
    shears: np.ndarray

    def __call__(self, straight: Array) -> Array:
        """The linear model's whitened coordinates, for each row."""
        t, source = straight[:, -self.directions.shape[1] :] @ self.directions.T, len(self.basis)
        pairs = (t[:, :, None] * t[:, None]).reshape(len(t), -1)
        turned = jnp.einsum("ca,aij,cj->ci", t, self.shears, straight[:, :source] @ self.basis)
        return (straight + pairs @ self.offsets).at[:, :source].add(-turned @ self.basis.T)

    @classmethod
    def of(
        cls, linear: LinearModel, target: Target, sources: int, nonlinear: int, random: np.random.Generator
    ) -> "Bend":
        """About the target's x. The free values start with `sources` linear ones, and end with `nonlinear`."""
        centre, size = target.x[target.free], len(target.free)
        first = size - nonlinear
        at_centre = target.gradient(centre)

        def even_force(white: np.ndarray) -> np.ndarray:
            steps = _PROBE * linear.colour(white.T).T
            ahead, behind = (
                np.array(in_parallel(target.gradient, centre + sign * steps)) for sign in (1, -1)
            )
            return linear.whiten(np.nan_to_num((ahead + behind) / 2 - at_centre).T).T / _PROBE**2

        white = random.normal(size=(_DRAWS, size))
        # Of the posterior's axes, from the widest against the prior, those that feel the most force.
        inverse = np.linalg.inv(linear.factor[first:, first:])
        axes = np.linalg.eigh(inverse.T @ (target.precision[first:, first:] @ inverse))[1].T[::-1]
        forces = np.square(even_force(white)[:, first:] @ axes.T).sum(0)
        directions = axes[np.sort(np.argsort(forces)[-_DIRECTIONS:])]
        whole = np.pad(directions, ((0, 0), (first, 0)))
        jostling = (even_force(white * (np.arange(size) < sources)) @ whole.T).std(0)
        basis, shears = _shears(linear, sources, whole * (jostling > _LEAST_JOSTLING)[:, None], random)
        return cls(directions, _offsets(whole, even_force), basis, shears)


def _offsets(directions: np.ndarray, even_force: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """For each pair of directions, the shift that cancels its force. It moves no direction before them."""
    count = len(directions)
    rows, columns = np.triu_indices(count)
    sums = np.zeros((count, count, directions.shape[1]))
    sums[rows, columns] = sums[columns, rows] = even_force((directions[rows] + directions[columns]) / 2)
    own = np.einsum("aan->an", sums)
    offsets = (own + own[:, None]) / 2 - 2 * sums
    earlier = np.arange(count) <= np.maximum(*np.indices((count, count)))[..., None]
    return (offsets - (offsets @ directions.T * earlier) @ directions).reshape(count**2, -1)


def _shears(
    linear: LinearModel, size: int, directions: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The modes whose whitened curvature changes most, from the best measured, and its change's upper half."""
    target, moving = linear.target, np.flatnonzero(directions.any(1))
    if not len(moving):
        return np.zeros((size, 0)), np.zeros((len(directions), 0, 0))
    factor, changes = np.asfortranarray(linear.factor[:size, :size]), []
    for step in _SMALL_STEP * linear.colour(directions[moving].T).T:
        gram = target.likelihood.gram(target.filled(target.x[target.free] + step), target.free[:size])
        changes.append((gram - linear.gram[:size, :size]) / _SMALL_STEP)

    def whitened(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        coloured = linalg.solve_triangular(factor, vectors, check_finite=False)
        return linalg.solve_triangular(factor, matrix @ coloured, trans="T", check_finite=False)

    probes = random.normal(size=(size, min(size, _RANK)))
    basis = np.linalg.qr(sum(whitened(change, whitened(change, probes)) for change in changes))[0]
    basis = basis @ np.linalg.eigh(basis.T @ whitened(target.precision[:size, :size], basis))[1]
    shears = np.zeros((len(directions), *[basis.shape[1]] * 2))
    shears[moving] = [np.triu(basis.T @ whitened(change, basis), 1) for change in changes]
    return basis, shears
