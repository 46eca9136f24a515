"""Visibilities with one row a sample and no times: visilens files and uv tables."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from scipy.constants import speed_of_light

from refsdal.errors import InputError
from refsdal.files.tables import Table, read_table
from refsdal.radio.block import BLOCK_SAMPLES, Block, Field, Reader
from refsdal.radio.options import VisibilityOptions

MAX_TABLE_BYTES = 200_000_000
_IN_WAVELENGTHS = {"lambda": 1.0, "klambda": 1e3, "Mlambda": 1e6, "Glambda": 1e9}
_SPELLINGS = {"wavelengths": "lambda", "wavelength": "lambda", "metres": "m", "meters": "m"}
_IN_JY = {"": 1.0, "jy": 1.0, "mjy": 1e-3, "ujy": 1e-6}
_SIGMA = ("sigma", "isigma", "error", "err")


def _block(uv: np.ndarray, data: np.ndarray, weight: np.ndarray, antennas: np.ndarray) -> Block:
    uvw, shape = np.pad(uv, ((0, 0), (0, 1))), (-1, 1, 1, 1)
    return Block(
        uvw, np.ones((1, 1)), data.reshape(shape), weight.reshape(shape), np.zeros(len(uv)), antennas
    )


def _inverse_variance(sigma: np.ndarray) -> np.ndarray:
    return np.where(sigma > 0, sigma, np.inf) ** -2.0


class Visilens(Reader):
    """Little-endian doubles: all of u, v (wavelengths), real, imaginary, sigma and two antennas; the beam."""

    format = "visilens"

    def __init__(self, path: Path) -> None:
        self.path, self.fields = path, {0: Field("", None)}
        self._rows, left_over = divmod(path.stat().st_size - 8, 56)
        fault = InputError(f"{path}: truncated, or not a visilens file; copy or export it again")
        if left_over or self._rows < 1:
            raise fault
        numbers: set[float] = set()
        for columns in self._columns(5, 6):
            # The format has no header. Whole antenna numbers show that the columns are in their places.
            if not np.all((columns == np.rint(columns)) & (columns >= 0) & (columns < 65_000)):
                raise fault
            numbers.update(np.unique(columns))
        self.antennas = {int(number): str(int(number)) for number in numbers}
        beam = float(np.fromfile(path, "<f8", 1, offset=56 * self._rows)[0])
        self.primary_beam = beam if 0 < beam < np.inf else None

    def _columns(self, *columns: int) -> Iterator[np.ndarray]:
        for first in range(0, self._rows, BLOCK_SAMPLES):
            count = min(BLOCK_SAMPLES, self._rows - first)
            starts = [8 * (column * self._rows + first) for column in columns]
            yield np.stack([np.fromfile(self.path, "<f8", count, offset=at) for at in starts], axis=1)

    def blocks(self, fields: Collection[int]) -> Iterator[Block]:
        for rows in self._columns(*range(7)):
            antennas = rows[:, 5:].astype(int) - (len(self.antennas) == 1) * 65_000
            data, weight = rows[:, 2] + 1j * rows[:, 3], _inverse_variance(rows[:, 4])
            yield _block(rows[:, :2], data, weight, np.maximum(antennas, -1))


class UVTable(Reader):
    """Named columns or, with no header, those of galario and uvplot: u, v, real, imaginary, weight."""

    format = "uv table"

    def __init__(self, path: Path, options: VisibilityOptions) -> None:
        self.path, self.fields, self.antennas = path, {0: Field("", None)}, {}
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path}: uv tables may have {MAX_TABLE_BYTES:,} bytes; use UVFITS for more")
        table = read_table(path)
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            self._remarks = stream.read(8192)
        if len(table.names) == 5 and not (table.has_header and table.find("u", "uu")):
            self._name_columns(table)
        scale = self._to_wavelengths(table, options)
        self._uv = np.stack([table.numbers("u", "uu"), table.numbers("v", "vv")], axis=1) * scale
        self._data, self._weight = self._values(table)
        self._antennas = np.full((len(table), 2), -1)
        if table.find("antenna1", "ant1", "t1"):
            pairs = np.array([table.text(f"antenna{n}", f"ant{n}", f"t{n}").tolist() for n in (1, 2)]).T
            names, numbers = np.unique(pairs, return_inverse=True)
            self.antennas, self._antennas = dict(enumerate(map(str, names))), numbers.reshape(-1, 2)

    def _name_columns(self, table: Table) -> None:
        if table.has_header and table.find("v", "re", "real", "weight", *_SIGMA):
            table.require("u")
        table.names = ["u", "v", "re", "im", "weight"]

    def _to_wavelengths(self, table: Table, options: VisibilityOptions) -> float:
        remark = re.search(r"\bu\s*[\[(]\s*(\w+)\s*[\])]", self._remarks, re.IGNORECASE)
        stated = (table.unit("u", "uu") or (remark[1] if remark else "")).replace("\u03bb", "lambda")
        stated = {unit.lower(): unit for unit in (*_IN_WAVELENGTHS, "m")}.get(stated.lower(), stated)
        stated = _SPELLINGS.get(stated.lower()) or stated
        known = stated in (*_IN_WAVELENGTHS, "m")
        if known and options.uv_units not in (None, stated):
            raise InputError(
                f"{self.path}: u and v are stated in {stated}; remove uv_units, or the statement"
            )
        if not known and options.uv_units is None:
            raise InputError(
                f"{self.path}: the units of u and v are unknown; "
                'set uv_units to "lambda", "klambda" or "Mlambda", or to "m" with a wavelength'
            )
        if (unit := options.uv_units or stated) != "m":
            return _IN_WAVELENGTHS[unit]
        if options.frequency or options.wavelength:
            return 1 / (options.wavelength or speed_of_light / (options.frequency or 1))
        if remark := re.search(r"wavelength\s*\[m\]\s*=\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s", self._remarks):
            return 1 / float(remark[1])
        raise InputError(
            f"{self.path}: u and v are in metres, and their wavelength is unknown; "
            "set wavelength (metres) or frequency (Hz)"
        )

    def _jansky(self, table: Table, *names: str) -> float:
        if (unit := table.unit(*names)).lower() not in _IN_JY:
            raise InputError(f"{self.path}: {table.require(*names)} is in '{unit}'; use Jy, mJy or uJy")
        return _IN_JY[unit.lower()]

    def _values(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        real, imaginary = ("re", "real", "rev"), ("im", "imag", "imaginary", "imv")
        amplitude, phase = ("amp", "amplitude", "iamp"), ("phase", "iphase")
        if table.find(*amplitude) and not table.find(*real):
            unit = table.unit(*phase).lower()
            if not unit.startswith(("d", "rad")):
                raise InputError(f"{self.path}: the phase has no units; call it phase(deg) or phase(rad)")
            angle = table.numbers(*phase) * (np.pi / 180 if unit.startswith("d") else 1)
            data, scale = table.numbers(*amplitude) * np.exp(1j * angle), self._jansky(table, *amplitude)
        else:
            data, scale = table.numbers(*real) + 1j * table.numbers(*imaginary), self._jansky(table, *real)
        if table.find(*_SIGMA):
            noise_scale = self._jansky(table, *_SIGMA) if table.unit(*_SIGMA) else scale
            return data * scale, _inverse_variance(table.numbers(*_SIGMA) * noise_scale)
        return data * scale, table.numbers("weight", "weights", "wt") / scale**2

    def blocks(self, fields: Collection[int]) -> Iterator[Block]:
        for first in range(0, len(self._data), BLOCK_SAMPLES):
            rows = slice(first, first + BLOCK_SAMPLES)
            yield _block(self._uv[rows], self._data[rows], self._weight[rows], self._antennas[rows])
