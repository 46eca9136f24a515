"""Reductions kept on disk, as plain arrays under a hash of all that made them."""

import hashlib
import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from refsdal.files.atomic import atomic_path
from refsdal.progress import console
from refsdal.radio.grid import RadioGrid
from refsdal.radio.reduction import Reduction, Totals


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def cached(folder: Path, key: str, reduce: Callable[[], Reduction]) -> Reduction:
    """The reduction stored for `key` by this same code, or else a new one."""
    code = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    path = folder / f"{digest(key, code)}.npz"
    with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return _load(path)
    reduction = reduce()
    try:
        _save(path, reduction)
    except OSError as error:
        console.print(f"{folder}: {error.strerror}; the reduction is not kept for the next run")
    return reduction


def _save(path: Path, reduction: Reduction) -> None:
    arrays: dict[str, Any] = {
        name: value for name, value in vars(reduction).items() if isinstance(value, np.ndarray)
    }
    facts = [asdict(reduction.grid), asdict(reduction.totals), reduction.phase_center, reduction.fingerprint]
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as scratch:
        np.savez(scratch, facts=json.dumps(facts), **arrays)


def _load(path: Path) -> Reduction:
    with path.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
        arrays = dict(stored)
    grid, totals, center, fingerprint = json.loads(arrays.pop("facts").item())
    return Reduction(
        RadioGrid(**grid),
        totals=Totals(**totals),
        phase_center=center and tuple(center),
        fingerprint=fingerprint,
        **arrays,
    )
