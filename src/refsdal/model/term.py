"""What the posterior asks of each data set."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.inference import dense, threads
from refsdal.inference.compiling import compiled
from refsdal.inference.layout import Layout
from refsdal.inference.precision import in_single_precision, precision, single
from refsdal.inference.rows import padded
from refsdal.model.declaration import Model

SCALARS = "scalars"  # the block that holds the declared parameters, as standard normal variables
_BATCH, _WIDEST_BATCH = 8, 512  # derivatives in one call: on a CPU, and on an accelerator

type Blocks = Mapping[str, Array]
type Quantity = dict[tuple[str, str], Array]  # by (dotted name, unit)


class Term(eqx.Module):
    """One factor of the likelihood. `model` holds numbers, and `blocks` the terms' own coefficients."""

    @property
    def block_sizes(self) -> dict[str, int]:
        return {}

    @property
    def borrowed_blocks(self) -> tuple[str, ...]:
        """Other terms' blocks that it reads. Those terms pin them, so its Hessian leaves them out."""
        return ()

    @abstractmethod
    def residuals(self, model: Model, blocks: Blocks) -> Array:
        """Residuals that are independent unit Gaussians under the model."""

    @property
    def log_determinant(self) -> Array | float:
        """ln det (2 pi C), for the data's covariance C."""
        return 0.0

    def misfit(self, model: Model, blocks: Blocks) -> Array:
        return (jnp.sum(self.residuals(model, blocks) ** 2) + self.log_determinant) / 2

    def derived(self, model: Model, blocks: Blocks) -> Quantity:
        return {}

    def jacobian(self, layout: Layout, blocks: Blocks, free: Mapping[str, np.ndarray]) -> np.ndarray:
        """The derivatives of the residuals, one row for each free entry of each block."""
        tangents = partial(in_single_precision, _tangents, *single((self, layout, blocks)))
        rows = [in_batches(partial(tangents, name), index) for name, index in free.items()]
        return np.concatenate(rows)

    def gram(self, layout: Layout, blocks: Blocks, free: Mapping[str, np.ndarray]) -> dense.Matrix:
        """The Gauss-Newton Hessian over the free entries of these blocks, in their order."""
        if not threads.accelerated():
            return dense.gram_of(self.jacobian(layout, blocks, free))
        arguments, rows = single((self, layout, blocks)), []
        batches: list[Array] = []
        for name, index in free.items():
            rows.append(sum(map(len, batches)) + np.arange(len(index)))
            with precision(np.float32):
                size = min(len(blocks[name]), _WIDEST_BATCH)
                batches += [_tangents(*arguments, name, batch) for batch in padded(index, size)]
        return dense.gram_of_batches(batches, np.concatenate(rows))


class Constraint(Term):
    """A user's own Gaussian measurement of any function of the model, written in jax.numpy."""

    function: Callable[[Model], Array] = eqx.field(static=True)
    value: float
    error: float

    def residuals(self, model: Model, blocks: Blocks) -> Array:
        return jnp.ravel((self.function(model) - self.value) / self.error)

    @property
    def log_determinant(self) -> Array:
        return jnp.sum(jnp.log(2 * jnp.pi * jnp.square(self.error)) * jnp.ones_like(self.value))


@partial(compiled, static_argnums=3)
def _tangents(term: Term, layout: Layout, blocks: Blocks, name: str, index: Array) -> Array:
    def residuals(block: Array) -> Array:
        changed = {**blocks, name: block}
        return term.residuals(layout.bind(changed[SCALARS]), changed)

    directions = jax.nn.one_hot(index, len(blocks[name]), dtype=blocks[name].dtype)
    return jax.vmap(lambda direction: jax.jvp(residuals, (blocks[name],), (direction,))[1])(directions)


def in_batches(work: Callable[[np.ndarray], Array | np.ndarray], items: np.ndarray) -> np.ndarray:
    """Apply a function of a few items to any number of them, so that it compiles once."""
    batches = padded(np.arange(len(items)), _BATCH)
    first = np.asarray(work(items[batches[0]]))
    results = np.empty((*batches.shape, *first.shape[1:]), first.dtype)
    results[0] = first

    def run(batch: int) -> None:
        results[batch] = work(items[batches[batch]])

    threads.in_parallel(run, range(1, len(batches)))
    return results.reshape(-1, *first.shape[1:])[: len(items)]
