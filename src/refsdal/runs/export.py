"""`refsdal export`: a finished fit in another code's format."""

from pathlib import Path
from typing import NamedTuple

from refsdal.errors import InputError
from refsdal.files.atomic import write_bytes
from refsdal.runs.config_values import naming
from refsdal.runs.coolest_writer import CoolestWriter
from refsdal.runs.gate import blind_of, true_result
from refsdal.runs.hierarc import hierarc_keywords
from refsdal.runs.measurements import read_dispersions
from refsdal.runs.store import load
from refsdal.runs.summary import json_text
from refsdal.workflows.hubble.from_fit import lens_of_fit


class Export(NamedTuple):
    """The JSON file, what it leaves out, and why its numbers cannot be trusted."""

    path: Path
    notes: tuple[str, ...]
    problems: tuple[str, ...]


def export(run: Path | str, format: str, out: Path | str) -> Export:
    """`format` is "coolest" or "hierarc". `out` is a .json file, or a folder for FORMAT.json."""
    if format not in ("coolest", "hierarc"):
        raise InputError(f'format: is {format!r}; give "coolest" or "hierarc"')
    run, out = Path(run), Path(out)
    path = out if out.suffix.lower() == ".json" else out / f"{format}.json"
    result, blind, name = load(run), blind_of(run).blind, run.resolve().name
    with naming(str(run)):
        if format == "coolest":
            writer = CoolestWriter(result, path.stem, blind)
            table, files, notes, problems = writer.table(), writer.files, writer.notes, result.problems
        elif blind:
            raise InputError(
                "is blind, and hierArc needs the true distances; use `refsdal h0`, or unblind it"
            )
        else:
            lens = lens_of_fit(true_result(run), read_dispersions(run))
            table, files, problems = hierarc_keywords(lens, name), {}, lens.problems
            notes = ["The run's prior on lambda_int is divided out; hierArc has its own."] * bool(
                lens.lambda_int
            )
    files[path.name] = json_text(table).encode()
    for file, contents in files.items():
        if (target := path.with_name(file)).exists() and target.read_bytes() != contents:
            raise InputError(f"{target}: exists with other contents; delete it, or choose another --out")
    path.parent.mkdir(parents=True, exist_ok=True)
    for file, contents in files.items():
        write_bytes(path.with_name(file), contents)
    return Export(path, tuple(notes), problems)
