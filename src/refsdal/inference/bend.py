"""A map that makes a whitened posterior more nearly Gaussian.

Along a few directions t of the nonlinear parameters the posterior curves and narrows, which holds a chain
back. So a tube follows the longest valley. Within it every coordinate is offset by a parabola in t, the
narrow directions are stretched, and the linear values are sheared. Each part depends only on coordinates that
come before it in a fixed order. So the Jacobian is known, and the chains stay exact however rough the map.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.inference.linear import LinearModel
from refsdal.inference.shear import Shear, levelled
from refsdal.inference.target import Target
from refsdal.inference.tube import Rough, Tube

_DIRECTIONS = 8
_DRAWS = 32
_PROBE = 0.25  # sigma
_MOST_STRETCH = 0.5  # e-folds, for one sigma
_FARTHEST = 7.0  # sigma; there the parabolas level off
_DOMINANCE = 1.3
_LEAST_CURVED = 0.3  # sigma, for one sigma


class Bend(NamedTuple):
    """t = `directions` @ the coordinates. Each of the `offsets` is scaled by the product of a pair of t."""

    directions: np.ndarray
    offsets: np.ndarray
    stretches: np.ndarray  # Direction b is widened by exp(t @ stretches[:, b]).
    tube: Tube
    shear: Shear

    def __call__(self, straight: Array) -> tuple[Array, Array]:
        """For each row, the linear model's whitened coordinates, and the logarithm of the Jacobian."""
        t, (sheared, log_widening) = straight @ self.directions.T, self.shear(straight)
        white = straight + _products(t) @ self.offsets + t * jnp.expm1(t @ self.stretches) @ self.directions
        white, log_jacobian = self.tube(white)
        return white + sheared, log_jacobian + log_widening + t @ self.stretches.sum(1)

    @property
    def record(self) -> dict[str, np.ndarray]:
        return dict(zip(self._fields, self[:3], strict=False)) | self.tube._asdict() | self.shear._asdict()

    @classmethod
    def from_record(cls, record: Mapping[str, np.ndarray]) -> Bend:
        parts = (kind(*(record[key] for key in kind._fields)) for kind in (Tube, Shear))
        return cls._make([*(record[key] for key in cls._fields[:3]), *parts])

    @classmethod
    def of(
        cls,
        linear: LinearModel,
        target: Target,
        linear_count: int,
        leading: np.ndarray,
        ignored: np.ndarray,
        random: np.random.Generator,
    ) -> Bend:
        """About the target's x. The misfit is quadratic in its first `linear_count` free values.

        `leading` marks those among the last whose valleys are followed, at any value of the `ignored`.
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
        axes = np.linalg.qr(np.r_[inverse[ignored], inverse[leading]].T)[0]
        unfollowed, span = np.split(axes, [ignored.sum()], axis=1)
        prior = (inverse @ span).T @ (target.precision[first:, first:] @ inverse @ span)
        directions = _directions(prior, _even_force(rough, white)[:, first:] @ span) @ span.T
        directions = np.pad(directions, ((0, 0), (first, 0)))
        tube = _tube(directions, rough)
        offsets, own = _quadratics(directions, tube.pulled_back(rough))
        stretches = np.triu(-directions @ own.T, 1).clip(-_MOST_STRETCH, _MOST_STRETCH)
        is_linear = np.arange(size) < linear_count
        jostles = _even_force(rough, white * is_linear) * ~is_linear
        jostles[:, first:] -= jostles[:, first:] @ unfollowed @ unfollowed.T
        shear = Shear.of(linear, tube.pulled_back(rough), linear_count, jostles, random)
        return cls(directions, offsets, stretches, tube, shear)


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
        return Tube.straight(axes[:1])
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
    t = levelled(t, _FARTHEST)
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
