"""Adaptive importance sampling of a nearly Gaussian density (AMIS; Cornuet et al. 2012)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from arviz_stats.base import array_stats
from scipy import optimize, special, stats

from refsdal.inference.ascent import Peak

MAX_TAIL_INDEX = 0.7  # Pareto's k of the weights, above which their mean cannot be trusted
_FREEDOM = 12  # of the Student's t proposals


def _effective_size(log_weights: np.ndarray) -> float:
    return float(1 / np.sum(special.softmax(log_weights) ** 2))


def _student(peak: Peak) -> "stats.rv_continuous":
    return stats.multivariate_t(np.zeros(len(peak.center)), df=_FREEDOM)


def standardised(peak: Peak, points: np.ndarray) -> np.ndarray:
    return np.linalg.solve(peak.axes.T, (points - peak.center).T).T


def propose(peak: Peak, count: int, rng: np.random.Generator) -> np.ndarray:
    return peak.center + _student(peak).rvs(count, rng).reshape(count, -1) @ peak.axes


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """Equal batches from each proposal. Every point is weighted against the mixture of them all."""

    proposals: list[Peak] = field(default_factory=list)
    batches: list[np.ndarray] = field(default_factory=list)
    log_densities: list[np.ndarray] = field(default_factory=list)

    def extended(self, proposal: Peak, points: np.ndarray, log_density: np.ndarray) -> "WeightedDraws":
        return WeightedDraws(
            [*self.proposals, proposal], [*self.batches, points], [*self.log_densities, log_density]
        )

    @cached_property
    def points(self) -> np.ndarray:
        return np.concatenate(self.batches)

    @cached_property
    def log_weights(self) -> np.ndarray:
        each = [
            _student(peak).logpdf(standardised(peak, self.points)) - np.linalg.slogdet(peak.axes)[1]
            for peak in self.proposals
        ]
        return np.concatenate(self.log_densities) - special.logsumexp(each, axis=0) + np.log(len(each))

    @property
    def effective_size(self) -> float:
        """(sum w)^2 / sum w^2."""
        return _effective_size(self.log_weights)

    @property
    def log_integral(self) -> tuple[float, float]:
        """The value and its standard error."""
        count = len(self.points)
        error = np.sqrt(max(1 / self.effective_size - 1 / count, 0))
        return float(special.logsumexp(self.log_weights) - np.log(count)), float(error)

    @property
    def tail_index(self) -> float:
        weights = np.exp(self.log_weights - self.log_weights.max())
        return float(array_stats.pareto_khat(weights[None], r_eff=1.0, tail="right"))

    def resampled(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The numbers of `count` equally weighted points. Repeats are adjacent, as in a chain that sticks."""
        order = rng.permutation(len(self.points))
        ends = np.cumsum(special.softmax(self.log_weights[order]))
        return order[np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) / count)]

    def next_proposal(self) -> Peak:
        """A parabola through the log density where one fits, and otherwise the weighted moments."""
        last = self.proposals[-1]
        white, size = standardised(last, self.points), len(last.center)
        # Flattened until enough points count, so that a poor proposal moves part of the way.
        weights = _flattened(self.log_weights, 6 * size)
        mean = weights @ white
        covariance = np.atleast_2d(np.cov(white.T, aweights=weights))
        if self.effective_size < 3 * size**2:
            trust = 1 / (1 + size * np.sum(weights**2))
            covariance = trust * covariance + (1 - trust) * np.eye(size)
            mean, covariance = _parabola(white, np.concatenate(self.log_densities)) or (mean, covariance)
        return Peak(last.center + mean @ last.axes, np.linalg.cholesky(covariance).T @ last.axes)


def _flattened(log_weights: np.ndarray, wanted: float) -> np.ndarray:
    logs = np.maximum(log_weights - log_weights.max(), -1e9)
    if _effective_size(logs) >= wanted:
        return special.softmax(logs)
    power = optimize.brentq(lambda power: _effective_size(power * logs) - wanted, 0, 1)
    return special.softmax(power * logs)


def _parabola(white: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The mean and covariance of a Gaussian that fits the log density to within 1, if there is one."""
    size = white.shape[1]
    near = heights > heights.max() - 10 - 2 * size
    white, heights, (first, second) = white[near], heights[near] - heights.max(), np.triu_indices(size)
    design = np.column_stack([np.ones(len(white)), white, white[:, first] * white[:, second]])
    if (spare := len(white) - design.shape[1]) < design.shape[1] / 2:
        return None
    terms = np.linalg.lstsq(design, heights)[0]
    precision = np.zeros((size, size))
    precision[first, second] = -terms[1 + size :]
    precision += precision.T
    if np.sum((design @ terms - heights) ** 2) > spare or np.linalg.eigvalsh(precision)[0] < 0.1:
        return None
    return np.linalg.solve(precision, terms[1 : 1 + size]), np.linalg.inv(precision)
