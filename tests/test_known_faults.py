"""Faults that users of other lensing codes have met, where no test of a single part covers them."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import refsdal as rd
from refsdal.inference.layout import Layout
from refsdal.lensing.distances import ARCSEC, LIGHT_SPEED
from refsdal.lensing.kinematics import apertures, grid, jeans
from refsdal.light.profiles import Scales

ROUND = {"e1": 0.0, "e2": 0.0, "center": rd.Position(0.0, 0.0)}
RATIO = 2.0  # D_s / D_ds


@pytest.mark.parametrize(
    "profile",
    [rd.Sersic(r_eff=1.0, n=6.0, **ROUND), rd.MultiGaussian(twist1=0.0, twist2=0.0, **ROUND)],
    ids=lambda profile: type(profile).__name__,
)
def test_round_light_has_finite_gradients_at_its_centre(profile):
    def total(profile):
        return profile.shapes(jnp.array([0.0, 50.0]), jnp.zeros(2), Scales(0.02, 3.0)).sum()

    with jax.enable_x64(False):
        assert np.isfinite(jax.tree.leaves(jax.jit(jax.value_and_grad(total))(profile))).all()


def test_zero_shear_has_its_true_gradient():
    slopes = jax.jit(jax.jacrev(lambda g: jnp.stack(rd.Shear(*g).deflection(2.0, 3.0))))(np.zeros(2))
    np.testing.assert_allclose(slopes, [[2, 3], [-3, 2]])


def test_all_profiles_and_the_kinematics_share_one_einstein_radius():
    """Isothermal spheres obey theta_e = 4 pi (sigma / c)^2 D_ds / D_s, with <v_los^2> = 2 sigma^2 / 3."""
    same = {"theta_e": 1.3, **ROUND}
    spheres = [rd.SIE(**same), rd.PowerLaw(slope=2.0, **same), rd.PseudoIsothermal(core=0.0, **same)]
    others = [rd.PowerLaw(slope=1.6, **same), rd.PointMass(theta_e=1.3)]
    wide = [rd.Aperture.fibre(3000.0, seeing=50.0)]

    def sigma(sphere):
        return rd.velocity_dispersion([sphere], lambda r: (1 + r**2) ** -2, wide, rd.Anisotropy(), RATIO)[0]

    bends, sigmas = jax.jit(
        lambda: ([one.deflection(0.5, 1.2) for one in spheres + others], list(map(sigma, spheres)))
    )()
    np.testing.assert_allclose(np.hypot(*np.transpose(bends)), 1.3, rtol=1e-5)
    np.testing.assert_allclose(6 * np.pi * (np.array(sigmas) / LIGHT_SPEED) ** 2 / RATIO / ARCSEC, 1.3, 1e-3)


def test_a_dispersion_does_not_move_with_the_integration_grid(monkeypatch):
    def sigma():
        for matrix in (grid.basis, grid.outward_integral, grid.deprojection):
            matrix.cache_clear()
        slit, galaxy = rd.Aperture.slit(0.81, 0.7, seeing=0.7), rd.PowerLaw(theta_e=1.6, slope=2.3, q=1.0)
        return jax.jit(
            lambda: rd.velocity_dispersion(
                [galaxy], lambda r: jnp.exp(-7.67 * r**0.25), [slit], rd.Anisotropy(r_ani=0.5), RATIO
            )
        )()

    with monkeypatch.context() as patch:
        radii = np.linspace(np.log(1e-6), np.log(1e6), 400)
        for module in (grid, apertures, jeans):
            patch.setattr(module, "LOG_RADII", radii)
        fine, step = np.linspace(radii[0], radii[-1], 4000, retstep=True)
        patch.setattr(apertures, "_FINE", fine)
        patch.setattr(apertures, "_STEP", step)
        finer = sigma()
    assert 0 < abs(sigma() / finer - 1) < 2e-4


def test_no_prior_on_the_ellipticity_admits_an_unphysical_shape():
    with pytest.raises(rd.InputError, match="e1: the prior reaches unphysical values"):
        Layout.of(rd.SIE(e1=rd.Uniform(-1, 1), e2=rd.Uniform(-1, 1)))
    widest = Layout.of(rd.SIE(theta_e=1.0, e1=rd.Uniform(-0.7, 0.7), e2=rd.Normal(0.0, 50.0)))
    corners = np.array(list(product([-40.0, 40.0], repeat=2)))
    q = jax.jit(jax.vmap(lambda u: widest.bind(u).derived()["q"]))(corners)
    np.testing.assert_allclose(q, (1 - 0.7 * 2**0.5) / (1 + 0.7 * 2**0.5), rtol=0.01)


def program_length(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text().count("\n")


@pytest.mark.parametrize(
    "compute",
    [
        lambda n, x: rd.GaussianSum(peaks=[1.0] * n, sigmas=np.geomspace(0.1, 3, n), **ROUND).deflection(
            x, x
        ),
        lambda n, x: rd.MultiGaussian(count=n, twist1=0.0, twist2=0.0, **ROUND).shapes(
            x, x, Scales(0.02, 3.0)
        ),
    ],
    ids=["mass", "light"],
)
def test_the_program_does_not_grow_with_the_components_or_the_points(compute):
    small, large = (program_length(lambda x, n=n: compute(n, x), np.ones(n**2)) for n in (4, 40))
    assert large < 1.2 * small
