"""The posterior of the lens on visibilities, with every source integrated out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from jax import Array
from scipy import sparse

from refsdal.inference.ascent import central_slope
from refsdal.inference.compiling import compiled
from refsdal.inference.iterative import BATCH
from refsdal.inference.layout import Layout
from refsdal.inference.rows import padded
from refsdal.inference.threads import in_parallel
from refsdal.light.delaunay import envelope, gradient_precision
from refsdal.model.visibility_source import IterativeSource, MeshSource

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
        chunks = padded(places - self.origins[name], _CHUNK)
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

    `weights` holds the middle of each strength's prior, in (Jy per pixel)^-2. `correction` is added to ln E,
    and must supply the determinants of the `iterative` sources.
    """

    tracer: Tracer
    sources: Mapping[str, MeshSource]
    weights: Mapping[str, float]
    concentrated: bool = False
    correction: Callable[[np.ndarray], float] = lambda u: 0.0

    @property
    def iterative(self) -> dict[str, IterativeSource]:
        return {name: source for name, source in self.sources.items() if isinstance(source, IterativeSource)}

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

    def _scales(self, u: np.ndarray, name: str, rays: np.ndarray) -> np.ndarray:
        """The gradient that the prior expects at each vertex."""
        shares = self.sources[name].shares
        shape = envelope(rays, shares, self.width(u, name)) if self.concentrated else np.ones(len(rays))
        return shape / np.sqrt(self.strength(u, name))

    def scales(self, u: np.ndarray, name: str) -> np.ndarray:
        return self._scales(u, name, self.rays(u, name))

    def prior(self, u: np.ndarray, name: str) -> sparse.csc_array:
        rays = self.rays(u, name)
        return gradient_precision(rays.real, rays.imag, self._scales(u, name, rays))

    def changes(self, u: np.ndarray, axes: np.ndarray, name: str) -> tuple[sparse.csc_array, list]:
        """H, and its derivatives along the rows of `axes`."""
        prior, *moved = in_parallel(lambda point: self.prior(point, name), [u, *u + _STEP * axes])
        return prior, [(each - prior) / _STEP for each in moved]

    def anchor(self, u: np.ndarray) -> None:
        """Prepare for points near this one."""
        for name, source in self.iterative.items():
            source.anchor(self.prior(u, name))

    def _priors(self, u: np.ndarray) -> list[sparse.csc_array] | None:
        try:
            with np.errstate(all="ignore"):
                priors = [self.prior(u, name) for name in self.sources]
        except ValueError, RuntimeError:
            return None
        return priors if all(np.isfinite(prior.data).all() for prior in priors) else None

    def log_evidence(self, points: np.ndarray) -> np.ndarray:
        """ln E(lens, strengths) for rows of points, less `log_constant`. -inf if the rays make no mesh."""
        found = np.full(len(points), np.nan)
        for first in range(0, len(points), BATCH):
            priors = dict(enumerate(in_parallel(self._priors, points[first : first + BATCH]), first))
            if good := [n for n, each in priors.items() if each is not None]:
                found[good] = [self.correction(points[n]) for n in good]
                for source, own in zip(
                    self.sources.values(), zip(*map(priors.get, good), strict=True), strict=True
                ):
                    found[good] += source.log_evidences(own)
        return np.where(np.isfinite(found), found, -np.inf)

    @property
    def log_constant(self) -> float:
        """ln E of an empty sky."""
        totals = [source.reduction.totals for source in self.sources.values()]
        return -sum(each.chi2_constant + each.log_det_noise for each in totals) / 2

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """ln (E x prior) for rows of points, less `log_constant`."""
        return self.log_evidence(points) - np.sum(points**2 + np.log(2 * np.pi), axis=1) / 2

    def information(self, u: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """The approximate curvature of -`log_density` along the rows of `axes`. It is positive definite."""
        total = np.zeros((len(axes), len(axes)))
        for name, source in self.sources.items():
            prior, changes = self.changes(u, axes, name)
            values = source.values(prior)
            total += source.information(prior, np.array([change @ values for change in changes]))
        sizes, vectors = np.linalg.eigh(total)
        return vectors * np.abs(sizes) @ vectors.T + axes @ axes.T

    def slope(self, u: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Of `log_density` along the rows of `axes`. That of a dense source is taken across one of them."""
        total = central_slope(self.correction, u, axes) - axes @ u
        for name, source in self.sources.items():
            if name in self.iterative:
                prior, changes = self.changes(u, axes, name)
                values = source.values(prior)
                total -= [values @ (change @ values) / 2 for change in changes]
            else:
                ends = source.log_evidences([self.prior(point, name) for point in [*u + axes, *u - axes]])
                total += np.subtract(*ends.reshape(2, -1)) / 2
        return total
