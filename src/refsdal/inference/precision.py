"""Derivatives only steer the optimiser and the sampler, so single precision serves, at half the cost."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")


def single(tree: T) -> T:
    """A copy of a pytree in single precision."""
    with jax.enable_x64(False):
        return jax.tree.map(jnp.asarray, jax.device_get(tree))


def in_single_precision(function: Callable[..., Any], *arguments: Any) -> np.ndarray:
    """Call a compiled function. Its large arguments should come from `single`, or each call converts them."""
    with jax.enable_x64(False):
        return np.asarray(function(*arguments))
