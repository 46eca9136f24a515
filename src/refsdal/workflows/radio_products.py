"""The maps of one data set of visibilities, at one point of the posterior."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator

from refsdal.imaging.grid import PixelGrid
from refsdal.model.posterior import Posterior
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.workflows.radio_problem import RadioProblem
from refsdal.workflows.result import RadioProducts

_SOURCE_SIDE = 256
_FAINTEST = 0.05  # of the source's peak, for the extent of its map
_COVERAGE_POINTS = 20_000


def radio_products(
    problem: RadioProblem, posterior: MarginalPosterior, u: np.ndarray, name: str
) -> RadioProducts:
    reduction, values = posterior.sources[name].reduction, posterior.fit(u, name, anchor=True).values
    band = Posterior(problem.tracer.layout, {}).model_at(u[: len(problem.start)]).data.get(name)
    origin = problem.tracer.origins[name] + (
        complex(*map(float, band.offset.xy)) if band and band.offset else 0
    )
    (x, y), scale = reduction.grid.axes, reduction.grid.pixel_scale
    wcs = reduction.wcs if reduction.phase_center else None
    reference = (origin.real - x[0]) / scale, (origin.imag - y[0]) / scale
    grid = PixelGrid(reduction.mask.shape, scale * np.eye(2), reference, wcs)
    model, (source_grid, source) = reduction.image(values), _source_map(posterior.rays(u, name), values)
    return RadioProducts(
        grid=grid,
        mask=reduction.mask,
        dirty=reduction.dirty_image,
        model=model,
        residual=reduction.residual_image(model),
        noise=reduction.noise,
        beam=reduction.resolution,
        coverage=reduction.coverage[:: 1 + len(reduction.coverage) // _COVERAGE_POINTS],
        count=reduction.totals.count,
        chi2=reduction.chi2(model),
        source_grid=source_grid.on_sky_of(grid),
        source=source,
    )


def _source_map(rays: np.ndarray, values: np.ndarray) -> tuple[PixelGrid, np.ndarray]:
    """Linear in the triangles, as the prior has it, and NaN beyond the rays."""
    points = np.column_stack([rays.real, rays.imag])
    low, high = np.percentile(points[np.abs(values) >= _FAINTEST * np.abs(values).max()], [1, 99], 0)
    scale = 1.5 * max(*(high - low), points.std() / 10) / _SOURCE_SIDE
    column, row = (_SOURCE_SIDE - 1) / 2 - (low + high) / 2 / scale
    grid = PixelGrid((_SOURCE_SIDE,) * 2, scale * np.eye(2), (float(column), float(row)))
    return grid, LinearNDInterpolator(points, values)(*grid.coordinates())
