"""`refsdal compare`: finished runs side by side."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from refsdal.errors import InputError
from refsdal.files.atomic import write_bytes, write_text
from refsdal.runs.compilation import cache_compiled_code
from refsdal.runs.folder import FORMAT, STAMP, output_folder
from refsdal.runs.gate import on_one_scale
from refsdal.runs.store import STORE, load
from refsdal.workflows import comparison
from refsdal.workflows.comparison import Comparison
from refsdal.workflows.result import Result

MAX_RUNS = 10  # the colours that can be told apart
REPORT = "report.html"


def compare(
    folders: Sequence[Path | str], out: Path | str | None = None, overlay: bool = False
) -> Comparison:
    """Rank runs on the same data, or with `overlay` only set any runs side by side. `out` gets the page."""
    paths = [Path(folder) for folder in folders]
    if not 2 <= len({path.resolve() for path in paths}) == len(paths) <= MAX_RUNS:
        raise InputError(f"compare: give from 2 to {MAX_RUNS} run folders, each of them once")
    results = {path.as_posix(): load(path) for path in paths}
    if not overlay:
        _check_same_data(results)
        results = on_one_scale(results)
    cache_compiled_code()
    work = comparison.overlay if overlay else comparison.compare
    if out is None:
        return work(results)
    from refsdal.report.compare import comparison_report

    settings = {"runs": list(results), "overlay": overlay}
    with output_folder(Path(out), "compare", settings, [path / STORE for path in paths]) as folder:
        found = work(results)
        write_bytes(folder / "comparison.json", to_json(_summary(found), indent=1, inf_nan_mode="null"))
        write_text(folder / REPORT, comparison_report(found))
    return found


def _data_digest(folder: str) -> str:
    try:
        return json.loads((Path(folder) / STAMP).read_bytes())["data"]
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(
            f"{folder}: {STAMP} is missing or damaged, so its data are unknown; restore it, or add --overlay"
        ) from None


def _check_same_data(results: Mapping[str, Result]) -> None:
    """An evidence is the probability of the pixels that were fitted, so those too must be the same."""
    (first, reference), *others = results.items()
    alone = "or add --overlay for the posteriors alone"
    for name, result in others:
        if _data_digest(name) != _data_digest(first):
            raise InputError(
                f"{name}: has other data than {first}, so their evidences cannot be ranked; "
                f"fit the same data, {alone}"
            )
        for (label, image), same in zip(result.images.items(), reference.images.values(), strict=False):
            if not np.array_equal(image.data[image.fitted], same.data[same.fitted]):
                raise InputError(
                    f"{name}: fits other pixels of '{label}' than {first}, so their evidences cannot be "
                    f"ranked; give both the same radius and lens.position, {alone}"
                )


def _summary(found: Comparison) -> dict[str, Any]:
    runs = []
    for name, result in found.results.items():
        evidence = result.log_evidence and comparison.Value(*result.log_evidence)
        entry = {"folder": name, "converged": result.converged, "log_evidence": evidence}
        entry["log_bayes_factor"] = found.log_bayes.get(name)
        if name in found.differences:
            entry |= {
                key: part for key, part in vars(found.differences[name]).items() if key != "convergence"
            }
        runs.append(_named(entry))
    return {
        "format": FORMAT,
        "ranked": found.ranked,
        "reference": next(iter(found.differences), None),
        "runs": runs,
    }


def _named(value: Any) -> Any:
    if isinstance(value, comparison.Value):
        return value._asdict()
    return {key: _named(part) for key, part in value.items()} if isinstance(value, dict) else value
