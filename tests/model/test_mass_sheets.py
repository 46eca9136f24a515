"""Mass sheets and dispersions in a fit, on a lens that lenstronomy makes with a real sheet in it."""

import jax
import numpy as np
import pytest
from astropy import constants, units
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from scipy import stats

import refsdal as rd
from refsdal.model.reported import reported
from refsdal.workflows.assembly import assemble
from refsdal.workflows.completion import complete
from refsdal.workflows.declared_terms import model_layout

Z_LENS, Z_SOURCE, H0, LAMBDA = 0.5, 2.0, 70.0, 0.9
UNIVERSE = FlatLambdaCDM(H0, 0.3)


@pytest.fixture(scope="module")
def lens():
    """The images, and noiseless data: delays, fluxes, and the dispersion of the whole galaxy."""
    true = LensModel(["SIE", "SHEAR", "CONVERGENCE"], z_lens=Z_LENS, z_source=Z_SOURCE, cosmo=UNIVERSE)
    parts = [
        {"theta_E": 1.2 * LAMBDA, "e1": 0.12, "e2": -0.05},
        {"gamma1": 0.02, "gamma2": 0.04},
        {"kappa": 1 - LAMBDA},
    ]
    x, y = LensEquationSolver(true).image_position_from_source(0.08, 0.05, parts, min_distance=0.05)
    days, fluxes = true.arrival_time(x, y, parts), np.abs(true.magnification(x, y, parts))
    # By the virial theorem, all the stars of an isothermal sphere show 2/3 of its sigma^2, on any orbits.
    distance = UNIVERSE.comoving_distance
    ratio = distance(Z_SOURCE) / (distance(Z_SOURCE) - distance(Z_LENS))
    angle = (parts[0]["theta_E"] * units.arcsec).to_value("rad")
    sigma = constants.c.to_value("km/s") * np.sqrt(2 / 3 * angle * ratio.value / (4 * np.pi))
    images = {label: rd.Position(-a, b) for label, a, b in zip("ABCD", x.tolist(), y.tolist(), strict=True)}
    return images, {
        "delays": rd.Delays({f"{label}-A": (days[n] - days[0], 0.2) for n, label in enumerate("BCD", 1)}),
        "fluxes": rd.Fluxes({label: (flux, 0.05 * flux) for label, flux in zip("ABCD", fluxes, strict=True)}),
        "whole": rd.Dispersions(sigma=(sigma, 0.01 * sigma), fibre=4000.0, seeing=1.0),
    }


def declared(images, **keywords):
    mass = rd.PowerLaw(slope=rd.Normal(2.0, 0.005), center=rd.Position())
    quasar = rd.Quasar(images, astrometric_error=0.002, deflection_error=0.0)  # The mock is exactly smooth.
    source = rd.Galaxy(z=Z_SOURCE, quasar=quasar)
    return rd.Model(rd.Galaxy(z=Z_LENS, mass=mass), source, **keywords)


def test_an_ignored_sheet_biases_h0_by_one_over_lambda(lens):
    images, data = lens
    result = rd.fit(declared(images), {key: data[key] for key in ("delays", "fluxes")})
    found = result.parameters
    assert result.converged
    assert found["h0_model"].median == pytest.approx(H0 / LAMBDA, rel=0.005)
    assert found["h0_model"].median - H0 > 5 * found["h0_model"].sigma
    assert not {"h0", "ddt", "dd"} & set(found)
    measured = np.exp(data["fluxes"].logarithms[3] - data["fluxes"].logarithms[0])
    assert found["fluxes.D.ratio"].median == pytest.approx(measured, rel=0.02)


def test_a_free_sheet_and_a_dispersion_recover_h0(lens):
    images, data = lens
    model = declared(
        images,
        lambda_int=rd.Uniform(0.5, 1.5),
        line_of_sight=rd.LineOfSight(rd.Normal(0.0, 0.02)),
        starlight=rd.Starlight(r_eff=1.0),
    )
    result = rd.fit(model, data)
    found, draws = result.parameters, result.draws
    assert result.converged
    assert found["h0"].median == pytest.approx(H0, abs=0.4 * found["h0"].sigma)
    assert 0.02 * H0 < found["h0"].sigma < 0.035 * H0  # twice the dispersion's error, and a little more
    assert found["lambda_int"].median == pytest.approx(LAMBDA, abs=0.01)
    assert found["h0_model"].median == pytest.approx(H0 / LAMBDA, rel=0.005)
    assert found["dd"].median == pytest.approx(UNIVERSE.angular_diameter_distance(Z_LENS).value, rel=0.01)
    assert found["kinematics.whole.sigma"].median == pytest.approx(data["whole"].values[0], rel=0.003)
    assert found["anisotropy.a_ani"].median == pytest.approx(2.75, abs=0.4)  # Its prior is all there is.
    factor = draws["lambda_int"] * (1 - draws["line_of_sight.kappa_ext"])
    np.testing.assert_allclose(draws["ddt"] * factor, draws["ddt_model"], rtol=1e-6)


def test_a_fixed_sheet_scales_the_distances(lens):
    images, data = lens
    model = declared(images, cosmology=rd.Cosmology(h0=H0), line_of_sight=rd.LineOfSight(0.1))
    posterior = assemble(complete(model, {"delays": data["delays"]}))
    found = reported(posterior, np.zeros(posterior.spans["scalars"].stop), 1.2)
    near, far = UNIVERSE.comoving_distance([Z_LENS, Z_SOURCE]).value
    assert found["ddt", "Mpc"] == pytest.approx(near * far / (far - near), rel=1e-6)
    assert found["ddt_model", "Mpc"] == pytest.approx(0.9 * found["ddt", "Mpc"])
    assert found["h0_model", "km/s/Mpc"] == pytest.approx(H0 / 0.9)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (rd.Uniform(0.0, 150.0), stats.uniform(0, 150)),
        (rd.Uniform(68.0, 72.0), stats.uniform(68, 4)),
        (rd.LogUniform(30.0, 120.0), stats.loguniform(30, 120)),
        (rd.Normal(60.0, 30.0), stats.truncnorm(-2, np.inf, 60, 30)),
    ],
)
def test_the_prior_on_h0_is_the_declared_one_at_any_sheet(lens, prior, expected):
    images, data = lens
    model = declared(images, cosmology=rd.Cosmology(h0=prior), lambda_int=rd.Uniform(0.5, 1.5))
    layout = model_layout(complete(model, {"delays": data["delays"]}))
    grid, step = np.linspace(-12, 20, 32001, retstep=True)
    u = np.zeros((2, len(grid), len(layout.free_names)))
    u[..., layout.names.index("cosmology.h0")] = grid
    u[..., layout.names.index("lambda_int")] = [[-1.0], [1.5]]
    both = jax.jit(
        jax.vmap(jax.vmap(lambda at: (layout.values(at)["cosmology.h0"], layout.prior_correction(at))))
    )
    h0, correction = map(np.asarray, both(u))
    weights = step * np.exp(stats.norm.logpdf(grid) - correction)
    np.testing.assert_allclose(np.cumsum(weights, axis=1) - weights / 2, expected.cdf(h0), atol=2e-4)
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=2e-4)
