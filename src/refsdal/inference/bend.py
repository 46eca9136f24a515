"""A map that makes a whitened posterior more nearly Gaussian.

Along a few directions t of the nonlinear parameters the posterior curves and narrows, and the source's
well-measured modes turn into its free ones. Each holds a chain back. So every coordinate is offset by a
polynomial in t, the narrow directions are stretched, and the source is sheared. Each part depends only on
coordinates that come before it in one fixed order. So the Jacobian is known, and the chains stay exact
however rough the map.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg

from refsdal.inference.linear import LinearModel
from refsdal.inference.target import Target
from refsdal.inference.threads import in_parallel

_DIRECTIONS = 8
_DRAWS = 24
_PROBE = 0.25  # sigma
_CURVED = 5  # directions
_LEAST_CURVED = 0.7  # sigma, for one sigma
_ROUNDS = 3
_REACH = 3.5  # of the fit, in the linear model's sigma, which a faint source makes up to twice too small
_SMALL_STEP = 0.02  # sigma
_LEAST_JOSTLING = 0.25  # The source's random force on a direction, in units of that direction's own.
_MOST_STRETCH = 0.5  # e-folds, for one sigma
_FARTHEST = 7.0  # sigma; there the polynomials level off
_LARGEST_CORRECTION = 5.0  # sigma, at one point in one round
_RANK = 160

Force = Callable[[np.ndarray], np.ndarray]  # at rows of whitened coordinates


class Bend(NamedTuple):
    """t = `directions` @ the last coordinates. `basis` holds the source's modes that `shears` mix.

    Each of the `offsets` is scaled by the product of three entries of (1, t), which a row of `factors` names.
    """

    directions: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray
    stretches: np.ndarray  # Direction b is widened by exp(t @ stretches[:, b]).
    basis: np.ndarray
    shears: np.ndarray

    def log_jacobian(self, straight: Any) -> Any:
        return straight[:, -self.directions.shape[1] :] @ (self.stretches.sum(1) @ self.directions)

    def __call__(self, straight: Array) -> Array:
        """The linear model's whitened coordinates, for each row."""
        t, source = straight[:, -self.directions.shape[1] :] @ self.directions.T, len(self.basis)
        turned = jnp.einsum("ca,aij,cj->ci", t, self.shears, straight[:, :source] @ self.basis)
        white = straight + _products(t, self.factors) @ self.offsets
        white = white.at[:, -self.directions.shape[1] :].add(
            t * jnp.expm1(t @ self.stretches) @ self.directions
        )
        return white.at[:, :source].add(-turned @ self.basis.T)

    @classmethod
    def of(
        cls,
        linear: LinearModel,
        target: Target,
        sources: int,
        leading: np.ndarray,
        random: np.random.Generator,
    ) -> "Bend":
        """About the target's x. Its free values start with `sources` nodes, and end with the nonlinear ones.

        `leading` marks those of the latter whose valleys are followed.
        """
        centre, size = target.x[target.free], len(target.free)
        first, at_centre = size - len(leading), target.gradient(centre)

        def force(white: np.ndarray) -> np.ndarray:
            gradients = np.array(in_parallel(target.gradient, centre + linear.colour(white.T).T))
            return linear.whiten(np.nan_to_num(gradients - at_centre, posinf=0, neginf=0).T).T

        def even_force(white: np.ndarray) -> np.ndarray:
            return (force(_PROBE * white) + force(-_PROBE * white)) / (2 * _PROBE**2)

        white, inverse = random.normal(size=(_DRAWS, size)), np.linalg.inv(linear.factor[first:, first:])
        span = np.linalg.qr(inverse[leading].T)[0]
        prior = (inverse @ span).T @ (target.precision[first:, first:] @ inverse @ span)
        directions = _directions(prior, even_force(white)[:, first:] @ span) @ span.T
        whole = np.pad(directions, ((0, 0), (first, 0)))
        jostling = (even_force(white * (np.arange(size) < sources)) @ whole.T).std(0)
        basis, shears = _shears(linear, sources, whole * (jostling > _LEAST_JOSTLING)[:, None], random)
        factors, offsets, own = _quadratics(whole, even_force)
        factors, offsets = _with_cubics(whole, factors, offsets, force, random)
        stretches = np.triu(-whole @ own.T, 1).clip(-_MOST_STRETCH, _MOST_STRETCH)
        return cls(directions, factors, offsets, stretches, basis, shears)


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


def _products(t: Any, factors: Any) -> Any:
    t = t / (1 + (t / _FARTHEST) ** 4) ** 0.25
    padded = t.__array_namespace__().pad(t, ((0, 0), (1, 0)), constant_values=1)
    return padded[:, factors[:, 0]] * padded[:, factors[:, 1]] * padded[:, factors[:, 2]]


def _one_way(offsets: np.ndarray, factors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """No offset may move one of its own factors, or a direction before them."""
    earlier = np.arange(len(directions)) < factors.max(1, keepdims=True)
    return offsets - (offsets @ directions.T * earlier) @ directions


def _quadratics(directions: np.ndarray, even_force: Force) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair of directions, the offset that cancels its force; and each direction's own force."""
    rows, columns = np.triu_indices(len(directions))
    means = even_force((directions[rows] + directions[columns]) / 2)
    own, factors = means[rows == columns], np.column_stack([0 * rows, rows + 1, columns + 1])
    offsets = (own[rows] + own[columns] - 4 * means) / (1 + (rows == columns))[:, None]
    return factors, _one_way(offsets, factors, directions), own


def _with_cubics(
    directions: np.ndarray,
    factors: np.ndarray,
    offsets: np.ndarray,
    force: Force,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Where the curvature is strong, a few directions' offsets are fitted further out, to third order."""
    sizes = np.linalg.norm(offsets, axis=1)
    if sizes.max() < _LEAST_CURVED:
        return factors, offsets
    curved = np.sort(
        1 + np.argsort(np.bincount(factors[:, 1:].ravel() - 1, np.repeat(sizes**2, 2)))[-_CURVED:]
    )
    triples = np.array(list(combinations_with_replacement(curved, 3)))
    factors, offsets = np.r_[factors, triples], np.pad(offsets, ((0, len(triples)), (0, 0)))
    fitted = np.isin(factors, [0, *curved]).all(1)
    for _ in range(_ROUNDS):
        t = _REACH * random.uniform(-1, 1, (3 * fitted.sum(), len(directions)))
        t *= np.isin(np.arange(len(directions)) + 1, curved)
        products = _products(t, factors)
        points, held = t @ directions + products @ offsets, directions[curved - 1]
        forces = force(points)
        downhill = forces - forces @ held.T @ held
        squares = np.square(downhill).sum(1, keepdims=True) + 1e-30
        # Each point's step is over its own curvature, since the posterior also narrows.
        probe = downhill / np.sqrt(squares)
        curvatures = ((forces - force(points - probe)) * probe).sum(1, keepdims=True).clip(1)
        curvatures = np.maximum(curvatures, np.sqrt(squares) / _LARGEST_CORRECTION)
        design = np.c_[products[:, fitted], t[:, curved - 1]]
        change = np.linalg.lstsq(design, downhill / curvatures)[0][: fitted.sum()]
        offsets[fitted] -= _one_way(change, factors[fitted], directions)
    return factors, offsets


def _shears(
    linear: LinearModel, size: int, directions: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The modes whose curvature changes most, from the best measured, and the upper half of that change."""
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
