"""What is known of one line of sight."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from refsdal.counts.weights import Counting, Measure
from refsdal.errors import InputError


class BeyondSimulation(InputError):
    """The observation lies where the simulation has too few sight lines, or none, to say anything."""


@dataclass(frozen=True)
class ObservedCounts:
    """Ratios and the shear's amplitude are (value, error).

    `empty_center` says that the lens model holds every galaxy within the inner radius, so that only sight
    lines with none there may match.
    """

    z_source: float
    control_count: float  # the controls' count in an aperture of `radius`, which sets the depth
    radius: float
    ratios: Mapping[Measure, tuple[float, float]]
    counting: Counting = field(default_factory=Counting)
    shear: tuple[float, float] | None = None
    empty_center: bool = False

    def __post_init__(self) -> None:
        if not (0 < self.z_source < np.inf and 1 <= self.control_count < np.inf):
            raise InputError("the source's redshift must be positive, and the control count at least 1")
        if not all(
            0 <= self.counting.inner_radius < r for r in (self.radius, *(m.radius for m in self.ratios))
        ):
            raise InputError(
                f"each radius must exceed the inner radius, {self.counting.inner_radius:g} arcsec"
            )
        for name, pair in [*self.ratios.items(), ("shear", self.shear or (0, 0))]:
            if not all(0 <= number < np.inf for number in pair):
                raise InputError(f"{name}: {pair[0]:g} +- {pair[1]:g}; give finite numbers, not negative")
        if self.counting.z_limit is None and any(measure.needs_redshifts for measure in self.ratios):
            raise InputError("a redshift weight counts only galaxies in front of the source; set z_limit")
