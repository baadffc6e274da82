"""Typing calls: of the program's functions, of the built-ins and of the methods."""

from typing import TYPE_CHECKING, cast

from flowcert_language import program as p
from flowcert_language.builtins import EXTREMES, FUNCTIONS, METHODS, Builtin
from flowcert_language.checker import arguments, names, searches
from flowcert_language.checker.arguments import TERM, callback, giving, listed, visitor
from flowcert_language.checker.operations import ARITHMETIC, NUMBERS, SYM_KINDS, widened
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.diagnostics import Code
from flowcert_language.source import Span
from flowcert_language.spelling import a, listing, quote
from flowcert_language.syntax import tree
from flowcert_language.types import ListType, Scalar, Type, element_of, join

if TYPE_CHECKING:
    from flowcert_language.checker.expressions import Expressions

DIRECTIONS = ("forward", "backward")


def call(checker: "Expressions", node: tree.Call) -> p.Expr | None:
    context, name = checker.context, node.name
    if symbol := arguments.function_named(checker, name):
        return _user_call(checker, node, symbol)
    builtin = FUNCTIONS.get(name.text)
    if builtin is None:
        names.report_non_function(context, checker.scope, name)
        return _abandon(checker, node.arguments)
    context.refer(name, Symbol(Kind.BUILTIN, name.text))
    if name.text in ("min", "max"):
        return _extreme(checker, node)
    if not _counted(checker, node, builtin):
        return None
    if name.text in ("sum", "avg", "len"):
        return _total(checker, node)
    if name.text in ("argmax", "argmin"):
        return _arg_best(checker, node)
    if name.text in ("sort", "best"):
        items = _as_list(checker, checker.check(node.arguments[0]), name.text)
        return searches.ranked(checker, node, items)
    if name.text == "iterate":
        return searches.iterate(checker, node)
    if name.text == "lp":
        return _linear_program(checker, node)
    if name.text == "free":
        return _free(checker, node)
    if name.text in EXTREMES:
        subject = f"An argument of `{name.text}`"
        values = [context.fit(checker.check(e), Scalar.FLOAT, subject) for e in node.arguments]
        return _primitive(node, Scalar.FLOAT, *filter(None, values)) if all(values) else None
    subject = f"The argument of `{name.text}`"
    argument = context.fit(checker.check(node.arguments[0]), Scalar.FLOAT, subject)
    if argument is None:
        return None
    return _primitive(node, argument.type if name.text == "abs" else Scalar.FLOAT, argument)


def method(checker: "Expressions", node: tree.Method) -> p.Expr | None:
    context, name = checker.context, node.name
    target, builtin = checker.check(node.target), METHODS.get(name.text)
    if builtin is None:
        message = f"There is no method {quote(name.text)}."
        hint = f"The methods are {listing(METHODS)}."
        context.report_unknown(Code.UNKNOWN_NAME, message, name, METHODS, hint)
        return _abandon(checker, node.arguments)
    context.refer(name, Symbol(Kind.BUILTIN, name.text))
    if not _counted(checker, node, builtin):
        return None
    if name.text == "traverse":
        return _traverse(checker, node, target)
    if node.invariant:
        context.report(Code.SYNTAX, "Only `traverse` takes an invariant.", node.invariant.span)
    if name.text == "map":
        return _map(checker, node, target)
    target = _as_list(checker, target, name.text)
    if name.text == "map_list":
        return _map_list(checker, node, target)
    other = _as_list(checker, checker.check(node.arguments[0]), name.text)
    return target and other and _paired(checker, node, target, other)


def _abandon(checker: "Expressions", nodes: tuple[tree.SyntaxNode, ...]) -> p.Expr | None:
    """Resolve the names in the arguments of a failed call, for the editor alone."""
    context = checker.context
    muted, context.muted = context.muted, True
    checker.check_all(nodes)
    context.muted = muted
    return None


def _counted(checker: "Expressions", node: tree.Call | tree.Method, builtin: Builtin) -> bool:
    if len(node.arguments) != len(builtin.parameters):
        wanted = arguments.described(builtin.parameters)
        arguments.report_count(checker, node.name, wanted, len(node.arguments))
        _abandon(checker, node.arguments)
    return len(node.arguments) == len(builtin.parameters)


