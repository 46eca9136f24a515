"""Rewrite config_keys.json from the components: `python -m refsdal.runs.config_keys`."""

import json
import typing
from pathlib import Path
from typing import Any

from refsdal.lensing.geometry import Position
from refsdal.model.declaration import Model
from refsdal.runs.config_data import DATA_KINDS, image_keywords
from refsdal.runs.config_model import (
    PARAMETER,
    PLACE,
    Profiles,
    component_in,
    field_hints,
    item_hint,
    options,
)
from refsdal.runs.config_outline import KEYS_FILE
from refsdal.runs.config_settings import sampler_hints
from refsdal.runs.config_values import PLAIN_TYPES


def _described(hint: Any, tables: dict[str, Any]) -> Any:
    """What a key holds, as `config_outline` reads it. The tables that it names are added to `tables`."""
    if isinstance(hint, Profiles):
        return {"types": {name: _described(profile, tables) for name, profile in hint.types.items()}}
    if hint in (PARAMETER, PLACE):
        return "parameter" if hint == PARAMETER else "place"
    if typing.get_origin(hint) is dict:
        return {"each": _described(item_hint(hint), tables)}
    held, *others = options(hint)
    if not others and component_in(hint) not in (None, Position):
        tables[held.__name__] = {key: _described(one, tables) for key, one in field_hints(held).items()}
    return held.__name__ if not others and held.__name__ in tables | PLAIN_TYPES else None


def keys_text() -> str:
    tables = {"sampler": {key: _described(hint, {}) for key, hint in sampler_hints().items()}}
    _described(Model, tables)
    usual = {name: type(part).__name__ for name, _, part in Model().named_parts("mass", "shear", "light")}
    readers = {"image": image_keywords(), "kinematics": DATA_KINDS["kinematics"].keys()}  # type: ignore[misc]
    return json.dumps({"tables": tables, "usual": usual} | readers, indent=1) + "\n"


if __name__ == "__main__":
    Path(str(KEYS_FILE)).write_text(keys_text(), encoding="utf-8")
