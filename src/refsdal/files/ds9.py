"""DS9 region files, as masks."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.wcs import WCS
from regions import (
    LinePixelRegion,
    LineSkyRegion,
    PixCoord,
    PixelRegion,
    PointPixelRegion,
    PointSkyRegion,
    Region,
    Regions,
    SkyRegion,
)

from refsdal.errors import InputError

MAX_BYTES = 20_000_000
_FRAMES = "image|icrs|fk5|fk4|j2000|b1950|galactic|ecliptic"
_MARKS = (PointPixelRegion, PointSkyRegion, LinePixelRegion, LineSkyRegion)


def read_regions(path: str | Path, physical_is_image: bool = False) -> list[Region]:
    """The shapes that have an area, in the file's order. Points, lines and text are left out.

    DS9's physical coordinates are those of the image unless its header has LTV or LTM cards.
    """
    text = _read_text(Path(path))
    text, physical = re.subn(r"(?im)^[ \t]*physical[ \t]*(?=;|$)", "image", text)
    if physical and not physical_is_image:
        raise InputError(f"{path}: is in 'physical' coordinates; save the regions in image or fk5 ones")
    if not re.search(rf"(?im)(^|;)[ \t]*({_FRAMES})[ \t]*(;|$)", text):
        raise InputError(
            f"{path}: has no coordinate-system line; add a first line 'image' (pixels) or 'fk5' (RA and Dec)"
        )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            regions = Regions.parse(text, format="ds9")
        except Exception as error:  # the parser has no one class of error
            raise InputError(
                f"{path}: not valid DS9 regions ({error}); save the file again from DS9"
            ) from None
    for warning in caught:
        message = " ".join(str(warning.message).split())
        if "skipping" in message and not re.search("vector|ruler|compass|projection|segment", message):
            raise InputError(f"{path}: {message} Use circles, ellipses, boxes, annuli or polygons")
    shapes = [region for region in regions if not isinstance(region, _MARKS)]
    if not shapes:
        raise InputError(f"{path}: holds no shape with an area; draw circles, ellipses, boxes or polygons")
    return shapes


def region_mask(regions: Sequence[Region], shape: tuple[int, ...], wcs: WCS | None) -> np.ndarray:
    """True at pixels whose centres lie in any included shape and in no excluded one.

    With excluded shapes alone, the rest of the frame is included.
    """
    included = [bool(region.meta.get("include", True)) for region in regions]
    inside, outside = np.full(shape, not any(included)), np.zeros(shape, bool)
    for region, include in zip(regions, included, strict=True):
        _paint(inside if include else outside, _in_pixels(region, wcs))
    return inside & ~outside


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path}: over the limit of {MAX_BYTES // 10**6} MB; give the mask as a FITS image"
            )
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a DS9 region file") from None


def _in_pixels(region: Region, wcs: WCS | None) -> PixelRegion:
    if not isinstance(region, SkyRegion):
        return region
    if wcs is None:
        raise InputError("regions in sky coordinates need a WCS; save them in image coordinates")
    return region.to_pixel(wcs)


def _paint(canvas: np.ndarray, region: PixelRegion) -> None:
    window, _ = region.bounding_box.get_overlap_slices(canvas.shape)
    if window is not None:
        rows, columns = np.mgrid[window]
        canvas[window] |= region.copy(meta={}).contains(PixCoord(columns, rows))
