"""A batch's results as one table, with a row for each lens."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

from refsdal.report.numbers import headline
from refsdal.runs.batch_lenses import BatchLens

_PARTS = {"median": "", "lower": ".lower", "upper": ".upper"}


class Column(NamedTuple):
    """A parameter in one unit. Lenses that give it in another unit do not share the column."""

    name: str
    unit: str

    def title(self, suffix: str = "") -> str:
        return self.name + suffix + (f" [{self.unit}]" if self.unit else "")


def parameters(lens: BatchLens) -> dict[Column, dict[str, float | None]]:
    held = lens.summary.get("parameters", {})
    return {Column(name, lens.summary["units"].get(name, "")): found for name, found in held.items()}


def columns(lenses: Sequence[BatchLens]) -> tuple[list[Column], list[Column]]:
    """The main parameters, and all the others."""
    every = dict.fromkeys(column for lens in lenses for column in parameters(lens))
    names = headline(dict.fromkeys(column.name for column in every))
    main = [column for name in names for column in every if column.name == name]
    return main, [column for column in every if column not in main]


def _cell(value: str | float | None) -> str | float | None:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value


def table_text(lenses: Sequence[BatchLens]) -> str:
    """CSV with a byte-order mark, by which spreadsheets know UTF-8."""
    shown = [column for group in columns(lenses) for column in group]
    titles = [column.title(suffix) for column in shown for suffix in _PARTS.values()]
    rows: list[list] = [
        ["lens", "status", "cause", *titles, "reduced_chi2", "log_evidence", "log_evidence.error", "folder"]
    ]
    for lens in lenses:
        found, evidence = parameters(lens), lens.summary.get("log_evidence") or {}
        numbers = [found.get(column, {}).get(part) for column in shown for part in _PARTS]
        numbers += [lens.summary.get("reduced_chi2"), evidence.get("value"), evidence.get("error")]
        rows.append([lens.name, lens.status, lens.cause, *numbers, lens.folder.name])
    # All text is quoted, so that no cell splits where a spreadsheet takes semicolons for separators.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return "\ufeff" + text.getvalue()
