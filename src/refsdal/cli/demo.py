"""`refsdal demo`: a simulated case, run to a report with no files and no network."""

import pkgutil
from pathlib import Path
from typing import Annotated

import typer

from refsdal.errors import InputError

# Each case is a function of the output folder. It is imported only when it is run.
CASES = {
    "imaging": "refsdal.cli.simulate:imaging_demo",
    "vlbi": "refsdal.cli.simulate:vlbi_demo",
    "counts": "refsdal.runs.counts_demo:run_demo",
}


def demo(
    name: Annotated[str, typer.Argument(help=f"The case: {', '.join(CASES)}.")] = next(iter(CASES)),
    out: Annotated[Path | None, typer.Option(help="The output folder. [default: demo-NAME]")] = None,
) -> None:
    """Simulate a case and run it to a report."""
    if name not in CASES:
        raise InputError(f"no demo named '{name}'; the choices are {', '.join(CASES)}")
    pkgutil.resolve_name(CASES[name])(out or Path(f"demo-{name}"))
