"""Characters, numbers, names and punctuation that upstream does not accept."""

import re
from collections.abc import Iterator
from itertools import pairwise

from flowcert_language.builtins import FUNCTIONS, METADATA, METHODS
from flowcert_language.checker.analysis import Analysis
from flowcert_language.operators import ANY_FUNCTION, OPERATORS, RESERVED_OPERATORS
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_language.syntax.tokens import SHAPE, SOFT_KEYWORDS, VALUE_ENDS, Token

Finding = tuple[Span, str]

_NUMBER = re.compile(r"\d+(\.\d+([eE][-+]?\d+)?)?")
_ADDED = frozenset(
    {"LeakyRelu", "ZonoExp", "curr_list", ANY_FUNCTION, "rev_Sigmoid", "rev_Tanh"}
    | {
        name
        for name, each in OPERATORS.items()
        if (each.reverses or name) not in RESERVED_OPERATORS
    }
    | {name for name, each in FUNCTIONS.items() if not each.reserved}
    | {name for name, each in METADATA.items() if not each.reserved}
)
_RESERVED = frozenset({"out", "sub", *METHODS, *OPERATORS}) - _ADDED


def refused_notation(analysis: Analysis) -> Iterator[Finding]:
    text, tokens = analysis.source.text, analysis.parsed.tokens
    for match in re.finditer(r"[^\t\r\n -~][^\r\n]*", text):
        yield Span(match.start(), match.start() + 1), "reads only plain ASCII, in comments too."
    for token in tokens:
        yield from _token(token, text)
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token.kind in ("+", "-"):
            yield from _sign(before, token, after)
    for span, symbol in analysis.references:
        if symbol.span is None and symbol.name in _ADDED:
            yield span, f"does not have `{symbol.name}`."
        elif symbol.span == span and symbol.name in _RESERVED:
            yield span, f"reserves the name `{symbol.name}`."
    yield from _punctuation(analysis)


def _token(token: Token, text: str) -> Iterator[Finding]:
    if token.kind == SHAPE and text[token.start : token.end] != SHAPE:
        yield token.span, f"needs exactly one space between the words of `{SHAPE}`."
    elif token.kind == "NUMBER" and not _NUMBER.fullmatch(token.text):
        yield token.span, "needs digits on both sides of a point, as in `0.5` or `1.0e-3`."
    elif token.text in ("!", "!=") or (token.kind in SOFT_KEYWORDS and token.kind != "in"):
        yield token.span, f"does not have `{token.text}`."


def _sign(before: Token, sign: Token, after: Token) -> Iterator[Finding]:
    """Upstream's integers take in a sign that touches them, wherever they stand."""
    touches = after.kind == "NUMBER" and sign.end == after.start
    if touches and (before.kind in VALUE_ENDS or not after.text.isdigit()):
        message = f"takes `{sign.text}` as the sign of an integer. Put a space after it."
        yield Span(sign.start, after.end), message
    elif sign.kind == "+" and not touches and before.kind not in VALUE_ENDS:
        yield sign.span, "has no prefix `+`."


def _punctuation(analysis: Analysis) -> Iterator[Finding]:
    statements, tokens = analysis.parsed.statements, analysis.parsed.tokens
    following = {token.end: after.kind for token, after in pairwise(tokens)}
    closed: list[tree.SyntaxNode] = [
        each for each in statements if isinstance(each, tree.Shape | tree.Flow)
    ]
    for node in statements:
        if isinstance(node, tree.Transformer):
            closed += node.rules
            if node.operands:
                yield node.operands.span, "takes no parameters after a transformer's name."
            if not node.rules:
                yield node.name.span, "needs at least one rule in a transformer."
            if following.get(node.span.end) == ";":
                yield Span(node.span.end - 1, node.span.end), "takes no `;` after a transformer."
    for each in closed:
        if following.get(each.span.end) != ";":
            yield Span(each.span.end - 1, each.span.end), "needs a `;` after this."
    for token, after in pairwise(tokens):
        if token.kind == after.kind == ";":
            yield after.span, "takes only one `;` here."
        elif (token.kind, after.kind) == ("(", ")"):
            yield Span(token.start, after.end), "has no functions without parameters."
    if len(statements) == 1 and isinstance(statements[0], tree.Shape):
        yield tokens[0].span, "needs at least one statement after the shape."
