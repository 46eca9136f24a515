"""The workers of a batch: on this machine, of an existing scheduler, or in SLURM jobs."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import dask
from dask.system import CPU_COUNT
from dask_jobqueue import SLURMCluster
from dask_jobqueue.slurm import SLURMJob
from distributed import Client, LocalCluster, Status
from distributed.system import MEMORY_LIMIT

from refsdal.errors import InputError

FIT_BYTES = 4 * 2**30
# Dask always runs an HTTP server beside a scheduler. It gets no routes, and stays on the loopback address.
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_SETTINGS = {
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
    """`cores` is each worker's share by its name, if the batch decides that. `renew` replaces ended jobs."""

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
        dask.config.set(_SETTINGS | {"distributed.nanny.pre-spawn-environ": environment}),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=0,  # Dask would pause a worker that holds much memory, and never resume it.
            host="127.0.0.1",
            scheduler_kwargs=_NO_DASHBOARD,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield Workers(client, cores)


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


class _Job(SLURMJob):
    async def close(self) -> None:
        """dask-jobqueue leaves the status as it was, and then a cluster with a refused job cannot close."""
        await super().close()
        self.status = Status.closed


@contextmanager
def slurm_workers(jobs: int, logs: Path) -> Iterator[Workers]:
    """One worker to a job, and a new job for each that ends. The rest is Dask's `jobqueue.slurm` settings.

    This scheduler must listen on the network, so it accepts only holders of a key made for this run.
    """
    if not shutil.which("sbatch"):
        raise InputError("--slurm: there is no sbatch here; run the batch where SLURM jobs are submitted")
    site = dask.config.get("jobqueue.slurm")
    options = [
        "--nthreads",
        "1",
        "--memory-limit",
        "0",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    with (
        dask.config.set(_SETTINGS),
        SLURMCluster(
            job_cls=_Job,
            cores=site["cores"] or 4,
            memory=site["memory"] or 2 * FIT_BYTES,
            processes=1,
            worker_extra_args=[*site["worker-extra-args"], *options],
            log_directory=site["log-directory"] or str(logs),
            security=True,
            shared_temp_directory=site["shared-temp-directory"] or str(logs),
            scheduler_options=_NO_DASHBOARD | site["scheduler-options"],
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        try:
            cluster.sync(_submit, cluster, jobs)
        except RuntimeError as error:
            refusal = " ".join(str(error).rpartition("stderr:")[2].split())
            raise InputError(f"--slurm: {refusal}; correct jobqueue.slurm in Dask's settings") from None
        yield Workers(client, renew=lambda: cluster.scale(jobs))


async def _submit(cluster: SLURMCluster, jobs: int) -> None:
    """`scale` alone would only log that sbatch refused a job."""
    cluster.scale(jobs)
    await cluster
