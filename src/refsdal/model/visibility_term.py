"""Visibilities as one term of a fit to other data: a Gaussian in the lens, from their own posterior."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.inference.ascent import Peak
from refsdal.inference.layout import Layout
from refsdal.inference.tree import walk
from refsdal.model.declaration import Model
from refsdal.model.term import Blocks, Term

_LEAST_PRECISION = 0.05  # over the prior's


def shared_variables(layout: Layout) -> np.ndarray:
    """The lens's places among the free parameters. The others are the data sets' offsets."""
    return np.flatnonzero([not name.startswith("data.") for name in layout.free_names])


class VisibilityTerm(Term):
    """Its residuals are `root` u - `middle`, for the lens's standard normal variables u in `layout`."""

    layout: Layout
    root: Array
    middle: Array

    @classmethod
    def build(cls, layout: Layout, posterior: Peak) -> VisibilityTerm:
        """From the mean and axes of a posterior, whose prior is divided out."""
        shared = shared_variables(layout)
        variances, vectors = np.linalg.eigh(posterior.axes[:, shared].T @ posterior.axes[:, shared])
        roots = np.sqrt(np.maximum(1 / variances - 1, _LEAST_PRECISION))
        middle = posterior.center[shared] @ vectors / variances / roots
        return cls(layout, jnp.asarray(roots[:, None] * vectors.T), jnp.asarray(middle))

    def variables(self, model: Model) -> Array:
        """u, for a model that holds numbers."""
        layout, shared = self.layout, shared_variables(self.layout)
        values: Mapping[str, Any] = dict(walk(model))
        names, ties = [layout.free_names[place] for place in shared], dict(layout.ties)
        own = jnp.stack([values[name] - (values[ties[name]] if name in ties else 0) for name in names])
        return layout.to_normal(jnp.zeros(len(layout.free_names), own.dtype).at[shared].set(own))[shared]

    def residuals(self, model: Model, blocks: Blocks) -> Array:
        return self.root @ self.variables(model) - self.middle
