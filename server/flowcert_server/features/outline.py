"""The file's structure: its symbols, its folds and each function's result type."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby

from lsprotocol import types as lsp

from flowcert_language.checker.symbols import Kind
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_server.documents import Document
from flowcert_server.features.cursor import definitions
from flowcert_server.features.hover import signature
from flowcert_server.server import Server

_PLAIN: dict[type, lsp.SymbolKind] = {
    tree.Import: lsp.SymbolKind.Module,
    tree.Constant: lsp.SymbolKind.Constant,
    tree.OperatorDeclaration: lsp.SymbolKind.Operator,
}


def register(server: Server) -> None:
    @server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
    def symbols(params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
        return list(_symbols(server.document(params.text_document.uri)))

    @server.feature(lsp.TEXT_DOCUMENT_FOLDING_RANGE)
    def folds(params: lsp.FoldingRangeParams) -> list[lsp.FoldingRange]:
        document = server.document(params.text_document.uri)
        found = (*_code_folds(document), *_comment_folds(document))
        return [fold for fold in found if fold.end_line > fold.start_line]


def result_types(document: Document) -> Iterator[lsp.InlayHint]:
    analysis, tokens = document.analysis, document.analysis.parsed.tokens
    results = {each.span: each.type for each in definitions(analysis, Kind.FUNCTION)}
    for node in analysis.parsed.statements:
        if isinstance(node, tree.Function) and (result := results.get(node.name.span)):
            last = (node.name, *node.parameters)[-1]
            at = bisect_left(tokens, last.span.end, key=lambda token: token.start)
            at += not node.parameters
            if at < len(tokens) and tokens[at].kind == ")":
                position = document.position(tokens[at].end)
                yield lsp.InlayHint(position, f": {result}", lsp.InlayHintKind.Type)


def _symbols(document: Document) -> Iterator[lsp.DocumentSymbol]:
    def entry(
        name: str,
        kind: lsp.SymbolKind,
        node: tree.SyntaxNode,
        selected: Span,
        detail: str | None = None,
        children: list[lsp.DocumentSymbol] | None = None,
    ) -> lsp.DocumentSymbol:
        whole, selection = document.range(node.span), document.range(selected)
        return lsp.DocumentSymbol(name, kind, whole, selection, detail, children=children)

    def field(node: tree.Declaration) -> lsp.DocumentSymbol:
        *type_words, name = node.words
        detail = " ".join(word.text for word in type_words)
        return entry(name.text, lsp.SymbolKind.Field, node, name.span, detail)

    def rule(node: tree.Rule) -> lsp.DocumentSymbol:
        operator = document.analysis.operators.get(node.name.text)
        detail = operator.fact if operator else None
        return entry(node.name.text, lsp.SymbolKind.Method, node, node.name.span, detail)

    functions = {each.span: each for each in definitions(document.analysis, Kind.FUNCTION)}
    for node in document.analysis.parsed.statements:
        start = Span(node.span.start, node.span.start)
        if isinstance(node, tree.Shape):
            fields = [field(each) for each in node.fields if each.words[-1].text]
            yield entry("Shape", lsp.SymbolKind.Struct, node, start, children=fields)
        elif isinstance(node, tree.Flow):
            words = (*node.arguments[:1], *node.arguments[3:4])
            detail = " ".join(word.text for word in words if isinstance(word, tree.Name))
            yield entry("flow", lsp.SymbolKind.Event, node, start, detail)
        elif isinstance(node, tree.Transformer) and node.name.text:
            rules = [rule(each) for each in node.rules]
            yield entry(node.name.text, lsp.SymbolKind.Class, node, node.name.span, children=rules)
        elif type(node) in _PLAIN and node.name.text:
            yield entry(node.name.text, _PLAIN[type(node)], node, node.name.span)
        elif symbol := functions.get(node.name.span):
            detail = signature(document.analysis, symbol).removeprefix(f"func {symbol.name}")
            yield entry(symbol.name, lsp.SymbolKind.Function, node, node.name.span, detail)


def _code_folds(document: Document) -> Iterator[lsp.FoldingRange]:
    source = document.source
    for statement in document.analysis.parsed.statements:
        rules = statement.rules if isinstance(statement, tree.Transformer) else ()
        for node in (statement, *rules):
            first, last = (source.position(at)[0] for at in (node.span.start, node.span.end))
            # A last line that only closes brackets stays in view.
            closes = not source.line(last).strip(")]}; \t")
            yield lsp.FoldingRange(first - 1, last - 1 - closes if last > first else first - 1)


def _comment_folds(document: Document) -> Iterator[lsp.FoldingRange]:
    source = document.source
    lines = (source.position(comment.start)[0] for comment in document.analysis.parsed.comments)
    whole = (line - 1 for line in lines if source.line(line).lstrip().startswith("//"))
    for _, run in groupby(enumerate(whole), key=lambda pair: pair[1] - pair[0]):
        numbers = [line for _, line in run]
        yield lsp.FoldingRange(numbers[0], numbers[-1], kind=lsp.FoldingRangeKind.Comment)
