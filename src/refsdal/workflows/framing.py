"""Where the lens and the quasar lie in each image, and the part of it that is fitted."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage, signal

from refsdal.errors import InputError
from refsdal.files.toml import unknown_key
from refsdal.imaging.correlation import measure_correlation
from refsdal.imaging.defects import find_bad_pixels, mended
from refsdal.imaging.detection import find_lens, point_width, refine_peak
from refsdal.imaging.image import Image
from refsdal.inference.priors import Normal
from refsdal.lensing.geometry import Position
from refsdal.model.declaration import Model, Pixel

LARGEST_SIDE = 801
_KNOT_SCATTER = 0.06  # arcsec
_LARGEST_WIDTH_RATIO = 1.8  # between a first guess and the quasar's images
_LARGEST_SHIFT = 3.0  # arcsec, between two images' coordinates


@dataclass(frozen=True, eq=False)
class Frame:
    """A square cutout around the lens, whose usable pixels lie within `radius` (arcsec)."""

    image: Image
    radius: float
    fwhm: float  # of a point source, in pixels
    correlation: np.ndarray

    @classmethod
    def cut(cls, name: str, image: Image, radius: float, points: np.ndarray) -> Frame:
        """`points` holds the quasar images' (x, y). Sides come in steps, so lenses share compiled code."""
        half = 4 * math.ceil(radius / image.grid.scale / 4)
        if not 8 <= half <= LARGEST_SIDE // 2:
            raise InputError(
                f'data.{name}.radius: a circle of {radius:.3g}" is {2 * half + 1} pixels across, and a fit'
                f" takes 17 to {LARGEST_SIDE}; check the pixel scale, or set the radius"
            )
        wide = image.crop(*image.grid.reference, half + 40)
        wide = replace(wide, usable=wide.usable & ~find_bad_pixels(wide))
        cut = wide.crop(*wide.grid.reference, half)
        cut = replace(cut, usable=cut.usable & (np.hypot(*cut.grid.coordinates()) <= radius))
        return cls(cut, radius, _point_width(name, cut, points), sky_correlation(wide))

    def distance_from(self, x: float, y: float) -> np.ndarray:
        grid_x, grid_y = self.image.grid.coordinates()
        return np.hypot(grid_x - x, grid_y - y)


def _point_width(name: str, image: Image, points: np.ndarray) -> float:
    """The FWHM of the given PSF, which must be like that of the quasar's images; or theirs, if sharper."""
    if not len(points):
        return image.psf.fwhm  # type: ignore[union-attr]
    values, (x, y) = mended(image), image.grid.coordinates()
    near = np.hypot(x[..., None] - points[:, 0], y[..., None] - points[:, 1]).min(-1) < max(
        0.3, 6 * image.grid.scale
    )
    seen = point_width(
        replace(image, psf=None), np.where(near, values, np.minimum(values, np.median(values[near])))
    )
    if image.psf is not None and image.psf.fwhm > _LARGEST_WIDTH_RATIO * max(seen, 1.2):
        raise InputError(
            f"data.{name}.psf: is {image.psf.fwhm:.1f} pixels wide, but the quasar's images are {seen:.1f};"
            " give psf_oversampling if its pixels are finer, or leave it out"
        )
    return seen if image.psf is None or seen < 0.85 * image.psf.fwhm else image.psf.fwhm


def sky_correlation(image: Image) -> np.ndarray:
    """The noise's autocovariance, from the pixels where the light has no structure that could pass for it."""
    values = mended(image)
    sigma = np.sqrt(image.variance(ndimage.gaussian_filter(values, 1.0)))
    structure = (ndimage.gaussian_filter(values, 2) - ndimage.gaussian_filter(values, 5)) / sigma
    quiet = image.usable & ~ndimage.binary_dilation(np.abs(structure) > 0.8, iterations=3)
    return measure_correlation(values / sigma, quiet)


def _is_rough(place: Position) -> bool:
    return isinstance(place.east, numbers.Real) and isinstance(place.north, numbers.Real)


def nominal(place: Position) -> tuple[float, float]:
    """(x, y) of a position that is made of numbers or priors."""
    east, north = (
        v if isinstance(v, numbers.Real) else v.from_normal(0.0) for v in (place.east, place.north)
    )
    return -float(east), float(north)  # type: ignore[arg-type]


def around(x: float, y: float, sigma: float) -> Position:
    return Position(Normal(-float(x), float(sigma)), Normal(float(y), float(sigma)))


