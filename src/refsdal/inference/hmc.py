"""Hamiltonian Monte Carlo in the coordinates z that a linear model whitens.

There the energy is |z|^2 / 2 plus a small remainder. The first part is integrated exactly, as a rotation, so
the step need not shrink with the dimension (Casas, Sanz-Serna & Shaw 2022). Forces are computed in single
precision. The acceptance test uses double precision, which keeps the chains exact.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.inference import dense
from refsdal.inference.bend import Bend
from refsdal.inference.metric import Metric
from refsdal.inference.precision import in_single_precision, single
from refsdal.inference.target import Target
from refsdal.inference.threads import without_blas_threads

_ACCEPTANCE = 0.78
_LONGEST_STEP = 0.6
_MOST_STEPS = 60
_PANELS = 6
_WILD, _DIVERGENCE = 5.0, 1000.0  # errors in the energy
_ROWS = 4  # Batches are padded to a multiple of this, so that they share compiled code.


def _panels(upper: np.ndarray) -> list[dense.Matrix]:
    """Strips that hold little but the triangle, since memory traffic sets the cost of its products."""
    edges = np.unique(np.linspace(0, len(upper), _PANELS + 1).astype(int))
    return single([np.ascontiguousarray(upper[a:b, a:], np.float32) for a, b in pairwise(edges)])


def _times(panels: list[Array], rows: Array) -> Array:
    """XLA copies a product's second factor, so the large one comes first."""
    return jnp.vstack([jnp.einsum("ij,cj->ic", panel, rows[:, -panel.shape[1] :]) for panel in panels]).T


@jax.jit
def _colour(panels: list[Array], bend: Bend, white: Array) -> Array:
    """The values' departures from the centre, and in a last column the logarithm of the bend's Jacobian."""
    z, log_jacobian = bend(white)
    return jnp.column_stack([_times(panels, z), log_jacobian])


@jax.jit
def _whiten(mirrored: list[Array], bend: Bend, white: Array, gradient: Array) -> Array:
    """`mirrored` holds the transpose with both axes reversed, which is an upper triangle too."""
    total = _times(mirrored, gradient[:, ::-1])[:, ::-1]
    return jax.vjp(bend.__call__, white)[1]((total, -jnp.ones(len(white), total.dtype)))[0]


class _Points(NamedTuple):
    """One row for each chain, in the whitened and straightened coordinates."""

    white: np.ndarray
    values: np.ndarray
    gradient: np.ndarray
    log_jacobian: np.ndarray


class _State(NamedTuple):
    """Points, with their potential energy and their momentum."""

    white: np.ndarray
    values: np.ndarray
    gradient: np.ndarray
    energy: np.ndarray
    momentum: np.ndarray

    @property
    def total_energy(self) -> np.ndarray:
        return self.energy + np.square(self.momentum).sum(1) / 2

    def rows(self, chosen: np.ndarray) -> _State:
        return _State(*(part[chosen] for part in self))

    def with_rows(self, chosen: np.ndarray, new: _State) -> _State:
        changed = _State(*map(np.array, self))
        for part, rows in zip(changed, new, strict=True):
            part[chosen] = rows
        return changed


def _transition(
    trajectory: Callable[[_State, np.ndarray, int], tuple[_State, np.ndarray]],
    start: _State,
    steps: np.ndarray,
    count: int,
    random: np.random.Generator,
) -> tuple[_State, np.ndarray, np.ndarray]:
    """Each chain's next state, its count of gradients, and its error in the energy.

    A wild trajectory is tried again in shorter steps, so that no chain sticks in a narrow place. The way back
    from that end must be wild too, which keeps the chains exact (Modi, Barnett & Carpenter 2024).
    """
    (end, errors), allowed = trajectory(start, steps, count), random.exponential(size=len(steps))
    counts, wild = np.full(len(steps), count), np.flatnonzero(np.abs(errors) > _WILD)
    accepted = errors < allowed
    if len(wild):
        again, again_errors = trajectory(start.rows(wild), steps[wild] / 3, 2 * count)
        end, accepted[wild] = end.with_rows(wild, again), again_errors < allowed[wild]
        errors[wild] = np.maximum(again_errors, _WILD)
        counts[wild] += 2 * count
        if len(back := wild[accepted[wild]]):
            accepted[back] = np.abs(trajectory(end.rows(back), steps[back], count)[1]) > _WILD
            counts[back] += count
    return start.with_rows(accepted, end.rows(accepted)), counts, errors


class Run(NamedTuple):
    """Each has the leading axes (chain, draw), but for the chains' last places `white` and the `mean`."""

    white: np.ndarray
    mean: np.ndarray  # of white, over the chains
    x: np.ndarray
    counts: np.ndarray  # of gradients
    energy_errors: np.ndarray
    positions: np.ndarray  # what a `Metric` learns from
    gradients: np.ndarray


def acceptance(energy_errors: np.ndarray) -> float:
    return float(np.exp(-energy_errors.clip(0)).mean())


def divergences(energy_errors: np.ndarray) -> int:
    return int((energy_errors > _DIVERGENCE).sum())


