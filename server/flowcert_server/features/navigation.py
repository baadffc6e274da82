"""Definition, references, highlights and rename, in a file and through imports."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.uris import to_fs_path

from flowcert_language.checker.imports import import_path, imports_of
from flowcert_language.checker.names import RESERVED
from flowcert_language.checker.symbols import Kind, Reference, Symbol
from flowcert_language.errors import InputError
from flowcert_language.library import FOLDER
from flowcert_language.source import Span
from flowcert_language.spelling import quote
from flowcert_language.syntax.tokens import lex
from flowcert_server.documents import Document, real_path
from flowcert_server.features.cursor import reference_at
from flowcert_server.server import Server

Request = (
    lsp.DefinitionParams
    | lsp.ReferenceParams
    | lsp.DocumentHighlightParams
    | lsp.PrepareRenameParams
    | lsp.RenameParams
)
Occurrences = dict[Document, list[Reference]]


def register(server: Server) -> None:
    def target(params: Request) -> tuple[Document, Reference | None]:
        document = server.document(params.text_document.uri)
        return document, reference_at(document.analysis, document.offset(params.position))

    @server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
    def definition(params: lsp.DefinitionParams) -> lsp.Location | None:
        document, reference = target(params)
        if reference and reference.symbol.span:
            return server.locate(document, reference.symbol.span)
        return _imported_file(server, document, document.offset(params.position))

    @server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
    def references(params: lsp.ReferenceParams) -> list[lsp.Location]:
        document, reference = target(params)
        found = _everywhere(server, document, reference.symbol) if reference else {}
        return [
            lsp.Location(file.uri, file.range(span))
            for file, occurrences in found.items()
            for span, symbol in occurrences
            if params.context.include_declaration or span != symbol.span
        ]

    @server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT)
    def highlights(params: lsp.DocumentHighlightParams) -> list[lsp.DocumentHighlight]:
        document, reference = target(params)
        found = _occurrences(document, _identity(document, reference.symbol)) if reference else []
        return [lsp.DocumentHighlight(document.range(span)) for span, _ in found]

    @server.feature(lsp.TEXT_DOCUMENT_PREPARE_RENAME)
    def prepare_rename(params: lsp.PrepareRenameParams) -> lsp.Range | None:
        document, reference = target(params)
        if not (reference and reference.symbol.span):
            return None
        _refuse_bundled(document, reference.symbol.span)
        return document.range(reference.span)

    @server.feature(lsp.TEXT_DOCUMENT_RENAME)
    def rename(params: lsp.RenameParams) -> lsp.WorkspaceEdit:
        document, reference = target(params)
        if reference is None or reference.symbol.span is None:
            raise _refusal("Only a name that this file defines or imports can be renamed.")
        _refuse_bundled(document, reference.symbol.span)
        name, found = params.new_name, _everywhere(server, document, reference.symbol)
        _check_renaming(server, found, name)
        return lsp.WorkspaceEdit(
            {
                file.uri: [lsp.TextEdit(file.range(span), name) for span, _ in occurrences]
                for file, occurrences in found.items()
                if occurrences
            }
        )


def _imported_file(server: Server, document: Document, offset: int) -> lsp.Location | None:
    for node in imports_of(document.analysis.parsed):
        if node.name.span.start <= offset <= node.name.span.end:
            with suppress(InputError):
                path = import_path(document.path, node)
                file = server.view(path, server.read(path), document.encoding)
                return lsp.Location(file.uri, file.range(Span(0, 0)))
    return None


def _home(document: Document, span: Span) -> Path | None:
    path = document.analysis.source.file(span.start).path
    return path and real_path(path)


def _identity(document: Document, symbol: Symbol) -> object:
    """The same from every file that imports the symbol."""
    if symbol.span is None:
        return symbol if symbol.kind is Kind.VISITED else (symbol.kind, symbol.name)
    return _home(document, symbol.span), document.analysis.source.position(symbol.span.start)


def _occurrences(document: Document, wanted: object) -> list[Reference]:
    references = document.analysis.references
    symbols = {each.symbol for each in references}
    same = {each for each in symbols if _identity(document, each) == wanted}
    return sorted((each for each in references if each.symbol in same), key=lambda each: each.span)


def _everywhere(server: Server, document: Document, symbol: Symbol) -> Occurrences:
    """For each file that can see a symbol, where it names it."""
    files = [document]
    home = symbol.span and _home(document, symbol.span)
    if home and symbol.kind not in (Kind.PARAMETER, Kind.LOCAL):
        for path in _neighbours(server, document):
            with suppress(InputError):
                text = server.read(path)
                if "import" in text or real_path(path) == home:
                    file = server.view(path, text, document.encoding)
                    files += [file] * (home in map(real_path, file.analysis.source.paths))
    wanted = _identity(document, symbol)
    return {file: _occurrences(file, wanted) for file in files}


def _neighbours(server: Server, document: Document) -> Iterator[Path]:
    """Once each: its imports, the open files, and the certifiers beside them or in the project."""
    known = [*document.analysis.source.paths, *(each.path for each in server.documents.values())]
    paths = [path for path in known if path]
    for folder in dict.fromkeys(path.parent for path in paths if path.parent != FOLDER):
        paths += sorted(folder.glob("*.cf"))
    for project in filter(None, map(to_fs_path, server.workspace.folders)):
        for parent, folders, names in os.walk(project):
            folders[:] = [each for each in folders if each[0] != "." and each != "node_modules"]
            paths += (Path(parent, name) for name in names if name.lower().endswith(".cf"))
    seen = {document.path and real_path(document.path)}
    for path in paths:
        if real_path(path) not in seen:
            seen.add(real_path(path))
            yield path


def _refuse_bundled(document: Document, definition: Span) -> None:
    if (home := _home(document, definition)) and home.parent == real_path(FOLDER):
        raise _refusal(f"The bundled `{home.stem}` defines this name, and cannot be changed.")


def _check_renaming(server: Server, found: Occurrences, name: str) -> None:
    """Refuse a new name unless every name in every file still means what it meant."""
    if [(token.kind, token.text) for token in lex(f"({name})").tokens[1:-1]] != [("NAME", name)]:
        raise _refusal(f"{quote(name)} cannot be a name. Use letters, digits and `_`.")
    if name in RESERVED:
        raise _refusal(f"{quote(name)} is a word of the language. Choose another name.")
    texts = {file: _renamed(file.text, occurrences, name) for file, occurrences in found.items()}
    by_path = {real_path(file.path): text for file, text in texts.items() if file.path}

    def read(path: Path) -> str:
        return by_path.get(real_path(path)) or server.read(path)

    for file, text in texts.items():
        renamed = replace(file, text=text, read=read)
        worse = len(renamed.analysis.diagnostics) > len(file.analysis.diagnostics)
        if worse or _bindings(renamed) != _bindings(file):
            where = f"in {file.path.name}" if file.path and len(texts) > 1 else "here"
            raise _refusal(f"{quote(name)} already means something {where}. Choose another name.")


def _renamed(text: str, occurrences: list[Reference], name: str) -> str:
    spans = [each.span for each in occurrences]
    edges = zip([0, *(s.end for s in spans)], [*(s.start for s in spans), None], strict=True)
    return name.join(text[start:end] for start, end in edges)


def _bindings(document: Document) -> list[int]:
    """For each reference, the number of the first one to the same thing."""
    first: dict[object, int] = {}
    symbols = (each.symbol for each in document.analysis.references)
    keys = (
        each if each.kind is Kind.VISITED else (each.kind, each.name, each.span) for each in symbols
    )
    return [first.setdefault(key, at) for at, key in enumerate(keys)]


def _refusal(message: str) -> JsonRpcException:
    return JsonRpcException(message, lsp.LSPErrorCodes.RequestFailed)
