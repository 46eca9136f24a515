"""`refsdal unblind`: lift the blind of a fit or of a sample, and record when."""

import shutil
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import filelock

from refsdal.errors import InputError
from refsdal.files.atomic import write_text
from refsdal.runs.fit import write_report, write_summary
from refsdal.runs.folder import LOCK
from refsdal.runs.gate import RECORD, SEAL, SEALED, blind_of, true_result, unsealed
from refsdal.runs.h0 import SAMPLE, write_sample
from refsdal.runs.store import STORE, save
from refsdal.runs.summary import json_text
from refsdal.workflows.hubble.sample import SampleResult
from refsdal.workflows.result import Result


def unblind(folder: Path | str) -> Result | SampleResult:
    """Rewrite the folder with the true values. The record comes first and the seal goes last."""
    folder = Path(folder)
    if not (folder / SEAL).exists():
        if time := blind_of(folder).unblinded:
            raise InputError(f"{folder}: was unblinded at {time}; its files hold the true values")
        finished = (folder / STORE).exists() or (folder / SAMPLE).exists()
        state = f"is not blind, or has lost {SEAL}" if finished else "holds no finished run"
        raise InputError(f"{folder}: {state}; give the folder of a finished run with blind = true")
    with filelock.FileLock(folder / LOCK):
        result = _true_sample(folder) if (folder / SAMPLE).exists() else true_result(folder)
        if not (folder / RECORD).exists():
            time = datetime.now(UTC).isoformat(timespec="seconds")
            write_text(folder / RECORD, json_text({"time": time, "version": version("refsdal")}))
        if isinstance(result, SampleResult):
            write_sample(result, folder)
        else:
            save(result, folder)
            write_summary(result, folder)
            write_report(result, folder)
        shutil.rmtree(folder / SEALED)
    return result


def _true_sample(folder: Path) -> SampleResult:
    """A sample shows each lens's H0, so its runs must record their own unblinding first."""
    result = unsealed(folder, SampleResult)
    runs = [(folder / run).resolve() for run in result.runs.values()]
    if blind := [str(run) for run in runs if blind_of(run).blind]:
        raise InputError(f"{folder}: would reveal runs that are still blind; first unblind {' '.join(blind)}")
    return result
