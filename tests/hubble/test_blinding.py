"""A real blind fit, whose every output is searched for the values that it hides."""

import dataclasses
import html
import json
import re
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
import xarray

import refsdal as rd
from refsdal.runs.gate import release
from refsdal.runs.store import packed, save
from refsdal.workflows import fit as fitting
from refsdal.workflows.blinding import BLIND_UNIT, blinded
from refsdal.workflows.journal import Journal

HIDDEN = ("ddt_model", "h0_model", "einstein_mass")
NUMBER = re.compile(r"(\d+(?:\.\d+)?)(e[-+]?\d+)?")
# The images and delays of an isothermal ellipsoid.
CONFIG = """
blind = true
lens = { z = 0.9, shear = [], mass = { type = "sie", center = { east = 0.0, north = 0.0 } } }
source.z = 1.4
[quasar.images]
IMAGES
[delays]
DELAYS
"""


def configuration():
    lens = rd.Lens.single_plane([rd.SIE(theta_e=1.1, q=0.7, angle=20.0)])
    images = rd.find_images(lens, 0.06, 0.03)
    x, y = (np.asarray(values)[np.isfinite(values)][:4] for values in (images.x, images.y))
    days = 0.02801 * 13000 * np.asarray(lens.fermat_potential(x, y, 0.06, 0.03))
    places = (
        f"{label} = {{ east = {{ normal = [{-a:.4f}, 0.005] }}, north = {{ normal = [{b:.4f}, 0.005] }} }}"
        for label, a, b in zip("ABCD", x, y, strict=True)
    )
    delays = (f'"{label}-A" = [{day - days[0]:.2f}, 1.0]' for label, day in zip("BCD", days[1:], strict=True))
    return CONFIG.replace("IMAGES", "\n".join(places)).replace("DELAYS", "\n".join(delays))


def leaks(text, true):
    """The numbers of three or more digits that are a hidden median or percentile, to their own precision."""
    secrets = np.array([dataclasses.astuple(true.parameters[name])[:3] for name in HIDDEN]).ravel()
    text = html.unescape(re.sub(r"base64,[^\"]*|<style>.*?</style>|[0-9a-f]{64}", "", text, flags=re.S))
    return [
        digits + power
        for digits, power in NUMBER.findall(text)
        if len(digits.replace(".", "").strip("0")) >= 3
        and np.abs(secrets - float(digits + power)).min()
        <= 0.51 * 10.0 ** -len(digits.partition(".")[2]) * float("1" + power)
    ]


def leaking_files(folder, true):
    """Those that hold a hidden number as text, or a hidden draw in either precision."""
    draws = [true.draws[name].ravel()[:2] for name in HIDDEN]
    patterns = [one.astype(kind).tobytes()[:8] for one in draws for kind in ("<f8", ">f8", "<f4", ">f4")]
    found = set()
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        parts = [path.read_bytes()]
        if path.suffix == ".npz":
            parts += [array.tobytes() for array in np.load(path).values()]
        if path.suffix == ".nc":
            parts += [
                array.values.tobytes() for array in xarray.load_dataset(path, group="posterior").values()
            ]
        texts = [part.decode() for part in parts if part.isascii() or path.suffix == ".html"]
        if any(leaks(text, true) for text in texts) or any(p in part for p in patterns for part in parts):
            found.add(path.relative_to(folder).as_posix())
    return found


