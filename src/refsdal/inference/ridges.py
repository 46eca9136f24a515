"""A target whose ridges are straight in the parameters themselves, and not in their normal variables.

Near the end of its prior a parameter is far from linear in its variable u. The data see the parameter, so
whatever trades against it follows a curve in u. A shear by that curve leaves the volume unchanged.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import interpolate

from refsdal.inference.linear import LinearModel
from refsdal.inference.target import Target

NODES = np.linspace(-6, 6, 97)  # of u
_LEVEL = 0.3  # of a parameter's rate of change at the mode


@dataclass(frozen=True, eq=False)
class Straightened(Target):
    """The `plain` target at v + c(v) @ `responses`.

    c is by how much each of the last values' parameters departs from its tangent, in units of its variable.
    """

    plain: Target
    curves: np.ndarray  # the cubics of c between the NODES, as (power, interval, variable)
    responses: np.ndarray
    levelling: np.ndarray  # marks the parameters that all but stop changing within their posterior

    @classmethod
    def of(cls, target: Target, linear: LinearModel, parameters: np.ndarray) -> Self:
        """`parameters` holds those of the last values, with a row for each of the NODES.

        A variable moves only those that are narrower, and the other values.
        """
        size, count = len(target.free), parameters.shape[1]
        last = np.eye(size, count, count - size)
        columns = linear.colour(linear.whiten(last))
        order = np.argsort(-columns[-count:].diagonal())
        lower = np.linalg.cholesky(columns[-count:][np.ix_(order, order)])
        responses = np.empty((count, size))
        responses[order] = np.linalg.solve(lower * lower.diagonal(), columns[:, order].T)
        responses[:, -count:] *= np.argsort(order) > np.argsort(order)[:, None]
        spline, centre = interpolate.CubicSpline(NODES, parameters), target.x[target.free][-count:]
        # The ridges are known where the linear model was made, which the target may have left.
        rates = spline(linear.target.x[target.free][-count:], 1).diagonal()
        departures = (parameters - spline(centre).diagonal()) / rates
        curves = interpolate.CubicSpline(NODES, np.nan_to_num(departures + centre - NODES[:, None])).c
        reach = 3 * np.sqrt(columns[-count:].diagonal())
        least = np.minimum(*(spline(centre + side, 1).diagonal() for side in (reach, -reach)))
        levelling = least < _LEVEL * spline(centre, 1).diagonal()
        return cls(target.likelihood, target.fields, target.x, target, curves, responses, levelling)

    def _sheared(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The plain target's values, and the slopes of c."""
        u = values[..., -len(self.responses) :].clip(NODES[0], NODES[-1])
        interval = np.searchsorted(NODES[1:-1], u)
        (a, b, c, d), t = self.curves[:, interval, np.arange(u.shape[-1])], u - NODES[interval]
        slopes = np.where(abs(u) < NODES[-1], (3 * a * t + 2 * b) * t + c, 0)
        return values + (((a * t + b) * t + c) * t + d) @ self.responses, slopes

    def filled(self, values: np.ndarray) -> np.ndarray:
        return self.plain.filled(self._sheared(values)[0])

    def energy(self, values: np.ndarray) -> Any:
        return self.plain.energy(self._sheared(values)[0])

    def rough(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sheared, slopes = self._sheared(values)
        energy, gradient = self.plain.rough(sheared)
        gradient[..., -len(self.responses) :] += slopes * (gradient @ self.responses.T)
        return energy, gradient
