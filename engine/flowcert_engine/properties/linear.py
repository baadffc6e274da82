"""Exact linear sums of inputs and outputs, from which both readers of properties make rows."""

from fractions import Fraction

from flowcert_engine.properties.property import Row
from flowcert_engine.properties.syntax import Form, Malformed, in_range
from flowcert_engine.properties.variables import Variable

# The coefficient of each variable, and under None the constant.
Linear = dict[Variable | None, Fraction]

ZERO, ONE = Fraction(0), Fraction(1)


def add_to(total: Linear, other: Linear, subtract: bool, form: Form | None = None) -> None:
    for key, value in other.items():
        value = -value if subtract else value
        total[key] = in_range(total[key] + value, form) if key in total else value


def constant(linear: Linear) -> Fraction | None:
    return None if any(value for key, value in linear.items() if key) else linear.get(None, ZERO)


def multiply(a: Linear, b: Linear, form: Form | None = None) -> Linear:
    for factor, other in ((constant(b), a), (constant(a), b)):
        if factor is not None:
            return {key: in_range(value * factor, form) for key, value in other.items()}
    raise Malformed(form, "This multiplies two variables. Use linear terms, or a lone ball.")


def divide(a: Linear, b: Linear, form: Form | None = None) -> Linear:
    if not (divisor := constant(b)):
        raise Malformed(form, "This divides by zero or by a variable. Divide by another number.")
    return multiply(a, {None: 1 / divisor}, form)


def at_most(small: Linear, large: Linear, strict: bool, form: Form | None = None) -> Row:
    difference = dict(small)
    add_to(difference, large, True, form)
    sides: tuple[dict[int, Fraction], dict[int, Fraction]] = ({}, {})
    for key, value in difference.items():
        if key and value:
            sides[key[0]][key[1]] = value
    return Row(*sides, -difference.get(None, ZERO), strict)
