"""Results made from a mock's truth, so that pages and comparisons are tested without a fit."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import refsdal as rd
from refsdal.imaging.grid import PixelGrid
from refsdal.inference.diagnostics import estimates
from refsdal.workflows.mocks import random_quad
from refsdal.workflows.result import ImageProducts, PsfProducts, PsfStep, SourceProducts, Variant

UNITS = {"ddt_model": "Mpc", "h0_model": "km/s/Mpc", "theta_e_total": "arcsec", "lens.mass.angle": "deg"}


def _products(mock, rng):
    image, light = mock.image, sum(mock.parts.values())
    sigma, psf = np.sqrt(image.variance(light)), mock.psf.values
    residual = (image.pixels - light) / sigma
    steps = tuple(
        PsfStep(f"pass {n}", ndimage.gaussian_filter(psf, blur), residual + blur * light / 3, 1 + blur)
        for n, blur in enumerate([2, 1, 0.5, 0])
    )
    grid = PixelGrid.from_scale((40, 40), 0.02)
    host = np.exp(-np.hypot(*grid.coordinates()) / 0.1)
    return ImageProducts(
        grid=image.grid,
        unit=image.unit,
        data=image.pixels,
        fitted=np.hypot(*image.grid.coordinates()) < 0.02 * len(light),
        sigma=sigma,
        model_error=0.01 * mock.parts["points"],
        correlation=np.pad([[1.0]], 2),
        parts=mock.parts | {"sky": 0 * light},
        sources={"source": SourceProducts(grid, host, 0.02 + 0.01 * rng.random(host.shape))},
        psf=PsfProducts(psf, 0.003 * np.sqrt(np.abs(psf) * psf.max()), mock.psf.oversampling, steps),
    )


def result_of(mock):
    rng = np.random.default_rng(0)
    names = [name for name in mock.truth if not name.startswith(("source.", "cosmology.", "lens.light."))]
    draws = {name: mock.truth[name] * rng.normal(1, 0.002, (4, 300)) for name in names}
    curves = rd.critical_curves(mock.model.tracer(), 2.0)
    model = mock.minimal_model()
    mass = rd.PowerLaw(center=rd.Position(rd.Normal(0.0, 0.1), rd.Normal(0.0, 0.1)))
    variant = Variant({"source.light.size": "40"}, 0.5, (-80.0, 0.4), {"h0_model": 70.0}, {"h0_model": 1.5})
    return rd.Result(
        model=replace(model, lens=replace(model.lens, mass=mass, position=(31.5, 31.5))),
        draws=draws,
        parameters=estimates(draws),
        units={name: UNITS.get(name, "") for name in names},
        problems=(),
        log_evidence=(-100.0, 0.3),
        images={"image": _products(mock, rng)},
        critical_curves=[curve.curve for curve in curves],
        caustics=[curve.caustic for curve in curves],
        variants=(variant, replace(variant, settings={"source.light.size": "48"})),
        error_budget={"h0_model": {"statistical": 0.12, "source.light.size": 0.05}},
        sampler={"gradients": 51200, "acceptance": 0.82, "divergences": 0, "seconds": 71.3},
    )


@pytest.fixture(scope="session")
def mock():
    return random_quad(1, 64, rotation=30.0)


@pytest.fixture(scope="session")
def result(mock):
    return result_of(mock)
