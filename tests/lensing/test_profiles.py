import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel

from refsdal.errors import InputError
from refsdal.lensing import profiles as mass
from refsdal.lensing.geometry import Position, circularize
from refsdal.lensing.lens import Lens
from refsdal.lensing.profiles.composite import sersic_b

X, Y = np.random.default_rng(0).uniform(-3, 3, (2, 60))
CENTER, THEIR_CENTER = Position(east=-0.1, north=0.2), {"center_x": 0.1, "center_y": 0.2}
SHAPE = {"e1": 0.2, "e2": -0.15}
OURS, THEIRS = {"center": CENTER, **SHAPE}, THEIR_CENTER | SHAPE
ORIGIN = {"ra_0": 0, "dec_0": 0}


def power_law(slope, e1, e2):
    theirs = {"theta_E": 1.3, "gamma": slope, "e1": e1, "e2": e2, **THEIR_CENTER}
    return mass.PowerLaw(theta_e=1.3, slope=slope, e1=e1, e2=e2, center=CENTER), [("EPL", theirs)], 1e-8


def gaussian(peak, sigma, e1, e2):
    theirs = {"amp": 2 * np.pi * sigma**2 * peak, "sigma": sigma, "e1": e1, "e2": e2, **THEIR_CENTER}
    return "GAUSSIAN_ELLIPSE_KAPPA", theirs


def multipole(m, a, b):
    return "MULTIPOLE", {"m": m, "a_m": 2 * np.hypot(a, b), "phi_m": np.arctan2(b, a) / m, **THEIR_CENTER}


PEERS = {
    "steep": power_law(2.4, 0.2, -0.15),
    "shallow and flat": power_law(1.5, -0.5, 0.45),
    "sie": (mass.SIE(theta_e=1.3, **OURS), [("EPL", {"theta_E": 1.3, "gamma": 2, **THEIRS})], 1e-8),
    "round": (
        mass.PowerLaw(theta_e=1.3, slope=1.8, q=1, center=CENTER),
        [("SPP", {"theta_E": 1.3, "gamma": 1.8, **THEIR_CENTER})],
        1e-8,
    ),
    "sphere": (mass.SIE(theta_e=0.4, q=1, center=CENTER), [("SIS", {"theta_E": 0.4, **THEIR_CENTER})], 1e-8),
    "cored": (
        mass.PseudoIsothermal(theta_e=1.3, core=0.2, **OURS),
        [("NIE", {"theta_E": 1.3, "s_scale": 0.2, **THEIRS})],
        1e-8,
    ),
    "point": (
        mass.PointMass(theta_e=0.4, center=CENTER),
        [("POINT_MASS", {"theta_E": 0.4, **THEIR_CENTER})],
        1e-8,
    ),
    "shear": (mass.Shear(0.05, -0.02), [("SHEAR", {"gamma1": 0.05, "gamma2": -0.02, **ORIGIN})], 1e-8),
    "sheet": (mass.Sheet(0.1), [("CONVERGENCE", {"kappa": 0.1, **ORIGIN})], 1e-8),
    "multipoles": (
        mass.Multipoles(a3=0.01, b3=-0.02, a4=0.03, b4=0.01, center=CENTER),
        [multipole(3, 0.01, -0.02), multipole(4, 0.03, 0.01)],
        1e-8,
    ),
    "round nfw": (
        mass.NFW(kappa_s=0.3, r_s=2.0, q=1, center=CENTER),
        [("NFW", {"Rs": 2.0, "alpha_Rs": 4 * 0.3 * 2.0 * (1 - np.log(2)), **THEIR_CENTER})],
        1e-7,
    ),
    "round sersic": (
        mass.SersicMass(kappa_eff=0.5, r_eff=1.2, n=4.0, q=1, center=CENTER),
        [("SERSIC", {"k_eff": 0.5, "R_sersic": 1.2, "n_sersic": 4.0, **THEIR_CENTER})],
        1e-3,  # their b_n is a straight-line approximation
    ),
    "gaussians": (
        mass.GaussianSum(peaks=[9, 0.4], sigmas=[0.1, 1.5], e1=[0.2, -0.1], e2=0.1, center=CENTER),
        [gaussian(9, 0.1, 0.2, 0.1), gaussian(0.4, 1.5, -0.1, 0.1)],
        1e-6,
    ),
}


