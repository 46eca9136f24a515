"""What commands print."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from refsdal.errors import InputError


def echo_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def writing(out: Path) -> Iterator[None]:
    """A full disk, say, ends the command with one line."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or out}: {error.strerror}; put that right and run it again"
        ) from None
