"""The layout that the pictures of the counts share."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def panels[T](
    items: Sequence[T], columns: int, xlabel: str, ylabel: str
) -> tuple[Figure, Iterator[tuple[Axes, T]]]:
    """A figure with one panel for each item, and the pairs of them."""
    columns = min(columns, len(items))
    rows = -(-len(items) // columns)
    figure = Figure((max(3.3 * columns, 5.5), 2.5 * rows + 0.9), layout="constrained")
    figure.supxlabel(xlabel, fontsize=11)
    figure.supylabel(ylabel, fontsize=11)
    return figure, ((figure.add_subplot(rows, columns, n), item) for n, item in enumerate(items, 1))


def with_legend(figure: Figure) -> Figure:
    labelled = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(labelled.values(), labelled, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return figure
