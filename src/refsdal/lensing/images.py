"""The images of a point source."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from refsdal.errors import InputError
from refsdal.lensing.image_search import candidate_cells
from refsdal.lensing.lens import Lens
from refsdal.lensing.ring_search import is_scale_free, ring_points


class _Method(NamedTuple):
    """A source of at most `capacity` starting points, and the Newton steps that they need."""

    starts: Callable[[Lens, Array, int], tuple[Array, Array]]
    capacity: int
    steps: int


# Each is compiled only once those before it have failed. The last serves extreme magnifications.
_METHODS = (_Method(ring_points, 8, 3), _Method(candidate_cells, 32, 8), _Method(candidate_cells, 2048, 8))


class Images(NamedTuple):
    """Positions, signed magnifications and Fermat potentials, in order of arrival."""

    x: Array
    y: Array
    magnification: Array
    fermat_potential: Array


def _solve_each(linear_map: Callable[[Array], Array], target: Array) -> Array:
    """Invert a map of stacked (x, y) that is linear and acts on each point alone."""
    one, zero = jnp.ones_like(target[0]), jnp.zeros_like(target[0])
    (a, c), (b, d) = jax.vmap(linear_map)(jnp.array([[one, zero], [zero, one]]))
    return jnp.stack([d * target[0] - b * target[1], a * target[1] - c * target[0]]) / (a * d - b * c)


def refine_images(
    lens: Lens, x: ArrayLike, y: ArrayLike, beta_x: ArrayLike, beta_y: ArrayLike, steps: int = 8
) -> tuple[Array, Array]:
    """Newton's method from positions near the images. Derivatives are those of the exact solution."""

    def miss(position: Array) -> Array:
        x, y = lens.trace(*position)
        return jnp.stack([x - beta_x, y - beta_y])

    def newton(miss: Callable[[Array], Array], start: Array) -> Array:
        def step(_: int, position: Array) -> Array:
            residual, linear_map = jax.linearize(miss, position)
            return position - _solve_each(linear_map, residual)

        return lax.fori_loop(0, steps, step, start)

    start = jnp.array(jnp.broadcast_arrays(x, y, beta_x, beta_y)[:2], float)
    solution = lax.custom_root(miss, start, newton, _solve_each)
    return solution[0], solution[1]


def _are_images(lens: Lens, x: Array, y: Array, beta: Array) -> Array:
    """Which of the points solve the lens equation."""
    probe = jnp.array([[0.0], [2e-6]])  # just beyond the patch at a cusp where profiles give stand-in values
    position = jnp.stack([x + probe, y + probe])
    traced, linear_map = jax.linearize(lambda p: jnp.stack(lens.trace(*p)), position)
    miss = traced - beta[:, None, None]
    step = jnp.hypot(*_solve_each(linear_map, miss)[:, 0])
    change = jnp.hypot(*(miss[:, 1] - miss[:, 0]))
    expected = jnp.hypot(*linear_map(jnp.full_like(position, 2e-6))[:, 0])
    return (step < 1e-8) & (change < 2 * expected + 1e-6)


@partial(jax.jit, static_argnames="method")
def _search(lens: Lens, source: tuple[ArrayLike, ArrayLike], method: _Method) -> Array:
    """The fields of `Images`, padded, and a row that holds their number: -1 if the method fails."""
    beta, capacity = jnp.array(source, float), method.capacity
    fixed_lens, fixed_beta = lax.stop_gradient((lens, beta))
    cells, filled = method.starts(fixed_lens, fixed_beta, capacity)
    x, y = refine_images(fixed_lens, cells[:, 0], cells[:, 1], fixed_beta[0], fixed_beta[1], method.steps)
    solves = (jnp.arange(capacity) < filled) & _are_images(fixed_lens, x, y, fixed_beta)
    same = solves & ((x - x[:, None]) ** 2 + (y - y[:, None]) ** 2 < 1e-14)
    solves &= jnp.argmax(same, axis=1) == jnp.arange(capacity)
    failed = (filled > capacity) | (method.starts is ring_points and solves.sum() < filled)
    rows = jnp.where(solves, jnp.arange(capacity), jnp.argmax(solves))  # failures would spoil derivatives
    x, y = refine_images(lens, x[rows], y[rows], beta[0], beta[1], steps=0)
    fermat = lens.fermat_potential(x, y, *beta)
    order = jnp.argsort(jnp.where(solves, fermat, jnp.inf))
    count = jnp.full_like(x, jnp.where(failed, -1, solves.sum()))
    return jnp.stack([x, y, lens.magnification(x, y), fermat, count])[:, order]


def find_images(lens: Lens, beta_x: ArrayLike, beta_y: ArrayLike) -> Images:
    """Every image of the source, faint central ones included, down to 0.1 mas from a cusp.

    The result can be differentiated. Its length varies, so inside `jit` use `refine_images` instead.
    """
    for method in _METHODS if is_scale_free(lens) else _METHODS[1:]:
        found = _search(lens, (beta_x, beta_y), method)
        table = found if isinstance(found, jax.core.Tracer) else np.asarray(found)
        if (count := int(table[-1, 0].astype(int))) >= 0:
            return Images(*table[:-1, :count])
    raise InputError(
        "the source lies on the axis of a round lens, so its image is a ring; move it off the axis"
    )
