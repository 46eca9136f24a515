"""The first look at a fit's configuration, which answers before JAX or astropy has loaded.

Importing the components takes a second, so their keys come from config_keys.json, which `config_keys`
writes. The checks and their messages are the full reader's, and what is not described is left to that.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

from refsdal.errors import InputError
from refsdal.files.toml import join, read_toml
from refsdal.model.redshifts import checked_redshifts
from refsdal.runs import config_values as values
from refsdal.runs.config_data import DATA_KINDS, DataSet, check_image
from refsdal.runs.config_data_sets import check_delay_labels, read_data_sets

SETTINGS_TABLES = ("variants", "sampler", "blind")
OTHER_TABLES = ("simulate",)  # These belong to other commands, and a fit ignores them.
KEYS_FILE = resources.files("refsdal.runs") / "config_keys.json"


def check_top_keys(table: dict[str, Any], model_keys: Iterable[str]) -> None:
    data = (kind.table for kind in DATA_KINDS.values())
    values.checked_table(table, "", {*model_keys, "quasar", *SETTINGS_TABLES, *OTHER_TABLES, *data})


def read_outline(path: Path, needs_data: bool = True) -> dict[str, Any]:
    """A configuration's tables, once their keys, types, redshifts and files are right."""
    table = read_toml(path)
    try:
        data_sets = check_outline(table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for data_set in data_sets if needs_data else ():
        list(data_set.files(path.parent))
    return table


def check_outline(table: dict[str, Any]) -> list[DataSet]:
    keys = json.loads(KEYS_FILE.read_bytes())
    tables = keys["tables"]
    check_top_keys(table, tables["Model"])
    for key, held in (tables["Model"] | {"quasar": "Quasar", "sampler": "sampler", "data": None}).items():
        if key in table:
            _check(table[key], held, key, keys)
    galaxies = {name: table.get(name, {}) for name in ("lens", "source")}
    galaxies |= {join("galaxies", name): galaxy for name, galaxy in table.get("galaxies", {}).items()}
    checked_redshifts({name: galaxy.get("z") for name, galaxy in galaxies.items()})

    image = keys["image"]
    kinds = DATA_KINDS | {
        "image": replace(
            DATA_KINDS["image"], keys=lambda: ["image", *image], check=partial(check_image, keywords=image)
        ),
        "kinematics": replace(DATA_KINDS["kinematics"], keys=lambda: keys["kinematics"], check=dict),
    }
    data_sets, bands = read_data_sets(table, kinds, tables["Band"])
    _check(bands, tables["Model"]["data"], "data", keys)
    check_delay_labels(
        data_sets, (table.get("quasar") or galaxies["source"].get("quasar", {})).get("images", {})
    )
    return list(data_sets.values())


def _check(value: Any, held: Any, name: str, keys: dict[str, Any]) -> None:
    """`held` is the name of a table or a type, {"each": held} or {"types": tables by profile}, or None."""
    name, tables = values.public_name(name), keys["tables"]
    if isinstance(held, dict) and "each" in held:
        for label, part in values.checked_table(value, name).items():
            values.check_label(label, name)
            _check(part, held["each"], join(name, label), keys)
    elif isinstance(held, dict):
        for own, part in values.profile_tables(value, name, held["types"]):
            if "type" in part:
                _check(
                    part, held["types"][values.profile_type(part.pop("type"), own, held["types"])], own, keys
                )
            elif usual := keys["usual"].get(own):
                _check(values.checked_table(part, own, ["type", *tables[usual]]), usual, own, keys)
    elif held in tables:
        for key, part in values.checked_table(value, name, tables[held]).items():
            _check(part, tables[held][key], join(name, key), keys)
    elif held in values.PLAIN_TYPES:
        values.read_setting(value, values.PLAIN_TYPES[held], name)
    elif held == "parameter":
        values.parameter_form(value, name)
    elif held == "place" and values.is_pixel(value):
        values.pixel_form(value, name)
