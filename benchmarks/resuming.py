"""A fit is killed at ten random moments, and each time resumed and compared with an uninterrupted one.

    python benchmarks/resuming.py DIR [KILLS]

One moment is drawn in each tenth of the fit. They are measured in its CPU time, from when it takes its
folder, so that other work on the machine does not move them.
"""

import json
import math
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import xarray
from batch import REFSDAL, mock_config


def run(config, out, kill_after=math.inf):
    """The exit status, and the CPU seconds up to the kill or the finished report."""
    with psutil.Popen([*REFSDAL, "fit", config, "--out", out], stdout=subprocess.DEVNULL) as fit:
        began, used = None, 0.0
        while fit.poll() is None and not (out / "report.html").exists():
            if (out / "run.json").exists():
                now = sum(fit.cpu_times()[:2])
                began = now if began is None else began
                if (used := now - began) >= kill_after:
                    fit.kill()
                    break
            time.sleep(0.01)
        return fit.wait(), used


def same_numbers(first, second):
    """Every draw, bit for bit, and the whole summary but for its timings."""
    draws, summaries = [], []
    for folder in (first, second):
        draws.append(xarray.load_dataset(folder / "posterior.nc", group="posterior"))
        summaries.append(summary := json.loads((folder / "summary.json").read_bytes()))
        summary["sampler"] = {key: value for key, value in summary["sampler"].items() if "seconds" not in key}
    return draws[0].identical(draws[1]) and summaries[0] == summaries[1]


def main(folder, kills):
    folder.mkdir(parents=True)
    (config := folder / "mock.toml").write_text(mock_config(0))
    run(config, folder / "first")  # fills the cache of compiled code
    status, seconds = run(config, folder / "whole")
    agreed = [same_numbers(folder / "first", folder / "whole")]
    print(f"uninterrupted: exit status {status}, {seconds:.1f} CPU seconds, repeatable: {agreed[0]}")
    for index, moment in enumerate((np.arange(kills) + np.random.default_rng(0).random(kills)) / kills):
        out = folder / f"killed{index}"
        killed = run(config, out, moment * seconds)[0] < 0
        steps, stored = len(list(out.glob("journal/step-*"))), (out / "result.npz").exists()
        agreed.append(run(config, out)[0] == status and same_numbers(folder / "whole", out))
        print(f"at {moment:.0%}: {killed=}, {steps=}, {stored=}, same numbers: {agreed[-1]}", flush=True)
    return all(agreed)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 10))
