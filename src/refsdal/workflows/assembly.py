"""The posterior of a problem, with one term for each data set."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from refsdal.errors import InputError
from refsdal.imaging.canvas import Canvas
from refsdal.imaging.correlation import Whitener
from refsdal.imaging.defects import mended
from refsdal.imaging.pixels import FWHM_PER_SIGMA
from refsdal.imaging.psf import KNOTS, Psf
from refsdal.inference.layout import Layout
from refsdal.light.grid import SourceGrid
from refsdal.light.pixels import Pixels
from refsdal.light.profiles import MultiGaussian, Scales
from refsdal.light.structure import Structure
from refsdal.model.declaration import Model
from refsdal.model.delays import Delays
from refsdal.model.dispersions import Dispersions
from refsdal.model.fluxes import Fluxes
from refsdal.model.image_term import KNOT, QUASAR, SKY, ImageTerm
from refsdal.model.posterior import Posterior
from refsdal.model.quasar_term import QuasarTerm
from refsdal.model.term import Term
from refsdal.workflows.completion import Problem
from refsdal.workflows.declared_terms import declared_terms, model_layout
from refsdal.workflows.framing import Frame
from refsdal.workflows.guesses import starting_point

_LARGEST_DEFAULT_SIZE = 66


def assemble(problem: Problem) -> Posterior:
    model = problem.model
    layout = model_layout(problem)
    start = jax.jit(Layout.bind)(layout, starting_point(layout, model, problem.places, problem.guesses[0]))
    terms: dict[str, Term] = {}
    for name, frame in problem.frames.items():
        terms[f"data.{name}"] = _image_term(name, frame, problem, start)
    if model.source.quasar is not None:
        theta_e = float(problem.guesses[0].theta_e)
        terms["quasar"] = QuasarTerm.build(model, theta_e, problem.only(Delays), problem.only(Fluxes))
    terms |= declared_terms(problem, layout, terms)
    for name, item in problem.others.items():
        if isinstance(item, Term):
            terms[f"data.{name}"] = item
        elif not isinstance(item, Delays | Fluxes | Dispersions):
            raise InputError(
                f"data.{name}: a {type(item).__name__} cannot be fitted; give an Image, Delays,"
                " Fluxes, Dispersions or a Term"
            )
    return Posterior(layout, terms)


def pixelated(model: Model) -> dict[str, Pixels]:
    """The pixelated light of each galaxy that has one."""
    found: dict[str, Pixels] = {}
    for name, galaxy in model.named_galaxies():
        for key, part in galaxy.parts("light").items():
            if isinstance(part, Pixels):
                if name in found or not model.is_lensed(galaxy):
                    raise InputError(
                        f"{name}.{key}: only a lensed galaxy can be pixelated, and once; use a profile"
                    )
                found[name] = part
    return found


def size_limit(frame: Frame) -> int:
    """The most nodes across that a source gets by default."""
    return int(np.clip(0.55 * len(frame.image.pixels), 32, _LARGEST_DEFAULT_SIZE))


def _image_term(name: str, frame: Frame, problem: Problem, start: Model) -> ImageTerm:
    image, model, band = frame.image, problem.model, problem.model.data[name]
    assert band.oversample and band.kernel_size
    side, grid = len(image.pixels), image.grid
    canvas = Canvas(side, band.oversample, band.kernel_size // 2)
    rays = canvas.rays(grid)
    rays = replace(
        rays, weights=jnp.asarray(_source_mask(frame, problem, np.asarray(rays.x), np.asarray(rays.y)))
    )
    foreground = [
        key for key, galaxy in model.named_galaxies() if galaxy.parts("light") and not model.is_lensed(galaxy)
    ]
    grids = {
        key: SourceGrid.blank(len(rays.x), part.size or size_limit(frame))
        for key, part in pixelated(model).items()
    }
    scales = Scales(jnp.asarray(max(0.4, 0.15 * frame.fwhm) * grid.scale), jnp.asarray(frame.radius))
    amplitudes = _amplitude_scales(frame, problem, start, scales)
    psf = Psf.build(image.psf, frame.fwhm, 0.375 * side if band.fit_psf else None)
    first_psf = jax.jit(Psf.shaped)(psf, start.data[name].first_psf, np.zeros(psf.levels * KNOTS**2))
    return ImageTerm(
        name=name,
        unit=image.unit or "image units",
        amplitude_counts=tuple((key, len(values)) for key, values in amplitudes.items()),
        amplitude_scales=jnp.asarray(np.concatenate(list(amplitudes.values()))),
        pixels=jnp.asarray(image.pixels),
        whitener=Whitener.build(image.sigma, image.usable, frame.correlation),
        count=jnp.asarray(float(image.usable.sum())),
        canvas=canvas,
        psf=psf,
        blur=canvas.blur(first_psf),
        frozen_fluxes=jnp.zeros(len(problem.points)),
        rays=rays,
        galaxy_samples={key: canvas.galaxy_samples(grid, *problem.places[key]) for key in foreground},
        structure=Structure.blank(side**2) if isinstance(model.lens.light, MultiGaussian) else None,
        grids=grids,
        scales=scales,
        pixel_area=jnp.asarray(grid.scale**2),
        to_pixel=jnp.asarray(np.column_stack([np.linalg.inv(grid.matrix), grid.reference])),
    )


def _source_mask(frame: Frame, problem: Problem, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each ray's share of lensed light. It fades at the deflectors' centres, where rays scatter widely."""
    image, weights = frame.image, np.ones(len(x))
    if image.source_mask is not None:
        column, row = np.round(image.grid.to_pixel(x, y)).astype(int).clip(0, len(image.pixels) - 1)
        weights *= image.source_mask[row, column]
    for name, galaxy in problem.model.named_galaxies():
        shines = problem.model.is_lensed(galaxy) and galaxy.parts("light")  # A hole would hide its own light.
        if galaxy.parts("mass") and pixelated(problem.model) and not shines:
            x0, y0 = problem.places[name]
            usual = problem.guesses[0].theta_e * (0.25 if name == "lens" else 0.1)
            hole = min([usual, *(0.5 * np.hypot(*(problem.points - (x0, y0)).T))])
            weights *= np.sin(np.pi / 2 * np.clip(np.hypot(x - x0, y - y0) / hole * 1.5 - 0.5, 0, 1)) ** 2
    return weights