def corrected_step(step: float, energy_errors: np.ndarray, gain: float) -> float:
    """A divergence counts as several rejections: it marks a region that this step cannot enter."""
    success = acceptance(energy_errors) - 2 * divergences(energy_errors) / energy_errors.size
    return min(_LONGEST_STEP, step * math.exp(gain * max(success - _ACCEPTANCE, -0.8)))


class Sampler:
    """Around the target's x, whitened by the upper triangle `factor`. Its callers hold the chains' state."""

    def __init__(self, target: Target, factor: dense.Matrix, bend: Bend) -> None:
        self.target, self.centre, self._bend = target, target.x[target.free], single(bend)
        inverse = dense.inverse(factor)
        self._panels, self._mirrored = _panels(inverse), _panels(inverse.T[::-1, ::-1])

    @np.errstate(all="ignore")  # A wild trajectory overflows, and is rejected.
    def _at(self, white: np.ndarray) -> _Points:
        count, size = white.shape
        shape = _ROWS * math.ceil(count / _ROWS), size
        place = self._bend, np.resize(white.astype(np.float32), shape)
        coloured = in_single_precision(_colour, self._panels, *place)[:count]
        values = self.centre + coloured[:, :-1]
        gradients = np.resize(self.target.gradient(values).astype(np.float32), shape)
        gradients = in_single_precision(_whiten, self._mirrored, *place, gradients)
        return _Points(white, values, gradients[:count], coloured[:, -1])

    def gradients(self, white: np.ndarray) -> np.ndarray:
        batches = np.split(white, range(_ROWS, len(white), _ROWS))
        return np.concatenate([self._at(rows).gradient for rows in batches])

    def _state(self, points: _Points, momentum: np.ndarray) -> _State:
        energy = self.target.energy(points.values) - points.log_jacobian
        return _State(points.white, points.values, points.gradient, energy, momentum)

    def advance(
        self,
        white: np.ndarray,
        draws: int,
        step: float,
        metric: Metric,
        random: np.random.Generator,
        shortening: float = 1.0,
    ) -> Run:
        """Continue one chain from each row of `white`. They share each pass over the factor."""
        first, scale = len(metric.coupling), metric.scale
        length = shortening * metric.trajectory_length
        columns, unscale = np.r_[-metric.coupling, np.eye(len(scale))], np.linalg.inv(scale)

        def to_white(z: np.ndarray) -> np.ndarray:
            return np.pad(z[:, :first], ((0, 0), (0, len(scale)))) + z[:, first:] @ scale @ columns.T

        def force(z: np.ndarray, gradient: np.ndarray) -> np.ndarray:
            return z - np.c_[gradient[:, :first], gradient @ columns @ scale]

        def trajectory(start: _State, steps: np.ndarray, count: int) -> tuple[_State, np.ndarray]:
            """Its end, with the momentum reversed, and its error in the energy."""
            cos, sin, kick = np.cos(steps), np.sin(steps), np.tan(steps / 2)
            others, last = np.split(start.white, [first], axis=1)
            z, momentum = np.c_[others + last @ metric.coupling.T, last @ unscale], start.momentum
            pull = kick * force(z, start.gradient)
            for _ in range(count):
                z, momentum = cos * z + sin * (momentum + pull), cos * (momentum + pull) - sin * z
                points = self._at(to_white(z))
                pull = kick * force(z, points.gradient)
                momentum = momentum + pull
            end = self._state(points, -momentum)
            return end, np.nan_to_num(end.total_energy - start.total_energy, nan=1e300)

        state, records, mean = self._state(self._at(white), white), [], np.zeros(white.shape[1])
        for _ in range(draws):
            count = min(max(1, round(length * random.uniform(0.6, 1.4) / step)), _MOST_STEPS)
            steps = step * random.uniform(0.75, 1.25, (len(white), 1))
            state = state._replace(momentum=random.normal(size=white.shape))
            with np.errstate(all="ignore"), without_blas_threads():
                state, counts, errors = _transition(trajectory, state, steps, count, random)
            mean += state.white.mean(0) / draws
            x = self.target.filled(state.values)
            records.append((x, counts, errors, state.white[:, first:], state.gradient @ columns))
        return Run(state.white, mean, *(np.stack(parts, axis=1) for parts in zip(*records, strict=True)))

    def warm_up(
        self, white: np.ndarray, rounds: int, step: float, metric: Metric, random: np.random.Generator
    ) -> tuple[Run, float]:
        """Tune the step by stochastic approximation. Trajectories start short, for chains yet to spread."""
        steps, runs = [], []
        for done in range(rounds):
            runs.append(self.advance(white, 1, step, metric, random, min(1.0, (done + 1) / 6)))
            white, step = (
                runs[-1].white,
                corrected_step(step, runs[-1].energy_errors, 1 / math.sqrt(1 + done / 2)),
            )
            steps.append(step)
        # A chain that began in a corner too narrow for the tuned step would stay there.
        least = np.min([run.energy_errors[:, 0] for run in runs[rounds // 2 :]], 0)
        white = np.where(least[:, None] > _WILD, white[least.argmin()], white)
        joined = (np.concatenate(parts, axis=1) for parts in list(zip(*runs, strict=True))[2:])
        mean = np.mean([run.mean for run in runs[rounds // 2 :]], 0)
        return Run(white, mean, *joined), float(np.exp(np.mean(np.log(steps[rounds // 2 :]))))
