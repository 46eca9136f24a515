"""Tables as people save them: delimited text, SExtractor text, ECSV, FITS, LDAC and VOTable."""

import csv
import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy import table as astropy_table
from astropy.io import fits
from astropy.utils.data import get_readable_fileobj
from astropy.utils.exceptions import AstropyWarning

from refsdal.errors import InputError
from refsdal.files.text_table import read_text_columns

MAX_BYTES = 2_000_000_000  # once unpacked

_MISSING = ["", "-", "--", "...", "na", "n/a", "#n/a", "nan", "null", "none", "indef"]
_BRACKETED = re.compile(r"[(\[]([^)\]]*)[)\]]\s*$")
_SEXTRACTOR = re.compile(r"^#\s*1\s+[A-Za-z].*\s+#\s*\d+\s+[A-Za-z]", re.MULTILINE)


def _key(name: str) -> str:
    """A name without its case, punctuation and bracketed unit."""
    return re.sub(r"[\W_]", "", _BRACKETED.sub("", name).casefold())


@dataclass
class Table:
    """Named columns. Each method takes a column's alternative names, the preferred one first."""

    path: Path
    names: list[str]  # "col1", "col2", ... where there is no header
    columns: list[np.ndarray]
    has_header: bool = True
    lines: np.ndarray | None = None  # each row's line in a text file

    def __len__(self) -> int:
        return len(self.columns[0])

    def find(self, *names: str) -> str | None:
        """The first of `names` that the table has, as the table spells it."""
        for name in names:
            found = [n for n in self.names if n == name] or [n for n in self.names if _key(n) == _key(name)]
            if len(found) > 1:
                raise InputError(f"{self.path}: the columns {' and '.join(found)} clash; rename one")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> str:
        if found := self.find(*names):
            return found
        listed = ", ".join(self.names[:30]) + (", ..." if len(self.names) > 30 else "")
        present = f"its columns are {listed}" if self.has_header else "add a header that names every column"
        raise InputError(f"{self.path}: no column named {' or '.join(names)}; {present}")

    def unit(self, *names: str) -> str:
        """The unit that the file states for a column, or ""."""
        name = self.require(*names)
        bracketed = _BRACKETED.search(name)
        return str(getattr(self._column(name), "unit", None) or (bracketed[1] if bracketed else ""))

    def text(self, *names: str) -> np.ndarray:
        column = self._column(self.require(*names))
        cells = np.asarray(column) if column.dtype.kind == "T" else np.asarray(column).astype(str)
        return np.where(np.ma.getmaskarray(column), "", np.strings.strip(cells))

    def numbers(self, *names: str) -> np.ndarray:
        """A column as floats, with NaN where a value is missing."""
        name = self.require(*names)
        column = self._column(name)
        if column.dtype.kind in "fiub":
            return np.where(np.ma.getmaskarray(column), np.nan, np.asarray(column, dtype=float))
        cells = self.text(name)
        try:
            return cells.astype(float)
        except ValueError:
            return self._parse(name, cells)

    def where(self, row: int) -> str:
        """The place of a 0-based row, to begin a message with."""
        return f"{self.path}: " + (f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}")

    def _column(self, name: str) -> np.ndarray:
        column = self.columns[self.names.index(name)]
        if column.ndim > 1:
            raise InputError(f"{self.path}: {name} holds several values a row; name a column with one")
        return column

    def _parse(self, name: str, cells: np.ndarray) -> np.ndarray:
        """Numbers among missing values, typographic minus signs and decimal commas."""
        texts = ["nan" if c.lower() in _MISSING else c.replace("\u2212", "-") for c in cells.tolist()]
        commas = [text for text in texts if "," in text]
        thousands = all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text) for text in commas)
        decimal_comma = not thousands and not any("." in text for text in texts)
        values = np.empty(len(texts))
        for row, text in enumerate(texts):
            try:
                values[row] = float(text.replace(",", ".") if decimal_comma else text)
            except ValueError:
                raise InputError(
                    f"{self.where(row)}: {name} is '{text}'; write a plain number, with a decimal point"
                ) from None
        return values


def read_table(path: Path | str) -> Table:
    """Read a table, whatever its file is called. Titles, remarks after "#" and empty rows are passed over."""
    path = Path(path)
    try:
        content = _content(path)
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            table = (
                _read_fits(path, content) if content.startswith(b"SIMPLE  =") else _read_text(path, content)
            )
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save the table as UTF-8 CSV, FITS or VOTable") from None
    except (OSError, EOFError, ValueError, TypeError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(
            f"{path}: cannot be read as a table ({cause}); check the path and the file"
        ) from None
    if not table.columns or not len(table):
        raise InputError(f"{path}: the table has no rows")
    return table


def _content(path: Path) -> bytes:
    if path.stat().st_size <= MAX_BYTES:
        with path.open("rb") as raw, get_readable_fileobj(raw, encoding="binary") as stream:
            chunks, size = [], 0
            while size <= MAX_BYTES and (chunk := stream.read(2**24)):
                chunks.append(chunk)
                size += len(chunk)
        if size <= MAX_BYTES:
            return b"".join(chunks)
    raise InputError(f"{path}: over the limit of {MAX_BYTES / 1e9:g} GB; keep fewer rows or columns")


def _from_astropy(path: Path, table: astropy_table.Table) -> Table:
    table.convert_bytestring_to_unicode()
    return Table(path, table.colnames, list(table.itercols()))


def _read_fits(path: Path, content: bytes) -> Table:
    """The first table; of an LDAC file, the objects of every detector."""
    with fits.open(io.BytesIO(content)) as hdus:
        tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)]
        chosen = [hdu for hdu in tables if hdu.name in ("LDAC_OBJECTS", "OBJECTS")] or tables[:1]
        if not chosen:
            raise InputError(f"{path}: this FITS file holds no table; give a catalogue, not an image")
        parts = [astropy_table.Table.read(hdu) for hdu in chosen]
        return _from_astropy(path, astropy_table.vstack(parts, metadata_conflicts="silent"))


def _read_text(path: Path, content: bytes) -> Table:
    if b"<VOTABLE" in content[:4096]:
        return _from_astropy(
            path, astropy_table.Table.read(io.BytesIO(content), format="votable", table_id=0)
        )
    lines = io.StringIO(content.decode("utf-8-sig"), newline=None).read().split("\n")
    if lines[0].startswith("# %ECSV"):
        return _from_astropy(path, astropy_table.Table.read(lines, format="ascii.ecsv"))
    if described := _SEXTRACTOR.search(head := "\n".join(lines[:100])):
        lines = [line for line in lines[head.count("\n", 0, described.start()) :] if line.strip()]
        return _from_astropy(path, astropy_table.Table.read(lines, format="ascii.sextractor", guess=False))
    header, cells, numbers = read_text_columns(path, lines)
    names = header or [f"col{i + 1}" for i in range(cells.shape[1])]
    # Spreadsheets leave empty columns at the margins.
    kept = [i for i in range(len(names)) if (header and header[i]) or np.any(cells[:, i] != "")]
    return Table(path, [names[i] for i in kept], [cells[:, i] for i in kept], header is not None, numbers)
