"""The one rule for parameters: a number is fixed, a prior is free, a reference is tied."""

import math
from typing import Any

import equinox as eqx
from jax import Array

# A number, a Prior or a Ref as declared; a JAX scalar once values are bound.
type Parameter = Any


class Ref(eqx.Module):
    """Ties a parameter, or a whole position, to the one with this dotted name, within a Gaussian scatter."""

    name: str = eqx.field(static=True)
    scatter: float = eqx.field(static=True, default=0.0)


def parameter(
    default: Parameter = None, *, bounds: tuple[float, float] = (-math.inf, math.inf), unit: str = ""
) -> Any:
    """Declare a component's parameter with its default (None: absent), its physical range and its unit."""
    return eqx.field(default_factory=lambda: default, metadata={"bounds": bounds, "unit": unit})


def setting(default: Any) -> Any:
    """Declare a component's setting: a hashable choice that is never sampled."""
    return eqx.field(default=default, static=True)


class Component(eqx.Module):
    """A piece of a model. Its fields are parameters, settings and further components."""

    def derived(self) -> dict[str, Array]:
        """Values that are reported beside the parameters. A name that ends in `angle` has a period of 180."""
        return {}
