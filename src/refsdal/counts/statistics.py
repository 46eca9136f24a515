"""The tests, corrections and bootstrap of Fassnacht et al. 2011."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from refsdal.counts.underlying import Interval

PERMUTATIONS = 10_000
_CORRELATION_SLOPE = 0.8
_CORRECTION_ERROR = 0.5  # fractional
_KAPPA_PER_RATIO = 0.1  # the paper's rough scale: twice the usual count gave B1608+656 a kappa_ext of 0.1


def ks_probability(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> float:
    """The chance of so large a Kolmogorov-Smirnov distance between two samples of whole counts.

    The textbook formula is far too cautious where values tie, so the samples are shuffled together.
    Shuffles that give the very same distance count half.
    """
    values, pooled = np.unique(np.concatenate([first, second]), return_counts=True)
    shuffled = rng.multivariate_hypergeometric(pooled, len(first), PERMUTATIONS)
    tallies = np.vstack([np.bincount(np.searchsorted(values, first), minlength=len(values)), shuffled])
    distance = np.abs(np.cumsum(tallies * len(second) - (pooled - tallies) * len(first), axis=1)).max(axis=1)
    return float(
        max(np.mean(distance > distance[0]) + np.mean(distance == distance[0]) / 2, 1 / PERMUTATIONS)
    )


def clustering_excess(
    density: np.ndarray, vega_magnitude: np.ndarray, inner: float, radius: float
) -> np.ndarray:
    """The extra galaxies expected around a galaxy, given their number per square arcsecond (section 4.4).

    It is density times the integral of w = A (theta / 1')^-0.8 over the ring, where
    log10 A = -1 - 0.22 (m - 19) for Vega F814W magnitudes m.
    """
    power = 2 - _CORRELATION_SLOPE
    amplitude = 10 ** (-1 - 0.22 * (vega_magnitude - 19))
    return density * amplitude * 2 * np.pi * 60**_CORRELATION_SLOPE * (radius**power - inner**power) / power


def with_error(correction: float) -> Interval:
    """A clustering correction, or a sum of them, with the paper's error, which is common to all bins."""
    return Interval(correction, correction * (1 - _CORRECTION_ERROR), correction * (1 + _CORRECTION_ERROR))


def integrate(bins: Iterable[Interval]) -> Interval:
    """The sum over bins of magnitude, with the errors in quadrature as in the paper."""
    return reduce(Interval.plus, bins)


@dataclass
class Bootstrap:
    """The mean and the median count ratio of each of many resampled sets of lenses (section 5.2)."""

    size: int
    means: np.ndarray
    medians: np.ndarray


def bootstrap(ratios: np.ndarray, size: int, rng: np.random.Generator) -> Bootstrap:
    samples = rng.choice(ratios, (10_000, size))
    return Bootstrap(size, samples.mean(axis=1), np.median(samples, axis=1))


def h0_bias(ratio: np.ndarray) -> np.ndarray:
    """The fraction by which H0 is too high if the convergence that goes with a count ratio is ignored."""
    return 1 / (1 - _KAPPA_PER_RATIO * (ratio - 1)) - 1


def mean_error(values: np.ndarray, group: np.ndarray) -> float:
    """The error of a mean, where the values of one group are not independent of each other."""
    sums = np.bincount(np.unique(group, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt(np.sum(sums**2) * len(sums) / max(len(sums) - 1, 1)) / len(values))
