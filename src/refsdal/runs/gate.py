"""The one gate through which a fit's numbers leave, and the seal behind which a blind run keeps them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from refsdal.errors import InputError
from refsdal.files.atomic import write_bytes
from refsdal.files.scramble import scrambled
from refsdal.runs.store import load, packed, reading, unpacked
from refsdal.workflows.blinding import BLIND_UNIT, blinded
from refsdal.workflows.result import Result

SEALED = "sealed"
SEAL = f"{SEALED}/result.bin"
RECORD = "unblinded.json"


class Blind(NamedTuple):
    """Whether a folder is blind, and when its blind was lifted."""

    blind: bool
    unblinded: str | None

    @property
    def label(self) -> str:
        """For the end of a title."""
        return " (blind)" if self.blind else f" (unblinded {self.unblinded})" if self.unblinded else ""


def blind_of(folder: Path) -> Blind:
    if not (folder / RECORD).exists():
        return Blind((folder / SEAL).exists(), None)
    with reading(folder, RECORD):
        return Blind(False, json.loads((folder / RECORD).read_bytes())["time"])


def seal(value: Any, folder: Path) -> None:
    (folder / SEALED).mkdir(exist_ok=True)
    write_bytes(folder / SEAL, scrambled(packed(value)))


def unsealed[T](folder: Path, kind: type[T]) -> T:
    with reading(folder, SEAL):
        return unpacked(scrambled((folder / SEAL).read_bytes()), kind)


def release(result: Result, blind: bool, folder: Path | None) -> Result:
    """The result as users may see it. Every file, page and return value is made from this, and only once."""
    if blind and folder:
        seal(replace(result, images={}), folder)
    return blinded(result) if blind else result


def true_result(folder: Path) -> Result:
    """A run's result with no blind. Whoever calls this must blind what they make of it."""
    shown = load(folder)
    if BLIND_UNIT not in shown.units.values() and not (folder / SEAL).exists():
        return shown
    return replace(unsealed(folder, Result), images=shown.images)


def on_one_scale(results: Mapping[str, Result]) -> dict[str, Result]:
    """Fits of the same data, by folder. Blind ones come over the first one's medians."""
    blind = [name for name in results if blind_of(Path(name)).blind]
    if not blind:
        return dict(results)
    if seen := [name for name in results if name not in blind]:
        raise InputError(
            f"{blind[0]}: is blind and {seen[0]} is not, so their difference would reveal H0; "
            "compare only blind runs, or unblind it"
        )
    true = {name: true_result(Path(name)) for name in blind}
    return {name: blinded(result, true[blind[0]]) for name, result in true.items()}
