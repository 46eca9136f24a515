"""One independent sample of RXJ1131's slope, beside one evidence evaluation of PyAutoLens.

    python benchmarks/pixelated_posterior.py

It needs autolens, numba and the data of examples/rxj1131.toml. Both codes get the same pixels, the same PSF,
one ray per pixel, a source of 60 x 60 and the same cores. Each code's set-up is timed apart. Refsdal also
samples the PSF and the galaxies' light, which PyAutoLens is spared.
"""

import time
from dataclasses import replace
from pathlib import Path

import autolens as al
import numpy as np

import refsdal as rd
from refsdal.inference.diagnostics import estimates
from refsdal.workflows.fit import find_modes
from refsdal.workflows.journal import Journal
from refsdal.workflows.pilot import Pilot
from refsdal.workflows.sampling import Chains

SIDE, KERNEL, DRAWS = 60, 21, 60
RING = (1.0, 2.7)  # arcsec


def time_refsdal() -> tuple[Pilot, float]:
    config, began = (
        rd.read_config(Path(__file__).parents[1] / "examples" / "rxj1131.toml"),
        time.perf_counter(),
    )
    settings = replace(config.settings, variants={"source.light.size": [SIDE]})
    (mode,) = find_modes(config.model, config.load_data(), settings, Journal())
    chains = Chains(mode.descent, 4, [0], Journal(), None)
    chains.advance(20)
    ready = time.perf_counter()
    chains.advance(DRAWS)
    seconds = time.perf_counter() - ready
    ess = estimates({"slope": chains.draws["lens.mass.slope"][:, -DRAWS:]})["slope"].ess
    print(
        f"refsdal: set-up and warm-up {ready - began:.0f} s;"
        f" {4 * DRAWS} draws in {seconds:.1f} s, ESS {ess:.0f}"
    )
    return mode.descent.end, seconds / ess


def time_autolens(pilot: Pilot) -> float:
    """Its fastest call, given a small PSF and only the ring's pixels. Its rows run from north to south."""
    image, parts = pilot.problem.frames["acs"].image, pilot.views["acs"]["parts"]
    scale, middle, began = image.grid.scale, len(image.psf.values) // 2, time.perf_counter()
    kept = slice(middle - KERNEL // 2, middle + KERNEL // 2 + 1)

    def array(values: np.ndarray) -> al.Array2D:
        return al.Array2D.no_mask(values[::-1].astype(float), pixel_scales=scale)

    arcs, noise = (
        parts["arcs"] + pilot.residual("acs"),
        np.sqrt(pilot.noise("acs") ** 2 + pilot.excess["acs"]),
    )
    psf = al.Convolver(kernel=array(image.psf.values[kept, kept]), normalize=True)
    mask = al.Mask2D.circular_annular(arcs.shape, *RING, pixel_scales=scale)
    dataset = al.Imaging(array(arcs), array(noise), psf).apply_mask(mask)
    dataset = dataset.apply_over_sampling(over_sample_size_lp=1, over_sample_size_pixelization=1)
    dataset = dataset.apply_sparse_operator_cpu()
    source = al.Pixelization(al.mesh.RectangularUniform((SIDE, SIDE)), al.reg.Constant(3.0))

    def evidence(slope: float) -> float:
        mass = al.mp.PowerLaw(ell_comps=(0.10, 0.07), einstein_radius=1.64, slope=slope)
        satellite = al.mp.IsothermalSph(centre=(0.54, -0.09), einstein_radius=0.2)
        lens = al.Galaxy(0.295, mass=mass, satellite=satellite, shear=al.mp.ExternalShear(-0.097, -0.01))
        tracer = al.Tracer([lens, al.Galaxy(0.654, pixelization=source)])
        settings = al.Settings(use_positive_only_solver=False)
        return float(al.FitImaging(dataset, tracer, settings=settings, xp=np).figure_of_merit)

    evidence(2.0)
    times = [time.perf_counter()]
    for slope in np.linspace(1.98, 2.02, 7):
        assert np.isfinite(evidence(slope))
        times.append(time.perf_counter())
    print(f"PyAutoLens {al.__version__}: set-up {times[0] - began:.0f} s")
    return float(np.median(np.diff(times)))


if __name__ == "__main__":
    pilot, ours = time_refsdal()
    theirs = time_autolens(pilot)
    print(
        f"one independent sample {ours:.3f} s; one evidence {theirs:.3f} s;"
        f" ratio {ours / theirs:.3f} (target 0.333)"
    )
