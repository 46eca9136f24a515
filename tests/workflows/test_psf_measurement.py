"""The PSF of frames that are drawn here from Gaussians, with none of the product's rendering."""

import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from scipy import signal
from typer.testing import CliRunner

import refsdal as rd
from refsdal.cli.main import app
from refsdal.imaging.kernel import Kernel
from refsdal.imaging.pixels import windowed_centroid
from refsdal.workflows.psf_points import cutouts, usable_points

STEPS = (np.arange(5) - 2) / 5


def optical(x, y):
    """A tilted core, a halo and two opposite speckles, of unit flux."""

    def gaussian(x, y, a, b):
        return np.exp(-((x / a) ** 2 + (y / b) ** 2) / 2) / (2 * np.pi * a * b)

    speckles = gaussian(x - 3, y + 2, 1, 1) + gaussian(x + 3, y - 2, 1, 1)
    return (
        0.6 * gaussian(0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x, 1.2, 0.9)
        + 0.34 * gaussian(x, y, 2.6, 2.6)
        + 0.03 * speckles
    )


def seen(x, y):
    return sum(optical(x + dx, y + dy) for dx in STEPS for dy in STEPS) / STEPS.size**2


def true_psf(half, oversampling=1):
    offsets = np.arange(-half, half + 1) / oversampling
    values = seen(offsets, offsets[:, None])
    return values / values.sum()


def frame(side, points, extended=0.0):
    """With unit noise, on a sky of 5."""
    rows, columns = np.indices((side, side))
    light = sum(flux * seen(columns - x, rows - y) for x, y, flux in points)
    return light + extended + np.random.default_rng(0).normal(5, 1, (side, side))


def image_of(pixels, **options):
    return rd.Image.from_arrays(pixels, pixel_scale=0.05, noise=1.0, **options)


def distance(psf, truth):
    return np.linalg.norm(psf / psf.sum() - truth) / np.linalg.norm(truth)


