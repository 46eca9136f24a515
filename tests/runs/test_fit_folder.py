"""The run folder and the command, around a fit that is replaced by a ready-made result."""

import dataclasses
import errno
import json
import sys
import types

import numpy as np
import pytest
import xarray
from astropy.io import fits
from astropy.wcs import WCS

import refsdal as rd
from refsdal.inference.diagnostics import estimates
from refsdal.report.fit import fit_report
from refsdal.runs import fit as runs
from refsdal.workflows.result import ImageProducts, PsfProducts, PsfStep, SourceProducts, Variant

CONFIG = """
lens = { z = 0.3, position = [21, 18] }
source.z = 0.7
data."F814W <é>" = { image = "data/sci.fits", psf = "data/psf.fits", noise = 0.1 }
"""
NAME = "F814W <é>"


def ready_made(model, data, problems):
    rng, image = np.random.default_rng(0), data[NAME]
    grid = image.grid.with_origin(21, 18).window(5, 2, (33, 33))
    pixels = image.pixels[2:35, 5:38]
    psf = image.psf.values
    products = ImageProducts(
        grid=grid,
        unit="electron/s",
        data=pixels,
        fitted=np.hypot(*grid.coordinates()) < 0.7,
        sigma=np.full((33, 33), 0.1),
        model_error=np.zeros((33, 33)),
        correlation=np.ones((1, 1)),
        parts={"galaxies": pixels - 0.25, "arcs": 0 * pixels, "points": 0 * pixels, "sky": 0 * pixels + 0.05},
        sources={"source": SourceProducts(grid, rng.random((33, 33)), rng.random((33, 33)))},
        psf=PsfProducts(psf, psf / 10, 2, (PsfStep("first ψ", psf, pixels, 2.0),)),
    )
    draws = {
        "lens.mass.slope": rng.normal(2.0, 0.04, (4, 500)),
        "galaxies.é 1.mass.theta_e": rng.normal(0.2, 0.01, (4, 500)),
        "ddt_model": rng.normal(1900, 200, (4, 500)),
    }
    circle = np.column_stack([np.cos(np.arange(64) / 10), np.sin(np.arange(64) / 10)])
    return rd.Result(
        model=dataclasses.replace(model, data={NAME: rd.Band(radius=0.7, oversample=2)}),
        draws=draws,
        parameters=estimates(draws),
        units=dict(zip(draws, ["", "arcsec", "Mpc"], strict=True)),
        problems=problems,
        log_evidence=(np.float64(-12.5), 0.5),
        images={NAME: products},
        critical_curves=[circle / 2],
        caustics=[circle / 9],
        variants=(Variant({"source.light.size": "40"}, 1.0, None, {"ddt_model": 1.9e3}, {"ddt_model": 2e2}),),
        error_budget={"ddt_model": {"statistical": 200.0}},
        sampler={"gradients": np.int64(9000), "acceptance": float("inf")},
    )


