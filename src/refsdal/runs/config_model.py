"""A model as nested tables, and back. The keys and their types come from the components' own fields."""

import dataclasses
import inspect
import typing
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple

from refsdal.errors import InputError
from refsdal.files.toml import join, unknown_key
from refsdal.inference.parameters import Component, Ref
from refsdal.inference.priors import Prior
from refsdal.inference.tree import children, walk
from refsdal.lensing.geometry import Position
from refsdal.lensing.profiles import MASS_PROFILES, MassProfile, Shear
from refsdal.light.pixels import Pixels
from refsdal.light.profiles import LIGHT_PROFILES, LightProfile
from refsdal.model.declaration import Model, Pixel
from refsdal.model.stars import Stars
from refsdal.runs import config_values as values
from refsdal.runs.config_parameters import read_parameter, written_value
from refsdal.runs.config_text import Inline


class Profiles(NamedTuple):
    """The hint of a field that holds one profile or several, each picked by its `type`."""

    types: Mapping[str, type]
    base: type

    def with_users(self) -> dict[str, type]:
        """With the profiles that a user's program has defined, under their class names."""
        found = [self.base]
        for held in found:
            found.extend(held.__subclasses__())
        listed = self.types.values()
        own = {held.__name__: held for held in found if held not in listed and not inspect.isabstract(held)}
        return own | dict(self.types)


PARAMETER = float | Prior | Ref
PLACE = Position | Pixel
# Fields whose annotation is `Any`, by name.
OPEN_FIELDS: dict[str, Any] = {
    "mass": Profiles(MASS_PROFILES | {"stars": Stars}, MassProfile),
    "shear": Profiles({"shear": Shear}, Shear),
    "light": Profiles(LIGHT_PROFILES | {"pixels": Pixels}, LightProfile),
    "position": PLACE,
    "images": dict[str, PLACE],
}


def field_hints(component: type) -> dict[str, Any]:
    """What each key of a component's table holds."""
    hints = typing.get_type_hints(component)
    return {
        field.name: _closed(field, hints[field.name]) for field in dataclasses.fields(component) if field.init
    }


def _closed(field: dataclasses.Field, hint: Any) -> Any:
    if "bounds" in field.metadata and hint != float | None:  # A redshift is never free.
        return PARAMETER
    return OPEN_FIELDS.get(field.name, hint) if Any in (hint, *typing.get_args(hint)) else hint


def options(hint: Any) -> list[Any]:
    """The types of a union, less None."""
    is_union = typing.get_origin(hint) in (UnionType, typing.Union)
    return [one for one in typing.get_args(hint) if one is not NoneType] if is_union else [hint]


def component_in(hint: Any) -> type | None:
    return next((one for one in options(hint) if isinstance(one, type) and issubclass(one, Component)), None)


def item_hint(hint: Any) -> Any:
    """The hint of the items of a dict or a tuple of components or parameters, else None."""
    if isinstance(hint, Profiles):
        return hint
    origin, inner = typing.get_origin(options(hint)[0]), typing.get_args(options(hint)[0])
    return inner[1] if origin is dict else inner[0] if origin is tuple and component_in(inner[0]) else None


def read_node(value: Any, hint: Any, name: str, root: Path) -> Any:
    """What a TOML value means in a field of this hint. `root` is the folder of relative paths."""
    if isinstance(hint, Profiles):
        return _read_profiles(value, hint, name, root)
    if hint == PARAMETER:
        return read_parameter(value, name, root)
    if Ref in options(hint) and isinstance(value, dict) and "ref" in value:
        return Ref(*values.ref_form(value, name))
    if Pixel in options(hint) and values.is_pixel(value):
        return Pixel(*values.pixel_form(value, name))
    if Position in options(hint) and not (isinstance(value, dict) and set(value) == {"east", "north"}):
        other = {Pixel: ", or a pixel as [x, y]", Ref: ', or a tie such as { ref = "lens.light.center" }'}
        remedy = "give { east = ..., north = ... } in arcsec" + other.get(options(hint)[-1], "")
        raise InputError(f"{name}: is {values.shown(value)}; {remedy}")
    if component := component_in(hint):
        return read_component(value, component, name, root)
    if (item := item_hint(hint)) is None:
        return values.read_setting(value, hint, name)
    if typing.get_origin(options(hint)[0]) is tuple:
        parts = values.read_setting(value, list[dict], name, "give an array of tables")
        return tuple(read_node(part, item, join(name, n), root) for n, part in enumerate(parts))
    for label in values.checked_table(value, name):
        values.check_label(label, name)
    return {label: read_node(part, item, join(name, label), root) for label, part in value.items()}


