"""The errors of a quasar's image positions, against lenstronomy's perturbed lenses and a direct integral."""

import jax
import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from scipy import stats

import refsdal as rd
from refsdal.model.astrometry import Astrometry
from refsdal.model.quasar_term import SOURCE_OFFSET, QuasarTerm

SMOOTH = {"theta_E": 1.8, "e1": 0.12, "e2": -0.08}
PEER = LensModel(["SIE", "MULTIPOLE", "MULTIPOLE"])


def chi2_of_perturbed_images(**settings):
    """Under multipoles of the sizes that the isophotes of elliptical galaxies have (Hao et al. 2006)."""
    lens = rd.Galaxy(mass=rd.SIE(theta_e=1.8, e1=0.12, e2=-0.08), shear=(), light=())
    tracer, source = rd.Model(lens).tracer(), np.array([0.06, 0.1])
    smooth = np.array(rd.find_images(tracer, *source)[:2])[:, :4]
    rng, found, term = np.random.default_rng(0), [], None
    for _ in range(120):
        waves = [
            {"m": m, "a_m": 1.8 * rng.normal(0, size), "phi_m": rng.uniform(0, 2 * np.pi)}
            for m, size in ((3, 0.005), (4, 0.01))
        ]
        places, mass = smooth.copy(), [SMOOTH, *waves]
        for _ in range(8):
            jacobian = np.eye(2) - np.transpose(PEER.hessian(*places, mass)).reshape(4, 2, 2)
            misses = np.transpose(PEER.ray_shooting(*places, mass)) - source
            places -= np.linalg.solve(jacobian, misses[..., None])[..., 0].T
        places += rng.normal(0, 0.005, places.shape)
        images = {label: rd.Position(-x, y) for label, x, y in zip("ABCD", *places.tolist(), strict=True)}
        model = rd.Model(lens, rd.Galaxy(light=(), quasar=rd.Quasar(images, **settings)))
        term = QuasarTerm.build(model, 1.8, None)
        misses = jax.jit(QuasarTerm.residuals)(term, model, {SOURCE_OFFSET: np.zeros(2)})
        found.append(misses @ misses / 6)
    return np.mean(found)


def test_the_default_errors_cover_the_multipoles_of_real_galaxies():
    assert 0.5 < chi2_of_perturbed_images() < 1.3
    assert chi2_of_perturbed_images(deflection_error=0.0) > 5


def test_the_likelihood_is_the_integral_over_the_source():
    random = np.random.default_rng(0)
    turns = stats.special_ortho_group(2, random).rvs(4)
    eigenvalues = np.column_stack([random.uniform(0.6, 1.3, 4), random.normal(0, 0.3, 4)])
    jacobians, landings = turns * eigenvalues[:, None] @ turns.mT, random.normal(0, 0.004, (4, 2))
    matrices, steps = np.linalg.inv(jacobians), np.linspace(-0.015, 0.015, 201)
    sources, density = np.stack(np.meshgrid(steps, steps), -1), np.ones((201, 201))
    for matrix, radial, landing in zip(matrices, eigenvalues[:, 0], landings, strict=True):
        covariance = 0.005**2 * np.eye(2) + (0.003 * radial) ** 2 * matrix @ matrix.T
        density *= stats.multivariate_normal(cov=covariance).pdf((landing - sources) @ matrix.T)
    prior = np.sqrt(np.linalg.det((matrices.mT @ matrices).sum(0)))

    def focus(offset, sheet=1.0):
        return Astrometry(0.005, 0.003).focus(
            sheet * landings.T, sheet * jacobians.transpose(1, 2, 0), offset
        )

    misses, source, log_determinant = focus(np.zeros(2))
    integral = prior * density.sum() * np.diff(steps)[0] ** 2
    assert -(misses @ misses + log_determinant) / 2 == pytest.approx(np.log(integral))
    places, weights = sources.reshape(-1, 2), density.ravel()
    assert np.array(source) == pytest.approx(np.average(places, 0, weights), abs=1e-7)
    moves = np.array([focus(offset)[1] - source for offset in np.eye(2)])
    assert moves.T @ moves == pytest.approx(np.cov(places.T, aweights=weights, ddof=0), rel=1e-3)
    # A mass sheet changes nothing.
    sheet_misses, _, sheet_determinant = focus(np.zeros(2), 0.7)
    assert np.r_[sheet_misses, sheet_determinant] == pytest.approx(np.r_[misses, log_determinant])
