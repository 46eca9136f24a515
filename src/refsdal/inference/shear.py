"""As the lens moves, the well-measured modes of the source, the PSF and the light turn into their free ones.

The misfit is quadratic in those values, so the inverse Cholesky factor of its curvature whitens them for any
lens. That factor is taken within the modes that change most, and as a polynomial in a few directions.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg

from refsdal.inference.linear import LinearModel
from refsdal.inference.metric import bounded
from refsdal.inference.tube import Rough

_RANK = 160
_MOST_TERMS = 8
_LEAST_JOSTLING = 0.45  # A term's random force, in units of a direction's own.
_SECOND_ORDER = 0.15  # the force of a product of two directions, over the product of theirs
_REACH, _FARTHEST = 2.0, 5.0  # sigma: where the curvature is measured, and where the polynomial levels off
_CURVATURES = 0.01, 1e4  # the least and the most


class Shear(NamedTuple):
    """With t = (1, `turns` @ x), each term is the product of one of the `pairs` of entries of t.

    The terms scale `triangles`, which mix the modes in `basis`, and `log_widths`, which widen them.
    """

    turns: np.ndarray
    pairs: np.ndarray
    basis: np.ndarray
    triangles: np.ndarray
    log_widths: np.ndarray

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """How far rows of points move, and the logarithm of the Jacobian there."""
        terms = _terms(points @ self.turns.T, self.pairs)
        modes, log_widths = jnp.einsum("ij,cj->ic", self.basis, points), terms @ self.log_widths
        turned = (jnp.einsum("aij,jc->aic", self.triangles, modes) * terms.T[:, None]).sum(0)
        return (turned.T + modes.T * jnp.expm1(log_widths)) @ self.basis, log_widths.sum(1)

    @classmethod
    def none(cls, size: int) -> Shear:
        empty = np.zeros((0, size))
        return cls(empty, np.zeros((0, 2), int), empty, np.zeros((0, 0, 0)), np.zeros((0, 0)))

    @classmethod
    def of(
        cls, linear: LinearModel, rough: Rough, count: int, forces: np.ndarray, random: np.random.Generator
    ) -> Shear:
        """For the first `count` coordinates, whose random draws exert these rows of `forces` on the rest."""
        _, jostling, turns = np.linalg.svd(forces - forces.mean(0), full_matrices=False)
        pairs = _strongest_pairs(jostling / np.sqrt(len(forces)))
        if not pairs.any():
            return cls.none(forces.shape[1])
        # One place for each term: the centre, either side along a direction, or between two.
        steps = np.eye(pairs.max() + 1)[pairs].sum(1)[:, 1:] * np.where(pairs[:, :1], 1, -1)
        steps *= _REACH / np.linalg.norm(steps, axis=1, keepdims=True).clip(1)
        places = steps @ (turns := turns[: pairs.max()])
        basis = _changing_modes(linear, rough, places, count, random)
        factors = [_inverse_factor(_curvature_times(rough, place, basis) @ basis.T) for place in places]
        weights = np.linalg.inv(_terms(steps, pairs))
        triangles, log_widths = np.triu(factors, 1), np.log(np.diagonal(factors, 0, 1, 2))
        return cls(turns, pairs, basis, np.tensordot(weights, triangles, 1), weights @ log_widths)


def levelled(t: Any, farthest: float) -> Any:
    """Nearly t, until it levels off at +-`farthest`."""
    return t / (1 + (t / farthest) ** 4) ** 0.25


def _terms(t: Any, pairs: np.ndarray) -> Any:
    t = levelled(t, _FARTHEST)
    t = t.__array_namespace__().pad(t, ((0, 0), (1, 0)), constant_values=1)
    return t[:, pairs[:, 0]] * t[:, pairs[:, 1]]


def _strongest_pairs(jostling: np.ndarray) -> np.ndarray:
    """The constant term comes first. A direction is judged by its force, and a product by both of theirs."""
    pairs = np.transpose(np.triu_indices(len(jostling) + 1))
    sizes = np.r_[1, jostling * _SECOND_ORDER][pairs].prod(1) / _SECOND_ORDER
    sizes[0] = np.inf
    order = np.argsort(-sizes)[:_MOST_TERMS]
    return pairs[order[sizes[order] > _LEAST_JOSTLING]]


def _curvature_times(rough: Rough, place: np.ndarray, rows: np.ndarray) -> np.ndarray:
    gradients = rough(place + np.r_[0 * rows[:1], rows])[1]
    return gradients[1:] - gradients[0]


def _inverse_factor(curvature: np.ndarray) -> np.ndarray:
    return linalg.inv(linalg.cholesky(bounded(curvature, *_CURVATURES)))


def _changing_modes(
    linear: LinearModel, rough: Rough, places: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """As orthonormal rows, from the best measured."""
    padding = (0, 0), (0, places.shape[1] - count)
    changes = []
    for place in places[1:]:
        probes = np.pad(random.normal(size=(min(count, 3 * _RANK // len(places[1:])), count)), padding)
        changes.append((_curvature_times(rough, place, probes) - probes)[:, :count])
    basis = np.pad(np.linalg.svd(np.vstack(changes), full_matrices=False)[2][:_RANK], padding)
    values = linear.colour(basis.T)
    return np.linalg.eigh(values.T @ (linear.target.precision @ values))[1].T @ basis
