"""What the Gauss-Newton matrix misses about the last few, nonlinear, whitened coordinates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_PROBE = 0.3  # sigma
_CURVATURES = 0.3, 1e4  # the least and the most
_PRIOR_DRAWS = 12


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(1e-12 * values[-1]) ** exponent @ vectors.T


def bounded(curvature: np.ndarray, least: float, most: float) -> np.ndarray:
    """Its symmetric part, with each eigenvalue made positive and held to this range."""
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return vectors * np.abs(values).clip(least, most) @ vectors.T


class Metric(NamedTuple):
    """The others move by -`coupling` times the last coordinates.

    The scatter of those, and that of their gradients, is kept.
    """

    coupling: np.ndarray
    positions: np.ndarray
    gradients: np.ndarray

    @classmethod
    def from_hessian(
        cls, gradients: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, count: int
    ) -> Metric:
        """From the true Hessian's last `count` columns, by differencing the `gradients` of rows of points."""
        first = len(centre) - count
        steps = _PROBE * np.eye(count, len(centre), first)
        change = np.nan_to_num(
            gradients(centre + steps) - gradients(centre - steps), posinf=0, neginf=0
        ).astype(float)
        coupling, own = np.split(change.T / (2 * _PROBE), [first])
        curvature = bounded(own - coupling.T @ coupling, *_CURVATURES)
        return cls(coupling, _PRIOR_DRAWS * np.linalg.inv(curvature), _PRIOR_DRAWS * curvature)

    def learning(self, positions: np.ndarray, gradients: np.ndarray) -> Metric:
        """With these further (chain, draw, coordinate) arrays."""

        def scatter(values: np.ndarray) -> np.ndarray:
            centred = (values - values.mean((0, 1))).reshape(-1, values.shape[-1])
            return centred.T @ centred

        return self._replace(
            positions=self.positions + scatter(positions), gradients=self.gradients + scatter(gradients)
        )

    @property
    def scale(self) -> np.ndarray:
        """The root of the covariance that best whitens positions and gradients alike."""
        root, inverse_root = _power(self.gradients, 0.5), _power(self.gradients, -0.5)
        return _power(inverse_root @ _power(root @ self.positions @ root, 0.5) @ inverse_root, 0.5)

    @property
    def trajectory_length(self) -> float:
        """About a quarter turn of the widest coordinate, once scaled."""
        unscale = np.linalg.inv(self.scale)
        variances = np.linalg.eigvalsh(unscale @ self.positions @ unscale)
        return float(np.clip(1.1 * np.sqrt(variances[-1] / np.median(variances)), 2.0, 5.0))
