"""`refsdal init`: a configuration from the data alone."""

from pathlib import Path
from typing import Annotated

import typer

_EACH = "Give it once for all images, or once for each in their order."


def init(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="FITS images of one lens, or visibilities.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="CONFIG", help="The TOML file to write; a PNG goes beside it.")
    ],
    pixel_scale: Annotated[
        list[float] | None, typer.Option(metavar="S", help=f"Arcsec, for an image with no WCS. {_EACH}")
    ] = None,
    exposure_time: Annotated[
        list[float] | None, typer.Option(metavar="T", help=f"Seconds, for an image of count rates. {_EACH}")
    ] = None,
    psf: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A star or a model, for each image in turn.")
    ] = None,
    noise: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A map of sigma, for each image in turn.")
    ] = None,
) -> None:
    """Look at the data, and write a commented configuration and a picture of what was found."""
    from refsdal.runs.init import write_first_config

    options = {"pixel_scale": pixel_scale, "exposure_time": exposure_time, "psf": psf, "noise": noise}
    written = write_first_config(files, out, {key: values for key, values in options.items() if values})
    for warning in written.warnings:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"{written.summary}\nWrote {out}. Check it against {written.picture} before the fit.")
