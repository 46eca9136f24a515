import json
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

import refsdal as rd
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.workflows import radio_mocks, radio_problem
from refsdal.workflows.fit import fit_model
from refsdal.workflows.settings import FitSettings

MODEL = rd.Model(
    lens=rd.Galaxy(mass=rd.PowerLaw(slope=radio_mocks.MASS["slope"]), shear=rd.Shear(**radio_mocks.SHEAR))
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jet")
    radio_mocks.simulate_jet(folder / "jet.uvfits", 60e6, 1.5e-3, size=2.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield {
            "vlbi": rd.Visibilities.read(folder / "jet.uvfits", pixel_scale=0.043, size=48, mask_padding=0.3)
        }


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "out"
    with pytest.MonkeyPatch.context() as patch:  # The journal is kept, for the tests of resuming.
        patch.setattr("refsdal.runs.fit.shutil.rmtree", lambda *_, **__: None)
        return rd.fit(MODEL, data, out=folder), folder


def test_a_mock_is_recovered_with_no_starting_values(run):
    result, _ = run
    found, origin = result.parameters, result.model.lens.position
    assert result.problems == ()
    assert result.sampler["weights_ess"] >= max(estimate.ess for estimate in found.values()) >= 400
    truth = {key: radio_mocks.MASS[key] for key in ("theta_e", "e1", "e2")}
    truth["center.east"] = -radio_mocks.CENTER[0] - origin.east
    truth["center.north"] = radio_mocks.CENTER[1] - origin.north
    for key, value in truth.items():
        assert abs(found[f"lens.mass.{key}"].median - value) < 3 * found[f"lens.mass.{key}"].sigma
    assert found["theta_e_total"].median == pytest.approx(0.4, rel=0.02)
    assert result.reduced_chi2 == pytest.approx(1, abs=0.02)
    assert result.log_evidence[1] < 0.1


def test_the_run_folder_holds_the_maps_on_the_sky(run, data):
    result, folder = run
    summary, reduction = json.loads((folder / "summary.json").read_text()), data["vlbi"].reduce()
    with fits.open(folder / summary["visibilities"]["vlbi"]["folder"] / "model.fits") as maps:
        assert maps["MODEL"].data.sum() == pytest.approx(0.35, rel=0.1)
        assert maps["DIRTY"].data == pytest.approx(reduction.dirty_image)
        corner = WCS(maps["MODEL"].header).pixel_to_world(3, 40)
    assert corner.separation(reduction.wcs.pixel_to_world(3, 40)).arcsec < 1e-4
    assert np.array_equal(rd.load(folder).radio["vlbi"].residual, result.radio["vlbi"].residual)
    assert "The uv coverage" in (folder / "report.html").read_text()


def test_a_fit_resumes_from_its_journal_and_admits_too_few_draws(run, data, monkeypatch):
    result, folder = run
    monkeypatch.setattr(MarginalPosterior, "log_density", None)
    assert fit_model(MODEL, data, journal=folder / "journal").log_evidence == result.log_evidence
    short = fit_model(MODEL, data, FitSettings(max_draws=20), folder / "journal")
    assert "importance weights have an ESS" in short.problems[0]
    assert all(estimate.ess < 100 for estimate in short.parameters.values())


def test_data_sets_with_different_phase_centres_share_one_sky(data):
    first = data["vlbi"].reduce()
    second = replace(first, phase_center=tuple(np.add(first.phase_center, [1e-4, -2e-4])))
    model = rd.Model(lens=rd.Galaxy(mass=[rd.SIE(q=1.0), rd.Multipoles(), rd.ThirdOrder()]))
    problem = radio_problem.complete(model, {"a": first, "b": second}, np.array([0.4, 0, 0, 0, 0]), 0.1j)
    column, row = second.wcs.world_to_pixel(first.wcs.pixel_to_world(5, 9))
    (x, y), scale = first.grid.axes, first.grid.pixel_scale
    places = {"a": x[5] + 1j * y[9], "b": x[0] + 1j * y[0] + scale * (column + 1j * row)}
    expected = (places["a"] - 0.1j) * (1 - 0.4 / abs(places["a"] - 0.1j))
    for name, place in places.items():
        assert problem.tracer(problem.start, name, np.array([place])) == pytest.approx([expected], abs=1e-5)
    assert "data.b.offset.east" in problem.tracer.layout.free_names


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": rd.Galaxy(light=rd.Pixels(40))}, "source.light.size: .*pixel_scale"),
        ({"source": rd.Galaxy(light=rd.Sersic())}, "source.light: .*only pixels"),
        ({"source": rd.Galaxy(quasar=rd.Quasar())}, "quasar: "),
        ({"lens": rd.Galaxy(position=(3, 4))}, "lens.position: .*east and north"),
        ({"galaxies": {"near": rd.Galaxy(mass=rd.SIE())}}, "galaxies.near.position: missing"),
        ({"data": {"vlbi": rd.Band(radius=1.0)}}, "data.vlbi.radius: applies only to images"),
    ],
)
def test_what_visibilities_cannot_fit_is_refused(data, change, message):
    with pytest.raises(rd.InputError, match=message):
        fit_model(replace(MODEL, **change), data)


