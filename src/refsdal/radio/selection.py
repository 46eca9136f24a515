"""The part of a file that the user asked for: fields, flags and one phase centre."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from refsdal.errors import InputError
from refsdal.radio.block import Block, Reader, sky_axes
from refsdal.radio.options import Flag, VisibilityOptions

MJD_EPOCH = datetime(1858, 11, 17, tzinfo=UTC)


def mjd_seconds(time: datetime) -> float:
    return (time.replace(tzinfo=time.tzinfo or UTC) - MJD_EPOCH).total_seconds()


@dataclass(frozen=True)
class Selection:
    reader: Reader
    fields: list[int]
    flags: list[Flag]
    phase_center: tuple[float, float] | None
    max_baseline: float | None = None

    def blocks(self) -> Iterator[Block]:
        """Blocks with their stored weights."""
        named = [_antenna_pairs(flag, self.reader) for flag in self.flags]
        for block in map(Block.screened, self.reader.blocks(self.fields)):
            for flag, pairs in zip(self.flags, named, strict=True):
                block = block.flagged(self._rows(block, flag, pairs)[:, None, None, None])
            center = self.reader.fields[block.field].center
            if center and self.phase_center and center != self.phase_center:
                block = rephase(block, center, self.phase_center)
            if self.max_baseline:
                length = np.hypot(block.wavelengths(0), block.wavelengths(1))
                block = block.flagged(length[:, None] > self.max_baseline)
            yield block

    def _rows(self, block: Block, flag: Flag, pairs: tuple[list[int], list[int]] | None) -> np.ndarray:
        rows: np.ndarray = np.ones(len(block.time), bool)
        if pairs is not None:
            one, other = (np.isin(block.antennas, numbers) for numbers in pairs)
            rows = (one[:, 0] & other[:, 1]) | (one[:, 1] & other[:, 0])
        if (flag.start or flag.end) and not block.time.any():
            raise InputError(f"{self.reader.path}: the file has no times; remove start and end from flag")
        if flag.start:
            rows &= block.time >= mjd_seconds(flag.start)
        if flag.end:
            rows &= block.time <= mjd_seconds(flag.end)
        return rows


def rephase(block: Block, old: tuple[float, float], new: tuple[float, float]) -> Block:
    """Turn the baselines to a new phase centre: V' = V exp(2 pi i (w - w'))."""
    uvw = block.uvw @ sky_axes(*old) @ sky_axes(*new).T
    turns = (block.uvw[:, 2] - uvw[:, 2])[:, None, None, None] * block.frequency
    return replace(block, uvw=uvw, data=block.data * np.exp(2j * np.pi * turns))


def _antenna_pairs(flag: Flag, reader: Reader) -> tuple[list[int], list[int]] | None:
    """The numbers of the antennas at the two ends of the flagged baselines. Names may hold hyphens."""
    if flag.antennas is None:
        return None
    text = flag.antennas.casefold()

    def numbers(name: str) -> list[int]:
        return [number for number, known in reader.antennas.items() if known.casefold() == name.strip()]

    if numbers(text):
        return numbers(text), list(reader.antennas)
    splits = [(numbers(text[:at]), numbers(text[at + 1 :])) for at, mark in enumerate(text) if mark in "-&"]
    return next((pair for pair in splits if all(pair)), ([], []))


def _check_flags(flags: Sequence[Flag], readers: Sequence[Reader]) -> None:
    for flag in flags:
        if all(_antenna_pairs(flag, reader) == ([], []) for reader in readers):
            names = ", ".join(dict.fromkeys(name for reader in readers for name in reader.antennas.values()))
            raise InputError(
                f"flag: '{flag.antennas}' is no antenna or baseline of {readers[0].path}; "
                + (f"its antennas are {names}" if names else "it names no antennas")
            )
        if flag.start and flag.end and mjd_seconds(flag.end) < mjd_seconds(flag.start):
            raise InputError(f"flag: the end, {flag.end}, is before the start; swap them")


def _choose_fields(reader: Reader, wanted: list[str]) -> list[int]:
    names = list(dict.fromkeys(field.name for field in reader.fields.values()))
    chosen = [n for n, field in reader.fields.items() if not wanted or names == [""] or field.name in wanted]
    if not names:
        raise InputError(f"{reader.path}: the file has no rows; export it again")
    if not chosen or (not wanted and len(names) > 1):
        raise InputError(f"{reader.path}: its fields are {', '.join(names)}; set field to the lens's")
    return chosen


def select(readers: Sequence[Reader], options: VisibilityOptions) -> list[Selection]:
    """Apply the options to each file. The first field's phase centre serves all, unless one is given."""
    _check_flags(options.flag, readers)
    wanted = [options.field] if isinstance(options.field, str) else options.field or []
    chosen = [(reader, _choose_fields(reader, wanted)) for reader in readers]
    fields = [reader.fields[number] for reader, numbers in chosen for number in numbers]
    if missing := set(wanted) - {field.name for field in fields}:
        raise InputError(f"field: {readers[0].path} has no rows of {', '.join(sorted(missing))}; remove it")
    centers = [field.center for field in fields if field.center]
    if options.phase_center and len(centers) < len(fields):
        raise InputError("phase_center: the data state no phase centre to move from; use center instead")
    center = options.phase_center or next(iter(centers), None)
    return [
        Selection(reader, numbers, options.flag, center, options.max_baseline) for reader, numbers in chosen
    ]
