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
        term = QuasarTerm.build(model, 1.8, None).renewed(model)
        misses = jax.jit(QuasarTerm.residuals)(term, model, {SOURCE_OFFSET: np.zeros(2)})
        found.append(misses @ misses / 6)
    return np.mean(found)


def test_the_default_errors_cover_the_multipoles_of_real_galaxies():
    assert 0.5 < chi2_of_perturbed_images() < 1.3
    assert chi2_of_perturbed_images(deflection_error=0.0) > 5


def test_the_determinant_is_that_of_the_integral_over_the_source():
    matrices = np.random.default_rng(0).normal(0, 4, (4, 2, 2))
    covariances = 0.005**2 * np.eye(2) + 0.003**2 * matrices @ matrices.mT
    steps = np.linspace(-0.015, 0.015, 201)
    sources = np.stack(np.meshgrid(steps, steps), -1)
    density = np.prod(
        [
            stats.multivariate_normal(cov=c).pdf(sources @ m.T)
            for c, m in zip(covariances, matrices, strict=True)
        ],
        0,
    )
    prior = np.sqrt(np.linalg.det((matrices.mT @ matrices).sum(0)))
    found = Astrometry.of(0.005, 0.003, matrices)
    assert -found.log_determinant / 2 == pytest.approx(np.log(prior * density.sum() * np.diff(steps)[0] ** 2))
    assert found.whitening.mT @ found.whitening == pytest.approx(np.linalg.inv(covariances))
    assert found.loosened(3).log_determinant == pytest.approx(
        Astrometry.of(0.015, 0.009, matrices).log_determinant
    )
