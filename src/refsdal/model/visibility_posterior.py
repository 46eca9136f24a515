"""The posterior of the lens on visibilities, with every source integrated out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from jax import Array
from scipy import linalg, sparse

from refsdal.inference.compiling import compiled
from refsdal.inference.layout import Layout
from refsdal.inference.threads import in_parallel
from refsdal.light.delaunay import envelope, gradient_precision
from refsdal.model.visibility_source import IterativeSource, MeshSource, SourceFit

STRENGTH_WIDTH = 5.0  # of the Gaussian prior on ln(strength), about the weight of one pixel
_CHUNK = 2048  # rays in one call, so that every mask shares the compiled code
_STEP = 1e-4  # of an axis, for derivatives of H

# From the lens's variables, a data set's name and its places, to the source plane. Places are x + i y.
Tracer = Callable[[np.ndarray, str, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class ModelTracer:
    """The rays of a declared model. `origins` holds the model's origin as a place in each data set."""

    layout: Layout
    origins: Mapping[str, complex]

    def __call__(self, u: np.ndarray, name: str, places: np.ndarray) -> np.ndarray:
        chunks = np.resize(places - self.origins[name], (-(-len(places) // _CHUNK), _CHUNK))
        traced = [_trace(self.layout, u, name, chunk.real, chunk.imag) for chunk in chunks]
        x, y = np.concatenate([np.asarray(pair) for pair in traced], axis=1)
        return (x + 1j * y)[: len(places)]


def _traced(layout: Layout, u: Array, name: str, x: Array, y: Array) -> tuple[Array, Array]:
    model = layout.bind(u)
    if name in model.data and (offset := model.data[name].offset) is not None:
        x, y = x - offset.xy[0], y - offset.xy[1]
    return model.tracer().trace(x, y)


_trace = compiled(_traced, static_argnums=2)


@dataclass(frozen=True, eq=False)
class MarginalPosterior:
    """A point u holds standard normal variables: the lens's, each source's width if the sources are
    `concentrated`, and each source's strength.

    `weights` holds the middle of each strength's prior, in (Jy per pixel)^-2. `correction` is added to ln E.
    """

    tracer: Tracer
    sources: Mapping[str, MeshSource]
    weights: Mapping[str, float]
    concentrated: bool = False
    correction: Callable[[np.ndarray], float] = lambda u: 0.0

    @property
    def exact(self) -> bool:
        return not any(isinstance(source, IterativeSource) for source in self.sources.values())

    @property
    def source_variables(self) -> int:
        return len(self.sources) * (1 + self.concentrated)

    def strength(self, u: np.ndarray, name: str) -> float:
        return self.weights[name] * np.exp(STRENGTH_WIDTH * u[self._place(name)])

    def width(self, u: np.ndarray, name: str) -> float:
        """Of the envelope. Its logarithm has a standard normal prior."""
        return np.exp(u[self._place(name) - len(self.sources)])

    def _place(self, name: str) -> int:
        return list(self.sources).index(name) - len(self.sources)

    def rays(self, u: np.ndarray, name: str) -> np.ndarray:
        return self.tracer(u[: -self.source_variables], name, self.sources[name].places)

    def prior(self, u: np.ndarray, name: str) -> sparse.csc_array:
        rays = self.rays(u, name)
        scales = envelope(rays, self.sources[name].shares, self.width(u, name)) if self.concentrated else None
        return self.strength(u, name) * gradient_precision(rays.real, rays.imag, scales)

    def fit(self, u: np.ndarray, name: str, anchor: bool = False) -> SourceFit:
        return self.sources[name].fit(self.prior(u, name), anchor)

    def anchor(self, u: np.ndarray) -> None:
        """Prepare for points near this one."""
        for name in self.sources if not self.exact else ():
            self.fit(u, name, anchor=True)

    def log_evidence(self, u: np.ndarray) -> float:
        """ln E(lens, strengths), less `log_constant`. It is -inf for a lens whose rays make no mesh."""
        try:
            with np.errstate(all="ignore"):
                total = sum(self.fit(u, name).log_evidence for name in self.sources)
        except (ValueError, RuntimeError, linalg.LinAlgError):
            return -np.inf
        return total + self.correction(u) if np.isfinite(total) else -np.inf

    @property
    def log_constant(self) -> float:
        """ln E of an empty sky."""
        totals = [source.reduction.totals for source in self.sources.values()]
        return -sum(each.chi2_constant + each.log_det_noise for each in totals) / 2

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """ln (E x prior) for rows of points, less `log_constant`. A dense factor has its own threads."""
        found = list(map(self.log_evidence, points)) if self.exact else in_parallel(self.log_evidence, points)
        return np.array(found) - np.sum(points**2 + np.log(2 * np.pi), axis=1) / 2

    def information(self, u: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """The approximate curvature of -`log_density` along the rows of `axes`. It is positive definite."""
        total = np.zeros((len(axes), len(axes)))
        for name, source in self.sources.items():
            prior = self.prior(u, name)
            values = source.fit(prior, anchor=True).values
            pulls = [(self.prior(u + _STEP * axis, name) - prior) @ values / _STEP for axis in axes]
            total += source.information(prior, np.array(pulls))
        sizes, vectors = np.linalg.eigh(total)
        return vectors * np.abs(sizes) @ vectors.T + axes @ axes.T