@pytest.mark.parametrize("name", PEERS)
def test_deflections_and_arrival_times_match_lenstronomy(name):
    profile, parts, tolerance = PEERS[name]
    names, values = zip(*parts, strict=True)
    peer, lens = LensModel(list(names)), Lens.single_plane([profile])
    beta, fermat = jax.jit(lambda: (lens.trace(X, Y), lens.fermat_potential(X, Y, 0.1, -0.05)))()
    np.testing.assert_allclose(beta, peer.ray_shooting(X, Y, values), rtol=0, atol=tolerance)
    if name != "gaussians":  # the peer integrates this potential numerically, point by point
        assert np.ptp(fermat - peer.fermat_potential(X, Y, values, 0.1, -0.05)) < 3 * tolerance


def nfw(x):
    f = np.real(np.emath.arccos(1 / x) / np.emath.sqrt(x**2 - 1))
    return 2 * (1 - abs(f)) / (x**2 - 1)


R = np.hypot(*circularize(X - 0.1, Y - 0.2, **SHAPE))
Z = X - 0.1 + 1j * (Y - 0.2)
CONVERGENCES = {
    "power_law": (mass.PowerLaw(theta_e=1.3, slope=2.2, **OURS), 0.4 * (1.3 / R) ** 1.2),
    "pseudo_isothermal": (mass.PseudoIsothermal(theta_e=1.3, core=0.2, **OURS), 0.65 / np.hypot(R, 0.2)),
    "sersic": (
        mass.SersicMass(kappa_eff=0.5, r_eff=1.2, n=3.0, **OURS),
        0.5 * np.exp(-sersic_b(3.0) * ((R / 1.2) ** (1 / 3) - 1)),
    ),
    "exponential": (mass.ExponentialDisc(kappa_0=2.0, r_s=0.7, **OURS), 2 * np.exp(-R / 0.7)),
    "nfw": (mass.NFW(kappa_s=0.3, r_s=2.0, **OURS), 0.3 * nfw(R / 2)),
    "gaussians": (
        mass.GaussianSum(peaks=[3.0, 0.4], sigmas=[0.2, 1.5], **OURS),
        3 * np.exp(-((R / 0.2) ** 2) / 2) + 0.4 * np.exp(-((R / 1.5) ** 2) / 2),
    ),
    "multipoles": (
        mass.Multipoles(a3=0.01, b3=0.0, a4=0.0, b4=0.02, slope=1.8, center=CENTER),
        abs(Z) ** -0.8 * (0.01 * np.cos(3 * np.angle(Z)) + 0.02 * np.sin(4 * np.angle(Z))),
    ),
    "third_order": (mass.ThirdOrder(0.02, -0.01, 0.03, 0.04), 0.02 * X - 0.01 * Y),
}


@pytest.mark.parametrize("name", CONVERGENCES)
def test_the_potential_gives_the_deflection_and_that_the_stated_convergence(name):
    profile, expected = CONVERGENCES[name]

    @jax.jit
    def fields(x, y):
        gradient = jax.grad(lambda x, y: profile.potential(x, y).sum(), argnums=(0, 1))(x, y)
        return gradient, profile.deflection(x, y), Lens.single_plane([profile]).convergence(x, y)

    gradient, deflection, convergence = fields(X, Y)
    np.testing.assert_allclose(gradient, deflection, atol=1e-6)
    np.testing.assert_allclose(convergence, expected, atol=2e-6)


def test_the_third_order_potential_follows_its_formula():
    r, phi = np.hypot(X, Y), np.arctan2(Y, X)
    profile = mass.ThirdOrder(0.02 * np.cos(1), 0.02 * np.sin(1), 0.03 * np.cos(1.2), 0.03 * np.sin(1.2))
    expected = r**3 * (0.02 / 4 * np.cos(phi - 1) + 0.03 / 6 * np.cos(3 * (phi - 0.4)))
    np.testing.assert_allclose(profile.potential(X, Y), expected, atol=1e-12)


