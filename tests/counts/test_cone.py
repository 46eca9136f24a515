"""The light cone, against closed forms, measured galaxies and a non-linear power spectrum."""

from dataclasses import replace

import numpy as np
import pytest
from lenstronomy.LensModel.Profiles.nfw import NFW

from refsdal.counts.cone.lensing import paint
from refsdal.counts.cone.patches import load_patch, patch_path
from refsdal.counts.cone.profile import TRUNCATION, whole_mass


@pytest.fixture
def patches(cone):
    return [load_patch(cone.settings, seed) for seed in range(6)]


@pytest.mark.parametrize("size", [0.4, 6.0])
def test_a_halo_shears_like_a_point_mass_from_outside(size):
    position, concentration = np.array([[127.7, 128.2]]), np.array([6.0])
    _, gamma1, gamma2 = paint(256, position, np.ones(1), np.array([size]), concentration)
    offset = (np.arange(256) - position[0, 0]) + 1j * (np.arange(256)[:, None] - position[0, 1])
    ring = (np.abs(offset) > 8) & (np.abs(offset) < 14)
    expected = -whole_mass(concentration) / np.pi / offset[ring].conj() ** 2
    assert np.mean((gamma1 + 1j * gamma2)[ring] / expected) == pytest.approx(1, abs=0.05)


def test_a_halo_shears_like_nfw_near_its_centre():
    size, c = 100.0, 6.0
    kappa, gamma1, _ = paint(512, np.array([[0.0, 0.0]]), np.ones(1), np.array([size]), np.array([c]))
    scale, x = size / TRUNCATION / c, np.arange(1.0, 8)
    density = 1 / (4 * np.pi * scale**3 * (np.log1p(c) - c / (1 + c)))
    xx, _, _, yy = NFW().hessian(x, 0 * x, scale, NFW.rho02alpha(density, scale))
    # Truncation takes a tenth of the mass from within the virial radius, and the centre makes that up.
    np.testing.assert_allclose(gamma1[0, 1:8], 1.1 * (xx - yy) / 2, rtol=0.04)
    np.testing.assert_allclose(kappa[0, 1:8], 1.1 * (xx + yy) / 2, rtol=0.1)


def test_convergence_correlates_as_the_nonlinear_power_spectrum_says(patches):
    """The references are Limber integrals over CAMB's HMcode-2020 for Planck 2018, at 28 and 56 arcsec."""
    maps = np.array([patch.lensing_to(1.4).reshape(3, 128, 128) for patch in patches])
    kappa = maps[:, 0]
    found = [np.mean(kappa * (np.roll(kappa, n, 1) + np.roll(kappa, n, 2))) / 2 for n in (1, 2)]
    np.testing.assert_allclose(found, [6.05e-4, 3.94e-4], rtol=0.25)
    assert abs(kappa.mean()) < 1e-4
    assert np.mean(maps[:, 1:] ** 2) * 2 == pytest.approx(kappa.var(), rel=0.15)


def test_galaxies_are_as_many_and_as_clustered_as_measured(patches):
    """Fassnacht et al. 2011: the pure-parallel counts of Table 3, and w(theta) of section 4.4."""
    counts = np.mean(
        [np.histogram(p.magnitude.astype(float) - 0.42, np.arange(18.5, 25))[0] for p in patches], 0
    )
    np.testing.assert_allclose(counts * np.pi * (45 / 3600) ** 2, [0.5, 1.6, 3.5, 7.5, 17.6, 34.9], rtol=0.2)
    for m in (22, 23, 24):
        cells = [p.position[np.abs(p.magnitude - 0.42 - m) < 0.5].astype(int) >> 9 for p in patches]
        n = np.array([np.bincount(c @ [128, 1], minlength=128**2).reshape(128, 128) for c in cells])
        w = np.mean(n * (np.roll(n, 1, 1) + np.roll(n, 1, 2))) / 2 / n.mean() ** 2 - 1
        assert w == pytest.approx(10 ** (-1 - 0.22 * (m - 19)) * (28.1 / 60) ** -0.8, rel=0.3)


def test_the_cache_is_keyed_by_settings_and_survives_damage(cone):
    tiny = replace(cone.settings, side=600.0, rays=16, z_max=1.0)
    first, path = load_patch(tiny, 0), patch_path(tiny, 0)
    assert path != patch_path(replace(tiny, satellite_mass_ratio=12.0), 0)
    written = path.stat().st_mtime_ns
    np.testing.assert_array_equal(load_patch(tiny, 0).lensing, first.lensing)
    assert path.stat().st_mtime_ns == written
    path.write_bytes(path.read_bytes()[:500])
    np.testing.assert_array_equal(load_patch(tiny, 0).position, first.position)
