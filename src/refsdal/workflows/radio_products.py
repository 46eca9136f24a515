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
_ERROR_DRAWS = 64  # They give the source's error to 9%.


def radio_products(
    problem: RadioProblem, posterior: MarginalPosterior, u: np.ndarray, name: str
) -> RadioProducts:
    mesh, prior = posterior.sources[name], posterior.prior(u, name)
    reduction, values = mesh.reduction, mesh.values(prior)
    errors = mesh.errors(prior, np.random.default_rng(0), _ERROR_DRAWS)
    band = Posterior(problem.tracer.layout, {}).model_at(u[: len(problem.start)]).data.get(name)
    origin = problem.tracer.origins[name] + (
        complex(*map(float, band.offset.xy)) if band and band.offset else 0
    )
    (x, y), scale = reduction.grid.axes, reduction.grid.pixel_scale
    wcs = reduction.wcs if reduction.phase_center else None
    reference = (origin.real - x[0]) / scale, (origin.imag - y[0]) / scale
    grid = PixelGrid(reduction.mask.shape, scale * np.eye(2), reference, wcs)
    model = reduction.image(values)
    source_grid, source, error = _source_map(posterior.rays(u, name), values, errors)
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
        source_error=error,
    )


def _source_map(
    rays: np.ndarray, values: np.ndarray, errors: np.ndarray
) -> tuple[PixelGrid, np.ndarray, np.ndarray]:
    """The source and its error: linear in the triangles, as the prior has it, and NaN beyond the rays."""
    points = np.column_stack([rays.real, rays.imag])
    low, high = np.percentile(points[np.abs(values) >= _FAINTEST * np.abs(values).max()], [1, 99], 0)
    scale = 1.5 * max(*(high - low), points.std() / 10) / _SOURCE_SIDE
    column, row = (_SOURCE_SIDE - 1) / 2 - (low + high) / 2 / scale
    grid = PixelGrid((_SOURCE_SIDE,) * 2, scale * np.eye(2), (float(column), float(row)))
    maps = LinearNDInterpolator(points, np.column_stack([values, errors.T]))(*grid.coordinates())
    return grid, maps[..., 0], np.sqrt(np.mean(maps[..., 1:] ** 2, axis=-1))
