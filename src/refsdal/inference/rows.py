"""A compiled function of one vector, on many: side by side on a CPU's cores, and as batches on a GPU."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import jax
import numpy as np

from refsdal.inference import threads
from refsdal.inference.compiling import compiled
from refsdal.inference.precision import precision

_BATCH = 8


def padded(items: np.ndarray, size: int) -> np.ndarray:
    """In batches of one size, which share their compiled code. The last is filled with repeats."""
    return np.resize(items, (-(-len(items) // size), size, *items.shape[1:]))


class Rowwise:
    """Wraps function(shared, x, *more). x may be a vector or rows of vectors, and it sets the precision."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._one = compiled(function)
        self._batch = compiled(
            lambda shared, rows, *more: jax.vmap(lambda x: function(shared, x, *more))(rows)
        )

    def __call__(self, shared: Any, x: np.ndarray, *more: Any) -> Any:
        def call(function: Callable[..., Any], values: np.ndarray) -> Any:
            with precision(x.dtype):
                return jax.device_get(function(shared, values, *more))

        if x.ndim == 1:
            return call(self._one, x)
        if threads.accelerated():
            batches = [call(self._batch, rows) for rows in padded(x, _BATCH)]
            return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(x)], *batches)
        found = threads.in_parallel(lambda row: call(self._one, row), x)
        return jax.tree.map(lambda *parts: np.stack(parts), *found)
