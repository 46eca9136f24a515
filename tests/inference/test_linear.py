"""The linear model, the optimiser and the sampler, on problems with known answers."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, sparse, stats
from scipy.special import logsumexp

from refsdal.inference.bend import Bend
from refsdal.inference.field import Field
from refsdal.inference.hmc import Sampler
from refsdal.inference.linear import LinearModel
from refsdal.inference.metric import Metric
from refsdal.inference.optimize import descend
from refsdal.inference.target import Target


class Squares(eqx.Module):
    """Unit Gaussian data whose mean is design @ x, but for a bend in the first datum."""

    design: jax.Array
    data: jax.Array
    bend: float = 0.0

    def residuals(self, x):
        return (self.design @ x - self.data).at[0].add(self.bend * x[-1] ** 2)

    def misfit(self, x):
        return (jnp.sum(self.residuals(x) ** 2) + len(self.data) * np.log(2 * np.pi)) / 2

    def gram(self, x, free):
        jacobian = np.asarray(jax.jacfwd(self.residuals)(x))[:, free]
        return jacobian.T @ jacobian


def smooth_problem(count, rows, strength, seed=0):
    random = np.random.default_rng(seed)
    root = sparse.csr_array(np.eye(count) - np.eye(count, k=1))
    design = random.normal(size=(rows, count))
    data = design @ np.linalg.solve(root.toarray(), random.normal(size=count) / 3) + random.normal(size=rows)
    field = Field(np.arange(count), root, np.zeros(count, int), np.array([strength]))
    return Target(Squares(jnp.asarray(design), jnp.asarray(data)), {"s": field}, np.zeros(count))


def test_evidence_is_the_integral_of_likelihood_times_prior():
    target = smooth_problem(3, 5, strength=2.5)
    axis = np.linspace(-4, 4, 81)
    points = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    prior = stats.multivariate_normal(np.zeros(3), np.linalg.inv(target.precision.toarray())).logpdf(points)
    means = points @ np.asarray(target.likelihood.design).T
    likelihood = stats.norm.logpdf(np.asarray(target.likelihood.data), means).sum(1)
    integral = logsumexp(prior + likelihood) + 3 * np.log(axis[1] - axis[0])
    assert LinearModel.about(target).log_evidence() == pytest.approx(integral, abs=1e-6)


@pytest.mark.parametrize("start", [1e-3, 1e4])
def test_tuning_finds_the_strength_of_highest_evidence(start):
    def at(log_strength):
        return -LinearModel.about(smooth_problem(150, 200, np.exp(log_strength))).log_evidence()

    best = optimize.minimize_scalar(at, bounds=(-3, 8), options={"xatol": 0.01})
    tuned = LinearModel.about(smooth_problem(150, 200, start)).tuned(tolerance=0.01, limit=30)
    assert tuned.log_evidence() == pytest.approx(-best.fun, abs=0.1)


@pytest.mark.parametrize(("limit", "strength"), [("weakest", 500.0), ("strongest", 0.1)])
def test_tuning_stops_at_a_limit(limit, strength):
    target = smooth_problem(150, 200, 9.0)
    target = replace(target, fields={"s": replace(target.fields["s"], **{limit: strength})})
    assert LinearModel.about(target).tuned().target.fields["s"].strengths == pytest.approx([strength])


def banana():
    """x0 + 0.8 x1^2 is measured to 0.2, under unit priors."""
    likelihood = Squares(jnp.array([[5.0, 0.0], [0.0, 1.0]]), jnp.array([2.0, 0.7]), bend=4.0)
    return Target(likelihood, {"both": Field.independent(np.arange(2))}, np.zeros(2))


def test_descent_follows_a_curved_valley_to_its_lowest_point():
    target = replace(banana(), x=np.array([-2.0, 2.0]))
    exact = optimize.minimize(target.energy, target.x, method="Nelder-Mead", options={"xatol": 1e-6})
    moved, fall = descend(LinearModel.about(target), 100)
    assert target.energy(moved.x) == pytest.approx(exact.fun, abs=0.01)
    assert fall == pytest.approx(target.energy(target.x) - exact.fun, abs=0.01)


def test_the_sampler_draws_a_curved_posterior():
    target, _ = descend(LinearModel.about(banana()), 100)
    x0, x1 = np.meshgrid(*[np.linspace(-6, 6, 601)] * 2)
    weights = np.exp(-((5 * x0 + 4 * x1**2 - 2) ** 2 + (x1 - 0.7) ** 2 + x0**2 + x1**2) / 2)
    linear, random = LinearModel.about(target), np.random.default_rng(1)
    sampler = Sampler(
        target, linear.factor, Bend.of(linear, target, 0, np.array([True]), np.array([False]), random)
    )
    metric = Metric.from_hessian(sampler.gradients, np.zeros(2), 1)
    run, step = sampler.warm_up(np.zeros((4, 2)), 30, 0.2, metric, random)
    draws = sampler.advance(run.white, 600, step, metric.learning(run.positions, run.gradients), random).x
    for exact, drawn in zip((x0, x1), draws.reshape(-1, 2).T, strict=True):
        mean = np.average(exact, weights=weights)
        sigma = np.sqrt(np.average((exact - mean) ** 2, weights=weights))
        assert drawn.mean() == pytest.approx(mean, abs=0.2 * sigma)
        assert drawn.std() == pytest.approx(sigma, rel=0.15)
