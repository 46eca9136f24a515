"""Galaxies beside the lens, told from knots in the arcs by their lack of counter-images."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from refsdal.imaging import peaks
from refsdal.imaging.detection import Pixel, PointSource, round_peaks, speckles
from refsdal.imaging.image import Image
from refsdal.workflows.simple_lens import images_of, trace

_MOST = 3
_LONGEST = 1.8  # axis ratio
_REACH = 2.0  # Einstein radii; the shear stands in for what lies further out
_LARGEST_UNRESOLVED = 0.12  # share of the lens's Einstein radius; a brighter galaxy is wider than the PSF
_LEAST_SHARE = (0.04, 0.15)  # of the lens's Einstein radius: on or inside the ring, and at the reach


class Satellite(NamedTuple):
    """`theta_e` (arcsec) is the lens's, times the root of their ratio of fluxes (Faber and Jackson)."""

    pixel: Pixel
    theta_e: float


def find_satellites(
    residual: Image,
    quasar: list[PointSource],
    fwhm: float,
    mass: np.ndarray,
    center: complex,
    lens_flux: float,
) -> list[Satellite]:
    """The most massive first. `residual` lacks the lens's and the quasar's light, and has their errors."""
    found: list[Satellite] = []
    smooth = ndimage.gaussian_filter(residual.pixels, peaks.matched_width(fwhm))
    x, y = residual.grid.coordinates()
    for peak in round_peaks(residual.pixels, residual.sigma**2, 1.5 * fwhm, 5, 0.6):
        z = complex(*residual.grid.to_sky(peak.column, peak.row)) - center
        share = np.sqrt(1.7 * peak.height * peak.fwhm**2 / lens_flux)
        radius = abs(z) / mass[0]
        if not 0.2 < radius < _REACH or share < np.interp(radius, [1.3, _REACH], _LEAST_SHARE):
            continue
        row, column = np.clip(np.round([peak.row, peak.column]), 0, np.array(smooth.shape) - 1).astype(int)
        repeated = any(np.hypot(*np.subtract(other.pixel, peak[:2])) < 2 * peak.fwhm for other in found)
        star = peak.fwhm < 1.15 * fwhm and share > _LARGEST_UNRESOLVED
        if repeated or star or _is_speckle(smooth, peak, quasar, fwhm):
            continue
        if _is_round(smooth, (row, column)) and not _is_lensed(
            smooth, x + 1j * y - center, mass, z, residual.usable
        ):
            found.append(Satellite((peak.column, peak.row), float(min(share, 1) * mass[0])))
    return sorted(found, key=lambda satellite: -satellite.theta_e)[:_MOST]


def _is_speckle(smooth: np.ndarray, peak: PointSource, quasar: list[PointSource], fwhm: float) -> bool:
    """Whether a peak is faint enough to be part of one image's PSF, and the other images have it too."""
    if peak.height > speckles(quasar, peak.column, peak.row, fwhm):
        return False
    owner = max(quasar, key=lambda image: speckles([image], peak.column, peak.row, fwhm))
    columns, rows, heights = np.array(quasar).T[:3]
    places = [rows + peak.row - owner.row, columns + peak.column - owner.column]
    shares = ndimage.map_coordinates(smooth, places, order=1) / heights
    own = quasar.index(owner)
    return bool(np.median(np.delete(shares, own)) > 0.4 * shares[own])


def _is_round(smooth: np.ndarray, summit: tuple[int, int]) -> bool:
    """Whether the light above 40% of the peak is an island around it, and not part of an arc."""
    top = smooth[summit]
    islands, _ = ndimage.label(smooth >= 0.4 * top)
    offsets = np.argwhere(islands == islands[summit]) - summit
    minor, major = np.linalg.eigvalsh(offsets.T @ offsets / len(offsets)) + 1 / 12
    return bool(
        top > 0 and major < _LONGEST**2 * minor and smooth[islands == islands[summit]].max() < 1.2 * top
    )


def _is_lensed(
    smooth: np.ndarray, grid: np.ndarray, mass: np.ndarray, z: complex, usable: np.ndarray
) -> bool:
    """Whether the light at z has a counterpart at its most magnified other image."""
    places, magnification = images_of(mass, trace(mass, np.array([z]))[0])
    if len(places) < 2:
        return False
    own = np.abs(places - z).argmin()
    strength = np.abs(np.delete(magnification, own) / magnification[own])
    near = np.abs(grid - np.delete(places, own)[strength.argmax()]) < 0.15 * mass[0]
    if strength.max() < 0.2 or not usable[near].any():
        return False  # That image would not show.
    return bool(smooth[near].max() > 0.4 * min(strength.max(), 1) * smooth.flat[np.abs(grid - z).argmin()])
