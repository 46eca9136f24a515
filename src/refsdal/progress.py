"""Progress bars and remarks, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

# Users' names pass through here, so nothing is read as markup. Set `console.quiet = True` for silence.
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bar(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Show a bar, and yield `update(completed=..., total=..., advance=..., status=...)`."""
    columns = (
        TextColumn("{task.description:<28}", markup=False),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(*columns, console=console, refresh_per_second=2) as progress:
        task = progress.add_task(description, total=total, status="")
        yield lambda **changes: progress.update(task, **changes)
        progress.update(task, total=1, completed=1)
