"""`refsdal counts` and `refsdal kappa`."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from refsdal.errors import InputError


def counts(
    config: Annotated[Path, typer.Argument(help="The TOML configuration of lenses and control fields.")],
    out: Annotated[Path, typer.Option(help="The folder for the report, the numbers and the priors.")],
) -> None:
    """Compare galaxy counts around lenses with those in control fields."""
    from refsdal.runs.counts_config import read_config

    read_config(config)  # a fault is named before the slow imports
    from refsdal.runs.counts import run_counts

    if not run_counts(config, out)["complete"]:
        raise typer.Exit(1)


def kappa(
    count: Annotated[
        str, typer.Option(metavar="N[+-ERROR]", help="Galaxies in the aperture around the lens.")
    ],
    control_count: Annotated[float, typer.Option(help="The same in the control fields. It sets the depth.")],
    radius: Annotated[float, typer.Option(help="The aperture's radius in arcsec.")],
    z_source: Annotated[float, typer.Option(help="The source's redshift.")],
    ratio: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WEIGHT[@ARCSEC]=RATIO[+-ERROR]",
            help="A further ratio to the controls, as in inv_r=1.2 or count@120=0.9+-0.04. "
            "The weights are count, inv_r, z and z_over_r. May be repeated.",
        ),
    ] = None,
    shear: Annotated[str | None, typer.Option(metavar="GAMMA[+-ERROR]", help="The external shear.")] = None,
    inner_radius: Annotated[float, typer.Option(help="Galaxies within this radius were not counted.")] = 2.5,
    empty_center: Annotated[
        bool,
        typer.Option("--empty-center", help="The lens model holds every galaxy within the inner radius."),
    ] = False,
    median: Annotated[
        bool,
        typer.Option(
            "--median", help="Ratios are to the controls' median, with median weights, as in H0LiCOW."
        ),
    ] = False,
    foreground: Annotated[
        bool,
        typer.Option(
            "--foreground", help="Only galaxies in front of the source were counted; z weights imply it."
        ),
    ] = False,
    sight_lines: Annotated[
        Path | None, typer.Option(help="A table to match instead of the light cone.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the prior here, for a fit's [line_of_sight].")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Turn galaxy counts into a prior on the external convergence."""
    from refsdal.counts.observed import ObservedCounts
    from refsdal.counts.weights import Counting, Measure
    from refsdal.progress import progress_bar

    number, error = _with_error(count, "--count")
    scale = control_count or 1  # ObservedCounts refuses a control count of 0
    ratios = {Measure("count", radius): (number / scale, error / scale)}
    for text in ratio or []:
        name, _, value = text.partition("=")
        if (measure := Measure.parse(name, radius)) in ratios:
            raise InputError(f"--ratio: {measure} is given twice; give it once")
        ratios[measure] = _with_error(value, f"--ratio {name}")
    z_limit = z_source if foreground or any(measure.needs_redshifts for measure in ratios) else None
    counting = Counting(inner_radius, "median" if median else "mean", z_limit)
    seen = ObservedCounts(
        z_source,
        control_count,
        radius,
        ratios,
        counting,
        _with_error(shear, "--shear") if shear else None,
        empty_center,
    )
    with progress_bar("Matching sight lines"):
        from refsdal.counts.matching import match_sight_lines
        from refsdal.counts.sight_lines import SightLineTable

        prior = match_sight_lines(seen, SightLineTable(sight_lines) if sight_lines else None)
    found = prior.summary()
    typer.echo(
        json.dumps(found)
        if as_json
        else "kappa_ext = {median:.4f} (68%: {lower:.4f} to {upper:.4f}), systematic error "
        "{systematic:.4f}, from {independent_sight_lines} independent sight lines".format(**found)
    )
    if out:
        _write_new(out, prior.csv())


def _with_error(text: str, option: str) -> tuple[float, float]:
    value, *error = re.split(r"\+/?-|±", text, maxsplit=1)
    try:
        return float(value), float(error[0]) if error else 0.0
    except ValueError:
        raise InputError(f"{option}: '{text}' is no number; write it as 1.2, or as 1.2+-0.1") from None


def _write_new(path: Path, text: str) -> None:
    from refsdal.files.atomic import write_text

    try:
        if path.exists() and path.read_bytes().splitlines() != text.encode().splitlines():
            raise InputError(f"{path}: already holds something else; choose another --out, or delete it")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a file that can be written as --out") from None
