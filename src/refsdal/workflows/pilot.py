"""A fit on its way to the mode, and the moves that take it there. Each move returns a new pilot."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from scipy import ndimage

from refsdal.imaging.correlation import REACH, Whitener
from refsdal.imaging.psf import ShapedPsf
from refsdal.inference import dense
from refsdal.inference.compiling import compiled
from refsdal.inference.field import Field
from refsdal.inference.linear import LinearModel
from refsdal.inference.optimize import descend
from refsdal.inference.target import Target
from refsdal.inference.threads import in_parallel
from refsdal.light.regularization import source_prior
from refsdal.model.image_term import ImageTerm
from refsdal.model.posterior import Posterior
from refsdal.model.term import SCALARS, Term
from refsdal.workflows.assembly import pixelated
from refsdal.workflows.completion import Problem
from refsdal.workflows.journal import Journal
from refsdal.workflows.model_error import excess_variance

_SPREAD_DRAWS = 10
_CORE, _WIDEST_CORE = 1.5, 0.3  # FWHM; Einstein radii
_STEEPEST_HOST = 2.5  # its light within a core of the quasar's images, over its brightest beyond


@compiled
def _views(posterior: Posterior, x: Array) -> dict[str, dict[str, Any]]:
    model, blocks = posterior.bind(x)
    return {
        term.name: {
            "parts": term.parts(model, blocks),
            "light": term.lensed_light(model, blocks),
            "stencils": {name: term.stencil(model, name) for name in term.grids},
            "landings": {
                name: term.landing(model, galaxy)
                for name, galaxy in model.named_galaxies()
                if model.is_lensed(galaxy)
            },
        }
        for term in posterior.terms.values()
        if isinstance(term, ImageTerm)
    }


@compiled
def _fitted_psfs(posterior: Posterior, x: Array) -> dict[str, ShapedPsf]:
    (model, blocks), terms = posterior.bind(x), posterior.terms.values()
    return {t.name: t.shaped_psf(model, blocks) for t in terms if isinstance(t, ImageTerm) and t.psf.levels}


@dataclass(frozen=True, eq=False)
class Pilot:
    """The entries of x that `fields` cover are free. `excess` is each image's added variance."""

    problem: Problem
    posterior: Posterior
    x: np.ndarray
    fields: dict[str, Field] = field(default_factory=dict)
    excess: dict[str, np.ndarray] = field(default_factory=dict)
    keeps_blurs: bool = False

    @property
    def sources(self) -> list[str]:
        """The fields that hold pixelated sources."""
        blocks = (term.block(name) for term in map(self.term, self.problem.frames) for name in term.grids)
        return [block for block in blocks if block in self.fields]

    @cached_property
    def target(self) -> Target:
        """The sources come first, and the nonlinear parameters last."""
        fields, sources = self.fields, self.sources
        names = sorted(
            fields, key=lambda name: (name not in sources, not fields[name].tuned, fields[name].index[0])
        )
        return Target(self.posterior, {name: fields[name] for name in names}, self.x)

    @cached_property
    def views(self) -> dict[str, dict[str, Any]]:
        """For each image, its model's parts, and where its rays land with what light."""
        return jax.device_get(_views(self.posterior, self.x))

    @property
    def fitted_psfs(self) -> dict[str, ShapedPsf]:
        return _fitted_psfs(self.posterior, self.x)

    def renewed(self) -> Self:
        """With the present PSFs blurring the light.

        Were the blur to follow them, the mode would lie at too sharp a PSF, which lets the source be smoother
        (Levin et al. 2009).
        """
        pilot = self
        for name, psf in ({} if self.keeps_blurs else self.fitted_psfs).items():
            term = self.term(name)
            pilot = pilot.with_term(f"data.{name}", replace(term, blur=term.canvas.blur(psf)))
        return pilot

    def keeping_blurs(self) -> Self:
        return replace(self.renewed(), keeps_blurs=True)

    def term(self, name: str) -> ImageTerm:
        return self.posterior.terms[f"data.{name}"]  # type: ignore[return-value]

    def residual(self, name: str) -> np.ndarray:
        return self.problem.frames[name].image.pixels - sum(self.views[name]["parts"].values())

    def noise(self, name: str) -> np.ndarray:
        """The data's own sigma. The model sets the photon noise, since noisy pixels would bias it."""
        parts = self.views[name]["parts"]
        return np.sqrt(self.problem.frames[name].image.variance(np.asarray(sum(parts.values()))))

    def chi2(self, name: str) -> float:
        """The mean squared residual against the data's own noise."""
        return float(
            np.mean((self.residual(name) / self.noise(name))[self.problem.frames[name].image.usable] ** 2)
        )

    def with_term(self, key: str, term: Term) -> Self:
        return replace(self, posterior=Posterior(self.posterior.layout, {**self.posterior.terms, key: term}))

    def with_values(self, block: str, values: np.ndarray) -> Self:
        x = self.x.copy()
        x[self.posterior.spans[block]] = values
        return replace(self, x=x)

    def with_field(self, name: str, block: str, prior: Field) -> Self:
        return replace(self, fields=self.fields | {name: prior.shifted(self.posterior.spans[block].start)})

    def matching(self, pattern: str) -> np.ndarray:
        """The places, among the declared parameters, of those whose names match."""
        return np.flatnonzero([bool(re.search(pattern, name)) for name in self.posterior.layout.free_names])

    def freeing(self, pattern: str) -> Self:
        """With those declared parameters free whose names match."""
        index = self.matching(pattern)
        rest = replace(self, fields={name: prior for name, prior in self.fields.items() if name != SCALARS})
        return rest.with_field(SCALARS, SCALARS, Field.independent(index)) if len(index) else rest

    def with_noise(self, name: str, sigma: np.ndarray, excess: np.ndarray) -> Self:
        frame = self.problem.frames[name]
        # Half of the model's error is taken to correlate as the noise does, having been resampled with it.
        total = np.sqrt(sigma**2 + excess / 2 / frame.correlation[REACH, REACH])
        whitener = Whitener.build(total, frame.image.usable, frame.correlation, excess / 2)
        term = replace(
            self.term(name), whitener=whitener, count=jax.numpy.asarray(float(frame.image.usable.sum()))
        )
        return replace(self.with_term(f"data.{name}", term), excess=self.excess | {name: excess})

    def masking(self, name: str, pixels: np.ndarray) -> Self:
        """Without these pixels, from the next change of the noise on."""
        frame = self.problem.frames[name]
        frame = replace(frame, image=replace(frame.image, usable=frame.image.usable & ~pixels))
        return replace(self, problem=replace(self.problem, frames=self.problem.frames | {name: frame}))

    def distances_to_points(self, name: str) -> np.ndarray:
        """From each ray to each of the quasar's images, as (ray, image)."""
        rays = self.term(name).rays
        return np.abs(np.asarray(rays.x + 1j * rays.y)[:, None] - self.problem.points @ [1, 1j])

    def _brightest_host(self, name: str, light: np.ndarray) -> float:
        """A spike beneath the quasar is the PSF's error, and a grid laid out for it would keep it."""
        frame, distances = self.problem.frames[name], self.distances_to_points(name)
        core = min(
            _CORE * frame.fwhm * frame.image.grid.scale, _WIDEST_CORE * self.problem.guesses[0].theta_e
        )
        return _STEEPEST_HOST * light[(distances > core).all(1)].max()

    def regridded(self, name: str, source: str, size: int, light: np.ndarray | None = None) -> Self:
        """With a source's grid and prior laid out anew for its light, or for this light along the rays."""
        term, view = self.term(name), self.views[name]
        weights = np.asarray(term.rays.weights)
        light = view["light"][source] if light is None else light * weights
        light = light.clip(max=self._brightest_host(name, light))
        inside = np.hypot(term.rays.x, term.rays.y) <= self.problem.frames[name].radius
        x, y = view["landings"][source]
        grid = term.grids[source].around(x, y, light, inside & (weights > 0.5), size)
        term = replace(term, grids=term.grids | {source: grid})
        pilot = self.with_term(f"data.{name}", term)
        mapping = term.mapping(source, pilot.views[name]["stencils"][source])
        prior, coefficients = source_prior(
            pixelated(self.problem.model)[source].regularization, mapping, light
        )
        block = term.block(source)
        return pilot.with_values(block, coefficients).with_field(block, block, prior)


