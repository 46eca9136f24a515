"""`refsdal compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refsdal.cli.fit import echo_table, resumable
from refsdal.report.numbers import headline, interval, rounded

if TYPE_CHECKING:
    from refsdal.workflows.comparison import Comparison


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders of finished fits.")],
    out: Annotated[Path | None, typer.Option(help="A folder for the report and comparison.json.")] = None,
    overlay: Annotated[bool, typer.Option("--overlay", help="Only overlay posteriors, of any data.")] = False,
) -> None:
    """Rank fits of the same data by their evidence, and show how they differ."""
    with resumable(out or Path()):
        from refsdal.runs.compare import REPORT, compare

        found = compare(runs, out, overlay)
    if found.ranked:
        echo_table([("rank", "run", "ln evidence", "less the best", "H0 shift (%)", ""), *_ranking(found)])
        typer.echo()
    echo_table([("", *found.results), *_posteriors(found)])
    failed = {name: result.problems for name, result in found.results.items() if result.problems}
    for name, problems in failed.items():
        typer.echo(f"problem: {name}: {'; '.join(problems)}", err=True)
    typer.echo(f"The report is {out / REPORT}" if out else "Add --out DIR for the pictures.", err=True)
    if failed:
        raise typer.Exit(1)


def _text(pair: tuple[float, float] | None, factor: float = 1) -> str:
    if pair is None:
        return "-"
    value, error = (factor * number for number in pair)
    return f"{rounded(value, error)} +-{rounded(error, error)}"


def _ranking(found: Comparison) -> list[tuple[str, ...]]:
    shifts = {name: one.h0_shift for name, one in list(found.differences.items())[1:]}
    return [
        (
            str(rank) if name in found.log_bayes else "-",
            name,
            _text(result.log_evidence),
            _text(found.log_bayes.get(name) if rank > 1 else None),
            _text(shifts.get(name), 100),
            found.verdict(name),
        )
        for rank, (name, result) in enumerate(found.results.items(), 1)
    ]


def _posteriors(found: Comparison) -> list[tuple[str, ...]]:
    tables = [result.parameters for result in found.results.values()]
    return [
        (name, *(" ".join(interval(table[name])) if name in table else "-" for table in tables))
        for name in headline(dict.fromkeys(name for table in tables for name in table))
    ]
