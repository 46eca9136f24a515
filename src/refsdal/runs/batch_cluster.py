"""The workers of a batch: on this machine, or of an existing scheduler."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from refsdal.errors import InputError

FIT_BYTES = 4 * 2**30
# Dask always runs an HTTP server beside a scheduler. It gets no routes, and stays on the loopback address.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
SETTINGS = {
    "distributed.admin.system-monitor.interval": "10s",  # Watching an idle cluster takes time from the fits.
    "distributed.admin.tick.interval": "500ms",
    "distributed.scheduler.allowed-failures": 0,  # The batch counts a lens's attempts itself.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.multiprocessing-method": "spawn",  # Forked, JAX can hang.
    "distributed.worker.profile.enabled": False,
}


@dataclass(frozen=True)
class Workers:
    """`cores` is each worker's share by its name, if the batch decides that. `renew` replaces the lost."""

    client: Client
    cores: dict[int, list[int]] = field(default_factory=dict)
    renew: Callable[[], object] = lambda: None


def core_shares(cores: list[int], workers: int) -> dict[int, list[int]]:
    """Runs of neighbouring cores, as equal as can be. Workers share a core only if there are too few."""
    edges = [index * len(cores) // workers for index in range(workers + 1)]
    return {index: cores[edges[index] : max(edges[index + 1], edges[index] + 1)] for index in range(workers)}


@contextmanager
def local_workers(lenses: int, workers: int | None) -> Iterator[Workers]:
    """By default one for each core, as far as the memory goes."""
    count = min(lenses, workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // FIT_BYTES)))
    threads = max(1, CPU_COUNT // count)
    environment = {f"{library}_NUM_THREADS": threads for library in ("OMP", "MKL", "OPENBLAS")}
    cores = core_shares(sorted(os.sched_getaffinity(0)), count) if hasattr(os, "sched_getaffinity") else {}
    with (
        dask.config.set(SETTINGS | {"distributed.nanny.pre-spawn-environ": environment}),
        # On a busy machine a dead worker's restart can outlast the usual 15 s, and Dask then gives it up.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=0,  # Dask would pause a worker that holds much memory, and never resume it.
            host="127.0.0.1",
            security=True,  # TLS with a key made for this run keeps out the machine's other users.
            scheduler_kwargs=NO_DASHBOARD,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield Workers(client, cores, lambda: cluster.scale(count))


@contextmanager
def scheduler_workers(address: str) -> Iterator[Workers]:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"--scheduler {address}: {error}; give the address that `dask scheduler` prints"
        ) from None
    with client:
        yield Workers(client)
