import shutil

import jax
import numpy as np
import pytest
from astropy.io import fits

import refsdal as rd
from refsdal.radio import transform, uvfits

GRID = {"size": 49, "pixel_scale": 0.005, "center": {"east": 0.01, "north": 0.02}}
SHORT = {"stations": rd.Observation().stations[:6], "hours": 6, "integration": 600}


@pytest.fixture(scope="module")
def path(simulate):
    return simulate(**SHORT)


@pytest.fixture(scope="module")
def reduction(path, tmp_path_factory):
    return rd.Visibilities.read(path, **GRID).reduce(tmp_path_factory.mktemp("cache"))


def test_everything_equals_the_direct_sums(path, samples, fringes, tmp_path, monkeypatch):
    monkeypatch.setattr(transform, "BATCH", 1000)
    monkeypatch.setattr(uvfits, "BLOCK_SAMPLES", 700)
    data = rd.Visibilities.read(path, primary_beam=0.3, flag=["EF-JB"], **GRID)
    reduction, (u, v, values, weight) = data.reduce(tmp_path), samples(data)
    rng, (x, y) = np.random.default_rng(0), reduction.grid.coordinates()
    mask = (rng.random(x.shape) < 0.1) & (x > -0.08) & (y < 0.07)
    x, y, reduction = x[mask], y[mask], reduction.with_mask(mask)
    response = fringes(u, v, -x, y) * 0.5 ** ((x**2 + y**2) / 0.15**2)
    dense = (response.conj().T * weight @ response).real
    flux, operator = rng.random((2, len(x))) * 1e-2, reduction.operator()
    np.testing.assert_allclose(operator(flux), flux @ dense, atol=1e-8 * abs(flux @ dense).max())
    np.testing.assert_allclose(operator.diagonal, dense.diagonal(), rtol=1e-8)
    single = jax.jit(lambda operator, flux: operator(flux))(reduction.operator(np.float32), flux)
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, flux @ dense, atol=1e-5 * abs(flux @ dense).max())
    residual = values - response @ flux[0]
    chi2, totals = weight @ abs(residual) ** 2, reduction.totals
    assert operator.misfit(flux)[0] + totals.chi2_constant == pytest.approx(chi2, rel=1e-8)
    assert reduction.chi2(reduction.image(flux[0])) == pytest.approx(chi2, rel=1e-8)
    assert (totals.count, totals.log_det_noise) == pytest.approx(
        (len(u), 2 * np.log(2 * np.pi / weight).sum())
    )
    expected = ((weight * residual) @ fringes(u, v, -x, y).conj()).real / weight.sum()
    np.testing.assert_allclose(reduction.residual_image(reduction.image(flux[0]))[mask], expected, atol=1e-8)


def test_the_true_sky_leaves_noise_with_north_up_and_east_left(reduction):
    sky = np.zeros((49, 49))
    sky[24 + 6, 24 - 4], sky[24 - 4, 24 + 10] = 0.2, 0.1
    assert reduction.chi2(sky) / (2 * reduction.totals.count) == pytest.approx(1, abs=0.05)
    assert reduction.noise == pytest.approx(1e-4, rel=1e-3)
    assert abs(reduction.residual_image(sky)).max() < 5e-4
    assert reduction.mask[sky > 0].all()
    ra, dec = reduction.wcs.pixel_to_world_values(20, 30)
    offset = (ra - 117.92283) * np.cos(np.radians(dec)), dec - 27.27544
    assert 3600 * np.array(offset) == pytest.approx([0.03, 0.05], abs=1e-6)


def test_default_grid_finds_emission_far_from_the_phase_centre(simulate, tmp_path):
    path = simulate([(0.3, 0.2, 0.2), (0.1, 0.25, 0.01)], **SHORT)
    reduction = rd.Visibilities.read(path).reduce(tmp_path)
    x, y = (axis[reduction.mask] for axis in reduction.grid.coordinates())
    assert max(np.hypot(x + 0.3, y - 0.2).min(), np.hypot(x + 0.1, y - 0.25).min()) < 0.005
    assert reduction.grid.size * reduction.grid.pixel_scale < 0.8


