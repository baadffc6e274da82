"""Completion: only what can stand at the cursor."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from lsprotocol import types as lsp

from flowcert_language.builtins import EXTREMES, FUNCTIONS, METADATA, METHODS
from flowcert_language.checker.analysis import Analysis
from flowcert_language.checker.arguments import VISITED
from flowcert_language.checker.rules import rule_scope
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.library import bundled_names
from flowcert_language.operators import ANY_FUNCTION
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_language.syntax.tokens import SHAPE, STATEMENT_WORDS, VALUE_ENDS
from flowcert_language.types import TYPE_NAMES, ListType, Scalar
from flowcert_server.documents import Document
from flowcert_server.features.cursor import (
    Cursor,
    cursor_at,
    declared_operators,
    definitions,
    in_comment,
)
from flowcert_server.features.hover import meaning, signature

_KINDS = {
    Kind.FIELD: lsp.CompletionItemKind.Field,
    Kind.METADATA: lsp.CompletionItemKind.Property,
    Kind.FUNCTION: lsp.CompletionItemKind.Function,
    Kind.BUILTIN: lsp.CompletionItemKind.Function,
    Kind.CONSTANT: lsp.CompletionItemKind.Constant,
    Kind.TRANSFORMER: lsp.CompletionItemKind.Class,
    Kind.OPERATOR: lsp.CompletionItemKind.EnumMember,
    Kind.TYPE: lsp.CompletionItemKind.TypeParameter,
}
# The words that the first argument of these can be.
_FIRST_ARGUMENTS = {
    "flow": ("forward", "backward"),
    "traverse": ("forward", "backward"),
    "lp": ("minimize", "maximize"),
}
_BEFORE_LET = ("=", "->", "(", ",", "?", ":", "in", "then", "else")
_IMPORT_PATH = re.compile(r'\bimport\s*"((?:[^"]*/)?)[^"/]*$')


def completions(document: Document, offset: int) -> list[lsp.CompletionItem]:
    analysis, text = document.analysis, document.text
    if (paths := _import_paths(document, offset)) is not None:
        return paths
    start = offset
    while start and (text[start - 1].isalnum() or text[start - 1] in "_'"):
        start -= 1
    if (
        in_comment(analysis, offset)
        or text.endswith("/", 0, offset)
        or text[start:offset][:1].isdigit()
    ):
        return []
    cursor = cursor_at(analysis, start)
    line, column = document.source.position(start)
    starts_line = not document.source.line(line)[: column - 1].strip()
    if _between_statements(cursor):
        return _keywords(
            STATEMENT_WORDS[1:] if definitions(analysis, Kind.FIELD) else STATEMENT_WORDS
        )
    kinds = [token.kind for token in cursor.tokens]
    if kinds == ["import"]:
        return [
            lsp.CompletionItem(name, kind=lsp.CompletionItemKind.Module) for name in bundled_names()
        ]
    if kinds == ["transformer", "NAME"]:
        return _keywords(["extends"])
    symbols = list(_candidates(analysis, cursor, start, starts_line))
    items = [_item(analysis, symbol, rank) for rank, symbol in enumerate(symbols)]
    takes_value = any(each.name == "eps" for each in symbols)
    starts_expression = takes_value and kinds[-1] in _BEFORE_LET and kinds[0] != SHAPE
    return items + _keywords(["let"] if starts_expression else [])


def _keywords(words: Iterable[str]) -> list[lsp.CompletionItem]:
    return [lsp.CompletionItem(word, kind=lsp.CompletionItemKind.Keyword) for word in words]


def _import_paths(document: Document, offset: int) -> list[lsp.CompletionItem] | None:
    """Inside the quotes of an import: the certifiers and folders of the folder typed so far."""
    column = document.source.position(offset)[1]
    typed = _IMPORT_PATH.search(document.text, offset - column + 1, offset)
    if typed is None or in_comment(document.analysis, offset):
        return None
    if document.path is None or typed[1].replace("\\", "/").startswith("//"):
        return []
    folder, found = document.path.parent / typed[1], []
    replaced = document.range(Span(typed.end(1), offset))
    with suppress(OSError, ValueError):
        for path in sorted(folder.iterdir()):
            is_folder = path.is_dir() and not path.name.startswith(".")
            if is_folder or (path.suffix.lower() == ".cf" and path != document.path):
                name = path.name + "/" * is_folder
                kind = lsp.CompletionItemKind.Folder if is_folder else lsp.CompletionItemKind.File
                found.append(
                    lsp.CompletionItem(name, kind=kind, text_edit=lsp.TextEdit(replaced, name))
                )
    return found


def _item(analysis: Analysis, symbol: Symbol, rank: int) -> lsp.CompletionItem:
    return lsp.CompletionItem(
        symbol.name,
        kind=_KINDS.get(symbol.kind, lsp.CompletionItemKind.Variable),
        detail=signature(analysis, symbol),
        documentation=lsp.MarkupContent(lsp.MarkupKind.Markdown, meaning(analysis, symbol)),
        sort_text=f"{rank:05}",
    )


def _between_statements(cursor: Cursor) -> bool:
    if not cursor.tokens:
        return True
    last = cursor.tokens[-1].kind
    closer = {"flow": ")", "transformer": "}", SHAPE: "}"}.get(cursor.tokens[0].kind)
    return not cursor.brackets and last in (";", closer)


def _candidates(
    analysis: Analysis, cursor: Cursor, offset: int, starts_line: bool
) -> Iterable[Symbol]:
    last, statement = cursor.tokens[-1], cursor.statement
    if cursor.in_declarations:
        return _types(cursor)
    if last.kind == "extends":
        return _earlier(analysis, Kind.TRANSFORMER, cursor)
    if last.kind in ("const", "let") or isinstance(statement, tree.Import):
        return ()
    if isinstance(statement, tree.Transformer) and len(cursor.brackets) <= 1:
        ends_rule = last.kind in ("{", ";") or (starts_line and last.kind in VALUE_ENDS)
        if not cursor.brackets or ends_rule:
            return _missing_operators(analysis, statement, offset) if cursor.brackets else ()
    if last.kind == "NUMBER":
        return ()
    if last.kind == ".":
        return (Symbol(Kind.BUILTIN, name) for name in METHODS)
    if last.kind == "[" and cursor.tokens[-2].kind in VALUE_ENDS:
        return _members(analysis, cursor)
    if cursor.brackets and (bracket := cursor.brackets[-1]).callee:
        if bracket.commas == 0 and bracket.callee in _FIRST_ARGUMENTS:
            return (Symbol(Kind.WORD, word) for word in _FIRST_ARGUMENTS[bracket.callee])
        if (bracket.callee, bracket.commas) == ("flow", 3):
            return definitions(analysis, Kind.TRANSFORMER)
    return _values(analysis, cursor)


def _types(cursor: Cursor) -> Iterable[Symbol]:
    *_, before, last = (cursor.tokens[0], *cursor.tokens)
    if cursor.tokens[0].kind == "operator":
        return ()
    if last.kind in ("(", ","):
        return (Symbol(Kind.TYPE, each.value, type=each) for each in Scalar)
    if cursor.tokens[0].kind == "func" and before.kind in ("(", ",") and last.text in TYPE_NAMES:
        return [Symbol(Kind.TYPE, "List", type=ListType(TYPE_NAMES[last.text]))]
    return ()


def _earlier(analysis: Analysis, kind: Kind, cursor: Cursor) -> Iterator[Symbol]:
    """What is defined or imported above the cursor's statement."""
    for each in definitions(analysis, kind):
        if each.span and analysis.source.local(each.span).start < cursor.tokens[0].start:
            yield each


