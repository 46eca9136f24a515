"""Adaptive importance sampling of a nearly Gaussian density (AMIS; Cornuet et al. 2012)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from arviz_stats.base import array_stats
from scipy import optimize, special

from refsdal.inference.ascent import Peak
from refsdal.inference.transport import Transport

MAX_TAIL_INDEX = 0.7  # Pareto's k of the weights, above which their mean cannot be trusted
_DEEP = 4.0  # in ln density


def _effective_size(log_weights: np.ndarray) -> float:
    return float(1 / np.sum(special.softmax(log_weights) ** 2))


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """Equal batches from each proposal. Every point is weighted against the mixture of them all."""

    proposals: list[Transport] = field(default_factory=list)
    batches: list[np.ndarray] = field(default_factory=list)
    log_densities: list[np.ndarray] = field(default_factory=list)
    log_sums: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the proposals, at each point

    def extended(self, proposal: Transport, points: np.ndarray, log_density: np.ndarray) -> WeightedDraws:
        proposals = [*self.proposals, proposal]
        old = np.logaddexp(self.log_sums, proposal.log_density(self.points)) if self.batches else []
        sums = np.r_[old, special.logsumexp([each.log_density(points) for each in proposals], axis=0)]
        return WeightedDraws(proposals, [*self.batches, points], [*self.log_densities, log_density], sums)

    @cached_property
    def points(self) -> np.ndarray:
        return np.concatenate(self.batches)

    @cached_property
    def heights(self) -> np.ndarray:
        return np.concatenate(self.log_densities)

    @cached_property
    def log_weights(self) -> np.ndarray:
        return self.heights - self.log_sums + np.log(len(self.proposals))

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

    @property
    def moments(self) -> Peak:
        weights = special.softmax(self.log_weights)
        mean = weights @ self.points
        return Peak(mean, np.linalg.qr(np.sqrt(weights)[:, None] * (self.points - mean)).R)

    def resampled(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The numbers of `count` equally weighted points. Repeats are adjacent, as in a chain that sticks."""
        order = rng.permutation(len(self.points))
        ends = np.cumsum(special.softmax(self.log_weights[order]))
        return order[np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) / count)]

    def next_proposal(self) -> Transport:
        """Fitted where the density or the last proposal is high, and nearby if those points are few."""
        last, good = self.proposals[-1], np.isfinite(self.heights)
        own = last.log_density(self.points) - self.log_sums + np.log(len(self.proposals))
        either = np.logaddexp(self.log_weights - self.log_integral[0], own)
        # A point far below the proposal says only that it is low; its depth must not rule the fit.
        depth = np.maximum(own - self.log_weights + self.log_integral[0], _DEEP)
        weights = _flattened(either[good], good.sum() / 2) * (_DEEP / depth[good]) ** 2
        return last.fitted(self.points[good], self.heights[good], weights)


def _flattened(log_weights: np.ndarray, wanted: float) -> np.ndarray:
    logs = np.maximum(log_weights - log_weights.max(), -1e9)
    if _effective_size(logs) >= wanted:
        return special.softmax(logs)
    power = optimize.brentq(lambda power: _effective_size(power * logs) - wanted, 0, 1)
    return special.softmax(power * logs)
