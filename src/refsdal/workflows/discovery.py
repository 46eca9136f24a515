"""What an image holds: the lens, a quasar's images or arcs, satellites and unrelated objects."""

import numpy as np

from refsdal.imaging.detection import SEARCH_RADIUS, Pixel
from refsdal.imaging.image import Image
from refsdal.workflows.quasar_search import search_quasar


def find_quasar_images(image: Image) -> list[Pixel]:
    """The pixels of a lensed quasar's images, brightest first; none if the source is a galaxy."""
    stamp, corner = _middle(image)
    quasar = search_quasar(stamp)
    return [(peak.column + corner[0], peak.row + corner[1]) for peak in quasar.images] if quasar else []


def _middle(image: Image) -> tuple[Image, Pixel]:
    """The cutout around the grid's origin that is searched, and its first pixel."""
    column, row = image.grid.reference
    half_width = int(min(max((SEARCH_RADIUS + 2) / image.grid.scale, 20), max(image.pixels.shape) / 2))
    return image.crop(column, row, half_width), (round(column) - half_width, round(row) - half_width)
