"""The functions that stand for `f` in an `Elementwise` rule, whose extremes are exact.

A rule is proved for every function. To run or to refute one, the interpreter takes an `f` of the
form a + b x + c x^2 + d |x|, which can rise or fall, be convex or concave or neither, and bend.
"""

from collections.abc import Sequence
from functools import reduce

from flowcert_language.interpreter.reals import ZERO, Real, absolute, larger, sign, smaller

# The metadata of `curr` that holds a, b, c and d.
CURVE = "f(x)"
CURVE_TERMS = ("", "x", "x * x", "abs(x)")


def value_at(curve: Sequence[Real], x: Real) -> Real:
    a, b, c, d = curve
    return a + b * x + c * x * x + d * absolute(x)


def extreme(name: str, curve: Sequence[Real], k: Real, start: Real, end: Real) -> Real:
    """`lowest` or `highest`: of f(x) - k x between two ends, in either order.

    It is at an end, at the kink, or at the vertex of one of the two parabolas.
    """
    _, b, c, d = curve
    lower, upper = smaller(start, end), larger(start, end)
    vertices = [(k - b + side) / (2 * c) for side in (d, -d)] if sign(c) else []
    points = (smaller(larger(x, lower), upper) for x in (lower, upper, ZERO, *vertices))
    values = (value_at(curve, x) - k * x for x in points)
    return reduce(smaller if name == "lowest" else larger, values)
