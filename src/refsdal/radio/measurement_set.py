"""CASA Measurement Sets, through the optional arcae package."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.constants import speed_of_light

from refsdal.errors import InputError
from refsdal.radio.block import BLOCK_SAMPLES, Block, Field, Reader, parallel_hands, row_groups

_PRODUCTS = dict(enumerate(["I", "Q", "U", "V", "RR", "RL", "LR", "LL", "XX", "XY", "YX", "YY"], 1))
_INDEX_ROWS = 2**18


class MeasurementSet(Reader):
    format = "Measurement Set"

    def __init__(self, path: Path, column: str | None = None) -> None:
        self.path = path
        with self._table() as main:
            columns = main.columns()
            self._column = column or ("CORRECTED_DATA" if "CORRECTED_DATA" in columns else "DATA")
            if self._column not in columns:
                present = ", ".join(name for name in columns if name.endswith("DATA"))
                raise InputError(f"{path}: no column {self._column}; set column to one of {present}")
            self._has_spectrum = "WEIGHT_SPECTRUM" in columns
            used = {(setup, field) for setup, field, _ in self._groups(main)}
        with self._table("ANTENNA") as table:
            self.antennas = dict(enumerate(map(str, table.getcol("NAME"))))
            self.dish_diameter = float(np.median(table.getcol("DISH_DIAMETER"))) or None
        with self._table("FIELD") as table:
            self.fields = {}
            for field in sorted({field for _, field in used}):
                ra, dec = np.degrees(_cell(table, "PHASE_DIR", field)[0])
                self.fields[field] = Field(str(table.getcol("NAME")[field]), (float(ra % 360), float(dec)))
        self._setups = {setup: self._read_setup(setup) for setup in sorted({setup for setup, _ in used})}

    @contextmanager
    def _table(self, name: str = "") -> Iterator[Any]:
        try:
            import arcae
            import pyarrow
        except ImportError:
            raise InputError(
                f"{self.path}: Measurement Sets need arcae; run pip install 'refsdal[ms]', or export UVFITS"
            ) from None
        try:
            with arcae.table(
                f"{self.path}::{name}" if name else str(self.path), lockoptions="nolock"
            ) as table:
                yield table
        except (pyarrow.ArrowException, OSError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{self.path}: damaged or truncated Measurement Set ({cause}); copy it again"
            ) from None

    def _read_setup(self, setup: int) -> tuple[np.ndarray, list[int]]:
        """The frequencies and the places of the parallel hands of one DATA_DESC_ID."""
        with self._table("DATA_DESCRIPTION") as table:
            window, feeds = (int(table.getcol(n)[setup]) for n in ("SPECTRAL_WINDOW_ID", "POLARIZATION_ID"))
        with self._table("SPECTRAL_WINDOW") as table:
            frequency = _cell(table, "CHAN_FREQ", window)
        with self._table("POLARIZATION") as table:
            products = [_PRODUCTS.get(code, f"code {code}") for code in _cell(table, "CORR_TYPE", feeds)]
        return frequency[None], parallel_hands(self.path, products)

    def _groups(self, main: Any) -> Iterator[tuple[int, int, np.ndarray]]:
        for first in range(0, main.nrow(), _INDEX_ROWS):
            index = (slice(first, min(first + _INDEX_ROWS, main.nrow())),)
            setups, fields = (main.getcol(name, index) for name in ("DATA_DESC_ID", "FIELD_ID"))
            for setup, field, rows in row_groups(setups, fields):
                yield setup, field, first + rows

    def blocks(self, fields: Collection[int]) -> Iterator[Block]:
        with self._table() as main:
            for setup, field, rows in self._groups(main):
                step = max(1, BLOCK_SAMPLES // (2 * self._setups[setup][0].size))
                for first in range(0, len(rows) if field in fields else 0, step):
                    yield self._block(main, (rows[first : first + step],), setup, field)

    def _block(self, main: Any, index: tuple[np.ndarray], setup: int, field: int) -> Block:
        frequency, hands = self._setups[setup]
        # The column may exist with nothing in its cells.
        if self._has_spectrum and not main.row_shapes("WEIGHT_SPECTRUM", index).null_count:
            weight = main.getcol("WEIGHT_SPECTRUM", index)
        else:
            weight = main.getcol("WEIGHT", index)[:, None]
        flagged = main.getcol("FLAG", index) | main.getcol("FLAG_ROW", index)[:, None, None]
        data, weight = (
            np.ascontiguousarray(cube.transpose(0, 2, 1)[:, hands, None])
            for cube in (main.getcol(self._column, index), np.where(flagged, 0, weight))
        )
        antennas = np.stack([main.getcol(name, index) for name in ("ANTENNA1", "ANTENNA2")], axis=1)
        uvw = main.getcol("UVW", index) / speed_of_light
        return Block(uvw, frequency, data, weight, main.getcol("TIME", index), antennas, setup, field)

    def digest(self) -> str:
        """Hashes the values, since a set may keep them outside its own folder."""
        digest = hashlib.sha256(repr((self.antennas, self.fields, self.dish_diameter)).encode())
        for block in self.blocks(self.fields):
            for value in vars(block).values():
                digest.update(np.ascontiguousarray(value).data)
        return digest.hexdigest()


def _cell(table: Any, column: str, row: int) -> np.ndarray:
    return table.getcol(column, (slice(row, row + 1),))[0]
