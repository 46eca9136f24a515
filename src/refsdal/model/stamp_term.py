"""Cutouts around point sources, with no lens: points + PSF * (a spline of extended light) + sky."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import signal
from scipy.fft import next_fast_len

from refsdal.imaging.correlation import Whitener
from refsdal.imaging.psf import KNOTS, Psf, ShapedPsf
from refsdal.inference.compiling import compiled
from refsdal.inference.layout import Layout
from refsdal.inference.precision import in_single_precision, single
from refsdal.light.spline import cubic
from refsdal.model.term import SCALARS, Blocks, Term

CORRECTION, POINTS = "psf", "points"


class Stamp(eqx.Module):
    """`points` has a row for every point of the frame: its first (column, row) in this stamp, and flux.

    `hosts` are blurred images of a quasar's host galaxy, of which the stamp holds any amount.
    """

    pixels: Array
    whitener: Whitener
    points: Array
    hosts: Array


class StampTerm(Term):
    """Square stamps of one size, stacked along a first axis. Its model is a `GaussianPsf`.

    Its own block holds each stamp's nodes, `spacing` pixels apart, its hosts and its sky. The blocks that
    all stamps share are the PSF's correction, and each point's shift in pixels and relative change of flux.

    The PSF that blurs the nodes is held fixed in `node_image`, and renewed between passes. Were it free, the
    mode would lose the PSF's halo, because a sharper PSF lets the nodes be smoother.
    """

    name: str = eqx.field(static=True)
    spacing: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)  # between the pixels that stand for the others in the Hessian
    psf: Psf
    stamps: Stamp
    node_image: Array  # one node's blurred light at every offset of a pixel from it

    @property
    def side(self) -> int:
        return self.stamps.pixels.shape[-1]

    @property
    def nodes(self) -> np.ndarray:
        """Their pixels along either axis."""
        return np.arange(-self.spacing, self.side - 1 + 2 * self.spacing, self.spacing)

    @property
    def own_size(self) -> int:
        """One stamp's share of the term's block."""
        return len(self.nodes) ** 2 + self.stamps.hosts.shape[1] + 1

    @property
    def block_sizes(self) -> dict[str, int]:
        return {
            self.name: len(self.stamps.pixels) * self.own_size,
            CORRECTION: self.psf.levels * KNOTS**2,
            POINTS: self.stamps.points[0].size,
        }

    def blurring_with(self, psf: ShapedPsf, hosts: np.ndarray) -> Self:
        """With the nodes, and these unblurred hosts of each stamp, blurred by this PSF."""
        lags = np.arange(-self.nodes[-1], self.side - self.nodes[0], dtype=float)
        kernel, node_image = map(np.asarray, _kernels(psf, lags, self.spacing))
        kept = slice(self.nodes[-1], self.nodes[-1] + self.side)
        blurred = signal.fftconvolve(hosts, kernel[None, None], axes=(2, 3))[..., kept, kept]
        return replace(self, node_image=jnp.asarray(node_image), stamps=replace(self.stamps, hosts=blurred))

    def _points(self, psf: ShapedPsf, stamp: Stamp, moves: Array) -> Array:
        columns, rows, fluxes = moved(stamp.points, moves).T
        return psf.render(self.side, rows, columns, fluxes)

    def _parts(self, psf: ShapedPsf, stamp: Stamp, own: Array, moves: Array) -> dict[str, Array]:
        count, shape = len(self.nodes), (next_fast_len(len(self.node_image), real=True),) * 2
        between = [(0, 0, self.spacing - 1)] * 2
        light = jax.lax.pad(own[: count**2].reshape(count, count), jnp.zeros((), own.dtype), between)
        spectrum = jnp.fft.rfft2(light, shape) * jnp.fft.rfft2(self.node_image, shape)
        kept = slice(len(light) - 1, len(light) - 1 + self.side)
        return {
            "points": self._points(psf, stamp, moves),
            "galaxies": jnp.fft.irfft2(spectrum, shape)[kept, kept],
            "arcs": jnp.tensordot(own[count**2 : -1], stamp.hosts, 1),
            "sky": jnp.full_like(stamp.pixels, own[-1]),
        }

    def parts(self, model: Any, blocks: Blocks) -> dict[str, Array]:
        """The stamps' models, split by origin."""
        psf = self.psf.shaped(model, blocks[CORRECTION])
        own = blocks[self.name].reshape(len(self.stamps.pixels), -1)
        return jax.vmap(self._parts, (None, 0, 0, None))(psf, self.stamps, own, blocks[POINTS])

    def residuals(self, model: Any, blocks: Blocks) -> Array:
        errors = sum(self.parts(model, blocks).values()) - self.stamps.pixels
        return jax.vmap(Whitener.__call__)(self.stamps.whitener, errors).ravel()

    def gram(self, layout: Layout, blocks: Blocks, free: Mapping[str, np.ndarray]) -> np.ndarray:
        """Stamp by stamp, since each sees only its own nodes."""
        size, arguments = self.own_size, single((self, layout, blocks))
        starts = np.cumsum([0, size, self.block_sizes[CORRECTION], self.block_sizes[POINTS]])
        first_row = dict(zip((self.name, CORRECTION, POINTS, SCALARS), starts, strict=True))
        rows = np.concatenate(
            [index % size if name == self.name else first_row[name] + index for name, index in free.items()]
        )
        owners = np.concatenate(
            [index // size if name == self.name else np.full(len(index), -1) for name, index in free.items()]
        )
        gram = np.zeros((len(rows), len(rows)))
        for number in range(len(self.stamps.pixels)):
            seen = (owners == number) | (owners < 0)
            jacobian = in_single_precision(_jacobian, *arguments, number)
            jacobian = jacobian[rows[seen]].compress(jacobian[size - 1] != 0, axis=1).astype(float)
            gram[... if seen.all() else np.ix_(seen, seen)] += jacobian @ jacobian.T
        return gram


def moved(points: Any, moves: Any) -> Array:
    """Rows of (column, row, flux), after the changes in the block of points."""
    return points + moves.reshape(-1, 3) * jnp.where(np.arange(3) < 2, 1.0, points)


@compiled
def _kernels(psf: ShapedPsf, lags: Array, spacing: int) -> tuple[Array, Array]:
    """The images of a point and of a node."""
    kernel, spline = psf.sample(lags, lags) / psf.total, cubic((lags - lags[:, None]) / spacing)
    return kernel, spline @ kernel @ spline


@compiled
def _jacobian(term: StampTerm, layout: Layout, blocks: Blocks, number: int) -> Array:
    """Of one stamp's residuals, with rows for its own block, the PSF's knots, the points and the scalars.

    The nodes' rows are shifted copies of one image, and the knots' are separable, so neither takes an FFT.
    """
    stamp = jax.tree.map(lambda stack: stack[number], term.stamps)

    def whitened(images: Array) -> Array:
        thinned = stamp.whitener(images)[:, :: term.stride, :: term.stride]
        return term.stride * thinned.reshape(len(images), -1)

    def window(images: Array, start: Array) -> Array:
        return jax.lax.dynamic_slice_in_dim(images, start, term.side, 1)

    def splines(centres: Array) -> Array:
        """By grid, knot, pixel and point."""
        offsets = (np.arange(term.side)[:, None] - centres) / term.psf.spacings[:, None, None, None]
        return cubic(offsets - (np.arange(KNOTS) - KNOTS // 2)[:, None, None])

    def points(free: Array) -> Array:
        moves, scalars = jnp.split(free, [len(blocks[POINTS])])
        return term._points(term.psf.shaped(layout.bind(scalars), blocks[CORRECTION]), stamp, moves)

    starts, free = term.nodes[-1] - term.nodes, jnp.concatenate([blocks[POINTS], blocks[SCALARS]])
    strips = jax.vmap(window, (None, 0))(term.node_image, starts)
    columns, rows, fluxes = moved(stamp.points, blocks[POINTS]).T
    down, across = jnp.concatenate(splines(rows) * fluxes), splines(columns)
    levels = np.repeat(np.arange(term.psf.levels), KNOTS)
    parts = (
        jax.lax.map(lambda start: whitened(window(strips, start)), starts),
        whitened(jnp.concatenate([stamp.hosts, jnp.ones_like(stamp.pixels)[None]])),
        jax.lax.map(lambda row: whitened(row[0] @ across[row[1]].mT), (down, levels)),
        whitened(jnp.moveaxis(jax.jacfwd(points)(free), -1, 0)),
    )
    return jnp.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])
