"""Derivatives only steer the optimiser and the sampler, so single precision serves, at half the cost."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from refsdal.inference import threads


@contextmanager
def precision(dtype: DTypeLike) -> Iterator[None]:
    """Single or double. By default a GPU would round the factors of a single product to three digits."""
    with jax.enable_x64(dtype != np.float32), jax.default_matmul_precision("highest"):
        yield


@jax.jit
def _narrowed[T](tree: T) -> T:
    with jax.enable_x64(False):
        dtypes = jax.tree.map(lambda leaf: jax.dtypes.canonicalize_dtype(leaf.dtype), tree)
    return jax.tree.map(jnp.astype, tree, dtypes)


def single[T](tree: T) -> T:
    """A copy of a pytree in single precision."""
    if threads.accelerated():
        return _narrowed(tree)
    with jax.enable_x64(False):
        return jax.tree.map(jnp.asarray, jax.device_get(tree))


def in_single_precision(function: Callable[..., Any], *arguments: Any) -> np.ndarray:
    """Call a compiled function. Its large arguments should come from `single`, or each call converts them."""
    with precision(np.float32):
        return np.asarray(function(*arguments))
