"""Checking `operator` declarations: a program's own, and the prelude's."""

from collections.abc import Mapping
from functools import cache
from types import MappingProxyType

from flowcert_language import program as p
from flowcert_language.checker import names
from flowcert_language.checker.context import Context, Scope
from flowcert_language.checker.expressions import Expressions
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.diagnostics import Code, Note
from flowcert_language.operators import (
    OPERATORS,
    PRELUDE,
    RESERVED_OPERATORS,
    Operator,
    declared,
)
from flowcert_language.source import FILE_OFFSETS, Source, Span
from flowcert_language.spelling import quote
from flowcert_language.syntax import tree
from flowcert_language.syntax.parser import parse
from flowcert_language.types import Scalar
from flowcert_language.walk import reachable

_CURVES = ("sigma", "tanh", "exp", "sqrt", "abs", "log", "erf", "sin", "cos")
_ARITHMETIC = (p.Number, p.Boolean, p.Variable, p.Unary, p.Conditional, p.Call, p.Several, p.Item)


@cache
def built_in() -> Mapping[str, Operator]:
    """`OPERATORS`, with the functions that the prelude gives them."""
    source = Source(PRELUDE.read_text(encoding="utf-8"), PRELUDE, -FILE_OFFSETS)
    parsed, context = parse(source.text, source.start), Context(source, {}, ())
    for node in parsed.statements:
        assert isinstance(node, tree.OperatorDeclaration)
        _define(context, node)
    if faults := [*parsed.errors, *context.diagnostics]:
        raise SyntaxError(f"{PRELUDE.name}: {faults[0].message}")
    return MappingProxyType({**OPERATORS, **context.operators})


def operators_in(context: Context) -> Mapping[str, Operator]:
    return {**built_in(), **context.operators}


def declare_operator(context: Context, node: tree.OperatorDeclaration) -> None:
    name = node.name.text
    if name in RESERVED_OPERATORS:
        message = f"{quote(name)} is a built-in operator. Choose another name."
        context.report(Code.RESERVED_NAME, message, node.name.span)
    elif name.startswith("rev_"):
        message = (
            "`rev_` names the reverse of an operator, which comes with it. Choose another name."
        )
        context.report(Code.RESERVED_NAME, message, node.name.span)
    else:
        _define(context, node)


def _define(context: Context, node: tree.OperatorDeclaration) -> None:
    """It is also a function that rules can call."""
    variables: dict[str, Symbol] = {}
    symbols = tuple(Symbol(Kind.PARAMETER, e.text, e.span, Scalar.FLOAT) for e in node.parameters)
    for word, parameter in zip(node.parameters, symbols, strict=True):
        names.declare(context, variables, word, parameter)
    checked = Expressions(context, Scope(variables)).check(node.body)
    body = context.fit(checked, Scalar.FLOAT, "An operator's value")
    symbol = Symbol(Kind.OPERATOR, node.name.text, node.name.span, Scalar.FLOAT, symbols)
    if not names.declare(context, context.symbols, node.name, symbol):
        return
    if len(symbols) not in (1, 2):
        message = "An operator has one input or two. Make any other number a `const`."
        context.report(Code.ARGUMENT_COUNT, message, node.name.span)
        return
    function = None
    if body and len(variables) == len(symbols) and _is_arithmetic(context, body, node.name.span):
        parameters = (p.Declaration(e.span, e.text, Scalar.FLOAT) for e in node.parameters)
        function = p.Function(node.span, symbol.name, tuple(parameters), body)
        context.functions[symbol] = function
    text = context.source.excerpt(node.body.span)
    for each in declared(symbol.name, [word.text for word in node.parameters], text, function):
        context.operators[each.name] = each


def _is_arithmetic(context: Context, body: p.Expr, name: Span) -> bool:
    """Whether the engine can make one formula of it, which it then evaluates and encloses."""
    if context.too_large([body], name):
        return False
    compared = set[p.Expr]()
    for each in reachable(body):
        if isinstance(each, p.Primitive) and each.name in ("min", "max"):
            compared.update(e for e in each.arguments if isinstance(e, p.ListOf))
        elif not (
            isinstance(each, _ARITHMETIC)
            or each in compared
            or (isinstance(each, p.Binary) and each.symbol != "In")
            or (isinstance(each, p.Primitive) and each.name in _CURVES)
        ):
            message = (
                f"An operator cannot use {context.quote(each.span)}. It is made of arithmetic, "
                "conditions, `min`, `max` and the functions of one number."
            )
            context.report(Code.TYPE_MISMATCH, message, name, Note("It is here.", each.span))
            return False
    return True


def check_hidden(context: Context) -> None:
    """The engine picks rules by name, so one name must not stand for two functions."""
    context.muted = context.incomplete
    for transformer in context.transformers.values():
        for rule in transformer.rules:
            own = context.operators.get(rule.operator.name)
            if own and own.function and own.function is not rule.operator.function:
                message = (
                    f"This hides the built-in {quote(own.reverses or own.name)}, which "
                    f"{quote(transformer.name)} has a rule for. Choose another name."
                )
                note = Note("The rule is here.", rule.name_span)
                context.report(Code.DUPLICATE_NAME, message, own.function.span, note)
