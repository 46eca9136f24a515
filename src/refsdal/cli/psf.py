"""`refsdal psf`: a PSF from the point sources of any image."""

from pathlib import Path
from typing import Annotated

import typer

from refsdal.cli.fit import resumable
from refsdal.errors import InputError


def psf(
    image: Annotated[Path, typer.Argument(help="A FITS image with stars or quasar images.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the PSF and its report.")],
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="X,Y", help="A point's rough 0-based pixel; repeat it. By default they are found."
        ),
    ] = None,
    pixel_scale: Annotated[
        float | None, typer.Option(metavar="S", help="Arcsec, for an image with no WCS.")
    ] = None,
    noise: Annotated[Path | None, typer.Option(metavar="FILE", help="A map of sigma.")] = None,
    exposure_time: Annotated[
        float | None, typer.Option(metavar="T", help="Seconds, for an image of count rates.")
    ] = None,
    gain: Annotated[float | None, typer.Option(metavar="G", help="Electrons to a count.")] = None,
    saturation: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Pixels from this value up are left out.")
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pixels to leave out, as FITS or DS9 regions.")
    ] = None,
    guess: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A star or a model to start from.")
    ] = None,
    guess_oversampling: Annotated[int, typer.Option(metavar="N", help="The guess's samples to a pixel.")] = 1,
    radius: Annotated[
        int | None, typer.Option(metavar="PIXELS", help="How far the PSF reaches. By default, ten FWHM.")
    ] = None,
) -> None:
    """Measure an oversampled PSF and its error from stars or quasar images, with no lens model."""
    positions = [_pixel(text) for text in at] if at else None
    options = {"pixel_scale": pixel_scale, "noise": noise, "exposure_time": exposure_time, "gain": gain}
    options |= {"saturation": saturation, "mask": mask, "psf": guess, "psf_oversampling": guess_oversampling}
    from refsdal.progress import progress_bar
    from refsdal.runs.psf import run_psf

    with resumable(out), progress_bar("measuring the PSF"):
        found = run_psf(image, out, positions, radius, options)
    for warning in found.warnings:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(
        f"Points: {len(found.points)}. FWHM: {found.fwhm:.2f} pixels. Error: {found.relative_error:.1%}. "
        f"Reduced chi2: {found.reduced_chi2:.2f}.\n"
        f"Wrote {out / 'psf.fits'}, which a fit takes as its psf. "
        f"See {out / 'report.html'}."
    )
    if not found.converged:
        raise typer.Exit(1)


def _pixel(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--at: is {text!r}; give a 0-based pixel as X,Y, such as --at 46.8,66.7") from None
    return x, y