def _locals(analysis: Analysis, cursor: Cursor) -> list[Symbol]:
    """The names of each `let` whose body the cursor is in, the innermost first."""
    last, nodes = cursor.tokens[-1], tree.descendants(*filter(None, [cursor.statement]))
    bound = {
        name.span
        for node in nodes
        if isinstance(node, tree.Let) and node.value.span.end <= last.start < node.span.end
        for name in node.names
    }
    return [each for each in reversed(definitions(analysis, Kind.LOCAL)) if each.span in bound]


def _missing_operators(
    analysis: Analysis, transformer: tree.Transformer, offset: int
) -> Iterator[Symbol]:
    present = {rule.name.text for rule in transformer.rules if rule.span.start != offset}
    declared = {each.name: each for each in declared_operators(analysis)}
    ranked = sorted(
        (each for each in analysis.operators.values() if each.name not in present),
        key=lambda each: (bool(each.reverses), each.name not in declared),
    )
    return (declared.get(each.name) or Symbol(Kind.OPERATOR, each.name) for each in ranked)


def _members(analysis: Analysis, cursor: Cursor) -> Iterator[Symbol]:
    fields = definitions(analysis, Kind.FIELD)
    yield from fields
    in_function = isinstance(cursor.statement, tree.Function)
    owner = cursor.head.text if cursor.head and cursor.tokens[-2].text == "curr" else None
    for each in METADATA.values():
        hidden = any(field.name == each.name for field in fields)
        if not hidden and (in_function or each.operator in (None, owner)):
            yield Symbol(Kind.METADATA, each.name, type=each.type)


def _values(analysis: Analysis, cursor: Cursor) -> Iterable[Symbol]:
    """The variables, then the earlier functions, then what the language provides."""
    statement, start = cursor.statement, cursor.tokens[0].start
    found = _locals(analysis, cursor)
    if any(
        each.callee in ("flow", "traverse") and each.commas in (1, 2) for each in cursor.brackets
    ):
        found.append(Symbol(Kind.VISITED, VISITED, type=Scalar.NEURON))
    if isinstance(statement, tree.Function | tree.OperatorDeclaration):
        parameters = definitions(analysis, Kind.PARAMETER)
        found += (p for p in parameters if p.span and start < p.span.start < statement.span.end)
    elif isinstance(statement, tree.Shape):
        found.append(Symbol(Kind.WORD, "curr", type=Scalar.NEURON))
    elif cursor.head:
        found += rule_scope(cursor.operator).variables.values()
    found += _earlier(analysis, Kind.CONSTANT, cursor)
    found += () if isinstance(statement, tree.Shape) else _earlier(analysis, Kind.FUNCTION, cursor)
    found += _earlier(analysis, Kind.OPERATOR, cursor)
    # A function may be called from the rule that has `lowest` and `highest`.
    has_extremes = isinstance(statement, tree.Function) or (
        cursor.head and cursor.head.text == ANY_FUNCTION
    )
    found += (Symbol(Kind.BUILTIN, e) for e in FUNCTIONS if has_extremes or e not in EXTREMES)
    found.append(Symbol(Kind.WORD, "eps", type=Scalar.NOISE))
    found += (Symbol(Kind.WORD, word, type=Scalar.BOOL) for word in ("true", "false"))
    visible: dict[str, Symbol] = {}
    for symbol in found:
        visible.setdefault(symbol.name, symbol)
    return visible.values()