def power_law_deflection(p):
    profile = mass.PowerLaw(theta_e=p[0], slope=p[1], e1=p[2], e2=p[3], center=Position(p[4], p[5]))
    return jnp.stack(profile.deflection(jnp.array(X, float), jnp.array(Y, float)))


def test_the_power_law_derivatives_match_finite_differences():
    value, first = jax.jit(power_law_deflection), jax.jit(jax.jacfwd(power_law_deflection))
    second = jax.jit(jax.jacfwd(jax.grad(lambda p: power_law_deflection(p).sum())))
    for point in np.array([[1.3, 2.2, 0.2, -0.3, 0.1, 0.05], [1.0, 2.0, 0.0, 0.0, 0.0, 0.0]]):
        steps = 1e-5 * np.eye(6)
        slopes = [(value(point + step) - value(point - step)) / 2e-5 for step in steps]
        curvatures = [(first(point + step) - first(point - step)).sum(axis=(0, 1)) / 2e-5 for step in steps]
        np.testing.assert_allclose(first(point), np.stack(slopes, axis=-1), atol=1e-6)
        np.testing.assert_allclose(second(point), curvatures, atol=1e-5, rtol=1e-6)


def test_single_precision_agrees_with_double():
    point = np.array([1.3, 2.2, 0.3, -0.3, 0.1, 0.05])
    with jax.enable_x64(False):
        single = jax.jit(power_law_deflection)(point)
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, jax.jit(power_law_deflection)(point), atol=3e-6)


ROUND = {"e1": 0.0, "e2": 0.0, "center": Position(0.0, 0.0)}
SPECIAL = [
    mass.PowerLaw(theta_e=1.0, slope=2.0, **ROUND),
    mass.SIE(theta_e=1.0, q=1.0, center=Position(0.0, 0.0)),
    mass.PseudoIsothermal(theta_e=1.0, core=0.0, **ROUND),
    mass.PointMass(theta_e=1.0),
    mass.Shear(gamma=0.0, angle=0.0),
    mass.SersicMass(kappa_eff=1.0, r_eff=1.0, n=4.0, **ROUND),
    mass.ExponentialDisc(kappa_0=1.0, r_s=1.0, **ROUND),
    mass.NFW(kappa_s=1.0, r_s=1.0, **ROUND),
    mass.GaussianSum(peaks=[1.0], sigmas=[0.1], **ROUND),
    mass.Multipoles(a3=0.0, b3=0.0, a4=0.0, b4=0.0),
]


@pytest.mark.parametrize("profile", SPECIAL, ids=lambda profile: type(profile).__name__)
def test_two_orders_of_derivatives_are_finite_at_the_special_points(profile):
    def total(profile):
        lens, x, y = Lens.single_plane([profile]), jnp.array([0.0, 1.0]), jnp.zeros(2)
        return lens.jacobian(x, y).sum() + profile.potential(x, y).sum()

    with jax.enable_x64(False):  # the narrower range is the harder case
        results = jax.jit(jax.value_and_grad(total))(profile)
    assert np.isfinite(jax.tree.leaves(results)).all()


def test_angles_are_degrees_east_of_north():
    assert mass.Shear(gamma=0.1, angle=0.0).deflection(1.0, 1.0) == pytest.approx((-0.1, 0.1))
    components = mass.Shear(gamma=0.1, angle=30.0).components
    assert mass.Shear(*components).derived() == pytest.approx({"gamma": 0.1, "angle": 30.0})
    lens = Lens.single_plane([mass.SIE(theta_e=1.0, q=0.5, angle=30.0)])
    along_major_axis = jax.jit(lens.convergence)(-np.sin(np.pi / 6), np.cos(np.pi / 6))
    assert along_major_axis == pytest.approx(0.5 / 0.5**0.5)


def test_a_shear_given_in_both_forms_is_refused():
    with pytest.raises(InputError, match="not both"):
        mass.Shear(gamma1=0.1, angle=3.0)
