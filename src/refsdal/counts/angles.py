"""Right ascension and declination as people write them."""

import warnings

import astropy.units as u
import numpy as np
from astropy.coordinates import Angle

from refsdal.errors import InputError
from refsdal.files.tables import Table


def is_sexagesimal(text: str) -> bool:
    return any(mark in text.strip() for mark in ": hd°")


def parse_angles(cells: np.ndarray | str, is_ra: bool) -> np.ndarray:
    """Degrees from sexagesimal text, in which right ascension is in hours."""
    with warnings.catch_warnings(action="ignore"):
        return Angle(np.array(cells, dtype=object).tolist(), u.hourangle if is_ra else u.deg).deg


def read_angles(table: Table, name: str, is_ra: bool) -> np.ndarray:
    """A column of positions in degrees, from decimal or sexagesimal values."""
    try:
        degrees = table.numbers(name) * {"rad": 180 / np.pi, "h": 15, "hourangle": 15, "hours": 15}.get(
            table.unit(name), 1
        )
    except InputError:
        cells = table.text(name).tolist()
        if sum(map(is_sexagesimal, cells)) < len(cells) / 2:
            raise
        degrees = np.array([_sexagesimal(table, row, cell, is_ra) for row, cell in enumerate(cells)])
    if (faulty := ~(np.abs(degrees) <= (360 if is_ra else 90))).any():
        raise InputError(
            f"{table.where(int(faulty.argmax()))}: {name} is missing or no angle on the sky; correct it"
        )
    return degrees


def _sexagesimal(table: Table, row: int, cell: str, is_ra: bool) -> float:
    try:
        if is_sexagesimal(cell):
            return float(parse_angles(cell, is_ra))
    except ValueError, u.UnitsError:
        pass
    form = "hh:mm:ss.s" if is_ra else "dd:mm:ss"
    raise InputError(
        f"{table.where(row)}: '{cell}' is no position; write the whole column as degrees or as {form}"
    )
