"""Exact real numbers: fractions, and irrational values with enclosures that tighten on demand.

An irrational value is a fraction plus rational multiples of atoms such as `sigma(2)`. Equal atoms
cancel exactly. Any other comparison is decided by the enclosures or raises `Undecided`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from decimal import MAX_EMAX, MIN_EMIN, ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from functools import cache
from hashlib import blake2b
from math import isqrt
from types import MappingProxyType
from typing import Any

DIGITS = (30, 120, 480)
# A longer sum becomes one atom, so that values in a deep network stay small.
MAX_ATOMS = 12
MAX_POWER = 10**6
GUARD_DIGITS = 20
ZERO, ONE, HALF = Fraction(0), Fraction(1), Fraction(1, 2)

Range = tuple[Decimal, Decimal]


class Undecided(Exception):
    """The enclosures are too wide to answer, even at the highest precision."""


class _Enclosed:
    """A value that keeps the tightest enclosure that it has computed."""

    def __init__(self, description: str) -> None:
        self.key = blake2b(description.encode(), digest_size=20).hexdigest()
        self._digits = DIGITS[0]
        self._range = self._compute(self._digits)

    def _compute(self, digits: int) -> Range:
        raise NotImplementedError

    def enclosure(self, digits: int) -> Range:
        if digits > self._digits:
            low, high = self._compute(digits)
            self._digits = digits
            self._range = max(low, self._range[0]), min(high, self._range[1])
        return self._range


class _Atom(_Enclosed):
    def __init__(self, function: Callable[..., Range], *arguments: Real) -> None:
        self.function, self.arguments = function, arguments
        super().__init__(f"{function.__name__}{[_key(each) for each in arguments]}")

    def _compute(self, digits: int) -> Range:
        return self.function(digits, *(enclosure(each, digits) for each in self.arguments))


class Irrational(_Enclosed):
    """A value that is not known to be rational. Use `sign` to test for equality."""

    def __init__(self, constant: Fraction, parts: Mapping[str, tuple[Fraction, _Atom]]) -> None:
        self.constant, self.parts = constant, parts
        terms = [(key, _key(factor)) for key, (factor, _) in sorted(parts.items())]
        super().__init__(f"{_key(constant)}{terms}")

    def _compute(self, digits: int) -> Range:
        down, up = _contexts(digits)
        low, high = enclosure(self.constant, digits)
        for factor, atom in self.parts.values():
            least, most = _product(digits, enclosure(factor, digits), atom.enclosure(digits))
            low, high = down.add(low, least), up.add(high, most)
        return low, high

    def __add__(self, other: Real | int) -> Real:
        if not isinstance(other, Irrational):
            return Irrational(self.constant + other, self.parts) if other else self
        parts = dict(self.parts)
        for key, (factor, atom) in other.parts.items():
            total = factor + parts.pop(key, (ZERO,))[0]
            if total:
                parts[key] = total, atom
        constant = self.constant + other.constant
        if len(parts) > MAX_ATOMS:
            return _atom(_same, Irrational(constant, parts))
        return Irrational(constant, parts) if parts else constant

    def __mul__(self, other: Real | int) -> Real:
        if isinstance(other, Irrational):
            return _atom(_product, *sorted((self, other), key=_key))
        parts = {key: (factor * other, atom) for key, (factor, atom) in self.parts.items()}
        return Irrational(self.constant * other, parts) if other else ZERO

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Real:
        return self * -1

    def __sub__(self, other: Real | int) -> Real:
        return self + -other

    def __rsub__(self, other: Real | int) -> Real:
        return -self + other

    def __truediv__(self, other: Real | int) -> Real:
        if isinstance(other, Irrational) and other.key == self.key and sign(other):
            return ONE
        return self * (ONE / other)

    def __rtruediv__(self, other: Real | int) -> Real:
        sign(self)  # Leaves an enclosure that excludes zero.
        return _atom(_reciprocal, self) * other

    def __float__(self) -> float:
        return float(self._range[0]) / 2 + float(self._range[1]) / 2

    def __repr__(self) -> str:
        return f"~{float(self)}"


Real = Fraction | Irrational


def enclosure(x: Real, digits: int = DIGITS[0]) -> Range:
    """Two numbers that `x` lies between."""
    if isinstance(x, Irrational):
        return x.enclosure(digits)
    down, up = _contexts(digits)
    return down.divide(x.numerator, x.denominator), up.divide(x.numerator, x.denominator)


def between(low: Fraction, high: Fraction) -> Real:
    """Some number in a range. What is computed from it is enclosed over the whole range."""
    return low if low == high else _atom(_hull, low, high)


def sign(x: Real) -> int:
    if not isinstance(x, Irrational):
        return (x.numerator > 0) - (x.numerator < 0)
    for digits in DIGITS:
        low, high = x.enclosure(digits)
        if low > 0 or high < 0:
            return 1 if low > 0 else -1
    raise Undecided("two irrational values are too close to tell apart")


def is_zero(x: Real) -> bool:
    """Whether `x` is plainly zero. False says nothing."""
    return not isinstance(x, Irrational) and not x


def larger(a: Real, b: Real) -> Real:
    try:
        return a if sign(a - b) >= 0 else b
    except Undecided:
        return _atom(_larger, a, b)


def smaller(a: Real, b: Real) -> Real:
    return -larger(-a, -b)


def absolute(x: Real) -> Real:
    return larger(x, -x)


def exp(x: Real) -> Real:
    return ONE if is_zero(x) else _atom(_exp, x)


def sigma(x: Real) -> Real:
    if is_zero(x):
        return HALF
    # The small side of the curve keeps its digits, and sigma(x) + sigma(-x) is exactly 1.
    return ONE - _atom(_sigma, -x) if enclosure(x)[0] > 0 else _atom(_sigma, x)


def tanh(x: Real) -> Real:
    return 2 * sigma(2 * x) - 1


def sqrt(x: Real) -> Real:
    """`x` must not be negative."""
    if not isinstance(x, Irrational):
        root = Fraction(isqrt(x.numerator), isqrt(x.denominator))
        if root * root == x:
            return root
    return _atom(_sqrt, x)


def log(x: Real) -> Real:
    """`x` must be positive."""
    sign(x)  # Leaves an enclosure that excludes zero.
    return ZERO if is_zero(x - 1) else _atom(_log, x)


def erf(x: Real) -> Real:
    return _odd(_erf, x)


def sin(x: Real) -> Real:
    return _odd(_sin, x)


def cos(x: Real) -> Real:
    return ONE if is_zero(x) else _atom(_cos, -x if enclosure(x)[1] < 0 else x)


def _odd(function: Callable[..., Range], x: Real) -> Real:
    """f(x) + f(-x) is exactly 0."""
    if is_zero(x):
        return ZERO
    return -_atom(function, -x) if enclosure(x)[1] < 0 else _atom(function, x)


FUNCTIONS: Mapping[str, Callable[[Real], Real]] = MappingProxyType(
    {each.__name__: each for each in (sigma, tanh, exp, sqrt, log, erf, sin, cos)}
    | {"abs": absolute}
)


def _key(x: Real) -> str:
    return x.key if isinstance(x, Irrational) else f"{x.numerator:x}/{x.denominator:x}"


def _atom(function: Callable[..., Range], *arguments: Real) -> Irrational:
    atom = _Atom(function, *arguments)
    return Irrational(ZERO, {atom.key: (ONE, atom)})


@cache
def _contexts(digits: int) -> tuple[Context, Context]:
    down, up = (Context(digits, each, MIN_EMIN, MAX_EMAX) for each in (ROUND_FLOOR, ROUND_CEILING))
    return down, up


def _same(_: int, x: Range) -> Range:
    return x


def _hull(_: int, a: Range, b: Range) -> Range:
    return a[0], b[1]


def _larger(_: int, a: Range, b: Range) -> Range:
    return max(a[0], b[0]), max(a[1], b[1])


def _product(digits: int, a: Range, b: Range) -> Range:
    down, up = _contexts(digits)
    corners = [(x, y) for x in a for y in b]
    return min(down.multiply(*c) for c in corners), max(up.multiply(*c) for c in corners)


def _reciprocal(digits: int, x: Range) -> Range:
    down, up = _contexts(digits)
    return down.divide(1, x[1]), up.divide(1, x[0])


# `decimal` rounds exp, ln and sqrt to the nearest whatever the context says, so we step outward.
def _exp(digits: int, x: Range) -> Range:
    if x[1] > MAX_POWER:
        raise Undecided("an exponential is too large to compute")
    down, up = _contexts(digits)
    low = down.next_minus(down.exp(x[0])) if x[0] > -MAX_POWER else Decimal(0)
    return low, up.next_plus(up.exp(max(x[1], Decimal(-MAX_POWER))))


def _sigma(digits: int, x: Range) -> Range:
    down, up = _contexts(digits)
    low, high = _exp(digits, x)
    return down.divide(low, up.add(1, low)), up.divide(high, down.add(1, high))


def _sqrt(digits: int, x: Range) -> Range:
    down, up = _contexts(digits)
    low = down.next_minus(down.sqrt(x[0])) if x[0] > 0 else Decimal(0)
    return low, up.next_plus(up.sqrt(x[1]))


def _log(digits: int, x: Range) -> Range:
    down, up = _contexts(digits)
    return down.next_minus(down.ln(x[0])), up.next_plus(up.ln(x[1]))


def _erf(digits: int, x: Range) -> Range:
    return _near("erf", digits, x[0])[0], _near("erf", digits, x[1])[1]


def _sin(digits: int, x: Range) -> Range:
    return _wave("sin", digits, x)


def _cos(digits: int, x: Range) -> Range:
    return _wave("cos", digits, x)


def _wave(name: str, digits: int, x: Range) -> Range:
    """The slope is at most 1, which also covers the rounding of the argument to binary."""
    down, up = _contexts(digits)
    width = up.add(up.subtract(x[1], x[0]), up.scaleb(x[0].copy_abs(), -digits))
    if width > 2:
        return Decimal(-1), Decimal(1)
    low, high = _near(name, digits, x[0])
    return max(down.subtract(low, width), Decimal(-1)), min(up.add(high, width), Decimal(1))


def _near(name: str, digits: int, x: Decimal) -> Range:
    """mpmath's value, widened by far more than its error: it works with guard digits."""
    down, up = _contexts(digits)
    context = _mpmath(digits + GUARD_DIGITS)
    value = Decimal(str(getattr(context, name)(context.mpf(str(x)))))
    error = up.scaleb(value.copy_abs(), -digits)
    return down.subtract(value, error), up.add(value, error)


@cache
def _mpmath(digits: int) -> Any:
    from mpmath import MPContext  # It loads slowly, and few certifiers need it.

    context = MPContext()
    context.dps = digits
    return context
