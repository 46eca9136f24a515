"""An image's noise, from the user's maps and numbers, its header, or the frame itself."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy import ndimage

from refsdal.errors import InputError
from refsdal.imaging.exposure import electrons_per_unit
from refsdal.imaging.masks import Map, label, read_map
from refsdal.imaging.pixels import robust_scatter, shifted, typical

LAG = 3  # pixels, beyond the reach of drizzle's correlation
MARKER = 1e5  # a sigma this many times the sky's marks a masked pixel

EXTENSIONS = {
    **dict.fromkeys(("ERR", "ERROR", "RMS", "SIGMA", "NOISE"), "noise"),
    **dict.fromkeys(("VAR", "VARIANCE"), "variance"),
    **dict.fromkeys(("IVAR", "INVVAR"), "weight"),
    **dict.fromkeys(("WHT", "WEIGHT"), "relative weight"),
}
"""The kind of map in each extension that may come with an image. A WHT may be an exposure map."""

_POWERS = {"noise": 1, "background_rms": 1, "variance": 0.5, "weight": -0.5, "relative weight": -0.5}


@dataclass(frozen=True)
class Noise:
    """variance = sigma^2 + signal / exposure. Both maps are NaN at pixels that they rule out."""

    sigma: np.ndarray
    exposure: np.ndarray | None
    origin: str


def find_noise(
    pixels: np.ndarray,
    header: fits.Header,
    given: tuple[str, Map | float] | None,
    exposure_time: Map | float | None,
    gain: float | None,
) -> Noise:
    """The noise of `pixels`, which are NaN where unusable. `given` is a kind of noise map, and that map."""
    kind, value = given or ("relative weight", 1.0)
    usable = np.isfinite(pixels)
    sigma, origin = _positive_map(kind, value, usable) ** _POWERS[kind], label(kind, value)
    if sigma.ndim:
        sigma[sigma > MARKER * typical(sigma, 0.02)] = np.nan
    measured = kind == "relative weight"
    if measured:
        sigma = np.where(_blank(pixels), np.nan, sigma)
        sigma *= _measured_scale(pixels / sigma)
        origin = "the scatter of the sky" + (f", varying with the {origin}" if given else "")
    elif isinstance(value, str | Path) and (excess := sky_scatter(pixels / sigma) or 0) > 10:
        raise InputError(
            f"{origin}: the sky scatters {excess:.3g} times more than this allows; noise is a standard "
            "deviation and weight an inverse variance, in the image's unit"
        )
    sigma = np.broadcast_to(sigma, pixels.shape)
    if kind in ("noise", "variance") and exposure_time is None and gain is None:
        return Noise(sigma, None, origin)
    time = None if exposure_time is None else _positive_map("exposure_time", exposure_time, usable)
    electrons = electrons_per_unit(header, time, gain, typical(sigma))
    if electrons is None or _holds_photon_noise(pixels, sigma, electrons):
        return Noise(sigma, None, origin)
    exposure = np.broadcast_to(electrons, pixels.shape)
    if measured:  # The scatter included the photon noise of the light that fills the frame.
        photons = typical(_smoothed(_central(pixels)), 0.2) / typical(exposure) / typical(sigma) ** 2
        sigma = sigma * np.sqrt(1 - np.clip(photons, 0, 0.9))
    return Noise(sigma, exposure, f"{origin}, plus the photon noise of the sources")


def sky_scatter(pixels: np.ndarray) -> float | None:
    """The standard deviation of one pixel in the faintest 40% of the frame, or None with too few to tell.

    It comes from diagonal fourth differences in steps of LAG pixels, which cancel smooth light and do not
    feel correlation. NaN pixels are ignored, and so is all beyond the central 2000 x 2000.
    """
    pixels = _central(pixels)
    weights = np.array([1, -4, 6, -4, 1]) / np.sqrt(70)
    lines = ([shifted(pixels, k * LAG, k * LAG * way, np.nan) for k in range(-2, 3)] for way in (1, -1))
    differences = np.array([np.tensordot(weights, line, 1) for line in lines])
    good = np.isfinite(differences)
    if good.sum() < 100:
        return None
    level = _smoothed(pixels)
    return robust_scatter(differences[good & (level <= np.quantile(level[good.any(0)], 0.4))])


def _central(pixels: np.ndarray) -> np.ndarray:
    return pixels[tuple(slice(max(0, side // 2 - 1000), side // 2 + 1000) for side in pixels.shape)]


def _smoothed(pixels: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter(np.nan_to_num(pixels, nan=typical(pixels)), 4 * LAG + 1)


def _measured_scale(pixels: np.ndarray) -> float:
    scatter = sky_scatter(pixels)
    if not scatter or scatter < 1e-9 * abs(typical(pixels)):
        raise InputError("noise: the image has too little noisy sky to measure; give noise or background_rms")
    return scatter


def _blank(pixels: np.ndarray) -> np.ndarray:
    """Patches of exact zeros, which is how mosaics mark what was not observed."""
    return ndimage.maximum_filter(ndimage.minimum_filter(pixels == 0, 5), 5)


def _positive_map(key: str, value: Map | float, usable: np.ndarray) -> np.ndarray:
    """The map or number, with NaN where it is zero or not finite, as it is in masked pixels."""
    values = read_map(key, value, usable.shape)
    if negative := np.count_nonzero((values < 0) & usable):
        where = f" in {negative} pixels; mask them, or" if values.ndim else ";"
        raise InputError(f"{label(key, value)}: is negative{where} give positive values")
    valid = np.isfinite(values) & (values > 0)
    if not (valid & usable).any():
        raise InputError(f"{label(key, value)}: is zero or not finite everywhere; give positive values")
    return np.where(valid, values, np.nan)


def _holds_photon_noise(pixels: np.ndarray, sigma: np.ndarray, exposure: np.ndarray | float) -> bool:
    """Whether the map already rises on the brightest pixels, as their photon noise would make it."""
    bright = (pixels >= typical(pixels, 0.995)) & np.isfinite(sigma) & np.isfinite(exposure)
    if not bright.any():
        return False
    photons = (pixels[bright] - typical(pixels)) / np.broadcast_to(exposure, pixels.shape)[bright]
    return bool(np.median(sigma[bright]) ** 2 - typical(sigma) ** 2 > 0.2 * np.median(photons) > 0)
