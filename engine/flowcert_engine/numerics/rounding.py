"""Bounds on the error of float64 arithmetic that rounds to nearest.

They hold for any order of summation and with fused multiply-adds, so for any BLAS that forms each
entry of a product as a sum of products (Higham, Accuracy and Stability, section 3.1).
"""

import numpy as np

from flowcert_engine.arrays import Floats, Mask


def constant(value: float) -> Floats:
    """As an array with no axis, which numpy takes much faster than a float."""
    return np.broadcast_to(value, ())


UNIT = constant(2.0**-53)
# The most that one operation can lose to underflow, with room, and a bound for any number of them.
# Both keep clear of subnormal numbers, which are slow.
UNDERFLOW = constant(2.0**-1022)
TINY = 2.0**-900
# Rounding outward moves a number at least this far, so a width such as u - l dwarfs what underflow
# takes from a product that is divided by it. What that makes of zero is still negligible.
LEAST_MARGIN = 2.0**-800
NEGLIGIBLE = 2.0**-700
# Error bounds are rounded too. This factor covers up to 2^40 operations on them.
SAFETY = constant(1 + 2.0**-10)
HALF = constant(0.5)
_SAFE_UNIT = float(UNIT * SAFETY)
_TWO_UNITS, _LEAST_MARGIN = constant(2.0**-52), constant(LEAST_MARGIN)


def gamma(n: int) -> float:
    """At least n u / (1 - n u): the relative error of n operations, or a dot product of length n.

    It has room for the rounding of the error bound itself, if that takes under 2^40 operations.
    """
    return n * _SAFE_UNIT


def up(x: Floats) -> Floats:
    """An upper bound on the exact result of the one operation that gave x."""
    return np.nextafter(x, np.inf)


def down(x: Floats) -> Floats:
    return np.nextafter(x, -np.inf)


def inflate(x: Floats, n: int) -> Floats:
    """An upper bound on the exact value of n sums and products of non-negative numbers."""
    return x * (1 + gamma(n + 4)) + TINY


def sum_residual(a: Floats, b: Floats, total: Floats) -> Floats:
    """Exactly a + b - total, where total is the computed a + b (Knuth's two-sum)."""
    part = total - a
    return (a - (total - part)) + (b - part)


def add_up(a: Floats, b: Floats) -> Floats:
    """The least float that is at least a + b, so an exact sum is not moved."""
    with np.errstate(invalid="ignore", over="ignore"):
        total = a + b
        return np.where(sum_residual(a, b, total) <= 0, total, up(total))


def add_down(a: Floats, b: Floats) -> Floats:
    return -add_up(-a, -b)


def linear_range(weights: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Bounds [..., out] on weights[out, in] @ x over the boxes lower[..., in] <= x <= upper."""
    positive, negative = np.maximum(weights, 0).T, np.minimum(weights, 0).T
    magnitude = np.maximum(np.abs(lower), np.abs(upper))
    error = gamma(weights.shape[1] + 3) * (magnitude @ np.abs(weights).T) + TINY
    return lower @ positive + upper @ negative - error, upper @ positive + lower @ negative + error


def margin(x: Floats, radius: Floats) -> Floats:
    """An m for which the computed x - m and x + m enclose x +- radius; zero where the radius is."""
    room: Floats = (np.abs(x) * _TWO_UNITS + _LEAST_MARGIN) * np.sign(radius)
    return (radius + room) * SAFETY


# Sums of this many products of dyadic numbers fit in 53 bits, with a bit to spare for halving.
DYADIC_TERMS = 2**10


def is_dyadic(x: Floats) -> Mask:
    """Multiples of 2^-12 below 2^8, such as a textbook's. Arithmetic on them does not round."""
    scaled = x * 2.0**12
    short: Mask = (scaled == np.rint(scaled)) & (np.abs(x) < 2.0**8)
    return short
