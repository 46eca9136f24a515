"""A batch's names, table and page, and a small batch of real fits."""

import csv
import json
import runpy
from pathlib import Path

import pytest

from refsdal import InputError
from refsdal.report.batch import batch_report
from refsdal.report.batch_table import table_text
from refsdal.runs.batch_lenses import BatchLens, find_lenses

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "batch.py"


def test_a_batch_survives_a_killed_worker_and_a_corrupt_input(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "true")  # for the worker that replaces the killed one
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "compiled"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    benchmark = runpy.run_path(str(BENCHMARK))
    seen = benchmark["demonstrate"](tmp_path, 3, "--workers", "1")
    assert [row["status"] for row in seen["rows"]] == ["converged", "bad input", "converged"]
    assert seen["rows"][1]["cause"].startswith("mock01.toml: not valid TOML")
    assert seen["exit statuses"] == [1, 1] and seen["the second run changed nothing"]
    kept, redone = seen["its steps kept and redone"]
    assert seen["its starts"] == 2 and kept >= 2 and redone == 0
    assert abs(benchmark["h0_pulls"](seen["rows"])).max() < 3


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).touch()


def test_each_lens_gets_a_folder_of_its_own(tmp_path):
    touch(tmp_path, "one/lens.toml", "two/lens.toml", "one/logs.TOML", "one/a b.toml", "one/a_b.toml")
    touch(tmp_path, "one/._lens.toml", "one/sci.fits")
    lenses = find_lenses([tmp_path / "one", tmp_path / "two", tmp_path / "two/../one/lens.toml"], tmp_path)
    assert {lens.name: lens.folder.name for lens in lenses} == {
        "a b": "a_b",
        "a_b": "a_b_",
        "one-lens": "one-lens",
        "logs": "logs_",
        "two-lens": "two-lens",
    }
    touch(tmp_path, "old/one/lens.toml")
    with pytest.raises(InputError, match=r"lens\.toml: has the same name as .*; rename one"):
        find_lenses([tmp_path / "one", tmp_path / "old/one"], tmp_path)


def finished(folder, name, median, unit="Mpc", problems=()):
    found = {"ddt_model": {"median": median, "lower": 0.9 * median, "upper": 1.2 * median}}
    found["lens.shear.gamma1"] = {"median": -0.05, "lower": None, "upper": None}
    summary = {"converged": not problems, "problems": problems, "parameters": found}
    summary |= {"units": {"ddt_model": unit}, "reduced_chi2": 1.25, "log_evidence": {"value": -3, "error": 1}}
    (folder / "summary.json").write_text(json.dumps(summary))
    return BatchLens(name, Path(), folder).finished()


@pytest.fixture
def lenses(tmp_path):
    return [
        finished(tmp_path, "=1+1;=2", 2000.0),
        finished(tmp_path, "<b>é$x^$</b>", 3000.0),
        finished(tmp_path, "blind", 1.0, "blind: over the median"),
        finished(tmp_path, "slow", 5000.0, problems=["R-hat is 1.2.", "<i>Wait</i>."]),
        BatchLens("broken", Path(), tmp_path).failed("@SUM(A1)\nand more"),
        BatchLens("later", Path(), tmp_path),
    ]


def test_the_table_keeps_text_as_text_and_units_apart(lenses):
    text = table_text(lenses)
    assert text.startswith('\ufeff"lens","status","cause","ddt_model [Mpc]"') and '\n"\'=1+1;=2",' in text
    rows = list(csv.DictReader(text[1:].splitlines()))
    assert [row["ddt_model.upper [Mpc]"] for row in rows] == ["2400.0", "3600.0", "", "6000.0", "", ""]
    assert rows[2]["ddt_model [blind: over the median]"] == "1.0"
    assert [rows[0][key] for key in ("lens.shear.gamma1", "lens.shear.gamma1.lower")] == ["-0.05", ""]
    assert [row["cause"] for row in rows[3:]] == ["R-hat is 1.2. <i>Wait</i>.", "'@SUM(A1) and more", ""]


def test_the_page_names_each_fault_and_plots_only_converged_fits(lenses):
    page = batch_report(lenses, "<u>")
    assert "3 of 6 converged" in page and "ddt_model, of 2 lenses" in page
    assert "&lt;i&gt;Wait&lt;/i&gt;" in page and "@SUM(A1) and more" in page and "&lt;b&gt;é$x^$" in page
    assert "<u>" not in page and "2000 <small>+400 \u2212200</small>" in page


def test_a_damaged_summary_fails_its_lens_alone(tmp_path):
    (tmp_path / "summary.json").write_text('{"converged": tr')
    lens = BatchLens("a", Path(), tmp_path).finished()
    assert lens.status == "failed" and "summary.json: damaged; delete it" in lens.cause
