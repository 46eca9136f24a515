"""The output folder of a command. It belongs to one set of inputs, and to one process at a time."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from refsdal.errors import InputError
from refsdal.files.atomic import write_text

FORMAT = 1
STAMP = "run.json"
LOCK = ".lock"
REPORT = "report.html"
SUMMARY = "summary.json"


def fingerprint(settings: Mapping[str, Any], files: Iterable[Path] = ()) -> dict[str, str]:
    """Digests of the settings and of the files' contents. A folder stands for every file below it."""
    data = hashlib.sha256(json.dumps(settings.get("data"), default=str).encode())  # what no file holds
    for path in files:
        try:
            # A Measurement Set's lock file changes whenever the set is opened.
            parts = [p for p in sorted(path.rglob("*")) if p.is_file() and p.name != "table.lock"]
            for part in parts or [path]:
                with part.open("rb") as stream:
                    data.update(hashlib.file_digest(stream, "sha256").digest())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; check the path") from None
    text = json.dumps(settings, sort_keys=True, default=str)
    return {"data": data.hexdigest(), "settings": hashlib.sha256(text.encode()).hexdigest()}


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """A file name for each name, safe whatever that holds, and distinct even where case is ignored."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w+.-]", "_", name).lstrip(".")[:60] or "unnamed"
        while stem.lower() in map(str.lower, stems.values()):
            stem += "_"
        stems[name] = stem
    return stems


@contextmanager
def output_folder(
    path: Path, command: str, settings: Mapping[str, Any], files: Iterable[Path] = ()
) -> Iterator[Path]:
    """Hold `path` for one run. It must be new, empty, or an earlier run of the same inputs, which resumes.

    Give paths in `settings` as the user wrote them, so that a project can be moved. A run that failed
    before it wrote anything has no claim on the folder.
    """
    stamp = {"format": FORMAT, "command": command, **fingerprint(settings, files)}
    try:
        path.mkdir(parents=True, exist_ok=True)
        _refuse_other_results(path, stamp)
        lock = filelock.FileLock(path / LOCK, blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(
            f"{path}: another run is writing here; wait for it, or choose another --out"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a folder that can be written as --out") from None
    with lock:
        _refuse_other_results(path, stamp)  # another run may have finished just before the lock was taken
        write_text(path / STAMP, json.dumps(stamp, indent=1))
        yield path


def _refuse_other_results(path: Path, stamp: Mapping[str, Any]) -> None:
    names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
    if not names:
        return
    try:
        earlier = json.loads((path / STAMP).read_bytes())
        differences = [key for key in stamp if earlier[key] != stamp[key]]
    except FileNotFoundError, ValueError, KeyError, TypeError:
        raise InputError(f"{path}: not empty, and not a refsdal run; choose a new folder for --out") from None
    if differences and names != {STAMP}:
        origin = {
            "format": "another version of refsdal",
            "command": f"`refsdal {earlier['command']}`",
            "data": "other data",
            "settings": "other settings",
        }[differences[0]]
        raise InputError(f"{path}: holds results from {origin}; choose a new folder for --out, or delete it")
