"""P(kappa_ext | counts, shear), from the simulated sight lines that resemble the observed one."""

from dataclasses import dataclass

import numpy as np

from refsdal.counts.kappa_samples import KappaPrior, percentiles
from refsdal.counts.observed import BeyondSimulation, ObservedCounts
from refsdal.counts.sight_lines import LightCone, SightLines, SightLineTable

ENOUGH, FEWEST = 300, 30  # independent matches: at which to stop looking, and below which to refuse
_TOLERANCES = (0.1, 0.2, 0.3)  # of the scatter among random sight lines
_REACH = 4.0  # no sight line counts from beyond this many tolerances

# The model's error on the median, as fractions of the median's distance from that of random sight lines
# and of the half-width. benchmarks/counts_systematic.py measures what these must cover.
SHIFT_ERROR, WIDTH_ERROR = 0.2, 0.2


@dataclass
class _Match:
    rows: np.ndarray
    weights: np.ndarray  # their sum is 1
    independent: float


def match_sight_lines(
    seen: ObservedCounts, simulation: LightCone | SightLineTable | None = None
) -> KappaPrior:
    """The prior on kappa_ext. The light cone grows until enough sight lines match, or to its limit."""
    for lines in (simulation or LightCone()).sight_lines(seen):
        for tolerance in _TOLERANCES:
            match = _weigh(lines, seen, tolerance)
            if match.independent >= ENOUGH:
                return _prior(lines, match)
    if match.independent >= FEWEST:
        return _prior(lines, match)
    wanted = ", ".join(f"{measure} = {ratio:.3g}" for measure, (ratio, _) in seen.ratios.items())
    raise BeyondSimulation(
        f"too few simulated sight lines match {wanted}{' and the shear' if seen.shear else ''}: "
        f"{match.independent:.0f} independent ones among {len(lines.kappa):,}, and {FEWEST} are needed; "
        "match fewer quantities, give a larger table of sight lines, or put the cluster in the lens model"
    )


def _weigh(lines: SightLines, seen: ObservedCounts, tolerance: float) -> _Match:
    """Gaussian weights in the square roots of the ratios and the shear, where the scatter is nearly even.

    The covariance is K = T + E: the tolerance, shaped like the scatter among sight lines, and the
    measurement errors. Only E should pull the matches towards the commoner values. The pull of T is undone
    by moving the kernel's centre c until c = observed + T K^-1 (c - mean of the matches).
    """
    observed, errors = np.array([*seen.ratios.values(), *([seen.shear] if seen.shear else [])]).T
    features = np.sqrt(np.column_stack([lines.ratios, lines.shear])[:, : len(observed)])
    target = np.sqrt(observed)
    slack = tolerance**2 * np.atleast_2d(np.cov(features[:: 1 + len(features) // 100_000].T))
    slack += 1e-6 * np.eye(len(target))  # twin measures would make it singular
    covariance = (
        slack + np.diag((np.sqrt(observed + errors) - np.sqrt(np.maximum(observed - errors, 0))) / 2) ** 2
    )
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    offsets = (features - target) @ whiten.T
    single_image = (1 - lines.kappa) > lines.shear  # otherwise the sight line is a strong lens itself
    rows = np.flatnonzero((np.einsum("ij,ij->i", offsets, offsets) < _REACH**2) & single_image)
    if not len(rows):
        return _Match(rows, np.zeros(0), 0.0)
    offsets, share, center = offsets[rows], whiten @ slack @ whiten.T, np.zeros(len(target))
    for _ in range(20):
        exponent = offsets @ center - np.einsum("ij,ij->i", offsets, offsets) / 2
        weights = np.exp(exponent - exponent.max())
        weights /= weights.sum()
        center, earlier = share @ (center - weights @ offsets), center
    if (
        np.linalg.norm(center - earlier) > 0.5
    ):  # no weighting reaches the observation: it lies beyond them all
        return _Match(rows, weights, 0.0)
    return _Match(rows, weights, 1 / np.sum(np.bincount(lines.group[rows], weights) ** 2))


def _prior(lines: SightLines, match: _Match) -> KappaPrior:
    kappa = lines.kappa[match.rows].astype(float)
    lower, median, upper = percentiles(kappa, match.weights)
    # The median's sampling error, with each group of neighbouring sight lines as one draw.
    imbalance = np.bincount(lines.group[match.rows], match.weights * np.sign(kappa - median) / 2)
    spread = float(np.linalg.norm(imbalance))
    sampling = np.ptp(percentiles(kappa, match.weights, (0.5 - spread, 0.5 + spread))) / 2
    model = np.hypot(SHIFT_ERROR * (median - np.median(lines.kappa)), WIDTH_ERROR * (upper - lower) / 2)
    scatter = float(np.std(lines.ratios[:, 0]))
    return KappaPrior(kappa, match.weights, float(np.hypot(model, sampling)), match.independent, scatter)