def test_a_fixed_mass_images_a_shifted_data_set_and_compare_ranks_it(run, data, tmp_path):
    result, folder = run
    fixed, origin = rd.fixed_mass(result, "vlbi"), result.model.lens.position
    moved = replace(fixed.lens, position=rd.Position(origin.east - 0.03, origin.north))
    second = rd.fit(replace(fixed, lens=moved), data, out=tmp_path / "fixed")
    assert not any(name.startswith("lens.mass.center") for name in second.parameters)
    offset = second.parameters["data.vlbi.offset.east"]
    assert offset.median == pytest.approx(0.03, abs=3 * offset.sigma)
    ranking = rd.compare([folder, tmp_path / "fixed"])
    assert ranking.verdict(folder.as_posix()) == "disfavoured"  # It pays for its broad priors.
    for difference in ranking.differences.values():
        assert difference.einstein_radius.value == pytest.approx(0.4, rel=0.02)
    assert len(ranking.places) == 4


def test_a_joint_fit_with_a_quasar_sharpens_the_lens(run, data):
    lens = rd.Lens.single_plane([rd.PowerLaw(**radio_mocks.MASS), rd.Shear(**radio_mocks.SHEAR)])
    images = rd.find_images(lens, 0.01, 0.02)
    places = {
        label: rd.Position(rd.Normal(-float(x), 1e-3), rd.Normal(float(y), 1e-3))
        for label, x, y in zip("ABCD", images.x, images.y, strict=False)
    }
    model = replace(MODEL, source=rd.Galaxy(quasar=rd.Quasar(places, astrometric_error=1e-3)))
    joint = fit_model(model, data | {"delays": rd.Delays({"A-B": (-1.0, 1.0)})})
    assert joint.problems == ()
    for key in ("theta_e", "e1", "e2"):
        found, alone = joint.parameters[f"lens.mass.{key}"], run[0].parameters[f"lens.mass.{key}"]
        assert abs(found.median - radio_mocks.MASS[key]) < 3 * found.sigma < 3 * alone.sigma
    assert joint.radio["vlbi"].residual_peak < 5


@pytest.mark.parametrize(
    ("mass", "settings", "message"),
    [
        (rd.SIE(q=rd.Ref("lens.light.q")), {}, "lens.mass.q: .*only a mass's centre can follow light"),
        (rd.SIE(), {"variants": {"lens.mass.q": [0.7, 0.8]}}, "variants.lens.mass.q: .*only light may vary"),
    ],
)
def test_what_a_joint_fit_cannot_share_is_refused(data, mass, settings, message):
    image = rd.Image.from_arrays(np.random.default_rng(0).normal(size=(40, 40)), pixel_scale=0.05, noise=1.0)
    with pytest.raises(rd.InputError, match=message):
        fit_model(rd.Model(rd.Galaxy(mass=mass)), data | {"hst": image}, FitSettings(**settings))
