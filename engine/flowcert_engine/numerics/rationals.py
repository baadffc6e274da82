"""Between exact fractions and floats."""

import math
import sys
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flowcert_engine.arrays import Floats

# An array of `Fraction` objects.
Fractions = NDArray[Any]


def round_down(value: Fraction) -> float:
    """The largest float that is at most the value."""
    numerator, denominator = value.as_integer_ratio()
    try:
        nearest = numerator / denominator
    except OverflowError:
        return sys.float_info.max if numerator > 0 else -math.inf
    top, bottom = nearest.as_integer_ratio()
    too_large = top * denominator > numerator * bottom
    return math.nextafter(nearest, -math.inf) if too_large else nearest


def round_up(value: Fraction) -> float:
    """The smallest float that is at least the value."""
    return 0.0 - round_down(-value)


def floats_below(values: Iterable[Fraction]) -> Floats:
    return np.array([round_down(value) for value in values], dtype=np.float64)


def floats_above(values: Iterable[Fraction]) -> Floats:
    return np.array([round_up(value) for value in values], dtype=np.float64)


def to_fractions(values: ArrayLike) -> Fractions:
    """The same numbers, exactly, in an array of the same shape."""
    array = np.asarray(values)
    exact = np.empty(array.size, dtype=object)
    exact[:] = [Fraction(value) for value in array.ravel().tolist()]
    return exact.reshape(array.shape)
