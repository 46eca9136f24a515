"""`refsdal simulate`, and the demonstration that fits a mock."""

from pathlib import Path
from typing import Annotated

import typer

from refsdal.cli.fit import fit
from refsdal.cli.output import echo_table, writing
from refsdal.report.numbers import headline, interval, rounded


def simulate(
    config: Annotated[Path, typer.Argument(help="The TOML configuration of the model and of [simulate].")],
    out: Annotated[Path, typer.Option(help="The folder for the mock.")],
) -> None:
    """Make a mock image and time delays, with their truth and a configuration that fits them."""
    with writing(out):
        from refsdal.runs.config_outline import read_outline

        read_outline(config)
        from refsdal.runs.simulate import FIT_CONFIG, simulate_config

        simulate_config(config, out)
    typer.echo(f"The truth is {out / 'truth.json'}, and `refsdal fit` takes {out / FIT_CONFIG}", err=True)


def imaging_demo(out: Path) -> None:
    from refsdal.runs.fit import REPORT
    from refsdal.runs.imaging_demo import prepare_demo

    with writing(out):
        config, truth = prepare_demo(out)
    try:
        fit(config, out)
    finally:
        if (out / REPORT).exists():  # whether or not the fit converged
            _echo_truth(out, truth)


def _echo_truth(out: Path, truth: dict[str, float]) -> None:
    from refsdal.runs.store import load

    found, rows = load(out).parameters, [("", "truth", "fit", "off by (sigma)")]
    for name in headline(name for name in found if name in truth):
        miss, sigma = found[name].median - truth[name], found[name].sigma
        if name.endswith("angle"):
            miss = (miss + 90) % 180 - 90
        pull = f"{miss / sigma:+.1f}" if sigma else "-"
        rows.append((name, rounded(found[name].median - miss, sigma), " ".join(interval(found[name])), pull))
    typer.echo()
    echo_table(rows)
