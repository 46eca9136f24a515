"""The keys that go with `visibilities` in a configuration, and with `Visibilities.read`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic
from pydantic import PositiveFloat

from refsdal.files.toml import Section

MAX_SIZE = 4096


class Offset(Section):
    """Arcseconds from the phase centre."""

    east: float = 0.0
    north: float = 0.0


class Flag(Section):
    """Data to leave out. Times are UTC unless they state a zone."""

    antennas: str | None = None  # one antenna, "EF", or a baseline, "EF-JB"
    start: datetime | None = None
    end: datetime | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_name(cls, entry: object) -> object:
        return {"antennas": entry} if isinstance(entry, str) else entry

    @pydantic.field_validator("start", "end", mode="before")
    @classmethod
    def _no_numbers(cls, time: object) -> object:
        if isinstance(time, int | float):
            raise ValueError("give a date and time, such as 2012-10-21T03:00:00")
        return time


class VisibilityOptions(Section):
    """docs/visibilities.md explains each key."""

    field: str | list[str] | None = None
    column: str | None = None
    uv_units: Literal["m", "lambda", "klambda", "Mlambda", "Glambda"] | None = None
    wavelength: PositiveFloat | None = None
    frequency: Annotated[float, pydantic.Field(ge=1e6)] | None = None
    phase_center: tuple[float, Annotated[float, pydantic.Field(ge=-90, le=90)]] | None = None
    noise: Literal["measured", "stored"] = "measured"
    max_noise: PositiveFloat | None = None
    max_baseline: Annotated[float, pydantic.Field(ge=100)] | None = None
    flag: list[Flag] = pydantic.Field(default_factory=list)
    pixel_scale: PositiveFloat | None = None
    size: Annotated[int, pydantic.Field(ge=8, le=MAX_SIZE)] | None = None
    center: Offset | None = None
    primary_beam: PositiveFloat | Literal[False] | None = None
    mask: Path | None = None
    mask_threshold: PositiveFloat = 5.0
    mask_padding: pydantic.NonNegativeFloat = 1.5

    @pydantic.model_validator(mode="after")
    def _one_wavelength(self) -> Self:
        if self.wavelength and self.frequency:
            raise ValueError("give wavelength or frequency, not both")
        return self
