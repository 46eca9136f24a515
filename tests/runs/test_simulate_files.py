import json
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import refsdal as rd
from refsdal.runs.config import read_config
from refsdal.runs.simulate import simulate_config

EXAMPLE = (Path(__file__).parents[2] / "examples/mock.toml").read_text()
SMALL = EXAMPLE.replace("side = 80 ", "side = 40 ").replace("pixel_scale = 0.04", "pixel_scale = 0.08")


@pytest.fixture
def run(tmp_path):
    def simulate(text):
        (tmp_path / "mock.toml").write_text(text)
        return simulate_config(tmp_path / "mock.toml", tmp_path / "out")

    return simulate


def test_the_files_read_back_as_the_mock(run, tmp_path):
    text = SMALL.replace("seed = 1", "rotation = 25")
    mock = run(text)
    config = read_config(tmp_path / "out/fit.toml")
    image, delays = config.load_data().values()
    assert image.psf is None
    np.testing.assert_allclose(image.pixels, mock.image.pixels, rtol=1e-6)
    np.testing.assert_allclose(image.grid.coordinates(), mock.image.grid.coordinates(), atol=1e-6)
    np.testing.assert_allclose(delays.days, mock.delays.days, atol=1e-7)
    true = fits.getdata(tmp_path / "out/true_image.fits")
    assert np.mean((image.pixels - true) ** 2 / image.variance(true)) == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(image.variance(true), mock.image.variance(true), rtol=1e-6)
    assert sorted(config.model.source.quasar.images) == list("ABCD")
    truth = json.loads((tmp_path / "out/truth.json").read_text())["parameters"]
    assert (truth["h0_model"], truth["lens.mass.theta_e"]) == (70, 0.9)

    (tmp_path / "out/fit.toml").write_text("# edited")
    run(text)
    assert (tmp_path / "out/fit.toml").read_text() == "# edited"
    with pytest.raises(rd.InputError, match="holds results"):
        run(SMALL)


def test_a_galaxy_source_comes_with_its_psf(run, tmp_path):
    fits.writeto(tmp_path / "star.fits", np.exp(-np.sum(np.mgrid[-7:8, -7:8] ** 2, axis=0) / 4))
    mock = run(SMALL.split("quasar_flux")[0] + 'psf = "star.fits"')
    (image,) = read_config(tmp_path / "out/fit.toml").load_data().values()
    np.testing.assert_allclose(image.psf.values, mock.psf.values, atol=1e-7)
    assert image.psf.fwhm == pytest.approx(2.355 * 2**0.5, rel=0.05)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed", "sead", "simulate.sead: unknown key; did you mean 'seed'"),
        ("side = 40", "side = 40.5", "simulate.side: is 40.5"),
        ("seeing = 0.45", "seeing = -1", "simulate.optics.seeing"),
        ("seed = 1", 'psf = "star.fits"', "give only one"),
        ("flux = 900, ", "", "lens.light: a simulation must know the light"),
    ],
)
def test_bad_input_names_its_file_and_key(run, old, new, message):
    with pytest.raises(rd.InputError, match=f"mock.toml.*{message}"):
        run(SMALL.replace(old, new))
