"""The `refsdal` command. Each command imports its work when called, so that `--help` answers at once."""

import sys

import typer

from refsdal.cli.batch import batch
from refsdal.cli.compare import compare
from refsdal.cli.counts import counts, kappa
from refsdal.cli.demo import demo
from refsdal.cli.export import export
from refsdal.cli.fit import fit
from refsdal.cli.h0 import h0, unblind
from refsdal.cli.init import init
from refsdal.cli.inspect import inspect
from refsdal.cli.psf import psf
from refsdal.cli.simulate import simulate
from refsdal.errors import InputError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


@app.callback()
def describe() -> None:
    """Strong-lens models and the Hubble constant. Exit status: 0 done, 1 not converged, 2 bad input."""


app.command()(init)
app.command()(fit)
app.command()(batch)
app.command()(simulate)
app.command()(psf)
app.command()(compare)
app.command()(h0)
app.command()(unblind)
app.command()(export)
app.command()(counts)
app.command()(kappa)
app.command()(demo)
app.command()(inspect)


def main() -> None:
    try:
        app()
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
