from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lenstronomy.GalKin.galkin import Galkin
from scipy.integrate import quad
from scipy.special import gamma

from refsdal.errors import InputError
from refsdal.lensing.distances import ARCSEC, LIGHT_SPEED
from refsdal.lensing.geometry import Position
from refsdal.lensing.kinematics import Anisotropy, Aperture, velocity_dispersion
from refsdal.lensing.profiles import SIE, GaussianSum, Multipoles, PowerLaw, Shear, Sheet

RATIO = 2.0
SPHERE_VARIANCE = LIGHT_SPEED**2 * ARCSEC * RATIO / (4 * np.pi)  # of an isothermal sphere with theta_e = 1


def plummer(radius):
    return (1 + radius**2) ** -2


def dispersion(profiles, light, apertures, **anisotropy):
    return jax.jit(lambda: velocity_dispersion(profiles, light, apertures, Anisotropy(**anisotropy), RATIO))()


@pytest.mark.parametrize("anisotropy", [{"beta": -2.0}, {"beta": 0.9}, {"r_ani": 0.5}])
def test_a_wide_aperture_obeys_the_virial_theorem(anisotropy):
    def sersic(radius):
        return jnp.exp(-7.67 * radius**0.25)

    sigma = dispersion([SIE(theta_e=1.0, q=1.0)], sersic, [Aperture.fibre(3000.0, seeing=50.0)], **anisotropy)
    assert sigma**2 == pytest.approx(2 / 3 * SPHERE_VARIANCE, rel=1e-4)


@pytest.mark.parametrize(("slope", "beta"), [(1.7, 0.3), (2.3, -0.4)])
def test_power_laws_match_the_closed_form_under_seeing(slope, beta):
    """A tracer r^-2 in a power law has I sigma^2 proportional to R^(1 - slope) (Koopmans 2006)."""

    def projection(power):
        return np.sqrt(np.pi) * gamma((power - 1) / 2) / gamma(power / 2)

    def blurred(power):  # the mean of R^-power under a Gaussian of sigma 0.4
        return gamma(1 - power / 2) * (2 * 0.4**2) ** (-power / 2)

    speed = LIGHT_SPEED**2 * ARCSEC * RATIO / 2 / projection(slope)
    pressure = speed / (slope - 2 * beta) * (projection(slope) - beta * projection(slope + 2))
    expected = pressure * blurred(slope - 1) / (np.pi * blurred(1))
    pinhole = Aperture.slit(0.002, 0.002, seeing=0.4 * np.sqrt(8 * np.log(2)))
    sigma = dispersion([PowerLaw(theta_e=1.0, slope=slope, q=1.0)], lambda r: 1 / r, [pinhole], beta=beta)
    assert sigma == pytest.approx(np.sqrt(expected), rel=1e-3)


def test_radial_bins_of_a_self_gravitating_plummer_sphere_match_the_closed_form():
    """With kappa = (1 + R^2)^-2, a sum of Gaussians, sigma^2 = 3 pi G M / (64 sqrt(1 + R^2))."""
    rates = np.exp(np.arange(-8, 4, 0.4))
    stars = GaussianSum(peaks=0.4 * rates**2 * np.exp(-rates), sigmas=(2 * rates) ** -0.5)
    edges = np.array([0, 0.3, 1.0, 1.1, 3.0])
    bins = [Aperture.annulus(*pair, seeing=0.02) for pair in pairwise(edges)]
    softened = 1 + edges**2
    mean = np.diff(softened**-1.5) / 1.5 / np.diff(1 / softened)
    expected = 3 * np.pi / 64 * np.pi * SPHERE_VARIANCE * mean  # without the seeing, which adds 1e-4
    np.testing.assert_allclose(dispersion([stars], plummer, bins), np.sqrt(expected), rtol=3e-4)


def test_a_moffat_weights_the_light_as_its_formula_says():
    def mean(function):
        core = 0.7 / (2 * np.sqrt(2 ** (1 / 2.5) - 1))
        return quad(lambda r: r * plummer(r) * (1 + (r / core) ** 2) ** -2.5 * function(r), 0, np.inf)[0]

    def variance(r):  # of an isotropic Plummer tracer in the sphere
        def integrand(z):
            return (1 + r**2 + z**2) ** -2.5 * z**2 / (r**2 + z**2)

        return 3 * SPHERE_VARIANCE * quad(integrand, 0, np.inf)[0] / plummer(r)

    sigma = dispersion(
        [SIE(theta_e=1.0, q=1.0)], plummer, [Aperture.fibre(0.002, seeing=0.7, moffat_beta=2.5)]
    )
    assert sigma == pytest.approx(np.sqrt(mean(variance) / mean(np.ones_like)), rel=1e-4)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:lenstronomy")