def test_no_output_reveals_the_values_until_they_are_unblinded(refsdal, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lens.toml").write_text(configuration())
    fitted, fit_model = [], fitting.fit_model

    def fit_and_keep_the_unfinished_folder(*given):
        fitted.append(fit_model(*given))
        shutil.copytree("run", "unfinished")
        return fitted[-1]

    monkeypatch.setattr(fitting, "fit_model", fit_and_keep_the_unfinished_folder)
    outputs = [refsdal("fit", "lens.toml", "--out", "run")]
    shutil.copytree("run", "copy")
    outputs += [
        refsdal("h0", "run", "--out", "sample"),
        refsdal("compare", "run", "copy"),
        refsdal("export", "run", "--format", "coolest", "--out", "exported"),
    ]
    assert [status for status, *_ in outputs] == [0] * 4, outputs
    (true,), shown = fitted, rd.load("run")
    assert true.parameters["ddt_model"].median == pytest.approx(13000, rel=0.05)
    assert list(tmp_path.glob("unfinished/sealed/journal/step-*")) and not leaking_files(tmp_path, true)
    assert not leaks(" ".join(out + err for _, out, err in outputs) + repr(shown), true)
    for name in HIDDEN:
        assert shown.units[name] == BLIND_UNIT and shown.parameters[name].median == 1
        assert shown.draws[name] == pytest.approx(true.draws[name] / np.median(true.draws[name]))
        assert shown.error_budget[name]["statistical"] == pytest.approx(shown.draws[name].std(), rel=0.01)
    sample = json.loads((tmp_path / "sample/summary.json").read_text())
    assert (
        sample["blind"]
        and sample["parameters"]["h0"]["median"] == sample["lenses"]["run"]["h0"]["median"] == 1
    )
    assert "cosmology" not in json.loads((tmp_path / "exported/coolest.json").read_text())
    assert "is blind" in refsdal("export", "run", "--format", "hierarc", "--out", "exported")[2]
    assert "first unblind" in refsdal("unblind", "sample")[2]

    status, text, _ = refsdal("unblind", "run", "sample")
    assert status == 0 and leaks(text, true)
    assert packed(rd.load("run")) == packed(true)
    revealing = {"summary.json", "report.html", "posterior.nc", "result.npz"}
    assert leaking_files(tmp_path / "run", true) == revealing  # So the search can see into each of them.
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert not summary["blind"] and not (tmp_path / "run/sealed").exists()
    assert 0 <= (datetime.now(UTC) - datetime.fromisoformat(summary["unblinded"])).total_seconds() < 600
    sample = json.loads((tmp_path / "sample/summary.json").read_text())
    assert sample["parameters"]["h0"]["median"] == pytest.approx(true.parameters["h0_model"].median, rel=0.03)
    assert summary["unblinded"] in refsdal("unblind", "run")[2]
    assert leaks(refsdal("fit", "lens.toml", "--out", "run")[1], true) and len(fitted) == 1
    assert "would reveal H0" in refsdal("compare", "run", "copy")[2]


@pytest.mark.parametrize("blind", [False, True])
def test_a_journal_resumes_and_only_an_open_one_shows_its_numbers(blind, tmp_path):
    h0 = np.array([71.3, 69.8])
    Journal(tmp_path, blind).step(lambda: {"h0": h0})
    assert (h0.tobytes() in next(tmp_path.iterdir()).read_bytes()) != blind
    assert Journal(tmp_path, blind).step(pytest.fail)["h0"].tolist() == h0.tolist()


def test_blind_runs_of_one_lens_keep_their_difference(result_of, tmp_path):
    spread, model = np.random.default_rng(0).normal(1, 0.01, 400), rd.Model(ddt_model=rd.Uniform(1e2, 1e4))
    for name, ddt in (("first", 2000), ("second", 2100)):
        (folder := tmp_path / name).mkdir()
        save(release(result_of(model, {"ddt_model": ddt * spread}), True, folder), folder)
        (folder / "run.json").write_text('{"data": "the same"}')
    for overlay, second in ((False, 1.05), (True, 1.0)):
        results = rd.compare([tmp_path / "first", tmp_path / "second"], overlay=overlay).results.values()
        assert [one.parameters["ddt_model"].median for one in results] == pytest.approx([1, second])


def test_what_gives_h0_at_once_is_hidden_too(result_of):
    names = ["dd", "lambda_int", "quasar.fermat.A-B", "delays.A-B", "lens.mass.slope"]
    draws = {name: np.random.default_rng(0).normal(2, 0.01, 400) for name in names}
    for h0, delays in ((rd.Uniform(0, 150), [2]), (rd.Normal(70, 1), []), (70.0, [])):
        model = rd.Model(rd.Galaxy(z=0.3), rd.Galaxy(z=0.7), cosmology=rd.Cosmology(h0=h0))
        shown = blinded(result_of(model, draws)).parameters.values()
        assert [found.median for found in shown] == pytest.approx([1, 1, 1, *delays, 2], rel=0.01)


def test_blind_is_a_switch(refsdal, tmp_path):
    (tmp_path / "lens.toml").write_text('blind = "no"')
    assert (
        "blind: is 'no'; give true or false" in refsdal("fit", tmp_path / "lens.toml", "--out", tmp_path)[2]
    )
    assert refsdal("unblind", tmp_path)[0] == 2
