"""Interval arithmetic on arrays, rounded outward.

An infinite end stands for overflow: the number itself is finite. NaN ends say that the operation
may be undefined somewhere in its operands' ranges. Signs survive rounding, so that a square can go
under a root. Callers silence numpy's warnings.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.numerics.rounding import UNDERFLOW, UNIT, constant, gamma

# The relative error allowed to a library's exp, log, tanh, erf, sin and cos, whose documented
# error is a few last places.
FUNCTION_ERROR = constant(float(32 * UNIT))
_LAST_PLACE, _LARGEST = constant(2.0**-52), constant(float(np.finfo(np.float64).max))


class Interval(NamedTuple):
    lower: Floats
    upper: Floats

    @property
    def magnitude(self) -> Floats:
        return np.maximum(-self.lower, self.upper)


ANYTHING = Interval(constant(-math.inf), constant(math.inf))


def point(x: Floats) -> Interval:
    return Interval(x, x)


def around(value: Floats, radius: Floats | None) -> Interval:
    if radius is None:
        return point(value)
    with np.errstate(over="ignore"):
        return _outward(value - radius, value + radius)


def _outward(lower: Floats, upper: Floats, error: Floats = _LAST_PLACE) -> Interval:
    lower, upper = np.minimum(lower, _LARGEST), np.maximum(upper, -_LARGEST)
    return Interval(lower - np.abs(lower) * error, upper + np.abs(upper) * error)


def _past_underflow(x: Interval, least: Floats | float, most: Floats | float) -> Interval:
    """With room for what underflow loses, but not past bounds that are known anyway."""
    return Interval(np.maximum(x.lower - UNDERFLOW, least), np.minimum(x.upper + UNDERFLOW, most))


def negate(a: Interval) -> Interval:
    return Interval(-a.upper, -a.lower)


def add(a: Interval, b: Interval) -> Interval:
    return _outward(a.lower + b.lower, a.upper + b.upper)


def multiply(a: Interval, b: Interval) -> Interval:
    a, b = (b, a) if a.lower is a.upper else (a, b)
    corners = [x * y for x in a for y in (b[:1] if b.lower is b.upper else b)]
    lower, upper = _hull(corners)
    if np.minimum(np.abs(lower), np.abs(upper)).min(initial=1) > UNDERFLOW:
        return _outward(lower, upper)
    # Zero times an end that overflowed is zero.
    zero = _where_defined(a, b)
    lower, upper = _hull([np.where(np.isnan(each), zero, each) for each in corners])
    below = (a.lower < 0) & (b.upper > 0) | (a.upper > 0) & (b.lower < 0)
    above = (a.upper > 0) & (b.upper > 0) | (a.lower < 0) & (b.lower < 0)
    signs = np.where(below, -math.inf, 0.0), np.where(above, math.inf, 0.0)
    return _past_underflow(_outward(lower, upper), *signs)


def _hull(values: list[Floats]) -> Interval:
    lower = upper = values[0]
    for each in values[1:]:
        lower, upper = np.minimum(lower, each), np.maximum(upper, each)
    return Interval(lower, upper)


def _where_defined(a: Interval, b: Interval) -> Floats:
    """Zero, or NaN where an operand is undefined."""
    return np.where((a.lower <= a.upper) & (b.lower <= b.upper), 0.0, math.nan)


def square(a: Interval) -> Interval:
    lower, upper = absolute(a)
    return _past_underflow(_outward(lower * lower, upper * upper), 0, math.inf)


def reciprocal(a: Interval) -> Interval:
    side = np.where(a.lower > 0, 1.0, np.where(a.upper < 0, -1.0, math.nan))
    signs = np.where(side > 0, 0, side * math.inf), np.where(side < 0, 0, side * math.inf)
    return _past_underflow(_outward(1 / a.upper, 1 / a.lower), *signs)


def absolute(a: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(a.lower, -a.upper), 0), a.magnitude)


def maximum(a: Interval, b: Interval) -> Interval:
    return Interval(np.maximum(a.lower, b.lower), np.maximum(a.upper, b.upper))


def minimum(a: Interval, b: Interval) -> Interval:
    return Interval(np.minimum(a.lower, b.lower), np.minimum(a.upper, b.upper))


def less(a: Interval, b: Interval) -> Interval:
    """A truth is 1 or 0, so [0, 1] is an open question."""
    zero = _where_defined(a, b)
    return Interval(zero + (a.upper < b.lower), zero + (a.lower < b.upper))


def at_most(a: Interval, b: Interval) -> Interval:
    zero = _where_defined(a, b)
    return Interval(zero + (a.upper <= b.lower), zero + (a.lower <= b.upper))


def equal(a: Interval, b: Interval) -> Interval:
    return minimum(at_most(a, b), at_most(b, a))


def select(truth: Interval, a: Interval, b: Interval, either: Interval | None = None) -> Interval:
    """`a` where the truth is 1 and `b` where it is 0. Where it is open, `either`, or their hull."""
    if either is None:
        either = Interval(np.minimum(a.lower, b.lower), np.maximum(a.upper, b.upper))
    yes, no, zero = truth.lower > 0.5, truth.upper < 0.5, _where_defined(truth, truth)
    ends = zip(a, b, either, strict=True)
    return Interval(*(np.where(yes, x, np.where(no, y, z + zero)) for x, y, z in ends))


def staircase(function: Callable[[Floats], Floats], a: Interval) -> Interval:
    """Of a function that never falls and never rounds, such as the floor."""
    return Interval(function(a.lower), function(a.upper))


def rising(
    function: Callable[[Floats], Floats], a: Interval, least: float, most: float
) -> Interval:
    """Of a library function that never falls, whose values lie from `least` to `most`."""
    lower = function(a.lower)
    upper = lower if a.upper is a.lower else function(a.upper)
    return _past_underflow(_outward(lower, upper, FUNCTION_ERROR), least, most)


def odd_rising(function: Callable[[Floats], Floats], a: Interval) -> Interval:
    """Of tanh or erf, which keep the sign and stay within 1."""
    lower, upper = rising(function, a, -1, 1)
    return Interval(
        np.where(a.lower >= 0, np.maximum(lower, 0), lower),
        np.where(a.upper <= 0, np.minimum(upper, 0), upper),
    )


def within_domain(a: Interval, inside: Mask) -> Interval:
    return Interval(np.where(inside, a.lower, math.nan), np.where(inside, a.upper, math.nan))


def power(a: Interval, b: Interval) -> Interval:
    """Of a base that is not negative, where the power is monotone in each operand."""
    corners = _hull([np.power(x, y) for x in a for y in b])
    inside = (a.lower > 0) | ((a.lower == 0) & (b.lower > 0))
    return within_domain(_past_underflow(_outward(*corners, FUNCTION_ERROR), 0, math.inf), inside)


def wave(function: Callable[[Floats], Floats], a: Interval, crest: float) -> Interval:
    """Of the sine or the cosine, which is 1 at `crest` turns."""
    first, last = a.lower / math.tau, a.upper / math.tau
    doubt = (np.maximum(np.abs(first), np.abs(last)) + 1) * FUNCTION_ERROR

    def passes(turn: float) -> Mask:
        is_inside = np.floor(last - turn + doubt) >= first - turn - doubt
        return np.asarray(is_inside & (a.lower < a.upper))

    ends = _outward(*_hull([function(a.lower), function(a.upper)]), FUNCTION_ERROR)
    # Next to a zero other than 0, only the absolute error is trusted.
    error = np.minimum(a.magnitude, 1) * FUNCTION_ERROR
    lower, upper = _past_underflow(add(ends, Interval(-error, error)), -1, 1)
    return Interval(np.where(passes(crest + 0.5), -1.0, lower), np.where(passes(crest), 1.0, upper))


def softmax(z: Interval) -> Interval:
    """Of one row: p_i = 1 / (1 + exp(m - z_i) * the sum of exp(z_j - m) over the other j)."""
    shift = point(np.nan_to_num(z.upper.max(), posinf=0))
    centred = add(z, negate(shift))
    terms, error = rising(np.exp, centred, 0, math.inf), constant(2 * gamma(len(z.lower) + 4))
    others = _outward(_sums_of_others(terms.lower), _sums_of_others(terms.upper), error)
    odds = multiply(others, rising(np.exp, negate(centred), 0, math.inf))
    lower, upper = reciprocal(add(point(constant(1)), odds))
    return Interval(np.fmax(lower, 0), np.fmin(upper, 1))


def _sums_of_others(x: Floats) -> Floats:
    """From both sides, since the total less an entry would cancel."""
    before, after = (np.concatenate([[0], np.cumsum(each[:-1])]) for each in (x, x[::-1]))
    return np.asarray(before + after[::-1])
