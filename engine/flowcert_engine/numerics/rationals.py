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


def solve_equations(
    equations: list[tuple[dict[int, Fraction], Fraction]], guess: dict[int, Fraction]
) -> dict[int, Fraction]:
    """Gaussian elimination. Unknowns that the equations leave free keep their guess."""
    pivots: list[tuple[int, dict[int, Fraction], Fraction]] = []
    for row, total in equations:
        for pivot, other, other_total in pivots:
            if factor := row.get(pivot, 0) / other[pivot]:
                total -= factor * other_total
                for unknown, entry in other.items():
                    row[unknown] = row.get(unknown, 0) - factor * entry
        if kept := {unknown: entry for unknown, entry in row.items() if entry}:
            pivots.append((max((abs(a * guess[u]), u) for u, a in kept.items())[1], kept, total))
    values = dict(guess)
    for pivot, row, total in reversed(pivots):
        rest = sum(entry * values[unknown] for unknown, entry in row.items() if unknown != pivot)
        values[pivot] = (total - rest) / row[pivot]
    return values
