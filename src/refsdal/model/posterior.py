"""The likelihood of all the data, as a function of one vector x."""

from collections.abc import Mapping

import equinox as eqx
import jax
import numpy as np
from jax import Array

from refsdal.inference import dense
from refsdal.inference.layout import Layout
from refsdal.model.declaration import Model
from refsdal.model.term import SCALARS, Term


class Posterior(eqx.Module):
    """x is the terms' blocks of coefficients, followed by the declared parameters as standard normals."""

    layout: Layout
    terms: Mapping[str, Term]

    @property
    def spans(self) -> dict[str, slice]:
        """Where each block lies in x."""
        sizes = {
            name: size for _, term in sorted(self.terms.items()) for name, size in term.block_sizes.items()
        }
        sizes[SCALARS] = len(self.layout.free_names)
        ends = np.cumsum(list(sizes.values())).tolist()
        return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}

    def split(self, x: Array | np.ndarray) -> dict[str, Array]:
        return {name: x[span] for name, span in self.spans.items()}  # type: ignore[misc]

    def bind(self, x: Array | np.ndarray) -> tuple[Model, dict[str, Array]]:
        blocks = self.split(x)
        return self.layout.bind(blocks[SCALARS]), blocks

    def model_at(self, x: np.ndarray) -> Model:
        """The model with numbers in place of its priors, for use outside compiled code."""
        return _bind(self.layout, x[self.spans[SCALARS]])

    def misfit(self, x: Array) -> Array:
        model, blocks = self.bind(x)
        return sum(term.misfit(model, blocks) for term in self.terms.values())  # type: ignore[return-value]

    def gram(self, x: np.ndarray, free: np.ndarray) -> dense.Matrix:
        grams, rows, spans, blocks = [], [], self.spans, self.split(x)
        for term in self.terms.values():
            names = [*term.block_sizes, SCALARS]
            places = {
                name: np.flatnonzero((free >= spans[name].start) & (free < spans[name].stop))
                for name in names
            }
            index = {name: free[place] - spans[name].start for name, place in places.items() if len(place)}
            if index:
                rows.append(np.concatenate(list(places.values())))
                read = {name: blocks[name] for name in (*names, *term.borrowed_blocks)}
                grams.append(term.gram(self.layout, read, index))
        return dense.summed(grams, rows, len(free))


_bind = jax.jit(Layout.bind)
