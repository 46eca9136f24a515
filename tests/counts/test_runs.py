"""`refsdal counts` and its demo, from the configuration to the folder."""

import json
from pathlib import Path

import pytest
from astropy.table import Table

from refsdal.counts.kappa_prior import read_kappa_prior
from refsdal.errors import InputError
from refsdal.files.tables import read_table
from refsdal.runs.folder import output_folder

CONFIG = """
[fields]
system = "vega"
min_fwhm = 0
[selection]
bright = 22.5
[apertures]
radii = [45]
[lenses.'../<b>$\\\\x$']
catalogue = "lens.fits"
ra = "10:00:00"
dec = -0.02
z_source = 1.4
[controls.random]
fields = ["control*.fits"]
"""


@pytest.fixture
def counts(tmp_path, mock_catalogue, refsdal):
    Table(mock_catalogue(number=2000)).write(tmp_path / "lens.fits")
    for seed in (1, 2):
        Table(mock_catalogue(ra=seed, number=2000, seed=seed)).write(tmp_path / f"control{seed}.fits")

    def run(config):
        (tmp_path / "counts.toml").write_text(config)
        return refsdal("counts", tmp_path / "counts.toml", "--out", tmp_path / "out")

    return run


def test_a_run_keeps_names_as_text_and_results_safe(counts, tmp_path):
    assert counts(CONFIG)[0] == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["control_count"] == pytest.approx(2000 / 400**2 * 6342 * (10**-0.15 - 10**-0.75), rel=0.06)
    (lens,) = summary["lenses"].values()
    assert (tmp_path / "out" / lens["kappa_ext"]["file"]).resolve().parent == (
        tmp_path / "out/kappa"
    ).resolve()
    assert abs(read_kappa_prior(tmp_path / "out" / lens["kappa_ext"]["file"]).from_normal(0.0)) < 0.05
    assert "../&lt;b&gt;" in (page := (tmp_path / "out/report.html").read_text())
    assert "../<b>" not in page
    assert "other settings" in counts(CONFIG.replace("[45]", "[40]"))[2]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [("z_source = 1.4\nshear = [0.9, 0.001]", "too few"), ("z_source = 4.5", "the light cone covers")],
)
def test_a_lens_beyond_the_simulation_fails_aloud(counts, tmp_path, keys, cause):
    assert counts(CONFIG.replace("z_source = 1.4", keys))[0] == 1
    assert f"has no prior: {cause}" in (tmp_path / "out/report.html").read_text()
    assert not (tmp_path / "out/kappa").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dec = -0.02", "dec = 0.035", "masked or off the field of lens.fits"),
        ("dec = -0.02", "dec = 60", "100% masked or off the field of lens.fits; check its position"),
        ("dec = -0.02", "", "give either ra and dec"),
        ('"10:00:00"', '"150:00:00"', "ra"),
        ('system = "vega"', "", "system: missing"),
        ("min_fwhm", "min_fhwm", "did you mean 'min_fwhm'"),
        ("min_fwhm = 0", 'min_fwhm = 0\ncolumns = { magnitude = "F814W" }', "no column named F814W"),
        ("control*", "elsewhere*", "no file matches"),
        ("[45]", "[45]\nlens_clearance = 1e6", "only 0 apertures"),
        ("[45]", '[45]\n[kappa]\nmatch = ["z"]', "have no redshift"),
        ("[45]", '[45]\n[kappa]\nmatch = ["count@120"]', "apertures.radii"),
    ],
)
def test_faults_are_named(counts, old, new, message):
    status, _, error = counts(CONFIG.replace(old, new))
    assert status == 2
    assert message in error.splitlines()[-1]


def test_the_slacs_example(sample_data, refsdal, tmp_path):
    example = (Path(__file__).parents[2] / "examples/slacs_counts.toml").read_text()
    (tmp_path / "slacs.toml").write_text(
        example.replace("../../shared/data", sample_data.resolve().as_posix())
    )
    refsdal("counts", tmp_path / "slacs.toml", "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    table = read_table(sample_data / "counts/slacs_acs_fields/lenses.csv")
    assert [summary["lenses"][name]["count"] for name in table.text("name")] == table.numbers("n45").tolist()
    assert summary["control_count"] == pytest.approx(81, abs=4)
    assert (tmp_path / "out/report.html").read_text().count("<img") == 12


def test_the_demo_finds_the_truth(refsdal, tmp_path):
    assert refsdal("demo", "counts", "--out", tmp_path)[0] == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    priors = [lens["kappa_ext"] for lens in summary["lenses"].values()]
    truth = read_table(tmp_path / "inputs/lenses.csv").numbers("true_kappa")
    assert sum(p["lower"] < kappa < p["upper"] for p, kappa in zip(priors, truth, strict=True)) >= 5
    narrowest = summary["apertures"][-1]
    excess = sum(narrowest["samples"]["bright galaxies"]["mean_counts"]) - sum(
        narrowest["samples"]["grid"]["mean_counts"]
    )
    assert 1 < excess / sum(narrowest["clustering_correction"]) < 3  # bright galaxies cluster more than most


def test_a_folder_belongs_to_one_run(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    data.write_text("1")

    def enter(folder=out, command="counts", radius=45):
        with output_folder(folder, command, {"radius": radius}, [data]):
            pass

    enter(radius=30)  # it wrote nothing, so it has no claim
    with output_folder(out, "counts", {"radius": 45}, [data]):
        (out / "result").write_text("kept")
        with pytest.raises(InputError, match="another run is writing"):
            enter()
    enter()
    for change, message in (({"radius": 30}, "other settings"), ({"command": "fit"}, "refsdal counts")):
        with pytest.raises(InputError, match=message):
            enter(**change)
    with pytest.raises(InputError, match="not a refsdal run"):
        enter(tmp_path)
    data.write_text("2")
    with pytest.raises(InputError, match="other data"):
        enter()
    assert (out / "result").read_text() == "kept"
