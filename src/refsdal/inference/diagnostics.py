"""Summaries of chains, and the test of their convergence."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

MAX_R_HAT = 1.01
MIN_ESS = 400


@dataclass(frozen=True)
class Estimate:
    """The median, the 16th and 84th percentiles, and the rank-normalised bulk ESS and split R-hat."""

    median: float
    lower: float
    upper: float
    ess: float
    r_hat: float

    @property
    def sigma(self) -> float:
        return (self.upper - self.lower) / 2

    @property
    def converged(self) -> bool:
        return self.r_hat <= MAX_R_HAT and self.ess >= MIN_ESS


def estimates(
    draws: Mapping[str, np.ndarray], mixing: Mapping[str, np.ndarray] | None = None
) -> dict[str, Estimate]:
    """Summarise (chain, draw) arrays. The diagnostics are those of `mixing` where that is given."""
    chains = np.stack([(mixing or draws)[name] for name in draws])
    with np.errstate(all="ignore"):
        ess, r_hat = array_stats.ess(chains, method="bulk"), array_stats.rhat(chains, method="rank")
    percentiles = np.percentile(np.stack(list(draws.values())), [50, 16, 84], axis=(1, 2))
    rows = np.column_stack([*percentiles, np.nan_to_num(ess), np.nan_to_num(r_hat, nan=99.0, posinf=99.0)])
    return {name: Estimate(*row) for name, row in zip(draws, rows.tolist(), strict=True)}
