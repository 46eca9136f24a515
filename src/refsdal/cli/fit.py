"""`refsdal fit`."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refsdal.errors import InputError

if TYPE_CHECKING:
    from refsdal.inference.diagnostics import Estimate
    from refsdal.workflows.result import Result

INTERRUPTED = 130  # what a shell reports after Ctrl-C
HEADLINE = re.compile(
    r"theta_e_total|(ddt|h0)(_model)?|lens\.mass(\.\d+)?\.(theta_e|slope|q|angle)|lens\.shear\.(gamma|angle)"
)


def fit(
    config: Annotated[Path, typer.Argument(help="The TOML configuration of the model and its data.")],
    out: Annotated[Path, typer.Option(help="The run folder. Run again, the fit resumes there.")],
) -> None:
    """Fit a lens model, and write its posterior, maps and report."""
    try:
        result = _run(config, out)
    except KeyboardInterrupt:
        typer.echo(f"interrupted: finished steps are kept in {out}; run the same command to resume", err=True)
        raise typer.Exit(INTERRUPTED) from None
    except OSError as error:
        raise InputError(
            f"{error.filename or out}: {error.strerror or error}; put that right and run the same command, "
            "which resumes from the finished steps"
        ) from None
    announce(result, out)


def _run(path: Path, out: Path) -> "Result":
    """Each check comes before the imports that it does not need, so that a fault is answered early."""
    from refsdal.runs.config_outline import read_outline

    table = read_outline(path)
    from refsdal.runs.config import parse_config

    config = parse_config(table, path.parent, str(path))
    config.input_files()
    from refsdal.runs.fit import fit_config

    return fit_config(config, out)


def announce(result: "Result", out: Path) -> None:
    """Print the headline numbers and each problem, and exit with 1 if there is one."""
    names = [name for name in result.parameters if HEADLINE.fullmatch(name)] or list(result.parameters)[:10]
    rows = [(name, f"{_interval(result.parameters[name])} {result.units.get(name, '')}") for name in names]
    if result.reduced_chi2 is not None:
        rows.append(("reduced_chi2", f"{result.reduced_chi2:.3f}"))
    if result.log_evidence is not None:
        rows.append(("log_evidence", "{:.1f} +-{:.1f}".format(*result.log_evidence)))
    rows.append(("converged", "yes" if result.converged else "NO: do not use these numbers"))
    width = max(len(name) for name, _ in rows)
    typer.echo("\n".join(f"{name:<{width}}  {text}".rstrip() for name, text in rows))
    for problem in result.problems:
        typer.echo(f"problem: {problem}", err=True)
    typer.echo(f"The report is {out / 'report.html'}", err=True)
    if not result.converged:
        raise typer.Exit(1)


def _interval(estimate: "Estimate") -> str:
    """The median and its 68% interval, to two digits of the error."""
    median, sigma = estimate.median, estimate.sigma
    places = max(0, 1 - math.floor(math.log10(sigma))) if 0 < sigma < math.inf else 4
    return f"{median:.{places}f} +{estimate.upper - median:.{places}f} -{median - estimate.lower:.{places}f}"
