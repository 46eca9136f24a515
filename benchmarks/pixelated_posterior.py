"""One independent sample of RXJ1131's slope, beside PyAutoLens and Herculens.

It needs the data of examples/rxj1131.toml. All codes get one ray per pixel and a source of 60 x 60. Refsdal
also samples the PSF and the galaxies' light, while the peers are given the arcs alone and a PSF of 21 x 21.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from parametric import sample_seconds
from peers import gradient_seconds, herculens_likelihood, peer_mass
from peers_autolens import autolens_data, autolens_fit
from scipy import linalg
from timing import emcee_steps, row, timed

import refsdal as rd
from refsdal.model.term import SCALARS
from refsdal.workflows.fit import find_modes
from refsdal.workflows.journal import Journal
from refsdal.workflows.pilot import Descent, Pilot

SIZE, KERNEL, DRAWS = 60, 21, 60
MASS = r"\.(mass|shear)\."


def time_peers(pilot: Pilot) -> tuple[float, float]:
    """One evidence of PyAutoLens, and one gradient of Herculens."""
    image, model = pilot.problem.frames["acs"].image, pilot.posterior.model_at(pilot.x)
    middle = len(image.psf.values) // 2
    kept = slice(middle - KERNEL // 2, middle + KERNEL // 2 + 1)
    arcs, psf = pilot.views["acs"]["parts"]["arcs"] + pilot.residual("acs"), image.psf.values[kept, kept]
    noise = np.sqrt(pilot.noise("acs") ** 2 + pilot.excess["acs"])
    data = autolens_data(arcs, noise, psf, image.grid.scale)
    slopes = float(model.lens.mass.slope) + np.linspace(-0.01, 0.01, 4)
    times = [timed(lambda s=s: autolens_fit(data, model, s, SIZE, 3.0).figure_of_merit)[1] for s in slopes]
    build = partial(herculens_likelihood, arcs, image.usable / noise, psf / psf.sum(), image.grid.scale, SIZE)
    return min(times), gradient_seconds(build, (peer_mass(model), [{"pixels": np.ones((SIZE, SIZE))}]))


def diagonal_steps(descent: Descent) -> float:
    """The fewest leapfrog steps of HMC with a diagonal mass matrix, over the source's nodes and the mass.

    In units of the marginal errors, a stable step is under 2 / (the highest frequency), and a parameter needs
    a time of pi / 2 to forget its value.
    """
    pilot, factor = descent.end, descent.linear.factor
    spans = pilot.posterior.spans
    wanted = np.r_[spans["data.acs.source"], spans[SCALARS].start + pilot.matching(MASS)]
    kept = np.flatnonzero(np.isin(pilot.target.free, wanted))
    curvature = factor[:, kept].T @ factor[:, kept]
    errors = np.sqrt(np.diag(linalg.inv(curvature)))
    (highest,) = linalg.eigvalsh(errors[:, None] * curvature * errors, subset_by_index=[len(kept) - 1] * 2)
    return float(np.pi / 4 * np.sqrt(highest))


def rows() -> list[dict]:
    config = rd.read_config(Path(__file__).parents[1] / "examples" / "rxj1131.toml")
    settings = replace(config.settings, variants={"source.light.size": [SIZE]})
    (mode,), to_mode = timed(lambda: find_modes(config.model, config.load_data(), settings, Journal()))
    (evidence, gradient), leaps = time_peers(mode.descent.end), diagonal_steps(mode.descent)
    steps = emcee_steps(len(mode.descent.end.matching(MASS)) + 1)  # and the regularisation
    ours, gradients, slope = sample_seconds(mode, DRAWS)
    found = f"slope {slope.median:.3f} ± {slope.sigma:.3f}; {gradients:.0f} gradients"
    work, more = "pixelated posterior, per independent sample", {"seconds_to_mode": to_mode, "ess": slope.ess}
    return [
        row(
            work,
            100,
            ours,
            "PyAutoLens",
            evidence * steps,
            f"{found}, and {steps:.0f} steps of emcee",
            estimate=True,
        ),
        row(
            work, 10, ours, "Herculens", gradient * leaps, f"{found}, and at least {leaps:.0f}", estimate=True
        ),
        row("that sample, beside one evidence", 3, ours, "PyAutoLens", evidence, found, **more),
    ]
