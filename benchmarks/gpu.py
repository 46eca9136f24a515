"""Three jobs by the clock, after compilation, on whatever device JAX finds.

    python benchmarks/gpu.py [fit] [evidence] [radio]

Each also prints its result. With JAX_PLATFORMS=cpu it gives the figures to compare with.
"""

import sys
import time
from pathlib import Path

import evidence
import jax
import numpy as np
import radio_scenes
import scene

import refsdal as rd
from refsdal.inference.iterative import BATCH
from refsdal.progress import console


def clocked(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def fit():
    config = rd.read_config(Path(__file__).parents[1] / "examples" / "rxj1131.toml")
    data = config.load_data()
    for label in ("compiling", "compiled"):
        result, seconds = clocked(lambda: rd.fit(config.model, data))
        found = {name: result.parameters[name] for name in ("theta_e_total", "lens.mass.slope", "ddt_model")}
        ess, sampler = min(each.ess for each in result.parameters.values()), result.sampler
        print(
            f"RXJ1131, {label}: {seconds:.1f} s, of which {sampler['seconds_sampling']:.1f} s sampling;"
            f" converged {result.converged}, least ESS {ess:.0f}, {sampler['gradients']:.0f} gradients;",
            ", ".join(f"{name} {each.median:.5g} +- {each.sigma:.2g}" for name, each in found.items()),
        )


def exact_evidence():
    density = rd.Density(evidence.set_up(evidence.arcs_of(scene.quad()), 79))
    slopes = np.linspace(*evidence.SLOPES, 4)
    values, times = np.transpose(
        [clocked(lambda s=s: density.log_likelihood({"lens.mass.slope": s})) for s in slopes]
    )
    print(
        f"evidence of {len(density.mode)} unknowns: {1e3 * np.median(times):.0f} ms; ln E {values.round(2)}"
    )


def radio():
    (_, posterior, peak), to_mode = clocked(lambda: radio_scenes.mode(radio_scenes.like_the_paper(45_000)[1]))
    posterior, to_determinant = clocked(lambda: radio_scenes.ready(posterior, peak))
    points = radio_scenes.typical_points(peak, BATCH)
    seconds = min(clocked(lambda: posterior.log_evidence(points))[1] for _ in range(2)) / BATCH
    (value,) = posterior.log_evidence(peak.center[None])
    print(
        f"45,000 vertices: {seconds:.3f} s an evaluation, after {to_mode:.0f} s to the mode and"
        f" {to_determinant:.0f} s for the determinant; ln E {value:.1f}"
    )


JOBS = {"fit": fit, "evidence": exact_evidence, "radio": radio}

if __name__ == "__main__":
    console.quiet = True
    print(jax.devices()[0].device_kind, "with JAX", jax.__version__)
    for job in sys.argv[1:] or JOBS:
        JOBS[job]()
