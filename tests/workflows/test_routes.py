"""One small pixelated fit, by the joint sampler, by the marginal route and by brute force."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import refsdal as rd
from refsdal.model.posterior import Posterior
from refsdal.workflows import checks
from refsdal.workflows.fit import find_modes, sample_modes
from refsdal.workflows.journal import Journal

PRIORS = {"lens.mass.theta_e": (0.3, 0.6), "lens.mass.slope": (1.5, 2.5)}


@pytest.fixture(scope="module")
def case():
    """Two free parameters, and one source resolution."""
    mock = rd.random_galaxy_lens(3, 40, clumps=2)
    image = replace(mock.image, pixels=mock.image.pixels - mock.parts["galaxies"])
    mass = replace(mock.model.lens.mass, theta_e=rd.Uniform(0.3, 0.6), slope=rd.Uniform(1.5, 2.5))
    lens = rd.Galaxy(position=rd.Position(), mass=mass, shear=mock.model.lens.shear, light=())
    settings = rd.FitSettings(variants={"source.light.size": [16]})
    modes = find_modes(rd.Model(lens=lens), {"image": image}, settings, Journal())
    return mock, rd.Density(modes[0].descent.end), sample_modes(modes, settings, Journal())


def test_the_fit_converges_on_the_truth(case):
    mock, _, result = case
    assert result.problems == ()
    for name in (*PRIORS, "theta_e_total"):
        assert abs(result.parameters[name].median - mock.truth[name]) < 3.5 * result.parameters[name].sigma
    total = float(sum(part.flux for part in mock.model.source.light))
    assert 0.7 * total < result.parameters["data.image.source.flux"].median < total  # the aperture's share


def test_the_linear_evidence_is_the_gaussian_marginal_of_the_pixels(case):
    pilot = case[1].pilot
    linear = pilot.freeing("^$").target
    posterior, usable = pilot.posterior, pilot.problem.frames["image"].image.usable

    @jax.jit
    def residuals(posterior: Posterior, x):
        return posterior.terms["data.image"].residuals(*posterior.bind(x))[np.flatnonzero(usable)]

    empty = residuals(posterior, linear.filled(np.zeros(len(linear.free))))
    design = np.array(
        [residuals(posterior, linear.filled(unit)) - empty for unit in np.eye(len(linear.free))]
    )
    covariance = np.eye(len(empty)) + design.T @ np.linalg.solve(linear.precision.toarray(), design)
    whitening = pilot.term("image").whitener.log_determinant / 2
    exact = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
    expected = stats.multivariate_normal.logpdf(empty, cov=exact) - whitening
    assert case[1].log_likelihood({}) == pytest.approx(float(expected), abs=1e-3)


def test_both_routes_give_one_posterior_and_one_evidence(case):
    _, density, result = case
    draws = np.array([result.draws[name].ravel() for name in PRIORS])
    mean, root = draws.mean(1), np.linalg.cholesky(np.cov(draws))
    nodes = np.linspace(-4.4, 4.4, 9)
    points = mean + np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2) @ root.T
    points = points[
        (
            (points > [low for low, _ in PRIORS.values()]) & (points < [high for _, high in PRIORS.values()])
        ).all(1)
    ]
    logs = np.array([density.log_likelihood(dict(zip(PRIORS, point, strict=True))) for point in points])
    weights = np.exp(logs - logs.max())
    assert np.abs((np.average(points, 0, weights) - mean) / draws.std(1)).max() < 0.15
    assert np.sqrt(np.diag(np.cov(points.T, aweights=weights, ddof=0))) == pytest.approx(
        draws.std(1), rel=0.1
    )
    cell = (
        np.linalg.det(root)
        * (nodes[1] - nodes[0]) ** 2
        / np.prod([high - low for low, high in PRIORS.values()])
    )
    assert result.log_evidence[0] == pytest.approx(logsumexp(logs) + np.log(cell), abs=0.3)


def test_the_gradient_is_that_of_the_log_posterior(case):
    density = case[1]
    point, step = density.mode + 0.003, 1e-6 * np.random.default_rng(0).normal(size=len(density.mode))
    difference = (density.log_posterior(point + step) - density.log_posterior(point - step)) / 2
    assert density.gradient(point) @ step == pytest.approx(difference, rel=2e-3)


def test_arcs_that_the_model_misses_are_a_problem(case):
    image = case[2].images["image"]
    turned = replace(image, data=image.data + np.rot90(image.parts["arcs"]) - image.parts["arcs"])
    assert "structured" in next(checks.of_images({"image": turned}, has_quasar=False))
    blank = replace(image, parts=image.parts | {"arcs": 1e-3 * image.parts["arcs"]})
    assert "No lensed light" in next(checks.of_images({"image": blank}, has_quasar=False))
