"""Plain and weighted counts, defined once for real fields and simulated ones."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from refsdal.errors import InputError

WEIGHTS = ("count", "inv_r", "z", "z_over_r")
RADIUS_FLOOR = 10.0  # arcsec: nearer galaxies weigh as if they were this far
Statistic = Literal["mean", "median"]


@dataclass(frozen=True)
class Measure:
    """A weight summed over an aperture: 1, 1/r, z_s z - z^2, or that over r. Written "inv_r@45"."""

    weight: str
    radius: float  # arcsec

    @classmethod
    def parse(cls, text: str, default_radius: float) -> Self:
        weight, _, radius = text.partition("@")
        try:
            measure = cls(weight.strip().lower(), float(radius or default_radius))
            if measure.weight in WEIGHTS and 0 < measure.radius < np.inf:
                return measure
        except ValueError:
            pass
        raise InputError(
            f"'{text}' is no count; write WEIGHT or WEIGHT@ARCSEC, with one of {', '.join(WEIGHTS)}"
        )

    def __str__(self) -> str:
        return f"{self.weight}@{self.radius:g}"

    @property
    def needs_redshifts(self) -> bool:
        return self.weight.startswith("z")

    def radial_weight(self, r: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(r, RADIUS_FLOOR) if self.weight.endswith("_r") else np.ones(len(r))


@dataclass(frozen=True)
class Counting:
    """How galaxies are counted.

    With the statistic "mean", a weighted count is the sum of the weights, and a ratio is to the controls'
    mean. With "median", as in H0LiCOW, it is the count times the median weight, and a ratio is to the
    controls' median.
    """

    inner_radius: float = 2.5  # arcsec: nearer galaxies belong in the lens model
    statistic: Statistic = "mean"
    z_limit: float | None = None  # the source's redshift, where only galaxies in front of it count

    def totals(
        self, measure: Measure, size: int, aperture: np.ndarray, r: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        """The measure in each of `size` apertures, from every pair's aperture, separation and redshift."""
        kept = (r > self.inner_radius) & (r <= measure.radius)
        if self.z_limit is not None:
            kept &= z <= self.z_limit
        aperture = aperture[kept]
        counts = np.bincount(aperture, minlength=size)
        if measure.weight == "count" or not len(aperture):
            return counts.astype(float)
        weights = measure.radial_weight(r[kept])
        if measure.needs_redshifts:
            weights *= z[kept] * (self.z_limit - z[kept])
        if self.statistic == "mean":
            return np.bincount(aperture, weights, size)
        return counts * _medians(aperture, weights, counts)

    def typical(self, values: np.ndarray) -> np.ndarray:
        """What the ratios are relative to, over the first axis."""
        return np.mean(values, axis=0) if self.statistic == "mean" else np.median(values, axis=0)


def _medians(group: np.ndarray, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The median of non-negative values in each group, by one sort of group + scaled value."""
    scale = 2 * values.max() + 1e-30
    ordered = np.sort(group + values / scale)
    first = np.cumsum(counts) - counts
    middle = np.clip([first + (counts - 1) // 2, first + counts // 2], 0, len(ordered) - 1)
    return (ordered[middle] % 1).mean(axis=0) * scale
