import jax
import numpy as np
import pytest
from astropy import constants, units
from astropy.cosmology import FlatwCDM
from lenstronomy.LensModel.lens_model import LensModel

from refsdal.errors import InputError
from refsdal.lensing.distances import Cosmology, delay_days
from refsdal.lensing.flexion import flexion_shift
from refsdal.lensing.geometry import Position
from refsdal.lensing.images import find_images
from refsdal.lensing.lens import Lens
from refsdal.lensing.profiles import SIE, PointMass, PowerLaw, Shear, Sheet

COSMOLOGY, ASTROPY = Cosmology(h0=70.0, omega_m=0.3, w=-0.9), FlatwCDM(H0=70, Om0=0.3, w0=-0.9)


@pytest.mark.parametrize(("omega_m", "w"), [(0.3, -1.0), (0.05, -2.5), (0.5, -0.4)])
def test_distances_match_astropy(omega_m, w):
    ours, theirs = Cosmology(67.0, omega_m, w), FlatwCDM(H0=67, Om0=omega_m, w0=w)
    near, far = np.array([0.01, 0.3, 2.0, 0.5]), np.array([0.02, 0.65, 7.0, 20.0])
    d_d, d_s = theirs.angular_diameter_distance(near), theirs.angular_diameter_distance(far)
    d_ds = (theirs.comoving_distance(far) - theirs.comoving_distance(near)) / (1 + far)
    density = constants.c**2 / (4 * np.pi * constants.G) * d_s * d_d / d_ds * units.arcsec.to("rad") ** 2
    np.testing.assert_allclose(ours.angular_distance(near, far), d_ds.value, rtol=1e-7)
    np.testing.assert_allclose(ours.distance_ratio(near, far), d_s / d_ds, rtol=1e-7)
    ddt = (1 + near) * d_d * d_s / d_ds
    np.testing.assert_allclose(ours.time_delay_distance(near, far), ddt.value, rtol=1e-7)
    np.testing.assert_allclose(ours.critical_density(near, far), density.to_value("Msun"), rtol=1e-7)


def test_the_einstein_radius_counts_every_deflector():
    sphere = PowerLaw(theta_e=1.2, slope=2.0, q=1.0, center=Position(0.1, 0.2))
    inside, outside = (PointMass(theta_e=0.3, center=Position(east, 0.0)) for east in (0.6, 3.0))
    lens = Lens.single_plane([sphere, inside, outside, Shear(0.1, 0.05), Sheet(0.1)])
    radii = jax.jit(jax.vmap(lambda guess: lens.einstein_radius((-0.1, 0.2), guess)))(
        np.array([0.3, 1.0, 9.0])
    )
    np.testing.assert_allclose(radii, np.roots([0.9, -1.2, -0.09]).max(), rtol=1e-8)


def test_shear_and_convergence_are_those_of_the_profiles():
    lens = Lens.single_plane([Shear(0.1, -0.05), Sheet(0.2)])
    assert lens.shear(0.3, 0.4) == pytest.approx((0.1, -0.05))
    assert lens.magnification(0.3, 0.4) == pytest.approx(1 / (0.8**2 - 0.1**2 - 0.05**2))


PLANES = [
    (0.5, [PowerLaw(theta_e=1.2, slope=2.1, e1=0.1, e2=0.05)]),
    (0.8, [SIE(theta_e=0.4, q=1.0, center=Position(-2.0, 1.0))]),
    (0.2, [SIE(theta_e=0.2, q=1.0, center=Position(3.0, 0.5))]),
    (0.5, [Shear(0.03, -0.02)]),
]
THEIR_PLANES = [
    {"theta_E": 1.2, "gamma": 2.1, "e1": 0.1, "e2": 0.05, "center_x": 0, "center_y": 0},
    {"theta_E": 0.4, "center_x": 2.0, "center_y": 1.0},
    {"theta_E": 0.2, "center_x": -3.0, "center_y": 0.5},
    {"gamma1": 0.03, "gamma2": -0.02, "ra_0": 0, "dec_0": 0},
]


def peer(z_source):
    return LensModel(
        ["EPL", "SIS", "SIS", "SHEAR"],
        lens_redshift_list=[z for z, _ in PLANES],
        multi_plane=True,
        z_source=z_source,
        z_source_convention=2.0,
        cosmo=ASTROPY,
    )


@pytest.mark.filterwarnings("ignore:Cosmology is provided")
@pytest.mark.parametrize("z_source", [2.0, 1.1, 3.5])
def test_multi_plane_images_and_delays_match_lenstronomy(z_source):
    lens = Lens.multi_plane(PLANES, COSMOLOGY, z_source, z_lens=0.5, z_reference=2.0)
    source = [float(value) for value in jax.jit(Lens.trace)(lens, 0.7, 0.9)]
    images = find_images(lens, *source)
    assert len(images.x) >= 2
    traced = peer(z_source).ray_shooting(images.x, images.y, THEIR_PLANES)
    np.testing.assert_allclose(np.transpose(traced) - source, 0, atol=1e-8)
    delays = delay_days(images.fermat_potential, COSMOLOGY.time_delay_distance(0.5, z_source))
    expected = peer(z_source).arrival_time(images.x, images.y, THEIR_PLANES)
    np.testing.assert_allclose(np.diff(delays), np.diff(expected), rtol=1e-6)
    slope = jax.jit(jax.grad(Lens.fermat_potential, argnums=(1, 2)))(lens, images.x[0], images.y[0], *source)
    np.testing.assert_allclose(slope, 0, atol=1e-10)


def test_a_plane_behind_the_source_does_nothing():
    lens = Lens.multi_plane([(0.5, [Sheet(0.1)]), (1.5, [Sheet(0.3)])], COSMOLOGY, 1.0, z_lens=0.5)
    assert lens.trace(1.0, 2.0) == pytest.approx((0.9, 1.8))


@pytest.mark.parametrize(("z_source", "z_reference"), [(0.4, 2.0), (2.0, 0.7)])
def test_impossible_redshifts_are_refused(z_source, z_reference):
    with pytest.raises(InputError, match="source at z"):
        Lens.multi_plane(PLANES, COSMOLOGY, z_source, z_lens=0.5, z_reference=z_reference)


def test_the_flexion_shift_fades_behind_the_lens():
    redshifts = np.array([0.2, 0.5, 0.9, 2.0, 3.0])
    shift = flexion_shift(1.2, 0.5, 4.0, z_neighbour=redshifts, z_lens=0.5, z_source=2.0, cosmology=COSMOLOGY)
    lens, neighbour, source = ASTROPY.comoving_distance([0.5, 0.9, 2.0]).value
    lever = (neighbour - lens) / neighbour * source / (source - lens)
    np.testing.assert_allclose(shift, np.array([1, 1, (1 - lever) ** 2, 0, 0]) * 0.6**2 / 64, atol=1e-12)


def test_rays_traced_in_blocks_land_where_they_do_alone():
    lens = Lens.multi_plane(PLANES, COSMOLOGY, 2.0, z_lens=0.5)
    x, y, trace = np.linspace(-2, 2, 750), np.linspace(-3, 3, 701)[:, None], jax.jit(Lens.trace)
    many = np.array(trace(lens, x, y))
    np.testing.assert_allclose(many[:, ::100], trace(lens, x, y[::100]), rtol=1e-10, atol=1e-12)
