"""The shape of a galaxy's stellar mass, from a first fit of its light."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from refsdal.inference.tree import replace_named
from refsdal.lensing.geometry import Position
from refsdal.lensing.profiles import SIE, PowerLaw, Shear
from refsdal.light.profiles import Sersic
from refsdal.model.declaration import Model
from refsdal.model.reported import lens_centre
from refsdal.model.stars import Stars
from refsdal.progress import progress_bar
from refsdal.workflows.completion import complete
from refsdal.workflows.guesses import Guess
from refsdal.workflows.journal import Journal
from refsdal.workflows.mode import Search
from refsdal.workflows.pilot import Pilot
from refsdal.workflows.stellar_defaults import unmeasured_stars


def measure_stars(
    model: Model, data: Mapping[str, Any], band: str, journal: Journal
) -> tuple[dict[str, Stars], Guess]:
    """The stars by dotted name, and the lens that was found. A power law stands in for the mass."""
    plain, wanted = model, unmeasured_stars(model)
    for owner, _ in wanted.values():
        plain = replace_named(plain, f"{owner}.mass", PowerLaw() if owner == "lens" else SIE(q=1.0))
    with progress_bar("Measuring the stars' light") as update:
        problem = complete(plain, data)
        search = Search(journal, lambda status: update(status=status))
        pilot = search.find_mode(problem)[0].end
    fitted = pilot.posterior.model_at(pilot.x)
    theta_e = float(_einstein_radius(fitted, problem.guesses[0].theta_e))
    found = {}
    for name, (owner, stars) in wanted.items():
        rows = _gaussians(pilot, fitted, band, owner)
        rows[:, 0] /= Stars(gaussians=rows).unit_mean_convergence(theta_e)  # type: ignore[arg-type]
        found[name] = replace(stars, gaussians=[[float(f"{value:.6g}") for value in row] for row in rows])  # type: ignore[arg-type]
    return found, _as_guess(fitted, theta_e, problem.guesses[0])


def _as_guess(fitted: Model, theta_e: float, first: Guess) -> Guess:
    found = {"theta_e": theta_e}
    if isinstance(fitted.lens.mass, PowerLaw):
        found |= zip(("e1", "e2"), map(float, fitted.lens.mass.ellipticity), strict=True)
    if isinstance(fitted.lens.shear, Shear):
        found |= zip(("gamma1", "gamma2"), map(float, fitted.lens.shear.components), strict=True)
    if isinstance(source := fitted.source.light, Sersic) and isinstance(source.center, Position):
        size = map(float, (*source.center.xy, source.r_eff))
        found |= zip(("source_x", "source_y", "source_radius"), size, strict=True)
    return replace(first, **found)


@jax.jit
def _einstein_radius(model: Model, scale: float) -> jax.Array:
    return model.tracer().einstein_radius(lens_centre(model), scale)


def _gaussians(pilot: Pilot, fitted: Model, band: str, owner: str) -> np.ndarray:
    """Rows of peak, sigma, e1 and e2."""
    term, ((key, light),) = pilot.term(band), fitted.galaxy(owner).parts("light").items()
    peaks = term.amplitudes(pilot.posterior.split(pilot.x))[f"{owner}.{key}"]
    return np.column_stack([peaks, light.pivots(term.scales_of(owner)), *light.ellipticities()])
