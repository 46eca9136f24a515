"""The model behind a simulation: its priors drawn, and its values under the names that a fit reports."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from refsdal.errors import InputError
from refsdal.files.toml import join
from refsdal.inference.layout import Layout
from refsdal.inference.parameters import Component, Ref
from refsdal.inference.tree import replace_named, walk
from refsdal.lensing.distances import Cosmology
from refsdal.lensing.geometry import Centered, Position
from refsdal.light.profiles import Sersic
from refsdal.model.declaration import Galaxy, Model
from refsdal.model.planes import in_own_planes


def _center(name: str, galaxy: Galaxy, given: Position | Ref | None) -> Position:
    """A profile's centre as two parameters; left out, it is its galaxy's position, or else the origin."""
    if isinstance(given, Ref):
        return Position(*(Ref(join(given.name, axis), given.scatter) for axis in ("east", "north")))
    if given is None and galaxy.position is not None:
        return _center(name, galaxy, Ref(join(name, "position")))
    return given or Position()


def _complete(model: Model) -> Model:
    """The model with every centre stated and a distance, less what only a fit uses."""
    model = replace(model, source=replace(model.source, quasar=None), data={})
    if model.has_redshifts and model.cosmology is None and model.ddt_model is None:
        model = replace(model, cosmology=Cosmology(h0=70.0))
    for name, _, part in model.named_parts("light"):
        if not isinstance(part, Sersic) or part.flux is None:
            raise InputError(
                f"{name}: a simulation must know the light; give Sersic profiles, each with a flux,"
                " or an empty list for none"
            )
    for name, galaxy in list(model.named_galaxies()):
        if not isinstance(galaxy.position, Position | None):
            raise InputError(f"{name}.position: a simulation has no pixels yet; give east and north")
        for key, part in galaxy.parts("mass", "light").items():
            if isinstance(part, Centered):
                model = replace_named(model, f"{name}.{key}.center", _center(name, galaxy, part.center))
    return model


def first_center(galaxy: Galaxy, *kinds: str) -> Position:
    """The centre of the first of a galaxy's profiles of these kinds that has one, or else the origin."""
    return next(
        filter(None, (getattr(part, "center", None) for part in galaxy.parts(*kinds).values())), Position()
    )


@jax.jit
def _bound(layout: Layout, u: jax.Array) -> tuple[Model, dict[str, Any]]:
    model, values = in_own_planes(layout.bind(u)), layout.values(u)
    for name, node in walk(model):
        if isinstance(node, Component):
            values |= {join(name, key): value for key, value in node.derived().items()}
    values["theta_e_total"] = model.tracer().einstein_radius(first_center(model.lens, "mass").xy, 1.0)
    if model.cosmology is not None:
        values |= {"ddt_model": model.observed_ddt(), "h0_model": model.cosmology.h0 / model.sheet_factor()}
    elif model.lens.z is not None and model.source.z is not None:
        unit = Cosmology(h0=1.0).time_delay_distance(model.lens.z, model.source.z)
        values["h0_model"] = unit / model.ddt_model
    return model, values


def draw_truth(model: Model, rng: np.random.Generator) -> tuple[Model, dict[str, float]]:
    """The model with a number for each prior, and all its values by dotted name."""
    if not model.lens.parts("mass"):
        raise InputError("lens.mass: a simulation needs a deflector; give a mass profile")
    layout = Layout.of(_complete(model))
    bound, values = _bound(layout, rng.normal(size=len(layout.free_names)))
    return bound, {
        name: float(value) % 180 if name.endswith("angle") else float(value) for name, value in values.items()
    }
