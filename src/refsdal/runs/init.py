"""A first configuration, written from what the data show."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from refsdal.errors import InputError
from refsdal.files.atomic import atomic_path
from refsdal.files.fits import split_extension
from refsdal.radio.formats import holds_visibilities
from refsdal.runs.config_data import DATA_KINDS
from refsdal.runs.init_text import config_text, labelled

if TYPE_CHECKING:
    from refsdal.imaging.image import Image
    from refsdal.workflows.discovery import Discovery

_WIDEST_PSF = 2.0  # over the width of the image's own sharp peaks; a wider one is probably oversampled


class FirstConfig(NamedTuple):
    picture: Path
    summary: str
    warnings: list[str]


def write_first_config(
    files: Sequence[Path], out: Path, options: Mapping[str, Sequence[Any]] | None = None
) -> FirstConfig:
    """Write `out`, and a PNG of the same name. `options` holds the values of reader keys, image by image.

    The lens is looked for in the first image.
    """
    picture = _picture_path(out)
    tables = _data_tables(files, options or {})
    try:
        data = {name: DATA_KINDS[next(iter(table))].load(dict(table)) for name, table in tables.items()}
    except InputError as error:
        flagged = re.sub(r"(?<![^ ])(pixel|exposure)_(scale|time)(?=[ ,:]|$)", r"--\1-\2", str(error))
        raise InputError(flagged) from None

    from refsdal.model.declaration import Pixel
    from refsdal.report.discovery import draw_discovery
    from refsdal.workflows.framing import centred

    images = {name: item for name, item in data.items() if "image" in tables[name]}
    found, warnings = _examine(images, tables) if images else (None, [])
    reductions = {name: item.reduce() for name, item in data.items() if name not in images}
    if found:
        images = centred(images, Pixel(*found.lens, next(iter(images))))
    written = {
        name: {
            key: _seen_from(out, value) if isinstance(value, Path) else value for key, value in table.items()
        }
        for name, table in tables.items()
    }
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(out) as text_path, atomic_path(picture) as picture_path:
            text_path.write_text(config_text(written, found, warnings), encoding="utf-8")
            draw_discovery(picture_path, found, images, reductions, labelled(found) if found else {})
            _picture_path(out)  # Either may have been made in the meantime.
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}; give a file that can be written as --out") from None
    return FirstConfig(picture, _summary(found), warnings)


def _picture_path(out: Path) -> Path:
    if out.suffix.lower() == ".png" or out.is_dir():
        raise InputError(f"{out}: cannot hold a configuration; give a name such as lens.toml as --out")
    picture = out.with_suffix(".png")
    for path in (out, picture):
        if os.path.lexists(path):
            raise InputError(f"{path}: exists already; choose another --out, or delete it")
    return picture


def _data_tables(files: Sequence[Path], options: Mapping[str, Sequence[Any]]) -> dict[str, dict[str, Any]]:
    """Each data set's keys, of which the first names its kind."""
    for number, file in enumerate(files):
        if file.resolve() in map(Path.resolve, files[:number]):
            raise InputError(f"{file}: is given twice; give each file once")
    tables: list[dict[str, Any]] = [{"visibilities" if holds_visibilities(f) else "image": f} for f in files]
    images = [table for table in tables if "image" in table]
    for key, values in options.items():
        if len(values) == 1 and not isinstance(values[0], Path) and images:
            values = [*values] * len(images)
        if len(values) != len(images):
            raise InputError(
                f"--{key.replace('_', '-')}: {len(values)} given for {len(images)} images; "
                "give one for each image, in their order"
            )
        for table, value in zip(images, values, strict=True):
            table[key] = value
    return dict(zip(_names(files), tables, strict=True))


def _names(files: Sequence[Path]) -> Iterator[str]:
    """Each file's stem, or its folder's name where stems repeat."""
    stems = [split_extension(file)[0].absolute().name.split(".")[0] for file in files]
    taken = {"delays"}
    for file, stem in zip(files, stems, strict=True):
        name = file.absolute().parent.name if stems.count(stem) > 1 else stem
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:40] or "band"
        while name.lower() in taken:
            name += "_2"
        taken.add(name.lower())
        yield name


def _seen_from(config: Path, path: Path) -> str:
    """A relative path, so that the project can be moved, unless the two share no folder."""
    folder, path = config.parent.resolve(), path.parent.resolve() / path.name
    shared = folder.parts[:2] == path.parts[:2]
    return Path(os.path.relpath(path, folder) if shared else path).as_posix()


def _examine(
    images: Mapping[str, Image], tables: Mapping[str, Mapping[str, Any]]
) -> tuple[Discovery, list[str]]:
    """What the first image holds, and what the user should mend before a fit."""
    from refsdal.workflows.discovery import discover, psf_excess

    too_wide = {name: ratio for name, image in images.items() if (ratio := psf_excess(image)) > _WIDEST_PSF}
    name, first = next(iter(images.items()))
    try:
        found = discover(replace(first, psf=None) if name in too_wide else first)
    except InputError as error:
        cause = str(error).split(";")[0]
        raise InputError(f"{tables[name]['image']}: {cause}; give a cutout around the lens") from None
    warnings = [
        f"data.{name}.psf: is {ratio:.1f} times as wide as the image's peaks; "
        "if it is oversampled, set psf_oversampling"
        for name, ratio in too_wide.items()
    ]
    if found.theta_e is None:
        warnings.append(
            "neither arcs nor a quasar's images were found; check lens.position, or list the images"
        )
    for name, image in images.items():
        if image.psf is None and not found.quasar_images:
            warnings.append(f"data.{name}.psf: missing; a fit needs one, since there is no quasar")
        if image.exposure is None and image.noise_origin.startswith("the scatter"):
            warnings.append(f"data.{name}: has no photon noise; set exposure_time, gain or noise")
    return found, warnings


def _summary(found: Discovery | None) -> str:
    if found is None:
        return "The visibilities show emission."
    column, row = found.lens
    parts = [f"Lens at pixel ({column:.1f}, {row:.1f})"]
    if found.theta_e is not None:
        parts.append(f"{len(found.quasar_images)} quasar images" if found.quasar_images else "arcs")
        parts.append(f'Einstein radius about {found.theta_e:.2f}"')
    if count := len(found.satellites):
        parts.append(f"{count} satellite{'s' * (count > 1)}")
    return "; ".join(parts) + "."
