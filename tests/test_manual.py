"""The manual's examples. All are checked against the interface, and those that need no user's file are run.

A fit is read, completed, assembled and traced, but not sampled.
"""

import ast
import inspect
import json
import re
import shlex
import shutil
import tomllib
from functools import reduce
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np
import pytest
import typer.main

import refsdal as rd
from refsdal.cli.main import app
from refsdal.counts.cone.haloes import ConeSettings
from refsdal.inference.diagnostics import estimates
from refsdal.model.reported import reported
from refsdal.model.term import SCALARS
from refsdal.runs import counts_config
from refsdal.runs.config import parse_config
from refsdal.runs.h0_config import read_sample
from refsdal.workflows import radio_problem
from refsdal.workflows.assembly import assemble
from refsdal.workflows.completion import complete

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GENERATED = ROOT / "docs/commands.md"
# What a fragment of a fit's configuration may take for granted.
CONTEXT = {"lens": {"z": 0.3}, "source": {"z": 3.0}}


def blocks(page):
    return re.findall(r"^```(\S*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(text):
    return [shlex.split(line, comments=True) for line in re.findall(r"(?m)(?:^|&& )refsdal (.*)", text)]


def check_calls(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Call) and re.fullmatch(r"rd(\.\w+)+", name := ast.unparse(node.func)):
            signature = inspect.signature(reduce(getattr, name.split(".")[1:], rd))
            signature.bind_partial(*node.args, **{word.arg: None for word in node.keywords if word.arg})


def check_configuration(text, folder):
    samples = np.random.default_rng(0).normal([0.05, 3000, 1200], [0.03, 200, 100], (300, 3))
    for name in re.findall(r'file = "(.*?)"', text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / name, samples, delimiter=",", header="kappa_ext,ddt,dd", comments="")
    (path := folder / "example.toml").write_text(text, encoding="utf-8")
    table = tomllib.loads(text)
    if "controls" in table:
        (folder / "parallel").mkdir()
        (folder / "parallel/one.cat").touch()
        counts_config.read_config(path)
    elif "lenses" in table:
        read_sample(path)
    else:
        parse_config(table | {key: given | table.get(key, {}) for key, given in CONTEXT.items()}, folder)


@pytest.mark.parametrize("page", [p for p in PAGES if p != GENERATED], ids=lambda p: str(p.relative_to(ROOT)))
def test_every_example_fits_the_interface(page, tmp_path):
    known = typer.main.get_command(app).commands
    for language, text in blocks(page):
        if language == "python":
            check_calls(text)
        elif language == "toml":
            check_configuration(text, tmp_path)
        else:
            for name, *words in commands(text):
                known[name].make_context(name, words)


def unsampled_fit(model, data, settings, journal):
    """A result with the names and units of the real one, and arbitrary draws."""
    if any(isinstance(item, rd.Visibilities) for item in data.values()):
        radio_problem.check(model, data)
        assert all(item.reduce().mask.any() for item in data.values())
        units = {"theta_e_total": "arcsec"}
    else:
        problem = complete(model, data)
        posterior, model = assemble(problem), problem.model
        x = np.zeros(posterior.spans[SCALARS].stop)
        jax.eval_shape(posterior.misfit, x)
        units = dict(jax.eval_shape(reported.__wrapped__, posterior, x, 1.0).keys())
    draws = dict.fromkeys(units, np.random.default_rng(0).normal(2, 0.1, (2, 50)))
    parameters = dict.fromkeys(units, estimates({"any": next(iter(draws.values()))})["any"])
    return rd.Result(model, draws, parameters, units, (), None, {}, [], [], (), {})


@pytest.fixture
def follow(refsdal, monkeypatch, tmp_path):
    """Do what a page says. A configuration is saved under the name in its first line."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    cone = rd.LightCone(ConeSettings(side=1800.0, rays=128, max_density=50.0), patches=(2, 4))
    monkeypatch.setattr("refsdal.counts.matching.LightCone", lambda: cone)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr("refsdal.workflows.fit.fit_model", unsampled_fit)
    monkeypatch.setattr("refsdal.report.fit.fit_report", lambda *_: "")

    def run(page):
        names = {}
        for language, text in blocks(ROOT / "docs" / page):
            if language == "python" and ("import autolens" not in text or find_spec("autolens")):
                exec(text, names)
            elif language == "toml" and (named := re.match(r"# (\S+\.toml)\n", text)):
                Path(named[1]).parent.mkdir(exist_ok=True)
                Path(named[1]).write_text(text, encoding="utf-8")
            elif language == "sh":
                for words in commands(text):
                    status, _, errors = refsdal(*words)
                    assert status == 0, errors

    return run


def test_the_tutorials_lead_from_a_cutout_to_h0(follow):
    for page in ("images", "delays", "h0"):
        follow(f"tutorials/{page}.md")
    assert {"h0", "ddt", "lambda_int", "kinematics.slit.sigma"} < set(rd.load("runs/h0").parameters)
    # The numbers that the pages quote are those of the mock.
    truth = json.loads(Path("runs/mock/truth.json").read_text())
    mock, h0, points = (
        tomllib.loads(Path(f"runs/{n}.toml").read_text()) for n in ("mock/fit", "h0", "points")
    )
    for label, pixel in truth["quasar_pixels"].items():
        assert h0["quasar"]["images"][label] == pytest.approx(pixel, abs=0.3)
        for axis, offset in points["quasar"]["images"][label].items():
            assert offset == pytest.approx(truth["parameters"][f"quasar.images.{label}.{axis}"], abs=1e-3)
    for pair, measured in mock["delays"].items():
        assert h0["delays"][pair] == points["delays"][pair] == pytest.approx(measured, abs=0.05)


@pytest.mark.parametrize("page", ["tutorials/visibilities.md", "conventions.md", "extending.md"])
def test_a_page_runs_as_it_stands(follow, page):
    follow(page)
