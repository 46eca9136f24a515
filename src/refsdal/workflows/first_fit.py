"""The first steps of a fit: the light with the arcs masked, the mass from the quasar, and a coarse source."""

import re

import numpy as np
from jax import Array
from scipy import ndimage, optimize

from refsdal.errors import InputError
from refsdal.imaging.defects import mended
from refsdal.inference.compiling import compiled
from refsdal.inference.field import Field
from refsdal.inference.layout import Layout
from refsdal.model.posterior import Posterior
from refsdal.model.quasar_term import SOURCE_OFFSET, QuasarTerm
from refsdal.model.term import SCALARS, Blocks, Term
from refsdal.workflows.completion import Problem
from refsdal.workflows.guesses import Guess, starting_point
from refsdal.workflows.journal import Journal
from refsdal.workflows.pilot import Descent, Pilot, along_rays

COARSE_SIZE = 28
_LEAST_POINT_SIGNAL = 50
_MAIN_MASS = r"^lens\.(mass|shear)(?!.*\.(slope|r_s|r_eff|n|core|[ab][34])$)|^cosmology\.h0|^ddt_model"
_MAIN_LIGHT = r"^lens\.light\.(?!.*twist)|^source\.quasar\.images|\.offset\."


def starting_pilot(problem: Problem, posterior: Posterior) -> Pilot:
    pilot = Pilot(problem, posterior, np.zeros(posterior.spans[SCALARS].stop))
    for term in map(pilot.term, problem.frames):
        pilot = pilot.with_field(term.block("amplitudes"), term.block("amplitudes"), term.amplitude_prior())
    if SOURCE_OFFSET in posterior.spans:
        pilot = pilot.with_field(SOURCE_OFFSET, SOURCE_OFFSET, Field.independent(np.arange(2)))
    return pilot.with_values(SCALARS, _located(pilot, problem.guesses[0]))


def _located(pilot: Pilot, guess: Guess) -> np.ndarray:
    return starting_point(pilot.posterior.layout, pilot.problem.model, pilot.problem.places, guess)


def fit_light(pilot: Pilot, journal: Journal) -> Pilot:
    """The galaxies and the quasar's images, before there is a source. The arcs' ring has little weight."""
    problem, tied = pilot.problem, pilot.posterior.terms.get("quasar")
    pilot = with_mass_from_quasar(pilot)
    for name, frame in problem.frames.items():
        values = mended(frame.image)
        light = np.abs(ndimage.gaussian_filter(values, 0.8) - np.percentile(values[frame.image.usable], 10))
        ring = np.abs(frame.distance_from(0, 0) / problem.guesses[0].theta_e - 1.05) < 0.5
        for point in problem.points:
            ring &= frame.distance_from(*point) > 1.5 * frame.fwhm * frame.image.grid.scale
        pilot = pilot.with_noise(
            name, np.sqrt(frame.image.variance(values)), (np.where(ring, 0.6, 0.06) * light) ** 2
        )
    if isinstance(tied, QuasarTerm):
        pilot = pilot.with_term("quasar", tied.loosened(5.0))
    unknown = [
        re.escape(f"data.{name}.first_psf.") + r"(?!.*extra$)"
        for name, f in problem.frames.items()
        if f.image.psf is None
    ]
    pilot = Descent.of(pilot, journal, steps=3).end.freeing("|".join([_MAIN_LIGHT, *unknown]))
    for _ in range(4):
        descent = Descent.of(pilot, journal)
        pilot = descent.end
        if descent.fall < 30:
            break
    _check_point_signal(pilot)
    return with_mass_from_quasar(pilot.with_term("quasar", tied)) if tied else pilot


@compiled
def residuals_of(term: Term, layout: Layout, blocks: Blocks) -> Array:
    return term.residuals(layout.bind(blocks[SCALARS]), blocks)


def with_mass_from_quasar(pilot: Pilot) -> Pilot:
    """The main lens's mass that best focuses the quasar's images, from each guess in turn."""
    tied, layout = pilot.posterior.terms.get("quasar"), pilot.posterior.layout
    free = pilot.matching(_MAIN_MASS)
    if not isinstance(tied, QuasarTerm) or not len(free):
        return pilot
    term, scalars = tied.loosened(0.02), pilot.x[pilot.posterior.spans[SCALARS]]

    def blocks(values: np.ndarray) -> dict[str, np.ndarray]:
        filled = scalars.copy()
        filled[free] = values
        return {SOURCE_OFFSET: np.zeros(2), SCALARS: filled}

    def residuals(values: np.ndarray) -> np.ndarray:
        return np.r_[residuals_of(term, layout, blocks(values)), values]

    def jacobian(values: np.ndarray) -> np.ndarray:
        return np.r_[term.jacobian(layout, blocks(values), {SCALARS: free}).T, np.eye(len(free))]  # type: ignore[arg-type]

    starts = [_located(pilot, guess)[free] for guess in pilot.problem.guesses]
    fits = [
        optimize.least_squares(residuals, start, jacobian, x_scale="jac", max_nfev=60) for start in starts
    ]
    return pilot.with_values(SCALARS, blocks(min(fits, key=lambda fit: fit.cost).x)[SCALARS])


def _check_point_signal(pilot: Pilot) -> None:
    for name, frame in pilot.problem.frames.items():
        signal = np.linalg.norm(
            (pilot.views[name]["parts"]["points"] / pilot.noise(name))[frame.image.usable]
        )
        if frame.image.psf is None and not signal > _LEAST_POINT_SIGNAL:
            raise InputError(
                f"data.{name}.psf: missing, and the quasar's images are too faint to give one"
                f" (signal-to-noise ratio {signal:.0f}, where {_LEAST_POINT_SIGNAL} is needed);"
                " give a PSF from a star"
            )


def with_guess(pilot: Pilot, guess: Guess) -> Pilot:
    """With the mass, and any analytic source, at this guess."""
    scalars = pilot.x[pilot.posterior.spans[SCALARS]].copy()
    index = pilot.matching(r"^lens\.(mass|shear)|^source\.light")
    scalars[index] = _located(pilot, guess)[index]
    return pilot.with_values(SCALARS, scalars)


def with_coarse_sources(pilot: Pilot) -> Pilot:
    """With each pixelated source laid out for the light that the first fit left over."""
    first, problem = pilot, pilot.problem
    for name, frame in problem.frames.items():
        parts, sigma = first.views[name]["parts"], first.noise(name)
        left = np.where(frame.image.usable, first.residual(name), 0) + parts["arcs"]
        doubt = np.hypot(sigma, 0.1 * (np.abs(parts["points"]) + np.abs(parts["galaxies"])))
        trust = frame.image.usable * (np.median(sigma) / doubt) ** 2 + 1e-12
        width = max(1.0, frame.fwhm / 2)
        arcs = (ndimage.gaussian_filter(left * trust, width) / ndimage.gaussian_filter(trust, width)).clip(0)
        arcs *= np.exp(-2 * (frame.distance_from(0, 0) / problem.guesses[0].theta_e - 1) ** 2)
        for source in first.term(name).grids:
            pilot = pilot.regridded(name, source, COARSE_SIZE, along_rays(first, name, arcs))
        pilot = pilot.with_noise(name, sigma, doubt**2 - sigma**2 + (0.2 * arcs) ** 2)
    return pilot
