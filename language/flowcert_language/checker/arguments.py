"""Checking what is passed to a function: values, lists, and functions for the built-ins."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flowcert_language import program as p
from flowcert_language.builtins import FUNCTIONS, WORDS
from flowcert_language.checker import names
from flowcert_language.checker.bindings import captured_by
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.diagnostics import Code
from flowcert_language.spelling import a, count, quote
from flowcert_language.syntax import tree
from flowcert_language.types import ListType, Scalar, Type, is_subtype
from flowcert_language.walk import descendants

if TYPE_CHECKING:
    from flowcert_language.checker.expressions import Expressions

TERM = (Scalar.NEURON, Scalar.FLOAT)
VISITED = "n"


def listed(expr: p.Expr) -> p.Expr:
    """The paper's `prev` is always a list, so a value made from a lone `prev` is a list of one."""
    if isinstance(expr.type, Scalar) and any(map(_is_lone_prev, descendants(expr))):
        return p.ListOf(expr.span, ListType(expr.type), (expr,))
    return expr


def _is_lone_prev(expr: p.Expr) -> bool:
    return isinstance(expr, p.Variable) and expr.name == "prev" and expr.type is Scalar.NEURON


def function_named(checker: "Expressions", name: tree.Name) -> Symbol | None:
    symbol = checker.scope.variables.get(name.text) or checker.context.symbols.get(name.text)
    return symbol if symbol and symbol.kind in (Kind.FUNCTION, Kind.OPERATOR) else None


def leading_arguments(
    checker: "Expressions", function: Symbol, nodes: Sequence[tree.SyntaxNode]
) -> tuple[p.Expr, ...] | None:
    """Arguments for the first parameters of a function, which has enough of them."""
    fitting = []
    for node, parameter in zip(nodes, function.parameters, strict=False):
        expr = checker.check(node)
        if expr is None or parameter.type is None:
            continue
        if isinstance(parameter.type, ListType):
            expr = listed(expr)
        if is_subtype(expr.type, parameter.type):
            fitting.append(expr)
        else:
            need = f"{quote(function.name)} takes {a(parameter.type)} as {quote(parameter.name)}"
            checker.context.mismatch(expr, need)
    return tuple(fitting) if len(fitting) == len(nodes) else None


def _application(
    checker: "Expressions", node: tree.SyntaxNode
) -> tuple[Symbol, tree.Name, tuple[tree.SyntaxNode, ...]] | None:
    """The function and the fixed arguments, if `node` is a function or a partial application."""
    name, fixed = (node.name, node.arguments) if isinstance(node, tree.Call) else (node, ())
    if not isinstance(name, tree.Name):
        return None
    function = function_named(checker, name)
    return (function, name, fixed) if function and len(fixed) < len(function.parameters) else None


def next_parameter(checker: "Expressions", node: tree.SyntaxNode) -> Type | None:
    """The type of the first parameter that a function or a partial application leaves open."""
    application = _application(checker, tree.unwrap(node))
    return application[0].parameters[len(application[2])].type if application else None


def callback(
    checker: "Expressions",
    node: tree.SyntaxNode,
    role: str,
    given: Sequence[Type] | None,
    fewest: int,
) -> p.Callback | None:
    """The function that `role` calls with at least the `fewest` first of the `given` types.

    With no `given`, an earlier error hides the types, and only the names are checked.
    """
    context, node = checker.context, tree.unwrap(node)
    application = _application(checker, node)
    if application is None:
        body = _inline_body(checker, node)
        return _inline(body, given[:fewest], None) if body and given else None
    symbol, name, fixed_nodes = application
    context.refer(name, symbol)
    fixed, function = leading_arguments(checker, symbol, fixed_nodes), context.functions.get(symbol)
    if fixed is None or function is None or given is None:
        return None
    takes = [parameter.type for parameter in function.parameters[len(fixed) :]]
    if fewest <= len(takes) <= len(given) and all(map(is_subtype, given, takes)):
        return p.Callback(node.span, function, fixed)
    forms = " or ".join(_parenthesised(given[:n]) for n in range(fewest, len(given) + 1))
    message = f"{role} takes {forms}, but {context.quote(node.span)} takes {_parenthesised(takes)}."
    context.report(Code.TYPE_MISMATCH, message, node.span)
    return None


def _parenthesised(types: Sequence[Type]) -> str:
    return f"`({', '.join(map(str, types))})`"


def _inline_body(checker: "Expressions", node: tree.SyntaxNode) -> p.Expr | None:
    """An expression in a function's place. There an unknown name is most likely a function's."""
    context, scope = checker.context, checker.scope
    is_unknown = isinstance(node, tree.Name) and not any(
        node.text in table for table in (scope.variables, context.symbols, WORDS)
    )
    if isinstance(node, tree.Name) and is_unknown and node.text in FUNCTIONS:
        message = f"A built-in cannot be passed on. Define a function that calls `{node.text}`."
        context.report(Code.TYPE_MISMATCH, message, node.span)
    elif isinstance(node, tree.Name) and is_unknown:
        known = (*names.names_of(context.symbols, Kind.FUNCTION), "true", "false")
        names.report_undefined(context, node, f"There is no function {quote(node.text)}.", known)
    else:
        return checker.check(node)
    return None


def _inline(body: p.Expr, given: Sequence[Type], visited: str | None) -> p.Callback:
    """A nameless function of the `given` types that computes `body`."""
    captured = captured_by(body, {visited})
    # A name that no program can write stands for an argument that the body ignores.
    own = [visited] if visited else [f"#{position}" for position in range(len(given))]
    parameters = (
        *(p.Declaration(each.span, each.name, each.type) for each in captured),
        *(p.Declaration(body.span, name, type_) for name, type_ in zip(own, given, strict=True)),
    )
    function = p.Function(body.span, "", parameters, body)
    return p.Callback(body.span, function, tuple(captured))


def giving(
    checker: "Expressions", function: p.Callback | None, role: str, wanted: Type
) -> p.Callback | None:
    if function is None or is_subtype(result := function.function.body.type, wanted):
        return function
    shown = checker.context.quote(function.span)
    message = f"{role} must give {a(wanted)}, but {shown} gives {a(result)}."
    checker.context.report(Code.TYPE_MISMATCH, message, function.span)
    return None


def visitor(
    checker: "Expressions", node: tree.SyntaxNode, role: str, given: Sequence[Type], wanted: Type
) -> p.Callback | None:
    """A priority or a stop: a function, or an expression in which `n` is the visited neuron."""
    node = tree.unwrap(node)
    if _application(checker, node):
        function = callback(checker, node, role, given, 1)
    else:
        inner = checker.binding(Symbol(Kind.VISITED, VISITED, type=Scalar.NEURON))
        body = _inline_body(inner, node)
        function = _inline(body, given[:1], VISITED) if body else None
    return giving(checker, function, role, wanted)


def unless_constant(stop: p.Callback) -> p.Callback | None:
    """None for a stop that is a literal, or a function whose body is one."""
    body = stop.function.body
    if not stop.function.name and isinstance(body, p.Call):
        body = body.function.body
    return None if isinstance(body, p.Boolean) else stop


def report_count(checker: "Expressions", name: tree.Name, wanted: str, given: int) -> None:
    message = f"{quote(name.text)} takes {wanted}, but gets {given}."
    checker.context.report(Code.ARGUMENT_COUNT, message, name.span)


def described(parameters: Sequence[str]) -> str:
    if not parameters:
        return "no arguments"
    return f"{count(len(parameters), 'argument')} ({', '.join(parameters)})"
