"""An image's noise, from the user's maps and numbers, its header, or the frame itself."""

import re
from dataclasses import dataclass

import numpy as np
from astropy.io import fits
from scipy import ndimage

from refsdal.errors import InputError
from refsdal.imaging.masks import Map, label, read_map
from refsdal.imaging.pixels import robust_scatter, shifted

LAG = 3  # pixels, beyond the reach of drizzle's correlation
MARKER = 1e5  # a sigma this many times the sky's marks a masked pixel


@dataclass(frozen=True)
class Noise:
    """variance = sigma^2 + signal / exposure. Both maps are NaN at pixels that they rule out."""

    sigma: np.ndarray
    exposure: np.ndarray | None
    origin: str


def find_noise(
    pixels: np.ndarray,
    header: fits.Header,
    *,
    noise: Map | float | None,
    weight: Map | None,
    background_rms: Map | float | None,
    exposure_time: Map | float | None,
    gain: float | None,
) -> Noise:
    """The noise of `pixels`, which are NaN where they are unusable."""
    options = {"noise": noise, "weight": weight, "background_rms": background_rms}
    given = {key: value for key, value in options.items() if value is not None}
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)}: each sets the noise; give only one")
    if not given:
        exposure = _exposure(header, exposure_time, gain, np.broadcast_to(sky_scatter(pixels), pixels.shape))
        sigma, origin = np.broadcast_to(sky_scatter(pixels, exposure), pixels.shape), "the scatter of the sky"
    else:
        ((key, value),) = given.items()
        sigma, origin = _given_sigma(key, value, pixels), label(key, value)
        total = key == "noise" and exposure_time is None and gain is None
        exposure = None if total else _exposure(header, exposure_time, gain, sigma)
    if exposure is None or _holds_photon_noise(pixels, sigma, exposure):
        return Noise(sigma, None, origin)
    return Noise(sigma, exposure, f"{origin}, plus the photon noise of the sources")


def sky_scatter(pixels: np.ndarray, exposure: np.ndarray | None = None) -> float:
    """The standard deviation of one pixel in the faintest 40% of the frame, less the sources' photon noise.

    It comes from diagonal fourth differences in steps of LAG pixels, which cancel smooth light and do not feel
    correlation. NaN pixels and blank areas are ignored, and so is all beyond the central 2000 x 2000.
    """
    window = tuple(slice(max(0, side // 2 - 1000), side // 2 + 1000) for side in pixels.shape)
    pixels = pixels[window]
    weights = np.array([1, -4, 6, -4, 1]) / np.sqrt(70)
    lines = ([shifted(pixels, k * LAG, k * LAG * way, np.nan) for k in range(-2, 3)] for way in (1, -1))
    differences = np.array([np.tensordot(weights, line, 1) for line in lines])
    good = (np.abs(differences) > 0).all(0)
    if good.sum() < 50:
        raise InputError("noise: the image has too little sky to measure it; give noise or background_rms")
    level = ndimage.uniform_filter(np.nan_to_num(pixels, nan=np.nanmedian(pixels)), 4 * LAG + 1)
    faint = good & (level <= np.quantile(level[good], 0.4))
    variance = robust_scatter(differences[:, faint]) ** 2
    photons = 0 if exposure is None else np.nanmean((level.clip(0) / exposure[window])[faint])
    return float(np.sqrt(max(variance / 4, variance - photons)))


def _positive_map(key: str, value: Map | float, usable: np.ndarray) -> np.ndarray:
    """The map, with NaN where it is zero or not finite, as it is in masked pixels."""
    values = read_map(key, value, usable.shape)
    if negative := np.count_nonzero(values[usable] < 0):
        where = "" if negative == usable.sum() else f" in {negative} pixels"
        raise InputError(
            f"{label(key, value)}: is negative{where}; give positive values, or mask those pixels"
        )
    valid = np.isfinite(values) & (values > 0)
    if not (valid & usable).any():
        raise InputError(f"{label(key, value)}: is zero or not finite everywhere; give positive values")
    return np.where(valid, values, np.nan)


def _given_sigma(key: str, value: Map | float, pixels: np.ndarray) -> np.ndarray:
    values = _positive_map(key, value, np.isfinite(pixels))
    sigma = values**-0.5 if key == "weight" else values
    return np.where(sigma < MARKER * np.nanquantile(sigma, 0.02), sigma, np.nan)


def _exposure(
    header: fits.Header, exposure_time: Map | float | None, gain: float | None, sigma: np.ndarray
) -> np.ndarray | None:
    """Electrons per unit of the image, or None where that is not known."""
    unit = re.sub(r"\s", "", str(header.get("BUNIT", ""))).lower()
    counts = re.fullmatch(
        r"(e-?|electrons?|counts?|cts?|adu|dn)(/s|/sec|/second|\.?s\^?-1|\.?s\*\*-1)?", unit
    )
    time = _card(header, "XPOSURE", "EXPTIME") if exposure_time is None else exposure_time
    if gain is None and counts and not unit.startswith("e"):
        gain = _card(header, "GAIN", "EGAIN", "CCDGAIN", "ATODGAIN")
    if unit == "mjy/sr" and (conversion := _card(header, "PHOTMJSR")):
        gain = (gain or 1) / conversion
    elif unit and not counts and gain is None:
        if exposure_time is not None:
            raise InputError(
                f"exposure_time: the image is in {header['BUNIT']}; add gain, the electrons per second "
                "in one such unit, or give a noise map"
            )
        return None
    is_rate = bool(counts[2]) if counts else bool(unit) or exposure_time is not None
    if not unit and not is_rate:  # A sum of counts cannot have a noise under one electron.
        is_rate = time is not None and bool(
            np.nanmedian(sigma) * (gain or 1) < 1 < np.nanmedian(sigma) * time
        )
        if not is_rate and gain is None:
            return None
    if not is_rate:
        return np.broadcast_to(gain or 1.0, sigma.shape)
    return None if time is None else (gain or 1) * _positive_map("exposure_time", time, np.isfinite(sigma))


def _card(header: fits.Header, *keys: str) -> float | None:
    """The first of these cards that holds a positive number."""
    values = (header.get(key) for key in keys)
    return next((float(value) for value in values if isinstance(value, int | float) and value > 0), None)


def _holds_photon_noise(pixels: np.ndarray, sigma: np.ndarray, exposure: np.ndarray) -> bool:
    """Whether the map already rises on the brightest pixels as their photon noise would make it."""
    photons = pixels / exposure
    good = np.isfinite(photons + sigma)
    bright = good & (pixels >= np.quantile(pixels[good], 0.995))
    return bool(
        np.median(sigma[bright] ** 2) - np.median(sigma[good] ** 2) > 0.2 * np.median(photons[bright]) > 0
    )
