"""UVFITS: random groups as AIPS Memo 117 describes them, read a few megabytes at a time."""

import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from refsdal.errors import InputError
from refsdal.radio.block import BLOCK_SAMPLES, Block, Field, Reader, parallel_hands, row_groups

MJD_ZERO = 2_400_000.5
_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_CIRCULAR_AND_LINEAR = ("RR", "LL", "RL", "LR", "XX", "YY", "XY", "YX")
_PRODUCTS = dict(enumerate("IQUV", 1)) | {-n: name for n, name in enumerate(_CIRCULAR_AND_LINEAR, 1)}
_DISHES = {"ALMA": 12.0, "VLA": 25.0, "EVLA": 25.0, "JVLA": 25.0, "NOEMA": 15.0, "SMA": 6.0, "ATCA": 22.0}
_SUBARRAY = 2048  # antennas of later subarrays are numbered from multiples of this


def _name(cell: str | bytes) -> str:
    """Some writers leave stray bytes after the terminator."""
    return (cell.decode("latin-1") if isinstance(cell, bytes) else cell).partition("\0")[0].strip()


class UVFits(Reader):
    format = "UVFITS"

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with warnings.catch_warnings(action="ignore", category=AstropyWarning), fits.open(path) as hdus:
                self._check(hdus)
                self._read_layout(hdus[0])
                self._read_tables(hdus)
        except InputError:
            raise
        except (OSError, KeyError, ValueError, TypeError, IndexError, fits.VerifyError) as error:
            raise InputError(f"{path}: damaged or truncated UVFITS ({error}); export it again") from None

    def _check(self, hdus: fits.HDUList) -> None:
        if not isinstance(hdus[0], fits.GroupsHDU):
            raise InputError(f"{self.path}: this FITS file holds no visibilities; export the data as UVFITS")
        size, end = self.path.stat().st_size, hdus[-1].fileinfo()["datLoc"] + hdus[-1].size
        if size < end or (size > end and size % 2880):
            raise InputError(f"{self.path}: the file is truncated, at {size:,} bytes; copy it again")
        if any(hdu.name == "AIPS FG" and hdu.size for hdu in hdus):
            raise InputError(f"{self.path}: it has a flag table (AIPS FG); apply that with SPLIT, and export")

    def _read_layout(self, hdu: fits.GroupsHDU) -> None:
        self._header = header = hdu.header
        self._start = hdu.fileinfo()["datLoc"]
        numbers = range(header["NAXIS"], 1, -1)
        self._axes = {header.get(f"CTYPE{n}", "").split("-")[0].strip() or str(n): n for n in numbers}
        self._shape = [header[f"NAXIS{n}"] for n in numbers]
        # An axis that has no name, or is absent, stands for a single window.
        used = [name for name in ("STOKES", "IF", "FREQ", "COMPLEX") if name in self._axes or name != "IF"]
        self._order = [1 + header["NAXIS"] - self._axes[name] for name in used]
        self._windows = header[f"NAXIS{self._axes['IF']}"] if "IF" in self._axes else 1
        self._names = [header[f"PTYPE{n + 1}"].split("-")[0].strip() for n in range(header["PCOUNT"])]
        self._cube = (len(self._axis("STOKES")), self._windows, len(self._axis("FREQ")))
        if np.prod(self._shape) not in np.prod(self._cube) * np.array([2, 3]):
            raise ValueError(f"its axes are {', '.join(self._axes)}")
        for name in ("UU", "VV", "DATE", "ANTENNA1" if "ANTENNA1" in self._names else "BASELINE"):
            if name not in self._names:
                raise ValueError(f"no {name} parameter")
        products = [_PRODUCTS.get(round(code), f"code {code:g}") for code in self._axis("STOKES")]
        self._hands = parallel_hands(self.path, products)

    def _axis(self, name: str, step: np.ndarray | None = None) -> np.ndarray:
        header, n = self._header, self._axes[name]
        offsets = np.arange(1, header[f"NAXIS{n}"] + 1) - header.get(f"CRPIX{n}", 1.0)
        return header[f"CRVAL{n}"] + offsets * (header.get(f"CDELT{n}", 1.0) if step is None else step)

    def _read_tables(self, hdus: fits.HDUList) -> None:
        header = self._header
        self.dish_diameter = _DISHES.get(str(header.get("TELESCOP", "")).strip().upper())
        self.antennas = {}
        for hdu in hdus:
            if hdu.name == "AIPS AN":
                for number, name in zip(hdu.data["NOSTA"], hdu.data["ANNAME"], strict=True):
                    self.antennas[int(number) + _SUBARRAY * (hdu.ver - 1)] = _name(name)
        self._frequencies = {1: self._axis("FREQ")[None]}
        if "AIPS FQ" in hdus:
            for row in hdus["AIPS FQ"].data:
                offset, width = (np.reshape(row[key], (self._windows, 1)) for key in ("IF FREQ", "CH WIDTH"))
                self._frequencies[int(row["FRQSEL"])] = self._axis("FREQ", width.astype(float)) + offset
        elif self._windows > 1:
            raise ValueError("several IFs but no AIPS FQ table")
        self._by_source = "AIPS SU" in hdus and "SOURCE" in self._names
        if not self._by_source:
            ra, dec = (float(self._axis(name)[0]) if name in self._axes else 0.0 for name in ("RA", "DEC"))
            self.fields = {1: Field(str(header.get("OBJECT", "")), (ra, dec) if ra or dec else None)}
            return
        self.fields = {
            int(row["ID. NO."]): Field(_name(row["SOURCE"]), (float(row["RAEPO"]), float(row["DECEPO"])))
            for row in hdus["AIPS SU"].data
        }
        if len(self.fields) > 1:
            used = {int(n) for rows in self._chunks() for n in np.unique(self._parameter(rows, "SOURCE"))}
            self.fields = {number: self.fields[number] for number in sorted(used)}

    def _chunks(self) -> Iterator[np.ndarray]:
        count, width = self._header["GCOUNT"], len(self._names) + int(np.prod(self._shape))
        step, dtype = max(1, 3 * BLOCK_SAMPLES // width), _TYPES[self._header["BITPIX"]]
        with self.path.open("rb") as stream:
            stream.seek(self._start)
            for first in range(0, count, step):
                yield np.fromfile(stream, dtype, min(step, count - first) * width).reshape(-1, width)

    def _parameter(self, rows: np.ndarray, name: str, default: float = 1.0) -> np.ndarray:
        """Parameters that share a name are summed, which is how dates keep their precision."""
        header = self._header
        parts = [
            rows[:, n].astype(float) * header.get(f"PSCAL{n + 1}", 1.0) + header.get(f"PZERO{n + 1}", 0.0)
            for n, stored in enumerate(self._names)
            if stored == name
        ]
        return np.sum(parts, axis=0) if parts else np.full(len(rows), default)

    def _antennas(self, rows: np.ndarray) -> np.ndarray:
        if "ANTENNA1" in self._names:
            first, second, subarray = (self._parameter(rows, n) for n in ("ANTENNA1", "ANTENNA2", "SUBARRAY"))
            subarray = np.maximum(subarray - 1, 0)
        else:
            code, fraction = np.divmod(self._parameter(rows, "BASELINE"), 1)
            first, second = np.where(code > 65536, np.divmod(code - 65536, 2048), np.divmod(code, 256))
            subarray = np.rint(100 * fraction)
        return (np.stack([first, second], axis=1) + _SUBARRAY * subarray[:, None]).astype(int)

    def blocks(self, fields: Collection[int]) -> Iterator[Block]:
        for rows in self._chunks():
            setups = np.maximum(self._parameter(rows, "FREQSEL"), 1)
            sources = self._parameter(rows, "SOURCE") if self._by_source else np.ones(len(rows))
            for setup, field, chosen in row_groups(setups, sources):
                if setup not in self._frequencies:
                    raise InputError(f"{self.path}: set-up {setup} is not in the AIPS FQ table; export again")
                if field in fields:
                    yield self._block(rows if len(chosen) == len(rows) else rows[chosen], setup, field)

    def _block(self, rows: np.ndarray, setup: int, field: int) -> Block:
        cube = rows[:, len(self._names) :].reshape(-1, *self._shape)
        cube = np.moveaxis(cube, self._order, range(1, len(self._order) + 1))
        cube = cube.reshape(len(rows), *self._cube, -1)
        scale, zero = self._header.get("BSCALE", 1.0), self._header.get("BZERO", 0.0)
        if (scale, zero) != (1, 0):
            cube = cube * float(scale) + zero
        shape = (len(rows), len(self._hands), *self._cube[1:])
        data = np.empty(shape, np.result_type(cube.dtype, np.complex64))
        weight = np.ones(shape, data.real.dtype)
        for hand, place in enumerate(self._hands):
            for part, target in zip(range(cube.shape[-1]), (data.real, data.imag, weight), strict=False):
                target[:, hand] = cube[:, place, ..., part]
        uvw = np.stack([self._parameter(rows, name, 0.0) for name in ("UU", "VV", "WW")], axis=1)
        time = (self._parameter(rows, "DATE") - MJD_ZERO) * 86400
        return Block(uvw, self._frequencies[setup], data, weight, time, self._antennas(rows), setup, field)
