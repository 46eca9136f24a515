"""A map that makes a whitened posterior more nearly Gaussian.

Along a few directions t of the nonlinear parameters the posterior curves and narrows, and the source's
well-measured modes turn into its free ones. Each holds a chain back. So a tube follows the longest valley.
Within it every coordinate is offset by a parabola in t, the narrow directions are stretched, and the source
is sheared. Each part depends only on coordinates that come before it in a fixed order. So the Jacobian is
known, and the chains stay exact however rough the map.
"""

from copy import copy
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.inference import dense
from refsdal.inference.linear import LinearModel
from refsdal.inference.target import Target
from refsdal.inference.tube import Rough, Tube

_DIRECTIONS = 8
_DRAWS = 24
_PROBE = 0.25  # sigma
_SMALL_STEP = 0.02  # sigma
_LEAST_JOSTLING = 0.25  # The source's random force on a direction, in units of that direction's own.
_MOST_STRETCH = 0.5  # e-folds, for one sigma
_FARTHEST = 7.0  # sigma; there the parabolas level off
_RANK = 160
_DOMINANCE = 1.3
_LEAST_CURVED = 0.3  # sigma, for one sigma


class Bend(NamedTuple):
    """t = `directions` @ the coordinates. `basis` holds the source's modes that `shears` mix.

    Each of the `offsets` is scaled by the product of a pair of entries of t. `axes` and `knots` are those
    of the `Tube`.
    """

    directions: np.ndarray
    offsets: np.ndarray
    stretches: np.ndarray  # Direction b is widened by exp(t @ stretches[:, b]).
    axes: np.ndarray
    knots: np.ndarray
    basis: np.ndarray
    shears: np.ndarray

    def __call__(self, straight: Array) -> tuple[Array, Array]:
        """For each row, the linear model's whitened coordinates, and the logarithm of the Jacobian."""
        t, source = straight @ self.directions.T, len(self.basis)
        turned = jnp.einsum("ca,aij,cj->ci", t, self.shears, straight[:, :source] @ self.basis)
        white = straight + _products(t) @ self.offsets + t * jnp.expm1(t @ self.stretches) @ self.directions
        white, log_jacobian = Tube(self.axes, self.knots)(white)
        log_jacobian += t @ self.stretches.sum(1)
        return white.at[:, :source].add(-turned @ self.basis.T), log_jacobian

    @classmethod
    def of(
        cls,
        linear: LinearModel,
        target: Target,
        sources: int,
        leading: np.ndarray,
        ignored: np.ndarray,
        random: np.random.Generator,
    ) -> Bend:
        """About the target's x. Its free values start with `sources` nodes, and end with the nonlinear ones.

        `leading` marks those of the latter whose valleys are followed, at any value of the `ignored`.
        """
        centre, size = target.x[target.free], len(target.free)
        first, force = size - len(leading), target.gradient(centre)

        @np.errstate(all="ignore")
        def rough(white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Tilted, so that the centre is a mode."""
            moves = linear.colour(white.T).T
            energies, gradients = target.rough(centre + moves)
            gradients = np.nan_to_num(gradients - force, posinf=0, neginf=0)
            return energies - moves @ force, linear.whiten(gradients.T).T

        white, inverse = random.normal(size=(_DRAWS, size)), np.linalg.inv(linear.factor[first:, first:])
        span = np.linalg.qr(np.r_[inverse[ignored], inverse[leading]].T)[0][:, ignored.sum() :]
        prior = (inverse @ span).T @ (target.precision[first:, first:] @ inverse @ span)
        directions = _directions(prior, _even_force(rough, white)[:, first:] @ span) @ span.T
        directions = np.pad(directions, ((0, 0), (first, 0)))
        jostling = (_even_force(rough, white * (np.arange(size) < sources)) @ directions.T).std(0)
        basis, shears = _shears(linear, sources, directions * (jostling > _LEAST_JOSTLING)[:, None], random)
        tube = _tube(directions, rough)
        offsets, own = _quadratics(directions, tube.pulled_back(rough))
        stretches = np.triu(-directions @ own.T, 1).clip(-_MOST_STRETCH, _MOST_STRETCH)
        return cls(directions, offsets, stretches, *tube, basis, shears)


def _even_force(rough: Rough, white: np.ndarray) -> np.ndarray:
    """The part of the energy's gradient at each row that is of second order."""
    gradients = rough(_PROBE * np.r_[white, -white, 0 * white[:1]])[1]
    return sum(np.split(gradients[:-1] - gradients[-1], 2)) / (2 * _PROBE**2)  # type: ignore[return-value]


def _tube(directions: np.ndarray, rough: Rough) -> Tube:
    """Along the direction that curves most. Where two curve alike, following one would twist the other."""
    forces = _even_force(rough, directions)
    curving = np.linalg.norm(forces - np.vecdot(forces, directions)[:, None] * directions, axis=1)
    most = curving.argmax()
    axes = np.r_[directions[[most]], np.delete(directions, most, 0)]
    if curving[most] < max(_LEAST_CURVED, _DOMINANCE * np.delete(curving, most).max(initial=0)):
        return Tube.straight(axes)
    return Tube.along(axes, rough)


def _directions(prior: np.ndarray, forces: np.ndarray) -> np.ndarray:
    """Those that feel the most force, from the widest. Only axes of like width against the prior are mixed.

    So a narrow direction follows the wide ones, and never the other way about.
    """
    variances, axes = np.linalg.eigh(prior)
    decades = np.floor(-np.log10(variances.clip(1e-12, 0.99)))
    sizes: list[float] = []
    found: list[np.ndarray] = []
    for decade in np.unique(decades):
        alike = axes[:, decades == decade]
        _, size, mixtures = np.linalg.svd(forces @ alike, full_matrices=False)
        sizes.extend(size)
        found.extend(mixtures @ alike.T)
    return np.array(found)[np.sort(np.argsort(sizes)[-_DIRECTIONS:])]


def _products(t: Array) -> Array:
    t = t / (1 + (t / _FARTHEST) ** 4) ** 0.25
    rows, columns = np.triu_indices(t.shape[1])
    return t[:, rows] * t[:, columns]


def _quadratics(directions: np.ndarray, rough: Rough) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of directions, the offset that cancels its force; and each direction's own force.

    No offset may move one of its own pair, or a direction before them.
    """
    rows, columns = np.triu_indices(len(directions))
    means = _even_force(rough, (directions[rows] + directions[columns]) / 2)
    own, earlier = means[rows == columns], np.arange(len(directions)) <= columns[:, None]
    offsets = (own[rows] + own[columns] - 4 * means) / (1 + (rows == columns))[:, None]
    return offsets - (offsets @ directions.T * earlier) @ directions, own


def _shears(
    linear: LinearModel, size: int, directions: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The modes whose curvature changes most, from the best measured, and the upper half of that change."""
    target, moving = linear.target, np.flatnonzero(directions.any(1))
    if not len(moving):
        return np.zeros((size, 0)), np.zeros((len(directions), 0, 0))
    factor, changes = copy(linear.factor[:size, :size]), []
    for step in _SMALL_STEP * linear.colour(directions[moving].T).T:
        gram = target.likelihood.gram(target.filled(target.x[target.free] + step), target.free[:size])
        changes.append((gram - linear.gram[:size, :size]) / _SMALL_STEP)

    def whitened(matrix: dense.Matrix, vectors: np.ndarray) -> np.ndarray:
        return dense.solve(factor, matrix @ dense.solve(factor, vectors), transposed=True)

    probes = random.normal(size=(size, min(size, _RANK)))
    basis = np.linalg.qr(sum(whitened(change, whitened(change, probes)) for change in changes))[0]
    basis = basis @ np.linalg.eigh(basis.T @ whitened(target.precision[:size, :size], basis))[1]
    shears = np.zeros((len(directions), *[basis.shape[1]] * 2))
    shears[moving] = [np.triu(basis.T @ whitened(change, basis), 1) for change in changes]
    return basis, shears
