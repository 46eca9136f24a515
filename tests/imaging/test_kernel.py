import numpy as np
import pytest
from scipy.special import ndtr

from refsdal import InputError
from refsdal.imaging.kernel import Kernel


def star(shape, column, row, fwhm):
    """A Gaussian integrated over each pixel."""
    along = [
        np.diff(ndtr((np.arange(n + 1) - 0.5 - at) * 2.3548 / fwhm))
        for n, at in zip(shape, (row, column), strict=True)
    ]
    return np.outer(*along)


def centre_of(kernel):
    return np.add(kernel.offset, len(kernel.values) // 2)


@pytest.mark.parametrize("fwhm", [0.7, 1.2, 2, 7])
@pytest.mark.parametrize(
    ("shape", "column", "row"), [((41, 41), 20, 20), ((40, 40), 19.5, 19.5), ((50, 37), 16.3, 30.8)]
)
def test_samples_are_kept_and_the_centre_is_found(shape, column, row, fwhm):
    samples = star(shape, column, row, fwhm)
    kernel = Kernel.from_array(300 * samples)
    side = len(kernel.values)
    assert kernel.values.shape == (side, side) and side % 2 == 1
    assert np.abs(kernel.offset).max() <= 0.5 + 1e-9
    assert kernel.values.max() == pytest.approx(samples.max(), rel=1e-5)
    if fwhm > 1:
        expected = star((side, side), *centre_of(kernel), fwhm)
        assert np.abs(kernel.values - expected).max() < 0.02 * expected.max()
    if fwhm >= 2:
        assert kernel.fwhm == pytest.approx(np.hypot(fwhm, 0.68), rel=0.1)


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_an_oversampled_psf_is_integrated_over_a_pixel(factor):
    kernel = Kernel.from_array(star((60, 60), 31, 28.2, 1.5 * factor), factor)
    pixels = kernel.values[::factor, ::factor] * factor**2
    expected = star(pixels.shape, *centre_of(kernel) / factor, 1.5)
    assert np.abs(pixels - expected).max() < 2e-3 * expected.max()


@pytest.mark.parametrize("fwhm", [2, 8])
def test_damage_is_mended(fwhm):
    clean = star((41, 41), 20, 20, fwhm)
    damaged = clean + 1e-3 * clean.max() * np.random.default_rng(0).normal(size=clean.shape)
    damaged[5, 7], damaged[22, 23], damaged[30, 3:5] = 50, 9, 7
    damaged[16, 20], damaged[33, 33], damaged[:3, :3] = np.nan, -5, np.inf
    kernel = Kernel.from_array(damaged)
    assert np.abs(kernel.values - clean).max() < 0.04 * clean.max()
    assert kernel.offset == pytest.approx((0, 0), abs=0.03)


@pytest.mark.parametrize("side", [3, 11])
def test_a_single_pixel_is_a_psf(side):
    delta = np.pad([[1.0]], side // 2)
    np.testing.assert_array_equal(Kernel.from_array(delta).values, delta)


GOOD = star((31, 31), 15, 15, 3)
NOISE = np.random.default_rng(0).normal(size=GOOD.shape)


@pytest.mark.parametrize(
    "samples",
    [
        np.ones((9, 9)),
        NOISE,
        NOISE + 5,
        NOISE + 1e3 * np.pad([[1]], 15),
        -GOOD,
        GOOD - 0.002,
        GOOD * np.nan,
        GOOD[15:],
        GOOD + np.roll(GOOD, 9, 0),
        GOOD.clip(0, 0.3 * GOOD.max()),
        star((9, 9), 4, 4, 30),
        GOOD[0],
    ],
)
def test_what_is_no_psf_is_refused(samples):
    with pytest.raises(InputError, match="is not a PSF"):
        Kernel.from_array(samples)


@pytest.mark.parametrize("factor", [0, 1.5, 100])
def test_oversampling_is_a_small_whole_number(factor):
    with pytest.raises(InputError, match="psf_oversampling"):
        Kernel.from_array(GOOD, factor)


def test_real_stars(sample_data):
    for path in (sample_data / "imaging" / "B0712+472" / "frames").glob("*_psf.fits"):
        assert Kernel.read(path).fwhm == pytest.approx(8, abs=1)
