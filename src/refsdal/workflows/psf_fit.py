"""The fit of one PSF to several points and the extended light around them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from scipy import ndimage

from refsdal.imaging.correlation import REACH, Whitener
from refsdal.imaging.defects import mended
from refsdal.imaging.psf import Psf, ShapedPsf
from refsdal.inference.compiling import compiled
from refsdal.inference.field import Field
from refsdal.inference.layout import Layout
from refsdal.inference.linear import LinearModel
from refsdal.inference.optimize import descend
from refsdal.inference.target import Target
from refsdal.model.posterior import Posterior
from refsdal.model.stamp_term import CORRECTION, POINTS, StampTerm, moved
from refsdal.model.term import SCALARS
from refsdal.workflows.framing import sky_correlation
from refsdal.workflows.model_error import excess_variance
from refsdal.workflows.psf_background import background_prior, host_shapes
from refsdal.workflows.psf_points import Cutout, Points
from refsdal.workflows.psf_prior import correction_priors
from refsdal.workflows.psf_start import first_posterior, grouped

SMALL_STEP = 1e-4
_FIRST_ERROR = 0.05  # of the light, until the residuals tell better
_FIRST_PASSES = 4  # of the first PSF alone
_FREE_PASSES = 2  # with corrections, and a changing noise
_LAST_PASSES = 6  # at most, to settle
_SETTLED = 0.01  # the change in the PSF at which the passes stop
_DRAWS = 8
# The order of a term's blocks in which its Hessian is quickest.
_LAST = {CORRECTION: 1, POINTS: 2, SCALARS: 3}

sample = jax.jit(ShapedPsf.sample)


@compiled
def _parts(posterior: Posterior, x: Array) -> dict[str, dict[str, Array]]:
    terms: Any = posterior.terms
    return {name: term.parts(*posterior.bind(x)) for name, term in terms.items()}


@compiled
def _shaped(psf: Psf, layout: Layout, scalars: Array, correction: Array) -> ShapedPsf:
    return psf.shaped(layout.bind(scalars), correction)


@dataclass(frozen=True, eq=False)
class PsfFit:
    """`cutouts` are grouped by term. Inside the posterior, light is counted in `unit`, the sky's noise."""

    cutouts: dict[str, list[Cutout]]
    unit: float
    posterior: Posterior
    x: np.ndarray
    fields: dict[str, Field]
    correlation: np.ndarray
    excess: tuple[np.ndarray, ...] = ()

    @classmethod
    def start(cls, cutouts: list[Cutout], points: Points, reach: int) -> Self:
        groups, unit = grouped(cutouts), float(np.median(cutouts[0].image.sigma))
        posterior, x = first_posterior(groups, points, reach, unit)
        index = posterior.split(np.arange(len(x)))
        moves = np.tile([points.fwhm / 2, points.fwhm / 2, 10.0], len(points.pixels))
        fields = {POINTS: Field.independent(index[POINTS], moves)}  # type: ignore[arg-type]
        largest = max(cutouts, key=lambda cutout: cutout.image.usable.sum())
        fit = cls(groups, unit, posterior, x, fields, sky_correlation(largest.image))
        light = [mended(one.image) for one in fit.stamps]
        excess = [(_FIRST_ERROR * (values - np.median(values))) ** 2 for values in light]
        return fit.freeing_first_psf()._with_noise(light, excess)

    @property
    def fwhm(self) -> float:
        """The first estimate, which sets the PSF's knots."""
        return float(next(iter(self.terms.values())).psf.fwhm)

    def points_at(self, x: np.ndarray) -> np.ndarray:
        """Rows of (column, row, flux) in the frame."""
        first = self.terms[next(iter(self.cutouts))].stamps.points[0] + np.r_[self.stamps[0].corner, 0]
        return np.asarray(moved(first, self.posterior.split(x)[POINTS])) * [1, 1, self.unit]

    @property
    def stamps(self) -> list[Cutout]:
        return [cutout for group in self.cutouts.values() for cutout in group]

    @property
    def terms(self) -> dict[str, StampTerm]:
        return dict(self.posterior.terms)  # type: ignore[arg-type]

    def psf_at(self, x: np.ndarray) -> ShapedPsf:
        blocks, term = self.posterior.split(x), next(iter(self.terms.values()))
        return _shaped(term.psf, self.posterior.layout, blocks[SCALARS], blocks[CORRECTION])

    def parts_at(self, x: np.ndarray) -> list[dict[str, np.ndarray]]:
        """Of each stamp's model, in the image's unit."""
        parts = jax.device_get(_parts(self.posterior, x))
        return [
            {key: self.unit * stack[number] for key, stack in parts[name].items()}
            for name, group in self.cutouts.items()
            for number in range(len(group))
        ]

    @cached_property
    def parts(self) -> list[dict[str, np.ndarray]]:
        return self.parts_at(self.x)

    def _with_noise(self, light: list[np.ndarray], excess: list[np.ndarray]) -> Self:
        whiteners = iter(
            Whitener.build(
                np.sqrt(one.image.variance(signal)) / self.unit,
                one.image.usable,
                self.correlation,
                extra / self.unit**2,
            )
            for one, signal, extra in zip(self.stamps, light, excess, strict=True)
        )
        terms = self.terms
        for name, group in self.cutouts.items():
            stack = jax.tree.map(lambda *parts: np.stack(parts), *(next(whiteners) for _ in group))
            terms[name] = replace(terms[name], stamps=replace(terms[name].stamps, whitener=stack))
        return replace(self, posterior=Posterior(self.posterior.layout, terms), excess=tuple(excess))

    def with_noise_updated(self, linear: LinearModel, may_grow: bool) -> Self:
        """With photon noise from the model, and the model's own error from the residuals.

        Until the corrections are free, that error would grow to excuse what they are to fit.
        """
        light, excess = [np.asarray(sum(parts.values())) for parts in self.parts], []
        drawn = [self.parts_at(x) for x in self.nearby(linear, _DRAWS)]
        for number, (one, parts) in enumerate(zip(self.stamps, self.parts, strict=True)):
            changes = [(sum(draw[number].values()) - light[number]) / SMALL_STEP for draw in drawn]
            variance = one.image.variance(light[number]) * self.correlation[REACH, REACH]
            spread = np.mean(np.square(changes), 0) / (variance + self.excess[number])
            residual = one.image.pixels - light[number]
            measured = excess_variance(residual, variance, spread, parts, one.image.usable)
            excess.append(measured if may_grow else np.minimum(measured, self.excess[number]))
        return self._with_noise(light, excess)

    def nearby(self, linear: LinearModel, count: int) -> list[np.ndarray]:
        """Draws of x from Laplace's approximation, shrunk towards x by SMALL_STEP."""
        target = replace(linear.target, x=self.x)
        white = np.random.default_rng(0).normal(size=(len(target.free), count))
        return [target.filled(self.x[target.free] + SMALL_STEP * move) for move in linear.colour(white).T]

    def _own(self, name: str) -> np.ndarray:
        """The entries of x in a term's own block, stamp by stamp."""
        return np.arange(len(self.x))[self.posterior.spans[name]].reshape(len(self.cutouts[name]), -1)

    def with_background_priors(self) -> Self:
        """Laid out anew for each stamp's present extended light."""
        fields = dict(self.fields)
        for name, term in self.terms.items():
            for number, (one, own) in enumerate(zip(self.cutouts[name], self._own(name), strict=True)):
                key, (nodes, hosts) = f"{name}.{number}", np.split(own[:-1], [len(term.nodes) ** 2])
                near = ndimage.maximum_filter(np.pad(one.image.usable, 3 * term.spacing), 3 * term.spacing)
                seen = near[np.ix_(*[term.nodes + 3 * term.spacing] * 2)]
                centre = None if one.galaxy is None else (one.galaxy - term.nodes[0]) / term.spacing
                light = self.x[nodes].reshape(seen.shape)
                if term.stamps.points.shape[1] > 1:  # Nothing tells a lone point's halo from light under it.
                    fields[key] = background_prior(light, seen, centre, fields.get(key)).shifted(own[0])
                if one.galaxy is not None:
                    fields.setdefault(f"{key}.hosts", Field.independent(hosts, 1 + light.max()))
                fields.setdefault(f"{key}.sky", Field.independent(own[-1:], 1e3 + abs(self.x[own[-1]])))
        return replace(self, fields=fields)

    def _reblurred(self) -> Self:
        """With the extended light blurred by the present PSF."""
        psf, points, terms = self.psf_at(self.x), self.points_at(self.x), {}
        for name, term in self.terms.items():
            hosts = [
                host_shapes(term.side, points[one.members] - np.r_[one.corner, 0], one.galaxy, self.fwhm)
                for one in self.cutouts[name]
            ]
            terms[name] = term.blurring_with(psf, np.stack(hosts))
        return replace(self, posterior=Posterior(self.posterior.layout, terms))

    def freeing_first_psf(self) -> Self:
        index = np.arange(len(self.x))[self.posterior.spans[SCALARS]]
        return replace(self, fields=self.fields | {SCALARS: Field.independent(index)})

    def with_corrections(self) -> Self:
        """The first PSF is frozen, or it would shrink to loosen the corrections' prior."""
        priors, start = correction_priors(self.psf_at(self.x)), self.posterior.spans[CORRECTION].start
        fields = {name: prior for name, prior in self.fields.items() if name != SCALARS}
        fields |= {f"{CORRECTION}.{level}": prior.shifted(start) for level, prior in enumerate(priors)}
        light, excess = (
            [np.asarray(sum(parts.values())) for parts in self.parts],
            [part / 10 for part in self.excess],
        )
        return replace(self, fields=fields)._with_noise(light, excess)

    def expansion(self) -> LinearModel:
        ordered = sorted(self.fields.items(), key=lambda item: _LAST.get(item[0].partition(".")[0], 0))
        return LinearModel.about(Target(self.posterior, dict(ordered), self.x))

    def descended(self) -> tuple[Self, LinearModel]:
        """One pass, in which the evidence sets the priors' strengths and x moves downhill."""
        linear = self._reblurred().expansion().tuned(limit=3)
        target: Any = descend(linear, 40)[0]
        return replace(self, posterior=target.likelihood, x=target.x, fields=dict(target.fields)), linear

    def core(self) -> np.ndarray:
        """The PSF's inner part, at unit sum."""
        samples = np.asarray(sample(self.psf_at(self.x), *[self.fwhm * np.linspace(-3, 3, 25)] * 2))
        return samples / samples.sum()


def fit_psf(cutouts: list[Cutout], points: Points, reach: int) -> tuple[PsfFit, bool]:
    """The mode, and whether the passes settled."""
    fit = PsfFit.start(cutouts, points, reach)
    for done in range(_FIRST_PASSES + _FREE_PASSES):
        if done == _FIRST_PASSES:
            fit = fit.with_corrections()
        fit, linear = fit.with_background_priors().descended()
        if done not in (0, 1, _FIRST_PASSES - 1):
            fit = fit.with_noise_updated(linear, may_grow=done >= _FIRST_PASSES)
    for _ in range(_LAST_PASSES):  # The noise and the priors' layout now stay, or the passes would oscillate.
        before, fit = fit.core(), fit.descended()[0]
        if np.linalg.norm(fit.core() - before) < _SETTLED * np.linalg.norm(before):
            return fit, True
    return fit, False
