import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import refsdal as rd
from refsdal.cli.main import app
from refsdal.inference.diagnostics import estimates
from refsdal.report.posterior import aligned
from refsdal.runs.compare import compare
from refsdal.runs.folder import output_folder
from refsdal.runs.store import save
from refsdal.workflows import comparison

POINTS = {"A": 1.5, "B": -0.5}  # north of a round lens whose Einstein radius is 1


def round_lens(result, slope, evidence):
    """A fit whose mass follows its light, with magnifications that are known in closed form."""
    rng = np.random.default_rng(1)
    values = {"lens.mass.slope": slope, "theta_e_total": 1.0, "lens.light.center.east": 0.0}
    for label, north in POINTS.items():
        values |= {f"quasar.images.{label}.east": 0.0, f"quasar.images.{label}.north": north}
    draws = {name: rng.normal(value, 1e-4, (4, 100)) for name, value in values.items()}
    lens = rd.Galaxy(
        mass=rd.PowerLaw(theta_e=1.0, q=1.0, center=rd.Ref("lens.light.center")),
        shear=(),
        light=rd.Sersic(center=rd.Position(rd.Normal(0.0, 0.1), 0.0)),
    )
    model = rd.Model(lens=lens)
    return replace(result, model=model, draws=draws, parameters=estimates(draws), log_evidence=evidence)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, result, data="pixels"):
        with output_folder(tmp_path / name, "fit", {"config": name, "data": data}) as folder:
            save(result, folder)

    return run


def test_models_are_ranked_and_their_lenses_compared(result, write, tmp_path):
    write("steep", round_lens(result, 2.2, (-110.0, 0.4)))
    write("<best>", round_lens(result, 2.0, (-100.0, 0.3)))
    ended = CliRunner().invoke(app, ["compare", "steep", "<best>", "--out", "both"])
    assert ended.exit_code == 0, ended.output
    assert "-10.00 +-0.50" in ended.stdout
    assert "disfavoured" in ended.stdout
    best, steep = json.loads((tmp_path / "both/comparison.json").read_text())["runs"]
    assert (best["folder"], steep["log_bayes_factor"]) == ("<best>", {"value": -10.0, "error": 0.5})
    assert steep["h0_shift"]["value"] == pytest.approx(0.2, abs=1e-3)  # H0 is proportional to slope - 1
    mu = {label: 1 / (1 - abs(r) ** -1.2) / (1 + 0.2 * abs(r) ** -1.2) for label, r in POINTS.items()}
    assert steep["magnifications"]["B"]["value"] == pytest.approx(mu["B"], rel=1e-3)
    assert steep["flux_ratios"]["B"]["value"] == pytest.approx(-mu["B"] / mu["A"], rel=1e-3)
    page = (tmp_path / "both/report.html").read_text(encoding="utf-8")
    assert "&lt;best&gt;" in page
    assert page.count("<img") == 2


def test_the_convergence_map_allows_for_a_shifted_origin(result):
    first, second = round_lens(result, 2.0, (0.0, 0.1)), round_lens(result, 2.2, (-1.0, 0.1))
    image = second.images["image"]
    moved = replace(image, grid=image.grid.with_origin(*image.grid.to_pixel(0.2, 0.0)))
    draws = second.draws | {"lens.light.center.east": second.draws["lens.light.center.east"] + 0.2}
    found = comparison.compare({"first": first, "second": replace(second, images={"x": moved}, draws=draws)})
    expected = 0.8 * np.hypot(*found.grid.coordinates()) ** -0.2 - 1
    np.testing.assert_allclose(found.differences["second"].convergence, expected, atol=1e-3)
    assert found.verdict("second") == "not ruled out"


def test_without_a_quasar_the_brightest_point_of_the_source_is_followed(result):
    image, fits = result.images["image"], {}
    source = image.sources["source"]
    bright = replace(source, grid=source.grid.with_origin(19, 9), brightness=np.pad([[1.0]], (19, 20)))
    for slope in (2.0, 2.2):
        fit = round_lens(result, slope, (-slope, 0.1))
        parameters = {name: one for name, one in fit.parameters.items() if not name.startswith("quasar")}
        images = {"image": replace(image, sources={"source": bright})}
        fits[str(slope)] = replace(fit, parameters=parameters, images=images)
    found = comparison.compare(fits).differences["2.0"].magnifications
    assert [one.value for one in found.values()] == pytest.approx([1 + 1 / 0.2, 1 - 1 / 0.2], rel=1e-3)


def test_a_failed_run_is_never_ranked(result, write):
    write("good", round_lens(result, 2.0, (-100.0, 0.3)))
    write("bad", replace(round_lens(result, 2.2, (-10.0, 0.3)), problems=("stuck",)))
    assert list(compare(["bad", "good"]).log_bayes) == ["good"]
    ended = CliRunner().invoke(app, ["compare", "bad", "good"])
    assert ended.exit_code == 1
    assert "problem: bad: stuck" in ended.stderr


def test_other_data_are_only_overlaid(result, write, tmp_path):
    fit, image = round_lens(result, 2.0, (-100.0, 0.3)), result.images["image"]
    write("ao", fit)
    write("hst", fit, data="other pixels")
    write("wider", replace(fit, images={"image": replace(image, fitted=np.ones_like(image.fitted))}))
    faults = {
        "hst": "other data",
        "wider": "other pixels",
        "./ao": "each of them once",
        "no": "no finished fit",
    }
    for other, message in faults.items():
        with pytest.raises(rd.InputError, match=message):
            compare(["ao", other], "both")
    assert not (tmp_path / "both").exists()
    found = compare(["ao", "hst"], "both", overlay=True)
    assert not (found.ranked or found.log_bayes or found.differences)
    assert "Evidence" not in (tmp_path / "both/report.html").read_text(encoding="utf-8")


def test_angles_are_overlaid_across_their_wrap():
    np.testing.assert_allclose(aligned("lens.mass.angle", np.array([178.0, 179]), np.array([1.0])), [-2, -1])
