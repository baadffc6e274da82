"""Semantic tokens. They cover keywords and comments too, for editors that have no grammar."""

from collections.abc import Iterator
from heapq import merge

from lsprotocol import types as lsp

from flowcert_language.checker.symbols import Kind, Reference
from flowcert_language.syntax.tokens import KEYWORDS, SHAPE, SOFT_KEYWORDS, Token
from flowcert_server.documents import Document
from flowcert_server.server import Server

_BY_SYMBOL = {
    Kind.FIELD: "property",
    Kind.METADATA: "property",
    Kind.FUNCTION: "function",
    Kind.BUILTIN: "function",
    Kind.CONSTANT: "variable",
    Kind.PARAMETER: "parameter",
    Kind.LOCAL: "variable",
    Kind.VISITED: "parameter",
    Kind.TRANSFORMER: "class",
    Kind.OPERATOR: "enumMember",
    Kind.WORD: "variable",
    Kind.TYPE: "type",
}
_BY_TOKEN = {"NUMBER": "number", "COMMENT": "comment", "PATH": "string"}
TYPES = (*dict.fromkeys(_BY_SYMBOL.values()), *_BY_TOKEN.values(), "keyword")
MODIFIERS = ("declaration", "defaultLibrary")


def register(server: Server) -> None:
    legend = lsp.SemanticTokensLegend(list(TYPES), list(MODIFIERS))

    @server.feature(lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, legend)
    def semantic_tokens(params: lsp.SemanticTokensParams) -> lsp.SemanticTokens:
        return lsp.SemanticTokens(list(_encoded(server.document(params.text_document.uri))))


def _classified(token: Token, reference: Reference | None) -> tuple[str | None, int]:
    """A token's type, and the bits of its modifiers."""
    if reference is None:
        is_keyword = token.text in KEYWORDS or token.kind in (SHAPE, *SOFT_KEYWORDS)
        return "keyword" if is_keyword else _BY_TOKEN.get(token.kind), 0
    span, symbol = reference
    return _BY_SYMBOL[symbol.kind], (span == symbol.span) | (symbol.span is None) << 1


def _encoded(document: Document) -> Iterator[int]:
    """Five numbers a token, each place relative to the one before."""
    parsed, source, text = document.analysis.parsed, document.source, document.text
    # By their ends, since in `rev_Silu` the reference is `Silu`.
    references = {each.span.end: each for each in document.analysis.references}
    last_line, last_offset = 1, 0
    for token in merge(parsed.tokens, parsed.comments, key=lambda token: token.start):
        type_, modifiers = _classified(token, references.get(token.end))
        if type_ is None:
            continue
        line, column = source.position(token.start)
        since = last_offset if line == last_line else token.start - column + 1
        # A token may not span lines, which `def Shape as` can.
        end = min(token.end, document.line_end(token.start)) if token.kind == SHAPE else token.end
        yield from (line - last_line, document.width(text[since : token.start]))
        yield from (document.width(text[token.start : end]), TYPES.index(type_), modifiers)
        last_line, last_offset = line, token.start
