"""Simulated sight lines with their count ratios, convergence and shear: from the light cone or a table."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from refsdal.counts.cone.haloes import ConeSettings
from refsdal.counts.cone.patches import load_patch, patch_path
from refsdal.counts.observed import BeyondSimulation, ObservedCounts
from refsdal.counts.sky import neighbours, search_tree
from refsdal.counts.weights import Counting, Measure
from refsdal.errors import InputError
from refsdal.files.tables import read_table
from refsdal.progress import console

MAX_RADIUS = 240.0  # arcsec
MIN_Z_SOURCE = 0.1
_PHOTOMETRIC_REDSHIFT_ERROR = 0.06  # over 1 + z
_GROUP_SIDE = 240.0  # arcsec: sight lines this close may see the same group or cluster


@dataclass
class SightLines:
    kappa: np.ndarray
    shear: np.ndarray  # the amplitude
    ratios: np.ndarray  # a column for each of the observation's measures
    group: np.ndarray  # sight lines of one group are not independent


@dataclass(frozen=True)
class LightCone:
    """Sight lines through our own haloes, on more patches of sky each time that more are asked for."""

    settings: ConeSettings = field(default_factory=ConeSettings)
    patches: tuple[int, ...] = (8, 16, 32)

    def sight_lines(self, seen: ObservedCounts) -> Iterator[SightLines]:
        if not MIN_Z_SOURCE <= seen.z_source <= self.settings.z_max:
            raise BeyondSimulation(
                f"the light cone covers sources at z = {MIN_Z_SOURCE:g} to {self.settings.z_max:g}, "
                f"not {seen.z_source:g}; give a table of sight lines"
            )
        if not all(r <= MAX_RADIUS for r in (seen.radius, *(measure.radius for measure in seen.ratios))):
            raise BeyondSimulation(
                f"the light cone serves apertures up to {MAX_RADIUS:g} arcsec; give a smaller one"
            )
        parts: list[tuple[np.ndarray, ...]] = []
        for total in self.patches:
            if not (last := patch_path(self.settings, total - 1)).exists():
                console.print(f"Making the light cone up to {total} patches. It is kept in {last.parent}")
            parts += [self._trace(seed, seen) for seed in range(len(parts), total)]
            kappa, shear, counts, group, empty = map(np.concatenate, zip(*parts, strict=True))
            kept = empty if seen.empty_center else slice(None)
            yield SightLines(kappa[kept], shear[kept], _ratios(counts, seen)[kept], group[kept])

    def _trace(self, seed: int, seen: ObservedCounts) -> tuple[np.ndarray, ...]:
        density = seen.control_count / (np.pi * (seen.radius**2 - seen.counting.inner_radius**2))
        counts, empty = _count(self.settings, seed, density, tuple(seen.ratios), seen.counting)
        kappa, *shear = load_patch(self.settings, seed).lensing_to(seen.z_source)
        across = round(self.settings.side / _GROUP_SIDE)
        column, row = (_grid(self.settings) / self.settings.side * across).astype(int).T
        group = (seed * across + row) * across + column
        return kappa, np.hypot(*shear), counts, group, empty


def _grid(settings: ConeSettings) -> np.ndarray:
    row, column = np.divmod(np.arange(settings.rays**2), settings.rays)
    return np.column_stack([column, row]) * settings.side / settings.rays


@lru_cache(maxsize=128)
def _count(
    settings: ConeSettings, seed: int, density: float, measures: tuple[Measure, ...], counting: Counting
) -> tuple[np.ndarray, np.ndarray]:
    """Every sight line's measures, among the brightest galaxies down to `density` per square arcsecond,
    and whether its inner circle is empty."""
    patch = load_patch(settings, seed)
    scatter = np.random.default_rng(seed).normal(0, _PHOTOMETRIC_REDSHIFT_ERROR, len(patch.z))
    z = np.abs(patch.z + (1 + patch.z) * scatter)
    eligible = np.flatnonzero(z <= (counting.z_limit or np.inf))
    wanted = round(density * settings.side**2)
    if wanted > len(eligible):
        raise BeyondSimulation(
            f"the control count means {density * 3600:.0f} galaxies per square arcminute, and the light cone "
            f"has {len(eligible) / (settings.side / 60) ** 2:.0f}; count to a brighter magnitude"
        )
    chosen = eligible[:wanted]
    tree, z = search_tree((patch.position[chosen] + 0.5) * (settings.side / 65536), settings.side), z[chosen]
    counts, empty = np.empty((settings.rays**2, len(measures)), np.float32), np.ones(settings.rays**2, bool)
    for chunk, pairs in neighbours(tree, _grid(settings), max(measure.radius for measure in measures)):
        aperture, r, redshift = pairs["i"].copy(), pairs["v"].copy(), z[pairs["j"]]
        empty[chunk.start + aperture[r <= counting.inner_radius]] = False
        for column, measure in enumerate(measures):
            counts[chunk, column] = counting.totals(measure, chunk.stop - chunk.start, aperture, r, redshift)
    return counts, empty


@dataclass(frozen=True)
class SightLineTable:
    """A table from any simulation: kappa, a column such as count_45 for each measure, and gamma if matched.

    It must have been made for this source redshift, depth and way of counting. Rows count as independent.
    """

    path: Path

    def sight_lines(self, seen: ObservedCounts) -> Iterator[SightLines]:
        if seen.empty_center:
            raise InputError(
                f"{self.path}: a table does not say which centres are empty; leave that option out"
            )
        table = read_table(self.path)
        columns = [table.numbers("kappa", "kappa_ext")]
        if not seen.shear:
            columns.append(np.zeros(len(table)))
        elif table.find("gamma1"):
            columns.append(np.hypot(table.numbers("gamma1"), table.numbers("gamma2")))
        else:
            columns.append(table.numbers("gamma", "shear"))
        for measure in seen.ratios:
            unnumbered = [measure.weight] if measure.radius == seen.radius else []
            columns.append(table.numbers(f"{measure.weight}_{measure.radius:g}", *unnumbered))
        rows = np.column_stack(columns)
        if (faulty := ~np.isfinite(rows).all(axis=1) | (rows[:, 1:] < 0).any(axis=1)).any():
            raise InputError(
                f"{table.where(int(faulty.argmax()))}: a missing value or a negative count; remove it"
            )
        yield SightLines(rows[:, 0], rows[:, 1], _ratios(rows[:, 2:], seen), np.arange(len(rows)))


def _ratios(counts: np.ndarray, seen: ObservedCounts) -> np.ndarray:
    typical = seen.counting.typical(counts.astype(float))
    if not typical.all():
        raise InputError(
            "a typical simulated aperture is empty; use a larger one, or count to a fainter magnitude"
        )
    return counts / typical
