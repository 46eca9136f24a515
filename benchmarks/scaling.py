"""How one gradient and one exact evidence grow with ten times the pixels, source elements and galaxies.

    python benchmarks/scaling.py

Each case runs in a fresh process, on an image of a plain ring.
"""

import multiprocessing
import resource

import numpy as np
import scene
from timing import seconds, timed

import refsdal as rd
from refsdal.workflows.assembly import assemble
from refsdal.workflows.completion import complete
from refsdal.workflows.first_fit import starting_pilot
from refsdal.workflows.pilot import along_rays

RADIUS = 2.4  # arcsec
CASES = [(40, 24, 1), (128, 24, 1), (40, 76, 1), (40, 24, 10)]  # pixels to the radius, nodes across, galaxies


def measure(half: int, size: int, galaxies: int) -> str:
    scale, offsets = RADIUS / half, np.indices((2 * half + 1,) * 2) - half
    ring = np.exp(-(((np.hypot(*offsets) * scale - 1.2) / 0.2) ** 2))
    noise = np.random.default_rng(0).normal(0, scene.NOISE, ring.shape)
    image = rd.Image.from_arrays(ring + noise, psf=scene.psf(), pixel_scale=scale, noise=scene.NOISE)
    mass, places = rd.SIE(theta_e=rd.Uniform(0.0, 0.1)), 4 * np.exp(1j * np.arange(galaxies))
    model = rd.Model(
        rd.Galaxy(position=rd.Position(), mass=rd.PowerLaw(theta_e=rd.Uniform(1.1, 1.3)), light=()),
        rd.Galaxy(light=rd.Pixels(size)),
        {
            f"g{n}": rd.Galaxy(position=rd.Position(at.real, at.imag), mass=mass)
            for n, at in enumerate(places)
        },
        {"image": rd.Band(radius=RADIUS - scale / 2, oversample=1, kernel_size=21)},
    )
    problem = complete(model, {"image": image})
    pilot = starting_pilot(problem, assemble(problem))
    pilot = pilot.regridded("image", "source", size, along_rays(pilot, "image", ring)).freeing("")
    density = rd.Density(pilot)
    _, compiling = timed(lambda: density.gradient(density.mode))
    gradient = seconds(density.gradient, [density.mode] * 20)
    density.log_likelihood({})
    _, evidence = timed(lambda: density.log_likelihood({}))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # GB, on Linux
    cells = (
        ring.size,
        size**2,
        galaxies,
        f"{compiling:.1f} s",
        f"{1e3 * gradient:.2f} ms",
        f"{evidence:.2f} s",
    )
    return f"| {' | '.join(map(str, cells))} | {peak:.2f} GB |"


if __name__ == "__main__":
    print(
        "| pixels | source nodes | further galaxies | compiling a gradient | gradient | evidence | memory |"
    )
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for case in CASES:
            print(pool.apply(measure, case), flush=True)
