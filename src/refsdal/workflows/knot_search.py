"""Where a knot lies beside the quasar. Its images follow the lens, and a flaw of the PSF does not."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage

from refsdal.imaging.pixels import FWHM_PER_SIGMA
from refsdal.inference.compiling import compiled
from refsdal.inference.layout import Layout
from refsdal.model.knot import knot_images
from refsdal.model.quasar_term import image_positions
from refsdal.model.term import SCALARS
from refsdal.workflows.pilot import Pilot

_TRIALS = np.mgrid[-2.5:2.5:81j, -2.5:2.5:81j].reshape(2, -1).T  # in units of the prior's sigma
_RINGS = (0.25, 0.6, 1.0, 1.6, 2.5)


@compiled
def _images(layout: Layout, trials: Array) -> Array:
    def one(u: Array) -> Array:
        model = layout.bind(u)
        return jnp.stack(knot_images(model.tracer(), *image_positions(model), model.source.quasar.knot.xy))  # type: ignore[union-attr]

    return jax.lax.map(one, trials)


def with_knot_placed(pilot: Pilot) -> list[Pilot]:
    """Starts for a free knot: in each ring, where its images gather the most compact light left over."""
    names = pilot.posterior.layout.free_names
    index = [i for i, name in enumerate(names) if name.startswith("source.quasar.knot.")]
    if not index:
        return []
    trials = np.tile(pilot.x[pilot.posterior.spans[SCALARS]], (len(_TRIALS), 1))
    trials[:, index] = _TRIALS[:, : len(index)]
    x, y, magnification = np.nan_to_num(np.moveaxis(_images(pilot.posterior.layout, trials), 1, 0))
    name, frame = next(iter(pilot.problem.frames.items()))
    left = np.where(frame.image.usable, pilot.residual(name), 0) + pilot.views[name]["parts"]["arcs"]
    width, variance = frame.fwhm / FWHM_PER_SIGMA, pilot.noise(name) ** 2 + pilot.excess[name]
    compact = ndimage.gaussian_filter(left, width / 2) - ndimage.gaussian_filter(left, 1.5 * width)
    pixels = frame.image.grid.to_pixel(x, y)[::-1]
    light, weight = (ndimage.map_coordinates(values, pixels, order=1) for values in (compact, 1 / variance))
    # A knot lights all its images, so each counts for at most twice the flux that the median one shows.
    flux = light / magnification.clip(1e-3)
    flux = np.minimum(flux, 2 * np.median(flux, axis=1, keepdims=True))
    information = weight * magnification**2
    score = (flux * information).sum(1) / np.sqrt(information.sum(1) + 1e-300)
    rings = np.digitize(np.hypot(*_TRIALS.T), _RINGS)
    best = (np.where(rings == ring, score, -np.inf).argmax() for ring in range(1, len(_RINGS)))
    return [pilot.with_values(SCALARS, trials[index]) for index in best]
