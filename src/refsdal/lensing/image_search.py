"""Narrow the sky down to small cells from which Newton's method reaches every image.

A cell is split into 4 x 4 parts. A part is dropped only if the source lies outside the parallelogram that it
maps to, widened by several times the mapping's curvature across it. It is split again until the mapping is
nearly linear there, so a pair of images about to merge on a fold ends in separate cells.
"""

import jax.numpy as jnp
from jax import Array, lax

from refsdal.lensing.geometry import Centered
from refsdal.lensing.lens import Lens

_SPLIT = 4
_BATCH = 8  # cells split at once
_STACK = 2048  # the search goes depth first, so it holds at most _BATCH * _SPLIT^2 cells of each size
_RESOLUTION = 1e-5  # the smallest half-width that is split, over the radius that holds the bright images

_State = tuple[Array, Array, Array, Array]  # the cells to split and their count; the finished ones and theirs


def _reach(lens: Lens, beta: Array) -> Array:
    """A radius about the origin beyond which rays land outside the source."""
    radius = 1e-3 * 2 ** (jnp.arange(41)[:, None] / 2)
    angle = jnp.arange(16) * (jnp.pi / 8)
    x, y = lens.trace(radius * jnp.cos(angle), radius * jnp.sin(angle))
    outward = (x - beta[0]) * jnp.cos(angle) + (y - beta[1]) * jnp.sin(angle)
    return 2 * jnp.max(jnp.where(outward > 0, 1e-3, radius))


def _stencil(nodes: Array) -> list[list[Array]]:
    """The values at each part's corners, edge midpoints and middle, as [row][column]."""
    return [[nodes[i : i + 2 * _SPLIT : 2, j : j + 2 * _SPLIT : 2] for j in range(3)] for i in range(3)]


def _classify(fx: Array, fy: Array) -> tuple[Array, Array]:
    """Whether a smooth vector field on the nodes can vanish in each part, and is nearly linear there."""
    sx, sy = _stencil(fx), _stencil(fy)
    possible = linear = jnp.array(True)
    edges = [(sx[2][1] - sx[0][1], sy[2][1] - sy[0][1]), (sx[1][2] - sx[1][0], sy[1][2] - sy[1][0])]
    for nx, ny in [*((-ey, ex) for ex, ey in edges), *edges]:  # look for a separating axis
        f = [[nx * sx[i][j] + ny * sy[i][j] for j in range(3)] for i in range(3)]
        down, across = (f[2][1] - f[0][1]) / 2, (f[1][2] - f[1][0]) / 2
        bend = sum(abs(f[i][j] - f[1][1] - (i - 1) * down - (j - 1) * across) for i in (0, 2) for j in (0, 2))
        bend += abs(f[0][1] + f[2][1] - 2 * f[1][1]) + abs(f[1][0] + f[1][2] - 2 * f[1][1])
        extent = abs(down) + abs(across)
        possible &= abs(f[1][1]) <= 1.01 * extent + 0.6 * bend
        linear &= bend < 0.4 * extent
    return possible, linear


def _near_zero(fx: Array, fy: Array) -> Array:
    """Whether a nearly linear vector field vanishes within about one width of each part's middle."""
    sx, sy = _stencil(fx), _stencil(fy)
    size = sum((s[2][1] - s[0][1]) ** 2 + (s[1][2] - s[1][0]) ** 2 for s in (sx, sy))
    return sx[1][1] ** 2 + sy[1][1] ** 2 <= 0.6 * size


def _append(rows: Array, count: Array, parts: Array, chosen: Array) -> tuple[Array, Array]:
    ends = count + jnp.cumsum(chosen)
    return rows.at[jnp.where(chosen, ends - 1, len(rows))].set(parts, mode="drop"), ends[-1]


def candidate_cells(lens: Lens, beta: Array, capacity: int) -> tuple[Array, Array]:
    """`capacity` rows of x, y and half-width, and how many are filled: more than that if some did not fit."""
    reach = _reach(lens, beta)
    steps = jnp.linspace(-1, 1, 2 * _SPLIT + 1)

    def split(state: _State) -> _State:
        stack, height, found, count = state
        rest = jnp.maximum(height - _BATCH, 0)
        x, y, half_width = lax.dynamic_slice_in_dim(stack, rest, _BATCH).T
        x, y = jnp.broadcast_arrays(x + half_width * steps[:, None, None], y + half_width * steps[:, None])
        *crossings, (beta_x, beta_y) = lens.path(x, y)
        possible, linear = _classify(beta_x - beta[0], beta_y - beta[1])
        # A small galaxy can hide between the nodes, so the parts around each centre are always split.
        central = jnp.array(False)
        for plane, crossing in zip(lens.planes, crossings, strict=True):
            for profile in plane.profiles:
                if isinstance(profile, Centered):
                    central |= _near_zero(*profile.offsets(*crossing))
        filled = rest + jnp.arange(_BATCH) < height
        done = (linear & ~central) | (half_width < _SPLIT * _RESOLUTION * reach)
        parts = jnp.broadcast_arrays(_stencil(x)[1][1], _stencil(y)[1][1], half_width / _SPLIT)
        rows = jnp.stack(parts, axis=-1).reshape(-1, 3)
        return (
            *_append(stack, rest, rows, (filled & ~done & (possible | central)).ravel()),
            *_append(found, count, rows, (filled & done & possible).ravel()),
        )

    zero = jnp.zeros(())
    distances = [jnp.hypot(*p.offsets(zero, zero)) for p in lens.profiles if isinstance(p, Centered)]
    field = reach + 2 * jnp.max(jnp.array([zero, *distances]))
    start = jnp.zeros((_STACK, 3)).at[0, 2].set(field), jnp.array(1), jnp.zeros((capacity, 3)), jnp.array(0)
    return lax.while_loop(lambda state: (state[1] > 0) & (state[3] <= capacity), split, start)[2:]
