"""Light profiles against lenstronomy, and the pixelated source's grid."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lenstronomy.LightModel.light_model import LightModel

import refsdal as rd
from refsdal.lensing.profiles.composite import sersic_b
from refsdal.light.grid import SourceGrid
from refsdal.light.profiles import Scales
from refsdal.light.structure import SIZE, Structure
from refsdal.model.photometry import flux_and_half_light_radius

SCALES = Scales(1e-5, 1e3)


@pytest.mark.parametrize("n", [0.6, 1.0, 4.0])
def test_a_sersic_has_lenstronomys_shape_and_its_stated_flux_and_radius(n):
    profile = rd.Sersic(center=rd.Position(east=0.1, north=0.2), r_eff=0.4, n=n, e1=0.2, e2=-0.1)
    x, y = np.random.default_rng(0).uniform(-0.7, 0.7, (2, 50))
    keywords = {
        "amp": 1,
        "R_sersic": 0.4 * ((1.9992 * n - 0.3271) / sersic_b(n)) ** n,  # undoes its linear b_n
        "n_sersic": n,
        "e1": 0.2,
        "e2": -0.1,
        "center_x": -0.1,
        "center_y": 0.2,
    }
    peer = LightModel(["SERSIC_ELLIPSE"]).surface_brightness(x, y, [keywords])
    ratio = np.asarray(profile.shapes(x, y, SCALES)[0]) / peer
    assert np.ptp(ratio) < 1e-5 * ratio.mean()
    round_one = rd.Sersic(r_eff=0.2, n=n, q=1.0)
    flux, radius = flux_and_half_light_radius(lambda x, y: round_one.shapes(x, y, SCALES)[0])
    assert flux == pytest.approx(float(round_one.fluxes(SCALES)[0]), rel=0.005)
    assert radius == pytest.approx(0.2, rel=0.01)


def test_each_gaussian_is_long_along_its_angle_and_has_its_stated_flux():
    profile = rd.MultiGaussian(q=0.5, angle=45.0, twist1=0.0, twist2=0.0, count=3)
    scales, (y, x) = Scales(0.1, 0.4), np.mgrid[-3:3:301j, -3:3:301j].reshape(2, -1)
    shapes = np.asarray(profile.shapes(x, y, scales))
    assert shapes.sum(1) * 0.02**2 == pytest.approx(np.asarray(profile.fluxes(scales)), rel=1e-4)
    along, across = (
        np.average((y + sign * x) ** 2, weights=shapes[1]) for sign in (-1, 1)
    )  # north-east first
    assert np.sqrt(across / along) == pytest.approx(0.5, rel=1e-4)


def test_the_grid_is_blind_to_a_stretch_of_the_source_plane():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 400))
    grid = SourceGrid.blank(400, 20).around(x, y, np.exp(-np.hypot(x, y)), np.ones(400, bool), 20)
    nodes = jnp.asarray(random.normal(size=grid.stride**2))

    def brightness(x, y):
        return np.asarray(grid.brightness(nodes, grid.stencil(x, y, grid.frame(x, y))))

    assert brightness(0.7 * x + 0.2 * y + 3, 1.4 * y - 0.1 * x - 1) == pytest.approx(
        brightness(x, y), abs=1e-9
    )
    mapping = grid.mapping(grid.stencil(x, y, grid.frame(x, y)))
    assert mapping @ np.asarray(nodes) == pytest.approx(brightness(x, y))
    assert mapping.sum(1) == pytest.approx(1.0)


def test_a_sum_of_gaussians_has_the_derivatives_of_its_shapes():
    x, y, weights = np.random.default_rng(0).normal(size=(3, 40))
    scales = Scales(0.2, 2.0)

    def total(numbers, summed):
        (east, e1, twist), amplitudes = numbers[:3], numbers[3:]
        light = rd.MultiGaussian(
            center=rd.Position(east, 0.1), e1=e1, e2=0.1, twist1=twist, twist2=0.0, count=4
        )
        found = (
            light.brightness(amplitudes, x, y, scales) if summed else amplitudes @ light.shapes(x, y, scales)
        )
        return weights @ found

    fast, plain = (
        jax.value_and_grad(total)(jnp.array([0.2, -0.15, 0.1, 1.0, -2.0, 0.5, 3.0]), summed)
        for summed in (True, False)
    )
    np.testing.assert_allclose(np.append(*fast), np.append(*plain), atol=1e-8)  # The wings have a floor.


def test_structure_holds_a_boxy_galaxy_and_no_ring():
    x, y = np.mgrid[-30:31, -30:31] * 0.05
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    galaxy = np.exp(-radius)
    structure = Structure.of(galaxy, x, y, 0.05, 1.5)
    design = np.array(jax.vmap(structure)(np.eye(SIZE))).T

    def left(image):
        return np.linalg.norm(design @ np.linalg.lstsq(design, image.ravel())[0] - image.ravel())

    boxy, ring = galaxy * radius * np.cos(4 * angle - 1), np.exp(-50 * (radius - 1) ** 2)
    assert left(boxy) < 0.1 * np.linalg.norm(boxy)
    assert left(ring) > 0.99 * np.linalg.norm(ring)
