"""The rows and numbers of a CSV file, as people and their spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from flowcert_engine.typography import plain_signs
from flowcert_language.errors import InputError
from flowcert_language.files import read_text

_PLAIN = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_NUMERIC = re.compile(r"[-+]?(?:[.,]?\d[\d.,' ]*(?:e[-+]?\d+)?|nan|inf)", re.ASCII | re.IGNORECASE)
# Either a thousand and more, or a number with three decimals.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?![\d'])", re.ASCII)


@dataclass(frozen=True)
class Line:
    """A row's cells, without the space around each or the empty ones at the end.

    `width` counts those too.
    """

    number: int
    cells: list[str]
    width: int = 0


class Sheet:
    def __init__(self, path: Path, limit: int) -> None:
        self.path = path
        text = read_text(path, limit)
        self.delimiter = _delimiter(text)
        self._content = text.encode()  # A StringIO would copy it, at four bytes a character.

    def lines(self) -> Iterator[Line]:
        """All but blank rows and comments."""
        source = io.TextIOWrapper(io.BytesIO(self._content), "utf-8")
        reader = csv.reader(source, delimiter=self.delimiter, skipinitialspace=True)
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if self.delimiter == " " and cells[:1] == ["#"]:  # As numpy writes a header.
                    cells[:2] = ["".join(cells[:2])]
                while cells and not cells[-1]:
                    cells.pop()
                if cells and not (len(cells) == 1 and is_comment(cells[0])):
                    yield Line(reader.line_num, cells, len(row))
        except csv.Error as error:
            raise self.error(
                reader.line_num, f"This is not CSV ({error}). Check the file."
            ) from None

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}:{line}: {message}")

    def decimal_mark(self, rows: Iterable[Line]) -> str:
        """The mark that the first number to show it has. It is an error if one needs to."""
        unclear: tuple[int, str] | None = None
        for line in rows:
            joined = "".join(line.cells)
            for cell in map(plain_signs, line.cells) if "." in joined or "," in joined else ():
                marks = re.findall(r"[.,]", cell) if is_numeric(cell) else []
                if len(marks) > 1 and len(set(marks)) == 1:
                    if _GROUPED.match(cell):  # And no date.
                        return "," if marks[0] == "." else "."
                elif marks and not _AMBIGUOUS.fullmatch(cell):
                    return str(marks[-1])
                elif marks and (marks == [","] or self.delimiter == ";"):
                    unclear = unclear or (line.number, cell)
        if unclear:
            raise self.error(
                unclear[0],
                f"{unclear[1]!r} could have decimals or a thousands separator. "
                "Save the numbers without separators, with commas between the columns.",
            )
        return "."


def is_numeric(cell: str) -> bool:
    """Whether it is meant as a number, under one convention or another."""
    return bool(_NUMERIC.fullmatch(plain_signs(cell)))


def is_comment(cell: str) -> bool:
    """A spreadsheet's errors, such as #N/A and #DIV/0!, start the same way."""
    return cell.startswith("#") and not re.fullmatch(r"#[A-Z/0#]+[!?]?", cell)


def plain_number(cell: str, mark: str) -> str | None:
    """The number as Python writes it, or None if the cell is not one under this decimal mark."""
    cell = plain_signs(cell).strip()
    if (grouped := _GROUPED.match(cell)) and grouped[1] != mark:
        cell = grouped[0].replace(grouped[1], "") + cell[grouped.end() :]
    if mark == ",":
        cell = cell.translate(str.maketrans(",.", ".,"))
    return cell if _PLAIN.fullmatch(cell) else None


def _delimiter(text: str) -> str:
    """That of the last rows, since titles and headers come first and may hold anything."""
    lines = re.split(r"[\r\n]+", text[-(2**20) :])
    rows = [line for line in lines if line.strip(" \t,;") and not line.startswith("#")]
    rows = [re.sub(r'"[^"]*"', "x", row).strip() for row in rows[-3:]]
    found = (mark for row in reversed(rows) for mark in ";\t,|" if mark in row)
    numbers = rows[-1].split() if rows else []
    if len(numbers) > 1 and all(map(_PLAIN.fullmatch, numbers)) and "\t" not in rows[-1]:
        return " "
    return next(found, ",")
