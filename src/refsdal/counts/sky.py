"""Directions as unit vectors, which know no seam at RA = 0 and no pole, and the search for neighbours."""

from collections.abc import Iterator

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS
from scipy.spatial import KDTree

ARCSEC = np.pi / 648000  # radians
_PAIRS_AT_ONCE = 1_000_000


def unit_vectors(ra: np.ndarray | float, dec: np.ndarray | float) -> np.ndarray:
    """(n, 3) directions from degrees."""
    directions = np.empty((np.size(ra), 3))  # filled in place, since catalogues are large
    x, y, z = directions.T
    np.cos(np.deg2rad(ra, out=y), out=x)
    np.sin(y, out=y)
    ring = np.cos(np.deg2rad(dec, out=z))
    x *= ring
    y *= ring
    np.sin(z, out=z)
    return directions


def ra_dec(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.rad2deg(np.arctan2(y, x)) % 360, np.rad2deg(np.arctan2(z, np.hypot(x, y)))


def pixel_directions(wcs: WCS, pixels: np.ndarray) -> np.ndarray:
    sky = wcs.pixel_to_world(*pixels.T).icrs
    return unit_vectors(sky.ra.deg, sky.dec.deg)


def direction_pixels(wcs: WCS, directions: np.ndarray) -> np.ndarray:
    """The 0-based x and y, as (2, n)."""
    return np.array(SkyCoord(*ra_dec(directions), unit="deg").to_pixel(wcs))


def tangent_axes(center: np.ndarray) -> np.ndarray:
    """The west and north directions at each centre, as (..., 2, 3)."""
    ra = np.arctan2(center[..., 1], center[..., 0])
    west = np.stack([np.sin(ra), -np.cos(ra), np.zeros_like(ra)], axis=-1)
    return np.stack([west, np.cross(west, center)], axis=-2)


def project(directions: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Gnomonic offsets (west, north) from one centre, in arcseconds."""
    return directions @ tangent_axes(center).T / (directions @ center)[..., None] / ARCSEC


def deproject(offsets: np.ndarray, center: np.ndarray) -> np.ndarray:
    """The directions of (n, 2) offsets from each centre, as (..., n, 3)."""
    directions = center[..., None, :] + ARCSEC * offsets @ tangent_axes(center)
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def chord(arcsec: float) -> float:
    return 2 * np.sin(arcsec * ARCSEC / 2)


def arc(chords: np.ndarray) -> np.ndarray:
    """The angles of chords, in arcseconds."""
    return 2 * np.arcsin(chords / 2) / ARCSEC


def sky_order(directions: np.ndarray) -> np.ndarray:
    """An order that keeps neighbours on the sky close in memory, which makes searches much faster."""
    cell = np.zeros(len(directions), np.uint16)
    for axis in tangent_axes(directions[0]) if len(directions) else ():
        offset = directions @ axis
        offset -= offset.min()
        offset *= 255.9 / (offset.max() + 1e-12)
        cell = 256 * cell + offset.astype(np.uint16)
    return np.argsort(cell, kind="stable")


def search_tree(points: np.ndarray, period: float | None = None) -> KDTree:
    """A tree that is quick to build: for a catalogue, building takes longer than searching."""
    leafsize = 256 if len(points) > 2_000_000 else 64
    return KDTree(points, leafsize=leafsize, balanced_tree=False, compact_nodes=False, boxsize=period)


def neighbours(tree: KDTree, centers: np.ndarray, reach: float) -> Iterator[tuple[slice, np.ndarray]]:
    """Pairs within `reach`, for one slice of the centres at a time so that memory stays bounded.

    Each pair has the centre's index in the slice ("i"), the point's index ("j") and their distance ("v").
    """
    start, step = 0, 256
    while start < len(centers):
        chunk = slice(start, min(start + step, len(centers)))
        around = KDTree(centers[chunk], leafsize=1, boxsize=tree.boxsize)
        pairs = around.sparse_distance_matrix(tree, reach, output_type="ndarray")
        yield chunk, pairs
        start, step = chunk.stop, max(1, min(4 * step, step * _PAIRS_AT_ONCE // (len(pairs) + 1)))
