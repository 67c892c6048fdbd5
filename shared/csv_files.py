"""CSV files as people and spreadsheets write them."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.files import read_at_most

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_TABLE_BYTES = 64 * 2**20
MAX_TABLE_LINES = 2**20  # as many as a spreadsheet holds; each takes a kilobyte as a label
_SEPARATORS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 50
_PLAIN = str.maketrans(",\N{MINUS SIGN}", ".-")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_SUMMARY = re.compile(
    r"(?i)(grand |sub)?(total[es]?|sum(me)?|count|mean|average|median|sd|stdev)(:.*| \(.*)?"
)


@dataclass(frozen=True)
class CsvTable:
    """Columns of text under their `heading`s, and the line of the file on which each row stands."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    grouping: str | None  # the mark that may stand between thousands in this file

    def find(self, headings: Sequence[str]) -> str | None:
        return next((name for name in headings if name in self.columns), None)

    def numbers(self, column: str, *, blank: float | None = None) -> NDArray[np.float64]:
        """A column's finite numbers, with a decimal point or comma. Empty cells take `blank`, if given."""
        cells = self.columns[column]
        marked = [row for row, cell in enumerate(cells) if self.grouping and self.grouping in cell]
        if marked and all(_THOUSANDS.fullmatch(cells[row]) for row in marked):
            raise self.error(marked[0], column, f"whose {self.grouping!r} could mark decimals or thousands")
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                values[row] = float(cell.translate(_PLAIN)) if cell or blank is None else blank
            except ValueError:
                values[row] = math.nan
            if not math.isfinite(values[row]):
                raise self.error(row, column, "which is not a number")
        return values

    def error(
        self, row: int, column: str, fault: str, cure: str = "Write it like -1234.5"
    ) -> FileFormatError:
        cell = self.columns[column][row][:60]
        return FileFormatError(f"{self.path}, line {self.lines[row]}: {column} is {cell!r}, {fault}. {cure}.")


def heading(text: str) -> str:
    """A column's name without its letter case, spacing or unit: ``Wavelength (nm)`` is ``wavelength``."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"[(\[].*", "", text).strip().lstrip("#").strip().casefold())


def find_table(path: Path, is_header: Callable[[set[str]], bool]) -> CsvTable | None:
    """The rows below the first line whose headings `is_header` accepts, under any usual separator."""
    try:
        text = read_at_most(path, MAX_TABLE_BYTES, "table").decode("utf-8-sig")
        if max(map(text.count, "\r\n")) > MAX_TABLE_LINES:
            raise OrbayesError(
                f"{path} has more than {MAX_TABLE_LINES:,} lines. Give so many labels as a raster."
            )
        for separator in _SEPARATORS:
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
            for cells in islice(reader, _MOST_LINES_ABOVE_HEADER):
                if is_header({heading(cell) for cell in cells}):
                    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
                    return _assemble(path, [heading(cell) for cell in cells], rows, separator)
    except UnicodeDecodeError as error:
        raise FileFormatError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise FileFormatError(
            f"{path} is not a table ({error}). Look for a quote that is not closed."
        ) from error
    return None


def _assemble(path: Path, header: list[str], rows: list[tuple[int, list[str]]], separator: str) -> CsvTable:
    repeated = {name for name in header if name and header.count(name) > 1}
    if repeated:
        raise FileFormatError(
            f"{path} has more than one column called {min(repeated)!r}. Rename or remove one."
        )
    width = max(position for position, name in enumerate(header) if name) + 1
    rows = [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("# ")]
    for line, cells in rows:
        if any(cells[width:]):
            raise FileFormatError(
                f"{path}, line {line} has {len(cells)} cells under {width} headings. "
                f"Put quotes around a value that holds {separator!r}."
            )
        cells += [""] * (width - len(cells))
    starts = [next(filter(None, cells)) for _, cells in rows]
    # It is refused and not skipped, since a class may be called "average".
    if starts[1:] and _SUMMARY.fullmatch(starts[-1]) and starts.count(starts[-1]) == 1:
        raise FileFormatError(
            f"{path}, line {rows[-1][0]} starts with {starts[-1][:60]!r}, so it seems to sum up the others. "
            "Remove all such rows or, if it is data, move it up."
        )
    columns = {name: [cells[place] for _, cells in rows] for place, name in enumerate(header) if name}
    has_commas = (re.fullmatch(r"-?\d+,\d+", cell) for _, cells in rows for cell in cells)
    grouping = "," if separator != ";" else "." if any(has_commas) else None
    return CsvTable(path, columns, [line for line, _ in rows], grouping)
