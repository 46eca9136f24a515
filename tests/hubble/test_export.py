"""Exports, read back by refsdal and by the codes that they are for."""

import json

import jax
import numpy as np
import pytest

import refsdal as rd
from refsdal.imaging.grid import PixelGrid
from refsdal.runs.store import save
from refsdal.workflows.result import ImageProducts, PsfProducts, SourceProducts

FREE = rd.Normal(0.1, 0.1)
VALUES = {"theta_e": 1.2, "slope": 2.1, "e1": 0.15, "e2": 0.001, "center.east": 0.05}
GRID = PixelGrid.from_scale((20, 20), 0.2)
X, Y = GRID.coordinates()


def model_with(theta_e, slope, e1, e2, east, *others):
    mass = rd.PowerLaw(theta_e=theta_e, slope=slope, e1=e1, e2=e2, center=rd.Position(east, -0.02))
    satellite = rd.SIE(theta_e=0.2, q=0.6, angle=130.0, center=rd.Position(0.7, 1.05))
    return rd.Model(
        rd.Galaxy(z=0.5, mass=[mass, rd.Sheet(0.05), *others], shear=rd.Shear(0.03, -0.04), light=()),
        rd.Galaxy(z=2.0),
        {"satellite": rd.Galaxy(mass=satellite)},
        cosmology=rd.Cosmology(),
    )


def maps(model):
    return jax.jit(lambda lens: (lens.convergence(X, Y), *lens.trace(X, Y)))(model.tracer())


@pytest.fixture(scope="module")
def run(result_of, tmp_path_factory):
    """A run whose medians are VALUES. Its position angle straddles COOLEST's cut at 90 degrees."""
    spread, folder = np.linspace(-1, 1, 400), tmp_path_factory.mktemp("run")
    draws = {f"lens.mass.0.{name}": value + 0.01 * spread for name, value in VALUES.items()}
    draws |= {"ddt_model": 3000 + 90 * spread, "theta_e_total": 1.3 + spread / 99, "delays.A-B": spread}
    draws["h0_model"] = 2.1e5 / draws["ddt_model"]
    ones, psf = np.ones(GRID.shape), np.exp(-np.sum(np.mgrid[-6:7, -6:7] ** 2, axis=0) / 20)
    sources = {"source": SourceProducts(GRID, X + 2 * Y, ones)}
    image = ImageProducts(
        GRID, "", X, ones > 0, ones, ones, np.ones((1, 1)), {"sky": X}, sources, PsfProducts(psf, psf, 3, ())
    )
    save(
        result_of(model_with(*[FREE] * 5, rd.PointMass(theta_e=0.0)), draws), tmp_path_factory.mktemp("other")
    )
    save(result_of(model_with(*[FREE] * 5), draws, images={"acs": image}), folder)
    return folder


def test_an_export_reads_back_as_the_same_lens(run, refsdal, tmp_path):
    assert refsdal("export", run, "--format", "coolest", "--out", tmp_path / "lens.json")[0] == 0
    model = rd.read_coolest(tmp_path / "lens.json")
    assert (model.lens.z, model.source.z, list(model.galaxies)) == (0.5, 2.0, ["satellite"])
    assert np.allclose(maps(model), maps(model_with(*VALUES.values())), atol=1e-9)
    entity = json.loads((tmp_path / "lens.json").read_text())["lensing_entities"][0]
    angle = entity["mass_model"][0]["parameters"]["phi"]["posterior_stats"]
    assert 0 < angle["percentile_84th"] - angle["percentile_16th"] < 4
    (tmp_path / "lens.json").write_text("my own")
    assert refsdal("export", run, "--format", "coolest", "--out", tmp_path / "lens.json")[0] == 2
    assert (tmp_path / "lens.json").read_text() == "my own"


def test_the_coolest_package_reproduces_the_maps(run, tmp_path):
    models = pytest.importorskip("coolest.api.composable_models", reason="needs the coolest package")
    from coolest.template.json import JSONSerializer

    path = rd.export(run, "coolest", tmp_path).path
    theirs = JSONSerializer(str(path.with_suffix(""))).load(verbose=False)
    mass = models.ComposableMassModel(
        theirs, str(tmp_path), load_posterior_samples=True, entity_selection="all"
    )
    found = mass.evaluate_convergence(X, Y), *mass.ray_shooting(X, Y)
    assert np.allclose(found, maps(model_with(*VALUES.values())), atol=1e-6)
    source = models.ComposableLightModel(theirs, str(tmp_path), entity_selection=[3]).profile_list[0]
    assert np.allclose(source.get_coordinates().pixel_coordinates, (X, Y))
    assert theirs.instrument.psf.pixels.get_pixels().argmax() == 12 and len(mass.post_weights) == 400


def test_a_profile_outside_the_standard_becomes_a_map(run, tmp_path):
    (note,) = rd.export(run.with_name("other0"), "coolest", tmp_path).notes
    assert "lens.mass.2" in note and (tmp_path / "coolest_0-galaxy-mass-2.fits").exists()


def test_hierarc_gets_distances_under_a_flat_prior(run, tmp_path):
    keywords = json.loads(rd.export(run, "hierarc", tmp_path).path.read_text())
    ddt, weights = np.array(keywords["ddt_samples"]), np.array(keywords["ddt_weights"])
    assert (keywords["z_lens"], keywords["z_source"]) == (0.5, 2.0)
    assert weights == pytest.approx(ddt**2 / np.mean(ddt**2))  # The run's prior was flat in 1 / ddt.


@pytest.mark.parametrize(
    ("file", "theta_e", "angle"),
    [
        ("code_1/coolest_code_1_pyAPI.json", 1.5650, 15.09),
        ("code_2/coolest_code_2.json", 1.5811, 20.70),
        ("code_3/coolest_code_3.json", 1.5678, 20.70),
    ],
)
def test_the_standards_examples_are_read(sample_data, file, theta_e, angle):
    model = rd.read_coolest(sample_data / "coolest" / file)
    assert (model.lens.mass.theta_e, model.lens.mass.angle) == pytest.approx((theta_e, angle), rel=3e-4)
    assert model.lens.mass.center.east > 0.004 and model.lens.shear.gamma > 0.01
    assert model.source.z == 2 and isinstance(model.source.light, rd.Pixels) and not model.galaxies


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not a COOLEST template"),
        ("[]", "not a COOLEST template"),
        ('{"lensing_entities": [{"mass_model": [{"type": "Chameleon"}]}]}', "Chameleon cannot be read"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(rd.InputError, match=message):
        rd.read_coolest(tmp_path / "model.json")
