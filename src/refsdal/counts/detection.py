"""The sources of one field, detected on its image as SExtractor's default settings would."""

from pathlib import Path

import numpy as np
import sep
from scipy.ndimage import map_coordinates

from refsdal.counts.catalogue import Sources, fit_wcs, invented_directions, pixel_size
from refsdal.counts.settings import Reading
from refsdal.counts.sky import pixel_directions
from refsdal.errors import InputError
from refsdal.files.fits import read_fits_image, read_wcs

_THRESHOLD = 1.5  # sigma of an unsmoothed pixel
_KRON_FACTOR, _SMALLEST_KRON = 2.5, 1.4


def detect(image: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
    """x, y (0-based), flux in the Kron ellipse, fwhm and axis ratio. `weight` is a relative inverse variance.

    The FWHM is twice the half-light radius, as for a Gaussian. It is not SExtractor's, so cut at the locus.
    """
    blank = ~(np.isfinite(image) & (weight > 0))
    image = np.where(blank, 0, image).astype(np.float32)
    background = sep.Background(image, mask=blank)
    image -= background.back()
    relative = np.where(blank, 1, weight) ** -0.5
    noise = (relative * background.globalrms / np.median(relative[~blank])).astype(np.float32)
    sep.set_extract_pixstack(max(300_000, image.size // 4))
    sep.set_sub_object_limit(16_384)
    found, segments = sep.extract(
        image, _THRESHOLD, err=noise, mask=blank, filter_type="conv", segmentation_map=True
    )
    segments[blank] = -1
    measured = [_measure(image, segments, number, source) for number, source in enumerate(found, 1)]
    flux, half_light = np.reshape(measured, (-1, 2)).T
    return {
        "x": found["x"],
        "y": found["y"],
        "flux": flux,
        "fwhm": 2 * half_light,
        "axis_ratio": found["b"] / found["a"],
    }


def _measure(image: np.ndarray, segments: np.ndarray, number: int, source: np.void) -> tuple[float, float]:
    """Kron flux and half-light radius. A neighbour's pixels are replaced by those opposite the centre."""
    x, y, a, b = (float(source[name]) for name in "xyab")
    reach = int(6 * _KRON_FACTOR * a) + 2
    window = tuple(slice(max(int(c) - reach, 0), int(c) + reach + 1) for c in (y, x))
    x, y = x - window[1].start, y - window[0].start
    foreign = (segments[window] != 0) & (segments[window] != number)
    stamp = np.where(foreign, 0, image[window])
    rows, columns = np.nonzero(foreign)
    stamp[rows, columns] = map_coordinates(stamp, np.rint([2 * y - rows, 2 * x - columns]), order=0)
    ellipse = ([x], [y], [a], [b], [np.clip(source["theta"], -np.pi / 2, np.pi / 2)])
    kron = _KRON_FACTOR * np.fmax(sep.kron_radius(stamp, *ellipse, 6.0)[0], _SMALLEST_KRON)
    flux = sep.sum_ellipse(stamp, *ellipse, kron, subpix=1)[0]
    return flux[0], sep.flux_radius(stamp, [x], [y], [6 * a], 0.5, normflux=flux)[0][0]


def detect_sources(path: Path, weight_path: Path | None, reading: Reading) -> Sources:
    if reading.zero_point is None:
        raise InputError(
            f"{path}: an image needs zero_point, the magnitude of a source whose pixels sum to 1"
        )
    image, header = read_fits_image(path)
    wcs = read_wcs(path, header)
    scale = pixel_size(wcs) if wcs else reading.pixel_scale
    if scale is None:
        raise InputError(f"{path}: has no WCS; set pixel_scale in arcsec")
    # Without a weight map, exact zeros are the margins of a mosaic.
    weight = read_fits_image(weight_path)[0] if weight_path else (image != 0).astype(np.float32)
    if weight.shape != image.shape:
        raise InputError(
            f"{weight_path}: its shape {weight.shape} is not the image's; give the image's weight map"
        )
    blank = ~(np.isfinite(image) & (weight > 0))
    found = {"x": np.zeros(0)} if blank.all() else detect(image, weight)
    if len(found["x"]) < 20:
        raise InputError(
            f"{path}: {len(found['x'])} sources are too few for a field; check the image and weights"
        )
    pixels = np.column_stack([found["x"], found["y"]])
    directions = pixel_directions(wcs, pixels) if wcs else invented_directions(pixels, scale)
    magnitude = reading.zero_point - 2.5 * np.log10(np.where(found["flux"] > 0, found["flux"], np.nan))
    return Sources(
        path,
        directions,
        magnitude,
        z=np.full(len(pixels), np.nan),
        fwhm=found["fwhm"] * scale,
        axis_ratio=found["axis_ratio"],
        wanted=np.ones(len(pixels), bool),
        wcs=wcs or fit_wcs(path, directions, pixels)[0],
        has_pixels=True,
        on_sky=wcs is not None,
        blank=blank,
    )
