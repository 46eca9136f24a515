"""From a vector of standard normal variables to a tree of components that holds numbers."""

import graphlib
import numbers
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from refsdal.errors import InputError
from refsdal.files.toml import unknown_key
from refsdal.inference.parameters import Ref
from refsdal.inference.priors import Normal, Prior
from refsdal.inference.tree import map_parameters


def _checked(name: str, declared: Any, bounds: tuple[float, float]) -> Any:
    try:
        if isinstance(declared, Prior):
            return declared.within(*bounds)
        if isinstance(declared, Ref):
            return declared
        if isinstance(declared, bool) or not (
            isinstance(declared, numbers.Real) or (isinstance(declared, Array) and declared.ndim == 0)
        ):
            raise InputError(f"give a number, a prior or a reference, not {declared!r}")
        if not bounds[0] <= float(declared) <= bounds[1]:
            raise InputError(f"{declared} is unphysical; keep it within [{bounds[0]:g}, {bounds[1]:g}]")
        return float(declared)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _ordered_ties(declared: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """(name, target) of every reference, with each target settled before its use."""
    ties = {name: value.name for name, value in declared.items() if isinstance(value, Ref)}
    for name, target in ties.items():
        if target not in declared:
            raise InputError(
                f"{name}: refers to '{target}', which is no parameter; {unknown_key(target, declared)}"
            )
    try:
        order = tuple(graphlib.TopologicalSorter({name: [to] for name, to in ties.items()}).static_order())
    except graphlib.CycleError as error:
        raise InputError(f"{' -> '.join(error.args[1])}: references form a loop; free one of them") from None
    return tuple((name, ties[name]) for name in order if name in ties)


class Layout(eqx.Module):
    """A tree's parameters in order: first the free ones, grouped by kind of prior, then the fixed ones.

    All numbers are leaves, so that models of one shape share compiled code. A tied parameter holds its
    offset from its target: a free Gaussian one if it has a scatter, else zero.
    """

    priors: tuple[Prior, ...]
    fixed: Array
    names: tuple[str, ...] = eqx.field(static=True)
    units: tuple[str, ...] = eqx.field(static=True)
    group_sizes: tuple[int, ...] = eqx.field(static=True)
    ties: tuple[tuple[str, str], ...] = eqx.field(static=True)
    leaf_names: tuple[str, ...] = eqx.field(static=True)
    structure: Any = eqx.field(static=True)

    @classmethod
    def of(cls, tree: Any) -> Self:
        declared: dict[str, Any] = {}
        units: dict[str, str] = {}

        def record(name: str, value: Any, about: Mapping[str, Any]) -> str:
            declared[name], units[name] = _checked(name, value, about["bounds"]), about["unit"]
            return name

        leaf_names, structure = jax.tree.flatten(map_parameters(tree, record))
        ties = _ordered_ties(declared)
        for name, _ in ties:
            declared[name] = Normal(0.0, declared[name].scatter) if declared[name].scatter else 0.0
        groups = defaultdict(list)
        for name, value in declared.items():
            groups[type(value)].append(name)
        fixed = groups.pop(float, [])
        names = (*(name for group in groups.values() for name in group), *fixed)
        priors = tuple(
            jax.tree.map(lambda *parts: np.array(parts, float), *(declared[name] for name in group))
            for group in groups.values()
        )
        return cls(
            priors=priors,
            fixed=jnp.array([declared[name] for name in fixed], float),
            names=names,
            units=tuple(units[name] for name in names),
            group_sizes=tuple(map(len, groups.values())),
            ties=ties,
            leaf_names=tuple(leaf_names),
            structure=structure,
        )

    @property
    def free_names(self) -> tuple[str, ...]:
        return self.names[: sum(self.group_sizes)]

    def _per_group(self, method: str, vector: Array) -> list[Array]:
        parts = jnp.split(vector, np.cumsum(self.group_sizes))
        return [
            jax.vmap(getattr(type(prior), method))(prior, part)
            for prior, part in zip(self.priors, parts, strict=False)
        ]

    def values(self, u: Array) -> dict[str, Array]:
        """Every parameter's value, by name."""
        vector = jnp.concatenate([*self._per_group("from_normal", u), self.fixed])
        values = dict(zip(self.names, jnp.unstack(vector), strict=True))
        for name, target in self.ties:
            values[name] += values[target]
        return values

    def traded(self, nodes: Array) -> Array:
        """The free parameters as others trade against them, with a row for each of these u."""
        size = len(self.free_names)
        return jax.vmap(lambda u: jnp.concatenate(self._per_group("traded", jnp.full(size, u))))(nodes)

    def bind(self, u: Array) -> Any:
        """The tree, with a number in the place of each parameter."""
        values = self.values(u)
        return jax.tree.unflatten(self.structure, [values[name] for name in self.leaf_names])

    def to_normal(self, vector: Array) -> Array:
        """u, from the free parameters' values in order. A tied one gives its offset."""
        return jnp.concatenate([vector[:0], *self._per_group("to_normal", vector)])

    def locate(self, wanted: Mapping[str, float]) -> np.ndarray:
        """The u at which the named free parameters have these values, and the others their prior's median."""
        now = jax.device_get(jax.jit(Layout.values)(self, np.zeros(len(self.free_names))))
        offsets = dict(wanted)
        for name, target in self.ties:
            if name in wanted:
                offsets[name] = wanted[name] - wanted.get(target, now[target])
        vector = np.array([offsets.get(name, 0.0) for name in self.free_names])
        u = jax.jit(Layout.to_normal)(self, vector)
        return np.where([name in wanted for name in self.free_names], u, 0.0)
