"""`refsdal inspect`: how a data file is read."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from refsdal.errors import InputError


def inspect(
    file: Annotated[Path, typer.Argument(help='A FITS image, "file.fits[SCI]", or visibilities.')],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    pixel_scale: Annotated[float | None, typer.Option(help="Arcsec, for an image with no WCS.")] = None,
    exposure_time: Annotated[float | None, typer.Option(help="Seconds, for an image of count rates.")] = None,
    field: Annotated[str | None, typer.Option(help="The field of visibilities that hold several.")] = None,
    uv_units: Annotated[str | None, typer.Option(help="Of a uv table: m, lambda, klambda, Mlambda.")] = None,
    wavelength: Annotated[float | None, typer.Option(help="Metres, for a uv table in metres.")] = None,
) -> None:
    """Say how a data file is read."""
    from refsdal.radio.formats import holds_visibilities

    try:
        if holds_visibilities(file):
            from refsdal.radio.summary import describe_visibilities

            facts = describe_visibilities(file, field=field, uv_units=uv_units, wavelength=wavelength)
        else:
            facts = _image_facts(file, pixel_scale, exposure_time)
    except InputError:
        if _is_catalogue(file):
            raise InputError(
                f"{file}: is a catalogue, and inspect reads images and visibilities; use `refsdal counts`"
            ) from None
        raise
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
    else:
        width = max(map(len, facts))
        for key, value in facts.items():
            typer.echo(f"{key:<{width}}  {_text(value)}")


def _image_facts(file: Path, pixel_scale: float | None, exposure_time: float | None) -> dict[str, Any]:
    from refsdal.imaging.summary import describe_file

    return describe_file(file, pixel_scale, exposure_time)


def _is_catalogue(file: Path) -> bool:
    from refsdal.counts.catalogue import RA_NAMES
    from refsdal.files.tables import read_table

    try:
        table = read_table(file)
        return bool(table.find(*RA_NAMES, "X_IMAGE")) and not (
            table.find("u", "uu") and table.find("v", "vv")
        )
    except InputError:
        return False


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    if isinstance(value, float):
        return f"{value:.5g}"
    return "unknown" if value is None else str(value)
