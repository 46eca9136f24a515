from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.LensModel.lens_model import LensModel
from scipy.ndimage import gaussian_filter
from scipy.special import j1

import refsdal as rd
from refsdal.imaging.optics import OBSTRUCTION, AdaptiveOptics
from refsdal.light.profiles import Sersic
from refsdal.model.declaration import Galaxy, Model, Quasar
from refsdal.workflows.mocks import random_quad
from refsdal.workflows.rendering import add_noise
from refsdal.workflows.simulate import Simulation, simulate

SIDE, SCALE, SIGMA = 40, 0.08, 0.1
AXIS = np.arange(-40, 41) * SCALE / 5
GAUSSIAN = np.exp(-(AXIS**2 + AXIS[:, None] ** 2) / (2 * SIGMA**2))
MASS = {"theta_E": 1.0, "gamma": 2.1, "e1": 0.1, "e2": -0.08, "center_x": 0.0, "center_y": 0.0}
SHEAR = {"gamma1": 0.03, "gamma2": 0.04}
MODEL = Model(
    lens=Galaxy(
        z=0.5,
        mass=rd.PowerLaw(theta_e=1.0, slope=2.1, e1=0.1, e2=-0.08),
        shear=rd.Shear(**SHEAR),
        light=Sersic(e1=0.0, e2=0.0, r_eff=0.3, n=4.0, flux=500.0),
    ),
    source=Galaxy(
        z=2.0,
        position=rd.Position(east=0.04, north=0.06),
        light=Sersic(e1=0.0, e2=0.0, r_eff=0.15, n=1.0, flux=50.0),
    ),
)
SETTINGS = Simulation(
    side=SIDE, pixel_scale=SCALE, psf=GAUSSIAN, psf_oversampling=5, quasar_flux=30.0, microlensing=0.0
)


@pytest.fixture(scope="module")
def mock():
    return simulate(MODEL, SETTINGS)


def test_arcs_agree_with_lenstronomy_rays_blurred_and_binned(mock):
    step = SCALE / 8
    x, y = np.meshgrid(*[step * (np.arange(8 * (SIDE + 10)) - 4 * (SIDE + 10) + 0.5)] * 2)
    beta_x, beta_y = LensModel(["EPL", "SHEAR"]).ray_shooting(x, y, [MASS, SHEAR])
    length = 0.15 / 1.678347  # an exponential disc's scale length, from its half-light radius
    sky = 50 * step**2 / (2 * np.pi * length**2) * np.exp(-np.hypot(beta_x + 0.04, beta_y - 0.06) / length)
    binned = gaussian_filter(sky, SIGMA / step, truncate=6).reshape(SIDE + 10, 8, -1, 8).sum(axis=(1, 3))
    np.testing.assert_allclose(mock.parts["arcs"], binned[5:-5, 5:-5], atol=1e-3 * binned.max())


def test_the_galaxy_is_converged_at_its_centre(mock):
    finer = simulate(MODEL, replace(SETTINGS, oversampling=7)).parts["galaxies"]
    assert np.abs(mock.parts["galaxies"] - finer).max() < 1e-3 * finer.max()
    assert 0.9 * 500 < finer.sum() < 500


def test_the_quasar_agrees_with_lenstronomy(mock):
    peer = LensModel(["EPL", "SHEAR"], z_lens=0.5, z_source=2.0, cosmo=FlatLambdaCDM(70, 0.3))
    east, north, magnification = (
        np.array([mock.truth[f"quasar.images.{label}.{key}"] for label in "ABCD"])
        for key in ("east", "north", "magnification")
    )
    beta = peer.ray_shooting(-east, north, [MASS, SHEAR])
    np.testing.assert_allclose(beta, [[-0.04] * 4, [0.06] * 4], atol=1e-7)
    days = peer.arrival_time(-east, north, [MASS, SHEAR])
    np.testing.assert_allclose([mock.truth[f"delays.{k}-A"] for k in "BCD"], days[1:] - days[0], rtol=1e-5)
    assert np.abs(mock.delays.days - (days[1:] - days[0])).max() < 4
    assert mock.parts["points"].sum() == pytest.approx(30 * np.abs(magnification).sum(), rel=0.003)
    assert (mock.truth["h0_model"], mock.truth["theta_e_total"]) == pytest.approx((70, 1.0), rel=0.02)


