import tomllib

import numpy as np
import pytest

from refsdal.errors import InputError
from refsdal.runs.config import parse_config
from refsdal.workflows.completion import complete

REDSHIFTS = "lens.z = 0.5\nsource.z = 2.0\n"
QUASAR = """
[quasar.images]
A = { east = 1.2, north = 0.1 }
B = { east = -0.8, north = 0.0 }
"""
SLIT = "kinematics.k = { sigma = [250, 10], slit = [1, 0.7], seeing = 0.7 }\n"
BINS = "kinematics.k = { sigma = [[250, 10], [240, 12]], bins = [0, 0.5, 1], seeing = 0.7, %s }\n"


def completed(text):
    config = parse_config(tomllib.loads(text + QUASAR))
    return config, complete(config.model, config.load_data())


def test_every_table_is_read_and_written_back():
    text = REDSHIFTS + BINS % "covariance = [[100, 30], [30, 144]], moffat_beta = 2.5"
    text += """
    lens.mass = [{ type = "stars", gaussians = [[2.0, 0.5, 0.1, 0.0]] }, { type = "nfw" }]
    lambda_int = { uniform = [0.5, 1.5] }
    line_of_sight.kappa_ext = { normal = [0.05, 0.03] }
    starlight = { r_eff = { normal = [1.0, 0.05] }, n = 4 }
    fluxes = { B = [1.0, 0.1], A = [4.0, 0.2] }
    """
    config, problem = completed(text)
    assert parse_config(tomllib.loads(config.text())).text() == config.text()
    assert (problem.model.anisotropy.a_ani.lower, problem.model.anisotropy.a_ani.upper) == (0.5, 5.0)
    np.testing.assert_array_equal(problem.others["k"].error_matrix, [[100, 30], [30, 144]])
    contrasts, measured, covariance = problem.others["fluxes"].ratios(["A", "B"])
    np.testing.assert_allclose([*contrasts[0], *measured, *covariance[0]], [1, -1, np.log(4), 0.0125])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("line_of_sight.kappa_ext = 0.1\n", "line_of_sight.kappa_ext: distances need redshifts"),
        ("lambda_int = 0.9\n", "lambda_int: distances need redshifts"),
        (SLIT, "kinematics.k: a dispersion needs redshifts"),
        (REDSHIFTS + 'lens.mass = ["sie", "sheet"]\nline_of_sight.kappa_ext = 0.1\n', "twice.*lens.mass.1"),
        (REDSHIFTS + "line_of_sight = {}\n", "line_of_sight.kappa_ext: missing"),
        (REDSHIFTS + SLIT, "starlight.r_eff: missing"),
        (REDSHIFTS + SLIT + 'starlight.data = "acs"\n', "starlight.data: no image"),
        (REDSHIFTS + SLIT.replace("[250, 10]", "250"), r"kinematics.k.sigma: .*\[km/s, error\]"),
        (REDSHIFTS + SLIT.replace("[250, 10]", "[250, 0]"), "kinematics.k.sigma: .*positive error"),
        (REDSHIFTS + SLIT.replace("[250, 10]", "[250e3, 1e4]"), "kinematics.k.sigma: .*in km/s"),
        (REDSHIFTS + SLIT.replace(", seeing = 0.7", ""), "kinematics.k: has no seeing"),
        (REDSHIFTS + SLIT.replace("slit", "fiber"), "kinematics.k.fiber: unknown key.*fibre"),
        (REDSHIFTS + BINS % "fibre = 3", "kinematics.k: give one of"),
        (REDSHIFTS + BINS % "covariance = [[1, 2], [2, 1]]", "kinematics.k.covariance: .*positive definite"),
        (REDSHIFTS + "anisotropy = { r_ani = 1, a_ani = 1 }\n", "anisotropy: give either"),
        (REDSHIFTS + "anisotropy.beta = 0.2\n", "anisotropy: serves only dispersions"),
        ('lens.mass = ["stars", "nfw"]\n', "lens.mass.0: stars follow"),
        ("fluxes = { A = [1, 0.1], E = [2, 0.1] }\n", "fluxes.E: there is no image"),
        ("fluxes = { A = [1, 0.1], B = [-2, 0.1] }\n", "fluxes.B: give"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        completed(text)
