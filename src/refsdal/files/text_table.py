"""The layout of a text table: its separator, its header and where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from refsdal.errors import InputError

_SEPARATORS = (";", ",", "|", "\t", " ")
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[-+\d.,:\seEhdms°'\"\u2032\u2033]*")  # decimal or sexagesimal
_EMPTY = re.compile(r"[\s;,|\"]*")
_REMARK = re.compile(r'[ \t"]*#(?!N/A|[A-Z/0]+[!?])')  # but not a spreadsheet's #DIV/0!
_HEAD_LINES = 500  # enough to see the layout

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass
class _Layout:
    separator: str
    width: int
    names: list[str] | None
    first_line: int


def read_text_columns(path: Path, lines: list[str]) -> tuple[list[str] | None, np.ndarray, np.ndarray]:
    """The header if there is one, the cells as text (rows by columns), and each row's line number."""
    filled = [(n, line) for n, line in enumerate(lines, 1) if not _EMPTY.fullmatch(line)]
    body = [(n, line) for n, line in filled if not _REMARK.match(line)]
    head = body[:_HEAD_LINES]
    comments = [(n, line.replace("#", "", 1)) for n, line in filled[:_HEAD_LINES] if (n, line) not in head]
    layouts = [found for s in _SEPARATORS if (found := _find_layout(head, comments, s))]
    if not layouts:
        raise InputError(f"{path}: no rows of numbers; give a table with one row a line")
    layout = max(layouts, key=lambda found: min(len(found.names or []), 2))  # a header settles a doubt
    rows = _split([line for line in body if line[0] >= layout.first_line], layout.separator)
    blocks, numbers = [], []
    while block := list(islice(rows, 50_000)):
        blocks.append(np.array([_fit(path, row, layout) for row in block], dtype=np.dtypes.StringDType()))
        numbers += [n for n, _ in block]
    return layout.names, np.concatenate(blocks), np.array(numbers)


def _split(lines: list[tuple[int, str]], separator: str) -> Iterator[Row]:
    texts = (" ".join(line.split()) if separator == " " else line for _, line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    start = 0
    for cells in reader:
        yield lines[start][0], [cell.strip() for cell in cells]
        start = reader.line_num  # a quoted cell may span lines


def _fit(path: Path, row: Row, layout: _Layout) -> list[str]:
    number, cells = row
    if len(cells) < layout.width or any(cells[layout.width :]):
        raise InputError(
            f"{path}: line {number} has {len(cells)} cells, but the table has {layout.width} columns; "
            "complete it, or start it with # if it is a remark"
        )
    return cells[: layout.width]


def _find_layout(
    body: list[tuple[int, str]], comments: list[tuple[int, str]], separator: str
) -> _Layout | None:
    """How the table reads with this separator, or None if that gives no column of numbers."""
    rows = list(_split(body, separator))
    widths = Counter(len(cells) for _, cells in reversed(rows) if any(map(_NUMBER.fullmatch, cells)))
    width = widths.most_common(1)[0][0] if widths else 0
    if width < (1 if separator == " " else 2):
        return None
    numbers = {n: sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) for n, cells in rows}
    typical = np.median([numbers[n] for n, cells in rows if len(cells) == width and numbers[n]])
    first = next(n for n, cells in rows if len(cells) == width and numbers[n] > typical / 2)
    above = [row for row in rows if row[0] < first]
    commented = [row for line in comments if line[0] < first for row in _split([line], separator)]
    header = _best_header(above, width) or _best_header(commented, width)
    # Under the header, a row with a number in it is data; one without holds units or a rule.
    start = min((n for n, _ in above if header and n > header[0] and numbers[n]), default=first)
    return _Layout(separator, width, header[1][:width] if header else None, start)


def _best_header(rows: list[Row], width: int) -> Row | None:
    """The last full-width row with the most distinct names: titles and rows of units have fewer."""

    def names(row: Row) -> int:
        return len({cell for cell in row[1] if cell[:1].isalpha() or cell[:1] == "_"})

    fitting = [row for row in rows if len(row[1]) >= width and not any(row[1][width:]) and names(row)]
    wordy = [row for row in fitting if not any(map(_NUMBER.fullmatch, row[1]))]
    return max(reversed(wordy), key=names, default=None)
