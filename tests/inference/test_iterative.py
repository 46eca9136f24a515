import numpy as np
import pytest

from refsdal.inference.iterative import Deflation, SparseFactor, strong_modes
from refsdal.light.delaunay import gradient_precision


@pytest.fixture(scope="module")
def case():
    """A ring of 464 pixels seen by 250 baselines, the prior as a function of the lens, and dense answers."""
    rng = np.random.default_rng(0)
    z = (np.arange(-17.5, 18) + 1j * np.arange(-17.5, 18)[:, None]).ravel()
    z = z[abs(abs(z) - 12) < 3]
    waves = (rng.normal(size=250) + 1j * rng.normal(size=250)) * rng.uniform(0.05, 0.9, 250)
    response = np.exp(1j * np.outer(waves.conj(), z).real) * rng.lognormal(size=(250, 1))
    weight = (response.conj().T @ response).real

    def prior(radius=12.0):
        source = z - radius * z / abs(z) + 0.1 * z.conj() + 0.002 * z**2
        return 300 * gradient_precision(source.real, source.imag)

    def exact(matrix):
        return np.linalg.slogdet(weight + matrix.toarray())[1] - np.linalg.slogdet(matrix.toarray())[1]

    return weight, prior, exact


def deflated(weight, prior, left, seed=0):
    rng, factor = np.random.default_rng(seed), SparseFactor(prior)
    modes = strong_modes(lambda rows: rows @ weight, factor, np.empty((0, len(weight))), rng, left)
    return Deflation(lambda rows: rows @ weight, factor, modes), len(modes), rng


def test_solutions_equal_the_dense_ones(case):
    weight, prior, _ = case
    data, priors = weight @ np.random.default_rng(1).random(len(weight)), [prior(), prior(12.1)]
    values, fits = deflated(weight, prior(), 1.0)[0].solve(priors, np.array([data, data]), 1e-4)
    exact = np.array([np.linalg.solve(weight + matrix.toarray(), data) for matrix in priors])
    assert fits == pytest.approx(exact @ data, abs=1e-3)
    assert values == pytest.approx(exact, abs=1e-3)


def test_full_rank_is_exact(case):
    weight, prior, exact = case
    deflation, rank, rng = deflated(weight, prior(), 0.0)
    assert rank == len(weight)
    assert deflation.probe(rng, 8).log_det.mean() == pytest.approx(exact(prior()), abs=0.05)


def test_the_determinant_is_unbiased_and_its_error_holds(case):
    weight, prior, exact = case
    here, pulls, slopes = prior(), [], []
    change = (prior(12 + 1e-6) - here) / 1e-6
    for seed in range(20):
        deflation, rank, rng = deflated(weight, here, 100.0, seed)
        probed = deflation.probe(rng, 16)
        pulls.append((probed.log_det.mean() - exact(here)) / probed.log_det.std(ddof=1) * 4)
        explained = deflation.explained(probed, abs(change) + abs(here))
        slopes.append([-(explained * change).sum(), -(explained * here).sum()])
    assert rank < len(weight) / 2
    assert np.mean(pulls) == pytest.approx(0, abs=0.7)
    assert np.std(pulls) == pytest.approx(1, abs=0.45)
    truths = [(exact(moved) - exact(here)) / 1e-6 for moved in (prior(12 + 1e-6), (1 + 1e-6) * here)]
    # Few Lanczos steps lose the weakest modes' share of the slope along the lens, but not along the strength.
    assert np.mean(slopes, axis=0)[0] == pytest.approx(truths[0], rel=0.1)
    assert np.mean(slopes, axis=0)[1] == pytest.approx(truths[1], rel=1e-3)


def test_draws_have_the_posterior_covariance(case):
    weight, prior, _ = case
    deflation, _, rng = deflated(weight, prior(), 100.0)
    expected = np.linalg.inv(weight + prior().toarray()).diagonal()
    assert deflation.probe(rng, 640).errors.var(axis=0) == pytest.approx(expected, rel=0.25)
