"""Which sources count as galaxies (Fassnacht et al. 2011, section 2.3), and how deep they are complete."""

import numpy as np
from scipy.stats import binom

HST_STAR_FWHM = 0.13  # arcsec: the paper's cut, 1.3 times the width of a star in ACS images
_ABOVE_LOCUS = 1.3
_STEP = 0.25  # magnitudes


def stellar_locus(fwhm: np.ndarray) -> float | None:
    """The width of the stars, if these well-measured sources show a narrow peak at their smallest widths."""
    widths = np.sort(np.log(fwhm[fwhm > 0]))
    below = np.arange(len(widths))
    in_peak, in_both = (np.searchsorted(widths, widths + span) - below for span in (0.15, 0.45))
    # Galaxies alone spread over widths, and would put about a third of these in the first third.
    is_peak = (in_peak > in_both / 2) & (below < np.maximum(in_peak, 0.02 * len(widths)))
    surprise = -binom.logsf(in_peak - 2, in_both - 1, 1 / 3) * is_peak
    if not len(widths) or surprise.max() < -np.log(0.01):
        return None
    first = surprise.argmax()
    return float(np.exp(np.median(widths[first : first + in_peak[first]])))


def star_cut(fwhm: np.ndarray) -> float:
    """The paper's cut, unless the stars in these data are too wide for it."""
    locus = stellar_locus(fwhm)
    return _ABOVE_LOCUS * locus if locus and locus > HST_STAR_FWHM / 1.1 else HST_STAR_FWHM


def completeness_limit(magnitude: np.ndarray) -> float:
    """Where the counts first fall clearly below 80% of the power law that the brighter ones follow."""
    magnitude = magnitude[np.isfinite(magnitude)]
    edges = np.arange(np.floor(magnitude.min()), magnitude.max() + 3 * _STEP, _STEP)
    counts = np.histogram(magnitude, edges)[0]
    peak = int(np.convolve(counts, np.ones(3), "same").argmax())
    for start in range(max(peak - 6, 8), len(counts) - 1):
        bright, faint = counts[start - 8 : start - 4].sum(), counts[start - 4 : start].sum()
        growth = np.clip((faint + 1) / (bright + 1), 10**0.2, 10**0.35)  # a magnitude; galaxies have 10^0.3
        expected = 0.8 * faint * growth * (growth**0.5 - 1) / (growth - 1)  # in the next half magnitude
        found = counts[start : start + 2].sum()
        if found < expected - 2 * np.sqrt(expected):
            return float(edges[start + 1])
    return float(magnitude.max())
