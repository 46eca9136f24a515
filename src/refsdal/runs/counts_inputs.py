"""The fields that a configuration of `refsdal counts` names."""

from pathlib import Path

import numpy as np

from refsdal.counts.field import Field, read_field
from refsdal.counts.sky import pixel_directions, unit_vectors
from refsdal.errors import InputError
from refsdal.files.fits import split_extension
from refsdal.runs.counts_config import CountsConfig, FieldFiles, LensEntry
from refsdal.workflows.counts_samples import Control, LensField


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
