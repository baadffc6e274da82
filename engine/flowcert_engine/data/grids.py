"""The cells of a CSV file or a DataFrame, before any column is given a meaning."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.data.arrays import DATA_BYTES, refuse_many
from flowcert_engine.data.spreadsheet import Line, Sheet, is_comment, is_numeric, plain_number
from flowcert_language.errors import InputError

# A first row of 0, 1, 2, ... that is this long is the header that pandas writes by default.
NUMBERED_HEADER = 8


@dataclass(frozen=True, eq=False)
class Grid:
    """A cell that is no number is NaN in `values`, and is kept in `texts[column][row]`.

    A file of text has the `lines` of its rows, and a decimal `mark`.
    """

    source: str
    values: Floats
    header: tuple[str, ...] | None = None
    texts: dict[int, dict[int, str]] = field(default_factory=dict)
    lines: list[int] | None = None
    mark: str = "."

    def cells(self, column: int) -> list[str | float]:
        texts = self.texts.get(column, {})
        return [texts.get(row, value) for row, value in enumerate(self.values[:, column].tolist())]

    def title(self, column: int) -> str:
        return (self.header and self.header[column]) or f"column {column + 1}"

    def place(self, row: int) -> str:
        return f"{self.source}:{self.lines[row]}" if self.lines else f"{self.source}, sample {row}"

    def require_numbers(self, columns: list[int]) -> None:
        """Raises at the first cell of these columns that is not a finite number."""
        for row, k in np.argwhere(~np.isfinite(self.values)[:, columns])[:1].tolist():
            cell = str(self.cells(columns[k])[row])
            fault = f"has {cell[:40]!r}, which is not a finite number. Give the inputs as numbers."
            if not cell:
                fault = "is empty. Fill it in or remove the row."
            elif self.lines and plain_number(cell, "," if self.mark == "." else "."):
                fault = f"has {cell[:40]!r}, but the decimal mark above is {self.mark!r}. Use one."
            raise InputError(f"{self.place(row)}: Column {columns[k] + 1} {fault}")


def frame_grid(frame: Any) -> Grid:
    """From a DataFrame, a row of one, or a mapping from names to values or to columns."""
    keys = list(frame.columns if hasattr(frame, "columns") else frame.keys())
    columns = [np.atleast_1d(frame[key]) for key in keys]
    if {column.shape for column in columns} != {(len(columns[0]) if keys else 0,)}:
        raise InputError("The table's columns need distinct names and equal lengths. Check it.")
    values, texts = np.empty((len(columns[0]), len(keys))), {}
    for k, column in enumerate(columns):
        if column.dtype.kind not in "biuf":
            plain = [plain_number(str(cell), ".") for cell in column]
            texts[k] = {row: str(column[row]) for row, cell in enumerate(plain) if cell is None}
            column = np.array([cell or "nan" for cell in plain])
        values[:, k] = column
    header = tuple(str(key).strip() for key in keys)
    return Grid("The table", values, None if _counts(list(header), 0) else header, texts)


def read_grid(path: Path, width: int) -> Grid:
    """Titles and a header may stand above the samples, which have at least `width` values."""
    sheet = Sheet(path, DATA_BYTES)
    above = _heading(sheet, width)
    first = next(_rows(sheet, above), None)
    if first is None:
        raise InputError(f"{path} has no rows of numbers. Check that it is the right file.")
    header = _header(sheet, above, first)
    model, mark = header or first, sheet.decimal_mark(_rows(sheet, above))
    count = len(model.cells)
    texts: dict[int, dict[int, str]] = {}
    rows: list[Floats] = []
    lines = []
    for line in _rows(sheet, above):
        if not len(line.cells) <= count <= line.width:
            raise sheet.error(
                line.number,
                f"This row has {len(line.cells)} cells, and line {model.number} has {count}. "
                "Fill it in or remove it.",
            )
        refuse_many(path, (len(rows) + 1) * count)
        rows.append(_numbers(line.cells + [""] * (count - len(line.cells)), mark, texts, len(rows)))
        lines.append(line.number)
    names = header and not _counts(header.cells, 0) and [x.lstrip("# ") for x in header.cells]
    return Grid(str(path), np.array(rows), tuple(names) if names else None, texts, lines, mark)


def _header(sheet: Sheet, above: list[Line], first: Line) -> Line | None:
    """Of several, the one with most names: groups may stand above them, and units below."""
    wide = [line for line in above if 2 * len(line.cells) > len(first.cells)]
    header = max(
        wide, key=lambda x: (len({*x.cells} - {""}), not is_comment(x.cells[0])), default=None
    )
    if header and len(header.cells) < len(first.cells):
        raise sheet.error(
            header.number,
            f"This header has {len(header.cells)} cells, and line {first.number} has "
            f"{len(first.cells)}. Give each column a name.",
        )
    return header


def _rows(sheet: Sheet, above: list[Line]) -> Iterator[Line]:
    """Joined files repeat their header."""
    header = above[-1].cells if above else None
    return (line for line in islice(sheet.lines(), len(above), None) if line.cells != header)


def _heading(sheet: Sheet, width: int) -> list[Line]:
    """The lines above the first sample."""
    above: list[Line] = []
    lines = sheet.lines()
    for line in lines:
        filled = [cell for cell in line.cells if cell]
        numeric = [cell for cell in filled if is_numeric(cell)]
        is_title = len(filled) < width and not is_numeric(filled[0]) and len(numeric) <= 3
        if numeric and not is_title and not is_comment(line.cells[0]):
            named = any(len(each.cells) >= len(line.cells) for each in above)
            return [*above, line] if not named and _is_numbering(sheet, line, lines) else above
        above.append(line)
    return above


def _is_numbering(sheet: Sheet, line: Line, rest: Iterator[Line]) -> bool:
    """Whether a row such as 0,1,2 is a header."""
    numeric = [cell for cell in line.cells if is_numeric(cell)]
    if len(numeric) < 2 or not (_counts(numeric, 0) or _counts(numeric, 1)):
        return False
    if not (below := list(islice(rest, 100))):
        return False
    if len(numeric) >= NUMBERED_HEADER or sum(map(is_numeric, below[0].cells)) > len(numeric):
        return True
    if _counts(numeric, 0) or any({".", ","} & {*"".join(each.cells)} for each in below):
        raise sheet.error(
            line.number,
            "This row could be a sample or a header that numbers the columns. "
            "Give the columns names, or write a sample with decimals, as in 1.0.",
        )
    return False


def _counts(cells: list[str], start: int) -> bool:
    return cells == [str(start + k) for k in range(len(cells))]


def _numbers(cells: list[str], mark: str, texts: dict[int, dict[int, str]], row: int) -> Floats:
    """One row. Its other cells are added to `texts`."""
    known = [k for k in texts if not plain_number(cells[k], mark)]
    for k in known:
        texts[k][row], cells[k] = cells[k], "0"
    joined, values = "".join(cells), np.array([math.nan])
    if joined.isascii() and "_" not in joined and (mark == "." or "." not in joined):
        with suppress(ValueError):
            values = np.array(cells if mark == "." else [c.replace(",", ".") for c in cells], float)
    if not np.isfinite(values).all():
        values = np.array([plain_number(cell, mark) or "nan" for cell in cells], float)
        for k in np.flatnonzero(np.isnan(values)).tolist():
            texts.setdefault(k, {})[row] = cells[k]
    values[known] = math.nan
    return values
