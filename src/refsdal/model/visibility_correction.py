"""What the preconditioner's determinant leaves out of ln E, measured at a few points and interpolated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refsdal.inference.ascent import Peak
from refsdal.inference.importance import standardised
from refsdal.inference.iterative import LogDeterminant
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.model.visibility_source import IterativeSource

_REACH = 2.0  # times the range over which a curve was measured; beyond that it is level


@dataclass(eq=False)
class Shortfall:
    """The true ln E less that of the preconditioner, for points near `center`. Every call is costly."""

    posterior: MarginalPosterior
    center: np.ndarray
    seed: int = 0

    @cached_property
    def _determinants(self) -> dict[str, LogDeterminant]:
        return {
            name: LogDeterminant(source.weight, self.posterior.prior(self.center, name), seed=self.seed + n)
            for n, (name, source) in enumerate(self.posterior.sources.items())
            if isinstance(source, IterativeSource)
        }

    def __call__(self, u: np.ndarray) -> dict[str, float]:
        """`error` is that of the probes, and is nearly the same offset at every point."""
        value, variance = 0.0, 0.0
        for name, determinant in self._determinants.items():
            true = determinant(self.posterior.prior(u, name))
            value += (self.posterior.fit(u, name).log_det - true.value) / 2
            variance += true.error**2 / 4
        return {"value": value, "error": variance**0.5}


@dataclass(frozen=True, eq=False)
class Correction:
    """A polynomial in each of the sources' variables, plus a plane across the posterior `peak`.

    `scatter` is the rms by which the measured shortfalls leave it.
    """

    curves: list[np.polynomial.Polynomial]
    peak: Peak | None = None
    plane: np.ndarray | None = None
    scatter: float = 0.0

    def __call__(self, u: np.ndarray) -> float:
        total = 0.0
        for curve, at in zip(self.curves, u[-len(self.curves) :], strict=True):
            offset, scale = curve.mapparms()
            total += np.polynomial.polynomial.polyval(
                np.clip(offset + scale * at, -_REACH, _REACH), curve.coef
            )
        if self.peak is not None:
            total += np.r_[1, standardised(self.peak, u)] @ self.plane
        return float(total)

    def through(self, peak: Peak, points: np.ndarray, shortfalls: np.ndarray) -> "Correction":
        """With the plane fitted to more points than it has terms."""
        left = shortfalls - [Correction(self.curves)(point) for point in points]
        design = np.column_stack([np.ones(len(points)), standardised(peak, points)])
        plane, squares = np.linalg.lstsq(design, left)[:2]
        return Correction(self.curves, peak, plane, float(np.sqrt(squares[0] / (len(points) - len(plane)))))
