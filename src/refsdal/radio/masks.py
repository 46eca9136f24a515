"""The user's mask of the emission, on the reduction's grid."""

from pathlib import Path

import numpy as np
from astropy.wcs.utils import pixel_to_pixel
from scipy import ndimage

from refsdal.errors import InputError
from refsdal.files.ds9 import read_regions, region_mask
from refsdal.files.fits import read_fits_image, read_wcs
from refsdal.radio.reduction import Reduction


def read_mask(path: Path, reduction: Reduction) -> np.ndarray:
    """True inside DS9 regions, or where a FITS image is not zero. An image with a WCS may have any grid."""
    shape = reduction.dirty_sum.shape
    if path.suffix.lower() == ".reg":
        wcs = reduction.wcs if reduction.phase_center else None
        return region_mask(read_regions(path, physical_is_image=True), shape, wcs)
    image, header = read_fits_image(path)
    inside = np.nan_to_num(image) != 0
    if (wcs := read_wcs(path, header)) is not None:
        rows, columns = np.indices(shape)
        places = np.nan_to_num(pixel_to_pixel(reduction.wcs, wcs, columns, rows)[::-1], nan=-1)
        return ndimage.map_coordinates(inside, np.rint(places), order=0)
    if inside.shape != shape:
        raise InputError(
            f"{path}: it has no WCS and is not {shape[0]} x {shape[1]} like the grid; give it one"
        )
    return inside
