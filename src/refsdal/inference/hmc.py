"""Hamiltonian Monte Carlo in the coordinates z that a linear model whitens.

There the energy is |z|^2 / 2 plus a small remainder. The first part is integrated exactly, as a rotation, so
the step need not shrink with the dimension (Casas, Sanz-Serna & Shaw 2022). Forces are computed in single
precision. The acceptance test uses double precision, which keeps the chains exact.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import lapack

from refsdal.inference.precision import in_single_precision, single
from refsdal.inference.target import Target
from refsdal.inference.threads import in_parallel

_ACCEPTANCE = 0.72
_LONGEST_STEP = 0.6
_MOST_STEPS = 60
_PANELS = 6
LENGTH = math.pi / 2


@jax.jit
def _colour(panels: list[Array], z: Array) -> Array:
    return jnp.concatenate([jnp.dot(panel, z[-panel.shape[1] :], precision="highest") for panel in panels])


@jax.jit
def _whiten(panels: list[Array], gradient: Array) -> Array:
    total = jnp.zeros_like(gradient)
    for panel in panels:
        start = len(gradient) - panel.shape[1]
        part = gradient[start : start + len(panel)]
        total = total.at[start:].add(jnp.dot(part, panel, precision="highest"))
    return total


class _Point(NamedTuple):
    z: np.ndarray
    values: np.ndarray
    force: np.ndarray
    energy: float = np.inf


class Run(NamedTuple):
    """Each has the leading axes (chain, draw), but for the chains' last places `z`."""

    z: np.ndarray
    x: np.ndarray
    gradients: np.ndarray
    energy_errors: np.ndarray

    @property
    def acceptance(self) -> float:
        return float(np.exp(-self.energy_errors.clip(0)).mean())


class Sampler:
    """Around the target's x, whitened by the upper triangle `factor`. Its callers hold the chains' state."""

    def __init__(self, target: Target, factor: np.ndarray) -> None:
        self.target, self.centre = target, target.x[target.free]
        inverse = lapack.dtrtri(factor)[0]
        edges = np.unique(np.linspace(0, len(inverse), _PANELS + 1).astype(int))
        # Only the upper triangle is stored, since memory traffic sets the cost of these products.
        self._panels = single([np.ascontiguousarray(inverse[a:b, a:]) for a, b in pairwise(edges)])

    def _at(self, z: np.ndarray) -> _Point:
        values = self.centre + in_single_precision(_colour, self._panels, z.astype(np.float32))
        gradient = self.target.gradient(values).astype(np.float32)
        return _Point(z, values, z - in_single_precision(_whiten, self._panels, gradient))

    def _settled(self, point: _Point) -> _Point:
        return point._replace(energy=self.target.energy(point.values))

    def _transition(
        self, start: _Point, step: float, length: float, generator: np.random.Generator
    ) -> tuple[_Point, int, float]:
        """Try one trajectory. Returns the chain's new point, the number of steps and the error in energy."""
        length, step = length * generator.uniform(0.8, 1.4), step * generator.uniform(0.7, 1.2)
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
            error = float(np.nan_to_num(point.energy + momentum @ momentum / 2 - before, nan=1e300))
        return point if error < generator.exponential() else start, count, error

    def advance(
        self, z: np.ndarray, draws: int, step: float, seed: np.random.Generator, length: float = LENGTH
    ) -> Run:
        """Continue one chain from each row of z."""
        generators = seed.spawn(len(z))

        def run(chain: int) -> tuple[np.ndarray, ...]:
            point, records = self._settled(self._at(z[chain])), []
            for _ in range(draws):
                point, *rest = self._transition(point, step, length, generators[chain])
                records.append((self.target.filled(point.values), *rest))
            return point.z, *map(np.array, zip(*records, strict=True))

        return Run(*map(np.array, zip(*in_parallel(run, range(len(z))), strict=True)))

    def warm_up(
        self, chains: int, rounds: int, seed: np.random.Generator, step: float = 0.1
    ) -> tuple[Run, float]:
        """Move from the centre to the typical set, and tune the step by stochastic approximation."""
        z, steps, runs = 0.3 * seed.normal(size=(chains, len(self.centre))), [], []
        for done in range(rounds):
            runs.append(self.advance(z, 1, step, seed, LENGTH * min(1.0, (done + 1) / 8)))
            z, gain = runs[-1].z, 1.2 / math.sqrt(1 + done / 3)
            step = min(_LONGEST_STEP, step * math.exp(gain * (runs[-1].acceptance - _ACCEPTANCE)))
            steps.append(step)
        joined = (np.concatenate(parts, axis=1) for parts in list(zip(*runs, strict=True))[1:])
        return Run(z, *joined), float(np.exp(np.mean(np.log(steps[rounds // 2 :]))))
