"""The minimum of g(x) = f(x) - k x from a table of where f is convex, made once for a function.

The slope k does not change curvature. On a convex segment g lies above its tangent at any point t,
and that bound is tight where f'(t) = k, which the table finds. On any other segment g is at least
the lower of its two ends, less a slack: M w^2 / 8 over a width w where f'' <= M, and at most f's
whole variation there. The slack is next to nothing, since such a segment is concave, or is a sliver
around an inflection or a kink.
"""

import math
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.functions.bisection import cut
from flowcert_engine.network.functions.formula import Formula, together
from flowcert_engine.network.functions.queries import Extreme, Queries, best_of, tilted
from flowcert_engine.numerics import intervals
from flowcert_engine.numerics.intervals import Interval, point
from flowcert_engine.numerics.rounding import SAFETY, TINY, UNDERFLOW, gamma

CONCAVE, CONVEX, SLIVER = range(3)
# A second derivative up to this counts as concave, which takes in the tails that underflow.
FLAT = 2.0**-50
# The cells nearest zero that have no label yet are cut again, until their slack is this small.
SLACK, REFINED, PARTS, ROUNDS = 2.0**-44, 128, 16, 10
# With more segments than this among the queries, bisection is quicker.
MOST_SEGMENTS = 24


class _Cells(NamedTuple):
    start: Floats
    end: Floats
    least: Floats
    most: Floats
    bend: Floats
    label: Indices


class Curvature:
    """`jet` is f and its two derivatives. Segment s runs from `knots[firsts[s]]` to the next."""

    def __init__(self, jet: Formula) -> None:
        self._f, self._slope, self._bend = jet.args
        self._tangent = together(self._f, self._slope)
        cells = _refined(jet)
        self._knots = np.append(cells.start, cells.end[-1])
        firsts = np.flatnonzero(np.diff(cells.label, prepend=-1))
        self._firsts, self._labels = np.append(firsts, len(cells.start)), cells.label[firsts]
        self._ends = self._knots[self._firsts]
        self._values = _spread(self._f.enclose(point(self._ends)), self._ends)
        self._slopes = self._slope(self._knots)
        self._bends = np.maximum.reduceat(np.maximum(cells.bend, 0), firsts)
        most, least = (
            np.maximum.reduceat(cells.most, firsts),
            np.minimum.reduceat(cells.least, firsts),
        )
        self._variations = (most - least) * SAFETY

    def minimise(self, queries: Queries) -> Extreme | None:
        k, lower, upper, _ = queries
        first = max(int(np.searchsorted(self._ends, lower.min(), "right")) - 1, 0)
        last = min(int(np.searchsorted(self._ends, upper.max())), len(self._labels))
        if not 0 < last - first <= MOST_SEGMENTS:
            return None
        x = np.clip(self._ends[first : last + 1, None], lower, upper)
        g = tilted(self._at(x, queries, first), k, x, x)
        found, widths = best_of(g, x), x[1:] - x[:-1]
        bounds = self._under_ends(g.lower, widths, slice(first, last))
        for place in np.flatnonzero(self._labels[first:last] == CONVEX).tolist():
            bounds[place], inner = self._under_tangent(first + place, k, x[place], x[place + 1])
            found.improve(np.arange(len(k)), inner)
        bound = np.where(widths > 0, bounds, math.inf).min(axis=0)
        return found._replace(lower=np.where((x[0] == lower) & (x[-1] == upper), bound, math.nan))

    def _at(self, x: Floats, queries: Queries, first: int) -> Interval:
        """f at points that are each an end of their range or of a segment."""
        both = np.stack([queries.lower, queries.upper])
        own = _spread(self._f.enclose(point(both)), both)
        on_lower, on_upper = x == queries.lower, x == queries.upper
        return Interval(
            *(
                np.where(on_lower, at[0], np.where(on_upper, at[1], table[first:][: len(x), None]))
                for at, table in zip(own, self._values, strict=True)
            )
        )

    def _under_ends(self, g: Floats, widths: Floats, segments: slice) -> Floats:
        """NaN on a segment where f may be undefined."""
        variations = self._variations[segments, None]
        sag = (self._bends[segments, None] * widths + UNDERFLOW) * widths / 8 * SAFETY
        slack, end = np.minimum(np.fmin(sag, math.inf), variations), np.minimum(g[:-1], g[1:])
        return np.asarray(end - slack - (gamma(4) * (np.abs(end) + slack) + TINY))

    def _under_tangent(
        self, segment: int, k: Floats, a: Floats, b: Floats
    ) -> tuple[Floats, Extreme]:
        span = slice(self._firsts[segment], self._firsts[segment + 1] + 1)
        t = np.clip(np.interp(k, self._slopes[span], self._knots[span]), a, b)
        newton = t - (self._slope(t) - k) / self._bend(t)
        t = np.fmax(a, np.fmin(b, np.where(np.isfinite(newton), newton, t)))
        values, slopes = self._tangent.enclose(point(t))
        g = tilted(values, k, t, t)
        steps = intervals.add(Interval(a, b), point(-t))
        rise = intervals.multiply(intervals.add(slopes, point(-k)), steps)
        return intervals.add(g, rise).lower, Extreme(np.full(len(t), math.nan), g.upper, t)


def _spread(values: Interval, x: Floats) -> Interval:
    """A derivative that is constant comes back as one number."""
    return Interval(np.broadcast_to(values.lower, x.shape), np.broadcast_to(values.upper, x.shape))


def _refined(jet: Formula) -> _Cells:
    """Cells in order, which cover the inputs up to about half a million in size."""
    knots = np.sinh(np.arange(-1792, 1793) / 128)
    start, end, kept = knots[:-1], knots[1:], []
    for left in reversed(range(ROUNDS)):
        cells = _labelled(jet, start, end)
        slack = np.fmin(cells.most - cells.least, np.abs(cells.bend) * (end - start) ** 2)
        # A cell with no value at either end is no sliver, but lies outside the domain.
        outside = np.isnan(jet.args[0](start)) & np.isnan(jet.args[0](end))
        again = np.flatnonzero((cells.label == SLIVER) & ~(slack <= SLACK) & ~outside)
        again = again[np.argsort(np.abs(start[again]))[: REFINED if left else 0]]
        kept.append([np.delete(column, again) for column in cells])
        if not len(again):
            break
        x = cut(start[again], end[again], PARTS)
        start, end = x[:-1][x[:-1] < x[1:]], x[1:][x[:-1] < x[1:]]
    columns = [np.concatenate(column) for column in zip(*kept, strict=True)]
    return _Cells(*(column[np.argsort(columns[0])] for column in columns))


def _labelled(jet: Formula, start: Floats, end: Floats) -> _Cells:
    """A finite f'' on a closed cell shows that no branch changes there, so equal labels merge."""
    values, _, bends = (_spread(each, start) for each in jet.enclose(Interval(start, end)))
    smooth = (values.lower <= values.upper) & np.isfinite(bends.magnitude)
    concave, convex = smooth & (bends.upper <= FLAT), smooth & (bends.lower >= 0)
    label = np.where(concave, CONCAVE, np.where(convex, CONVEX, SLIVER))
    return _Cells(start, end, *values, np.where(smooth, bends.upper, math.inf), label)
