"""`refsdal export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from refsdal.cli.fit import resumable


class Format(StrEnum):
    coolest = "coolest"
    hierarc = "hierarc"


def export(
    run: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a finished fit.")],
    form: Annotated[Format, typer.Option("--format", help="The mass model, or hierArc's likelihood.")],
    out: Annotated[Path, typer.Option(help="A .json file, or a folder for it. FITS files go beside it.")],
) -> None:
    """Write a fit as a COOLEST model, or as the input of hierArc."""
    with resumable(out):
        from refsdal.runs.export import export

        written = export(run, form.value, out)
    for kind, lines in (("note", written.notes), ("problem", written.problems)):
        for line in lines:
            typer.echo(f"{kind}: {line}", err=True)
    typer.echo(written.path)
    if written.problems:
        raise typer.Exit(1)
