"""Checking `let`, and several values in a row."""

from typing import TYPE_CHECKING

from flowcert_language import program as p
from flowcert_language.checker import names
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.diagnostics import Code
from flowcert_language.source import Span
from flowcert_language.spelling import count
from flowcert_language.syntax import tree
from flowcert_language.types import Type, in_a_row, spliced
from flowcert_language.walk import descendants

if TYPE_CHECKING:
    from flowcert_language.checker.expressions import Expressions

# No program can write this name.
_TUPLE = "#values"


def settled(node: tree.SyntaxNode) -> tree.SyntaxNode:
    """Gives later values of a row to its first, where the commas belong to that.

    So it is in `c ? a : b, d` if `a` is several values, and in a bare `let x = e in a, b`.
    """
    if not isinstance(node, tree.Group):
        return node
    first, *rest = node.items
    span = Span(first.span.start, rest[-1].span.end)
    if isinstance(first, tree.Let) and node.bare:
        return tree.Let(span, first.names, first.value, tree.comma_list((first.body, *rest)))
    if not (isinstance(first, tree.Choice) and not first.in_words and _is_several(first.then)):
        return node
    return tree.Choice(span, first.condition, first.then, tree.comma_list((first.otherwise, *rest)))


def _is_several(node: tree.SyntaxNode) -> bool:
    while isinstance(node := tree.unwrap(node), tree.Choice):
        node = node.then
    return isinstance(node, tree.Group)


def several(span: Span, items: list[p.Expr]) -> p.Expr:
    return p.Several(span, in_a_row(*(each.type for each in items)), tuple(items))


def let(checker: "Expressions", node: tree.Let) -> p.Expr | None:
    context, value = checker.context, checker.check(node.value)
    types = _bound_types(checker, node, value)
    inner, bound = checker, dict[str, Symbol]()
    for name, type_ in zip(node.names, types or [None] * len(node.names), strict=True):
        symbol = Symbol(Kind.LOCAL, name.text, name.span, type_)
        if names.declare(context, bound, name, symbol):
            inner = inner.binding(symbol)
    body = inner.check(node.body)
    if not (value and types and body and len(bound) == len(types)):
        return None
    declared = [p.Declaration(n.span, n.text, t) for n, t in zip(node.names, types, strict=True)]
    if len(declared) == 1:
        return _applied(node.span, declared, [value], body)
    whole = p.Variable(value.span, value.type, _TUPLE)
    items: list[p.Expr] = [
        p.Item(each.span, each.type, whole, k) for k, each in enumerate(declared)
    ]
    unpacked = _applied(node.span, declared, items, body)
    return _applied(node.span, [p.Declaration(value.span, _TUPLE, value.type)], [value], unpacked)


def _bound_types(
    checker: "Expressions", node: tree.Let, value: p.Expr | None
) -> tuple[Type, ...] | None:
    if value is None:
        return None
    types = spliced(value.type)
    if len(types) != len(node.names):
        given = f"{checker.context.quote(value.span)} gives {count(len(types), 'value')}"
        message = f"{given}, and `let` has {count(len(node.names), 'name')}."
        checker.context.report(Code.VALUE_COUNT, message, value.span)
        return None
    return types


def captured_by(body: p.Expr, bound: set[str | None]) -> list[p.Variable]:
    """The first use of each other variable. It has the type that an invariant may widen later."""
    captured: dict[str, p.Variable] = {}
    for each in descendants(body):
        if isinstance(each, p.Variable) and each.name not in bound:
            captured.setdefault(each.name, each)
    return list(captured.values())


def _applied(span: Span, bound: list[p.Declaration], values: list[p.Expr], body: p.Expr) -> p.Expr:
    captured = captured_by(body, {each.name for each in bound})
    parameters = (*(p.Declaration(each.span, each.name, each.type) for each in captured), *bound)
    return p.Call(span, body.type, p.Function(span, "let", parameters, body), (*captured, *values))