def _user_call(checker: "Expressions", node: tree.Call, symbol: Symbol) -> p.Expr | None:
    checker.context.refer(node.name, symbol)
    function = checker.context.functions.get(symbol)
    if len(node.arguments) != len(symbol.parameters):
        if function:
            wanted = arguments.described([each.name for each in symbol.parameters])
            arguments.report_count(checker, node.name, wanted, len(node.arguments))
        return _abandon(checker, node.arguments)
    values = arguments.leading_arguments(checker, symbol, node.arguments)
    if function is None or values is None:
        return None
    return p.Call(node.span, function.body.type, function, values)


def _primitive(node: tree.Call | tree.Method, type_: Type, *values: p.Expr) -> p.Expr:
    return p.Primitive(node.span, type_, cast(p.PrimitiveName, node.name.text), values)


def _as_list(checker: "Expressions", expr: p.Expr | None, user: str) -> p.Expr | None:
    if expr is None or isinstance((expr := listed(expr)).type, ListType):
        return expr
    checker.context.mismatch(expr, f"`{user}` needs a list")
    return None


def _total(checker: "Expressions", node: tree.Call) -> p.Expr | None:
    name = node.name.text
    items = _as_list(checker, checker.check(node.arguments[0]), name)
    if items is None or name == "len":
        return items and _primitive(node, Scalar.INT, items)
    element = widened(element_of(items.type))
    if element not in ARITHMETIC:
        checker.context.mismatch(items, f"`{name}` needs values that add up")
        return None
    whole_mean = name == "avg" and element is Scalar.INT
    return _primitive(node, Scalar.FLOAT if whole_mean else element, items)


def _extreme(checker: "Expressions", node: tree.Call) -> p.Expr | None:
    context, need = checker.context, f"`{node.name.text}` compares numbers"
    values = checker.check_all(node.arguments)
    if values == []:
        arguments.report_count(checker, node.name, "numbers or one list", 0)
    if not values:
        return None
    if len(values) == 1:
        items = _as_list(checker, values[0], node.name.text)
        if items and element_of(items.type) not in NUMBERS:
            context.mismatch(items, need)
            return None
        return items and _primitive(node, element_of(items.type), items)
    if wrong := [value for value in values if value.type not in NUMBERS]:
        context.mismatch(wrong[0], need)
        return None
    type_ = Scalar.INT if all(value.type is Scalar.INT for value in values) else Scalar.FLOAT
    span = Span(node.arguments[0].span.start, node.arguments[-1].span.end)
    return _primitive(node, type_, p.ListOf(span, ListType(type_), tuple(values)))


def _arg_best(checker: "Expressions", node: tree.Call) -> p.Expr | None:
    role = f"The function of `{node.name.text}`"
    items = _as_list(checker, checker.check(node.arguments[0]), node.name.text)
    pair = (element_of(items.type),) * 2 if items else None
    beats = giving(checker, callback(checker, node.arguments[1], role, pair, 2), role, Scalar.BOOL)
    if items is None or beats is None:
        return None
    return p.ArgBest(
        node.span, items.type, "argmax" if node.name.text == "argmax" else "argmin", items, beats
    )


def _linear_program(checker: "Expressions", node: tree.Call) -> p.Expr | None:
    context = checker.context
    sense = names.keyword(context, node.arguments[0], ("minimize", "maximize"))
    objective = context.fit(checker.check(node.arguments[1]), Scalar.POLY, "The objective")
    constraints = checker.check(node.arguments[2])
    wanted = ListType(Scalar.CT)
    constraints = context.fit(constraints and listed(constraints), wanted, "The constraints")
    if not (sense and objective and constraints):
        return None
    return p.LinearProgram(
        node.span,
        Scalar.FLOAT,
        "minimize" if sense == "minimize" else "maximize",
        objective,
        constraints,
    )


