"""The sources of one field, from a catalogue."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.wcs import WCS

from refsdal.counts.angles import read_angles
from refsdal.counts.settings import Reading
from refsdal.counts.sky import deproject, project, ra_dec, unit_vectors
from refsdal.errors import InputError
from refsdal.files.tables import Table

RA_NAMES = ("ALPHA_J2000", "ALPHAWIN_J2000", "X_WORLD", "XWIN_WORLD", "RA", "RAJ2000", "RA_ICRS", "RA_DEG")
_DEC = (
    "DELTA_J2000",
    "DELTAWIN_J2000",
    "Y_WORLD",
    "YWIN_WORLD",
    "Dec",
    "DEJ2000",
    "DECJ2000",
    "DE_ICRS",
    "DEC_DEG",
)
_USUAL_NAMES = {
    "ra": RA_NAMES,
    "dec": _DEC,
    "magnitude": ("MAG_AUTO", "mag", "magnitude"),
    "redshift": ("redshift", "photo_z", "z_phot", "z_b", "z_best"),  # a bare z may be a magnitude
    "fwhm": ("FWHM_IMAGE", "FWHM_WORLD", "fwhm_arcsec"),
    "a": ("A_IMAGE", "A_WORLD"),
    "b": ("B_IMAGE", "B_WORLD"),
    "x": ("X_IMAGE", "XWIN_IMAGE", "x"),
    "y": ("Y_IMAGE", "YWIN_IMAGE", "y"),
}
_MAX_FIELD_RADIUS = 20.0  # degrees
_MASK_SIDE = 8000  # pixels, for a field that has none of its own


@dataclass
class Sources:
    """Every detection in a field, stars and artefacts included. What is not known is NaN."""

    path: Path
    directions: np.ndarray
    magnitude: np.ndarray
    z: np.ndarray
    fwhm: np.ndarray  # arcsec
    axis_ratio: np.ndarray
    wanted: np.ndarray  # passes the user's own cuts
    wcs: WCS
    has_pixels: bool  # whether the WCS leads to the pixels of the field's own image
    on_sky: bool  # otherwise the directions are invented, around RA = Dec = 0
    blank: np.ndarray | None = None  # the pixels that hold no data


def read_sources(table: Table, reading: Reading) -> Sources:
    names = {
        role: table.require(reading.columns[role]) if role in reading.columns else table.find(*usual)  # type: ignore[index]
        for role, usual in _USUAL_NAMES.items()
    }

    def needed(role: str, remedy: str = "") -> str:
        if name := names[role]:
            return name
        raise InputError(
            f"{table.path}: no column for {role} ({', '.join(_USUAL_NAMES[role][:5])}); "
            f'name it with columns = {{ {role} = "..." }}{remedy}'
        )

    def optional(role: str) -> np.ndarray:
        return table.numbers(name) if (name := names[role]) else np.broadcast_to(np.nan, len(table))

    pixels = np.column_stack([optional("x"), optional("y")]) - 1 if names["x"] and names["y"] else None
    on_sky = bool(names["ra"] or names["dec"] or pixels is None or not reading.pixel_scale)
    if on_sky:
        ra, dec = (read_angles(table, needed(role), role == "ra") for role in ("ra", "dec"))
        directions = unit_vectors(ra, dec)
    else:
        directions = invented_directions(pixels, reading.pixel_scale)  # type: ignore[arg-type]
    wcs, has_pixels = fit_wcs(table.path, directions, pixels)
    fwhm = optional("fwhm")
    if reading.min_fwhm != 0:
        name = needed("fwhm", ", or set min_fwhm = 0 if the stars are gone")
        fwhm = fwhm * _arcsec_per_unit(
            table, name, reading.pixel_scale or (pixel_size(wcs) if has_pixels else None)
        )
    magnitude, z = table.numbers(needed("magnitude")), optional("redshift")
    wanted = np.ones(len(table), bool)
    for name, limits in reading.keep.items():
        values = table.numbers(name)
        wanted &= (limits.min is None or values >= limits.min) & (limits.max is None or values <= limits.max)
    with np.errstate(divide="ignore", invalid="ignore"):
        axis_ratio = optional("b") / optional("a")
    magnitude, z = (
        np.where(np.abs(magnitude) < 90, magnitude, np.nan),
        np.where((z >= 0) & (z < 90), z, np.nan),
    )
    return Sources(table.path, directions, magnitude, z, fwhm, axis_ratio, wanted, wcs, has_pixels, on_sky)


def _arcsec_per_unit(table: Table, name: str, pixel_scale: float | None) -> float:
    described = f"{name} {table.unit(name)}".lower()
    if "arcsec" in described:
        return 1.0
    if "world" in described or "deg" in described:
        return 3600.0
    if pixel_scale is None:
        raise InputError(
            f"{table.path}: {name} is in pixels, whose size is not known; set pixel_scale in arcsec"
        )
    return pixel_scale


def invented_directions(pixels: np.ndarray, pixel_scale: float) -> np.ndarray:
    return deproject(pixels * pixel_scale, unit_vectors(0.0, 0.0)[0])


def pixel_size(wcs: WCS) -> float:
    return float(np.sqrt(abs(np.linalg.det(wcs.pixel_scale_matrix))) * 3600)


def field_center(directions: np.ndarray) -> np.ndarray:
    total = directions.sum(axis=0)
    return total / np.linalg.norm(total)


def fit_wcs(path: Path, directions: np.ndarray, pixels: np.ndarray | None) -> tuple[WCS, bool]:
    """A tangent-plane WCS, and whether it gives the catalogue's pixels to an arcsecond. If none does, the
    pixels are new ones that cover the field."""
    center = field_center(directions)
    if not (directions @ center).min() > np.cos(np.deg2rad(_MAX_FIELD_RADIUS)):
        raise InputError(
            f"{path}: sources lie over {_MAX_FIELD_RADIUS:g} degrees from the field's centre; "
            "check the positions, or split the catalogue into fields"
        )
    offsets = project(directions, center)
    if len(offsets) < 20 or not np.ptp(offsets, axis=0).all():
        raise InputError(f"{path}: {len(offsets)} sources do not outline a field; give the whole catalogue")
    scale = max(np.ptp(offsets, axis=0).max() / _MASK_SIDE, 0.25)
    matrix, origin, has_pixels = scale * np.eye(2), offsets.min(axis=0), False
    if pixels is not None and np.isfinite(pixels).all():
        design = np.column_stack([pixels, np.ones(len(pixels))])
        solution = np.linalg.lstsq(design, offsets)[0]
        if has_pixels := bool(np.percentile(np.abs(design @ solution - offsets), 99) < 1):
            matrix, origin = solution[:2].T, solution[2]
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.lonpole = ["RA---TAN", "DEC--TAN"], ra_dec(center), 180
    wcs.wcs.cd, wcs.wcs.crpix = matrix * [[-1], [1]] / 3600, 1 - np.linalg.solve(matrix, origin)
    return wcs, has_pixels
