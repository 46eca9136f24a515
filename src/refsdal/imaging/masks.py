"""Maps that go with an image, given as numbers, arrays, FITS images or DS9 regions."""

from pathlib import Path

import numpy as np

from refsdal.errors import InputError
from refsdal.files.ds9 import read_regions, region_mask
from refsdal.files.fits import read_fits_image
from refsdal.imaging.grid import PixelGrid

Map = str | Path | np.ndarray


def label(key: str, value: Map | float) -> str:
    """How a message names this input."""
    return f"{key} ({value})" if isinstance(value, str | Path) else key


def read_map(key: str, value: Map | float, shape: tuple[int, ...]) -> np.ndarray:
    """One float for each pixel."""
    values = np.asarray(read_fits_image(value)[0] if isinstance(value, str | Path) else value, float)
    if values.ndim and values.shape != shape:
        found, wanted = (" x ".join(map(str, sides[::-1])) for sides in (values.shape, shape))
        raise InputError(f"{label(key, value)}: is {found} pixels but the image is {wanted}; cut both alike")
    return np.broadcast_to(values, shape)


def read_mask(key: str, value: Map, grid: PixelGrid) -> np.ndarray:
    """True inside the shapes of a ".reg" file, or where an image is not zero."""
    if not (isinstance(value, str | Path) and Path(value).suffix.lower() in (".reg", ".ds9", ".txt")):
        return read_map(key, value, grid.shape) != 0
    regions = read_regions(value)
    try:
        mask = region_mask(regions, grid.shape, grid.wcs)
    except InputError as error:
        raise InputError(f"{label(key, value)}: {error}") from None
    if not mask.any():
        raise InputError(f"{label(key, value)}: no shape falls on the image; draw the regions on this frame")
    return mask
