"""Checking the shape: its fields, and its condition as a list of conjuncts."""

from collections.abc import Iterator

from flowcert_language import program as p
from flowcert_language.checker import names
from flowcert_language.checker.context import Context, Scope
from flowcert_language.checker.expressions import MISPLACED_IN, Expressions
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.diagnostics import Code, Note
from flowcert_language.spelling import a, quote
from flowcert_language.syntax import tree
from flowcert_language.types import ListType, Scalar
from flowcert_language.walk import descendants


def declare_fields(context: Context, node: tree.Shape) -> tuple[p.Declaration, ...] | None:
    fields = []
    for declaration in node.fields:
        name, symbol = names.declared(context, declaration, Kind.FIELD)
        if not names.declare(context, context.symbols, name, symbol):
            continue
        context.fields[name.text] = symbol
        if isinstance(symbol.type, ListType) or symbol.type in (Scalar.NEURON, Scalar.NOISE):
            message = (
                f"A field cannot be {a(symbol.type)}. It holds a number, a `Bool`, a `PolyExp`, "
                "a `SymExp` or a `Ct`."
            )
            context.report(Code.SHAPE, message, declaration.span)
        elif symbol.type:
            fields.append(p.Declaration(name.span, name.text, symbol.type))
    return tuple(fields) if len(fields) == len(node.fields) else None


def check_condition(context: Context, node: tree.Shape) -> tuple[p.Expr, ...] | None:
    curr = Symbol(Kind.WORD, "curr", type=Scalar.NEURON)
    checker = Expressions(context, Scope({"curr": curr}, in_shape=True))
    known = len(context.references)
    checked = [
        context.fit(checker.check(each), Scalar.CT, "A conjunct of the shape")
        for each in _conjuncts(node.condition)
    ]
    for span, symbol in context.references[known:]:
        if symbol.kind is Kind.FUNCTION or (symbol.kind is Kind.LOCAL and symbol.span == span):
            message = "The shape's condition cannot use a function or a `let`. Write it out."
            context.report(Code.SHAPE, message, span)
    conjuncts = tuple(each for each in checked if each)
    enclosing: dict[str, p.Expr] = {}
    for conjunct in conjuncts:
        _check_symbols(context, conjunct, enclosing)
    return conjuncts if len(conjuncts) == len(checked) else None


def _conjuncts(condition: tree.SyntaxNode) -> Iterator[tree.SyntaxNode]:
    condition = tree.unwrap(condition)
    pending = (
        list(condition.items)[::-1] if isinstance(condition, tree.ListLiteral) else [condition]
    )
    while pending:
        node = tree.unwrap(pending.pop())
        if isinstance(node, tree.Infix) and node.symbol == "and":
            pending += (node.right, node.left)
        else:
            yield node


def _is_in(expr: p.Expr) -> bool:
    return isinstance(expr, p.Binary) and expr.symbol == "In"


def _check_symbols(context: Context, conjunct: p.Expr, enclosing: dict[str, p.Expr]) -> None:
    """`In` and `eps` say "some value fits", which has a meaning only at the top level."""
    enclosure: list[p.Expr] = []
    if isinstance(conjunct, p.Binary) and _is_in(conjunct):
        enclosure = list(descendants(conjunct.right))
    allowed = set(enclosure)
    for expr in descendants(conjunct):
        if _is_in(expr) and expr is not conjunct:
            context.report(Code.MISPLACED_IN, MISPLACED_IN, expr.span)
            return
        if isinstance(expr, p.Eps) and expr not in allowed:
            message = "In the shape, `eps` can only stand on the right of `In`."
            context.report(Code.SHAPE, message, expr.span)
    for expr in enclosure:
        if isinstance(expr, p.FieldOf) and expr.type is Scalar.SYM:
            first = enclosing.setdefault(expr.name, conjunct)
            if first is not conjunct:
                message = f"The field {quote(expr.name)} can stand on the right of only one `In`."
                note = Note("This is the first.", first.span)
                context.report(Code.MISPLACED_IN, message, expr.span, note)