@dataclass(frozen=True, eq=False)
class Descent:
    """One Gauss-Newton expansion: the evidence sets the priors' strengths, and x moves downhill."""

    start: Pilot
    record: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, start: Pilot, journal: Journal, steps: int = 100) -> Descent:
        descent = cls(start.renewed())
        object.__setattr__(descent, "record", journal.step(lambda: descent._work(steps)))
        return descent

    @property
    def _scalars(self) -> slice:
        return self.start.target.spans.get(SCALARS, slice(0))

    @cached_property
    def linear(self) -> LinearModel:
        return LinearModel.about(self.start.target).tuned(held=self._scalars)

    def _work(self, steps: int) -> dict[str, Any]:
        scalars = self._scalars
        target, fall = descend(self.linear, steps, scalars)
        record: dict[str, Any] = {"x": target.x, "fall": fall}
        record["log_evidence"] = self.linear.log_evidence(target.x[target.free])
        record["scalar_factor"] = self.linear.factor[scalars, scalars]
        record["information"] = np.zeros(len(target.x))
        record["information"][target.free] = dense.diagonal(self.linear.gram) / target.precision.diagonal()
        record |= {f"strengths.{name}": prior.strengths for name, prior in target.fields.items()}
        return record | {f"spread.{name}": spread for name, spread in self._spreads().items()}

    def _spreads(self) -> dict[str, np.ndarray]:
        """The posterior variance of each model pixel, from draws linearised where the Hessian was."""
        target = self.start.target
        white = np.random.default_rng(0).normal(size=(len(target.free), _SPREAD_DRAWS))
        small = 1e-4
        moves = np.r_[np.zeros((1, len(white))), small * self.linear.colour(white).T]

        def images(move: np.ndarray) -> dict[str, np.ndarray]:
            views = _views(self.start.posterior, target.filled(target.x[target.free] + move))
            return {name: np.sum(list(view["parts"].values()), axis=0) for name, view in views.items()}

        centre, *draws = in_parallel(images, moves)
        return {
            name: np.mean([((draw[name] - centre[name]) / small) ** 2 for draw in draws], 0)
            for name in centre
        }

    @property
    def fall(self) -> float:
        """By how much minus the log-posterior fell."""
        return float(self.record["fall"])

    @property
    def log_evidence(self) -> float:
        return float(self.record["log_evidence"])

    @cached_property
    def end(self) -> Pilot:
        fields = {
            name: replace(f, strengths=self.record[f"strengths.{name}"])
            for name, f in self.start.fields.items()
        }
        return replace(self.start, x=self.record["x"], fields=fields)

    def with_noise_updated(self) -> Pilot:
        pilot = end = self.end
        for name, frame in end.problem.frames.items():
            sigma = end.noise(name)
            variance = sigma**2 * frame.correlation[REACH, REACH]
            spread = self.record[f"spread.{name}"] / (variance + end.excess[name])
            excess = excess_variance(
                end.residual(name), variance, spread, end.views[name]["parts"], frame.image.usable
            )
            pilot = pilot.with_noise(name, sigma, excess)
        return pilot


def along_rays(pilot: Pilot, name: str, values: np.ndarray) -> np.ndarray:
    """A map of an image, read at its rays."""
    rays, grid = pilot.term(name).rays, pilot.problem.frames[name].image.grid
    pixels = grid.to_pixel(np.asarray(rays.x), np.asarray(rays.y))
    return ndimage.map_coordinates(values, pixels[::-1], order=1, mode="nearest")
