"""The external convergence of matched sight lines, and the file that is made of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d


def percentiles(
    values: np.ndarray, weights: np.ndarray, levels: Sequence[float] = (0.16, 0.5, 0.84)
) -> np.ndarray:
    return np.quantile(values, np.clip(levels, 0, 1), weights=weights, method="inverted_cdf")


@dataclass
class KappaPrior:
    """Weighted samples of kappa_ext, and the systematic error on their median."""

    samples: np.ndarray
    weights: np.ndarray
    systematic: float
    independent: float  # the effective number of independent sight lines
    count_scatter: float  # of the first ratio among all the simulated sight lines

    def summary(self) -> dict[str, float]:
        """The 16th, 50th and 84th percentiles, which leave out the systematic error, and that error."""
        lower, median, upper = map(float, percentiles(self.samples, self.weights))
        return {
            "median": median,
            "lower": lower,
            "upper": upper,
            "systematic": self.systematic,
            "independent_sight_lines": round(self.independent),
        }

    def histogram(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Bin edges, the weights blurred by the systematic error, and the weights without it."""
        low, high = percentiles(self.samples, self.weights, (1e-5, 1 - 1e-5))
        step = max(self.systematic / 5, (high - low) / 4000, 1e-5)
        edges = np.arange(low - 25 * step, min(high + 25 * step, 0.99), step)
        plain = np.histogram(self.samples, edges, weights=self.weights)[0]
        return edges, gaussian_filter1d(plain, max(self.systematic / step, 1e-3), mode="constant"), plain

    def csv(self) -> str:
        """The text of the file that a fit reads. Its `weight` includes the systematic error."""
        edges, blurred, plain = self.histogram()
        rows = zip(edges[:-1], edges[1:], blurred, plain, strict=True)
        return "kappa_low,kappa_high,weight,weight_without_systematic\n" + "".join(
            f"{low:.7f},{high:.7f},{weight:.5e},{bare:.5e}\n" for low, high, weight, bare in rows
        )