def _free(checker: "Expressions", node: tree.Call) -> p.Expr | None:
    lower, upper, start = (
        checker.context.fit(checker.check(each), Scalar.FLOAT, "An argument of `free`")
        for each in node.arguments
    )
    return lower and upper and start and p.Free(node.span, Scalar.FLOAT, lower, upper, start)


def _map(checker: "Expressions", node: tree.Method, target: p.Expr | None) -> p.Expr | None:
    context, role = checker.context, "The function of `map`"
    if target and target.type not in ARITHMETIC:
        context.mismatch(target, "`map` goes over the terms of a `PolyExp` or a `SymExp`")
        target = None
    # A number is a PolyExp and a SymExp alike, so there the function tells which is meant.
    variable = target.type if target else None
    if variable in NUMBERS:
        variable = arguments.next_parameter(checker, node.arguments[0])
    term = (Scalar.NOISE, Scalar.FLOAT) if variable in SYM_KINDS else TERM
    function = callback(checker, node.arguments[0], role, term if target else None, 2)
    if target is None or function is None:
        return None
    type_ = join(widened(function.function.body.type), Scalar.FLOAT)
    if type_ is None:
        message = f"{role} must give values that add up, not {a(function.function.body.type)}."
        context.report(Code.TYPE_MISMATCH, message, function.span)
        return None
    return p.Map(node.span, type_, target, function)


def _map_list(checker: "Expressions", node: tree.Method, target: p.Expr | None) -> p.Expr | None:
    role, given = "The function of `map_list`", (element_of(target.type),) if target else None
    function = callback(checker, node.arguments[0], role, given, 1)
    if target is None or function is None:
        return None
    if not isinstance(result := function.function.body.type, Scalar):
        message = f"{role} gives {a(result)}, but a list cannot hold lists or tuples."
        checker.context.report(Code.TYPE_MISMATCH, message, function.span)
        return None
    return p.MapList(node.span, ListType(result), target, function)


def _paired(
    checker: "Expressions", node: tree.Method, first: p.Expr, second: p.Expr
) -> p.Expr | None:
    left, right = element_of(first.type), element_of(second.type)
    message = f"`{node.name.text}` cannot take {a(first.type)} and {a(second.type)}."
    if node.name.text == "concat":
        if common := join(left, right):
            return _primitive(node, ListType(common), first, second)
    elif (left in NUMBERS or right in NUMBERS) and (common := join(widened(left), widened(right))):
        return _primitive(node, common, first, second)
    else:
        message += " One list must hold numbers, and the other values that add up."
    checker.context.report(Code.TYPE_MISMATCH, message, node.span)
    return None


def _traverse(checker: "Expressions", node: tree.Method, target: p.Expr | None) -> p.Expr | None:
    context, (way, order, halt, swap) = checker.context, node.arguments
    target = context.fit(target, Scalar.POLY, "What `traverse` goes over")
    direction = names.keyword(context, way, DIRECTIONS)
    priority = visitor(checker, order, "A priority", TERM, Scalar.FLOAT)
    stop = visitor(checker, halt, "A stop", TERM, Scalar.BOOL)
    role = "The replacement"
    replace = giving(checker, callback(checker, swap, role, TERM, 2), role, Scalar.POLY)
    variable = target.name if isinstance(target, p.Variable) else None
    invariant = _invariant(checker, node, variable)
    if not (target and direction and priority and stop and replace and invariant):
        return None
    return p.Traverse(
        node.span,
        Scalar.POLY,
        target,
        p.Direction(direction),
        priority,
        arguments.unless_constant(stop),
        replace,
        invariant,
        variable,
    )


def _invariant(checker: "Expressions", node: tree.Method, variable: str | None) -> p.Expr | None:
    if node.invariant is None:
        message = "`traverse` needs an invariant in braces after it, such as `{e <= n}`."
        checker.context.report(Code.SYNTAX, message, node.name.span)
        return None
    if variable and (start := checker.scope.variables[variable]).type is not Scalar.POLY:
        # At later steps the name stands for a whole expression, whatever it was at the start.
        checker = checker.binding(Symbol(start.kind, variable, start.span, Scalar.POLY))
    return checker.context.fit(checker.check(node.invariant), Scalar.CT, "An invariant")
