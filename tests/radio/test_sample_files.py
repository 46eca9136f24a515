"""Files made by other software, against the values in their notes."""

import json

import numpy as np
import pytest
from astropy.io import fits
from typer.testing import CliRunner

import refsdal as rd
from refsdal.cli.main import app
from refsdal.radio.summary import describe_visibilities

SMALL, TINY = "j0751_mock/j0751_small_snr1x.uvfits", "j0751_mock/j0751_lwmp_nopos_nosub_0.000000_tiny.uvfits"
EHT = "m87_eht/SR1_M87_2017_100_lo_hops_netcal_StokesI"
SPT, DISC = "spt0346_alma/SPT0346-52_cont.bin", "galario_uvtable/uvtable.txt"
MOJAVE, J1033 = "m87_mojave/mojave.uvfits", "j1033_vlba/vis.fits"
J0414, PERSEUS = "mgj0414_vlba/vis_multichan.vis", "3c84_vlba/2010-11-01.UVP"
ALMA, VLA = (
    "ms_rasg/X5707_1spw_1scan_10chan_1time_1bl_noatm.ms",
    "ms_rasg/day2_TDEM0003_10s_norx_1src_1spw.ms",
)
LWA = "ms_rasg/test_adp4_0_00300673800807520000_58342_05_00_14.ms"

# Samples, their summed weight, the longest baseline, and the dirty image at (east, north).
FACTS = {
    SMALL: (5822, 3.716968e10, 5.831813e7, (0.094, 0.020, 5.80057e-3)),
    TINY: (2573, 4.284716e10, 6.044017e7, (0.092, 0.024, 6.10647e-3)),
    MOJAVE: (11892, 6.297262e6, 2.323808e8, (0, 0, 1.51925)),
    J1033: (80280, 4.526056e7, 4.418614e8, (0, 0, 0.519989)),
    J0414: (54416, 220824.1, 1.250766e8, (0, 0, 0.162076)),
    PERSEUS: (1202, 543785.7, 1.232293e9, (4e-5, 0, 2.32534)),
    SPT: (21669, 1.251740e9, 750088, (0.225, 0.975, 3.66633e-3)),
    DISC: (13923, 4923886.7, 719249, (-0.36, -0.09, 82.6003e-3)),
    f"{EHT}.uvfits": (4734, 6.417724e7, 8.243659e9, (0, 0, -0.139133)),
    f"{EHT}.csv": (2367, 6.417724e7, 8.243659e9, (0, 0, -0.139133)),
    VLA: (174080, 26605, 123373.4, (0, 0, 3.54675e-5)),
    ALMA: (880, 1741.523, 25817.07, None),
    LWA: (48, 48, 3.212023, None),
}


def units(name):
    return {"wavelength": 1e-3} if name == DISC else {}


@pytest.mark.parametrize("name", FACTS)
def test_counts_weights_and_dirty_image(radio_data, samples, fringes, name):
    count, weight, longest, point = FACTS[name]
    data = rd.Visibilities.read(radio_data(name), noise="stored", **units(name))
    assert data.scatter[0].unflagged == count
    assert (data.scatter[0].weight, data.longest_baseline) == pytest.approx((weight, longest), rel=2e-6)
    if point:
        u, v, values, weights = samples(data)
        dirty = (weights * values) @ fringes(u, v, *point[:2]).conj() / weights.sum()
        assert dirty.real[0] == pytest.approx(point[2], rel=1e-5)


@pytest.mark.parametrize("name", [SMALL, TINY, MOJAVE, J1033, J0414, PERSEUS, SPT, DISC])
def test_inspect_finds_the_peak(radio_data, name):
    """The notes give the highest pixel of a grid; the peak between pixels is a little higher."""
    count, _, longest, (east, north, jy) = FACTS[name]
    flags = ["--wavelength", "0.001"] if name == DISC else []
    facts = json.loads(CliRunner().invoke(app, ["inspect", str(radio_data(name)), "--json", *flags]).stdout)
    peak = facts["dirty_peak"]
    assert facts["unflagged"] == count
    assert np.hypot(peak["east"] - east, peak["north"] - north) < 0.5 * 206265 / longest
    assert 0.9999 * jy < peak["jy"] < 1.04 * jy


