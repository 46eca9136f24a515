"""The exact evidence of a pixelated source, and its set-up, beside PyAutoLens. It needs autolens and numba.

Both codes get the mock's arcs in a ring, the same noise and PSF, and one ray per pixel.
"""

from dataclasses import replace

import numpy as np
import scene
from timing import row, seconds, timed

import refsdal as rd
from refsdal.inference.linear import LinearModel
from refsdal.model.term import SCALARS
from refsdal.workflows.assembly import assemble
from refsdal.workflows.completion import complete
from refsdal.workflows.first_fit import starting_pilot
from refsdal.workflows.pilot import Pilot, along_rays
from refsdal.workflows.simulate import Mock

SLOPES = scene.MASS["slope"] + np.array([-0.002, 0.002])


def set_up(image: rd.Image, size: int) -> Pilot:
    """At the true lens, with the source's grid and prior laid out for the light in the image."""
    mass = rd.PowerLaw(center=rd.Position(), **scene.MASS | {"slope": rd.Uniform(1.9, 2.2)})
    model = rd.Model(
        rd.Galaxy(position=rd.Position(), mass=mass, shear=rd.Shear(**scene.SHEAR), light=()),
        rd.Galaxy(light=rd.Pixels(size)),
        {
            "satellite": rd.Galaxy(
                position=scene.SATELLITE, mass=rd.SIE(theta_e=scene.SATELLITE_RADIUS, q=1.0)
            )
        },
        {"image": rd.Band(radius=scene.RING[1], oversample=1, kernel_size=scene.KERNEL)},
    )
    problem = complete(model, {"image": image})
    pilot = starting_pilot(problem, assemble(problem))
    pilot = pilot.with_values(
        SCALARS, pilot.posterior.layout.locate({"lens.mass.slope": scene.MASS["slope"]})
    )
    cut = problem.frames["image"].image
    return pilot.regridded("image", "source", size, along_rays(pilot, "image", cut.pixels * cut.usable))


def time_refsdal(image: rd.Image, size: int) -> tuple[float, float, str]:
    """The times of one evidence and of all that comes before it, and how good the fit is."""

    def first() -> tuple[Pilot, LinearModel]:
        linear = LinearModel.about((pilot := set_up(image, size)).target)
        linear.log_evidence()
        return pilot, linear

    (pilot, linear), before = timed(first)
    density = rd.Density(pilot)
    each = min(timed(lambda s=s: density.log_likelihood({"lens.mass.slope": s}))[1] for s in SLOPES)
    best = replace(pilot, x=pilot.target.filled(linear.tuned().solution()))
    return each, before - each, f"{len(linear.gram)} unknowns, reduced chi2 {best.chi2('image'):.3f}"


def arcs_of(mock: Mock) -> rd.Image:
    arcs = mock.image.pixels - mock.parts["galaxies"] - mock.parts["points"]
    return replace(mock.image, pixels=arcs, usable=np.hypot(*mock.image.grid.coordinates()) >= scene.RING[0])


def rows(sizes: tuple[int, ...] = (40, 60, 79)) -> list[dict]:
    from peers_autolens import autolens_data, autolens_fit

    image = arcs_of(mock := scene.quad())
    arcs, noise = image.pixels, np.full(image.pixels.shape, scene.NOISE)
    data, peer_set_up = timed(lambda: autolens_data(arcs, noise, scene.pixel_psf(mock), scene.SCALE))
    found, ours = [], {size: time_refsdal(image, size) for size in sizes}
    for size, (each, _, quality) in ours.items():
        fits = [autolens_fit(data, mock.model, slope, size, 3.0) for slope in SLOPES]
        theirs = min(seconds(lambda fit: fit.figure_of_merit, [fit], passes=1) for fit in fits)
        agreement = f"{quality}; {size**2} and {fits[0].chi_squared / len(data.data):.3f}"
        found.append(row(f"exact evidence, source {size} a side", 2, each, "PyAutoLens", theirs, agreement))
    first = ours[sizes[0]][1]
    return [*found, row("its set-up", 10, first, "PyAutoLens", peer_set_up, "refsdal's includes compilation")]
