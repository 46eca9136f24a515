"""`refsdal simulate`, and the demonstration that fits a mock."""

from pathlib import Path
from typing import Annotated

import typer

from refsdal.cli.fit import announce, resumable


def simulate(
    config: Annotated[Path, typer.Argument(help="The TOML configuration of the model and of [simulate].")],
    out: Annotated[Path, typer.Option(help="The folder for the mock.")],
) -> None:
    """Make a mock image and time delays, with their truth and a configuration that fits them."""
    with resumable(out):
        from refsdal.runs.config_outline import read_outline

        read_outline(config, needs_data=False)
        from refsdal.runs.simulate import FIT_CONFIG, simulate_config

        simulate_config(config, out)
    typer.echo(f"The truth is {out / 'truth.json'}, and `refsdal fit` takes {out / FIT_CONFIG}", err=True)


def imaging_demo(out: Path) -> None:
    with resumable(out):
        from refsdal.runs.imaging_demo import run_demo

        result, truth = run_demo(out)
    announce(result, out, truth)


def vlbi_demo(out: Path) -> None:
    with resumable(out):
        from refsdal.runs.radio_demo import run_demo

        result, truth = run_demo(out)
    announce(result, out, truth)
