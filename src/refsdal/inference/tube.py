"""A long curved valley, such as that of the slope, followed step by step along one whitened direction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate, linalg, optimize

from refsdal.inference.metric import bounded

_SPACING, _STEPS = 0.75, 7  # sigma, and on each side
_HIGHEST = 20.0  # rise in the energy, past which the valley is left
_CURVATURES = 0.4, 100.0  # the least and the most, against those one step before
_MOST_GRADIENTS = 20  # to find the floor after one step
_SETTLED, _PROBE, _NUDGE = 0.03, 0.25, 1e-6  # sigma

Rough = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # the energy and its gradient, at rows
Linear = Callable[[np.ndarray], np.ndarray]  # of rows


class Tube(NamedTuple):
    """With t = `axes` @ x, it adds (1, t_1, t_2, ...) @ M(t_0) to x. M is a cubic spline of the `knots`.

    Its first row is the valley's floor, and the others turn and stretch the axes across it. None moves t_0,
    and each moves only itself and the axes before it. So the Jacobian is the product of the stretches.
    """

    axes: np.ndarray
    knots: np.ndarray

    def __call__(self, points: Any) -> tuple[Any, Any]:
        """Where rows of points go, and the logarithm of the Jacobian there. In NumPy or in JAX."""
        xp, t = points.__array_namespace__(), points @ self.axes.T
        place = xp.clip(t[:, :1] / _SPACING, -_STEPS, _STEPS)
        near = xp.abs(place - xp.arange(-_STEPS - 1, _STEPS + 2))
        weights = (xp.maximum(2 - near, 0) ** 3 - 4 * xp.maximum(1 - near, 0) ** 3) / 6
        terms = weights[:, :, None] * xp.pad(t[:, 1:], ((0, 0), (1, 0)), constant_values=1)[:, None]
        stretches = 1 + weights @ (self.knots * self.axes).sum(-1)
        return points + xp.tensordot(terms, self.knots, 2), xp.log(xp.abs(stretches)).sum(1)

    def pulled_back(self, rough: Rough) -> Rough:
        """The same energy, in the coordinates that this tube takes. By differences, so nothing compiles."""

        def inside(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            moved = self(points)[0]
            energies, gradients = rough(moved)
            turns = ((self(points + _NUDGE * axis)[0] - moved) / _NUDGE - axis for axis in self.axes)
            return energies, gradients + np.column_stack([np.vecdot(gradients, t) for t in turns]) @ self.axes

        return inside

    @classmethod
    def straight(cls, axes: np.ndarray) -> Tube:
        return cls(axes, np.zeros((2 * _STEPS + 3, *axes.shape)))

    @classmethod
    def along(cls, axes: np.ndarray, rough: Rough) -> Tube:
        """Along the first of these orthonormal axes, from a mode at zero."""
        middle, lowest = _section(axes, rough, 0.0, np.r_[0 * axes[:1], axes[1:]])
        sides = []
        for sign in (-1, 1):
            sections, energy = [middle], lowest
            for step in range(1, _STEPS + 1):
                section = np.r_[_extrapolated(sections[-3:])[:1], sections[-1][1:]]
                if energy < lowest + _HIGHEST:
                    section, energy = _section(axes, rough, sign * step * _SPACING, section)
                sections.append(section)
            sides.append(sections)
        sections = np.array(sides[0][:0:-1] + sides[1]) - np.r_[0 * axes[:1], axes[1:]]
        steps, uniform = np.arange(-_STEPS, _STEPS + 1), np.arange(-_STEPS - 3, _STEPS + 4)
        knots = interpolate.make_interp_spline(steps, sections, t=uniform, bc_type="natural").c
        return cls(axes, knots)


def _extrapolated(sections: list[np.ndarray]) -> np.ndarray:
    return np.tensordot([[1], [-1, 2], [1, -3, 3]][len(sections) - 1], sections, 1)


def _section(axes: np.ndarray, rough: Rough, place: float, guess: np.ndarray) -> tuple[np.ndarray, float]:
    """The floor and the frame that whitens the Hessian there, as rows like the `guess`; and the energy."""
    start, frame, pulls = place * axes[0] + guess[0], guess[1:], []

    def others(vectors: np.ndarray) -> np.ndarray:
        return vectors - vectors @ axes.T @ axes

    def point(white: np.ndarray) -> np.ndarray:
        return start + others(white) + axes[1:] @ white @ frame

    def cost(white: np.ndarray) -> tuple[float, np.ndarray]:
        (energy,), (gradient,) = rough(point(white)[None])
        pulls.append(others(gradient) + frame @ gradient @ axes[1:])
        return np.fmin(energy, 1e30), pulls[-1]

    def stop_when_settled(_: np.ndarray) -> None:
        if np.linalg.norm(pulls[-1]) < _SETTLED:
            raise StopIteration

    options = {"maxfun": _MOST_GRADIENTS, "maxls": 6, "ftol": 0}
    best = optimize.minimize(
        cost, 0 * start, jac=True, method="L-BFGS-B", callback=stop_when_settled, options=options
    )
    floor = point(best.x)
    if len(frame):
        frame = _whitened(frame, others, lambda rows: _hessian_times(rough, floor, rows))
    return np.r_[[floor - place * axes[0]], frame], best.fun


def _hessian_times(rough: Rough, point: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.subtract(*np.split(rough(point + _PROBE * np.r_[rows, -rows])[1], 2)) / (2 * _PROBE)


def _whitened(frame: np.ndarray, others: Linear, hessian: Linear) -> np.ndarray:
    """Each row takes along the `others` that it pulls on. Then the rows are made of unit curvature."""
    pulls = hessian(frame)
    pulled = others(np.linalg.svd(others(pulls), full_matrices=False)[2])
    coupling = pulls @ pulled.T
    following = np.linalg.solve(bounded(hessian(pulled) @ pulled.T, 1, np.inf), coupling.T).T
    lower = np.linalg.cholesky(bounded(pulls @ frame.T - following @ coupling.T, *_CURVATURES))
    return linalg.solve_triangular(lower, frame - following @ pulled, lower=True)
