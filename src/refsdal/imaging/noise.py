"""An image's noise, from the user's maps and numbers, its header, or the frame itself."""

import re
from dataclasses import dataclass

import numpy as np
from astropy.io import fits
from scipy import ndimage

from refsdal.errors import InputError
from refsdal.imaging.masks import Map, label, read_map
from refsdal.imaging.pixels import robust_scatter

LAG = 4  # pixels, beyond the reach of drizzle's correlation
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
    if given:
        ((key, value),) = given.items()
        sigma, origin = _given_sigma(key, value, pixels), label(key, value)
    else:
        sigma, origin = np.broadcast_to(sky_scatter(pixels), pixels.shape), "the scatter of the frame's sky"
    if noise is not None and exposure_time is None and gain is None:
        return Noise(sigma, None, origin)
    exposure = _exposure(header, exposure_time, gain, sigma)
    if exposure is None or _holds_photon_noise(pixels, sigma, exposure):
        return Noise(sigma, None, origin)
    return Noise(sigma, exposure, f"{origin}, plus the photon noise of the sources")


def sky_scatter(pixels: np.ndarray) -> float:
    """The standard deviation of one pixel in the faintest part of the frame, NaN pixels aside.

    It comes from second differences over LAG pixels, which cancel smooth light and do not feel correlation.
    """
    lag = min(LAG, max(1, min(pixels.shape) // 8))
    rows, columns = (slice(max(0, side // 2 - 1000), side // 2 + 1000) for side in pixels.shape)
    pixels = pixels[rows, columns]
    across = pixels[:, : -2 * lag] - 2 * pixels[:, lag:-lag] + pixels[:, 2 * lag :]
    differences = (across[lag:] - across[:-lag]) / np.sqrt(12)
    level = ndimage.uniform_filter(np.nan_to_num(pixels), 2 * lag + 3)[lag // 2 :, lag:-lag][
        : len(differences)
    ]
    good = np.isfinite(differences) & (differences != 0)
    if good.sum() < 20:
        raise InputError("noise: the image has too little sky to measure it; give noise or background_rms")
    return robust_scatter(differences[good & (level <= np.quantile(level[good], 0.4))])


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
    if gain is None:
        gain = 1.0 if unit.startswith("e") else _card(header, "GAIN", "EGAIN", "CCDGAIN", "ATODGAIN") or 1.0
    if counts and not counts[2]:
        return np.broadcast_to(gain, sigma.shape)
    if time is None:
        return None
    if unit == "mjy/sr" and (conversion := _card(header, "PHOTMJSR")):
        gain /= conversion
    elif not counts and exposure_time is None and (unit or np.nanmedian(sigma) > 1):
        return None  # With no unit, a noise under one count shows that the pixels are rates.
    return gain * _positive_map("exposure_time", time, np.isfinite(sigma))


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
