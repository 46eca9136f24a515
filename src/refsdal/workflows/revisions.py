"""What the search for the mode changes in a pilot between its descents."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from refsdal.imaging.detection import find_neighbours
from refsdal.lensing.geometry import circularize
from refsdal.light.pixels import Pixels
from refsdal.light.structure import Structure, structure_prior
from refsdal.model.image_term import QUASAR
from refsdal.workflows.pilot import Descent, Pilot

_LEAST_INFORMATION = 0.02  # of a PSF knot, against its prior
_LEAST_NET_LIGHT = 0.5  # of a host, over its absolute light
_FAINT_QUASAR = 0.2  # its light, over that of the galaxies and the arcs
_LEAST_CONTRAST = 3.0  # of a host's centre, over the scatter of its outskirts


def has_false_host(pilot: Pilot) -> bool:
    """Whether the quasar's host is only the error of the PSF or the sky, which would mislead the mass."""
    model = pilot.problem.model
    if model.source.quasar is None or not isinstance(model.source.light, Pixels):
        return False
    return not any(_shows_host(pilot, name) for name in pilot.problem.frames)


def _shows_host(pilot: Pilot, name: str) -> bool:
    """The light must be mostly positive, and either peak on the quasar or stand above the noise elsewhere."""
    view, rays = pilot.views[name], pilot.term(name).rays
    light, landing = view["light"]["source"], np.array([1, 1j]) @ view["landings"]["source"]
    nearest = pilot.distances_to_points(name).argmin(0)
    distance = np.abs(landing - landing[nearest].mean()) / pilot.problem.guesses[0].theta_e
    seen = np.asarray(rays.weights) > 0.9
    inner, outer = light[distance <= max(0.1, distance.min())], light[seen & (distance > 0.4)]
    stands_out = inner.mean() - outer.mean() > _LEAST_CONTRAST * outer.std()
    is_positive = light.sum() > _LEAST_NET_LIGHT * np.abs(light).sum()
    return is_positive and (stands_out or outer.std() > np.median(pilot.noise(name)))


def has_faint_quasar(pilot: Pilot) -> bool:
    """Whether its halo would take up the errors of the extended light's blur, and so make them grow."""
    for name in pilot.fitted_psfs:
        usable, parts = pilot.problem.frames[name].image.usable, pilot.views[name]["parts"]
        points, galaxies, arcs = (parts[key][usable].sum() for key in ("points", "galaxies", "arcs"))
        if points < _FAINT_QUASAR * (galaxies + arcs):
            return True
    return False


def without_neighbours(descent: Descent) -> Pilot:
    """Mask what the model leaves over, away from the lens, its arcs and the declared galaxies."""
    pilot = descent.end
    problem, theta_e = pilot.problem, pilot.problem.guesses[0].theta_e
    for name, frame in problem.frames.items():
        parts, sigma = descent.end.views[name]["parts"], descent.end.noise(name)
        protected = ndimage.binary_dilation(parts["points"] + parts["galaxies"] > 10 * sigma, iterations=2)
        protected |= frame.distance_from(0, 0) < 1.35 * theta_e
        for place in (*problem.places.values(), *problem.points):
            protected |= frame.distance_from(*place) < 0.4 * theta_e
        residual = np.where(frame.image.usable, descent.end.residual(name) / sigma, 0)
        pilot = pilot.masking(name, find_neighbours(residual, protected, threshold=8.0))
    masked = Descent(replace(descent.start, problem=pilot.problem), descent.record)
    return masked.with_noise_updated()


def with_structure(pilot: Pilot) -> Pilot:
    """With the main lens's light free to depart from its ellipses."""
    fitted = pilot.posterior.model_at(pilot.x)
    for name, frame in pilot.problem.frames.items():
        if (term := pilot.term(name)).structure is not None:
            light, grid = fitted.lens.light, frame.image.grid
            u, v = circularize(*light.offsets(*grid.coordinates()), *light.ellipticity)
            galaxies, core = pilot.views[name]["parts"]["galaxies"], frame.fwhm * grid.scale
            term = replace(term, structure=Structure.of(galaxies, u, v, core, frame.radius))
            block = term.block("structure")
            pilot = pilot.with_term(f"data.{name}", term).with_field(block, block, structure_prior())
    return pilot


def with_fluxes_frozen(pilot: Pilot) -> Pilot:
    """With the PSF's corrections scaled by the present fluxes of the quasar's images."""
    for term in map(pilot.term, pilot.problem.frames):
        if (fluxes := term.amplitudes(pilot.posterior.split(pilot.x)).get(QUASAR)) is not None:
            pilot = pilot.with_term(f"data.{term.name}", replace(term, frozen_fluxes=fluxes))
    return pilot


def without_idle_knots(pilot: Pilot, descent: Descent) -> Pilot:
    """Fix at zero the PSF's knots that the data do not measure."""
    x, fields = pilot.x.copy(), dict(pilot.fields)
    for name, prior in pilot.fields.items():
        if name.rpartition(".")[0].endswith(".psf"):
            kept = descent.record["information"][prior.index] > _LEAST_INFORMATION
            x[prior.index[~kept]] = 0
            fields[name] = prior.subset(kept)
    return replace(pilot, x=x, fields={name: prior for name, prior in fields.items() if len(prior.index)})
