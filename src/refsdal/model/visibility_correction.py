"""The determinants that conjugate gradients leave out of ln E, measured at a few points and interpolated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from refsdal.inference.ascent import Peak, central_slope
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.model.visibility_source import TOLERANCE

Measured = Mapping[str, np.ndarray]
_RIDGES = 0.5, 3.0, 20.0, 150.0


def measure(posterior: MarginalPosterior, at: Peak, rng: np.random.Generator, fine: bool) -> Measured:
    """-ln det(A H^-1) / 2 at the `point`: its `value`, `error` and `gradient`, summed over the sources.

    For each there is also its own determinant, and the number of measured modes that falls to each vertex.
    """
    found, value, variance, slope = {"point": at.center}, 0.0, 0.0, np.zeros(len(at.center))
    for number, (name, source) in enumerate(posterior.iterative.items()):
        prior, changes = posterior.changes(at.center, at.axes, name)
        log_det, error, explained = source.determinant(prior, sum(map(abs, changes), abs(prior)), rng, fine)
        value, variance = value - log_det / 2, variance + error**2 / 4
        slope += [(explained * change).sum() / 2 for change in changes]
        found |= {f"log_det_{number}": np.array(log_det), f"modes_{number}": _modes(prior, explained)}
    totals = {"value": value, "error": np.sqrt(variance), "gradient": np.linalg.solve(at.axes, slope)}
    return found | totals


def _modes(prior: sparse.csc_array, explained: sparse.csr_array) -> np.ndarray:
    """tr(H (H^-1 - A^-1)) is a sum over the mesh's edges. Each is shared by its two ends."""
    own = explained.diagonal()
    return ((prior * explained).sum(axis=1) + (own * prior.sum(axis=1) - prior @ own) / 2).clip(0)


@dataclass(frozen=True, eq=False)
class Correction:
    """A model of `measure`'s value: a power of the prior's scale at each vertex, plus a parabola in u.

    The power is that of a spectrum of W H^-1 which is a power law, and it carries most of the dependence on
    the source's variables. The parabola is in the coordinates that `peak` whitens.
    """

    posterior: MarginalPosterior
    peak: Peak
    laws: list[tuple[np.ndarray, np.ndarray, float]]  # each source's scales, shares of its value, and power
    constant: float = 0.0
    slope: np.ndarray | float = 0.0
    curvature: np.ndarray | float = 0.0
    error: float = 0.0
    scatter: float = 0.0  # the part of the error that varies across the posterior

    def __call__(self, u: np.ndarray) -> float:
        z = self.peak.standardised(u)
        total = self.constant + z @ (self.slope + np.dot(self.curvature, z) / 2)
        for name, (scales, shares, power) in zip(self.posterior.iterative, self.laws, strict=True):
            total += shares @ (self.posterior.scales(u, name) / scales) ** power
        return float(total)

    @classmethod
    def through(cls, posterior: MarginalPosterior, peak: Peak, measured: Sequence[Measured]) -> Correction:
        """The shape is fitted to the gradients alone, since the values' errors are independent and larger."""
        first, laws = measured[0], []
        for number, name in enumerate(posterior.iterative):
            log_det, modes = first[f"log_det_{number}"], first[f"modes_{number}"]
            scales = posterior.scales(first["point"], name)
            laws.append((scales, -log_det / 2 * modes / modes.sum(), float(2 * modes.sum() / log_det)))
        model = cls(posterior, peak, laws)
        places = peak.standardised(np.array([each["point"] for each in measured]))
        slopes = np.array(
            [
                peak.axes @ each["gradient"] - central_slope(model, each["point"], peak.axes)
                for each in measured
            ]
        )
        ridge, missed = _cross_validated(places, slopes) if len(measured) > 1 else (1.0, np.inf)
        slope, curvature = _parabola(places, slopes, ridge)
        model = replace(model, slope=slope, curvature=curvature, scatter=missed / np.sqrt(len(measured)))
        weights = np.array([1 / (each["error"] ** 2 + 1e-6) for each in measured])
        constant = np.average([each["value"] - model(each["point"]) for each in measured], weights=weights)
        error = np.linalg.norm([weights.sum() ** -0.5, model.scatter, TOLERANCE])
        return replace(model, constant=constant, error=float(error))


def _parabola(places: np.ndarray, slopes: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """g and a symmetric C for which slopes = g + places C, by least squares with `ridge` on C."""
    spread = places - places.mean(axis=0)
    pull = spread.T @ slopes
    curvature = linalg.solve_continuous_lyapunov(spread.T @ spread + ridge * np.eye(len(pull)), pull + pull.T)
    return np.mean(slopes - places @ curvature, axis=0), curvature


def _cross_validated(places: np.ndarray, slopes: np.ndarray) -> tuple[float, float]:
    """The best ridge, and the rms length by which it misses a slope that is left out.

    A mesh that barely resolves its source makes the slopes rough, and then they must be averaged.
    """

    def missed(ridge: float) -> float:
        fits = [
            _parabola(np.delete(places, n, 0), np.delete(slopes, n, 0), ridge) for n in range(len(places))
        ]
        guesses = [slope + place @ curvature for place, (slope, curvature) in zip(places, fits, strict=True)]
        return float(np.sqrt(np.sum((slopes - guesses) ** 2) / len(places)))

    return min(((ridge, missed(ridge)) for ridge in _RIDGES), key=lambda pair: pair[1])