def read_component(table: Any, component: type, name: str, root: Path) -> Any:
    hints = field_hints(component)
    given = {
        key: read_node(value, hints[key], values.public_name(join(name, key)), root)
        for key, value in values.checked_table(table, name, hints).items()
    }
    for field in dataclasses.fields(component):
        if field.default is field.default_factory is dataclasses.MISSING and field.name not in given:
            raise InputError(f"{join(name, field.name)}: missing; add it")
    with values.naming(name, hints):
        return component(**given)


def _read_profiles(value: Any, profiles: Profiles, name: str, root: Path) -> Any:
    tables = values.profile_tables(value, name, profiles.types)
    read = tuple(_read_profile(table, profiles, own, root) for own, table in tables)
    return read if values.are_several(value) else read[0]


def _read_profile(table: dict[str, Any], profiles: Profiles, name: str, root: Path) -> Any:
    if "type" in table:
        types = profiles.with_users()
        chosen = values.profile_type(table.pop("type"), name, profiles.types, types)
        return read_component(table, types[chosen], name, root)
    usual = Shear if profiles.base is Shear else type(dict(walk(Model())).get(name))
    if usual is NoneType:
        raise InputError(f"{name}.type: missing; choose from {', '.join(profiles.types)}")
    values.checked_table(table, name, ["type", *field_hints(usual)])
    return read_component(table, usual, name, root)


def written_node(node: Any, hint: Any) -> Any:
    """The inverse of `read_node`."""
    if isinstance(node, Component):
        hints = field_hints(type(node))
        parts = {key: part for key, part in children(node).items() if key in hints and part is not None}
        table = {key: written_node(part, hints[key]) for key, part in parts.items()}
        table = {key: part for key, part in table.items() if part != {} or not isinstance(parts[key], dict)}
        if isinstance(hint, Profiles) and hint.base is not Shear:
            names = {held: chosen for chosen, held in hint.with_users().items()}
            table = {"type": names.get(type(node), type(node).__name__)} | table
        return Inline(table) if isinstance(node, Position) else table
    if isinstance(node, dict):
        return {label: written_node(part, item_hint(hint)) for label, part in node.items()}
    if isinstance(node, tuple | list):
        return [written_node(part, item_hint(hint)) for part in node]
    return written_value(node)


def hint_of(model: Model, name: str) -> Any:
    """The hint of the part with this dotted name, which may lie in a component that the fit will add."""
    node, hint = typing.cast(Any, model), typing.cast(Any, Model)
    for key in values.tree_name(name).split("."):
        if isinstance(node, dict | tuple):
            hints = dict.fromkeys(children(node), item_hint(hint))
        else:
            component = type(node) if isinstance(node, Component) else component_in(hint)
            hints = field_hints(component) if component else {}
        if key not in hints:
            remedy = unknown_key(key, hints) if hints else f"nothing there has a part '{key}'"
            raise InputError(f"the model has no '{values.public_name(name)}'; {remedy}")
        node, hint = children(node).get(key), hints[key]
    return hint


def read_model(table: Mapping[str, Any], root: Path = Path()) -> Model:
    """From the tables that describe a model. Those under `data` hold only the keys of a `Band`."""
    table = dict(table)
    if "quasar" in table:
        source = values.checked_table(table.get("source", {}), "source")
        if "quasar" in source:
            raise InputError("quasar: is also given as source.quasar; keep one")
        table["source"] = source | {"quasar": table.pop("quasar")}
    return read_component(table, Model, "", root)


def model_table(model: Model) -> dict[str, Any]:
    """The inverse of `read_model`."""
    table = written_node(model, Model)
    if "quasar" in table["source"]:
        table["quasar"] = table["source"].pop("quasar")
    return table
