"""An image, as the blurred light of galaxies and lensed sources, plus point sources and a sky level."""

from collections.abc import Callable, Mapping
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg, sparse

from refsdal.imaging.canvas import Blur, Canvas, Samples
from refsdal.imaging.correlation import Whitener, half_chi2
from refsdal.imaging.psf import KNOTS, Psf, ShapedPsf
from refsdal.inference import dense, threads
from refsdal.inference.compiling import compiled
from refsdal.inference.field import Field
from refsdal.inference.layout import Layout
from refsdal.light import structure
from refsdal.light.grid import SourceGrid
from refsdal.light.pixels import Pixels
from refsdal.light.profiles import Scales
from refsdal.model.declaration import Galaxy, Model
from refsdal.model.knot import knot_images
from refsdal.model.photometry import flux_and_half_light_radius
from refsdal.model.quasar_term import image_positions
from refsdal.model.term import SCALARS, Blocks, Quantity, Term, in_batches

SKY, QUASAR, KNOT = "sky", "quasar", "knot"
_AMPLITUDE_STEP = 0.25
_APERTURE = 3.5  # times the rms radius of a source's bright rays


class ImageTerm(Term):
    """Its blocks are each pixelated source's nodes, the PSF's correction, the structure and the amplitudes.

    The amplitudes are those of the sky, each light profile and each quasar image, in units of their priors.
    """

    name: str = eqx.field(static=True)
    unit: str = eqx.field(static=True)
    amplitude_counts: tuple[tuple[str, int], ...] = eqx.field(static=True)
    amplitude_scales: Array
    pixels: Array
    whitener: Whitener
    count: Array  # of fitted pixels
    canvas: Canvas
    psf: Psf
    blur: Blur  # of the extended light, by the PSF of the pass before
    frozen_fluxes: Array  # of the quasar's images, from the pass before
    rays: Samples
    galaxy_samples: dict[str, Samples]  # for each galaxy that is not lensed
    structure: structure.Structure | None  # of the main lens's light
    grids: dict[str, SourceGrid]  # for each galaxy with a pixelated source
    scales: Scales
    pixel_area: Array
    to_pixel: Array  # (column, row) = to_pixel @ (x, y, 1)

    def block(self, key: str) -> str:
        return f"data.{self.name}.{key}"

    @property
    def block_sizes(self) -> dict[str, int]:
        sizes = {self.block(name): grid.stride**2 for name, grid in sorted(self.grids.items())}
        if self.psf.levels:
            sizes[self.block("psf")] = self.psf.levels * KNOTS**2
        if self.structure is not None:
            sizes[self.block("structure")] = structure.SIZE
        return sizes | {self.block("amplitudes"): len(self.amplitude_scales)}

    def amplitudes(self, blocks: Blocks) -> dict[str, Array]:
        names, counts = zip(*self.amplitude_counts, strict=True)
        parts = jnp.split(blocks[self.block("amplitudes")] * self.amplitude_scales, np.cumsum(counts)[:-1])
        return dict(zip(names, parts, strict=True))

    def amplitude_prior(self) -> Field:
        """Unit Gaussians. A profile's amplitudes also vary smoothly, so that they cannot imitate a ring."""
        roots = [
            np.r_[np.eye(count), np.diff(np.eye(count), axis=0) / _AMPLITUDE_STEP]
            if name != QUASAR
            else np.eye(count)
            for name, count in self.amplitude_counts
        ]
        root = sparse.csr_array(linalg.block_diag(*roots))
        return Field(np.arange(root.shape[1]), root, np.zeros(root.shape[0], int), np.ones(1), tuned=False)

    def shaped_psf(self, model: Model, blocks: Blocks) -> ShapedPsf:
        return self.psf.shaped(model.data[self.name].first_psf, blocks.get(self.block("psf")))

    def _offset(self, model: Model) -> tuple[Array | float, Array | float]:
        """Where the model's origin lies in this image's own coordinates."""
        offset = model.data[self.name].offset
        return (0.0, 0.0) if offset is None else offset.xy

    def landing(self, model: Model, galaxy: Galaxy) -> tuple[Array, Array]:
        """Where the rays meet a lensed galaxy's plane."""
        dx, dy = self._offset(model)
        return model.tracer(galaxy).trace(self.rays.x - dx, self.rays.y - dy)

    def stencil(self, model: Model, name: str) -> tuple[Array, tuple, tuple]:
        x, y = self.landing(model, model.galaxy(name))
        return self.grids[name].stencil(x, y, self.grids[name].frame(x, y))

    def light(
        self, model: Model, blocks: Blocks, name: str, x: Array, y: Array, frame: Array | None = None
    ) -> Array:
        """A galaxy's light per pixel at points of its own plane: the rays, unless a frame is given."""
        total, amplitudes = jnp.zeros_like(x), self.amplitudes(blocks)
        for key, part in model.galaxy(name).parts("light").items():
            if isinstance(part, Pixels):
                grid = self.grids[name]
                total += grid.brightness(
                    blocks[self.block(name)], grid.stencil(x, y, grid.frame(x, y) if frame is None else frame)
                )
            else:
                scales = self.scales_of(name)
                used = part.amplitudes(amplitudes[f"{name}.{key}"], scales, self.pixel_area)
                total += part.brightness(used, x, y, scales)
        return total

    def scales_of(self, name: str) -> Scales:
        return (
            self.scales
            if name in self.galaxy_samples
            else Scales(self.scales.smallest / 2, self.scales.largest / 4)
        )

    def lensed_light(self, model: Model, blocks: Blocks) -> dict[str, Array]:
        """Each lensed galaxy's light along the rays."""
        return {
            name: self.light(model, blocks, name, *self.landing(model, galaxy)) * self.rays.weights
            for name, galaxy in model.named_galaxies()
            if name not in self.galaxy_samples and galaxy.parts("light")
        }

    def _lay_rays(self, light: Array) -> Array:
        canvas = jnp.zeros(np.prod(self.canvas.shape), light.dtype)
        return canvas.at[self.rays.index].set(light, unique_indices=True, indices_are_sorted=True)

    def _sky(self, model: Model, blocks: Blocks) -> tuple[Array, Array]:
        """The galaxies and the arcs on the canvas."""
        arcs = self._lay_rays(sum(self.lensed_light(model, blocks).values(), jnp.zeros_like(self.rays.x)))
        galaxies, (dx, dy) = jnp.zeros_like(arcs), self._offset(model)
        for name, samples in self.galaxy_samples.items():
            light = self.light(model, blocks, name, samples.x - dx, samples.y - dy)
            galaxies = self.canvas.lay_galaxy(galaxies, samples, light)
        return galaxies, arcs

    def _points(self, model: Model, blocks: Blocks) -> Array:
        """The PSF's corrections are scaled by frozen fluxes. Their prior would drive free ones upwards."""
        if model.source.quasar is None:
            return jnp.zeros_like(self.pixels)
        (x, y), (dx, dy), amplitudes = image_positions(model), self._offset(model), self.amplitudes(blocks)
        fluxes, frozen, knot = amplitudes[QUASAR], self.frozen_fluxes, model.source.quasar.knot
        if knot is not None:
            knot_x, knot_y, magnification = knot_images(model.tracer(), x, y, knot.xy)
            x, y, faint = jnp.append(x, knot_x), jnp.append(y, knot_y), amplitudes[KNOT] * magnification
            fluxes, frozen = jnp.append(fluxes, faint), jnp.append(frozen, faint)
        columns, rows = self.to_pixel @ jnp.stack([x + dx, y + dy, jnp.ones_like(x)])
        knots = blocks.get(self.block("psf"))
        first = self.psf.shaped(
            model.data[self.name].first_psf, None if knots is None else jnp.zeros_like(knots)
        )
        added = 0.0 if knots is None else frozen[:, None, None, None] * knots.reshape(-1, KNOTS, KNOTS)
        return first.render(self.canvas.side, rows, columns, fluxes, added)

    def _structure(self, blocks: Blocks) -> Array | float:
        if self.structure is None:
            return 0.0
        return self.structure(blocks[self.block("structure")]).reshape(self.pixels.shape)

    def parts(self, model: Model, blocks: Blocks) -> dict[str, Array]:
        """The model image, split by origin."""
        galaxies, arcs = map(self.blur, self._sky(model, blocks))
        galaxies += self._structure(blocks)
        sky = jnp.full_like(self.pixels, self.amplitudes(blocks)[SKY][0])
        return {"galaxies": galaxies, "arcs": arcs, "points": self._points(model, blocks), SKY: sky}

    def _errors(self, model: Model, blocks: Blocks) -> tuple[Array, Array]:
        """The model less the data, and the PSF's gauge."""
        image = self.blur(sum(self._sky(model, blocks)))  # type: ignore[arg-type]
        image += self._structure(blocks) + self._points(model, blocks) + self.amplitudes(blocks)[SKY]
        gauge = self.psf.gauge(blocks[self.block("psf")]) if self.psf.levels else jnp.zeros(0)
        return image - self.pixels, gauge

    def residuals(self, model: Model, blocks: Blocks) -> Array:
        errors, gauge = self._errors(model, blocks)
        return jnp.concatenate([self.whitener(errors).ravel(), gauge])

    def misfit(self, model: Model, blocks: Blocks) -> Array:
        errors, gauge = self._errors(model, blocks)
        return half_chi2(self.whitener, errors) + (gauge @ gauge + self.log_determinant) / 2

    @property
    def log_determinant(self) -> Array:
        return self.whitener.log_determinant + self.count * np.log(2 * np.pi)

    def source_plane(
        self, model: Model, blocks: Blocks, name: str
    ) -> tuple[Callable[[Array, Array], Array], Array, Array]:
        """A lensed galaxy's light as a function of the offset from its centre, and that centre."""
        galaxy = model.galaxy(name)
        frame = self.grids[name].frame(*self.landing(model, galaxy)) if name in self.grids else None
        x0, y0 = frame[0] if frame is not None else next(iter(galaxy.parts("light").values())).center.xy
        return lambda x, y: self.light(model, blocks, name, x + x0, y + y0, frame), x0, y0

    def _photometry(self, model: Model, blocks: Blocks, name: str, lensed: Array) -> Quantity:
        """A pixelated source is measured in an aperture, as its far outskirts cannot be told from the sky."""
        (light, x0, y0), (x, y) = (
            self.source_plane(model, blocks, name),
            self.landing(model, model.galaxy(name)),
        )
        reach: Array | float = 1e3
        if name in self.grids:
            (a, c), (b, d) = self.grids[name].frame(x, y)[1:]
            reach = _APERTURE * jnp.sqrt(jnp.abs(a * d - b * c))

        def aperture(x: Array, y: Array) -> Array:
            return jnp.exp(-(((x**2 + y**2) / reach**2) ** 4))

        flux, radius = flux_and_half_light_radius(lambda x, y: light(x, y) * aperture(x, y))
        seen = lensed @ aperture(x - x0, y - y0) * self.pixel_area / self.canvas.oversample**2
        return {
            (self.block(f"{name}.flux"), self.unit): flux / self.pixel_area,
            (self.block(f"{name}.half_light_radius"), "arcsec"): radius,
            (self.block(f"{name}.magnification"), ""): seen / flux,
        }

    def derived(self, model: Model, blocks: Blocks) -> Quantity:
        found: Quantity = {}
        for name, lensed in self.lensed_light(model, blocks).items():
            found |= self._photometry(model, blocks, name, lensed)
        if model.source.quasar is not None:
            amplitudes, total = self.amplitudes(blocks), self.shaped_psf(model, blocks).total
            fluxes = amplitudes[QUASAR] * total
            if KNOT in amplitudes:
                found[self.block("quasar.knot.flux"), self.unit] = amplitudes[KNOT][0] * total
            for index, label in enumerate(sorted(model.source.quasar.images)):
                found[self.block(f"quasar.{label}.flux"), self.unit] = fluxes[index]
                if index:
                    found[self.block(f"quasar.{label}.flux_ratio"), ""] = fluxes[index] / fluxes[0]
        return found

    def mapping(self, name: str, stencil: tuple[Array, tuple, tuple]) -> sparse.csr_array:
        """The matrix L from a pixelated source's nodes to the rays."""
        return sparse.diags_array(np.asarray(self.rays.weights)) @ self.grids[name].mapping(stencil)

    def gram(self, layout: Layout, blocks: Blocks, free: Mapping[str, np.ndarray]) -> dense.Matrix:
        """On a CPU the sources' nodes use their sparse L, as L^T W L. Everything else is differentiated."""
        sources = [name for name in sorted(self.grids) if self.block(name) in free]
        others = {name: index for name, index in free.items() if name not in map(self.block, sources)}
        if not sources or threads.accelerated():
            return super().gram(layout, blocks, free)
        stencils = _stencils(self, layout, blocks)
        mappings = [self.mapping(name, stencils[name]).tocsc()[:, free[self.block(name)]] for name in sources]
        nodes = sparse.hstack(mappings).T.tocsr()
        by_ray, count = nodes.tocsc(), nodes.shape[0]
        jacobian = self.jacobian(layout, blocks, others) if others else np.zeros((0, 0))

        def to_nodes(light: Array) -> np.ndarray:
            return (by_ray @ np.asarray(light)).T

        gram = np.empty((count + len(jacobian),) * 2)
        gram[:count, :count] = in_batches(
            lambda i: to_nodes(_weigh(self, nodes[i].toarray())), np.arange(count)
        )
        if others:
            gram[count:, :count] = in_batches(
                lambda rows: to_nodes(_to_rays(self, rows.astype(float))), jacobian
            )
            gram[:count, count:] = gram[count:, :count].T
            gram[count:, count:] = dense.gram_of(jacobian)
        return gram


@compiled
def _stencils(term: ImageTerm, layout: Layout, blocks: Blocks) -> dict[str, tuple]:
    model = layout.bind(blocks[SCALARS])
    return {name: term.stencil(model, name) for name in term.grids}


@jax.jit
@partial(jax.vmap, in_axes=(None, 0), out_axes=1)
def _to_rays(term: ImageTerm, residuals: Array) -> Array:
    """The transpose of the map from light along the rays to whitened residuals."""
    image = residuals[: term.pixels.size].reshape(term.pixels.shape)
    return term.blur.transposed(term.whitener.transposed(image))[term.rays.index]


@jax.jit
def _weigh(term: ImageTerm, light: Array) -> Array:
    """W applied to a batch of rays' light."""
    return _to_rays(term, jax.vmap(lambda one: term.whitener(term.blur(term._lay_rays(one))).ravel())(light))
