"""Positions and mass models, read back from a result's draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from refsdal.inference.parameters import Ref
from refsdal.inference.priors import Prior
from refsdal.inference.tree import map_parameters, replace_named
from refsdal.model.declaration import Model
from refsdal.workflows.completion import only_parameters
from refsdal.workflows.result import Result


def places(result: Result, prefix: str) -> dict[str, tuple[float, float]]:
    """The median (x, y) of each position whose dotted name starts so, by the rest of its name."""
    found = result.parameters
    stems = [
        name.removesuffix("east") for name in found if name.startswith(prefix) and name.endswith(".east")
    ]
    return {
        stem[len(prefix) : -1]: (-found[stem + "east"].median, found[stem + "north"].median)
        for stem in sorted(stems)
        if stem + "north" in found
    }


def mass_draws(result: Result, count: int) -> Model | None:
    """The deflectors, with `count` evenly spaced draws in the place of each parameter.

    None if the draws lack a free parameter, as when variants differ in their mass profiles.
    """
    model, declared = only_parameters(result.model), dict[str, Any]()
    if model.cosmology is not None:
        model = replace_named(model, "cosmology.h0", 70.0)  # It bends no ray.
    map_parameters(model, lambda name, value, _: declared.setdefault(name, value))
    for name, _ in model.named_galaxies():
        model = replace_named(model, f"{name}.light", ())
    model = replace(model, source=replace(model.source, quasar=None), data={}, ddt_model=None)

    def drawn(name: str, *_: Any) -> np.ndarray:
        value = declared[name]
        if isinstance(value, Ref) and not value.scatter:
            return drawn(value.name)
        draws = result.draws[name].ravel() if isinstance(value, Prior | Ref) else np.array([value], float)
        return draws[np.linspace(0, len(draws) - 1, count).round().astype(int)]

    try:
        return map_parameters(model, drawn)
    except KeyError:
        return None
