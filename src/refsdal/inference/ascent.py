"""Climbing a costly density that is slightly rough on small scales."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

_LEAST_REACH = 1.5  # sigma; differences over less would see the roughness
_SMALL, _FAR = 0.01, 100.0  # sigma; sigma^2


class Density(Protocol):
    def log_density(self, points: np.ndarray) -> np.ndarray: ...

    def information(self, u: np.ndarray, axes: np.ndarray) -> np.ndarray: ...

    def slope(self, u: np.ndarray, axes: np.ndarray) -> np.ndarray: ...


class Peak(NamedTuple):
    """A Gaussian: its draws are `center` plus standard normal multiples of the rows of `axes`."""

    center: np.ndarray
    axes: np.ndarray
    height: float = -np.inf

    def standardised(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.axes.T, (points - self.center).T).T


def climb(density: Density, start: Peak, steps: int, tolerance: float = 1.0) -> Peak:
    """Newton steps, until one gains under `tolerance`. A step takes about two evaluations per variable.

    The density's own curvature gives the axes. Wide central differences along them give the slope, and
    correct their lengths.
    """
    center, axes, reach, trail = start.center, start.axes, 2 * _LEAST_REACH, [start.center]
    for _ in range(steps):
        axes = _principal(density.information(center, axes), axes)
        # No probe goes farther than the prior's own width.
        spans = np.minimum(reach, 1 / np.linalg.norm(axes, axis=1))
        points = center + np.vstack([0 * center, spans[:, None] * axes, -spans[:, None] * axes])
        values = density.log_density(points)
        before, (above, below) = values[0], np.maximum(values[1:], values[0] - 1e6).reshape(2, -1)
        curvature = np.clip((2 * before - above - below) / spans**2, 0.2, None)
        step = (above - below) / (2 * spans) / curvature
        best, height = points[values.argmax()], values.max()
        found, value = _along(density, center, step @ axes, before)
        if value > height:
            best, height = found, value
        if len(trail) > 1:  # Two steps together point along a valley.
            best, height = _along(density, best, (best - trail[-2]) / 2, height, shrink=False)
        reach = max(_LEAST_REACH, 0.5 * np.sqrt(height - before))
        center, axes = best, axes / np.sqrt(curvature)[:, None]
        trail.append(center)
        if height - before < tolerance:
            break
    return Peak(center, axes, float(height))


def newton_step(density: Density, start: Peak) -> Peak:
    """One step by the density's own slope, which takes few evaluations. `height` holds its gain."""
    axes = _principal(density.information(start.center, start.axes), start.axes)
    before = density.log_density(start.center[None])[0]
    step = density.slope(start.center, axes)
    # Far from the mode the curvature is overstated, so a long step may be lengthened.
    center, height = _along(density, start.center, step @ axes, before, grow=step @ step > _FAR)
    return Peak(center, axes, height - before)


def central_slope(smooth: Callable[[np.ndarray], float], u: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return np.array([smooth(u + _SMALL * axis) - smooth(u - _SMALL * axis) for axis in axes]) / (2 * _SMALL)


def _principal(information: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The orthogonal axes, each one sigma long, of a curvature that is given along `axes`."""
    white = np.linalg.solve(np.linalg.cholesky(information), axes)
    _, lengths, directions = np.linalg.svd(white)
    return lengths[:, None] * directions


def _along(
    density: Density,
    start: np.ndarray,
    step: np.ndarray,
    height: float,
    shrink: bool = True,
    grow: bool = True,
) -> tuple[np.ndarray, float]:
    """The best of a few multiples of a step: doubled while that gains, or else shortened until it does."""
    best, scale = start, 1.0
    for _ in range(6):
        value = density.log_density((start + scale * step)[None])[0]
        if value > height:
            best, height = start + scale * step, value
            if scale < 1 or not grow:
                break
            scale *= 2
        elif scale > 1 or scale < 0.1 or not shrink:
            break
        else:
            scale *= 0.4
    return best, height