def _image_of(name: str, place: Pixel, images: Mapping[str, Image]) -> Image:
    key = place.data or next(iter(images), None)
    if key is None or key not in images:
        remedy = unknown_key(key, images) if key else "give east and north instead"
        raise InputError(f"{name}: is a pixel of an image that is not among the data; {remedy}")
    rows, columns = images[key].pixels.shape
    if not (-0.5 <= place.x < columns - 0.5 and -0.5 <= place.y < rows - 0.5):
        raise InputError(
            f"{name}: ({place.x:g}, {place.y:g}) lies outside the {columns} x {rows} image;"
            " give a 0-based (x, y)"
        )
    return images[key]


def sky_position(name: str, place: Any, images: Mapping[str, Image]) -> tuple[float, float]:
    """(x, y) of a `Pixel` or a `Position`."""
    if isinstance(place, Pixel):
        return _image_of(name, place, images).grid.to_sky(place.x, place.y)
    return nominal(place)


def quasar_position(label: str, place: Any, images: Mapping[str, Image]) -> Position:
    """A prior around the peak near a rough place. Priors stand as given, as does all without images."""
    name = f"quasar.images.{label}"
    if not isinstance(place, Pixel) and not (images and _is_rough(place)):
        return place
    image = _image_of(name, place, images) if isinstance(place, Pixel) else next(iter(images.values()))
    return around(*nearest_peak(image, *sky_position(name, place, images)), max(2 * image.grid.scale, 0.04))


def knot_position(place: Position | None) -> Position | None:
    return around(*nominal(place), _KNOT_SCATTER) if place is not None and _is_rough(place) else place


def nearest_peak(image: Image, x: float, y: float) -> tuple[float, float]:
    """The (x, y) of the peak at a rough place. A place beyond the image stays as it is."""
    column, row = image.grid.to_pixel(x, y)
    if not (0 <= column < image.pixels.shape[1] - 1 and 0 <= row < image.pixels.shape[0] - 1):
        return x, y
    return image.grid.to_sky(*refine_peak(image, column, row))


def lens_pixel(model: Model, images: Mapping[str, Image]) -> Pixel:
    """The origin: the main lens's position as given, or else as detected in the first image."""
    name, image = next(iter(images.items()))
    given = model.lens.position
    if isinstance(given, Pixel):
        _image_of("lens.position", given, images)
        return Pixel(given.x, given.y, given.data or name)
    if given is not None:
        column, row = image.grid.to_pixel(*nominal(given))
        return Pixel(float(column), float(row), name)
    places = model.source.quasar.images if model.source.quasar else {}
    pixels = {label: p for label, p in places.items() if isinstance(p, Pixel) and p.data in (None, name)}
    peaks = [refine_peak(_image_of(f"quasar.images.{k}", p, images), p.x, p.y) for k, p in pixels.items()]
    if model.lens.parts("light"):
        return Pixel(*find_lens(image, peaks or None), name)
    # With no galaxy to see, a search would find a knot of the ring.
    column, row = np.mean(peaks, 0) if len(peaks) > 1 else (np.array(image.pixels.shape[::-1]) - 1) / 2
    return Pixel(float(column), float(row), name)


def centred(images: Mapping[str, Image], origin: Pixel) -> dict[str, Image]:
    """The images with their origins on the lens. The others are matched to the one that defines it."""
    assert origin.data is not None
    first = replace(images[origin.data], grid=images[origin.data].grid.with_origin(origin.x, origin.y))
    return {name: first if name == origin.data else _matched(image, first) for name, image in images.items()}


def _matched(image: Image, first: Image) -> Image:
    """Start from the WCS, or from the frame's centre without one, and shift until the peaks coincide."""
    start = np.array(image.grid.reference)
    if image.grid.wcs is not None and first.grid.wcs is not None:
        by_wcs = np.array(image.grid.wcs.world_to_pixel(first.grid.wcs.pixel_to_world(*first.grid.reference)))
        start = by_wcs if ((by_wcs >= 0) & (by_wcs < image.pixels.shape[::-1])).all() else start
    image = replace(image, grid=image.grid.with_origin(*start))
    step = max(image.grid.scale, first.grid.scale) / 2
    reach = round(_LARGEST_SHIFT / step)

    def peaks(of: Image, half: int) -> np.ndarray:
        cut = of.crop(*of.grid.reference, int(1.5 * half * step / of.grid.scale) + 2)
        y, x = step * np.mgrid[-half : half + 1, -half : half + 1]
        values = ndimage.map_coordinates(mended(cut), cut.grid.to_pixel(x, y)[::-1], order=1, mode="nearest")
        sharp = ndimage.gaussian_filter(values, 1.5) - ndimage.gaussian_filter(values, 5)
        return np.sqrt(sharp.clip(0))

    match = signal.correlate(peaks(image, 2 * reach), peaks(first, reach), "valid")
    y, x = step * (np.array(np.unravel_index(match.argmax(), match.shape)) - reach)
    return replace(image, grid=image.grid.with_origin(*image.grid.to_pixel(x, y)))
