"""The page of `refsdal batch`."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from refsdal.inference.diagnostics import Estimate
from refsdal.report.batch_table import Column, columns, parameters
from refsdal.report.page import embed, page_text, plain_text
from refsdal.runs.batch_lenses import LOGS, TABLE, BatchLens

_MOST_PICTURES = 6


def _estimates(lens: BatchLens) -> dict[Column, Estimate]:
    """Those that the summary gives in full."""
    parts = {
        column: [found.get(part) for part in ("median", "lower", "upper")]
        for column, found in parameters(lens).items()
    }
    return {
        column: Estimate(median, lower, upper, 0, 0)
        for column, (median, lower, upper) in parts.items()
        if median is not None and lower is not None and upper is not None
    }


def _spread(column: Column, by_row: dict[int, Estimate]) -> Figure:
    figure = Figure(figsize=(4.2, 2.8), layout="constrained")
    axes, rows, found = figure.subplots(), list(by_row), by_row.values()
    axes.vlines(rows, [one.lower for one in found], [one.upper for one in found], color="C0", alpha=0.5)
    axes.plot(rows, [one.median for one in found], ".", color="C0")
    axes.set(xlabel="row of the table", ylabel=column.title())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def batch_report(lenses: Sequence[BatchLens], title: str) -> str:
    main, rows = columns(lenses)[0], [(lens, _estimates(lens)) for lens in lenses]
    converged = {row: found for row, (lens, found) in enumerate(rows, 1) if lens.status == "converged"}
    pictures = []
    with plain_text():
        for column in main[:_MOST_PICTURES]:
            by_row = {row: found[column] for row, found in converged.items() if column in found}
            if len(by_row) > 1:
                pictures.append((f"{column.name}, of {len(by_row)} lenses.", embed(_spread(column, by_row))))
    return page_text(
        "batch.html",
        name=title,
        lenses=lenses,
        rows=rows,
        main=main,
        pictures=pictures,
        table=TABLE,
        logs=LOGS,
    )
