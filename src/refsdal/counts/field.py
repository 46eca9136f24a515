"""A field: its selected galaxies and its footprint, and the counts in apertures on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from refsdal.counts.catalogue import Sources, read_sources
from refsdal.counts.detection import detect_sources
from refsdal.counts.footprint import Footprint, Mask, read_mask
from refsdal.counts.selection import completeness_limit, star_cut
from refsdal.counts.settings import Reading, Selection
from refsdal.counts.sky import arc, chord, deproject, neighbours, search_tree, sky_order
from refsdal.counts.weights import Counting, Measure
from refsdal.errors import InputError
from refsdal.files.tables import read_table

_AREA_POINTS = 400
_DEPTH_GRACE = 0.5  # magnitudes: about the error of a small field's completeness limit


class Galaxies:
    """The galaxies that count, indexed for searches."""

    def __init__(self, directions: np.ndarray, magnitude: np.ndarray, z: np.ndarray) -> None:
        order = sky_order(directions)
        self.directions, self.magnitude, self.z = (v.take(order, axis=0) for v in (directions, magnitude, z))
        self._tree = search_tree(self.directions)

    def count(self, centers: np.ndarray, inner: float, radius: float, edges: np.ndarray) -> np.ndarray:
        """The galaxies at inner < r <= radius, by aperture and by bin of magnitude."""
        bins = len(edges) - 1
        counts = np.empty((len(centers), bins), int)
        for rows, pairs in self._pairs(centers, radius):
            cell = pairs["i"] * bins + np.searchsorted(edges[1:-1], self.magnitude[pairs["j"]], "right")
            counts[rows] = np.bincount(cell[pairs["v"] > chord(inner)], minlength=len(rows) * bins).reshape(
                -1, bins
            )
        return counts

    def weigh(self, centers: np.ndarray, measure: Measure, counting: Counting) -> np.ndarray:
        totals = np.empty(len(centers))
        for rows, pairs in self._pairs(centers, measure.radius):
            totals[rows] = counting.totals(
                measure, len(rows), pairs["i"], arc(pairs["v"]), self.z[pairs["j"]]
            )
        return totals

    def _pairs(self, centers: np.ndarray, radius: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        order = sky_order(centers)
        for chunk, pairs in neighbours(self._tree, centers[order], chord(radius)):
            yield order[chunk], pairs


@dataclass
class Field:
    sources: Sources
    galaxies: Galaxies
    footprint: Footprint
    star_cut: float  # arcsec
    complete_to: float
    keeps_stars: bool  # nothing was asked or found that would remove them

    def coverage(self, centers: np.ndarray, inner: float, measure: Measure) -> np.ndarray:
        """The usable fraction of each aperture, weighted by radius as the measure is."""
        turn = np.arange(_AREA_POINTS) + 0.5  # a sunflower's spiral covers the ring evenly
        r = np.sqrt(inner**2 + (measure.radius**2 - inner**2) * turn / _AREA_POINTS)
        angle = turn * np.pi * (3 - np.sqrt(5))
        offsets, weights = (r * [np.cos(angle), np.sin(angle)]).T, measure.radial_weight(r)
        coverage = np.ones(len(centers))
        doubtful = np.flatnonzero(
            (self.footprint.clearance(centers) < measure.radius) | bool(self.footprint.masks)
        )
        for start in range(0, len(doubtful), 2000):
            chunk = doubtful[start : start + 2000]
            usable = self.footprint.contains(deproject(offsets, centers[chunk]).reshape(-1, 3))
            coverage[chunk] = np.minimum(usable.reshape(len(chunk), -1) @ weights / weights.sum(), 1)
        return coverage

    def corrected(self, centers: np.ndarray, measure: Measure, counting: Counting) -> np.ndarray:
        """The measure in each aperture, scaled up for the part that is masked or off the field."""
        if counting.z_limit is not None and (missing := np.isnan(self.galaxies.z).mean()) > 0.1:
            raise InputError(
                f"{self.sources.path}: {missing:.0%} of the galaxies have no redshift; "
                'name the column with columns = { redshift = "..." }, or match counts that need none'
            )
        return self.galaxies.weigh(centers, measure, counting) / self.coverage(
            centers, counting.inner_radius, measure
        )


def read_field(
    path: Path,
    reading: Reading,
    selection: Selection,
    masks: Sequence[Path] = (),
    *,
    is_image: bool = False,
    weight: Path | None = None,
) -> Field:
    """Read a catalogue, or detect sources on an image, and keep the unmasked galaxies in the selection."""
    sources = detect_sources(path, weight, reading) if is_image else read_sources(read_table(path), reading)
    sources.magnitude = magnitude = sources.magnitude + selection.shift(reading.system, selection.system)
    counted = (magnitude >= selection.bright) & (magnitude < selection.faint)
    if not counted.any():
        raise InputError(
            f"{path}: no source has a magnitude from {selection.bright:g} to {selection.faint:g}; "
            "check the magnitudes' column and zero point, and [selection]"
        )
    well_measured = sources.fwhm[counted & (magnitude < selection.faint - 1.5)]
    cut = star_cut(well_measured) if reading.min_fwhm is None else reading.min_fwhm
    layers = [read_mask(mask, sources) for mask in masks]
    if sources.blank is not None and sources.blank.any():
        layers.append(Mask(sources.blank, sources.wcs))
    footprint = Footprint(sources.directions, layers)
    # Each cut rejects on its own, and only where the quantity is known.
    is_galaxy = sources.wanted & ~(sources.fwhm < cut) & ~(sources.axis_ratio < selection.min_axis_ratio)
    kept = np.flatnonzero(is_galaxy & counted)
    kept = kept[footprint.contains(sources.directions[kept])]
    if not len(kept):
        raise InputError(
            f"{path}: the cuts and masks leave no galaxy; check pixel_scale, min_fwhm, keep and mask"
        )
    limit = completeness_limit(magnitude[is_galaxy])
    if limit < selection.faint - _DEPTH_GRACE:
        raise InputError(
            f"{path}: complete only to magnitude {limit:.2f} ({selection.system_name}), short of "
            f"{selection.faint:g}; set faint in [selection] to that, so that every field has one depth"
        )
    found_stars = np.sum(well_measured < cut) > 0.01 * len(well_measured)  # more than stray cosmic rays
    keeps_stars = reading.min_fwhm is None and not reading.keep and not found_stars
    galaxies = Galaxies(sources.directions[kept], magnitude[kept], sources.z[kept])
    return Field(sources, galaxies, footprint, cut, limit, keeps_stars)
