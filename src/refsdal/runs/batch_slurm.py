"""A batch's workers in SLURM jobs."""

import logging
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask
from distributed import Client, Status

from refsdal.errors import InputError
from refsdal.runs.batch_cluster import FIT_BYTES, NO_DASHBOARD, SETTINGS, Workers

# Once imported, dask-jobqueue would answer Ctrl-C by exiting with status 0.
_on_interrupt = signal.getsignal(signal.SIGINT)
from dask_jobqueue.slurm import SLURMCluster, SLURMJob  # noqa: E402

signal.signal(signal.SIGINT, _on_interrupt)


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
        dask.config.set(SETTINGS),
        SLURMCluster(
            job_cls=_Job,  # type: ignore[arg-type]
            cores=site["cores"] or 4,
            memory=site["memory"] or 2 * FIT_BYTES,
            processes=1,
            worker_extra_args=[*site["worker-extra-args"], *options],
            log_directory=site["log-directory"] or str(logs),
            security=True,
            shared_temp_directory=site["shared-temp-directory"] or str(logs),
            scheduler_options=NO_DASHBOARD | site["scheduler-options"],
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