@pytest.fixture
def fitter(monkeypatch, tmp_path):
    """A project in the working folder, and a record of the fits that were asked for."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [172.96, -12.53]
    wcs.wcs.pc = np.array([[-0.8, 0.6], [0.6, 0.8]]) * 0.05 / 3600
    fits.writeto("data/sci.fits", np.random.default_rng(1).normal(1, 0.1, (40, 44)), wcs.to_header())
    fits.writeto("data/psf.fits", np.exp(-np.sum(np.mgrid[-7:8, -7:8] ** 2, axis=0) / 4))
    (tmp_path / "lens.toml").write_text(CONFIG, encoding="utf-8")
    record = types.SimpleNamespace(results=[], problems=(), failure=None, wcs=wcs)

    def fit_model(model, data, settings, journal=None):
        if journal:
            journal.mkdir(exist_ok=True)
        if isinstance(record.failure, rd.InputError):
            raise record.failure
        if journal:
            (journal / "step").touch()
        if record.failure:
            raise record.failure
        record.results.append(ready_made(model, data, record.problems))
        return record.results[-1]

    monkeypatch.setitem(sys.modules, "refsdal.workflows.fit", types.SimpleNamespace(fit_model=fit_model))
    monkeypatch.setattr("refsdal.report.fit.fit_report", lambda *_: "a page that takes no time to draw")
    return record


@pytest.fixture
def command(refsdal):
    return lambda config="lens.toml", out="run": refsdal("fit", config, "--out", out)


def assert_same(first, second):
    if isinstance(first, WCS):
        return
    if dataclasses.is_dataclass(first) and not isinstance(first, rd.Model):
        assert type(first) is type(second)
        assert_same(vars(first), vars(second))
    elif isinstance(first, dict | list | tuple):
        assert type(first) is type(second) and len(first) == len(second)
        for one, other in zip(
            *(p.items() if isinstance(p, dict) else p for p in (first, second)), strict=True
        ):
            assert_same(one, other)
    else:
        assert np.array_equal(first, second) if isinstance(first, np.ndarray) else first == second


def test_load_gives_back_the_whole_result(fitter):
    result = rd.fit_config("lens.toml", "run")
    loaded = rd.load("run")
    assert_same(result, loaded)
    assert loaded.images[NAME].grid.header()["CRVAL1"] == result.images[NAME].grid.header()["CRVAL1"]


def test_the_summary_and_the_chains_hold_the_posterior(fitter, command, tmp_path):
    status, out, _ = command()
    assert status == 0 and not (tmp_path / "run/journal").exists()
    summary = json.loads((tmp_path / "run/summary.json").read_text(), parse_constant=pytest.fail)
    chains = xarray.load_datatree("run/posterior.nc")["posterior"]["ddt_model"]
    assert chains.dims == ("chain", "draw") and chains.attrs["units"] == "Mpc"
    found = summary["parameters"]["ddt_model"]
    assert [found["lower"], found["median"], found["upper"]] == list(np.percentile(chains, [16, 50, 84]))
    assert summary["converged"] is True and summary["reduced_chi2"] == pytest.approx(4.0)
    assert summary["log_evidence"] == {"value": -12.5, "error": 0.5}
    assert summary["sampler"] == {"gradients": 9000, "acceptance": None}
    ra, dec = map(float, fitter.wcs.pixel_to_world_values(21, 18))
    assert [summary["origin"].pop(key) for key in ("ra", "dec")] == pytest.approx([ra, dec], abs=1e-9)
    assert summary["origin"] == {"data": NAME, "pixel": [21, 18]}
    assert f"{found['median']:.0f} +{found['upper'] - found['median']:.0f} -" in out and " Mpc\n" in out


def test_a_deleted_report_is_made_again_from_the_stored_result(fitter, monkeypatch, tmp_path):
    rd.fit_config("lens.toml", "run")
    (tmp_path / "run/report.html").unlink()
    monkeypatch.setattr("refsdal.report.fit.fit_report", fit_report)
    rd.fit_config("lens.toml", "run")
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert len(fitter.results) == 1 and "pixel (21.00, 18.00) of F814W &lt;é&gt;" in page


def test_the_maps_lie_where_the_data_do(fitter, tmp_path):
    rd.fit_config("lens.toml", "run")
    folder = (
        tmp_path / "run" / json.loads((tmp_path / "run/summary.json").read_text())["images"][NAME]["folder"]
    )
    with fits.open(folder / "model.fits") as maps:
        assert (maps["DATA"].data == fits.getdata("data/sci.fits")[2:35, 5:38]).all()
        assert maps["RESIDUAL"].data[16, 16] == pytest.approx(2) and np.isnan(maps["RESIDUAL"].data[0, 0])
        for hdu in maps:
            corner = WCS(hdu.header).pixel_to_world(0, 0)
            assert corner.separation(fitter.wcs.pixel_to_world(5, 2)).arcsec < 1e-4
    star = WCS(fits.getheader(folder / "psf.fits", "ERROR")).pixel_to_world(7 + 4, 7)
    assert star.separation(fitter.wcs.pixel_to_world(21 + 2, 18)).arcsec < 1e-4
    source = fitter.results[0].images[NAME].sources["source"]
    assert (fits.getdata(folder / "light_source.fits", "ERROR") == source.error).all()


def test_the_stored_configuration_runs_as_it_stands(fitter):
    result = rd.fit_config("lens.toml", "runs/first")
    config = rd.read_config("runs/first/config.toml")
    assert config.model == result.model
    assert (config.load_data()[NAME].pixels == fits.getdata("data/sci.fits")).all()


def test_a_finished_run_repeats_nothing_and_keeps_its_status(fitter, command, tmp_path):
    fitter.problems = ("R-hat is 1.2; raise sampler.max_draws",)
    first = command()
    times = {path: path.stat().st_mtime_ns for path in (tmp_path / "run").rglob("*.*")}
    (tmp_path / "lens.toml").write_text("\ufeff# Saved again\r\n" + CONFIG, encoding="utf-8")
    assert command() == first and len(fitter.results) == 1
    assert first[0] == 1 and "NO" in first[1] and "problem: R-hat is 1.2" in first[2]
    assert all(
        p.stat().st_mtime_ns == time for p, time in times.items() if p.name not in ("run.json", ".lock")
    )


def test_the_folder_of_another_run_is_refused(fitter, command, tmp_path):
    command()
    (tmp_path / "other.toml").write_text(CONFIG + "sampler.seed = 1", encoding="utf-8")
    status, _, err = command("other.toml")
    assert status == 2 and "holds results from other settings" in err
    fits.setval("data/psf.fits", "OBJECT", value="star")
    assert "holds results from other data" in command()[2]


def test_a_fit_from_python_tells_its_data_from_others(fitter):
    image = rd.Image.read("data/sci.fits", psf="data/psf.fits", noise=0.1)
    first = rd.fit(rd.Model(), {NAME: image}, out="run", seed=3)
    assert_same(first, rd.fit(rd.Model(), {NAME: dataclasses.replace(image)}, out="run", seed=3))
    assert len(fitter.results) == 1
    for model, data in [
        (rd.Model(), {NAME: dataclasses.replace(image, sigma=2 * image.sigma)}),
        (rd.Model(), {NAME: image, "delays": rd.Delays({"A-B": (1, 2)})}),
        (rd.Model(lens=rd.Galaxy(mass=rd.SIE())), {NAME: image}),
    ]:
        with pytest.raises(rd.InputError, match="holds results from other"):
            rd.fit(model, data, out="run", seed=3)
    with pytest.raises(rd.InputError, match="chain: no such setting; did you mean 'chains'"):
        rd.fit(rd.Model(), {NAME: image}, chain=2)


def test_every_number_passes_the_gate_once(fitter, command, monkeypatch, tmp_path):
    def release(result, *_):
        draws = {name: 3 * values for name, values in result.draws.items()}
        return dataclasses.replace(result, draws=draws, parameters=estimates(draws))

    monkeypatch.setattr(runs, "release", release)
    for _ in range(2):
        assert "lens.mass.slope  6.0" in command()[1]
        (tmp_path / "run/summary.json").unlink()
    assert rd.load("run").draws["lens.mass.slope"].mean() == pytest.approx(6, abs=0.02)


def test_an_interrupt_or_a_full_disk_loses_nothing(fitter, command, monkeypatch, tmp_path):
    fitter.failure = KeyboardInterrupt()
    status, _, err = command()
    assert status == 130 and err.count("\n") == 1 and "run the same command" in err
    fitter.failure = None

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(runs, "write_products", full)
        status, _, err = command()
    assert status == 2 and err.count("\n") == 1 and err.startswith("error: run: No space left on device")
    assert (tmp_path / "run/journal/step").exists()
    assert command()[0] == 0 and len(fitter.results) == 1


def test_a_refused_model_leaves_the_folder_free(fitter, command, tmp_path):
    fitter.failure = rd.InputError("lens.position: lies outside the image")
    assert command()[0] == 2
    fitter.failure = None
    (tmp_path / "lens.toml").write_text(CONFIG.replace("[21,", "[20,"), encoding="utf-8")
    assert command()[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("data/psf", "data/star", f"data.{NAME}.psf: there is no file data/star.fits"),
        (
            "0.1",
            '"data/psf.fits"',
            f"data.{NAME}.noise (data/psf.fits): is 15 x 15 pixels but the image is 44",
        ),
        ("0.1", "-0.1", f"data.{NAME}.noise"),
        ("data.", "# ", "data: missing; add a table"),
    ],
)
def test_bad_data_get_one_line_before_any_work(fitter, command, tmp_path, old, new, message):
    (tmp_path / "lens.toml").write_text(CONFIG.replace(old, new), encoding="utf-8")
    status, out, err = command()
    assert (status, out, err.count("\n")) == (2, "", 1) and err.startswith(f"error: {message}")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["result.npz", "posterior.nc"])
def test_a_damaged_or_unfinished_folder_is_named(fitter, tmp_path, name):
    rd.fit_config("lens.toml", "run")
    (tmp_path / "run" / name).write_bytes((tmp_path / "run" / name).read_bytes()[:999])
    with pytest.raises(rd.InputError, match=r"run: .* is missing or damaged"):
        rd.load("run")
    with pytest.raises(rd.InputError, match="data: holds no finished fit"):
        rd.load("data")


def test_a_users_constraint_is_known_by_its_code_and_its_numbers():
    def described(function):
        return runs.describe_data({"own": rd.Constraint(function, value=0.1, error=0.01)})

    def scaled(factor):
        return lambda model: factor * model.lens.shear.gamma1

    assert described(scaled(2.0)) == described(scaled(2.0)) != described(scaled(3.0))
    assert described(lambda model: model.lens.shear.gamma1) != described(
        lambda model: model.lens.shear.gamma2
    )
