"""Galaxies behind a deflector stay where they are seen."""

import jax
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.LensModel.lens_model import LensModel

import refsdal as rd
from refsdal.model.planes import in_own_planes
from refsdal.model.reported import reported
from refsdal.runs.config_model import model_table, read_model
from refsdal.workflows.assembly import assemble
from refsdal.workflows.completion import complete

UNIVERSE = FlatLambdaCDM(70, 0.3)
QUAD = {
    "A": rd.Position(1.2, 0.1),
    "B": rd.Position(-1.1, 0),
    "C": rd.Position(0, 1),
    "D": rd.Position(0, -1),
}
SEEN = {"front": (0.2, 0.3, 3.0, -2.0), "behind": (0.8, 0.5, -2.5, -3.5)}  # z, theta_e, east and north


@pytest.fixture(scope="module")
def problem():
    galaxies = {
        name: rd.Galaxy(z=z, position=rd.Position(east, north), mass=rd.SIE(theta_e=theta_e, q=1.0))
        for name, (z, theta_e, east, north) in SEEN.items()
    }
    lens = rd.Galaxy(z=0.45, mass=rd.SIE(theta_e=rd.Normal(1.2, 0.1), q=1.0), shear=())
    return complete(rd.Model(lens, rd.Galaxy(z=1.7, quasar=rd.Quasar(QUAD)), galaxies), {})


@pytest.mark.filterwarnings("ignore:Cosmology is provided")
@pytest.mark.parametrize("theta_e", [1.0, 1.4])
def test_rays_match_lenstronomy_with_observed_positions(problem, theta_e):
    layout = assemble(problem).layout
    u, (x, y) = layout.locate({"lens.mass.theta_e": theta_e}), problem.points.T
    rows = sorted([(0.45, theta_e, 0.0, 0.0), *SEEN.values()])  # lenstronomy needs them by redshift
    other = LensModel(
        ["SIS"] * 3,
        multi_plane=True,
        z_source=1.7,
        lens_redshift_list=[row[0] for row in rows],
        cosmo=UNIVERSE,
        observed_convention_index=[1, 2],
    )
    parts = [{"theta_E": size, "center_x": -east, "center_y": north} for _, size, east, north in rows]
    found = jax.jit(lambda u: layout.bind(u).tracer().trace(x, y))(u)
    np.testing.assert_allclose(found, other.ray_shooting(x, y, parts), atol=1e-6)


def test_a_stored_model_keeps_its_galaxies_where_they_are_seen(problem):
    stored = read_model(model_table(problem.model))
    assert [galaxy.seen for _, galaxy in stored.named_galaxies()] == [True, None, True, None]


def test_a_second_source_has_an_image_at_its_position():
    light = rd.Sersic(center=rd.Position(1.6, 0.0), q=1.0, r_eff=0.1, n=1.0)
    lens = rd.Galaxy(z=0.5, mass=rd.SIE(theta_e=1.0, q=1.0), shear=(), light=())

    def own_east(seen):
        model = rd.Model(lens, rd.Galaxy(z=1.5), {"far": rd.Galaxy(z=3.0, light=light, seen=seen)})
        return in_own_planes(model).galaxies["far"].light.center.east

    near, main, far = UNIVERSE.comoving_distance([0.5, 1.5, 3.0]).value
    assert own_east(True) == pytest.approx(1.6 - (1 - near / far) / (1 - near / main))
    assert own_east(None) == 1.6  # A stated centre lies in the galaxy's own plane.


def test_flexion_shifts_are_reported(problem):
    posterior = assemble(problem)
    found = reported(posterior, np.zeros(posterior.spans["scalars"].stop), 1.2)
    lens, behind, source = UNIVERSE.comoving_distance([0.45, 0.8, 1.7]).value
    weights = {"front": 1.0, "behind": 1 - (behind - lens) * source / (behind * (source - lens))}
    for name, (_, size, *place) in SEEN.items():
        expected = (weights[name] * found["theta_e_total", "arcsec"] * size) ** 2 / np.hypot(*place) ** 3
        assert found[f"galaxies.{name}.flexion_shift", "arcsec"] == pytest.approx(float(expected), rel=1e-5)
