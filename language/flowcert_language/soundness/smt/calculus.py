"""Derivatives and values of a term that is a smooth function of one unknown, `X`."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, reduce
from operator import add, mul
from typing import Any

from flowcert_language.interpreter import reals
from flowcert_language.interpreter.reals import Real, Undecided
from flowcert_language.soundness.smt.curves import CURVES, ERF_SLOPE, ERF_SLOPE_ENDS
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic.terms import ONE, ZERO, Term

X = t.unknown("argument")
GRID, LARGEST = 10**12, 10**30
_FLOATS: Mapping[str, Callable[..., float]] = {
    name: getattr(math, name) for name in ("exp", "log", "erf", "sin", "cos", "sqrt")
} | {"sigma": lambda x: (1 + math.tanh(x / 2)) / 2, "/": lambda a, b: a / b}


def parts(term: Term) -> list[Term]:
    """The term and all that it is made of."""
    found = [term]
    for each in found:  # which grows on the way
        found += [part for part in dict.fromkeys(each.args) if part not in found]
    return found


def is_smooth(f: Term) -> bool:
    """Whether it has every derivative wherever it is `regular`."""
    return all(each == X or each.op in ("const", "+", "*", *_FLOATS) for each in parts(f))


def regular(f: Term) -> Term:
    """That no divisor is zero, and that every root and logarithm is of a positive number."""
    divisors = (~t.equal(each.args[1], ZERO) for each in parts(f) if each.op == "/")
    positive = (each.args[0] > ZERO for each in parts(f) if each.op in ("sqrt", "log"))
    return t.all_of((*divisors, *positive))


def at(f: Term, x: Term) -> Term:
    return t.replacer(X, x)(f)


def derivative(f: Term) -> Term:
    @cache
    def slope(term: Term) -> Term:
        args = term.args
        match term.op:
            case "const" | "unknown":
                return ONE if term == X else ZERO
            case "+":
                return t.add(*map(slope, args))
            case "*":
                products = ((*args[:k], slope(e), *args[k + 1 :]) for k, e in enumerate(args))
                return t.add(*(t.multiply(*each) for each in products))
            case "/":
                return t.divide(slope(args[0]) - term * slope(args[1]), args[1])
            case "sqrt":
                return t.divide(slope(args[0]), term + term)
        return CURVES[term.op].slope(args[0], term) * slope(args[0])

    return slope(f)


def bounds(f: Term, start: Fraction, end: Fraction, also: Term = ZERO) -> tuple[Fraction, Fraction]:
    """On f from `start` to `end`. Raises `Undecided` unless it and `also` are `regular` there."""
    functions: dict[str, Callable[..., Real]] = {**reals.FUNCTIONS, "/": _quotient}
    functions |= {name: _of_positive(reals.FUNCTIONS[name]) for name in ("sqrt", "log")}
    known = {X: reals.between(start, end), ERF_SLOPE: reals.between(*ERF_SLOPE_ENDS)}
    _value(also, known, functions)
    low, high = reals.enclosure(_value(f, known, functions))
    if max(abs(low), abs(high)) > LARGEST:
        raise Undecided("a value is too large to write down")
    # Short fractions keep the solver quick.
    return Fraction(math.floor(Fraction(low) * GRID), GRID), Fraction(
        math.ceil(Fraction(high) * GRID), GRID
    )


def estimate(f: Term, x: Fraction) -> float:
    """A guess, on which no proof rests. NaN where there is none."""
    try:
        return float(_value(f, {X: float(x), ERF_SLOPE: float(ERF_SLOPE_ENDS[0])}, _FLOATS))
    except (ArithmeticError, ValueError):
        return math.nan


def _value(term: Term, known: dict[Term, Any], functions: Mapping[str, Callable[..., Any]]) -> Any:
    if term.op == "const":
        return term.data
    if term not in known:
        args = [_value(each, known, functions) for each in term.args]
        operation = {"+": add, "*": mul}.get(term.op)
        known[term] = reduce(operation, args) if operation else functions[term.op](*args)
    return known[term]


def _quotient(top: Real, bottom: Real) -> Real:
    if not reals.sign(bottom):
        raise Undecided("a divisor is zero")
    return top / bottom


def _of_positive(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    def checked(x: Real) -> Real:
        if reals.sign(x) <= 0:
            raise Undecided("a number is not positive")
        return function(x)

    return checked
