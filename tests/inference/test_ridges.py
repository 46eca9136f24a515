"""A narrow ridge between two parameters, which runs into the end of one's prior."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import refsdal as rd
from refsdal.inference.field import Field
from refsdal.inference.linear import LinearModel
from refsdal.inference.ridges import NODES, Straightened
from refsdal.inference.target import Target

PRIORS = rd.Normal(1.0, 1.0), rd.Uniform(0.0, 0.5)


class Shared(eqx.Module):
    """x holds a linear value, then the variables of a and b. The data give a + b well, and b = 0 +- 0.01."""

    def residuals(self, x):
        a, b = (prior.from_normal(u) for prior, u in zip(PRIORS, x[1:], strict=True))
        return jnp.stack([(a + b - 1) / 1e-4, b / 0.01, (x[0] - 50 * b) / 0.01])

    def misfit(self, x):
        return jnp.sum(self.residuals(x) ** 2) / 2

    def gram(self, x, free):
        jacobian = np.asarray(jax.jacfwd(self.residuals)(x))
        return jacobian.T @ jacobian


@pytest.fixture(scope="module")
def straightened():
    centre = np.array([0.4, -0.008, stats.norm.ppf(0.016)])
    target = Target(Shared(), {"all": Field.independent(np.arange(3))}, centre)
    linear = LinearModel.about(replace(target, x=centre + np.array([0, 0, 0.2])))
    parameters = np.column_stack([prior.traded(NODES) for prior in PRIORS])
    moves = linear.colour(np.random.default_rng(0).normal(0, 0.5, (3, 20))).T
    return Straightened.of(target, linear, parameters), centre + moves


def test_the_tangent_to_the_ridge_stays_on_it(straightened):
    target, points = straightened

    def misses(each):
        return np.abs([Shared().residuals(each.filled(point))[::2] for point in points]).max()

    assert misses(target) < 2 and misses(target.plain) > 20
    assert target.levelling.tolist() == [False, True]


def test_it_keeps_volumes_and_gives_its_own_gradient(straightened):
    target, points = straightened
    for point in points[:5]:
        ahead, behind = point + 1e-6 * np.eye(3), point - 1e-6 * np.eye(3)
        jacobian = np.subtract(list(map(target.filled, ahead)), list(map(target.filled, behind))) / 2e-6
        slopes = np.subtract(list(map(target.energy, ahead)), list(map(target.energy, behind))) / 2e-6
        assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-6)
        assert target.gradient(point) == pytest.approx(slopes, rel=0.01, abs=20)
