"""Models of the same data: their ranking by evidence, and how their lenses differ (Powell et al. 2022)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.imaging.grid import PixelGrid
from refsdal.imaging.pixels import peak_of
from refsdal.lensing.images import find_images
from refsdal.model.declaration import Model
from refsdal.workflows.draws import mass_draws, places
from refsdal.workflows.result import Result
from refsdal.workflows.simulate import listed_images
from refsdal.workflows.truth import first_center

DECISIVE = 3.0  # in ln evidence: odds of 20 to 1
DRAWS = 200
MAP_SIDE = 64  # even, so that no pixel falls on a lens at the origin
_RING = np.exp(2j * np.pi * np.arange(128) / 128)


class Value(NamedTuple):
    value: float
    error: float

    @classmethod
    def of(cls, draws: np.ndarray) -> Value:
        lower, median, upper = np.percentile(draws, [16, 50, 84]).tolist()
        return cls(median, (upper - lower) / 2)


@dataclass(frozen=True)
class Difference:
    """One model's lens beside the reference's. Errors are this model's own; the two share their noise."""

    einstein_radius: Value
    kappa_e: Value  # the mean convergence on the circle of that radius
    h0_shift: Value  # (1 - kappa_e) / (1 - the reference's) - 1
    magnifications: dict[str, Value]
    flux_ratios: dict[str, Value]  # to the reference's most magnified image
    convergence: np.ndarray  # the posterior mean over the reference's, less 1


@dataclass(frozen=True)
class Comparison:
    """`results` are in order of rank, if ranked. The first with a `Difference` is the reference for those."""

    results: dict[str, Result]
    ranked: bool
    log_bayes: dict[str, Value]  # ln evidence, less the best model's
    differences: dict[str, Difference]
    places: dict[str, tuple[float, float]]  # where magnifications were taken
    grid: PixelGrid | None  # of the convergence maps

    def verdict(self, name: str) -> str:
        """What the ranking says of one run, in words."""
        if not self.results[name].converged:
            return "FAILED its checks"
        if (gap := self.log_bayes.get(name)) is None:
            return "has no evidence"
        if name == next(iter(self.log_bayes)):
            return "best" if len(self.log_bayes) > 1 else "the only one ranked"
        return "disfavoured" if -gap.value > DECISIVE + 2 * gap.error else "not ruled out"


def overlay(results: Mapping[str, Result]) -> Comparison:
    return Comparison(dict(results), False, {}, {}, {}, None)


def compare(results: Mapping[str, Result]) -> Comparison:
    """Fits of the same data. One that failed, or that has no evidence, goes last and is not ranked."""
    evidence = {name: one.log_evidence for name, one in results.items() if one.converged and one.log_evidence}
    order = sorted(evidence, key=lambda name: -evidence[name][0])
    log_bayes = {
        name: Value(
            evidence[name][0] - evidence[best][0], float(np.hypot(evidence[name][1], evidence[best][1]))
        )
        for best in order[:1]
        for name in order[1:]
    }
    order += sorted(
        (name for name in results if name not in order), key=lambda name: not results[name].converged
    )
    ordered = {name: results[name] for name in order}
    log_bayes = {order[0]: Value(0.0, 0.0)} | log_bayes if evidence else {}
    return Comparison(ordered, True, log_bayes, *_differences(ordered))


def _einstein_radius(model: Model) -> Array:
    return model.tracer().einstein_radius(first_center(model.lens, "mass").xy, 1.0)


@jax.jit
def _measure(models: Model, x: Array, y: Array, points: Array) -> tuple[Array, ...]:
    """For each draw: the Einstein radius, the convergence there and on a map, and the magnifications."""

    def one(model: Model) -> tuple[Array, ...]:
        lens, (x0, y0) = model.tracer(), first_center(model.lens, "mass").xy
        radius = _einstein_radius(model)
        ring = lens.convergence(x0 + radius * _RING.real, y0 + radius * _RING.imag)
        return radius, jnp.mean(ring), lens.convergence(x, y), lens.magnification(*points.T)

    return jax.lax.map(one, models)


def _probes(result: Result, models: Model) -> dict[str, tuple[float, float]]:
    """The quasar's images, or else those of the source's brightest point."""
    sources = [image.sources["source"] for image in result.images.values() if "source" in image.sources]
    maps = [(one.grid, one.brightness) for one in sources]
    maps += [(radio.source_grid, radio.source) for radio in result.radio.values()]
    if (quasar := places(result, "quasar.images.")) or not maps:
        return quasar
    brightest = maps[0][0].to_sky(*peak_of(np.nan_to_num(maps[0][1])))
    images = find_images(jax.tree.map(np.median, models).tracer(), *brightest)
    return {label: (float(images.x[n]), float(images.y[n])) for label, n in listed_images(images).items()}


def _origin(result: Result, reference: Result) -> np.ndarray:
    """The reference's origin in another fit's (x, y), from a pixel that both have fitted."""
    if result.radio and not result.images:  # Their positions count from one phase centre.
        return np.subtract(reference.model.lens.position.xy, result.model.lens.position.xy)
    firsts = [
        image.grid.to_sky(*np.argwhere(image.fitted)[0][::-1])
        for fit in (result, reference)
        for image in list(fit.images.values())[:1]
    ]
    return np.subtract(firsts[0], firsts[1]) if firsts else np.zeros(2)


def _differences(results: Mapping[str, Result]) -> tuple[dict[str, Difference], dict, PixelGrid | None]:
    models = {name: held for name, one in results.items() if (held := mass_draws(one, DRAWS)) is not None}
    first = next(iter(models), None)
    if first is None or len(models) < 2:
        return {}, {}, None
    reference = results[first]
    size = float(jax.jit(_einstein_radius)(jax.tree.map(np.median, models[first])))
    grid = PixelGrid.from_scale((MAP_SIDE,) * 2, 3.6 * size / MAP_SIDE)
    probes, (x, y) = _probes(reference, models[first]), grid.coordinates()
    points, measured = np.reshape(list(probes.values()), (-1, 2)), {}
    for name, held in models.items():
        shift = _origin(results[name], reference)
        measured[name] = jax.device_get(_measure(held, x + shift[0], y + shift[1], points + shift))
    _, kappa_reference, map_reference, mu_reference = measured[first]
    brightest = np.argsort(np.median(np.abs(mu_reference), axis=0))[-1:]
    differences = {
        name: Difference(
            einstein_radius=Value.of(radius),
            kappa_e=Value.of(kappa_e),
            h0_shift=Value.of((1 - kappa_e) / (1 - np.median(kappa_reference)) - 1),
            magnifications=dict(zip(probes, map(Value.of, mu.T), strict=True)),
            flux_ratios=dict(zip(probes, map(Value.of, np.abs(mu / mu[:, brightest]).T), strict=True)),
            convergence=maps.mean(axis=0) / map_reference.mean(axis=0) - 1,
        )
        for name, (radius, kappa_e, maps, mu) in measured.items()
    }
    return differences, probes, grid