def test_the_command_finds_stars_and_writes_a_psf_that_reads_back_centred(tmp_path):
    stars = np.array([(30.3, 25.6, 9000), (120.8, 40.2, 6000), (70.5, 125.9, 4000)])
    fits.writeto(tmp_path / "<b>.fits", frame(150, stars))
    arguments = ["psf", str(tmp_path / "<b>.fits"), "--out", str(tmp_path / "psf"), "--pixel-scale", "0.05"]
    assert CliRunner().invoke(app, [*arguments, "--radius", "12"], catch_exceptions=False).exit_code == 0

    summary = json.loads((tmp_path / "psf/summary.json").read_text())
    assert summary["converged"] and summary["warnings"] == []
    assert summary["reduced_chi2"] == pytest.approx(1, abs=0.2)
    kernel = Kernel.read(tmp_path / "psf/psf.fits")
    assert np.abs(kernel.offset).max() < 0.02
    off = distance(kernel.values, true_psf(len(kernel.values) // 2, kernel.oversampling))
    assert off < 0.012 and summary["relative_error"] == pytest.approx(off, rel=0.3)
    assert distance(fits.getdata(tmp_path / "psf/psf_pixels.fits"), true_psf(12)) < 0.012
    assert fits.getdata(tmp_path / "psf/psf.fits", "ERROR").shape == (73, 73)

    table = Table.read(tmp_path / "psf/points.csv")
    for name, truth, limit in zip(("x", "y", "flux"), stars.T, (0.02, 0.02, 300), strict=True):
        assert (np.abs(table[name] - truth) < 4 * table[f"{name}_error"]).all()
        assert table[f"{name}_error"].max() < limit
    assert "&lt;b&gt;.fits" in (tmp_path / "psf/report.html").read_text()


def test_on_a_galaxy_and_a_ring_the_core_is_measured_and_the_error_covers_the_halo():
    points = np.array([(36.6, 25.2, 5000), (32.3, 33.6, 4000), (14.7, 32.1, 3000), (20.4, 11.9, 2000)])
    radius = np.hypot(*np.indices((49, 49)) - 24)
    light = 150 * np.exp(-radius / 2.5) + 40 * np.exp(-(((radius - 12.6) / 1.8) ** 2) / 2)
    pixels = frame(49, points, signal.fftconvolve(light, true_psf(12), "same"))
    found = rd.measure_psf(image_of(pixels), points[:, :2].round(), radius=12)

    assert found.converged
    psf, table = found.at_pixels(found.values), np.array(found.points)
    assert distance(psf[9:-9, 9:-9], true_psf(3)) < 0.06
    assert distance(psf, true_psf(12)) < 2 * found.relative_error < 0.25
    assert table[:, :2] == pytest.approx(points[:, :2], abs=0.04)
    assert (np.abs(table[:, :3] - points) < 3 * table[:, 3:6]).all()
    assert windowed_centroid(found.values, 36, 36, 3) == pytest.approx((36, 36), abs=0.05)


def test_the_errors_of_very_bright_points_cover_their_pixel_phase():
    points = np.array([(36.2, 25.8, 5e4), (32.3, 33.7, 4e4), (14.8, 32.2, 3e4), (20.7, 11.3, 2e4)])
    found = rd.measure_psf(image_of(frame(49, points)), points[:, :2].round(), radius=12)
    table = np.array(found.points)
    assert 0.3 < np.sqrt(np.mean(((table[:, :2] - points[:, :2]) / table[:, 3:5]) ** 2)) < 2


def test_a_lone_star_keeps_its_halo_and_gets_a_warning():
    found = rd.measure_psf(image_of(frame(41, [(20.2, 19.7, 20000)])), [(20, 20)], radius=12)
    assert distance(found.at_pixels(found.values), true_psf(12)) < 0.02
    assert found.points[0].flux == pytest.approx(20000, rel=0.02)
    assert ["one point alone" in warning for warning in found.warnings] == [True]


def test_a_saturated_star_gives_only_its_wings_and_no_pixel_counts_twice():
    pixels = frame(70, [(20.2, 30.4, 60000), (45.7, 33.1, 4000)]).clip(max=1000)
    image, points = usable_points(image_of(pixels), [(20, 30), (46, 33)])
    assert points.whole.tolist() == [False, True]
    assert not image.usable[pixels == 1000].any()
    used = [np.argwhere(one.image.usable) + one.corner[::-1] for one in cutouts(image, points, 12)]
    assert len(used) == 2 and len(np.unique(np.vstack(used), axis=0)) == len(np.vstack(used))


@pytest.mark.parametrize(
    ("flux", "positions", "options", "message"),
    [
        (0, None, {}, "no point source stands out"),
        (0, [(20, 20)], {}, "too little signal"),
        (100, [(20, 20)], {}, "too little signal"),
        (60000, [(20, 20)], {}, "saturated"),
        (60000, None, {}, "saturated"),
        (9000, [(20, 20)], {"saturation": 300}, "saturated"),
        (9000, [(20, 41)], {}, "outside the 41 x 41 frame"),
        (9000, [(20, np.nan)], {}, "outside"),
        (9000, [(20, 20), (20.2, 20)], {}, "given twice"),
        (9000, [20, 20], {}, "pairs"),
        (9000, None, {"psf": true_psf(30, 3)}, "check its oversampling"),
        (9000, None, {"psf": np.random.default_rng(1).normal(size=(21, 21))}, "is not a PSF"),
    ],
)
def test_what_cannot_give_a_psf_is_refused(flux, positions, options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.measure_psf(image_of(frame(41, [(20.2, 19.9, flux)]).clip(max=1000), **options), positions)


def test_a_position_that_is_no_pixel_is_refused(tmp_path):
    with pytest.raises(rd.InputError, match="X,Y"):
        CliRunner().invoke(
            app, ["psf", "a.fits", "--out", str(tmp_path), "--at", "3"], catch_exceptions=False
        )