@pytest.mark.parametrize(("model", "anisotropy"), [("OM", {"r_ani": 1.0}), ("const", {"beta": 0.3})])
def test_a_slit_matches_lenstronomy(model, anisotropy):
    pixels = np.linspace(-1.98, 1.98, 100)
    x, y = np.meshgrid(pixels, pixels)
    peer = Galkin(
        {"mass_profile_list": ["SPP"], "light_profile_list": ["HERNQUIST"], "anisotropy_model": model},
        {"aperture_type": "IFU_grid", "x_grid": x, "y_grid": y},
        {"psf_type": "GAUSSIAN", "fwhm": 0.7},
        {"d_d": 1000, "d_s": 1500, "d_ds": 1500 / RATIO},
        {"interpol_grid_num": 250, "max_integrate": 300, "min_integrate": 1e-3},
    )
    peer_light = [{"amp": 1.0, "Rs": 0.8}]
    (expected,) = peer.dispersion_map_grid_convolved(
        [{"theta_E": 1.6, "gamma": 2.1}],
        peer_light,
        anisotropy,
        supersampling_factor=1,
        voronoi_bins=np.where((abs(x) < 0.6) & (abs(y) < 0.36), 0, -1),
    )

    def hernquist(radius):
        s = radius / 0.8
        return ((2 + s**2) * abs(jnp.arccos(1 / s + 0j) / jnp.sqrt(s**2 - 1 + 0j)) - 3) / (1 - s**2) ** 2

    slit = Aperture.slit(1.2, 0.72, seeing=0.7)
    sigma = dispersion([PowerLaw(theta_e=1.6, slope=2.1, q=1.0)], hernquist, [slit], **anisotropy)
    np.testing.assert_allclose(sigma, expected, rtol=5e-3)


def test_only_the_round_galaxy_matters():
    slit = [Aperture.slit(1.0, 0.7, seeing=0.7)]
    full = [
        SIE(theta_e=1.0, q=0.6, angle=20.0, center=Position(0.1, 0.2)),
        Shear(0.1, 0.0),
        Sheet(0.2),
        Multipoles(a3=0.01, b3=0.0, a4=0.02, b4=0.0),
    ]
    expected = dispersion([SIE(theta_e=1.0, q=1.0)], plummer, slit)
    np.testing.assert_allclose(dispersion(full, plummer, slit), expected, rtol=1e-6)


def test_gradients_hold_in_single_precision():
    slit = [Aperture.slit(0.81, 0.7, seeing=0.7)]

    def sigma(p):
        galaxy = PowerLaw(theta_e=p[0], slope=p[1], e1=0.1, e2=0.0)
        return velocity_dispersion(
            [galaxy], lambda r: plummer(r / p[2]), slit, Anisotropy(p[4], p[3]), RATIO
        )[0]

    point, value = np.array([1.6, 2.6, 1.2, 0.1, -1.9]), jax.jit(sigma)
    expected = [(value(point + step) - value(point - step)) / 2e-5 for step in 1e-5 * np.eye(5)]
    with jax.enable_x64(False):
        single, gradient = jax.jit(jax.value_and_grad(sigma))(point)
    assert float(single) == pytest.approx(float(value(point)), rel=1e-5)
    np.testing.assert_allclose(gradient, expected, rtol=1e-3)


@pytest.mark.parametrize(
    "aperture",
    [
        lambda: Aperture.slit(1.0, -0.5, seeing=0.7),
        lambda: Aperture.annulus(1.0, 0.5, seeing=0.7),
        lambda: Aperture.fibre(3.0, seeing=0.0),
        lambda: Aperture.fibre(3.0, seeing=1.0, moffat_beta=1.0),
    ],
)
def test_impossible_apertures_are_refused(aperture):
    with pytest.raises(InputError, match="give"):
        aperture()