def test_files_with_other_phase_centres_combine(simulate, tmp_path):
    here = simulate([(0.03, 0.05, 0.2)], **SHORT)
    moved = {"ra": 117.92283 + 0.1 / 3600 / np.cos(np.radians(27.27544)), "dec": 27.27544 + 0.2 / 3600}
    there = simulate([(-0.07, -0.15, 0.2)], seed=1, frequency=1.4e9, **moved, **SHORT)
    both, sky = rd.Visibilities.read([here, there], **GRID).reduce(tmp_path), np.zeros((49, 49))
    sky[30, 20] = 0.2
    assert both.noise == pytest.approx(1e-4 / 2**0.5, rel=1e-3)
    assert both.chi2(sky) / (2 * both.totals.count) == pytest.approx(1, abs=0.05)
    with pytest.raises(rd.InputError, match="different pointings"):
        rd.Visibilities.read([here, there], primary_beam=1.0, **GRID).reduce(tmp_path)


def test_cache_serves_only_the_same_data_and_settings(path, simulate, tmp_path):
    own, cache = shutil.copy(path, tmp_path / "own.uvfits"), tmp_path / "cache"

    def reduce(**changes):
        data = rd.Visibilities.read(own, **GRID | changes)
        return data.reduce(cache), "scatter" in vars(data)

    (first, computed), (again, recomputed) = reduce(), reduce()
    assert (computed, recomputed) == (True, False)
    assert (again.totals, again.grid, again.phase_center) == (first.totals, first.grid, first.phase_center)
    np.testing.assert_array_equal(again.beam_sum, first.beam_sum)
    next(cache.iterdir()).write_bytes(b"PK\3\4 cut short")
    assert reduce()[1]
    for change in ({"pixel_scale": 0.004}, {"center": {}}, {"primary_beam": 9}, {"mask_padding": 1}):
        other, computed = reduce(**change)
        assert computed and other.fingerprint == first.fingerprint
    for change in ({"flag": ["EF"]}, {"noise": "stored"}, {"max_noise": 1}):
        other, computed = reduce(**change)
        assert computed and other.fingerprint != first.fingerprint
    opened = rd.Visibilities.read(own, **GRID)
    shutil.copy(simulate(seed=5, **SHORT), own)
    shutil.copystat(path, own)
    assert reduce()[0].totals.chi2_constant != first.totals.chi2_constant
    with pytest.raises(rd.InputError, match="changed after"):
        opened.reduce(cache)


def test_masks_from_regions_and_images(path, reduction, tmp_path):
    x, y = reduction.grid.coordinates()
    (tmp_path / "mask.reg").write_text(f'icrs\ncircle(117.92283,{27.27544 + 0.05 / 3600:.11f},0.0212")\n')
    mask = rd.Visibilities.read(path, mask=tmp_path / "mask.reg", **GRID).reduce(tmp_path).mask
    np.testing.assert_array_equal(mask, np.hypot(x, y - 0.05) < 0.0212)
    other = rd.RadioGrid(100, 0.0025)
    eastern = (other.coordinates()[0] < -0.051) * 1.0
    fits.writeto(tmp_path / "mask.fits", eastern, other.wcs(reduction.phase_center).to_header())
    mask = rd.Visibilities.read(path, mask=tmp_path / "mask.fits", **GRID).reduce(tmp_path).mask
    np.testing.assert_array_equal(mask, (x < -0.051) & (x > -0.126) & (y < 0.124))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pixel_scale": 0.05}, "pixel_scale: 0.05 arcsec is too coarse"),
        ({"size": 10_000}, "size: .* 4096"),
        ({"pixelscale": 1}, "did you mean 'pixel_scale'"),
        ({"max_noise": 1e-9, **GRID}, "every sample is flagged as noisy"),
        ({"max_noise": 1e-9}, "every sample is flagged as noisy"),
        ({"center": {"east": 300}, "size": 32, "mask_threshold": 0.1}, "too far for a flat sky"),
    ],
)
def test_bad_settings(path, tmp_path, options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.Visibilities.read(path, **options).reduce(tmp_path)


def test_an_empty_sky_is_reported(simulate, tmp_path):
    with pytest.raises(rd.InputError, match="no emission"):
        rd.Visibilities.read(simulate([], **SHORT), **GRID).reduce(tmp_path)
