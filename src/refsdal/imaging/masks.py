"""Maps that go with an image, given as numbers, arrays, FITS images or DS9 regions."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from refsdal.errors import InputError
from refsdal.files.ds9 import read_regions, region_mask
from refsdal.files.fits import read_fits_image
from refsdal.imaging.grid import PixelGrid

Map = str | Path | np.ndarray


def label(key: str, value: Map | float) -> str:
    """How a message names this input."""
    return f"{key} ({value})" if isinstance(value, str | Path) else key


def read_map(key: str, value: Map | float, shape: tuple[int, ...]) -> np.ndarray:
    """One float for each pixel, or one for all."""
    values = np.asarray(read_fits_image(value)[0] if isinstance(value, str | Path) else value, float)
    if values.ndim and values.shape != shape:
        found, wanted = (" x ".join(map(str, sides[::-1])) for sides in (values.shape, shape))
        raise InputError(f"{label(key, value)}: is {found} pixels but the image is {wanted}; cut both alike")
    return values


def read_mask(key: str, value: Map, grid: PixelGrid, header: fits.Header) -> np.ndarray:
    """True inside the shapes of a ".reg" file, or where an image is not zero."""
    if not (isinstance(value, str | Path) and Path(value).suffix.lower() in (".reg", ".ds9", ".txt")):
        return np.broadcast_to(read_map(key, value, grid.shape) != 0, grid.shape)
    as_taken = {"LTV1": 0, "LTV2": 0, "LTM1_1": 1, "LTM2_2": 1}
    regions = read_regions(value, physical_is_image=all(header.get(k, v) == v for k, v in as_taken.items()))
    try:
        mask = region_mask(regions, grid.shape, grid.wcs)
    except InputError as error:
        raise InputError(f"{label(key, value)}: {error}") from None
    if not mask.any():
        raise InputError(f"{label(key, value)}: no shape falls on the image; draw the regions on this frame")
    return mask
