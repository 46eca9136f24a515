"""A pixelated source's grid: it follows the rays, and its nodes crowd where the light is.

Source positions are first taken to the rays' own frame: the affine map that best returns them to where a
pilot fit put them. So the prior prefers no size and no shape of the source, and does not hold the lens at
the pilot's along the degeneracies that stretch a source. A radial stretch r (1 + r^2 / core^2)^(-3/8) then
gives the place among the nodes.
"""

import math
from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from refsdal.light.spline import cubic_stencil

MARGIN = 4  # nodes of zeros on every side, which take the rays that leave the grid


def _squeeze(radius_squared: Array, core: Array) -> Array:
    root = lax.rsqrt(1 + radius_squared / core**2)
    return jnp.sqrt(root * jnp.sqrt(root))


class SourceGrid(eqx.Module):
    """The coefficients fill a square of side `stride`. All smaller grids share its compiled code."""

    projector: Array  # from the rays' positions to their frame's origin and two axes
    core: Array
    zoom: Array
    stride: int = eqx.field(static=True)

    @classmethod
    def blank(cls, rays: int, largest_size: int) -> Self:
        stride = 4 * math.ceil((largest_size + 2 * MARGIN + 2) / 4)
        return cls(
            jnp.asarray(np.random.default_rng(0).normal(size=(3, rays)) / rays**0.5),
            jnp.ones(()),
            jnp.ones(()),
            stride,
        )

    def around(self, x: np.ndarray, y: np.ndarray, light: np.ndarray, seen: np.ndarray, size: int) -> Self:
        """`size` nodes across the `seen` rays, which land at (x, y) and carry this light."""
        weights = np.where(seen, light.clip(0), 0) ** 1.5
        weights /= weights.sum()
        offsets = np.stack([x - weights @ x, y - weights @ y])
        offsets /= np.sqrt(weights @ (offsets**2).sum(0))
        design, radius = np.r_[[np.ones_like(x)], offsets], np.hypot(*offsets)
        projector = np.linalg.solve(design * weights @ design.T, design * weights)
        core = 1.5 * np.quantile(radius, 0.5, weights=weights, method="inverted_cdf")
        reach = np.quantile(radius[seen], 0.995)
        zoom = (size - 1) / 2 / (reach * float(_squeeze(jnp.asarray(reach**2), core)))
        return replace(self, projector=jnp.asarray(projector), core=jnp.asarray(core), zoom=jnp.asarray(zoom))

    def frame(self, x: Array, y: Array) -> Array:
        """The (x, y) of the origin and of each axis, as rows."""
        return jnp.stack([(self.projector * each).sum(1) for each in (x, y)], axis=1)

    def stencil(self, x: Array, y: Array, frame: Array) -> tuple[Array, tuple, tuple]:
        """For each point, the first of its 4 x 4 nodes, and their weights down and across."""
        (x0, y0), (a, c), (b, d) = frame
        (a, b, c, d), x, y = jnp.stack([a, b, c, d]) / (a * d - b * c), x - x0, y - y0
        u, v = d * x - b * y, a * y - c * x
        gain = self.zoom * _squeeze(u**2 + v**2, self.core)
        row, column = (jnp.clip(w * gain + self.stride // 2, 1, self.stride - 3) for w in (v, u))
        top, left = jnp.floor(row), jnp.floor(column)
        first = (top.astype(jnp.int32) - 1) * self.stride + left.astype(jnp.int32) - 1
        return first, cubic_stencil(row - top), cubic_stencil(column - left)

    @property
    def _neighbours(self) -> np.ndarray:
        return (self.stride * np.arange(4)[:, None] + np.arange(4)).ravel()

    def brightness(self, coefficients: Array, stencil: tuple[Array, tuple, tuple]) -> Array:
        first, down, across = stencil
        count = len(coefficients) - self._neighbours[-1]
        patches = jnp.stack([coefficients[start : start + count] for start in self._neighbours], axis=-1)
        near = jnp.unstack(patches.at[first].get(mode="promise_in_bounds"), axis=1)
        # Written out, since XLA 0.10 miscompiles the batched derivative of two nested sums over axes.
        return sum(down[i] * sum(across[j] * near[4 * i + j] for j in range(4)) for i in range(4))  # type: ignore[return-value]

    def mapping(self, stencil: tuple[Array, tuple, tuple]) -> sparse.csr_array:
        """The matrix L from the coefficients to the points' brightness."""
        first, down, across = map(np.asarray, stencil)
        weights = down.T[:, :, None] * across.T[:, None]
        parts = weights.ravel(), (first[:, None] + self._neighbours).ravel(), 16 * np.arange(len(first) + 1)
        return sparse.csr_array(parts, shape=(len(first), self.stride**2))
