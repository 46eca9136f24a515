import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from typer.testing import CliRunner

from refsdal.cli.inspect import inspect
from refsdal.cli.main import app
from refsdal.errors import InputError


def test_inspect_an_image(tmp_path):
    white = np.random.default_rng(0).normal(size=(80, 101))
    pixels = 0.02 * (white[:, 1:] + 0.4 * white[:, :-1]) / np.hypot(1, 0.4)
    pixels[3, 4], pixels[40, 40] = np.nan, 5
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -1e-5, "CDELT2": 1e-5, "CROTA2": -30}
    fits.writeto(tmp_path / "a.fits", pixels, fits.Header(cards | {"BUNIT": "ELECTRONS/S", "EXPTIME": 900}))
    facts = json.loads(CliRunner().invoke(app, ["inspect", str(tmp_path / "a.fits"), "--json"]).stdout)
    assert facts["shape"] == {"columns": 100, "rows": 80}
    assert facts["pixel_scale"] == pytest.approx(0.036)
    assert facts["orientation"] == {"from": "WCS", "up_position_angle": 30, "mirrored": False}
    assert facts["noise"] == pytest.approx(0.02, rel=0.05)
    assert (facts["electrons_per_unit"], facts["unusable_pixels"], facts["bad_pixels"]) == (900, 1, 1)
    assert facts["correlation"]["along_rows"] == pytest.approx(0.4 / 1.16, abs=0.05)
    assert facts["correlation"]["along_columns"] == 0


@pytest.mark.parametrize("name", ["galaxies.csv", "galaxies.fits"])
def test_inspect_names_a_catalogue(tmp_path, name):
    Table({"RA": [10.0, 10.1], "Dec": [2.0, 2.1], "mag": [22.0, 23.0]}).write(tmp_path / name)
    with pytest.raises(InputError, match=r"is a catalogue.*refsdal counts"):
        inspect(tmp_path / name)


def test_inspect_needs_no_pixel_scale(tmp_path):
    fits.writeto(tmp_path / "a.fits", np.random.default_rng(0).normal(size=(40, 40)))
    for options, scale in (([], "unknown"), (["--pixel-scale", "0.05"], "0.05")):
        lines = CliRunner().invoke(app, ["inspect", str(tmp_path / "a.fits"), *options]).stdout.splitlines()
        assert ["pixel_scale", scale] in [line.split() for line in lines]
