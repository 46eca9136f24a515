"""The lenses of a batch: their names, their folders and what became of them."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from refsdal.errors import InputError
from refsdal.runs.folder import REPORT, STAMP, SUMMARY, file_stems

TABLE = "lenses.csv"
LOGS = "logs"
MOST_LENSES = 10_000

Status = Literal["converged", "not converged", "bad input", "failed", "unfinished"]


@dataclass(frozen=True)
class BatchLens:
    """`cause` says why a lens has not converged, and `summary` is its summary.json if its fit ended."""

    name: str
    config: Path
    folder: Path
    status: Status = "unfinished"
    cause: str = ""
    summary: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def log(self) -> Path:
        return self.folder.parent / LOGS / f"{self.folder.name}.txt"

    def finished(self) -> BatchLens:
        path = self.folder / SUMMARY
        try:
            summary = json.loads(path.read_bytes())
            kept = {key: summary[key] for key in ("parameters", "units", "reduced_chi2", "log_evidence")}
            status: Status = "converged" if summary["converged"] else "not converged"
            return replace(self, status=status, cause=_one_line(" ".join(summary["problems"])), summary=kept)
        except OSError, ValueError, KeyError, TypeError:
            return self.failed(f"{path}: damaged; delete it and run again, which writes it anew")

    def failed(self, cause: str, status: Status = "failed") -> BatchLens:
        return replace(self, status=status, cause=_one_line(cause))

    def stopped_by(self, error: Exception) -> BatchLens:
        if isinstance(error, InputError):
            return self.failed(str(error).replace(str(self.config), self.config.name), "bad input")
        if isinstance(error, OSError):
            return self.failed(
                f"{error.filename or self.folder}: {error.strerror or error}; put that right and run again"
            )
        first_line = str(error).strip().partition("\n")[0]
        return self.failed(f"{type(error).__name__}: {first_line} (see {LOGS}/{self.log.name})")


def _one_line(text: str) -> str:
    """Also replaces the bytes of a file name that are not UTF-8."""
    return " ".join(text.encode(errors="replace").decode().split())


def _files(given: Path) -> list[Path]:
    if given.is_file():
        return [given]
    try:
        entries = sorted(given.iterdir())
    except OSError as error:
        raise InputError(f"{given}: {error.strerror}; give configurations, or folders of them") from None
    files = [p for p in entries if p.suffix.lower() == ".toml" and not p.name.startswith(".")]
    if not files:
        raise InputError(f"{given}: holds no .toml file; give the configurations, as in {given}/*/*.toml")
    return files


def find_lenses(configs: Iterable[Path | str], out: Path) -> list[BatchLens]:
    """A lens is named after its file, and after that file's folder too where files share a name."""
    found = (file for given in configs for file in _files(Path(given)))
    files = list(dict.fromkeys(file.parent.resolve() / file.name for file in found))
    if not 0 < len(files) <= MOST_LENSES:
        raise InputError(f"{len(files)} configurations were given; a batch takes from 1 to {MOST_LENSES}")
    uses = Counter(file.stem for file in files)
    named: dict[str, Path] = {}
    for file in files:
        name = _one_line(file.stem if uses[file.stem] == 1 else f"{file.parent.name}-{file.stem}")
        if named.setdefault(name, file) != file:
            raise InputError(f"{file}: has the same name as {named[name]}; rename one")
    stems = file_stems([STAMP, TABLE, REPORT, LOGS, *sorted(named)])
    return [BatchLens(name, file, out.resolve() / stems[name]) for name, file in named.items()]