def test_a_rotated_frame_puts_each_image_where_its_wcs_says():
    turned = simulate(MODEL, replace(SETTINGS, rotation=90.0))
    column, row = turned.quasar_pixels["A"]
    assert column - 19.5 == pytest.approx(-turned.truth["quasar.images.A.north"] / SCALE)
    rows, columns = np.indices((SIDE, SIDE))
    near = turned.parts["points"] * (np.hypot(columns - column, rows - row) < 5.5)
    assert ((near * columns).sum(), (near * rows).sum()) == pytest.approx(
        (column * near.sum(), row * near.sum()), abs=0.005 * near.sum()
    )


def test_perfect_optics_give_the_obstructed_airy_pattern():
    optics = AdaptiveOptics(aberration=0.0, jitter=0.0, core_fraction=1.0)
    psf = optics.draw(0.01, 0.5, np.random.default_rng(0))
    x = np.pi * 0.01 * np.arange(1, 51) / optics.diffraction
    airy = (2 * (j1(x) - OBSTRUCTION * j1(OBSTRUCTION * x)) / x / (1 - OBSTRUCTION**2)) ** 2
    np.testing.assert_allclose(psf[50, 51:] / psf[50, 50], airy, atol=5e-4)


@pytest.mark.parametrize("correlation", [0.0, 0.3])
def test_noise_has_its_stated_variance_and_correlation(correlation):
    noise = add_noise(np.full((400, 400), 9.0), 0.05, 3600.0, correlation, np.random.default_rng(1)) - 9
    assert noise.var() == pytest.approx(0.05**2 + 9 / 3600, rel=0.02)
    assert np.mean(noise[1:] * noise[:-1]) / noise.var() == pytest.approx(correlation, abs=0.01)


def test_priors_are_drawn_and_ties_followed():
    mass = replace(MODEL.lens.mass, slope=rd.Uniform(1.9, 2.0), center=rd.Ref("lens.light.center"))
    light = replace(MODEL.lens.light, center=rd.Position(east=rd.Normal(0.0, 0.01)))
    truth = simulate(replace(MODEL, lens=replace(MODEL.lens, mass=mass, light=light)), SETTINGS).truth
    assert 1.9 < truth["lens.mass.slope"] < 2.0
    assert truth["lens.mass.center.east"] == truth["lens.light.center.east"] != 0


def test_a_random_quad_is_repeatable_and_hides_its_psf():
    first, again = random_quad(3, 48), random_quad(3, 48, psf_known=True)
    np.testing.assert_array_equal(first.image.pixels, again.image.pixels)
    assert first.image.psf is None
    assert again.image.psf is again.psf
    model, data = first.fit_inputs()
    assert sorted(model.source.quasar.images) == list("ABCD")
    assert data["delays"].pairs == (("B", "A"), ("C", "A"), ("D", "A"))


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        (Galaxy(z=2.0), {}, "source.light: a simulation must know the light"),
        (replace(MODEL.source, quasar=Quasar()), {"quasar_flux": 0.0}, "simulate.quasar_flux"),
        (replace(MODEL.source, position=rd.Position(3.0, 0.0)), {}, "only one image"),
        (MODEL.source, {"side": 20}, "outside the frame"),
        (MODEL.source, {"sky_noise": -1.0}, "simulate.sky_noise"),
    ],
)
def test_bad_input_names_its_key(source, changes, message):
    with pytest.raises(rd.InputError, match=message):
        simulate(replace(MODEL, source=source), replace(SETTINGS, **changes))
