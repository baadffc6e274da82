"""The mean value theorem, which ties the change of a neuron to that of its operand.

If f is continuous and its slopes between z and z' lie in [m, M], then

    f(z') - f(z) = s (z' - z)    for some s in [m, M].

A derivative along a line obeys the same equation. Only the ranges of z and of its change are
needed, and the certifier gives those.
"""

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.graph import Elementwise
from flowcert_engine.network.path import pieces_of
from flowcert_engine.numerics import intervals
from flowcert_engine.numerics.intervals import Interval


class NoBound(Exception):
    """A range or a slope is not finite."""


def finite(ends: Interval) -> Interval:
    if not np.isfinite(ends).all():
        raise NoBound
    return ends


def slopes_of(layer: Elementwise, operands: list[Interval], position: int = 0) -> Interval:
    """In one operand. They are not finite over a jump, a pole or a gap in the domain."""
    if not (pieces := pieces_of(layer)):
        found = layer.function.derivative(position).enclose(*operands)
        # The formula of a slope may have values where the function has none, as 1 / x has.
        undefined = np.isnan(layer.function.enclose(*operands).magnitude)
        return Interval(*(np.where(undefined, np.nan, end) + np.zeros(layer.size) for end in found))
    lower, upper = operands[0]
    ends = np.array([-np.inf, *(each.end for each in pieces)])[:, None]
    # A piece counts if the range enters it. A range of one point counts the piece that holds it.
    met = (upper > ends[:-1]) & ((lower < ends[1:]) | (upper <= ends[1:]))
    slopes = np.array([np.broadcast_to(each.slope, layer.size) for each in pieces])
    return Interval(np.where(met, slopes, np.inf).min(0), np.where(met, slopes, -np.inf).max(0))


@np.errstate(all="ignore")
def linear_part(slopes: Interval, change: Interval) -> tuple[Floats, Interval]:
    """A slope k, and a range for (s - k) times the change.

    k is the middle slope for a change that is centred on zero, and the least for one of one sign.
    """
    rise, fall = np.maximum(change.upper, 0), np.maximum(-change.lower, 0)
    share = np.nan_to_num(np.minimum(rise, fall) / (rise + fall))
    k = slopes.lower + share * (slopes.upper - slopes.lower)
    return k, intervals.multiply(intervals.add(slopes, intervals.point(-k)), change)
