"""The spline PSF and the canvas, against Gaussians."""

import jax.numpy as jnp
import numpy as np
import pytest
from astropy.io import fits

from refsdal.imaging.canvas import Canvas
from refsdal.imaging.grid import PixelGrid
from refsdal.imaging.kernel import Kernel
from refsdal.imaging.psf import Psf
from refsdal.workflows.model_error import excess_variance

ROWS, COLUMNS = np.indices((33, 33))


def gaussian(column, row, variance):
    return np.exp(-((COLUMNS - column) ** 2 + (ROWS - row) ** 2) / (2 * variance)) / (2 * np.pi * variance)


@pytest.fixture(scope="module")
def psf():
    """From an even-sized, unnormalised array whose peak lies between pixels."""
    kernel = Kernel.from_array(7 * gaussian(15.5, 15.3, 2.5)[:32, :32])
    return Psf.build(kernel, kernel.fwhm, None).shaped(None, None)


def test_a_point_lands_where_it_is_put(psf):
    image = psf.render(33, jnp.array([12.3]), jnp.array([20.6]), jnp.array([5.0]))
    expected = 5 * gaussian(20.6, 12.3, 2.5)
    assert np.abs(image - expected).max() < 0.003 * expected.max()


@pytest.mark.parametrize("oversample", [1, 2])
def test_a_galaxy_narrower_than_a_pixel_is_blurred_with_its_flux_and_centre(psf, oversample):
    canvas, grid = Canvas(33, oversample, 9), PixelGrid.from_scale((33, 33), 1.0)
    samples = canvas.galaxy_samples(grid, 1.3, -2.4)
    light = jnp.exp(-((samples.x - 1.3) ** 2 + (samples.y + 2.4) ** 2) / 0.18) / (0.18 * np.pi)
    image = canvas.blur(psf)(canvas.lay_galaxy(jnp.zeros(np.prod(canvas.shape)), samples, light))
    expected = gaussian(17.3, 13.6, 2.59)
    assert np.abs(image - expected).max() < 0.015 * expected.max()


@pytest.mark.parametrize("oversample", [1, 2, 3])
def test_light_found_along_the_rays_is_blurred_in_its_place(psf, oversample):
    canvas = Canvas(33, oversample, 9)
    rays = canvas.rays(PixelGrid.from_scale((33, 33), 1.0))
    light = jnp.exp(-((rays.x - 1.3) ** 2 + (rays.y + 2.4) ** 2) / 4) / (4 * np.pi)
    image = canvas.blur(psf)(jnp.zeros(np.prod(canvas.shape)).at[rays.index].set(light))
    expected = gaussian(17.3, 13.6, 4.5)
    assert np.abs(image - expected).max() < 0.005 * expected.max()


@pytest.mark.parametrize("fraction", [0.0, 0.05])
def test_the_models_error_is_measured_and_never_invented(fraction):
    random, points = np.random.default_rng(2), 1e5 * gaussian(16, 16, 30)
    parts = {"points": points, "galaxies": 300 * gaussian(5, 5, 9), "arcs": np.zeros_like(points)}
    residual = random.normal(size=points.shape) * np.hypot(1, fraction * points)
    excess = excess_variance(residual, np.ones_like(points), np.zeros_like(points), parts, points > 0)
    assert np.sqrt(excess[16, 16]) / points[16, 16] == pytest.approx(fraction, abs=0.005)


def test_a_fits_own_psf_is_not_blurred_by_the_pixel_twice(tmp_path):
    values = gaussian(16, 16, 9.0)
    fits.writeto(tmp_path / "psf.fits", values, fits.Header({"OVERSAMP": 3, "INTEGRAT": True}))
    kernel = Kernel.read(tmp_path / "psf.fits")
    assert kernel.oversampling == 3
    assert kernel.values == pytest.approx(values, abs=1e-6)
