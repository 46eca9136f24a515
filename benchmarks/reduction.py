"""Time and memory of reducing a simulated global VLBI track, beside the bare NUFFT of the same arrays.

Usage: python benchmarks/reduction.py [SAMPLES]. The default, 2.5e8, needs 3 GB of scratch space.
Times are CPU seconds. The reduction runs in a process of its own, whose peak memory is reported.
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import finufft
import numpy as np
from timing import row

import refsdal as rd
from refsdal.radio import transform

GRID = rd.RadioGrid(1024, 1.1e-3, -0.4, 0.1)
OPTIONS = {"size": GRID.size, "pixel_scale": GRID.pixel_scale, "center": {"east": 0.4, "north": 0.1}}


def arcs() -> np.ndarray:
    x, y = GRID.coordinates()
    z = x - GRID.x0 + 1j * (y - GRID.y0)
    source = z - 0.4 * np.exp(1j * np.angle(z)) + 0.08 * z.conj()
    sky = np.exp(-(np.abs(source - 0.015 - 0.03j) ** 2) / 2 / 0.003**2)
    return 0.35 * sky / sky.sum()


def simulate(path: Path, samples: float) -> None:
    plan = rd.Observation(windows=8, channels=32)
    per_plan = sum(block.weight.size for block in plan.blocks())
    rd.simulate_visibilities(path, arcs(), GRID, replace(plan, integration=60 * per_plan / samples), 2e-5)


def reduce(path: Path) -> dict[str, float]:
    read, start = rd.Visibilities.read, time.process_time()
    reduction = read(path, **OPTIONS).reduce(path.parent)
    middle = time.process_time()
    read(path, **OPTIONS).reduce(path.parent)
    end = time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "samples": reduction.totals.count,
        "seconds": middle - start,
        "cached_seconds": end - middle,
        "peak_gb": peak / 1e9,
        "reduced_chi2_of_truth": reduction.chi2(arcs()) / (2 * reduction.totals.count),
    }


def bare_seconds(path: Path) -> float:
    """Only finufft's calls, on arrays that are ready: weighted, centred, and with the hands summed."""
    sides, seconds = (GRID.size, 2 * GRID.size), 0.0
    plans = [finufft.Plan(1, (side, side), eps=transform.EXACT) for side in sides]
    for v, u, *strengths in transform.batches(rd.Visibilities.read(path).selections[0].blocks(), GRID):
        start = time.process_time()
        for plan, strength in zip(plans, strengths, strict=True):
            plan.setpts(v, u)
            plan.execute(strength)
        seconds += time.process_time() - start
    return seconds


def run(samples: float = 2.5e8) -> dict[str, float]:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        path = Path(folder) / "track.uvfits"
        pool.apply(simulate, (path, samples))
        result = pool.apply(reduce, (path,))
        bare = pool.apply(bare_seconds, (path,))
    return result | {"bare_nufft_seconds": bare, "ratio": bare / result["seconds"]}


def rows() -> list[dict]:
    found = run()
    agreement = (
        f"the true sky has a reduced chi2 of {found['reduced_chi2_of_truth']:.4f}; {found['peak_gb']:.1f} GB"
    )
    work = f"reducing {found['samples'] / 1e6:.0f} million visibilities from a file"
    return [row(work, 0.5, found["seconds"], "finufft alone", found["bare_nufft_seconds"], agreement)]


if __name__ == "__main__":
    print(json.dumps(run(*map(float, sys.argv[1:])), indent=2))
