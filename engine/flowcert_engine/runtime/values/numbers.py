"""Numbers with an error radius, and conditions on them.

An array has one entry a row, or no axis at all where every row has the same value.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.compiler.ir import COMPARISONS
from flowcert_engine.numerics import radii
from flowcert_engine.numerics.elementary import ELEMENTARY
from flowcert_engine.numerics.intervals import FUNCTION_ERROR
from flowcert_engine.numerics.rounding import SAFETY, UNDERFLOW, UNIT, constant, is_dyadic, margin
from flowcert_language.soundness.role_types import Move


@dataclass(slots=True, eq=False)
class Number:
    """The exact value is within `radius` of `value`. With no radius it is `value`."""

    value: Floats
    radius: Floats | None = None

    def take(self, rows: Indices) -> "Number":
        if not self.value.ndim:
            return self
        return Number(self.value[rows], None if self.radius is None else self.radius[rows])

    def spread(self, count: int) -> "Number":
        """With an entry for each row."""
        if self.value.ndim:
            return self
        radius = None if self.radius is None else np.full(count, self.radius)
        return Number(np.full(count, self.value), radius)

    def lower(self) -> Floats:
        return self.value if self.radius is None else self.value - margin(self.value, self.radius)

    def upper(self) -> Floats:
        return self.value if self.radius is None else self.value + margin(self.value, self.radius)

    def moved(self, move: Move) -> "Number":
        """An exact number that lies that way of the exact value, if there is such a way."""
        if self.radius is None:
            return self
        if move is Move.UP:
            return Number(self.upper())
        if move is Move.DOWN:
            return Number(self.lower())
        if move is Move.OUTWARD:
            return Number(np.where(self.value < 0, self.lower(), self.upper()))
        return Number(self.value) if move is Move.ANY else self

    def error(self) -> Floats:
        return np.zeros(self.value.shape) if self.radius is None else self.radius

    def is_zero(self) -> Mask:
        zero: Mask = (self.value == 0) & (self.error() == 0)
        return zero

    def is_dyadic(self) -> Mask:
        dyadic: Mask = is_dyadic(self.value) & (self.error() == 0)
        return dyadic


ZERO, ONE = Number(constant(0.0)), Number(constant(1.0))


@dataclass(slots=True, eq=False)
class Truth:
    """A condition `surely` holds, or `maybe` does. Where it is decided, both are one array."""

    surely: Mask
    maybe: Mask

    @property
    def masks(self) -> tuple[Mask, Mask]:
        return self.surely, self.maybe

    def take(self, rows: Indices) -> "Truth":
        if not self.surely.ndim:
            return self
        surely = self.surely[rows]
        return Truth(surely, surely if self.maybe is self.surely else self.maybe[rows])

    def negated(self) -> "Truth":
        surely = ~self.maybe
        return Truth(surely, surely if self.maybe is self.surely else ~self.surely)

    def combined(self, other: "Truth", connective: Callable[[Mask, Mask], Mask]) -> "Truth":
        surely = connective(self.surely, other.surely)
        if self.maybe is self.surely and other.maybe is other.surely:
            return Truth(surely, surely)
        return Truth(surely, connective(self.maybe, other.maybe))

    def as_number(self) -> Number:
        """One or zero, so that conditions can be compared."""
        return Number(self.surely.astype(float), (self.maybe & ~self.surely).astype(float))


def everywhere(mask: Mask) -> bool:
    """Like `mask.all()`, in a fraction of the time on a small array."""
    return 0 not in mask.tobytes()


def anywhere(mask: Mask) -> bool:
    return 1 in mask.tobytes()


def all_finite(values: Floats) -> bool:
    return 0 not in np.isfinite(values).tobytes()


def decided(mask: Mask) -> Truth:
    return Truth(mask, mask)


def exactly(value: Fraction | int) -> Number:
    try:
        closest = float(value)
    except OverflowError:
        return Number(np.asarray(math.nan), np.asarray(math.nan))
    radius = None if closest == value else np.asarray(abs(closest) * UNIT + UNDERFLOW)
    return Number(np.asarray(closest), radius)


def between(lower: Floats, upper: Floats) -> Number:
    middle = lower / 2 + upper / 2
    return Number(middle, np.maximum(upper - middle, middle - lower))


def negate(a: Number) -> Number:
    return Number(-a.value, a.radius)


def add(a: Number, b: Number) -> Number:
    return _sum(a.value + b.value, a, b)


def subtract(a: Number, b: Number) -> Number:
    return _sum(a.value - b.value, a, b)


def _sum(value: Floats, a: Number, b: Number) -> Number:
    radius = np.abs(value) * UNIT
    if a.radius is not None:
        radius = radius + a.radius
    return Number(value, radius if b.radius is None else radius + b.radius)


def multiply(a: Number, b: Number) -> Number:
    value = a.value * b.value
    radius = np.abs(value) * UNIT + UNDERFLOW
    if np.count_nonzero(value) < value.size:
        radius = np.where(a.is_zero() | b.is_zero(), np.abs(value), radius)
    return Number(value, radii.of_product(radius, a.value, a.radius, b.value, b.radius))


def divide(a: Number, b: Number) -> Number:
    """Not finite where the divisor may be zero."""
    value = a.value / b.value
    rounding = (np.abs(value) + UNDERFLOW) * UNIT + UNDERFLOW
    return Number(value, radii.of_quotient(rounding, value, a.radius, b.value, b.radius))


def unrounded(result: Number, a: Number, b: Number) -> Number:
    """The sum, product or quotient of a and b, without a radius where it is plainly exact."""
    return Number(
        result.value,
        np.where(a.is_dyadic() & b.is_dyadic() & is_dyadic(result.value), 0.0, result.error()),
    )


def maximum(a: Number, b: Number) -> Number:
    """The radius of a clear loser does not count, so that max(x, 0) can be exactly 0."""
    value = np.maximum(a.value, b.value)
    if a.radius is None and b.radius is None:
        return Number(value)
    return Number(value, np.maximum(reach_past(a, value), reach_past(b, value)))


def reach_past(a: Number, top: Floats) -> Floats:
    """How far the exact a can be above `top`, which is at least its value."""
    return np.maximum(a.error() * SAFETY - np.where(a.value == top, 0, top - a.value) / 2, 0)


def minimum(a: Number, b: Number) -> Number:
    if a.radius is None and b.radius is None:
        return Number(np.minimum(a.value, b.value))
    return negate(maximum(negate(a), negate(b)))


def join(a: Number, b: Number) -> Number:
    """A number that encloses both."""
    return Number(
        a.value + 0 * b.value, np.maximum(a.error(), np.abs(a.value - b.value) + b.error())
    )


def compare(symbol: str, a: Number, b: Number) -> Truth:
    holds = COMPARISONS[symbol](a.value, b.value)
    if a.radius is None and b.radius is None:
        return decided(holds)
    radius = (a.error() + b.error()) * SAFETY
    if everywhere(clear := np.abs(a.value - b.value) > radius):
        return decided(holds)
    clear = clear | (radius == 0)
    return decided(holds) if everywhere(clear) else Truth(holds & clear, holds | ~clear)


def function(name: str, a: Number) -> Number:
    """One of the language's functions. It is not finite where `log` may have no value."""
    return _wave(name, a) if name in ("sin", "cos") else _increasing(name, a)


def _wave(name: str, a: Number) -> Number:
    """The slope is at most 1. Next to a zero other than 0, only the absolute error is trusted."""
    value = nearest(name, a.value)
    size = np.abs(value) + np.minimum(np.abs(a.value), 1)
    return Number(value, a.error() + size * FUNCTION_ERROR + UNDERFLOW)


def _increasing(name: str, a: Number) -> Number:
    """From its values at both ends."""
    if a.radius is None:
        value = nearest(name, a.value)
        return Number(value, np.abs(value) * FUNCTION_ERROR + UNDERFLOW)
    low, high = nearest(name, a.lower()), nearest(name, a.upper())
    error = (np.abs(low) + np.abs(high)) * FUNCTION_ERROR + UNDERFLOW
    return Number((low + high) / 2, np.abs(high - low) / 2 + error)


def nearest(name: str, x: Floats) -> Floats:
    """One of the language's functions in plain floats."""
    return np.asarray(ELEMENTARY[name].floats(np.maximum(x, 0) if name == "sqrt" else x))
