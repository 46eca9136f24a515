"""The facts about an image that `refsdal inspect` prints."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from refsdal.files.fits import read_fits_image, read_wcs
from refsdal.imaging.correlation import REACH, measure_correlation
from refsdal.imaging.defects import find_bad_pixels
from refsdal.imaging.image import MAX_PIXELS, Image

HALF_WIDTH = 400  # of the central square in which defects and correlation are measured


def describe_file(path: Path, pixel_scale: float | None, exposure_time: float | None) -> dict[str, Any]:
    """With neither a WCS nor `pixel_scale`, the scale is reported as unknown."""
    unknown_scale = pixel_scale is None and read_wcs(path, read_fits_image(path, MAX_PIXELS)[1]) is None
    image = Image.read(path, pixel_scale=1.0 if unknown_scale else pixel_scale, exposure_time=exposure_time)
    rows, columns = image.pixels.shape
    x, y = image.grid.matrix[:, 1]
    centre = image.crop(columns // 2, rows // 2, min(HALF_WIDTH, max(rows, columns) // 2))
    return {
        "kind": "image",
        "shape": {"columns": columns, "rows": rows},
        "pixel_scale": None if unknown_scale else image.grid.scale,
        "orientation": {
            "from": "default" if image.grid.wcs is None else "WCS",
            "up_position_angle": round(float(np.degrees(np.arctan2(-x, y))), 3) + 0.0,
            "mirrored": bool(np.linalg.det(image.grid.matrix) < 0),
        },
        "unit": image.unit or None,
        "noise": float(np.median(image.sigma[image.usable])),
        "noise_origin": image.noise_origin,
        "electrons_per_unit": None if image.exposure is None else float(np.median(image.exposure)),
        "unusable_pixels": int(np.count_nonzero(~image.usable)),
        "bad_pixels": int(np.count_nonzero(find_bad_pixels(centre))),
        "correlation": _correlation(centre),
    }


def _correlation(image: Image) -> dict[str, float]:
    """Between adjacent pixels in the fainter half of the image, and their variance over the stated one."""
    level = ndimage.uniform_filter(image.pixels, 11)
    quiet = image.usable & (level <= np.median(level[image.usable]))
    stamp = measure_correlation(image.pixels / np.sqrt(image.variance(level)), quiet)
    variance = float(stamp[REACH, REACH])
    return {
        "along_rows": float(stamp[REACH, REACH + 1]) / variance,
        "along_columns": float(stamp[REACH + 1, REACH]) / variance,
        "variance_ratio": variance,
    }
