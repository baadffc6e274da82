"""One version of an open file, and the conversion between its offsets and LSP positions."""

import hashlib
import json
import os
import re
from bisect import bisect_left
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from lsprotocol import types as lsp
from pygls.uris import to_fs_path

import flowcert
from flowcert_language.checker.analysis import Analysis, analyze
from flowcert_language.diagnostics import Diagnostic
from flowcert_language.errors import InputError
from flowcert_language.library import FOLDER, read_certifier
from flowcert_language.source import FILE_OFFSETS, Source, Span

# The codec and the bytes in a code unit, for each position encoding of the protocol.
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
# The extension shows a bundled certifier under this scheme, which is read-only.
BUNDLED_SCHEME = "flowcert-bundled"


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


@dataclass(frozen=True, eq=False)
class Document:
    """An edit makes a new document, so whatever is computed from one never goes out of date.

    So does a change to a file that it imports, which it gets from `read`.
    """

    uri: str
    version: int
    text: str
    encoding: str
    read: Callable[[Path], str] = read_certifier

    @cached_property
    def source(self) -> Source:
        return Source(self.text)

    @cached_property
    def analysis(self) -> Analysis:
        return analyze(self.text, self.path, read=self._read_import)

    @cached_property
    def hints(self) -> tuple[Diagnostic, ...]:
        return flowcert.hints(self.analysis.program) if self.analysis.program else ()

    @cached_property
    def imported(self) -> dict[Path, str | None]:
        """The text that the analysis got for each path, by real path. None is for an error."""
        return {}

    def _read_import(self, path: Path) -> str:
        real = real_path(path)
        self.imported[real] = None
        self.imported[real] = text = self.read(path)
        return text

    @cached_property
    def digest(self) -> str:
        """Of its code and its imports'. Comments and layout change no result, so do not count."""
        files = (self.analysis.parsed, *(each.parsed for each in self.analysis.imports))
        words = [[len(each.errors), [token.text for token in each.tokens]] for each in files]
        return hashlib.sha256(json.dumps(words).encode()).hexdigest()

    @property
    def buffers(self) -> dict[Path, str]:
        """The imports as the editor has them, for a run in another process."""
        return {real_path(e.path): e.text for e in self.analysis.source.imports if e.path}

    def imports_changed(self, among: Container[Path] | None = None) -> bool:
        for path, text in self.imported.items():
            if among is None or path in among:
                try:
                    now = self.read(path)
                except InputError:
                    now = None
                if now != text:
                    return True
        return False

    @property
    def path(self) -> Path | None:
        """Where the file is kept, unless it has never been saved."""
        scheme, _, rest = self.uri.partition(":")
        path = to_fs_path(f"file:{rest}") if scheme in ("file", BUNDLED_SCHEME) else None
        return Path(path) if path else None

    @property
    def is_bundled(self) -> bool:
        return self.path is not None and real_path(self.path).parent == real_path(FOLDER)

    @property
    def line_ending(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def edited(self, change: lsp.TextDocumentContentChangeEvent) -> "Document":
        if isinstance(change, lsp.TextDocumentContentChangeWholeDocument):
            return replace(self, text=change.text)
        span = self.span(change.range)
        return replace(self, text=self.text[: span.start] + change.text + self.text[span.end :])

    def width(self, text: str) -> int:
        """The length of a text in the client's code units."""
        codec, unit = CODECS[self.encoding]
        return len(text.encode(codec, "surrogatepass")) // unit

    @cached_property
    def _wide(self) -> tuple[list[int], list[int]]:
        """Where the characters beyond ASCII are, and the extra code units of the first n."""
        places = [match.start() for match in re.finditer(r"[^\0-\x7f]", self.text)]
        return places, [0, *accumulate(self.width(self.text[at]) - 1 for at in places)]

    def position(self, offset: int) -> lsp.Position:
        line, column = self.source.position(offset)
        places, extra = self._wide
        first, last = bisect_left(places, offset - column + 1), bisect_left(places, offset)
        return lsp.Position(line - 1, column - 1 + extra[last] - extra[first])

    def range(self, span: Span) -> lsp.Range:
        """A span of an imported file stands for the `import` that brings it."""
        span = self.analysis.source.local(span) if span.start >= FILE_OFFSETS else span
        return lsp.Range(self.position(span.start), self.position(span.end))

    def is_local(self, span: Span) -> bool:
        return 0 <= span.start < FILE_OFFSETS

    def place(self, span: Span) -> str:
        """As in `Line 3`, or `shapes.cf:3` in an imported file."""
        file = self.analysis.source.file(span.start)
        line = file.position(span.start)[0]
        return (
            f"Line {line}" if self.is_local(span) or not file.path else f"{file.path.name}:{line}"
        )

    def offset(self, position: lsp.Position) -> int:
        """A position past the end of its line, or of the text, stands for that end."""
        starts = self.source.line_starts
        if position.line >= len(starts):
            return len(self.text)
        codec, unit = CODECS[self.encoding]
        line = self.source.line(position.line + 1).encode(codec, "replace")
        return starts[position.line] + len(
            line[: position.character * unit].decode(codec, "ignore")
        )

    def span(self, range: lsp.Range) -> Span:
        return Span(self.offset(range.start), self.offset(range.end))

    def line_end(self, offset: int) -> int:
        """The offset at which the line of another offset ends."""
        line, column = self.source.position(offset)
        return offset - column + 1 + len(self.source.line(line))
