"""Samples of apertures, around lenses and in control fields, with their counts by radius and magnitude."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from refsdal.counts.apertures import at_random, on_bright_galaxies, on_grid, overlap
from refsdal.counts.field import Field
from refsdal.counts.settings import Apertures, Placement
from refsdal.counts.sky import arc, project, search_tree
from refsdal.counts.statistics import mean_error
from refsdal.counts.weights import Measure
from refsdal.errors import InputError

_GROUP_SIDE = 600.0  # arcsec: apertures in one such square share their large-scale structure
_FEWEST_APERTURES, _FEWEST_GROUPS = 3, 5


@dataclass
class LensField:
    name: str
    field: Field
    direction: np.ndarray  # (1, 3)
    z_source: float | None = None
    shear: tuple[float, float] | None = None
    is_cluster: bool = False  # left out of the bootstrap


@dataclass
class Control:
    name: str
    fields: list[Field]
    placement: Placement


@dataclass
class Sample:
    """Apertures of one radius, on one or more fields."""

    radius: float
    placed: list[tuple[Field, np.ndarray]]  # each field with its apertures' centres
    coverage: np.ndarray
    counts: np.ndarray  # by aperture and bin of magnitude
    redundancy: float = 1.0  # how many times over the apertures cover the same sky

    @property
    def corrected(self) -> np.ndarray:
        """The counts that whole apertures would have."""
        return self.counts / self.coverage[:, None]

    @property
    def independent(self) -> float:
        """How many apertures without overlap would say as much."""
        return len(self.counts) / self.redundancy

    def mean_error(self, values: np.ndarray) -> float:
        """The error of the mean of one value for each aperture. It allows for their overlap, and for the
        large-scale structure that neighbours share where there are enough squares of sky to measure that."""
        overlapping = float(values.std() / np.sqrt(max(self.independent - 1, 0.5)))
        cells = [
            np.column_stack(
                [np.full(len(centers), n), np.rint(project(centers, field.footprint.center) / _GROUP_SIDE)]
            )
            for n, (field, centers) in enumerate(self.placed)
        ]
        labels = np.unique(np.concatenate(cells), axis=0, return_inverse=True)[1].ravel()
        return max(overlapping, mean_error(values, labels) if labels.max() >= _FEWEST_GROUPS - 1 else 0)

    def measure(self, count: Callable[[Field, np.ndarray], np.ndarray]) -> np.ndarray:
        return np.concatenate([count(field, centers) for field, centers in self.placed])


def lens_sample(
    lenses: Sequence[LensField], radius: float, apertures: Apertures, edges: np.ndarray
) -> Sample:
    inner, coverage = apertures.inner_radius, []
    for lens in lenses:
        (covered,) = lens.field.coverage(lens.direction, inner, Measure("count", radius))
        if covered < apertures.min_coverage - 1e-9:
            outside = lens.field.footprint.clearance(lens.direction)[0] < 0
            raise InputError(
                f"lens {lens.name}: its aperture of {radius:g} arcsec is {1 - covered:.0%} masked or off the "
                f"field of {lens.field.sources.path.name}; check "
                + (
                    "its position and the catalogue's"
                    if outside
                    else "the mask, or lower radii or min_coverage"
                )
            )
        coverage.append(covered)
    counts = np.concatenate(
        [lens.field.galaxies.count(lens.direction, inner, radius, edges) for lens in lenses]
    )
    return Sample(radius, [(lens.field, lens.direction) for lens in lenses], np.array(coverage), counts)


def control_sample(
    control: Control, lenses: Sequence[LensField], radius: float, apertures: Apertures, edges: np.ndarray
) -> Sample:
    rng = np.random.default_rng(0)
    area = sum(field.footprint.outline_area for field in control.fields)
    placed, coverage = [], []
    for field in control.fields:
        match control.placement.placement:
            case "grid":
                centers = on_grid(field.footprint, radius)
            case "random":
                centers = at_random(
                    field.footprint,
                    round(control.placement.number * field.footprint.outline_area / area),
                    rng,
                )
            case "bright":
                centers = on_bright_galaxies(field, control.placement.brighter_than)
        centers = _away_from(lenses, field, centers, radius + apertures.lens_clearance)
        covered = field.coverage(centers, apertures.inner_radius, Measure("count", radius))
        if (usable := covered >= apertures.min_coverage - 1e-9).any():
            placed.append((field, centers[usable]))
            coverage.append(covered[usable])
    if (number := sum(map(len, coverage))) < _FEWEST_APERTURES:
        raise InputError(
            f"control {control.name}: only {number} apertures of {radius:g} arcsec fit on its fields, "
            "clear of masks and lenses; add fields, or lower radii, min_coverage or lens_clearance"
        )
    counts = [
        field.galaxies.count(centers, apertures.inner_radius, radius, edges) for field, centers in placed
    ]
    redundancy = max(sum(overlap(centers, radius) for _, centers in placed) / number, 1)
    return Sample(radius, placed, np.concatenate(coverage), np.concatenate(counts), redundancy)


def _away_from(lenses: Sequence[LensField], field: Field, centers: np.ndarray, distance: float) -> np.ndarray:
    near = [
        lens.direction
        for lens in lenses
        if lens.field.sources.path == field.sources.path
        or (lens.field.sources.on_sky and field.sources.on_sky)
    ]
    if not near:
        return centers
    return centers[arc(np.minimum(search_tree(np.concatenate(near)).query(centers)[0], 2)) > distance]
