"""Gauss-Newton descent to the mode."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from refsdal.inference.linear import LinearModel
from refsdal.inference.target import Target
from refsdal.inference.threads import in_parallel, without_blas_threads


def descend(linear: LinearModel, steps: int, held: slice = slice(0)) -> tuple[Target, float]:
    """Move the target's x downhill, and say by how much its energy fell.

    This is L-BFGS in the coordinates that the linear model whitens. It sets out along the Gauss-Newton step,
    and then follows curved valleys for the price of gradients alone. Any `held` values wait while the others
    take their step, so that a change of the others' grid or blur does not throw them.
    """
    target = linear.target
    start = target.x[target.free]
    first = before = target.energy(start)
    if held != slice(0) and (settled := target.energy(solution := linear.solution(held))) < before:
        start, before = solution, settled

    # L-BFGS-B's first step has length 1, so the coordinates are scaled to make that the Gauss-Newton step.
    scale = np.linalg.norm(linear.whiten(target.gradient(start))) + 1e-9

    works: list[Callable[[np.ndarray], Any]] = [target.energy, target.gradient]

    def fall(white: np.ndarray) -> tuple[float, np.ndarray]:
        values = start + scale * linear.colour(white)
        energy, gradient = in_parallel(lambda work: work(values), works)
        if not np.isfinite(energy + gradient.sum()):
            return scale**2 * (1 + white @ white), 2 * scale**2 * white
        return energy - before, scale * linear.whiten(gradient)

    def stop_when_level(intermediate_result: optimize.OptimizeResult) -> None:
        levels.append(intermediate_result.fun)
        # Early gains say little about a long valley, so only a large fall may stop soon.
        window = 3 if levels[-1] < -100 else 10
        if len(levels) > window and levels[-1 - window] - levels[-1] < max(0.1, -0.002 * levels[-1]):
            raise StopIteration

    levels: list[float] = []
    options = {"maxfun": steps, "maxcor": 20}
    with without_blas_threads():
        best = optimize.minimize(
            fall, np.zeros(len(start)), jac=True, method="L-BFGS-B", callback=stop_when_level, options=options
        )
    return replace(target, x=target.filled(start + scale * linear.colour(best.x))), float(
        first - before - best.fun
    )
