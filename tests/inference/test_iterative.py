import numpy as np
import pytest

from refsdal.inference.iterative import LogDeterminant, solve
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


def test_solution_equals_the_dense_one(case):
    weight, prior, _ = case
    data = weight @ np.random.default_rng(1).random(len(weight))
    cold = solve(weight.dot, weight.diagonal(), prior(), data)
    warm = solve(weight.dot, weight.diagonal(), prior(12.001), data, cold.values)
    for found, matrix in ((cold, prior()), (warm, prior(12.001))):
        assert found.fit == pytest.approx(data @ np.linalg.solve(weight + matrix.toarray(), data), abs=0.02)
    assert warm.steps < cold.steps
    assert cold.rough_log_det == pytest.approx(np.linalg.slogdet(np.diag(weight.diagonal()) + prior())[1])


def test_full_rank_is_exact(case):
    weight, prior, exact = case
    found = LogDeterminant(lambda rows: rows @ weight, prior(), probes=8)(prior())
    assert found.value == pytest.approx(exact(prior()), abs=0.01)


def test_stated_errors_hold_for_values_and_differences(case):
    weight, prior, exact = case
    here, there, pulls = prior(), prior(12.02), []
    truths = exact(here), exact(there) - exact(here)
    for seed in range(20):
        estimator = LogDeterminant(lambda rows: rows @ weight, here, rank=100, probes=16, seed=seed)
        value = estimator(here)
        change = estimator(there) - value
        assert change.error < value.error / 5
        pulls.append([(e.value - truth) / e.error for e, truth in zip((value, change), truths, strict=True)])
    np.testing.assert_allclose(np.mean(pulls, axis=0), 0, atol=0.7)
    np.testing.assert_allclose(np.std(pulls, axis=0), 1, atol=0.45)
