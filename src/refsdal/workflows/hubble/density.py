"""A smooth density from weighted samples of one or two quantities."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.ndimage import map_coordinates
from scipy import ndimage, special, stats

_REACH = 8.0  # standard deviations
_BINS = 256
_STEP = 2 * _REACH / _BINS


def quantile_points(count: int, dimensions: int) -> np.ndarray:
    """Fixed points that fill the unit cube evenly, for integrals over priors. `count` is a power of 2."""
    return stats.qmc.Sobol(dimensions, seed=0).random(count).clip(1e-9)


def normal_points(count: int, dimensions: int) -> np.ndarray:
    return special.ndtri(quantile_points(count, dimensions))


def effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())


class Density(eqx.Module):
    """A kernel estimate that keeps the samples' covariance, and turns Gaussian where they run out."""

    mean: np.ndarray
    whitening: np.ndarray
    excess: np.ndarray  # ln of the density over the Gaussian's, on a grid of whitened coordinates

    @classmethod
    def of(cls, samples: np.ndarray, weights: np.ndarray) -> Self:
        """From samples of shape (count, dimensions)."""
        dimensions, count = samples.shape[1], effective_size(weights)
        mean = np.average(samples, 0, weights)
        whitening = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(samples.T, aweights=weights))))
        width = count ** (-1 / (dimensions + 4))  # Scott's rule
        # The samples are drawn in by as much as the kernel and the bins spread them.
        white = (samples - mean) @ whitening.T * np.sqrt(1 - width**2 - _STEP**2 / 12)
        edges = np.linspace(-_REACH, _REACH, _BINS + 1)
        counts = np.histogramdd(white, [edges] * dimensions, weights=weights / weights.sum())[0]
        estimate = ndimage.gaussian_filter(counts, width / _STEP) / _STEP**dimensions
        gaussian = stats.norm.pdf(np.meshgrid(*[edges[1:] - _STEP / 2] * dimensions)).prod(axis=0)
        support = (np.maximum(estimate, gaussian) * count * (2.5 * width) ** dimensions / 2) ** 2
        return cls(mean, whitening, np.log((1 + support * estimate / gaussian) / (1 + support)))

    def log(self, points: Array) -> Array:
        """Up to a constant, at points of shape (dimensions, count)."""
        white = jnp.sum(self.whitening[..., None] * (points - self.mean[:, None]), axis=1)
        cells = list((white + _REACH) / _STEP - 0.5)
        return map_coordinates(self.excess, cells, 1, mode="nearest") - jnp.sum(white**2, axis=0) / 2
