"""The lenses of `refsdal counts`, given as a table."""

from pathlib import Path
from typing import Any

import numpy as np

from refsdal.counts.angles import read_angles
from refsdal.errors import InputError
from refsdal.files.tables import read_table


def listed_lenses(root: Path, name: str) -> dict[str, dict[str, Any]]:
    """Lenses from a table, whose paths are relative to the table."""
    table = read_table(root / name)
    columns: dict[str, list[Any]] = {
        "ra": read_angles(table, table.require("ra", "ra_deg"), True).tolist(),
        "dec": read_angles(table, table.require("dec", "dec_deg"), False).tolist(),
    }
    for key, names in {"catalogue": ("catalogue", "catalog", "file"), "mask": ("mask",)}.items():
        if key == "catalogue" or table.find(*names):
            columns[key] = [str(Path(name).parent / cell) if cell else None for cell in table.text(*names)]
    if found := table.find("z_source", "z_s"):
        columns["z_source"] = [None if np.isnan(z) else z for z in table.numbers(found).tolist()]
    lenses: dict[str, dict[str, Any]] = {}
    for row, lens in enumerate(table.text("name", "lens").tolist()):
        if not lens or lens in lenses:
            raise InputError(
                f"{table.where(row)}: the name '{lens}' is empty or used twice; give each lens its own"
            )
        lenses[lens] = {key: cells[row] for key, cells in columns.items() if cells[row] is not None}
    return lenses
