import numpy as np
import pytest
from astropy.io import fits
from matplotlib.image import imread
from typer.testing import CliRunner

from refsdal import InputError
from refsdal.cli.main import app
from refsdal.radio.grid import RadioGrid
from refsdal.radio.observation import Observation
from refsdal.radio.simulator import simulate_visibilities
from refsdal.runs.config import read_config

ROWS, COLUMNS = np.indices((80, 90))
LENS, IMAGES = (44.0, 41.0), [(68.0, 59.0), (34.0, 33.5)]  # an isothermal sphere of 21.25 pixels


def spot(column, row, width=1.1):
    return np.exp(-0.5 * ((COLUMNS - column) ** 2 + (ROWS - row) ** 2) / width**2)


def save(path, quasar=1.0):
    light = 300 * np.exp(-np.hypot(np.hypot(COLUMNS - LENS[0], ROWS - LENS[1]), 1) / 4)
    light += quasar * (2400 * spot(*IMAGES[0]) + 1000 * spot(*IMAGES[1]))
    path.parent.mkdir(exist_ok=True)
    fits.writeto(path, light + np.random.default_rng(0).normal(size=light.shape))
    return path


def init(*words):
    return CliRunner().invoke(app, ["init", *map(str, words)], catch_exceptions=False)


@pytest.fixture
def image(tmp_path):
    return save(tmp_path / "sci.fits")


def test_two_bands_make_a_configuration_that_can_be_moved(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    files = [save(project / folder / "sci.fits") for folder in ("f814w", 'a "$b$".c')]
    result = init(
        *files, "--out", project / "new" / "lens.toml", "--pixel-scale", 0.05, "--exposure-time", 900
    )
    assert '2 quasar images; Einstein radius about 1.06"' in result.stdout
    moved = project.rename(tmp_path / "moved") / "new"
    config = read_config(moved / "lens.toml")
    assert list(config.load_data()) == ["f814w", "a___b___c"]
    assert (config.model.lens.position.x, config.model.lens.position.y) == LENS
    assert [(at.x, at.y) for at in config.model.source.quasar.images.values()] == IMAGES
    assert imread(moved / "lens.png").std() > 0.1
    assert sorted(path.name for path in moved.iterdir()) == ["lens.png", "lens.toml"]


def test_the_commented_keys_are_valid(image, tmp_path):
    init(image, "--out", tmp_path / "a.toml", "--pixel-scale", 0.05)
    lines = (tmp_path / "a.toml").read_text().splitlines()
    lines = [
        line[2:] if line.startswith(("# z", "# psf", "# mask", "# [", '# "')) else line for line in lines
    ]
    (tmp_path / "a.toml").write_text("\n".join(lines))
    assert list(read_config(tmp_path / "a.toml").data_sets) == ["sci", "delays"]


def test_what_a_fit_would_lack_is_said(tmp_path):
    fits.writeto(tmp_path / "psf.fits", spot(45, 40, 3.3))
    wide = init(
        save(tmp_path / "a.fits"),
        "--out",
        tmp_path / "a.toml",
        "--pixel-scale",
        0.05,
        "--psf",
        tmp_path / "psf.fits",
    )
    assert "psf_oversampling" in wide.stderr
    assert "2 quasar images" in wide.stdout
    bare = init(save(tmp_path / "b.fits", quasar=0), "--out", tmp_path / "b.toml", "--pixel-scale", 0.05)
    for words in ("neither arcs nor", "data.b.psf: missing", "no photon noise"):
        assert words in bare.stderr
        assert words in (tmp_path / "b.toml").read_text()


@pytest.mark.parametrize("name", ["lens.toml", "lens.png"])
def test_a_users_file_is_kept(image, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}: exists already"):
        init(image, "--out", tmp_path / "lens.toml", "--pixel-scale", 0.05)
    assert {path.name for path in tmp_path.iterdir()} == {name, "sci.fits"}
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sci.fits"], "has no WCS; give --pixel-scale"),
        (["gone.fits"], "gone.fits: No such file"),
        (["sci.fits", "./sci.fits"], "given twice"),
        (["sci.fits", "--psf", "a.fits", "--psf", "b.fits"], "--psf: 2 given for 1"),
        (["sci.fits", "--out", "lens.png"], "cannot hold a configuration"),
        (["sci.fits", "--pixel-scale", "0.05", "--out", "sci.fits/a.toml"], "can be written"),
        (["sky.fits", "--pixel-scale", "0.05"], "sky.fits: no galaxy stands out"),
    ],
)
def test_bad_input_writes_nothing(image, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    fits.writeto("sky.fits", np.random.default_rng(0).normal(size=(60, 60)))
    with pytest.raises(InputError, match=message):
        init("--out", "lens.toml", *words)
    assert {path.name for path in tmp_path.iterdir()} == {"sci.fits", "sky.fits"}


def test_visibilities(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    sky = np.pad([[0.1]], (9, 6))
    plan = Observation(hours=6, integration=900, frequency=1e8, bandwidth=1e6, windows=1)
    simulate_visibilities(tmp_path / "vlbi.uvfits", sky, RadioGrid(16, 0.02), plan, noise=1e-3)
    init(tmp_path / "vlbi.uvfits", "--out", tmp_path / "radio.toml")
    assert read_config(tmp_path / "radio.toml").input_files() == [tmp_path / "vlbi.uvfits"]
    assert imread(tmp_path / "radio.png").std() > 0.1
