"""The pixel-integrated PSF as a smooth function of position: a first guess plus nested spline grids.

Lengths are in image pixels. Each grid has the same number of knots and twice the spacing of the one before,
so the core is oversampled while the wings cost little.
"""

import math
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage

from refsdal.imaging.kernel import Kernel
from refsdal.inference.parameters import Component, Parameter, parameter
from refsdal.inference.priors import Normal
from refsdal.light.profiles import gaussians
from refsdal.light.spline import cubic

KNOTS = 25
_KNOT_OFFSETS = np.arange(KNOTS) - KNOTS // 2
KNOT_RADII = np.hypot(_KNOT_OFFSETS, _KNOT_OFFSETS[:, None])
_KNOTS_PER_FWHM = 3.2
_GUESS_REACH = 22  # in FWHM


class PsfGaussian(Component):
    """One Gaussian of the first PSF: its log weight, its log width in FWHM, and its ellipticity.

    Those are frozen once the corrections are free. `extra`, a signed share of the light, is not: it changes
    the PSF's radial profile, which independent knots could do only at a great cost in their prior.
    """

    log_weight: Parameter = parameter()
    log_width: Parameter = parameter()
    e1: Parameter = parameter(Normal(0.0, 0.08))
    e2: Parameter = parameter(Normal(0.0, 0.08))
    extra: Parameter = parameter(Normal(0.0, 0.1))


class GaussianPsf(Component):
    """The first PSF: concentric Gaussians, beside the user's guess, whose log weight is zero."""

    gaussians: tuple[PsfGaussian, ...]

    @classmethod
    def default(cls, has_guess: bool, widest: float = math.inf) -> Self:
        """`widest` limits the Gaussians' sigma, in FWHM."""
        weight = Normal(-4.0 if has_guess else 0.0, 1.5)
        widths = [width for width in (0.35, 0.7, 1.6, 3.5, 8) if width <= widest]
        return cls(tuple(PsfGaussian(weight, Normal(math.log(width), 0.3)) for width in widths))


def _denoised(kernel: Kernel) -> np.ndarray:
    """A guess cut from a star has sky noise in its wings. Smooth it wherever that noise dominates."""
    smooth = ndimage.gaussian_filter(kernel.values, 1.5 * kernel.oversampling)
    rough = kernel.values - smooth
    noise = 1.48 * np.median(np.abs(np.concatenate([rough[[1, -2]], rough[:, [1, -2]].T])))
    trust = smooth**4 / (smooth**4 + (2 * noise) ** 4 + 1e-80)
    return smooth + trust * rough


def _handover(radius: np.ndarray) -> np.ndarray:
    """The share of the first PSF that a grid and the finer ones hold, at a radius in its own knots."""
    return 0.5 + 0.5 * np.cos(np.pi * np.clip((radius - 3) / 8, 0, 1))


