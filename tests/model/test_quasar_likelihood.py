"""The likelihood of a quasar's positions and delays, and the reported mass, against other libraries."""

import jax
import numpy as np
import pytest
from astropy import constants, units
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from scipy import stats

import refsdal as rd
from refsdal.inference.layout import Layout
from refsdal.model.posterior import Posterior
from refsdal.model.quasar_term import SOURCE_OFFSET, QuasarTerm
from refsdal.model.reported import reported

UNIVERSE, ERROR = FlatLambdaCDM(70, 0.3), 1e-4
PEER = LensModel(["SIE"], z_lens=0.5, z_source=2.0, cosmo=UNIVERSE)
MASS = [{"theta_E": 1.2, "e1": 0.15, "e2": -0.1}]


def model_of(mass, quasar=None, **keywords):
    lens = rd.Galaxy(z=0.5, mass=mass, shear=(), light=())
    return rd.Model(
        lens, rd.Galaxy(z=2.0, light=(), quasar=quasar), cosmology=rd.Cosmology(h0=70.0), **keywords
    )


def test_the_misfit_is_that_of_image_positions_and_correlated_delays():
    solver = LensEquationSolver(PEER)
    x, y = solver.image_position_from_source(0.08, 0.05, MASS, min_distance=0.05, precision_limit=1e-12)
    offsets = np.random.default_rng(0).normal(0, 2 * ERROR, (4, 2))
    # What no shift of the source explains of those offsets counts as a miss.
    lensing = np.linalg.inv(np.eye(2) - np.transpose(PEER.hessian(x, y, MASS)).reshape(4, 2, 2))
    chi2 = np.linalg.lstsq(lensing.reshape(8, 2), offsets.ravel())[1][0] / ERROR**2
    days, covariance = PEER.arrival_time(x, y, MASS), np.array([[4, 3, 1], [3, 9, -2], [1, -2, 16]])
    true = days[1:] - days[0]
    measured = true + np.array([2.0, -3.0, 4.0])
    expected = chi2 / 2 + 3 * np.log(2 * np.pi * ERROR**2)
    expected -= stats.multivariate_normal(true, covariance).logpdf(measured)

    seen = np.column_stack([x, y]) + offsets
    images = {label: rd.Position(-a, b) for label, (a, b) in zip("ABCD", seen.tolist(), strict=True)}
    model = model_of(rd.SIE(theta_e=1.2, e1=0.15, e2=-0.1), rd.Quasar(images, ERROR, 0.0))
    pairs = {f"{label}-A": (day, 1.0) for label, day in zip("BCD", measured, strict=True)}
    term = QuasarTerm.build(model, 1.2, rd.Delays(pairs, covariance.tolist()))
    found = jax.jit(QuasarTerm.misfit)(term, model, {SOURCE_OFFSET: np.zeros(2)})
    assert found == pytest.approx(expected, abs=0.03)


def test_the_einstein_mass_leaves_out_the_line_of_sight():
    model = model_of(rd.SIE(theta_e=rd.Uniform(1.0, 1.4), q=1.0), line_of_sight=rd.LineOfSight(0.1))
    lens, source = UNIVERSE.angular_diameter_distance([0.5, 2.0])
    between = source - lens * 1.5 / 3
    angle = (1.2 * units.arcsec).to_value("rad")
    whole = (constants.c**2 / (4 * constants.G) * angle**2 * lens * source / between).to_value("Msun")
    found = reported(Posterior(Layout.of(model), {}), np.zeros(1), 1.0)
    assert found["einstein_mass", "solar masses"] == pytest.approx(0.9 * whole, rel=1e-4)
