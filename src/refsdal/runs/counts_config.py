"""The configuration of `refsdal counts`, and the fields that it names."""

import glob
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

from refsdal.counts.catalogue import Reading, parse_angles, read_angles
from refsdal.counts.field import Field, read_field
from refsdal.counts.selection import Selection
from refsdal.counts.sky import pixel_directions, unit_vectors
from refsdal.errors import InputError
from refsdal.files.fits import split_extension
from refsdal.files.tables import read_table
from refsdal.files.toml import Section, read_toml, validate
from refsdal.workflows.counts_kappa import Matching
from refsdal.workflows.counts_samples import Apertures, Control, LensField, Placement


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
        is_sexagesimal = isinstance(angle, str) and any(mark in angle.strip() for mark in ": hd°")
        return float(parse_angles(angle, info.field_name == "ra")) if is_sexagesimal else angle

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
    listed = _listed_lenses(path.parent, raw["lens_table"]) if isinstance(raw.get("lens_table"), str) else {}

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
    for name, control in config.controls.items():
        control.fields = _expanded(control.fields, path, name)
    return config


def _listed_lenses(root: Path, name: str) -> dict[str, dict[str, Any]]:
    """Lenses from a table, whose paths are relative to the table."""
    table = read_table(root / name)
    columns: dict[str, list[Any]] = {
        "ra": read_angles(table, table.require("ra", "ra_deg"), True).tolist(),
        "dec": read_angles(table, table.require("dec", "dec_deg"), False).tolist(),
    }
    for key, names in {"catalogue": ("catalogue", "catalog", "file"), "mask": ("mask",)}.items():
        if key == "catalogue" or table.find(*names):
            columns[key] = [str(Path(name).parent / cell) if cell else None for cell in table.text(*names)]
    if found := table.find("z_source", "z_s"):
        columns["z_source"] = [None if np.isnan(z) else z for z in table.numbers(found).tolist()]
    lenses: dict[str, dict[str, Any]] = {}
    for row, lens in enumerate(table.text("name", "lens").tolist()):
        if not lens or lens in lenses:
            raise InputError(
                f"{table.where(row)}: the name '{lens}' is empty or used twice; give each lens its own"
            )
        lenses[lens] = {key: cells[row] for key, cells in columns.items() if cells[row] is not None}
    return lenses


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


def input_files(config: CountsConfig, root: Path) -> list[Path]:
    entries = [
        *config.lenses.values(),
        *(entry for control in config.controls.values() for entry in control.fields),
    ]
    names = [name for entry in entries for name in (entry.catalogue, entry.image, entry.weight, *entry.mask)]
    return [
        split_extension(root / name)[0] for name in dict.fromkeys([*names, config.kappa.sight_lines]) if name
    ]


def load_fields(config: CountsConfig, root: Path) -> tuple[list[LensField], list[Control]]:
    """Read every field once, however many lenses and controls use it."""
    loaded: dict[str, Field] = {}

    def field(entry: FieldFiles) -> Field:
        key = entry.model_dump_json(include=set(FieldFiles.model_fields))
        if key not in loaded:
            path, masks = root / str(entry.catalogue or entry.image), [root / mask for mask in entry.mask]
            weight = root / entry.weight if entry.weight else None
            loaded[key] = read_field(
                path, entry, config.selection, masks, is_image=bool(entry.image), weight=weight
            )
        return loaded[key]

    lenses = [
        LensField(
            name,
            field(entry),
            _direction(name, entry, field(entry)),
            entry.z_source,
            entry.shear,
            entry.cluster,
        )
        for name, entry in config.lenses.items()
    ]
    return lenses, [
        Control(name, list(map(field, entry.fields)), entry) for name, entry in config.controls.items()
    ]


def _direction(name: str, entry: LensEntry, field: Field) -> np.ndarray:
    if entry.pixel and field.sources.has_pixels:
        return pixel_directions(field.sources.wcs, np.array([entry.pixel]))
    if entry.ra is not None and entry.dec is not None and field.sources.on_sky:
        return unit_vectors(entry.ra, entry.dec)
    lacking, other = ("pixels", "ra and dec") if entry.pixel else ("sky positions", "pixel = [x, y]")
    raise InputError(f"lenses.{name}: {field.sources.path.name} has no {lacking}; give the lens's {other}")
