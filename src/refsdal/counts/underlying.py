"""The underlying counts of a sample of apertures (Fassnacht et al. 2011, section 4).

Each count is Poisson about its own mu, and mu is Gaussian (mu_0, sigma_0), cut at 0. The priors are flat in
mu_0 >= 0 and in ln sigma_0. With m the mean count and s the counts' scatter, sigma_0 runs from
0.05 min(m, sqrt(m)), too small to detect, to 3 max(m, s).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr, xlogy

_MU0_NODES, _SIGMA0_NODES, _MU_NODES = 60, 24, 160


class Interval(NamedTuple):
    """A median with its 16th and 84th percentiles."""

    median: float
    lower: float
    upper: float

    @property
    def error(self) -> float:
        return (self.upper - self.lower) / 2

    def plus(self, other: Interval) -> Interval:
        """The sum, with independent errors."""
        median = self.median + other.median
        below = np.hypot(self.median - self.lower, other.median - other.lower)
        return Interval(
            median, median - below, median + np.hypot(self.upper - self.median, other.upper - other.median)
        )

    def minus(self, other: Interval) -> Interval:
        return self.plus(Interval(-other.median, -other.upper, -other.lower))


@dataclass
class Underlying:
    mu0: Interval
    mean: Interval  # of the cut Gaussian, which exceeds mu_0 where the cut matters
    mu0_grid: np.ndarray
    sigma0_grid: np.ndarray
    posterior: np.ndarray  # by mu_0 and ln sigma_0


def fit_underlying(
    counts: np.ndarray, coverage: np.ndarray | float = 1.0, redundancy: float = 1.0
) -> Underlying:
    """An aperture with a fraction `coverage` of its area expects that fraction of mu. Apertures that cover
    the same sky `redundancy` times over carry that much less weight."""
    coverage = np.broadcast_to(coverage, counts.shape)
    (count, area), repeats = np.unique([counts, coverage.round(2)], axis=1, return_counts=True)
    mean = (counts.sum() + redundancy) / coverage.sum()
    scatter = max(float(np.std(counts / coverage)), np.sqrt(mean))
    sigma0 = np.geomspace(0.05 * min(mean, np.sqrt(mean)), 3 * max(mean, scatter), _SIGMA0_NODES)
    mu = np.linspace(0, np.sqrt((count.max() + 1) / area.min()) + 4, _MU_NODES) ** 2
    poisson = np.exp(xlogy(count, mu[:, None] * area) - mu[:, None] * area - gammaln(count + 1))
    edges = np.linspace(0, mean + 10 * scatter * np.sqrt(redundancy / len(counts)), _MU0_NODES + 1)
    for passes_left in (2, 1, 0):  # each pass closes in on the posterior
        mu0 = (edges[1:] + edges[:-1]) / 2
        likelihood = np.maximum(_gaussian_weights(mu, mu0[:, None], sigma0) @ poisson, 1e-300)
        log_posterior = np.log(likelihood) @ repeats / redundancy
        posterior = np.exp(log_posterior - log_posterior.max())
        rows, columns = (np.flatnonzero(posterior.max(axis=axis) > 1e-5)[[0, -1]] for axis in (1, 0))
        if not passes_left or (np.ptp(rows) > _MU0_NODES / 2 and np.ptp(columns) > _SIGMA0_NODES / 2):
            break
        low, high = edges.take(np.add(rows, [-1, 2]), mode="clip")
        narrow, wide = sigma0.take(np.add(columns, [-1, 1]), mode="clip")
        edges, sigma0 = np.linspace(low, high, _MU0_NODES + 1), np.geomspace(narrow, wide, _SIGMA0_NODES)
    posterior /= posterior.sum()
    levels = (0.5, 0.16, 0.84)
    ratio = mu0[:, None] / sigma0
    means = (mu0[:, None] + sigma0 * _normal(ratio) / ndtr(ratio)).ravel()
    order = np.argsort(means)
    ranked = posterior.ravel()[order]
    return Underlying(
        Interval(*np.interp(levels, np.append(0, posterior.sum(axis=1).cumsum()), edges).tolist()),
        Interval(*np.interp(levels, ranked.cumsum() - ranked / 2, means[order]).tolist()),
        mu0,
        sigma0,
        posterior,
    )


def _normal(x: np.ndarray) -> np.ndarray:
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


def _gaussian_weights(mu: np.ndarray, mu0: np.ndarray, sigma0: np.ndarray) -> np.ndarray:
    """Weights on the nodes `mu` that average any piecewise-linear function exactly over the cut Gaussian,
    however narrow it is."""
    x = (mu - mu0[..., None]) / sigma0[:, None]
    beyond = ndtr(-x)
    excess = sigma0[:, None] * (_normal(x) - x * beyond)  # the mean of max(value - node, 0)
    survival = np.concatenate([beyond[..., :1], -np.diff(excess) / np.diff(mu), beyond[..., -1:]], axis=-1)
    return np.maximum(-np.diff(survival), 0) / beyond[..., :1]
