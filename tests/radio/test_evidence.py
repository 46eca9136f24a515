from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import refsdal as rd
from refsdal.inference.ascent import Peak, climb
from refsdal.light.delaunay import envelope
from refsdal.model.visibility_posterior import MarginalPosterior
from refsdal.model.visibility_source import DenseSource, IterativeSource
from refsdal.radio.block import ARCSEC
from refsdal.radio.taper import tapered
from refsdal.workflows.journal import Journal
from refsdal.workflows.radio_steps import Steps
from refsdal.workflows.settings import FitSettings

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
    assert posterior.log_evidence(POINT[None])[0] + posterior.log_constant == pytest.approx(
        expected, abs=0.01
    )


def test_conjugate_gradients_with_the_interpolated_determinant_give_the_dense_evidence(reduction):
    dense, iterative = posterior_of(DenseSource(reduction)), posterior_of(IterativeSource(reduction))
    steps, start = Steps(Journal(), FitSettings(), lambda **_: None), Peak(POINT, 0.1 * np.eye(3))
    peak = steps.climb(dense, start)
    found = steps.climb(iterative, peak._replace(center=peak.center + 2 * peak.axes.sum(axis=0)))
    assert dense.log_density(found.center[None])[0] > peak.height - 1  # the tolerance of either climb
    peak = peak._replace(axes=peak.axes / 3)  # This source is too small to measure its width.
    iterative = replace(iterative, correction=steps.correction(iterative, peak))
    points = peak.center + np.random.default_rng(0).standard_normal((10, 3)) @ peak.axes
    errors = iterative.log_evidence(points) - dense.log_evidence(points)
    assert abs(errors.mean()) < 3 * iterative.correction.error < 0.6
    assert errors.std() < 0.1
    axes = np.diag([0.3, 0.3, 0.05])
    assert iterative.information(POINT, axes) == pytest.approx(dense.information(POINT, axes), abs=0.05)


@pytest.mark.parametrize("kind", [DenseSource, IterativeSource])
def test_the_error_of_the_source_is_its_posterior_scatter(data, reduction, samples, fringes, kind):
    source, (u, v, _, weight) = kind(reduction), samples(data)
    prior = posterior_of(source).prior(POINT, "a")
    response = fringes(u, v, -source.places.real, source.places.imag) * reduction.primary_beam[reduction.mask]
    expected = np.linalg.inv((response.conj().T * weight @ response).real + prior.toarray()).diagonal()
    assert source.errors(prior, np.random.default_rng(0), 640).var(axis=0) == pytest.approx(
        expected, rel=0.25
    )


def test_a_lens_with_no_mesh_has_no_evidence(reduction):
    assert posterior_of(DenseSource(reduction)).log_evidence(np.array([[np.nan, 0, 0]])) == -np.inf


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
