"""The folder of `refsdal psf`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from astropy.io import fits

from refsdal.files.atomic import write_text
from refsdal.files.fits import split_extension
from refsdal.imaging.image import Image
from refsdal.report.psf import psf_report
from refsdal.runs.compilation import cache_compiled_code
from refsdal.runs.folder import FORMAT, REPORT, SUMMARY, output_folder
from refsdal.runs.products import write_maps, write_psf
from refsdal.runs.summary import json_text
from refsdal.workflows.psf_measurement import MeasuredPoint, MeasuredPsf, measure_psf


def run_psf(
    path: Path,
    out: Path,
    positions: Sequence[tuple[float, float]] | None,
    radius: int | None,
    options: Mapping[str, Any],
) -> MeasuredPsf:
    """`options` are the keywords of `Image.read`."""
    image = Image.read(path, **options)
    files = [split_extension(file)[0] for file in (path, *options.values()) if isinstance(file, Path)]
    settings = {"image": path, "positions": positions, "radius": radius, **options}
    with output_folder(out, "psf", settings, files) as folder:
        cache_compiled_code()
        found = measure_psf(image, positions, radius=radius)
        _write_files(found, folder)
        rows = [MeasuredPoint._fields, *found.points]
        write_text(folder / "points.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))
        write_text(folder / REPORT, psf_report(found, path.name))
        write_text(folder / SUMMARY, json_text(_summary(found)))
    return found


def _write_files(found: MeasuredPsf, folder: Path) -> None:
    cards = fits.Header({"CONVERGE": found.converged})
    write_psf(found.stamps[0], folder, cards)
    sampling = fits.Header([("OVERSAMP", found.oversampling, "samples to a pixel")])
    write_maps(folder / "psf_optical.fits", {"psf": (found.optical, "")}, sampling + cards)
    maps = {"psf": found.at_pixels(found.values), "error": found.at_pixels(found.error)}
    total = maps["psf"].sum()
    write_maps(folder / "psf_pixels.fits", {name: (part / total, "") for name, part in maps.items()}, cards)


def _summary(found: MeasuredPsf) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "converged": found.converged,
        "reduced_chi2": found.reduced_chi2,
        "psf_oversampling": found.oversampling,
        "fwhm": {"pixels": found.fwhm, "arcsec": found.fwhm * found.stamps[0].grid.scale},
        "relative_error": found.relative_error,
        "flux_unit": found.stamps[0].unit,
        "points": [point._asdict() for point in found.points],
        "warnings": found.warnings,
    }
