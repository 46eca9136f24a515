from dataclasses import replace

import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from scipy import ndimage

from refsdal import Image, InputError
from refsdal.imaging.grid import PixelGrid
from refsdal.workflows.arc_focus import focus_arcs
from refsdal.workflows.arc_search import search_arcs
from refsdal.workflows.discovery import discover, find_quasar_images
from refsdal.workflows.simple_lens import images_of

# Lengths are in Einstein radii, of which one is 20 pixels.
LENS, SIDE, PIXEL, BLUR = np.array([52.3, 47.8]), 101, 0.05, 1.0
X, Y = PIXEL * (np.indices((SIDE, SIDE))[::-1] - LENS[:, None, None])
Z = X + 1j * Y
MODEL = LensModel(["EPL", "SHEAR"])
MASS = [{"theta_E": 1.0, "gamma": 2.0, "e1": 0.12, "e2": -0.05}, {"gamma1": -0.02, "gamma2": 0.03}]
SOURCES = {"ring": 0j, "quad": 0.04 + 0.06j, "cusp": 0.17 - 0.05j, "double": 0.2 + 0.35j}


def blob(z, place, size):
    return np.exp(-np.abs(z - place) / size)


def galaxy():
    return 3000 * np.exp(-5 * (np.hypot(np.hypot(0.85 * X, Y / 0.85), 0.04) / 0.9) ** 0.4)


def arcs(source, size=0.07):
    x, y = MODEL.ray_shooting(X.ravel(), Y.ravel(), MASS)
    return 40 * blob((x + 1j * y).reshape(Z.shape), source, size)


def point(place):
    return np.exp(-0.5 * (np.abs(Z - place) / PIXEL / BLUR) ** 2)


def quasar(source):
    x, y = LensEquationSolver(MODEL).image_position_from_source(
        source.real, source.imag, MASS, min_distance=0.04
    )
    return x + 1j * y, MODEL.magnification(x, y, MASS)


def observe(extended, points=0.0, theta_e=1.0, with_psf=True):
    light = ndimage.gaussian_filter(extended, BLUR) + points
    light = light + np.sqrt(1 + light / 30) * np.random.default_rng(0).normal(size=Z.shape)
    psf = ndimage.gaussian_filter(np.pad([[1.0]], 7), BLUR) if with_psf else None
    return Image.from_arrays(light, pixel_scale=PIXEL * theta_e, background_rms=1, exposure_time=30, psf=psf)


def centred(image):
    return replace(image, grid=image.grid.with_origin(*LENS))


def places(pixels):
    return (np.reshape(pixels, (-1, 2)) - LENS) @ [PIXEL, 1j * PIXEL]


@pytest.mark.parametrize(("name", "theta_e"), [("ring", 1.0), ("quad", 0.3), ("cusp", 3.0), ("double", 1.4)])
def test_arcs_beside_a_brighter_neighbour(name, theta_e):
    light = galaxy() + arcs(SOURCES[name]) + 300 * blob(Z, -1.9 + 1.2j, 0.1)
    best, *others = search_arcs(centred(observe(light, theta_e=theta_e)))
    assert best.theta_e == pytest.approx(theta_e, rel=0.06)
    assert complex(best.source_x, best.source_y) / theta_e == pytest.approx(SOURCES[name], abs=0.07)
    assert best.source_radius / theta_e == pytest.approx(1.68 * 0.07, rel=0.5)
    assert all(other.score <= best.score for other in others)
    ring, true = np.abs(np.abs(Z) - 1) < 0.5, ndimage.gaussian_filter(arcs(SOURCES[name]), BLUR)
    assert best.arcs[ring] @ true[ring] / (true[ring] @ true[ring]) == pytest.approx(1, abs=0.2)
    assert np.std(((best.arcs - true) / np.sqrt(1 + light / 30))[ring]) < 1.15


def test_a_galaxy_and_a_neighbour_are_no_lens():
    image = observe(galaxy() + 300 * blob(Z, 1.3j, 0.1))
    with pytest.raises(InputError, match="no lensed arcs"):
        search_arcs(centred(image))
    found = discover(image)
    assert (found.theta_e, found.quasar_images) == (None, [])
    assert found.lens == pytest.approx(LENS, abs=0.2)


def test_a_mirrored_map_with_correlated_noise_gives_the_same_sky():
    noise = 4 * ndimage.gaussian_filter(np.random.default_rng(1).normal(size=Z.shape), 1.2)
    clean = 1e-4 * (arcs(SOURCES["quad"], 0.03) + noise)
    first = focus_arcs(clean, 1e-4, 0.4 * X, 0.4 * Y, (0.2, 0.9))[0]
    second = focus_arcs(clean.T, 1e-4, 0.4 * X.T, 0.4 * Y.T, (0.2, 0.9))[0]
    for guess in (first, second):
        assert guess.theta_e == pytest.approx(0.4, rel=0.03)
        assert (guess.source_x, guess.source_y) == pytest.approx((0.016, 0.024), abs=0.012)


