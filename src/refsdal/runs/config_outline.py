"""The first look at a fit's configuration, which answers before JAX or astropy has loaded."""

import ast
from importlib import resources
from pathlib import Path
from typing import Any

from refsdal.errors import InputError
from refsdal.files.toml import read_toml, unknown_key
from refsdal.runs.config_data import DATA_KINDS

SETTINGS_TABLES = ("variants", "sampler", "blind")
OTHER_TABLES = ("simulate",)  # These belong to other commands, and a fit ignores them.


def model_keys() -> list[str]:
    """The fields of `Model`, read from its source because importing it takes over a second."""
    source = ast.parse((resources.files("refsdal.model") / "declaration.py").read_bytes())
    model = next(node for node in source.body if isinstance(node, ast.ClassDef) and node.name == "Model")
    return [ast.unparse(line.target) for line in model.body if isinstance(line, ast.AnnAssign)]


def check_outline(table: dict[str, Any], origin: Path | str) -> dict[str, Any]:
    known = {*model_keys(), "quasar", *SETTINGS_TABLES, *OTHER_TABLES}
    known |= {kind.table for kind in DATA_KINDS.values()}
    for key in table:
        if key not in known:
            raise InputError(f"{origin}: {key}: unknown key; {unknown_key(key, known)}")
    return table


def read_outline(path: Path) -> dict[str, Any]:
    """A configuration's tables, once its syntax and its top-level keys are right."""
    return check_outline(read_toml(path), path)
