"""Rewrite the reference at the end of configuration.md from the code: `python docs/list_keys.py`."""

import dataclasses
import typing
from pathlib import Path

from refsdal.inference.parameters import Ref
from refsdal.lensing.geometry import Elliptical, Position
from refsdal.model.declaration import Model, Pixel
from refsdal.runs.config_data import DATA_KINDS
from refsdal.runs.config_model import (
    OPEN_FIELDS,
    PARAMETER,
    Profiles,
    component_in,
    field_hints,
    item_hint,
    options,
    written_node,
)
from refsdal.runs.config_settings import sampler_hints
from refsdal.runs.config_text import inline_text
from refsdal.workflows.settings import FitSettings

PAGE = Path(__file__).with_name("configuration.md")
MARK = "<!-- The rest is written by list_keys.py. -->\n"
WORDS = {float: "number", int: "whole number", bool: "true or false", str: "text"}
WORDS |= {Position: "position", Pixel: "pixel", Ref: "tie"}


def holds(hint):
    if isinstance(hint, Profiles):
        return "profiles"
    if item := item_hint(hint):
        return f"{holds(item)}, {'by name' if typing.get_origin(options(hint)[0]) is dict else 'several'}"
    return " or ".join(WORDS.get(one, getattr(one, "__name__", str(one))) for one in options(hint))


def rows(component, hints, leave_out=()):
    """One row for each key. A key that the class requires has no default."""
    fields = {field.name: field for field in dataclasses.fields(component)}
    required = any(f.default is f.default_factory is dataclasses.MISSING for f in fields.values())
    usual = None if required else component()
    yield "| key | holds | default |\n|---|---|---|"
    for key, hint in hints.items():
        if key in leave_out:
            continue
        about, default = fields[key].metadata, getattr(usual, key, None)
        if hint == PARAMETER:
            lower, upper = about["bounds"]
            limits = "" if lower == -upper == -float("inf") else f"{lower:g} to {upper:g}"
            kind = ", ".join(filter(None, ("parameter", limits, about["unit"])))
        else:
            kind = holds(hint)
        is_shown = default not in (None, {}) and not component_in(hint)
        yield f"| `{key}` | {kind} | {f'`{inline_text(written_node(default, hint))}`' if is_shown else ''} |"


def sections():
    components = [Model]
    for component in components:
        yield f"### {component.__name__}", rows(component, field_hints(component))
        for hint in field_hints(component).values():
            held = component_in(item_hint(hint) or hint)
            if held not in (None, Position, *components):
                components.append(held)
    common = field_hints(Elliptical)
    yield "### Any elliptical profile", rows(Elliptical, common)
    for kind in ("mass", "light"):
        for name, profile in OPEN_FIELDS[kind].types.items():
            is_elliptical = issubclass(profile, Elliptical)
            title = f'### {kind.title()}: `"{name}"`' + " (elliptical)" * is_elliptical
            yield title, rows(profile, field_hints(profile), common if is_elliptical else ())
    yield "### Sampler", rows(FitSettings, sampler_hints())
    readers = {name: kind.keys() for name, kind in DATA_KINDS.items() if kind.keys}
    yield "### Readers", (f"- {name}: `{'`, `'.join(keys)}`" for name, keys in readers.items())


def page():
    head = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return head + MARK + "".join(f"\n{title}\n\n" + "\n".join(lines) + "\n" for title, lines in sections())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
