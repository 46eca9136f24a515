"""The configuration of `refsdal counts`."""

import glob
from pathlib import Path
from typing import Any, Self

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

from refsdal.counts.settings import Apertures, Matching, Placement, Reading, Selection
from refsdal.errors import InputError
from refsdal.files.toml import Section, read_toml, validate


class FieldFiles(Reading):
    catalogue: str | None = None
    image: str | None = None
    weight: str | None = None
    mask: list[str] = []  # noqa: RUF012 (pydantic copies defaults)

    @pydantic.field_validator("mask", mode="before")
    @classmethod
    def _listed(cls, mask: Any) -> Any:
        return [mask] if isinstance(mask, str) else mask

    @pydantic.model_validator(mode="after")
    def _one_file(self) -> Self:
        if bool(self.catalogue) == bool(self.image):
            raise ValueError("give either catalogue or image")
        if self.image and self.keep:
            raise ValueError("keep selects by a catalogue's columns, and an image has none; remove it")
        return self


class LensEntry(FieldFiles):
    ra: float | None = pydantic.Field(None, ge=-360, le=360)
    dec: float | None = pydantic.Field(None, ge=-90, le=90)
    pixel: tuple[float, float] | None = None
    z_source: PositiveFloat | None = None
    shear: tuple[NonNegativeFloat, PositiveFloat] | None = None
    cluster: bool = False

    @pydantic.field_validator("ra", "dec", mode="before")
    @classmethod
    def _degrees(cls, angle: Any, info: pydantic.ValidationInfo) -> Any:
        if not isinstance(angle, str):
            return angle
        from refsdal.counts.angles import is_sexagesimal, parse_angles

        return float(parse_angles(angle, info.field_name == "ra")) if is_sexagesimal(angle) else angle

    @pydantic.model_validator(mode="after")
    def _one_position(self) -> Self:
        if {self.ra is None, self.dec is None} != {self.pixel is not None}:
            raise ValueError("give either ra and dec, or pixel = [x, y]")
        return self


class ControlEntry(Placement):
    fields: list[FieldFiles] = pydantic.Field(min_length=1)


class KappaEntry(Matching):
    sight_lines: str | None = None


class CountsConfig(Section):
    lens_table: str | None = None
    fields: dict[str, Any] = {}  # noqa: RUF012 (the keys that every field shares)
    selection: Selection = Selection()
    apertures: Apertures = Apertures()
    lenses: dict[str, LensEntry] = pydantic.Field(min_length=1)
    controls: dict[str, ControlEntry] = pydantic.Field(min_length=1)
    kappa: KappaEntry = KappaEntry()


def read_config(path: Path) -> CountsConfig:
    """The configuration, with the table of lenses and the shared keys written out in each entry."""
    raw = read_toml(path)
    shared, lenses, controls = (raw.get(key, {}) for key in ("fields", "lenses", "controls"))
    if not all(isinstance(part, dict) for part in (shared, lenses, controls)):
        raise InputError(
            f"{path}: write fields, lenses and controls as [fields], [lenses.NAME], [controls.NAME]"
        )
    validate(FieldFiles, {"system": "ab", **shared, "catalogue": "any"}, f"{path}: fields")
    listed = {}
    if isinstance(raw.get("lens_table"), str):
        from refsdal.runs.counts_lenses import listed_lenses

        listed = listed_lenses(path.parent, raw["lens_table"])

    def filled(entry: Any, *defaults: dict[str, Any]) -> Any:
        entry = {"catalogue": entry} if isinstance(entry, str) else entry
        return (
            {k: v for part in (shared, *defaults, entry) for k, v in part.items()}
            if isinstance(entry, dict)
            else entry
        )

    if listed or lenses:
        raw["lenses"] = {name: filled(lenses.get(name, {}), listed.get(name, {})) for name in listed | lenses}
    for control in controls.values():
        if isinstance(control, dict) and "fields" in control:
            entries = control["fields"] if isinstance(control["fields"], list) else [control["fields"]]
            control["fields"] = [filled(entry) for entry in entries]
    config = validate(CountsConfig, raw, path)
    config.kappa.measures(config.apertures.radii)
    if config.kappa.sight_lines and len({lens.z_source for lens in config.lenses.values()} - {None}) > 1:
        raise InputError(
            f"{path}: kappa.sight_lines: a table is for one source redshift; run each redshift on its own"
        )
    for name, control in config.controls.items():
        control.fields = _expanded(control.fields, path, name)
    return config


def _expanded(entries: list[FieldFiles], config: Path, control: str) -> list[FieldFiles]:
    """One entry for each catalogue that a pattern matches. A file named twice keeps its last entry."""
    expanded = {}
    for entry in entries:
        if entry.image or (config.parent / str(entry.catalogue)).exists():
            expanded[Path(entry.image or str(entry.catalogue))] = entry
        elif names := sorted(glob.glob(str(entry.catalogue), root_dir=config.parent)):  # noqa: PTH207
            expanded |= {Path(name): entry.model_copy(update={"catalogue": name}) for name in names}
        else:
            raise InputError(
                f"{config}: controls.{control}: no file matches '{entry.catalogue}'; check the path"
            )
    return list(expanded.values())
