"""`refsdal batch`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from refsdal.cli.fit import resumable


def batch(
    configs: Annotated[list[Path], typer.Argument(help="TOML configurations, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The batch's folder. Run again, the batch resumes there.")],
    workers: Annotated[
        int | None, typer.Option(help="Fits at a time. By default one for each core and 4 GB of memory.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Run each of --workers as a SLURM job.")] = False,
) -> None:
    """Fit many lenses in parallel, and summarise them in one table and one page."""
    from refsdal.runs.batch import REPORT, TABLE, run_batch

    with resumable(out):
        lenses = run_batch(configs, out, workers=workers, scheduler=scheduler, slurm=slurm)
    for lens in lenses:
        if lens.cause:
            typer.echo(f"{lens.name}: {lens.status}: {lens.cause}")
    counts = Counter(lens.status for lens in lenses)
    typer.echo(", ".join(f"{count} {status}" for status, count in counts.most_common()))
    typer.echo(f"The table is {out / TABLE} and the report is {out / REPORT}", err=True)
    if counts["converged"] < len(lenses):
        raise typer.Exit(2 if counts["bad input"] == len(lenses) else 1)
