"""The demo's files, table and exit status, around a fit that is replaced by a ready-made result."""

import json
from dataclasses import replace

from typer.testing import CliRunner

from refsdal.cli.main import app
from refsdal.runs.config import read_config


def test_the_demo_fits_its_files_with_no_psf_and_reports_a_failure(result, monkeypatch, tmp_path):
    def fit_model(model, data, *_):
        assert data["image"].psf is None
        assert len(model.source.quasar.images) == 4
        return replace(result, images={}, problems=("stuck",))

    monkeypatch.setattr("refsdal.workflows.fit.fit_model", fit_model)
    ended = CliRunner().invoke(app, ["demo", "--out", str(tmp_path)])
    assert ended.exit_code == 1
    truth = json.loads((tmp_path / "inputs/truth.json").read_text())["parameters"]
    assert f"truth {truth['h0_model']:.2f}" in ended.stdout
    assert "stuck" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert read_config(tmp_path / "config.toml").input_files() == [tmp_path / "inputs/image.fits"]
