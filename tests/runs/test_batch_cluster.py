"""Batches on real clusters on the loopback address, around a fit that is replaced by a quick stand-in."""

import csv
import json
import os
import signal
import socket
import sys

import dask
import psutil
import pytest
from distributed import LocalCluster

import refsdal as rd
from refsdal.runs import batch_slurm  # noqa: F401  # It brings Dask's SLURM settings.
from refsdal.runs.batch_cluster import core_shares, local_workers

CONFIG = """
lens.z = 0.3
source.z = 1.5
quasar.images = { A = [1, 2], B = [9, 4] }
delays."A-B" = [10, 1]
"""
STAND_IN = """
import json, os, sys, time, types

def fit_config(path, out):
    with path.with_suffix(".starts").open("a") as starts:
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        print(json.dumps({"time": time.time(), "cores": cores}), file=starts)
    time.sleep(0.2)
    first = len(path.with_suffix(".starts").read_text().splitlines()) == 1
    if path.stem == "fatal" or (path.stem == "unlucky" and first):
        os._exit(1)
    if path.stem == "buggy":
        raise ZeroDivisionError("first line\\nsecond line")
    if path.stem == "full":
        raise OSError(28, "No space left on device")
    problems = ["R-hat is 1.2."] if path.stem == "slow" else []
    summary = dict(converged=not problems, problems=problems, reduced_chi2=None, log_evidence=None)
    summary |= dict(parameters={"h0": dict(median=70, lower=68, upper=73)}, units={"h0": "km/s/Mpc"})
    out.mkdir(exist_ok=True)
    (out / "summary.json").write_text(json.dumps(summary))

sys.modules["refsdal.runs.fit"] = types.SimpleNamespace(fit_config=fit_config)
"""
# With no nanny to restart it, a worker's death ends its job, as a time limit would.
SBATCH = """#!/bin/sh
cp "$1" job.sh
bash job.sh >> jobs.log 2>&1 &
echo "Submitted batch job $!"
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stand_in.py").write_text(STAND_IN)

    def write(*names):
        for name in names:
            (tmp_path / f"{name}.toml").write_text(CONFIG)

    with dask.config.set({"distributed.worker.preload": [str(tmp_path / "stand_in.py")]}):
        yield write


@pytest.fixture
def command(refsdal):
    return lambda *arguments: refsdal("batch", *arguments, "--out", "out")


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """`sbatch` runs each job on this machine, and `scancel` has nothing to do once the scheduler closes."""

    def install(sbatch):
        for name, text in {"sbatch": sbatch, "scancel": "#!/bin/sh\n"}.items():
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    site = {
        "scheduler-options": {"host": "127.0.0.1"},
        "worker-extra-args": [
            "--host",
            "127.0.0.1",
            "--no-nanny",
            "--preload",
            str(tmp_path / "stand_in.py"),
        ],
        "queue": "lenses",
        "death-timeout": 20,
    }
    settings = {f"jobqueue.slurm.{key}": value for key, value in site.items()}
    with dask.config.set(settings | {"distributed.deploy.lost-worker-timeout": "0.1s"}):
        yield install


def starts(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.starts").read_text().splitlines()]


def test_each_failure_is_named_and_harms_no_other_lens(project, command, tmp_path):
    project("buggy", "fatal", "full", "good", "slow", "unlucky")
    (tmp_path / "corrupt.toml").write_bytes(b"\x00\xff\xfe")
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}):  # as if restarts were slow
        status, out, _ = command(".", "--workers", "2")
    with (tmp_path / "out/lenses.csv").open(encoding="utf-8-sig", newline="") as table:
        rows = {row["lens"]: row for row in csv.DictReader(table)}
    expected = {
        "buggy": ("failed", "ZeroDivisionError: first line (see logs/buggy.txt)"),
        "corrupt": ("bad input", "corrupt.toml: not UTF-8 text"),
        "fatal": ("failed", "its worker died 3 times"),
        "full": ("failed", "No space left on device"),
        "good": ("converged", ""),
        "slow": ("not converged", "R-hat is 1.2."),
        "unlucky": ("converged", ""),
    }
    assert status == 1 and list(rows) == list(expected)
    for name, (state, cause) in expected.items():
        assert rows[name]["status"] == state and cause in rows[name]["cause"] and cause in out
        assert rows[name]["h0 [km/s/Mpc]"] == ("70" if "converged" in state else "")
    counts = {path.stem: len(starts(tmp_path, path.stem)) for path in tmp_path.glob("*.starts")}
    # Dask calls a finished lens again if its answer dies with its worker; a real fit then only loads.
    assert counts["fatal"] == 3 and counts["unlucky"] >= 2 and set(counts) == set(expected) - {"corrupt"}
    assert "second line" in (tmp_path / "out/logs/buggy.txt").read_text()
    if hasattr(os, "sched_getaffinity"):  # also in the workers that replaced dead ones
        used = {tuple(start["cores"]) for name in counts for start in starts(tmp_path, name)}
        assert used <= set(map(tuple, core_shares(sorted(os.sched_getaffinity(0)), 2).values()))


def test_cores_are_shared_out():
    assert core_shares([0, 1, 2, 3, 8, 9, 10], 3) == {0: [0, 1], 1: [2, 3], 2: [8, 9, 10]}
    assert core_shares([4, 5], 4) == {0: [4], 1: [4], 2: [5], 3: [5]}


def test_local_workers_are_never_forked_and_listen_on_the_loopback_address_alone():
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": "fork"}),
        local_workers(1, None) as workers,
    ):
        assert "refsdal" in sys.modules
        assert not any(workers.client.run(eval, "'refsdal' in __import__('sys').modules").values())
        processes = [psutil.Process(), *map(psutil.Process, workers.client.run(os.getpid).values())]
        sockets = [one for process in processes for one in process.net_connections()]
        cluster = workers.client.cluster
        assert all(
            one.startswith("tls://") for one in (cluster.scheduler_address, *cluster.scheduler.workers)
        )
        assert not cluster.scheduler.http_application.applications
    assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_an_existing_scheduler_is_used_and_left_running(project, command, tmp_path):
    project("a", "b")
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=4, host="127.0.0.1", scheduler_kwargs=quiet) as cluster:
        assert command(".", "--scheduler", cluster.scheduler_address)[:2] == (0, "2 converged\n")
        assert len(cluster.scheduler.workers) == 1
    assert abs(starts(tmp_path, "a")[0]["time"] - starts(tmp_path, "b")[0]["time"]) >= 0.2


def test_an_absent_scheduler_is_bad_input(project, command):
    project("a")
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        unused.bind(("127.0.0.1", 0))
        status, _, err = command(".", "--scheduler", f"127.0.0.1:{unused.getsockname()[1]}")
    assert status == 2 and err.splitlines()[-1].startswith("error: --scheduler 127.0.0.1:")


def test_slurm_jobs_hold_one_worker_and_a_key_and_are_replaced(project, slurm, tmp_path):
    project("a", "unlucky")
    slurm(SBATCH)
    assert [lens.status for lens in rd.run_batch(".", "out", workers=1, slurm=True)] == ["converged"] * 2
    job = (tmp_path / "job.sh").read_text()
    assert "#SBATCH -p lenses" in job and "--cpus-per-task=4" in job and "--mem=8G" in job
    assert " tls://127.0.0.1:" in job and "--tls-key" in job and "--nworkers" not in job


def test_ctrl_c_still_interrupts_once_slurm_support_is_loaded():
    assert signal.getsignal(signal.SIGINT) in (signal.default_int_handler, signal.SIG_IGN)


def test_a_job_that_slurm_refuses_is_bad_input(project, slurm):
    project("a")
    slurm("#!/bin/sh\necho 'sbatch: error: invalid partition' >&2\nexit 1\n")
    with pytest.raises(rd.InputError, match=r"^--slurm: sbatch: error: invalid partition; correct"):
        rd.run_batch(".", "out", workers=2, slurm=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.toml", "b.toml"], "b.toml: No such file or directory"),
        (["empty"], "empty: holds no .toml file"),
        (["a.toml", "--workers", "0"], "--workers: is 0"),
        (["a.toml", "--slurm"], "--slurm: give the number of jobs"),
        (["a.toml", "--slurm", "--scheduler", "127.0.0.1:0"], "--scheduler: give an address, without"),
    ],
)
def test_bad_arguments_get_one_line_before_any_work(project, command, tmp_path, arguments, message):
    project("a")
    (tmp_path / "empty").mkdir()
    status, out, err = command(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1) and err.startswith(f"error: {message}")
    assert not (tmp_path / "out").exists()


def test_a_batch_of_nothing_but_bad_input_is_bad_input(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.toml").write_text("[delay]")
    status, out, _ = command("a.toml")
    assert status == 2 and "a: bad input: a.toml: delay: unknown key; did you mean 'delays'?" in out