def test_a_small_lens_in_the_corner_of_a_wide_frame():
    image = observe(galaxy() + arcs(SOURCES["quad"]))
    wide = np.random.default_rng(2).normal(size=(500, 900))
    wide[:SIDE, -SIDE:] = image.pixels
    grid = PixelGrid.from_scale(wide.shape, PIXEL).with_origin(LENS[0] + 900 - SIDE, LENS[1])
    best = search_arcs(replace(Image.from_arrays(wide, pixel_scale=PIXEL, noise=1.0), grid=grid))[0]
    assert best.theta_e == pytest.approx(1, rel=0.05)
    assert best.arcs.shape == wide.shape
    assert np.corrcoef(best.arcs[:SIDE, -SIDE:].ravel(), arcs(SOURCES["quad"]).ravel())[0, 1] > 0.8


@pytest.mark.parametrize("name", ["quad", "cusp", "double"])
def test_the_simple_lens_has_the_images_of_lenstronomy(name):
    z, magnification = quasar(SOURCES[name])
    found, ours = images_of(np.array([1.0, 0.12, -0.05, -0.02, 0.03]), SOURCES[name])
    order = np.abs(found - z[:, None]).argmin(1)
    assert len(found) == len(z)
    assert found[order] == pytest.approx(z, abs=1e-3)
    assert ours[order] == pytest.approx(magnification, rel=0.05)


@pytest.mark.parametrize("with_psf", [True, False])
@pytest.mark.parametrize("name", ["quad", "cusp", "double"])
def test_a_quasar_among_a_star_a_satellite_and_a_neighbour(name, with_psf):
    z, magnification = quasar(SOURCES[name])
    points = sum(300 * abs(mu) * point(at) for at, mu in zip(z, magnification, strict=True))
    satellite, neighbour = -0.55 + 0.3j if name == "double" else -0.4 + 0.3j, 2.0 - 1.9j
    light = galaxy() + arcs(SOURCES[name]) + 400 * blob(Z, satellite, 0.04) + 60 * blob(Z, neighbour, 0.08)
    found = discover(observe(light, points + 5000 * point(-2.1 + 1.8j), with_psf=with_psf))
    assert len(found.quasar_images) == len(z)
    assert np.abs(places(found.quasar_images) - z[:, None]).min(1).max() < 0.3 * PIXEL
    assert found.lens == pytest.approx(LENS, abs=0.3)
    assert found.theta_e == pytest.approx(1, rel=0.1 if name == "double" else 0.03)
    assert places([one.pixel for one in found.satellites]) == pytest.approx([satellite], abs=PIXEL)
    x, y = found.residual.grid.coordinates()
    assert found.unrelated.flat[np.abs(x + 1j * y - neighbour).argmin()]
    assert not found.unrelated[np.hypot(x, y) < 1.5].any()


def test_knots_and_stars_are_no_quasar():
    light = galaxy() + arcs(SOURCES["quad"]) + 2 * arcs(0.25 + 0.1j, 0.04)
    image = observe(light, 2000 * point(1.8 + 0.4j) + 900 * point(0.3 + 2j))
    assert find_quasar_images(image) == []
    assert discover(image).satellites == []


def test_two_stars_that_flank_a_ring_are_no_double():
    stars = 2000 * point(2.3 + 0.4j) + 1200 * point(-1.7 - 0.3j)
    assert len(find_quasar_images(observe(galaxy(), stars))) == 2
    assert find_quasar_images(observe(galaxy() + arcs(SOURCES["quad"]), stars)) == []


def test_arcs_around_a_lens_that_does_not_show():
    found = discover(observe(np.roll(arcs(SOURCES["quad"]), (2, -2), (0, 1))))
    assert found.lens == (50, 50)
    assert found.theta_e == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize(
    ("folder", "theta_e", "images", "satellites"),
    [
        ("STRIDES_quads/DESJ0405-3308", 0.702, 4, 0),
        ("STRIDES_quads/PSJ1606-2333", 0.672, 4, 1),
        ("HE0435-1223/acs_f814w", 1.22, 4, 0),
        ("RXJ1131-1231/acs_f814w", 1.83, 4, 1),
        ("SLACS/J0252+0039", 1.04, 0, 0),
        ("SLACS/J0946+1006", 1.38, 0, 0),
        ("SLACS/J1430+4105", 1.52, 0, 0),
    ],
)
def test_real_lenses(sample_data, folder, theta_e, images, satellites):
    path = sample_data / "imaging" / folder
    options = {} if images else {"noise": path / "noise.fits", "pixel_scale": 0.05}
    found = discover(Image.read(path / "image.fits", psf=path / "psf.fits", **options))
    assert found.theta_e == pytest.approx(theta_e, rel=0.05)
    assert (len(found.quasar_images), len(found.satellites)) == (images, satellites)
