"""Places in a program's text."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flowcert_language.limits import MAX_BYTES

# The k-th imported file has the offsets from k times this, so no two files share a span.
FILE_OFFSETS = 2 * MAX_BYTES


@dataclass(frozen=True, order=True)
class Span:
    """The characters from offset `start` up to `end`."""

    start: int
    end: int


@dataclass(frozen=True)
class Source:
    """A file's text, from offset `start`. Lines end at LF, CRLF or CR only, as in editors.

    A program's own file starts at 0, and holds all that it `imports`, directly or not. `entries`
    has the `import` statement by which each of those comes.
    """

    text: str
    path: Path | None = None
    start: int = 0
    imports: tuple["Source", ...] = ()
    entries: tuple[Span, ...] = ()

    @cached_property
    def line_starts(self) -> tuple[int, ...]:
        return (0, *(match.end() for match in re.finditer(r"\r\n|\r|\n", self.text)))

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every file that the program is made of."""
        return tuple(each.path for each in (self, *self.imports) if each.path)

    def file(self, offset: int) -> "Source":
        """The file that an offset lies in."""
        number = offset // FILE_OFFSETS
        return self.imports[number - 1] if number and self.imports else self

    def local(self, span: Span) -> Span:
        """A span of this file as it is, and for any other the `import` that brings its file."""
        number = span.start // FILE_OFFSETS
        return self.entries[number - 1] if number and self.imports else span

    def imported_name(self, offset: int) -> str | None:
        """The path of the imported file that an offset lies in, as a message gives it."""
        file = self.file(offset)
        if file is self or file.path is None:
            return None
        here = Path.cwd()
        return str(file.path.relative_to(here) if file.path.is_relative_to(here) else file.path)

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset in its file, both from 1."""
        file = self.file(offset)
        starts, offset = file.line_starts, offset - file.start
        line = bisect_right(starts, offset)
        return line, offset - starts[line - 1] + 1

    def line(self, number: int) -> str:
        """The text of one of this file's lines, counted from 1, without its ending."""
        starts = self.line_starts
        end = starts[number] if number < len(starts) else len(self.text)
        return self.text[starts[number - 1] : end].rstrip("\r\n")

    def excerpt(self, span: Span) -> str:
        """The text of a span on one line, without comments, to quote in a message."""
        file = self.file(span.start)
        text = file.text[span.start - file.start : span.end - file.start]
        return " ".join(re.sub(r"//[^\r\n]*", "", text).split())
