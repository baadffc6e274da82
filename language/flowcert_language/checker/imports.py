"""Finding, reading and checking the files that a program imports, each of them once."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from flowcert_language.checker.statements import Module, check_file
from flowcert_language.constants import Settings
from flowcert_language.diagnostics import Code, Diagnostic, error, replacement
from flowcert_language.errors import InputError
from flowcert_language.library import FOLDER, bundled_names
from flowcert_language.limits import MAX_IMPORTS
from flowcert_language.source import FILE_OFFSETS, Source, Span
from flowcert_language.spelling import closest, listing, quote
from flowcert_language.syntax import tree
from flowcert_language.syntax.parser import Parsed, parse

Reader = Callable[[Path], str]

# An editor checks a file at each keystroke, and its imports stay as they are.
_parse = lru_cache(2 * MAX_IMPORTS)(parse)


@lru_cache(2 * MAX_IMPORTS)
def _check(
    source: Source,
    parsed: Parsed,
    links: tuple[tuple[tree.Import, Module], ...],
    settings: Settings,
) -> Module:
    return check_file(source, parsed, dict(links), settings)


def imports_of(parsed: Parsed) -> list[tree.Import]:
    return [each for each in parsed.statements if isinstance(each, tree.Import)]


def import_path(importer: Path | None, node: tree.Import) -> Path:
    """Raises InputError. A path counts from the folder of the file that holds it."""
    name = node.name.text
    if not node.quoted:
        if name not in bundled_names():
            raise InputError(f"There is no bundled certifier {quote(name)}.")
        return FOLDER / f"{name}.cf"
    # Merely opening a network share would send the user's credentials there.
    if name.replace("\\", "/").startswith("//") or not name.lower().endswith(".cf") or "\0" in name:
        raise InputError("Only a `.cf` file on this computer can be imported.")
    if importer is None and not Path(name).is_absolute():
        raise InputError("A path counts from this file's folder. Save the file first.")
    return Path(os.path.normpath(importer.absolute().parent / name if importer else name))


class Importer:
    """`sources` are the files so far, and `entries` the root's statement that brought each."""

    def __init__(self, root: Path | None, read: Reader, settings: Settings) -> None:
        self.sources: list[Source] = []
        self.entries: list[Span] = []
        self.modules: dict[str, Module] = {}
        self.errors: list[Diagnostic] = []
        self._read, self._settings = read, settings
        self._open = [os.path.realpath(root)] if root else []

    def links(
        self, importer: Path | None, parsed: Parsed, entry: Span | None = None
    ) -> dict[tree.Import, Module]:
        """The module of each import of a file that succeeds."""
        found = {}
        for node in imports_of(parsed):
            try:
                path = import_path(importer, node)
                text = self._text(path)
            except InputError as problem:
                self.errors += [_failure(node, problem)] if node.name.text or node.quoted else []
            else:
                found[node] = self._module(path, text, entry or node.span)
        return found

    def _text(self, path: Path) -> str:
        """A file is read at each import, so a reader sees every path that the program rests on."""
        identity = os.path.realpath(path)
        if identity in self._open:
            cycle = (*self._open[self._open.index(identity) :], identity)
            names = " imports ".join(Path(each).name for each in cycle)
            raise InputError(f"The imports form a cycle: {names}. Remove one of them.")
        if identity not in self.modules and len(self.sources) == MAX_IMPORTS:
            raise InputError(f"A certifier imports at most {MAX_IMPORTS} files. Merge some.")
        return self._read(path)

    def _module(self, path: Path, text: str, entry: Span) -> Module:
        identity = os.path.realpath(path)
        if identity not in self.modules:
            source = Source(text, path, (len(self.sources) + 1) * FILE_OFFSETS)
            self.sources.append(source)
            self.entries.append(entry)
            self._open.append(identity)
            parsed = _parse(text, source.start)
            links = self.links(path, parsed, entry)
            self._open.pop()
            self.modules[identity] = _check(source, parsed, tuple(links.items()), self._settings)
        return self.modules[identity]


def _failure(node: tree.Import, problem: InputError) -> Diagnostic:
    name, span = node.name.text, node.name.span
    if node.quoted or name in bundled_names():
        return error(Code.IMPORT, str(problem), span)
    if meant := closest(name, bundled_names()):
        message = f"{problem} Did you mean {quote(meant)}?"
        return error(Code.IMPORT, message, span, fixes=(replacement(span, meant),))
    hint = f'They are {listing(bundled_names())}. For a file, write `import "{name}.cf";`.'
    return error(Code.IMPORT, f"{problem} {hint}", span)
