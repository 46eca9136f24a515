import numpy as np
import pytest
from scipy import stats

import refsdal as rd
from refsdal.inference.ascent import Peak, climb
from refsdal.light.delaunay import envelope
from refsdal.model.visibility_correction import Correction, Shortfall
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.model.visibility_source import DenseSource, IterativeSource
from refsdal.radio.block import ARCSEC
from refsdal.radio.taper import tapered

POINT = np.array([0.3, -0.2, -0.9])  # the lens, the envelope's width and the strength


@pytest.fixture(scope="module")
def data(simulate):
    path = simulate(noise=5e-3, integration=900, channels=1, windows=1, frequency=6e8, bandwidth=1e6)
    return rd.Visibilities.read(path, size=64, pixel_scale=0.005, primary_beam=0.4, noise="stored")


@pytest.fixture(scope="module")
def reduction(data, tmp_path_factory):
    whole = data.reduce(tmp_path_factory.mktemp("cache"))
    x, y = whole.grid.coordinates()
    return whole.with_mask((np.hypot(x + 0.03, y - 0.05) < 0.027) | (np.hypot(x - 0.04, y) < 0.027))


def posterior_of(source):
    def sphere(u, name, places):
        offsets = places - 0.0051 - 0.0252j
        return offsets - (0.04 + 0.002 * u[0]) * offsets / np.abs(offsets)

    return MarginalPosterior(sphere, {"a": source}, {"a": source.reduction.noise**-2 * 1e3}, True)


def test_evidence_is_the_gaussian_marginal_of_the_visibilities(data, reduction, samples, fringes):
    posterior = posterior_of(DenseSource(reduction))
    u, v, values, weight = samples(data)
    x, y = (axis[reduction.mask] for axis in reduction.grid.coordinates())
    response = fringes(u, v, -x, y) * reduction.primary_beam[reduction.mask]
    response = np.vstack([response.real, response.imag])
    signal = response @ np.linalg.solve(posterior.prior(POINT, "a").toarray(), response.T)
    marginal = stats.multivariate_normal(cov=signal + np.diag(np.tile(1 / weight, 2)))
    expected = marginal.logpdf(np.r_[values.real, values.imag])
    assert posterior.log_evidence(POINT) + posterior.log_constant == pytest.approx(expected, abs=1e-3)


def test_conjugate_gradients_with_the_corrected_determinant_give_the_dense_evidence(reduction):
    dense, iterative = posterior_of(DenseSource(reduction)), posterior_of(IterativeSource(reduction))
    iterative.anchor(POINT)
    shortfall = Shortfall(iterative, POINT)
    for point in (POINT, POINT + np.array([0.5, 0.1, 0.05])):
        rough, exact = iterative.log_evidence(point), dense.log_evidence(point)
        assert abs(rough - exact) > 0.2
        assert rough + shortfall(point)["value"] == pytest.approx(exact, abs=0.05)
    axes = np.diag([0.3, 0.3, 0.05])
    assert iterative.information(POINT, axes) == pytest.approx(dense.information(POINT, axes), abs=0.05)


def test_a_correction_states_what_its_plane_misses():
    rng, peak = np.random.default_rng(0), Peak(np.array([1.0, 2.0]), np.array([[0.1, 0.0], [0.1, 0.2]]))
    points = peak.center + rng.standard_normal((400, 2)) @ peak.axes
    true = 5 + 3 * points[:, 0] + points[:, 1] ** 2
    fitted = Correction([np.polynomial.Polynomial.fit([1, 2, 3], [1, 4, 9], 2)])
    fitted = fitted.through(peak, points, true + 0.2 * rng.standard_normal(400))
    assert fitted.scatter == pytest.approx(0.2, rel=0.1)
    assert fitted(points[0]) == pytest.approx(true[0], abs=0.05)


def test_a_lens_with_no_mesh_has_no_evidence(reduction):
    assert posterior_of(DenseSource(reduction)).log_evidence(np.array([np.nan, 0, 0])) == -np.inf


def test_the_envelope_prefers_no_place_or_size_of_source():
    rays, shares = np.random.default_rng(0).standard_normal(40).view(complex), np.full(20, 0.05)
    assert envelope(7j * rays + 3, shares, 0.5) == pytest.approx(envelope(rays, shares, 0.5))
    assert envelope(rays, shares, 1e4) == pytest.approx(1)


def test_a_coarse_level_is_the_reduction_of_tapered_weights(data, reduction, samples, fringes):
    coarse = tapered(reduction, 3)
    u, v, values, weight = samples(data)
    weight = weight * np.exp(-2 * (np.pi * ARCSEC * 0.9 * 0.015) ** 2 * (u**2 + v**2))
    x, y = (axis[coarse.mask] for axis in coarse.grid.coordinates())
    waves, scale = fringes(u, v, -x, y), weight.sum()
    assert coarse.dirty_sum[coarse.mask] / scale == pytest.approx(
        (weight * values @ waves.conj()).real / scale, abs=1e-4
    )
    assert coarse.noise == pytest.approx(scale**-0.5)


def test_max_baseline_leaves_out_the_longer_ones(data, samples):
    u, v, *_ = samples(data)
    kept, *_ = samples(rd.Visibilities.read(data.paths, noise="stored", max_baseline=5e6))
    assert 0 < len(kept) == np.sum(np.hypot(u, v) <= 5e6) < len(u)


def test_climbing_a_narrow_valley_with_a_poor_curvature():
    precision = np.linalg.inv([[1e-2, 0.999e-4], [0.999e-4, 1e-6]])

    class Valley:
        def log_density(self, points):
            return -np.einsum("ni,ij,nj->n", points - 0.3, precision, points - 0.3) / 2

        def information(self, u, axes):
            return 5 * axes @ precision @ axes.T

    peak = climb(Valley(), Peak(np.zeros(2), np.eye(2)), 10)
    assert peak.height > -0.01
    assert peak.axes.T @ peak.axes == pytest.approx(np.linalg.inv(precision), rel=0.01)