@pytest.mark.parametrize(
    ("name", "method", "ratio"),
    [
        (SMALL, "hands", 0.99),
        (MOJAVE, "time", 1.08),
        (J1033, "time", 1.06),
        (J0414, "time", 0.44),
        (PERSEUS, "time", 0.97),
        (ALMA, "time", 1.04),
        (SPT, "neighbours", 0.975),
    ],
)
def test_noise_ratio(radio_data, name, method, ratio):
    (noise,) = rd.Visibilities.read(radio_data(name)).noise
    assert (noise.method, noise.ratio) == (method, pytest.approx(ratio, rel=0.03))


@pytest.mark.parametrize("kind", ["ms", "uvfits"])
def test_cross_hands_alone_are_refused(radio_data, kind):
    with pytest.raises(rd.InputError, match=r"zen.*no Stokes I, only XY"):
        rd.Visibilities.read(radio_data(f"ms_rasg/zen.2456865.60537.xy.uvcRREAAM.{kind}"))


def test_windows_of_different_shapes(radio_data):
    first, second = rd.Visibilities.read(radio_data("ms_two_windows/simple.ms"), noise="stored").blocks()
    assert (first.data.shape, second.data.shape) == ((10, 2, 1, 2), (10, 2, 1, 4))
    assert (first.weight.sum(), abs(first.data[2:7]).sum()) == pytest.approx((4e8, 2.771831))
    assert second.frequency[0, [0, -1]] == pytest.approx([1217.01326e6, 1217.10701e6], abs=10)


def test_copied_hands_count_once(radio_data, samples):
    assert len(samples(rd.Visibilities.read(radio_data(f"{EHT}.uvfits")))[0]) <= 2367
    assert describe_visibilities(radio_data(f"{EHT}.csv"))["dirty_peak"]["jy"] > -0.139133


def test_difmap_components_fit_3c84(radio_data, tmp_path):
    components = fits.getdata(radio_data("3c84_vlba/clean.fits"), "AIPS CC")
    east, north = (np.rint(components[name] * 3600 / 2e-5).astype(int) for name in ("DELTAX", "DELTAY"))
    grid = {"size": 540, "pixel_scale": 2e-5, "center": {"north": -150 * 2e-5}}
    reduction = rd.Visibilities.read(radio_data(PERSEUS), noise="stored", **grid).reduce(tmp_path)
    sky = np.zeros((540, 540))
    np.add.at(sky, (420 + north, 270 - east), components["FLUX"])
    assert reduction.chi2(sky) / (2 * reduction.totals.count) == pytest.approx(2.9585, abs=1e-3)


@pytest.mark.parametrize("name", [SMALL, SPT, J0414, VLA])
def test_fast_chi2_equals_the_direct_sum(radio_data, samples, fringes, tmp_path, name):
    east, north, jy = FACTS[name][3]
    grid = {"size": 32, "center": {"east": east, "north": north}, "mask_threshold": 1}
    data = rd.Visibilities.read(radio_data(name), **grid)
    reduction, sky = data.reduce(tmp_path), np.zeros((32, 32))
    sky[::8, 1::10] = np.random.default_rng(0).random((4, 4)) * jy
    (u, v, values, weight), (x, y) = samples(data), reduction.grid.coordinates()
    model = fringes(u, v, -x[sky > 0], y[sky > 0]) @ (sky * reduction.primary_beam)[sky > 0]
    assert reduction.chi2(sky) == pytest.approx(weight @ abs(values - model) ** 2, rel=1e-8)


@pytest.mark.parametrize(
    ("name", "images", "most"),
    [
        (SPT, [(0.225, 0.975), (1.125, -0.5), (0.025, -1.025)], 6000),
        (TINY, [(0.0925, 0.02325), (0.73825, 0.37225), (0.1735, 0.52125), (0.58625, -0.258)], 70_000),
    ],
)
def test_default_mask_holds_the_lensed_images(radio_data, tmp_path, name, images, most):
    reduction = rd.Visibilities.read(radio_data(name)).reduce(tmp_path)
    x, y = reduction.grid.axes
    assert all(reduction.mask[np.argmin(abs(y - north)), np.argmin(abs(x + east))] for east, north in images)
    assert reduction.mask.sum() < most
