"""The maps of a fit: its model images, sources and PSFs, with their errors."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.imaging.grid import PixelGrid
from refsdal.inference.compiling import compiled
from refsdal.model.image_term import ImageTerm
from refsdal.model.posterior import Posterior
from refsdal.workflows.pilot import Pilot
from refsdal.workflows.result import ImageProducts, PsfProducts, PsfStep, SourceProducts

_SOURCE_SIDE = 161
_PSF_OVERSAMPLING = 3
_MOST_DRAWS = 48


@partial(compiled, static_argnums=2)
def _maps(posterior: Posterior, x: Array, name: str, points: dict[str, Array]) -> dict[str, Array]:
    """The PSF, and each source's light at these (x, y)."""
    (model, blocks), term = posterior.bind(x), posterior.terms[f"data.{name}"]
    assert isinstance(term, ImageTerm)
    psf, reach = term.shaped_psf(model, blocks), int(0.375 * term.canvas.side) * _PSF_OVERSAMPLING
    offsets = jnp.arange(-reach, reach + 1) / _PSF_OVERSAMPLING
    values = psf.sample(offsets, offsets)
    maps = {"psf": values / values.sum()}
    for source, (x, y) in points.items():
        light, x0, y0 = term.source_plane(model, blocks, source)
        maps[source] = light(x.ravel() - x0, y.ravel() - y0).reshape(x.shape)
    return maps


def _source_grid(pilot: Pilot, name: str, source: str) -> PixelGrid:
    """North up and east left, around nine tenths of the arcs' light."""
    view, image = pilot.views[name], pilot.problem.frames[name].image
    (x, y), weights = view["landings"][source], view["light"][source].clip(0) + 1e-30
    x0, y0 = (np.average(values, weights=weights**2) for values in (x, y))
    reach = np.quantile(np.hypot(x - x0, y - y0), 0.9, weights=weights, method="inverted_cdf")
    step, middle = 2.6 * reach / _SOURCE_SIDE, _SOURCE_SIDE // 2
    grid = PixelGrid((_SOURCE_SIDE,) * 2, step * np.eye(2), (middle - x0 / step, middle - y0 / step))
    return grid.on_sky_of(image.grid)


def image_products(
    pilot: Pilot, name: str, draws: np.ndarray, history: Sequence[tuple[str, Pilot]]
) -> ImageProducts:
    """At the pilot's x, with errors from these draws of x."""
    frame, view = pilot.problem.frames[name], pilot.views[name]
    grids = {source: _source_grid(pilot, name, source) for source in view["light"]}
    points = {source: np.array(grid.coordinates()) for source, grid in grids.items()}

    def maps(of: Pilot, x: np.ndarray) -> dict[str, np.ndarray]:
        return jax.device_get(_maps(of.posterior, x.astype(float), name, points))

    best, drawn = maps(pilot, pilot.x), [maps(pilot, x) for x in draws[:: 1 + len(draws) // _MOST_DRAWS]]
    errors = {key: np.std([draw[key] for draw in drawn], axis=0) for key in best}
    steps = tuple(
        PsfStep(
            label,
            maps(then, then.x)["psf"],
            np.where(frame.image.usable, then.residual(name) / then.noise(name), np.nan),
            then.chi2(name),
        )
        for label, then in history
        if pilot.term(name).psf.levels
    )
    return ImageProducts(
        grid=frame.image.grid,
        unit=frame.image.unit,
        data=frame.image.pixels,
        fitted=frame.image.usable,
        sigma=pilot.noise(name),
        model_error=np.sqrt(pilot.excess[name]),
        correlation=frame.correlation,
        parts=view["parts"],
        sources={
            source: SourceProducts(grid, best[source], errors[source]) for source, grid in grids.items()
        },
        psf=PsfProducts(best["psf"], errors["psf"], _PSF_OVERSAMPLING, steps),
    )
