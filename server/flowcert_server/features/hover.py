"""Hover: a name's type and meaning, or the type of the expression under the cursor."""

from bisect import bisect_left, bisect_right

from flowcert_language.builtins import FUNCTIONS, METADATA, METHODS, TYPE_MEANINGS, WORDS
from flowcert_language.checker.analysis import Analysis
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.operators import Operator
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_language.syntax.parser import Parsed
from flowcert_language.types import Scalar
from flowcert_server import markdown
from flowcert_server.documents import Document
from flowcert_server.features.cursor import reference_at
from flowcert_server.server import Hover


def hover(document: Document, offset: int) -> Hover | None:
    analysis = document.analysis
    reference = reference_at(analysis, offset)
    if reference and offset < reference.span.end:
        parts = (
            markdown.block(signature(analysis, reference.symbol)),
            meaning(analysis, reference.symbol),
        )
        return Hover(reference.span, "\n\n".join(parts).strip())
    return _expression(analysis, offset)


def _expression(analysis: Analysis, offset: int) -> Hover | None:
    tokens = analysis.parsed.tokens
    at = bisect_right(tokens, offset, key=lambda token: token.start) - 1
    if at < 0 or offset >= tokens[at].end or tokens[at].kind in ("(", ")", ",", "NAME"):
        return None
    around = (each for each in analysis.expressions if each.span.start <= offset < each.span.end)
    expr = min(around, key=lambda each: each.span.end - each.span.start, default=None)
    return Hover(expr.span, markdown.block(str(expr.type))) if expr else None


def declaration(symbol: Symbol) -> str:
    return f"{symbol.type} {symbol.name}".strip() if symbol.type else symbol.name


def signature(analysis: Analysis, symbol: Symbol) -> str:
    """How a symbol would be declared."""
    match symbol.kind:
        case Kind.FUNCTION:
            result = f": {symbol.type}" if symbol.type else ""
            return f"func {symbol.name}({', '.join(map(declaration, symbol.parameters))}){result}"
        case Kind.CONSTANT:
            return f"const {declaration(symbol)}"
        case Kind.TRANSFORMER:
            return f"transformer {symbol.name}"
        case Kind.BUILTIN:
            return (FUNCTIONS.get(symbol.name) or METHODS[symbol.name]).signature
        case Kind.OPERATOR if symbol.span:
            return f"operator {symbol.name}({', '.join(each.name for each in symbol.parameters)})"
        case Kind.OPERATOR:
            operands = (
                f"{type_} {name}" for name, type_ in analysis.operators[symbol.name].operands
            )
            return f"{symbol.name}({', '.join(('Neuron curr', *operands))})"
        case Kind.TYPE:
            return str(symbol.type)
    return declaration(symbol)


def meaning(analysis: Analysis, symbol: Symbol) -> str:
    """What a symbol stands for, in Markdown."""
    match symbol.kind:
        case Kind.FUNCTION | Kind.TRANSFORMER if symbol.span:
            return markdown.plain(_comment_above(analysis, symbol.span))
        case Kind.CONSTANT if symbol.span:
            comment = markdown.plain(_comment_above(analysis, symbol.span))
            return f"{_value(analysis, symbol.span)}\n\n{comment}".strip()
        case Kind.FIELD:
            return "A field of the shape, which every neuron has."
        case Kind.BUILTIN:
            return (FUNCTIONS.get(symbol.name) or METHODS[symbol.name]).meaning
        case Kind.METADATA:
            owner = METADATA[symbol.name].operator
            return METADATA[symbol.name].meaning + (f" Only for `{owner}`." if owner else "")
        case Kind.OPERATOR if symbol.name in analysis.operators:
            comment = markdown.plain(_comment_above(analysis, symbol.span)) if symbol.span else ""
            return f"{comment}\n\n{_operator(analysis.operators[symbol.name])}".strip()
        case Kind.WORD:
            return WORDS[symbol.name]
        case Kind.VISITED:
            return "The neuron that is being visited."
        case Kind.TYPE if isinstance(symbol.type, Scalar):
            return TYPE_MEANINGS[symbol.type]
    return ""


def _operator(operator: Operator) -> str:
    job = "The rule gives the fields of the output, `curr`."
    if operator.reverses:
        job = f"The rule tightens the fields of `curr`, an input of `{operator.reverses}`."
    return f"{markdown.code(operator.fact)}\n\n{job}"


def _parsed(analysis: Analysis, name: Span) -> Parsed:
    """The file that holds a definition."""
    start = analysis.source.file(name.start).start
    files = (each.parsed for each in analysis.imports if each.context.source.start == start)
    return next(files, analysis.parsed)


def _value(analysis: Analysis, name: Span) -> str:
    statements = _parsed(analysis, name).statements
    node = next(s for s in statements if isinstance(s, tree.Constant) and s.name.span == name)
    return f"It is {markdown.code(analysis.source.excerpt(node.body.span))}, unless it is set."


def _comment_above(analysis: Analysis, name: Span) -> str:
    """The comment lines that stand right above a definition."""
    source, comments = analysis.source.file(name.start), _parsed(analysis, name).comments
    line, lines = source.position(name.start)[0], []
    for comment in reversed(comments[: bisect_left(comments, name.start, key=lambda c: c.start)]):
        line -= 1
        if source.position(comment.start)[0] != line or source.line(line).lstrip() != comment.text:
            break
        lines.append(comment.text.lstrip("/"))
    return " ".join(reversed(lines))
