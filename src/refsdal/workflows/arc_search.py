"""Starting values for a lens with no quasar, from its image."""

from dataclasses import replace

import numpy as np

from refsdal.imaging.defects import find_bad_pixels
from refsdal.imaging.image import Image
from refsdal.workflows.arc_focus import THETA_E_RANGE, focus_arcs
from refsdal.workflows.arc_focus import ArcGuess as ArcGuess
from refsdal.workflows.galaxy_light import galaxy_light

LIGHT_ERROR = 0.015  # of a galaxy's light, by which it departs from a smooth elliptical model


def search_arcs(image: Image, theta_e_range: tuple[float, float] | None = None) -> list[ArcGuess]:
    """Up to four distinct guesses, best first, for an image whose grid has its origin on the lens.

    Their `arcs` are zero at unusable pixels, and beyond twice the largest Einstein radius searched.
    """
    column, row = image.grid.reference
    reach = 2 * (theta_e_range or THETA_E_RANGE)[1] / image.grid.scale
    half_width = int(np.clip(reach, 20, max(image.pixels.shape) - min(column, row, *image.pixels.shape)))
    stamp = image.crop(column, row, half_width)
    stamp = replace(stamp, usable=stamp.usable & ~find_bad_pixels(stamp))
    light = galaxy_light(stamp, *stamp.grid.reference)
    arcs = np.where(stamp.usable, stamp.pixels - light, 0)
    noise = np.where(stamp.usable, np.sqrt(stamp.variance(light)), np.inf)
    lensed = arcs if stamp.source_mask is None else arcs * stamp.source_mask
    doubt = LIGHT_ERROR * (light - light.min())
    guesses = focus_arcs(lensed, noise, *stamp.grid.coordinates(), theta_e_range, doubt)
    rows, columns = image.pixels.shape
    frame = np.pad(arcs, ((0, rows), (0, columns)))
    frame = np.roll(frame, (round(row) - half_width, round(column) - half_width), (0, 1))[:rows, :columns]
    return [replace(guess, arcs=frame) for guess in guesses]