def _amplitude_scales(frame: Frame, problem: Problem, start: Model, scales: Scales) -> dict[str, np.ndarray]:
    """The widths of the amplitudes' priors: a few times the light in the image at each one's place."""
    image = frame.image
    values, noise = mended(image), np.median(image.sigma[image.usable])
    sky = np.percentile(values[image.usable], 10)
    light = np.abs(values - sky) + 3 * noise
    widths = {SKY: np.array([3 * abs(sky) + 30 * noise])}
    for name, galaxy, part in start.named_parts("light"):
        if isinstance(part, Pixels):
            continue
        pivots = np.asarray(jax.jit(type(part).pivots)(part, scales)) / image.grid.scale
        if start.is_lensed(galaxy):
            widths[name] = np.full(len(pivots), 3 * light[image.usable].max())
            continue
        distance = frame.distance_from(*problem.places[name.split(".light")[0]]).ravel() / image.grid.scale
        if len(pivots) == 1:
            window = np.exp(-0.5 * (distance / pivots) ** 2)
            widths[name] = np.array([3 * np.average(light.ravel(), weights=window + 1e-300)])
            continue
        rings = [np.argsort(np.abs(distance - pivot))[: int(4 + 6 * pivot)] for pivot in pivots]
        sharpening = np.hypot(1, frame.fwhm / FWHM_PER_SIGMA / pivots)
        seen = sharpening * np.array([np.percentile(light.flat[ring], 25) for ring in rings])
        # Beyond its core a galaxy fades at least as 1 / radius. What fades less is arcs.
        reach = np.maximum(pivots, 2 * frame.fwhm)
        widths[name] = np.minimum.accumulate(seen * reach) / reach
    if len(problem.points):
        cores = [frame.distance_from(*point) < 2 * frame.fwhm * image.grid.scale for point in problem.points]
        widths[QUASAR] = 30 * np.array([light[core].sum() + noise for core in cores])
        if start.source.quasar and start.source.quasar.knot is not None:
            widths[KNOT] = widths[QUASAR].mean(keepdims=True) / 100
    return widths
