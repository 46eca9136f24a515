"""The number of electrons behind one unit of an image, which sets the photon noise of its sources."""

import re

import numpy as np
from astropy.io import fits

from refsdal.errors import InputError

_COUNTS = re.compile(r"(e-?|electrons?|counts?|cts?|adu|dn)(/s|/sec|/second|\.?s(?:\^|\*\*)?-1)?")


def electrons_per_unit(
    header: fits.Header, exposure_time: np.ndarray | None, gain: float | None, sky_noise: float
) -> np.ndarray | float | None:
    """The gain for counts, and gain x time for rates. None where header and user leave that in doubt."""
    unit = re.sub(r"\s", "", str(header.get("BUNIT", ""))).lower()
    time = _card(header, "XPOSURE", "EXPTIME") if exposure_time is None else exposure_time
    if counts := _COUNTS.fullmatch(unit):
        if gain is None and not unit.startswith("e"):
            gain = _card(header, "GAIN", "EGAIN", "CCDGAIN", "ATODGAIN")
        if not counts[2]:
            return gain or 1.0
    elif unit == "mjy/sr" and (per_count_rate := _card(header, "PHOTMJSR")):
        gain = (gain or 1.0) / per_count_rate
    elif unit and gain is None:
        if exposure_time is None:
            return None
        raise InputError(
            f"exposure_time: the image is in {header['BUNIT']}; add gain, the electrons per second "
            "in one such unit, or give a noise map"
        )
    elif not unit and exposure_time is None:
        # Counts have a noise above one electron, so a noise that needs the time to get there is of a rate.
        electrons = sky_noise * (gain or 1.0)
        if time is None or not electrons < 1 < electrons * time:
            return gain
    return None if time is None else (gain or 1.0) * time


def _card(header: fits.Header, *keys: str) -> float | None:
    """The first of these cards that holds a positive number."""
    values = (header.get(key) for key in keys)
    return next((float(value) for value in values if isinstance(value, int | float) and value > 0), None)
