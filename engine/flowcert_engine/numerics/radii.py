"""How far a result moves when its operands move within their radii. None is no radius.

The rounding of the operation itself, and of these bounds, is left to the caller.
"""

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.numerics.rounding import SAFETY, UNDERFLOW


def of_product(
    rounding: Floats, a: Floats, a_radius: Floats | None, b: Floats, b_radius: Floats | None
) -> Floats:
    """`rounding` plus |(a + s)(b + t) - a b|, which is at most |s| |b| + |t| (|a| + |s|)."""
    if a_radius is not None:
        rounding = rounding + a_radius * np.abs(b)
    if b_radius is not None:
        rounding = rounding + b_radius * (np.abs(a) if a_radius is None else np.abs(a) + a_radius)
    return rounding


def of_quotient(
    rounding: Floats, quotient: Floats, a_radius: Floats | None, b: Floats, b_radius: Floats | None
) -> Floats:
    """`rounding` plus |a/b - (a + s)/(b + t)|, which is at most (|s| + |a/b| |t|) / (|b| - |t|).

    It is not finite where the divisor may be zero.
    """
    if b_radius is None:
        return rounding if a_radius is None else rounding + a_radius / np.abs(b)
    moved = (np.abs(quotient) + UNDERFLOW) * b_radius + UNDERFLOW
    least = np.maximum(np.abs(b) - b_radius * SAFETY, 0.0)
    return rounding + (moved if a_radius is None else moved + a_radius) / least
