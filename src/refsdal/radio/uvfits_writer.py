"""Writing UVFITS a block at a time."""

import io
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path

import erfa
import numpy as np
from astropy.io import fits
from astropy.table import Table

from refsdal.files.atomic import atomic_path
from refsdal.radio.block import Block
from refsdal.radio.observation import Observation
from refsdal.radio.selection import MJD_EPOCH, mjd_seconds
from refsdal.radio.uvfits import MJD_ZERO

_PARAMETERS = ("UU", "VV", "WW", "DATE", "DATE", "BASELINE", "INTTIM")
_RECORD = 2880


def write_uvfits(path: Path, plan: Observation, blocks: Iterable[Block]) -> None:
    """Write RR and LL blocks whose antennas are places in `plan.stations`."""
    day, rows = int(mjd_seconds(plan.start) // 86400), 0
    with atomic_path(path) as scratch, scratch.open("wb") as stream:
        stream.write(_header(plan, day, rows))
        for block in blocks:
            _groups(block, day, plan.integration).tofile(stream)
            rows += len(block.time)
        stream.write(bytes(-stream.tell() % _RECORD))
        tables = io.BytesIO()
        fits.HDUList([fits.PrimaryHDU(), _antennas(plan, day), _windows(plan)]).writeto(tables)
        stream.write(tables.getvalue()[_RECORD:])
        stream.seek(0)
        stream.write(_header(plan, day, rows))


def _groups(block: Block, day: int, integration: float) -> np.ndarray:
    count, days = len(block.time), block.time / 86400 - day
    coarse, baseline = days.astype(np.float32), (block.antennas + 1) @ [256, 1]
    cube = np.stack([block.data.real, block.data.imag, block.weight], axis=-1, dtype=np.float32)
    parameters = np.c_[block.uvw, coarse, days - coarse, baseline, np.full(count, integration)]
    return np.hstack([parameters, np.moveaxis(cube, 1, 3).reshape(count, -1)], dtype=">f4")


def _date(day: int) -> str:
    return (MJD_EPOCH + timedelta(days=day)).date().isoformat()


def _header(plan: Observation, day: int, rows: int) -> bytes:
    axes = [
        ("COMPLEX", 3, 1.0, 1.0),
        ("STOKES", 2, -1.0, -1.0),
        ("FREQ", plan.channels, plan.frequencies[0, 0], plan.channel_width),
        ("IF", plan.windows, 1.0, 1.0),
        ("RA", 1, plan.ra, 1.0),
        ("DEC", 1, plan.dec, 1.0),
    ]
    cards: dict[str, object] = {"SIMPLE": True, "BITPIX": -32, "NAXIS": 7, "NAXIS1": 0}
    cards |= {f"NAXIS{n}": axis[1] for n, axis in enumerate(axes, 2)}
    cards |= {"GROUPS": True, "PCOUNT": len(_PARAMETERS), "GCOUNT": rows, "EXTEND": True}
    for n, (name, _, value, step) in enumerate(axes, 2):
        cards |= {f"CTYPE{n}": name, f"CRVAL{n}": value, f"CDELT{n}": step, f"CRPIX{n}": 1.0}
    for n, name in enumerate(_PARAMETERS, 1):
        cards |= {f"PTYPE{n}": name, f"PSCAL{n}": 1.0, f"PZERO{n}": MJD_ZERO + day if n == 4 else 0.0}
    cards |= {"OBJECT": "MOCK", "TELESCOP": "VLBI", "INSTRUME": "VLBI", "DATE-OBS": _date(day)}
    cards |= {"EPOCH": 2000.0, "BUNIT": "JY", "HISTORY": "Simulated by refsdal"}
    return fits.Header(cards).tostring().encode("ascii")


def _table(
    name: str, columns: dict[str, Sequence | np.ndarray], cards: dict[str, object]
) -> fits.BinTableHDU:
    hdu = fits.BinTableHDU(Table(columns), name=name, ver=1)
    hdu.header.update(cards)
    return hdu


def _antennas(plan: Observation, day: int) -> fits.BinTableHDU:
    count = len(plan.stations)
    zeros = np.zeros(count, np.float32)
    columns: dict[str, Sequence | np.ndarray] = {
        "ANNAME": np.array([station.name for station in plan.stations], "S8"),
        "STABXYZ": plan.positions,
        "NOSTA": np.arange(1, count + 1, dtype=np.int32),
        "MNTSTA": np.zeros(count, np.int32),
    }
    columns |= {
        "STAXOF": zeros,
        "POLTYA": ["R"] * count,
        "POLAA": zeros,
        "POLTYB": ["L"] * count,
        "POLAB": zeros,
    }
    cards: dict[str, object] = dict.fromkeys(
        ["ARRAYX", "ARRAYY", "ARRAYZ", "POLARX", "POLARY", "UT1UTC", "DATUTC"], 0.0
    )
    cards |= {"GSTIA0": np.degrees(erfa.gst06a(MJD_ZERO, day, MJD_ZERO, day)), "DEGPDY": 360.9856473662862}
    cards |= {"FREQ": plan.frequencies[0, 0], "RDATE": _date(day), "TIMSYS": "UTC", "ARRNAM": "VLBI"}
    cards |= {
        "XYZHAND": "RIGHT",
        "FRAME": "ITRF",
        "NUMORB": 0,
        "NOPCAL": 0,
        "NO_IF": plan.windows,
        "FREQID": 1,
    }
    return _table("AIPS AN", columns, cards)


def _windows(plan: Observation) -> fits.BinTableHDU:
    widths = np.full((1, plan.windows), plan.channel_width, np.float32)
    columns: dict[str, Sequence | np.ndarray] = {
        "FRQSEL": np.ones(1, np.int32),
        "IF FREQ": plan.frequencies[None, :, 0] - plan.frequencies[0, 0],
        "CH WIDTH": widths,
        "TOTAL BANDWIDTH": widths * plan.channels,
        "SIDEBAND": np.ones((1, plan.windows), np.int32),
    }
    return _table("AIPS FQ", columns, {"NO_IF": plan.windows})
