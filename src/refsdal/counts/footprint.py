"""The part of the sky that a field covers: the outline of its sources, less its gaps and masks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.wcs import WCS
from scipy.spatial import ConvexHull

from refsdal.counts.catalogue import Sources, field_center
from refsdal.counts.sky import direction_pixels, project, search_tree
from refsdal.errors import InputError
from refsdal.files.ds9 import read_regions, region_mask
from refsdal.files.fits import read_fits_image, read_wcs, split_extension

_GAP_SOURCES = 40  # an empty disc that should hold this many sources is a gap in the data, not a void


@dataclass
class Mask:
    masked: np.ndarray
    wcs: WCS

    def hides(self, directions: np.ndarray) -> np.ndarray:
        x, y = np.rint(direction_pixels(self.wcs, directions))
        hidden = (x >= 0) & (x < self.masked.shape[1]) & (y >= 0) & (y < self.masked.shape[0])
        hidden[hidden] = self.masked[y[hidden].astype(int), x[hidden].astype(int)]
        return hidden


def read_mask(path: Path, sources: Sources) -> Mask:
    """DS9 regions, whose insides are masked, or a FITS image, whose pixels are masked unless they are 0."""
    if {".fits", ".fit", ".fts"} & {suffix.lower() for suffix in split_extension(path)[0].suffixes}:
        image, header = read_fits_image(path)
        wcs = read_wcs(path, header) if sources.on_sky else None
        _check_frame(path, sources, in_pixels=wcs is None, on_sky=False)
        mask = Mask(image != 0, wcs or sources.wcs)
    else:
        regions = read_regions(path)
        celestial = [hasattr(region, "to_pixel") for region in regions]
        _check_frame(path, sources, in_pixels=not all(celestial), on_sky=any(celestial))
        width, height = direction_pixels(sources.wcs, sources.directions).max(axis=1).astype(int) + 2
        mask = Mask(region_mask(regions, (height, width), sources.wcs), sources.wcs)
    if not mask.masked.any():
        raise InputError(f"{path}: masks no part of {sources.path.name}; is it the mask of another field?")
    return mask


def _check_frame(path: Path, sources: Sources, in_pixels: bool, on_sky: bool) -> None:
    if in_pixels and not sources.has_pixels:
        raise InputError(
            f"{path}: is in pixels, but {sources.path.name} has no X_IMAGE and Y_IMAGE of one undistorted "
            "image; give the mask in sky coordinates"
        )
    if on_sky and not sources.on_sky:
        raise InputError(
            f"{path}: is on the sky, but {sources.path.name} has only pixels; give the mask in pixels"
        )


class Footprint:
    """The convex outline of all detections, less the empty discs too large to be chance, less the masks."""

    def __init__(self, directions: np.ndarray, masks: list[Mask]) -> None:
        self.center, self.masks = field_center(directions), masks
        offsets = project(directions, self.center)
        corners = offsets[ConvexHull(offsets).vertices]
        # A hull falls short of the field by its corners' share of the sources (Ripley & Rasson 1977).
        hull = ConvexHull(corners / np.sqrt(max(1 - len(corners) / len(offsets), 0.5)))
        self.corners, self._sides = hull.points[hull.vertices], hull.equations
        self.outline_area = float(hull.volume)  # square arcseconds
        gaps, self._gap_radius = self._find_gaps(offsets[:: 1 + len(offsets) // 1_000_000])
        self._gaps = search_tree(gaps)

    def _find_gaps(self, offsets: np.ndarray) -> tuple[np.ndarray, float]:
        """The centres and the common radius of empty discs. Thinning keeps a huge catalogue quick."""
        tree = search_tree(offsets)
        tenth = tree.query(offsets[:: 1 + len(offsets) // 2000], [11])[0]
        # The sparser parts set the scale, so that clustering makes no gaps.
        radius = float(np.percentile(tenth, 75)) * np.sqrt(_GAP_SOURCES / 10)
        step = max(radius / 3, np.ptp(offsets, axis=0).max() / 2000)
        axes = [np.arange(low, high, step) for low, high in zip(tree.mins, tree.maxes, strict=True)]
        nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        nodes = nodes[self._depth(nodes) > 0]
        return nodes[np.isinf(tree.query(nodes, distance_upper_bound=radius)[0])], radius + step / 2

    def _depth(self, offsets: np.ndarray) -> np.ndarray:
        depth = np.full(len(offsets), np.inf)
        for *normal, distance in self._sides:
            np.minimum(depth, -(offsets @ normal + distance), out=depth)
        return depth

    def clearance(self, directions: np.ndarray) -> np.ndarray:
        """Arcseconds to the nearest edge or gap, negative outside. It takes no notice of the masks."""
        offsets = project(directions, self.center)
        inside = np.minimum(self._depth(offsets), self._gaps.query(offsets)[0] - self._gap_radius)
        return np.where(directions @ self.center > 0, inside, -np.inf)

    def contains(self, directions: np.ndarray) -> np.ndarray:
        inside = self.clearance(directions) > -1e-6
        for mask in self.masks:
            if inside.any():
                inside[inside] = ~mask.hides(directions[inside])
        return inside
