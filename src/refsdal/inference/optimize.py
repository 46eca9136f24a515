"""Gauss-Newton descent to the mode."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from refsdal.inference.linear import LinearModel
from refsdal.inference.target import Target


def descend(linear: LinearModel, steps: int = 30) -> tuple[Target, float]:
    """Move the target's x downhill, and say by how much its energy fell.

    This is L-BFGS in the coordinates that the linear model whitens. It sets out along the Gauss-Newton step,
    and then follows curved valleys for the price of gradients alone.
    """
    target = linear.target
    start = target.x[target.free]
    before = target.energy_and_gradient(start)[0]

    def fall(white: np.ndarray) -> tuple[float, np.ndarray]:
        energy, gradient = target.energy_and_gradient(start + linear.colour(white))
        if not np.isfinite(energy + gradient.sum()):
            return 1e3 + white @ white, 2 * white
        return energy - before, linear.whiten(gradient)

    def stop_when_level(intermediate_result: optimize.OptimizeResult) -> None:
        levels.append(intermediate_result.fun)
        if len(levels) > 3 and levels[-4] - levels[-1] < max(0.05, -0.002 * levels[-1]):
            raise StopIteration

    levels: list[float] = []
    options = {"maxfun": steps, "maxcor": 20}
    best = optimize.minimize(
        fall, np.zeros(len(start)), jac=True, method="L-BFGS-B", callback=stop_when_level, options=options
    )
    return replace(target, x=target.filled(start + linear.colour(best.x))), -float(best.fun)
