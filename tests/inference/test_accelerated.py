"""An accelerator's route through the linear model and the chains, against the CPU's. Any device runs both."""

import jax
import numpy as np
import pytest
from scipy import sparse

import refsdal as rd
from refsdal.inference import dense, threads
from refsdal.inference.linear import LinearModel
from refsdal.workflows.assembly import assemble
from refsdal.workflows.completion import complete
from refsdal.workflows.first_fit import starting_pilot, with_coarse_sources


@pytest.fixture(scope="module")
def target():
    problem = complete(*rd.random_galaxy_lens(1, 40).fit_inputs())
    return with_coarse_sources(starting_pilot(problem, assemble(problem))).freeing("mass").target


def both_routes(monkeypatch, work):
    for accelerated in (False, True):
        monkeypatch.setattr(threads, "accelerated", lambda chosen=accelerated: chosen)
        yield work()


def test_the_evidence_and_the_errors_are_the_same(monkeypatch, target):
    def solved():
        linear = LinearModel.about(target)
        assert isinstance(linear.factor, jax.Array) == threads.accelerated()
        return linear.log_evidence(), np.linalg.norm(dense.inverse(linear.factor), axis=1)

    (evidence, errors), (other_evidence, other_errors) = both_routes(monkeypatch, solved)
    assert other_evidence == pytest.approx(evidence, abs=0.1)
    np.testing.assert_allclose(other_errors, errors, rtol=0.01)


def test_rows_give_what_each_vector_does(monkeypatch, target):
    rows = target.x[target.free] + 1e-3 * np.random.default_rng(0).normal(size=(11, len(target.free)))
    gradients = np.array([target.gradient(row) for row in rows])
    for energies, found in both_routes(monkeypatch, lambda: (target.energy(rows), target.gradient(rows))):
        np.testing.assert_allclose(energies, [target.energy(row) for row in rows], rtol=1e-10)
        np.testing.assert_allclose(found, gradients, atol=1e-3 * np.abs(gradients).max())


def test_a_curvature_that_is_not_positive_is_an_error(monkeypatch):
    for accelerated in (False, True):
        monkeypatch.setattr(threads, "accelerated", lambda chosen=accelerated: chosen)
        with pytest.raises(np.linalg.LinAlgError):
            dense.upper_factor(np.diag([1.0, -2.0]), sparse.eye_array(2))
