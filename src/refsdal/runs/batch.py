"""Many fits on a Dask cluster, and the folder that holds them."""

import dataclasses
import os
import time
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

from refsdal.errors import InputError
from refsdal.files.atomic import write_text
from refsdal.progress import console, progress_bar
from refsdal.runs.batch_lenses import LOGS, TABLE, BatchLens, find_lenses
from refsdal.runs.folder import REPORT, SUMMARY, output_folder

_SECONDS_BETWEEN_SUMMARIES = 60


def run_batch(
    configs: Iterable[Path | str] | Path | str,
    out: Path | str,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    slurm: bool = False,
) -> list[BatchLens]:
    """What `refsdal batch` does. A lens that fails raises nothing: see each `status` and `cause`.

    Local workers import the main module, so a script must call this under `if __name__ == "__main__":`.
    """
    _check_cluster(workers, scheduler, slurm)
    found = find_lenses([configs] if isinstance(configs, Path | str) else configs, Path(out))
    lenses = {lens.name: lens for lens in found}
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # else one process takes a whole GPU
    with output_folder(Path(out), "batch", {}) as folder:
        (folder / LOGS).mkdir(exist_ok=True)
        written = time.monotonic()
        try:
            for lens in _outcomes(found, workers, scheduler, slurm):
                lenses[lens.name] = lens
                if time.monotonic() - written > _SECONDS_BETWEEN_SUMMARIES:
                    _summarise(list(lenses.values()), folder)
                    written = time.monotonic()
        finally:
            if any(lens.status != "unfinished" for lens in lenses.values()):
                _summarise(list(lenses.values()), folder)
    return list(lenses.values())


def _check_cluster(workers: int | None, scheduler: str | None, slurm: bool) -> None:
    if not all(map(find_spec, ["distributed", "dask_jobqueue", "cryptography"])):
        raise InputError("a batch needs Dask; install it with: pip install 'refsdal[batch]'")
    if scheduler is not None and (slurm or workers is not None or not scheduler):
        raise InputError("--scheduler: give an address, without --workers or --slurm: it has its own workers")
    if workers is not None and workers < 1:
        raise InputError(f"--workers: is {workers}; give 1 or more")
    if slurm and workers is None:
        raise InputError("--slurm: give the number of jobs as --workers")


def _outcomes(
    lenses: list[BatchLens], workers: int | None, scheduler: str | None, slurm: bool
) -> Iterator[BatchLens]:
    """First the lenses that need no worker, then the others as they end."""
    waiting = []
    for lens in map(_first_look, lenses):
        if lens.status == "unfinished":
            waiting.append(lens)
        else:
            yield lens
    console.print(f"Lenses to fit: {len(waiting)} of {len(lenses)}")
    if not waiting:
        return
    from refsdal.runs import batch_cluster, batch_tasks

    if scheduler:
        cluster = batch_cluster.scheduler_workers(scheduler)
    elif slurm and workers:
        from refsdal.runs.batch_slurm import slurm_workers

        cluster = slurm_workers(min(workers, len(waiting)), waiting[0].log.parent)
    else:
        cluster = batch_cluster.local_workers(len(waiting), workers)
    with cluster as held, progress_bar("Fitting", len(waiting)) as update:
        if not held.client.nthreads():
            console.print("Waiting for workers")
        for count, lens in enumerate(batch_tasks.fit_lenses(waiting, held), 1):
            console.print(f"{lens.name}: {lens.status} ({count} of {len(waiting)})")
            update(completed=count)
            yield lens


def _first_look(lens: BatchLens) -> BatchLens:
    """Settle a lens whose configuration is faulty, or whose fit of these very inputs is complete."""
    from refsdal.runs.config import read_config
    from refsdal.runs.fit import JOURNAL, run_folder

    try:
        config = dataclasses.replace(read_config(lens.config), other={})
        config.input_files()
        written = all((lens.folder / name).exists() for name in (SUMMARY, REPORT))
        if written and not any(lens.folder.rglob(JOURNAL)):
            with run_folder(config, lens.folder):
                return lens.finished()
    except InputError as error:
        console.print(f"{lens.name}: {error}")
        return lens.stopped_by(error)
    except Exception:
        pass  # Its worker meets the same fault, and logs it.
    return lens


def _summarise(lenses: list[BatchLens], folder: Path) -> None:
    from refsdal.report.batch import batch_report
    from refsdal.report.batch_table import table_text

    write_text(folder / TABLE, table_text(lenses))
    write_text(folder / REPORT, batch_report(lenses, folder.resolve().name))
