"""What a user can choose about the counts. Nothing heavy is imported, so faults are found at once."""

from typing import Annotated, Literal, Self

import numpy as np
import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

from refsdal.counts.weights import Measure, Statistic
from refsdal.errors import InputError
from refsdal.files.toml import Section

System = Annotated[Literal["ab", "vega"], pydantic.BeforeValidator(lambda name: str(name).lower())]


class Range(Section):
    min: float | None = None
    max: float | None = None


class Reading(Section):
    """How to read a field's file."""

    system: System
    pixel_scale: PositiveFloat | None = None  # arcsec
    columns: dict[Literal["ra", "dec", "magnitude", "redshift", "fwhm", "a", "b", "x", "y"], str] = {}  # noqa: RUF012
    keep: dict[str, Range] = {}  # noqa: RUF012 (pydantic copies defaults)
    min_fwhm: float | None = None  # arcsec; left out, 0.13 or just above the stellar locus
    zero_point: float | None = None  # of an image


class Selection(Section):
    """The magnitudes to count, in bins of 1 that end at `faint`, and the cut against diffraction spikes."""

    bright: float = 18.5
    faint: float = 24.5
    system: System = "vega"
    ab_minus_vega: float = 0.42  # of F814W
    min_axis_ratio: float = 0.12

    @pydantic.model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0 < self.faint - self.bright <= 15:
            raise ValueError("faint must be a larger magnitude than bright, by at most 15")
        return self

    @property
    def system_name(self) -> str:
        return {"ab": "AB", "vega": "Vega"}[self.system]

    @property
    def edges(self) -> np.ndarray:
        whole = self.faint - np.arange(np.ceil(self.faint - self.bright - 1e-9))
        return np.append(whole, self.bright)[::-1]

    @property
    def centers(self) -> np.ndarray:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def shift(self, source: str, target: str) -> float:
        """What to add to a magnitude in one system to have it in another."""
        return self.ab_minus_vega * ((target == "ab") - (source == "ab"))


class Apertures(Section):
    """Radii and distances are in arcseconds."""

    radii: list[PositiveFloat] = pydantic.Field(default=[45.0, 31.8, 22.5, 15.9], min_length=1, max_length=8)
    inner_radius: NonNegativeFloat = 2.5
    min_coverage: float = pydantic.Field(default=0.75, gt=0, le=1)
    lens_clearance: NonNegativeFloat = 60.0  # control apertures keep this far from every lens

    @pydantic.model_validator(mode="after")
    def _rings(self) -> Self:
        if min(self.radii) <= self.inner_radius:
            raise ValueError("every radius must exceed inner_radius")
        self.radii = sorted(set(self.radii), reverse=True)
        return self


class Placement(Section):
    placement: Literal["grid", "random", "bright"] = "grid"
    number: int = pydantic.Field(
        default=2000, gt=0, le=1_000_000
    )  # of random centres, before any are dropped
    brighter_than: float = 20.5


class Matching(Section):
    match: list[str] = ["count"]  # noqa: RUF012 (pydantic copies defaults)
    statistic: Statistic = "mean"
    foreground: bool = False  # count only galaxies in front of the source; redshift weights imply it
    empty_center: bool = False  # the lens model holds every galaxy within the inner radius

    def measures(self, radii: list[float]) -> list[Measure]:
        measures = list(dict.fromkeys(Measure.parse(text, radii[0]) for text in self.match))
        if not measures or any(measure.radius not in radii for measure in measures):
            raise InputError(
                "kappa.match: name at least one count, and list each one's radius in apertures.radii"
            )
        return measures
