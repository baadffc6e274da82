"""The operations that element-wise functions are made of: in floats, intervals and fractions.

A truth is the number 1 or 0.
"""

import math
import operator
from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.numerics import intervals as iv
from flowcert_engine.numerics.intervals import Interval
from flowcert_engine.numerics.rationals import Fractions, to_fractions


class Elementary(NamedTuple):
    """`exact` is None where fractions do not give fractions."""

    floats: Callable[..., Any]
    interval: Callable[..., Interval]
    exact: Callable[..., Any] | None = None


def sigmoid(x: Floats) -> Floats:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x >= 0, 1.0, small) / (1 + small))


def _softplus(x: Floats) -> Floats:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def _erf(x: Floats) -> Floats:
    from scipy.special import erf  # It loads slowly.

    return np.asarray(erf(x))


def _select(truth: Any, a: Any, b: Any) -> Any:
    return np.where(truth > 0.5, a, b)


def _rational(function: Callable[..., Any], interval: Callable[..., Interval]) -> Elementary:
    return Elementary(function, interval, function)


def _comparison(test: Callable[..., Any], interval: Callable[..., Interval]) -> Elementary:
    return Elementary(
        lambda a, b: test(a, b) * 1.0, interval, lambda a, b: to_fractions(test(a, b) * 1)
    )


def _staircase(floats: Callable[[Floats], Floats], exact: Callable[[Any], int]) -> Elementary:
    def each(x: Fractions) -> Fractions:
        return to_fractions(np.frompyfunc(exact, 1, 1)(x))

    return Elementary(floats, partial(iv.staircase, floats), each)


def _positive(function: Callable[[Floats], Floats], most: float) -> Elementary:
    return Elementary(function, partial(iv.rising, function, least=0, most=most))


def _sqrt(a: Interval) -> Interval:
    return iv.within_domain(iv.rising(np.sqrt, a, 0, math.inf), a.lower >= 0)


def _log(a: Interval) -> Interval:
    lower, upper = iv.rising(np.log, a, -math.inf, math.inf)
    signed = Interval(np.where(a.lower >= 1, np.maximum(lower, 0), lower), upper)
    return iv.within_domain(signed, a.lower > 0)


def _asin(a: Interval) -> Interval:
    return iv.within_domain(iv.rising(np.arcsin, a, -2, 2), a.magnitude <= 1)


def _signed(function: Callable[[Floats], Floats]) -> Elementary:
    return Elementary(function, partial(iv.rising, function, least=-math.inf, most=math.inf))


ELEMENTARY: Mapping[str, Elementary] = MappingProxyType(
    {
        "negate": _rational(operator.neg, iv.negate),
        "add": _rational(operator.add, iv.add),
        "multiply": _rational(operator.mul, iv.multiply),
        "square": _rational(lambda a: a * a, iv.square),
        "reciprocal": _rational(lambda a: 1 / a, iv.reciprocal),
        "abs": _rational(np.abs, iv.absolute),
        "max": _rational(np.maximum, iv.maximum),
        "min": _rational(np.minimum, iv.minimum),
        "<": _comparison(np.less, iv.less),
        "<=": _comparison(np.less_equal, iv.at_most),
        "==": _comparison(np.equal, iv.equal),
        "select": _rational(_select, iv.select),
        # The derivative of a `select`, which has none where the truth may change.
        "jump": _rational(_select, partial(iv.select, either=iv.ANYTHING)),
        "floor": _staircase(np.floor, math.floor),
        "round": _staircase(np.rint, round),  # Both send a half to the even neighbour.
        "exp": _positive(np.exp, math.inf),
        "sigma": _positive(sigmoid, 1),
        "softplus": _positive(_softplus, math.inf),
        "tanh": Elementary(np.tanh, partial(iv.odd_rising, np.tanh)),
        "erf": Elementary(_erf, partial(iv.odd_rising, _erf)),
        "sqrt": Elementary(np.sqrt, _sqrt),
        "log": Elementary(np.log, _log),
        "power": Elementary(np.power, iv.power),  # To a constant exponent.
        "asin": Elementary(np.arcsin, _asin),
        "atan": _signed(np.arctan),
        "asinh": _signed(np.arcsinh),
        "sin": Elementary(np.sin, partial(iv.wave, np.sin, crest=0.25)),
        "cos": Elementary(np.cos, partial(iv.wave, np.cos, crest=0)),
    }
)
# These have a pole or an edge.
PARTIAL = frozenset({"reciprocal", "sqrt", "log", "power", "asin"})
