"""Choosing a file's reader."""

import re
from contextlib import suppress
from pathlib import Path

from refsdal.errors import InputError
from refsdal.radio.block import Reader
from refsdal.radio.flat_files import UVTable, Visilens
from refsdal.radio.measurement_set import MeasurementSet
from refsdal.radio.options import VisibilityOptions
from refsdal.radio.uvfits import UVFits


def holds_visibilities(path: Path) -> bool:
    """Whether a file is one for these readers, and not a FITS image, an extension of one, or missing."""
    if not path.is_file():
        return path.is_dir()
    with suppress(OSError), path.open("rb") as stream:
        head = stream.read(2880 * 4)
        if head.startswith(b"SIMPLE  ="):
            return re.search(rb"GROUPS  = +T", head) is not None
    return not re.search(r"\.(fits?|fts|fz)(\.|$)", path.name.lower())


def open_reader(path: Path, options: VisibilityOptions) -> Reader:
    if path.is_dir():
        if not (path / "table.dat").exists():
            raise InputError(
                f"{path}: this folder is not a Measurement Set; give the one with table.dat in it"
            )
        return MeasurementSet(path, options.column)
    try:
        with path.open("rb") as stream:
            head = stream.read(4096)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of the visibilities") from None
    if head.startswith(b"SIMPLE  ="):
        return UVFits(path)
    if path.suffix.lower() in (".gz", ".tgz", ".tar", ".zip", ".bz2", ".xz"):
        raise InputError(f"{path}: this is an archive; unpack it, and give the visibilities in it")
    if path.suffix.lower() == ".bin":
        return Visilens(path)
    return UVTable(path, options)
