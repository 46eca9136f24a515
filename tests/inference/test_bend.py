"""The map that straightens a posterior, on a curved one that also narrows, and whose modes turn."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from refsdal.inference.bend import Bend
from refsdal.inference.field import Field
from refsdal.inference.hmc import Sampler
from refsdal.inference.linear import LinearModel
from refsdal.inference.metric import Metric
from refsdal.inference.shear import Shear
from refsdal.inference.target import Target
from refsdal.inference.tube import Tube

SOURCES, NONLINEAR = 6, 3


class Turning(eqx.Module):
    """x holds six nodes, then (a, b, c). Three sums of the nodes are well measured, and turn with c."""

    def residuals(self, x):
        nodes, (a, b, c) = x[:SOURCES], x[SOURCES:]
        return jnp.append(30 * (nodes[:3] + 0.1 * c * nodes[3:]), 20 * jnp.exp(0.3 * c) * (a + 0.2 * b * c))

    def misfit(self, x):
        return jnp.sum(self.residuals(x) ** 2) / 2

    def gram(self, x, free):
        jacobian = np.asarray(jax.jit(jax.jacfwd(type(self)().residuals))(x))[:, free]
        return jacobian.T @ jacobian


@pytest.fixture(scope="module")
def bent():
    size = SOURCES + NONLINEAR
    linear = LinearModel.about(Target(Turning(), {"all": Field.independent(np.arange(size))}, np.zeros(size)))
    every = np.ones(NONLINEAR, bool)
    bend = Bend.of(linear, linear.target, SOURCES, every, ~every, np.random.default_rng(0))
    return linear, jax.device_put(bend), np.random.default_rng(1).normal(size=(200, size))


def test_its_jacobian_is_as_stated(bent):
    _, bend, white = bent
    jacobians = jax.vmap(jax.jacfwd(lambda row: bend(row[None])[0][0]))(2 * white)
    assert np.abs(jacobians - np.eye(white.shape[1])).max() > 3
    assert np.ptp(bend(white)[1]) > 1
    assert np.log(np.linalg.det(jacobians)) == pytest.approx(np.array(bend(2 * white)[1]), abs=1e-8)


def test_it_leaves_nearly_a_unit_gaussian(bent):
    linear, bend, white = bent

    def excess(points):
        energies = [linear.target.energy(values) for values in linear.colour(np.asarray(points).T).T]
        return np.mean(np.abs(energies - (white**2).sum(1) / 2))

    assert excess(bend(jnp.asarray(white))[0]) < 1 < excess(white) / 10


def test_chains_through_it_draw_the_posterior(bent):
    linear, bend, _ = bent
    b, c = np.meshgrid(*[np.linspace(-6, 6, 241)] * 2)
    spread = np.hypot(1, np.exp(-0.3 * c) / 20)  # a and the nodes are integrated in closed form.
    weights = np.exp(-0.3 * c - (b**2 + c**2 + (0.2 * b * c / spread) ** 2) / 2) / spread
    weights *= (1 + 900 * (1 + 0.01 * c**2)) ** -1.5
    sampler, random = (
        Sampler(linear.target, linear.factor, jax.device_get(bend)),
        np.random.default_rng(3),
    )
    white = np.zeros((4, SOURCES + NONLINEAR))
    draws = sampler.advance(
        white, 300, 0.4, Metric.from_hessian(sampler.gradients, white[0], NONLINEAR), random
    ).x
    mean = np.average(c, weights=weights)
    assert mean < -0.25
    assert draws[..., -1].mean() == pytest.approx(mean, abs=0.1)
    assert draws[..., -1].std() == pytest.approx(np.average((c - mean) ** 2, weights=weights) ** 0.5, rel=0.1)


class Twisting(Turning):
    """The nodes turn with a, whose valley is not followed, and to second order."""

    def residuals(self, x):
        nodes, a = x[:SOURCES], x[SOURCES]
        return 30 * (nodes[:3] + (0.1 * a + 0.03 * a**2) * nodes[3:])


def test_any_parameter_may_turn_the_linear_values():
    size, leading = SOURCES + NONLINEAR, np.arange(NONLINEAR) == 2
    linear = LinearModel.about(
        Target(Twisting(), {"all": Field.independent(np.arange(size))}, np.zeros(size))
    )
    bend = Bend.of(linear, linear.target, SOURCES, leading, 0 * leading > 0, np.random.default_rng(0))
    straight = np.random.default_rng(1).normal(size=(200, size))

    def scatter(white, log_jacobian=0.0):
        energies = linear.target.energy(linear.colour(np.asarray(white).T).T)
        return np.std(energies - log_jacobian - (straight**2).sum(1) / 2)

    assert scatter(*Bend.from_record(bend.record)(jnp.asarray(straight))) < 0.5 < scatter(straight) / 20


class Funnel(Turning):
    """The first value is measured e^(1.2 c) times as well as its prior, with c the last."""

    def residuals(self, x):
        return jnp.exp(1.2 * x[-1:]) * x[:1]


def test_as_many_chains_enter_as_leave_a_funnel_too_narrow_for_their_step():
    linear = LinearModel.about(Target(Funnel(), {"all": Field.independent(np.arange(2))}, np.zeros(2)))
    last = np.eye(1, 2, 1)
    straight = Bend(last, 0 * last, np.zeros((1, 1)), Tube.straight(last), Shear.none(2))
    sampler, random = Sampler(linear.target, linear.factor, straight), np.random.default_rng(0)
    c = np.linspace(-6, 6, 1201)
    weights = np.exp(-(c**2) / 2) / np.hypot(1, np.exp(1.2 * c))
    c = random.choice(c, 4000, p=weights / weights.sum())
    exact = np.column_stack([random.normal(size=len(c)) / np.hypot(1, np.exp(1.2 * c)), c])
    metric = Metric.from_hessian(sampler.gradients, np.zeros(2), 1)
    run = sampler.advance(exact @ linear.factor.T, 1, 1.0, metric, random)
    retried, moves = run.energy_errors[:, 0] >= 5, run.x[:, 0, 1] - c
    moves = moves[retried & (np.abs(moves) > 1e-4)]
    assert len(moves) > 100 and moves.std() > 0.5
    assert abs(moves.mean()) < 3 * moves.std() / np.sqrt(len(moves))


class Tangled(Turning):
    """Every parameter curves every measurement."""

    def residuals(self, x):
        random = np.random.default_rng(2)
        linear, quadratic = random.normal(size=(4, len(x))), random.normal(size=(4, len(x), len(x)))
        return 10.0 ** np.linspace(0, 1.5, 4) * (linear @ x + 0.1 * quadratic @ x @ x)


def test_its_jacobian_is_as_stated_however_the_directions_are_tangled():
    linear = LinearModel.about(Target(Tangled(), {"all": Field.independent(np.arange(9))}, np.zeros(9)))
    found = Bend.of(linear, linear.target, 0, np.arange(9) != 4, np.arange(9) == 4, np.random.default_rng(0))
    bend, white = jax.device_put(found), np.random.default_rng(1).normal(size=(20, 9))
    jacobians = jax.vmap(jax.jacfwd(lambda row: bend(row[None])[0][0]))(white)
    assert np.abs(found.offsets).max() > 0.5
    assert np.log(np.linalg.det(jacobians)) == pytest.approx(np.array(bend(white)[1]), abs=1e-8)


class Winding(Turning):
    """A valley along the last value, which no parabola follows. It narrows, and its narrow axis turns."""

    def residuals(self, x):
        a, b, c = x
        return 30 * jnp.exp(0.2 * c) * (a - 0.2 * jnp.cos(c) + 0.2 - 0.01 * c**3 - 0.03 * c * b)[None]


def test_a_winding_valley_is_followed_into_its_tails():
    linear = LinearModel.about(Target(Winding(), {"all": Field.independent(np.arange(3))}, np.zeros(3)))
    every = np.ones(3, bool)
    bend = Bend.of(linear, linear.target, 0, every, ~every, np.random.default_rng(0))
    straight = 1.3 * np.random.default_rng(1).normal(size=(300, 3))
    white, log_jacobian = bend(jnp.asarray(straight))
    excess = linear.target.energy(linear.colour(np.asarray(white).T).T) - log_jacobian
    assert np.std(excess - (straight**2).sum(1) / 2) < 0.5
    jacobians = jax.vmap(jax.jacfwd(lambda row: bend(row[None])[0][0]))(straight)
    assert np.log(np.linalg.det(jacobians)) == pytest.approx(np.array(log_jacobian), abs=1e-8)
