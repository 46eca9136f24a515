"""Hamiltonian Monte Carlo in the coordinates z that a linear model whitens.

There the energy is |z|^2 / 2 plus a small remainder. The first part is integrated exactly, as a rotation, so
the step need not shrink with the dimension (Casas, Sanz-Serna & Shaw 2022). Forces are computed in single
precision. The acceptance test uses double precision, which keeps the chains exact.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import lapack

from refsdal.inference.linear import LinearModel
from refsdal.inference.target import misfit_and_gradient
from refsdal.inference.threads import in_parallel

_ACCEPTANCE = 0.72
_LONGEST_STEP = 0.6
_MOST_STEPS = 60
_DIVERGENCE = 1000.0
_PANELS = 6


@jax.jit
def _colour(panels: list[Array], z: Array) -> Array:
    return jnp.concatenate([jnp.dot(panel, z[-panel.shape[1] :], precision="highest") for panel in panels])


@jax.jit
def _whiten(panels: list[Array], gradient: Array) -> Array:
    total = jnp.zeros_like(gradient)
    for panel in panels:
        start = len(gradient) - panel.shape[1]
        total = total.at[start:].add(
            jnp.dot(gradient[start : start + len(panel)], panel, precision="highest")
        )
    return total


class _Point(NamedTuple):
    z: np.ndarray
    values: np.ndarray
    force: np.ndarray
    energy: float = np.inf


@dataclass
class Statistics:
    gradients: int = 0
    divergences: int = 0
    acceptances: list[float] = field(default_factory=list)


class Chains:
    """Several chains on one target. `warm_up` sets the step; `advance` then yields draws of the whole x."""

    def __init__(self, linear: LinearModel, count: int, seed: np.random.SeedSequence) -> None:
        self.target = linear.target
        self.centre = self.target.x[self.target.free]
        inverse = lapack.dtrtri(linear.factor)[0]
        edges = np.unique(np.linspace(0, len(inverse), _PANELS + 1).astype(int))
        with jax.enable_x64(False):
            # Only the upper triangle is stored, since memory traffic sets the cost of these products.
            self._panels = [jnp.asarray(inverse[a:b, a:], jnp.float32, order="K") for a, b in pairwise(edges)]
            self._single = jax.tree.map(jnp.asarray, jax.device_get(self.target.likelihood))
        self._generators = [np.random.default_rng(child) for child in seed.spawn(count)]
        self._points = [self._settled(self._at(0.5 * g.normal(size=len(inverse)))) for g in self._generators]
        self.step, self.length = 0.1, math.pi / 2
        self.statistics = Statistics()

    def _at(self, z: np.ndarray) -> _Point:
        with jax.enable_x64(False):
            values = self.centre + np.asarray(_colour(self._panels, z.astype(np.float32)))
            pull = misfit_and_gradient(self._single, self.target.filled(values).astype(np.float32))[1]
            gradient = np.asarray(pull)[self.target.free] + self.target.precision @ values
            return _Point(z, values, z - np.asarray(_whiten(self._panels, gradient.astype(np.float32))))

    def _settled(self, point: _Point) -> _Point:
        return point._replace(energy=self.target.energy(point.values))

    def _transition(self, chain: int) -> tuple[int, float]:
        """Try one trajectory. Returns its number of steps and its error in energy."""
        generator, start = self._generators[chain], self._points[chain]
        length, step = self.length * generator.uniform(0.8, 1.4), self.step * generator.uniform(0.7, 1.2)
        count = min(max(1, round(length / step)), _MOST_STEPS)
        cos, sin, kick = math.cos(step), math.sin(step), math.tan(step / 2)
        point, momentum = start, generator.normal(size=len(start.z))
        before = start.energy + momentum @ momentum / 2
        with np.errstate(all="ignore"):
            for _ in range(count):
                momentum = momentum + kick * point.force
                z, momentum = cos * point.z + sin * momentum, cos * momentum - sin * point.z
                point = self._at(z)
                momentum = momentum + kick * point.force
            point = self._settled(point)
            error = float(np.nan_to_num(point.energy + momentum @ momentum / 2 - before, nan=np.inf))
        if error < generator.exponential():
            self._points[chain] = point
        return count, error

    def advance(self, draws: int) -> np.ndarray:
        """The next draws of x, with shape (chain, draw, entry)."""

        def run(chain: int) -> list[tuple[int, float, np.ndarray]]:
            return [
                (*self._transition(chain), self.target.filled(self._points[chain].values))
                for _ in range(draws)
            ]

        records = in_parallel(run, range(len(self._points)))
        for count, error, _ in (record for chain in records for record in chain):
            self.statistics.gradients += count
            self.statistics.divergences += error > _DIVERGENCE
            self.statistics.acceptances.append(math.exp(-max(error, 0)))
        return np.array([[x for *_, x in chain] for chain in records])

    def warm_up(self, rounds: int) -> None:
        """Move to the typical set, and tune the step by stochastic approximation."""
        steps = []
        for done in range(rounds):
            self.length = math.pi / 2 * min(1.0, (done + 1) / 8)
            self.advance(1)
            accepted = np.mean(self.statistics.acceptances[-len(self._points) :])
            gain = 1.2 / math.sqrt(1 + done / 3)
            self.step = min(_LONGEST_STEP, self.step * math.exp(gain * (accepted - _ACCEPTANCE)))
            steps.append(self.step)
        self.step = float(np.exp(np.mean(np.log(steps[rounds // 2 :]))))
        self.statistics = Statistics(gradients=self.statistics.gradients)
