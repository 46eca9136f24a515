"""`refsdal h0` and `refsdal unblind`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refsdal.cli.fit import announce, echo_table, resumable
from refsdal.errors import InputError
from refsdal.report.numbers import interval

if TYPE_CHECKING:
    from refsdal.workflows.hubble.sample import SampleResult


def h0(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="CONFIG | RUN...", help="A TOML configuration, or run folders.")
    ],
    out: Annotated[Path | None, typer.Option(help="A folder for the report, summary and chains.")] = None,
) -> None:
    """Combine lenses, from runs or published distances, into H0 and a cosmology."""
    configured = len(inputs) == 1 and not inputs[0].is_dir()
    if configured:
        from refsdal.files.toml import read_toml

        read_toml(inputs[0])  # a fault is named before the slow imports
    elif stray := [path for path in inputs if not path.is_dir()]:
        raise InputError(f"{stray[0]}: is no folder; give one configuration, or only run folders")
    with resumable(out or Path()):
        from refsdal.runs.h0 import hubble_config, hubble_constant

        result = hubble_config(inputs[0], out) if configured else hubble_constant(inputs, out)
    _announce_sample(result, out)


def unblind(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Blind fits, then their sample.")],
) -> None:
    """Restore the true values of blind runs, and record the time. This cannot be undone."""
    from refsdal.runs.unblind import unblind
    from refsdal.workflows.result import Result

    status = 0
    for folder in folders:
        with resumable(folder):
            result = unblind(folder)
        typer.echo(f"{folder} is unblinded.", err=True)
        try:
            announce(result, folder) if isinstance(result, Result) else _announce_sample(result, folder)
        except typer.Exit as ended:  # One that has not converged does not keep the others blind.
            status = ended.exit_code
    raise typer.Exit(status)


def _announce_sample(result: SampleResult, out: Path | None) -> None:
    rows = [(name, *interval(found), result.units[name]) for name, found in result.parameters.items()]
    rows += [(f"h0 of {name}", *interval(found), result.units["h0"]) for name, found in result.lenses.items()]
    echo_table([(name, " ".join(rest)) for name, *rest in rows])
    for kind, lines in (("note", result.notes), ("problem", result.problems)):
        for line in lines:
            typer.echo(f"{kind}: {line}", err=True)
    typer.echo(f"The report is {out / 'report.html'}" if out else "Add --out DIR for the report.", err=True)
    if not result.converged:
        raise typer.Exit(1)
