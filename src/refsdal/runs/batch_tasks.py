"""Lenses handed to workers one at a time, and handed out again when a worker dies."""

import itertools
import os
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import redirect_stderr, suppress
from typing import TextIO

import dask
from distributed import Future, KilledWorker, get_worker

from refsdal.errors import InputError
from refsdal.progress import console
from refsdal.runs.batch_cluster import Workers
from refsdal.runs.batch_lenses import BatchLens

ATTEMPTS = 3
_ONE_FIT = threading.Lock()  # Another scheduler's workers may have several threads.
_FITS_BETWEEN_CLEARINGS = 10
_fit_numbers = itertools.count(1)


def _log_of(lens: BatchLens) -> TextIO:
    return lens.log.open("a", buffering=1, encoding="utf-8", errors="replace")


def fit_lens(lens: BatchLens, cores: Mapping[int, list[int]]) -> BatchLens:
    """Runs on a worker. The cores are chosen before JAX starts its threads, which inherit them."""
    if cores:
        os.sched_setaffinity(0, cores[get_worker().name])
    with (
        _ONE_FIT,
        _log_of(lens) as log,
        redirect_stderr(log),
        dask.config.set(scheduler=dask.get),  # else xarray writes its files under a lock on the scheduler
    ):
        print(f"Fitting {lens.config} in process {os.getpid()} of {get_worker().address}", file=log)
        try:
            from refsdal.runs.fit import fit_config

            if next(_fit_numbers) % _FITS_BETWEEN_CLEARINGS == 0:
                import jax

                jax.clear_caches()  # else a worker holds the code of every shape that it has met
            fit_config(lens.config, lens.folder)
        except Exception as error:
            traceback.print_exc()
            return lens.stopped_by(error)
    return lens.finished()


def fit_lenses(lenses: Iterable[BatchLens], workers: Workers) -> Iterator[BatchLens]:
    """Each lens as it ends.

    Dask blames a worker's death on every task that waits there. So no more lenses are submitted than there
    are workers, and a death counts against one lens alone.
    """
    waiting, client = deque(lenses), workers.client
    running: dict[Future, BatchLens] = {}
    deaths: Counter[str] = Counter()
    while waiting or running:
        workers.renew()
        places = max(1, len(client.nthreads()))
        while waiting and len(running) < places:
            lens = waiting.popleft()
            running[client.submit(fit_lens, lens, workers.cores, pure=False)] = lens
        time.sleep(0.2)  # A lens may end, or a worker join.
        for future in [future for future in running if future.done()]:
            lens = running.pop(future)
            if future.cancelled():
                raise InputError("the scheduler has gone; run the same command, which resumes")
            try:
                yield future.result()
            except KilledWorker as error:
                deaths[lens.name] += error.allowed_failures + 1
                if deaths[lens.name] < ATTEMPTS:
                    console.print(f"{lens.name}: its worker died, so it will resume on another")
                    waiting.append(lens)
                    continue
                yield lens.failed(
                    f"its worker died {deaths[lens.name]} times, perhaps out of memory; "
                    "run again with fewer --workers, or fit it alone to see why"
                )
            except Exception as error:  # of Dask, or of the worker's own log
                with suppress(OSError), _log_of(lens) as log:
                    traceback.print_exc(file=log)
                yield lens.stopped_by(error)
