"""What an image holds: the lens, a quasar's images or arcs, satellites and unrelated objects."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from refsdal.errors import InputError
from refsdal.imaging.defects import mended
from refsdal.imaging.detection import (
    SEARCH_RADIUS,
    Pixel,
    find_lens,
    find_neighbours,
    point_width,
    refine_peak,
    speckles,
)
from refsdal.imaging.image import Image
from refsdal.imaging.peaks import point_light
from refsdal.workflows.arc_focus import LEAST_SCORE
from refsdal.workflows.arc_search import LIGHT_ERROR, search_arcs
from refsdal.workflows.galaxy_light import galaxy_light
from refsdal.workflows.quasar_search import LensedQuasar, search_quasar, without_points
from refsdal.workflows.satellites import Satellite, find_satellites


@dataclass(frozen=True, eq=False)
class Discovery:
    """Positions are pixels of the whole image, and `theta_e` is None if nothing seems to be lensed.

    `residual` is the searched cutout less the lens's light, with its grid's origin on the lens. `unrelated`
    marks the objects in it that are neither lensed nor satellites.
    """

    lens: Pixel
    quasar_images: list[Pixel]
    theta_e: float | None
    satellites: list[Satellite]
    residual: Image
    unrelated: np.ndarray


def find_quasar_images(image: Image) -> list[Pixel]:
    """The pixels of a lensed quasar's images, brightest first; none if the source is a galaxy."""
    stamp, corner = _middle(image)
    return [_pixel(at + corner) for at in _image_pixels(stamp, _quasar(stamp))]


def discover(image: Image) -> Discovery:
    """Look around the grid's origin, which is by default the middle of the frame."""
    stamp, corner = _middle(image)
    quasar = _quasar(stamp)
    points = _image_pixels(stamp, quasar)
    if quasar is None:
        (lens, mass), center = _lens_of_arcs(stamp), 0j
    else:
        lens = find_lens(stamp, points) if quasar.galaxy is None else _pixel(quasar.galaxy)
        mass, center = quasar.fit.mass, quasar.fit.center - complex(*stamp.grid.to_sky(*lens))
    stamp = replace(stamp, grid=stamp.grid.with_origin(*lens))

    values = mended(stamp)
    fwhm = point_width(stamp, values)
    light = galaxy_light(without_points(stamp, points, fwhm), *lens)
    glare = point_light(values - light, points, fwhm)
    galaxy = light - light.min()
    sigma = np.sqrt(stamp.variance(values) + (2 * LIGHT_ERROR * galaxy) ** 2 + (glare / 2) ** 2)
    rest = replace(stamp, pixels=(values - light - glare) * stamp.usable, sigma=sigma, exposure=None)

    rows, columns = np.indices(values.shape)
    sources = quasar.images if quasar else []
    spikes = speckles(sources, columns, rows, fwhm)

    x, y = stamp.grid.coordinates()
    theta_e = None if mass is None else float(mass[0])
    protected = np.hypot(x, y) < 1.7 * (theta_e or 0)
    flux = galaxy[protected].sum()
    satellites = (
        find_satellites(rest, sources, fwhm, mass, center, flux) if mass is not None and flux > 0 else []
    )
    for at in [*points, *(satellite.pixel for satellite in satellites)]:
        place = stamp.grid.to_sky(*at)
        protected |= np.hypot(x - place[0], y - place[1]) < 0.5 * (theta_e or 0)
    return Discovery(
        lens=_pixel(lens + corner),
        quasar_images=[_pixel(at + corner) for at in points],
        theta_e=theta_e,
        satellites=[found._replace(pixel=_pixel(found.pixel + corner)) for found in satellites],
        residual=replace(stamp, pixels=(values - light) * stamp.usable),
        unrelated=find_neighbours(rest.pixels / np.hypot(sigma, spikes), protected),
    )


def _quasar(stamp: Image) -> LensedQuasar | None:
    """Two stars can flank a galaxy by chance: clear arcs well inside a pair give that away."""
    quasar = search_quasar(stamp)
    if quasar is None or quasar.galaxy is None or len(quasar.images) > 2:
        return quasar
    rest = without_points(stamp, np.array(quasar.images)[:, :2], 2 * quasar.images[0].fwhm)
    with suppress(InputError):
        arcs = search_arcs(replace(rest, grid=rest.grid.with_origin(*quasar.galaxy)))[0]
        if arcs.score > 4 * LEAST_SCORE and arcs.theta_e < 0.7 * quasar.fit.mass[0]:
            return None
    return quasar


def _lens_of_arcs(stamp: Image) -> tuple[Pixel, np.ndarray | None]:
    """The lens's pixel and mass. Where it is too faint to see, the arcs focus better about the origin."""
    origin, places, found = stamp.grid.reference, [], []
    with suppress(InputError):
        places.append(find_lens(stamp))
    if not places or np.hypot(*np.subtract(places[0], origin)) > 3:
        places.append(origin)
    for place, weight in zip(places, (2, 1), strict=False):
        with suppress(InputError):
            best = search_arcs(replace(stamp, grid=stamp.grid.with_origin(*place)))[0]
            mass = np.array([best.theta_e, best.e1, best.e2, best.gamma1, best.gamma2])
            found.append((weight * best.score, place, mass))
    return max(found, key=lambda one: one[0])[1:] if found else (find_lens(stamp), None)


def psf_excess(image: Image) -> float:
    """The PSF's width over that of the image's sharpest bright peaks, which should not be much above 1."""
    stamp = replace(_middle(image)[0], psf=None)
    return image.psf.fwhm / point_width(stamp, mended(stamp)) if image.psf else 1.0


def _middle(image: Image) -> tuple[Image, np.ndarray]:
    """The cutout around the grid's origin that is searched, and its first pixel."""
    column, row = image.grid.reference
    whole = max(column, row, image.pixels.shape[1] - column, image.pixels.shape[0] - row)
    half_width = int(min(max((SEARCH_RADIUS + 2) / image.grid.scale, 20), whole))
    return image.crop(column, row, half_width), np.round([column, row]) - half_width


def _image_pixels(stamp: Image, quasar: LensedQuasar | None) -> np.ndarray:
    """Damaged cores are bridged. Images that blend are left as the search split them."""
    rough = np.reshape([peak[:2] for peak in quasar.images] if quasar else [], (-1, 2))
    refined = np.reshape([refine_peak(stamp, *at) for at in rough], (-1, 2))
    merged = (np.linalg.norm(refined - refined[:, None], axis=-1) < 1).sum(0) > 1
    return np.where(merged[:, None], rough, refined)


def _pixel(at: np.ndarray) -> Pixel:
    return float(at[0]), float(at[1])
