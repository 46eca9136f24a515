"""Faults of other codes, sought in the posterior that a fit assembles: a misplaced PSF, and unrolled code."""

import jax
import numpy as np
import pytest
from jax.extend.core import subjaxprs

import refsdal as rd
from refsdal.model.term import SCALARS
from refsdal.workflows.assembly import assemble
from refsdal.workflows.completion import complete

SCALE, LENS = 0.05, (23.3, 24.6)  # arcsec; column and row
POINTS = {"A": (35.37, 27.81), "B": (13.72, 20.26)}


def gaussian(shape, column, row, sigma=1.4):
    rows, columns = np.indices(shape)
    return np.exp(-((columns - column) ** 2 + (rows - row) ** 2) / (2 * sigma**2))


def assembled(psf, oversampling=1, light=(), **band):
    """A double quasar whose positions have their priors' means at x = 0."""
    pixels = sum(100 * gaussian((49, 49), *place) for place in (LENS, *POINTS.values()))
    image = rd.Image.from_arrays(pixels, pixel_scale=SCALE, noise=0.1, psf=psf, psf_oversampling=oversampling)
    places = {
        label: rd.Position(rd.Normal(SCALE * (LENS[0] - x), 0.01), rd.Normal(SCALE * (y - LENS[1]), 0.01))
        for label, (x, y) in POINTS.items()
    }
    galaxy = rd.Sersic(r_eff=0.08, n=0.5, q=1.0, center=rd.Position())
    model = rd.Model(
        rd.Galaxy(position=LENS, light=galaxy),
        rd.Galaxy(light=light, quasar=rd.Quasar(places)),
        data={"band": rd.Band(**band)},
    )
    problem = complete(model, {"band": image})
    posterior = assemble(problem)
    return problem, posterior, np.zeros(posterior.spans[SCALARS].stop)


@pytest.mark.parametrize(
    ("psf", "oversampling"),
    [
        (7 * gaussian((24, 24), 11.5, 11.5), 1),
        (gaussian((25, 25), 10.3, 13.8), 1),
        (gaussian((48, 48), 22.9, 24.4, 2.8), 2),
    ],
    ids=["even", "off-centre", "even, off-centre and oversampled"],
)
def test_a_point_and_a_galaxy_lie_where_they_are_put(psf, oversampling):
    problem, posterior, x = assembled(psf, oversampling, fit_psf=False)
    x[posterior.spans["data.band.amplitudes"]] = 1
    parts = jax.jit(lambda posterior, x: posterior.terms["data.band"].parts(*posterior.bind(x)))(posterior, x)
    west, north = problem.frames["band"].image.grid.coordinates()
    pixels = np.stack([LENS[0] + west / SCALE, LENS[1] + north / SCALE], axis=-1)
    assert pixels == pytest.approx(pixels.round())  # The cutout's pixels are the image's own.
    for part, place in [("galaxies", LENS), *(("points", place) for place in POINTS.values())]:
        near = np.linalg.norm(pixels - place, axis=-1) < 10
        assert np.average(pixels[near], 0, np.asarray(parts[part])[near]) == pytest.approx(place, abs=0.01)


def equations(jaxpr):
    return len(jaxpr.eqns) + sum(map(equations, subjaxprs(jaxpr)))


def test_the_gradient_is_a_short_program_at_any_size():
    def length(size, radius):
        _, posterior, x = assembled(None, light=rd.Pixels(size), radius=radius)
        return equations(jax.make_jaxpr(jax.grad(posterior.misfit))(x).jaxpr)

    small, large = length(16, 0.8), length(64, 1.2)
    assert large < 1.05 * small < 8000  # A loop over the rows of the source or the image would exceed that.