class Psf(eqx.Module):
    """`guess` holds spline coefficients, which lie at `guess_knots` (rows, columns) from the PSF's centre."""

    fwhm: Array
    guess: Array | None
    guess_knots: Array | None
    levels: int = eqx.field(static=True)
    guess_core: Array | float = 0.0  # its flux through a Gaussian window whose sigma is half the FWHM

    @classmethod
    def build(cls, kernel: Kernel | None, fwhm: float, reach: float | None) -> Self:
        """With a `reach` in pixels the PSF has spline grids out to it; without, it is the guess alone."""
        finest = fwhm / _KNOTS_PER_FWHM * (KNOTS // 2)
        levels = 0 if reach is None else max(2, math.ceil(math.log2(reach / finest)) + 1)
        if kernel is None:
            return cls(jnp.asarray(fwhm), None, None, levels)
        middle = len(kernel.values) // 2
        half = min(middle, 8 * math.ceil(_GUESS_REACH * fwhm * kernel.oversampling / 8))
        kept = slice(middle - half, middle + half + 1)
        values = np.pad(_denoised(kernel)[kept, kept], 2)
        table = ndimage.spline_filter(values * kernel.oversampling**2 / values.sum(), mode="grid-constant")
        knots = (np.arange(-half - 2, half + 3) - np.array(kernel.offset)[::-1, None]) / kernel.oversampling
        down, across = np.exp(-2 * (knots / fwhm) ** 2)
        core = down @ values @ across / values.sum()
        return cls(jnp.asarray(fwhm), jnp.asarray(table), jnp.asarray(knots), levels, jnp.asarray(core))

    @property
    def spacings(self) -> Array:
        return self.fwhm / _KNOTS_PER_FWHM * 2.0 ** np.arange(self.levels)

    def correction_alone(self, correction: Array) -> ShapedPsf:
        return ShapedPsf(Psf(self.fwhm, None, None, self.levels), 0.0, correction.reshape(-1, KNOTS, KNOTS))

    def gauge(self, correction: Array) -> Array:
        """The flux and centroid that a correction adds to the core, in units of a tight tolerance.

        They are held at zero, since the point sources' fluxes and positions already do that job.
        """
        steps = np.linspace(-1.5, 1.5, 13)
        core = self.correction_alone(correction).sample(*[self.fwhm * steps] * 2)
        weighted = core * np.exp(-2 * (steps**2 + steps[:, None] ** 2)) * (self.fwhm / 4) ** 2
        return jnp.stack([weighted.sum(), (weighted @ steps).sum(), (steps @ weighted).sum()]) / 3e-5

    def shaped(self, first: GaussianPsf | None, correction: Array | None) -> ShapedPsf:
        """The PSF at these parameters. `correction` holds the (levels, KNOTS, KNOTS) spline coefficients."""
        if first is None or correction is None:
            return ShapedPsf(self, 1.0, None)
        parts = jax.tree.map(lambda *values: jnp.stack(values), *first.gaussians)
        weights = jax.nn.softmax(jnp.append(parts.log_weight, -jnp.inf if self.guess is None else 0.0))
        sigma = self.fwhm * jnp.exp(parts.log_width)
        # The extra light keeps the core's flux, or it would trade against the point sources' fluxes.
        cores = 1 / (1 + 4 * jnp.exp(2 * parts.log_width))
        kept = 1 - parts.extra @ cores / (weights @ jnp.append(cores, self.guess_core))
        weights = kept * weights + jnp.append(parts.extra, 0.0)
        row, column = jnp.broadcast_arrays(
            *(self.spacings[:, None, None] * a for a in np.ix_(*[_KNOT_OFFSETS] * 2))
        )
        peaks = weights[:-1] / (2 * jnp.pi * sigma**2)
        values = (peaks @ gaussians(column.ravel(), row.ravel(), sigma, parts.e1, parts.e2)).reshape(
            row.shape
        )
        shares = (
            _handover(KNOT_RADII) - _handover(2 * KNOT_RADII) * (np.arange(self.levels) > 0)[:, None, None]
        )
        interpolate = ndimage.spline_filter1d(np.eye(KNOTS), mode="grid-constant")
        knots = interpolate @ (shares * values) @ interpolate.T + correction.reshape(row.shape)
        return ShapedPsf(self, weights[-1], knots)


class ShapedPsf(eqx.Module):
    """A PSF with values bound to its parameters."""

    psf: Psf
    guess_weight: Array | float
    knots: Array | None

    @property
    def total(self) -> Array | float:
        """The PSF's integral, which its corrections move a little from 1."""
        return self.guess_weight + (
            0.0 if self.knots is None else self.knots.sum((1, 2)) @ self.psf.spacings**2
        )

    def factors(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """(left, right) such that left @ right.T is the PSF at these offsets; leading axes are batches."""
        left, right = [], []
        if self.psf.guess is not None and self.psf.guess_knots is not None:
            row_knots, column_knots = self.psf.guess_knots
            step = row_knots[1] - row_knots[0]
            weight = jnp.expand_dims(self.guess_weight, (-2, -1))
            left.append(weight * (cubic((rows[..., None] - row_knots) / step) @ self.psf.guess))
            right.append(cubic((columns[..., None] - column_knots) / step))
        if self.knots is not None:
            down, across = (
                cubic(offsets[..., None, None] / self.psf.spacings[:, None] - _KNOT_OFFSETS)
                for offsets in (rows, columns)
            )
            left.append(jnp.einsum("...ilj,...ljk->...ilk", down, self.knots).reshape(*rows.shape, -1))
            right.append(across.reshape(*columns.shape, -1))
        return jnp.concatenate(left, -1), jnp.concatenate(right, -1)

    def sample(self, rows: Array, columns: Array) -> Array:
        """The fraction of a point's light in a pixel at each of these offsets, as a (rows, columns) map."""
        left, right = self.factors(rows, columns)
        return left @ right.T

    def render(
        self, side: int, rows: Array, columns: Array, fluxes: Array, added: Array | float = 0.0
    ) -> Array:
        """A square image of point sources at these pixel positions, with any knots `added` to each one's."""
        knots = None if self.knots is None else fluxes[:, None, None, None] * self.knots + added
        each = ShapedPsf(self.psf, fluxes * self.guess_weight, knots)
        left, right = each.factors(jnp.arange(side) - rows[:, None], jnp.arange(side) - columns[:, None])
        return jnp.einsum("pik,pjk->ij", left, right)
