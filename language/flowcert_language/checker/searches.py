"""Typing the built-ins that search: `iterate`, `sort` and `best`."""

from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING

from flowcert_language import program as p
from flowcert_language.checker.arguments import callback, giving
from flowcert_language.diagnostics import Code
from flowcert_language.interpreter.evaluator import Evaluator, RunError
from flowcert_language.limits import MAX_STEPS
from flowcert_language.syntax import tree
from flowcert_language.types import Scalar, element_of, in_a_row, is_subtype, spliced
from flowcert_language.walk import descendants, reachable

if TYPE_CHECKING:
    from flowcert_language.checker.expressions import Expressions

_CONSTANT = (p.Number, p.Boolean, p.Variable, p.Unary, p.Binary, p.Conditional, p.Call)


def iterate(checker: "Expressions", node: tree.Call) -> p.Expr | None:
    steps, start = _steps(checker, node.arguments[0]), checker.check(node.arguments[1])
    if start and not all(is_subtype(each, Scalar.FLOAT) for each in spliced(start.type)):
        checker.context.mismatch(start, "`iterate` starts from a number or a tuple of numbers")
        start = None
    role = "The function of `iterate`"
    state = [Scalar.FLOAT] * len(spliced(start.type)) if start else None
    step = callback(checker, node.arguments[2], role, state, len(state or ()))
    if start is None or state is None:
        return None
    step = giving(checker, step, role, in_a_row(*state))
    if step is None or steps is None:
        return None
    return p.Iterate(node.span, in_a_row(*state), start, step, steps)


def _steps(checker: "Expressions", node: tree.SyntaxNode) -> int | None:
    count = checker.context.fit(checker.check(node), Scalar.FLOAT, "The number of steps")
    if count is None or checker.context.too_large([count], count.span):
        return None
    is_closed = not any(isinstance(each, p.Variable) for each in descendants(count))
    if is_closed and all(isinstance(each, _CONSTANT) for each in reachable(count)):
        with suppress(RunError):
            value = Evaluator().evaluate(count, {})
            if isinstance(value, Fraction) and value.denominator == 1 and 0 <= value <= MAX_STEPS:
                return int(value)
    message = (
        f"The number of steps must be a whole number from 0 to {MAX_STEPS:,}, written with "
        "numbers and constants alone."
    )
    checker.context.report(Code.LIMIT, message, count.span)
    return None


def ranked(checker: "Expressions", node: tree.Call, items: p.Expr | None) -> p.Expr | None:
    name = node.name.text
    if items and not is_subtype(element_of(items.type), Scalar.POLY):
        checker.context.mismatch(items, f"`{name}` takes a list of numbers, neurons or `PolyExp`s")
        items = None
    role, given = f"The key of `{name}`", (element_of(items.type),) if items else None
    key = giving(checker, callback(checker, node.arguments[1], role, given, 1), role, Scalar.FLOAT)
    if items is None or key is None:
        return None
    if name == "sort":
        return p.Ranked(node.span, items.type, "sort", items, key)
    return p.Ranked(node.span, element_of(items.type), "best", items, key)
