"""`refsdal fit`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refsdal.errors import InputError
from refsdal.report.numbers import headline, interval, rounded

if TYPE_CHECKING:
    from refsdal.workflows.result import Result

INTERRUPTED = 130  # what a shell reports after Ctrl-C


def fit(
    config: Annotated[Path, typer.Argument(help="The TOML configuration of the model and its data.")],
    out: Annotated[Path, typer.Option(help="The run folder. Run again, the fit resumes there.")],
) -> None:
    """Fit a lens model, and write its posterior, maps and report."""
    with resumable(out):
        result = _run(config, out)
    announce(result, out)


@contextmanager
def resumable(out: Path) -> Iterator[None]:
    """Turn Ctrl-C, or a failure to write such as a full disk, into one line."""
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(f"interrupted: finished steps are kept in {out}; run the same command to resume", err=True)
        raise typer.Exit(INTERRUPTED) from None
    except OSError as error:
        raise InputError(
            f"{error.filename or out}: {error.strerror or error}; put that right and run the same command, "
            "which resumes from the finished steps"
        ) from None


def _run(path: Path, out: Path) -> Result:
    """Each check comes before the imports that it does not need, so that a fault is answered early."""
    from refsdal.runs.config_outline import read_outline

    table = read_outline(path)
    from refsdal.runs.config import parse_config

    config = parse_config(table, path.parent, str(path))
    from refsdal.runs.fit import fit_config

    return fit_config(config, out)


def echo_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def announce(result: Result, out: Path, truth: Mapping[str, float] | None = None) -> None:
    """Print the headline numbers, with a mock's truth, and each problem. Exit with 1 if there is one."""
    rows = []
    for name in headline(result.parameters):
        found = result.parameters[name]
        true = f"truth {rounded(truth[name], found.sigma)}" if truth and name in truth else ""
        rows.append((name, " ".join([*interval(found), result.units.get(name, "")]), true))
    if result.reduced_chi2 is not None:
        rows.append(("reduced_chi2", f"{result.reduced_chi2:.3f}", ""))
    if result.log_evidence is not None:
        rows.append(("log_evidence", "{:.2f} +-{:.2f}".format(*result.log_evidence), ""))
    echo_table([*rows, ("converged", "yes" if result.converged else "NO: do not use these numbers", "")])
    for problem in result.problems:
        typer.echo(f"problem: {problem}", err=True)
    typer.echo(f"The report is {out / 'report.html'}", err=True)
    if not result.converged:
        raise typer.Exit(1)
