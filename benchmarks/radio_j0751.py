"""A finished run of examples/j0751.toml, against the lens that made its mock.

Usage: python benchmarks/radio_j0751.py RUN_FOLDER
The four brightest images are located in a CLEAN image of all the baselines, and traced to the source plane.
"""

import sys
from pathlib import Path

import jax
import numpy as np

import refsdal as rd
from refsdal.imaging.pixels import peak_of
from refsdal.runs.config import read_config
from refsdal.workflows.draws import mass_draws

B, Q, SLOPE = 0.402005, 0.796415, 2.008730  # Devon Powell's parameters, in his convention
THETA_E = (B * (2 - SLOPE / 2) * Q ** (SLOPE / 2 - 1) / (3 - SLOPE)) ** (1 / (SLOPE - 1))
APART = 0.25  # arcsec, between images


def brightest_images():
    (data,) = read_config(Path(__file__).parents[1] / "examples/j0751.toml").load_data().values()
    reduction = rd.Visibilities.read(data.paths).reduce()
    (x, y), light, found = reduction.grid.coordinates(), reduction.clean.copy(), []
    for _ in range(4):
        found.append(np.array([x[0, 0], y[0, 0]]) + reduction.grid.pixel_scale * np.array(peak_of(light)))
        light[np.hypot(x - found[-1][0], y - found[-1][1]) < APART] = 0
    return np.array(found)


def report(lens, origin, theta_e):
    rays = np.column_stack(jax.jit(type(lens).trace)(lens, *(brightest_images() - origin).T))
    print(f"theta_e = {theta_e:.5f}, {theta_e / THETA_E - 1:+.2%} from the truth of {THETA_E:.5f}")
    print("mas from the images' mean:", 1000 * np.linalg.norm(rays - rays.mean(axis=0), axis=1).round(5))


if __name__ == "__main__":
    result = rd.load(sys.argv[1])
    median = jax.tree.map(np.median, mass_draws(result, 200))
    report(median.tracer(), result.model.lens.position.xy, result.parameters["lens.mass.theta_e"].median)
