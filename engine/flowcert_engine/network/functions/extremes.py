"""`lowest` and `highest`: rigorous enclosures of the extremes of g(x) = f(x) - k x over [l, u].

Three methods are tried in turn, each on the rows that those before left too wide:

1. The ends against f's plain enclosure, which settles a point, and a monotone f when k is 0.
2. The function's table of convex and concave segments, in `curvature.py`.
3. Bisection, in `bisection.py`, which works for any function.
"""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flowcert_engine.arrays import Indices
from flowcert_engine.network.functions.bisection import bisect
from flowcert_engine.network.functions.curvature import Curvature
from flowcert_engine.network.functions.formula import Formula, call, together
from flowcert_engine.network.functions.queries import Extreme, Queries, at_points, tilted
from flowcert_engine.network.reals import Reals
from flowcert_engine.numerics.intervals import Interval

# Rows that are worked on at a time, which keeps the arrays in the processor's cache.
CHUNK = 4096
_STAIRCASES = {"floor": -0.5, "round": 0.0}


def lowest(
    f: Formula, k: ArrayLike, lower: ArrayLike, upper: ArrayLike, neurons: Indices | None = None
) -> Extreme:
    """The infimum of f(x) - k x between the two ends. NaN where f may be undefined there.

    The arrays broadcast to [..., size], or else each entry belongs to the neuron in `neurons`.
    """
    return _minimiser(f).minimise(k, lower, upper, neurons)


def highest(
    f: Formula, k: ArrayLike, lower: ArrayLike, upper: ArrayLike, neurons: Indices | None = None
) -> Extreme:
    least = lowest(f.negated, np.negative(k), lower, upper, neurons)
    return Extreme(-least.upper, -least.lower, least.point)


def value_range(f: Formula, *inputs: Interval) -> Interval:
    """Bounds on the values over the inputs' ranges, NaN where f may be undefined there."""
    plain: Interval = f.enclose(*inputs)
    if len(inputs) > 1 or np.isfinite(plain.magnitude).all():
        return plain
    ends = lowest(f, 0, *inputs[0]).lower, highest(f, 0, *inputs[0]).upper
    return Interval(np.fmax(plain.lower, ends[0]), np.fmin(plain.upper, ends[1]))


class _Minimiser:
    """What is worked out once for a function."""

    def __init__(self, f: Formula) -> None:
        self.f = f
        self.has_stairs = not f.ops.isdisjoint(_STAIRCASES)

    @cached_property
    def jet(self) -> Formula:
        return _jet(self.f)

    @cached_property
    def curvature(self) -> Curvature | None:
        return Curvature(self.jet) if self.f.is_uniform and not self.has_stairs else None

    @cached_property
    def ramp_jet(self) -> Formula:
        """Each staircase as its ramp, give or take half a step. It bounds many steps at once."""

        def visit(op: str, args: list[Formula], data: Any) -> Formula:
            if op in _STAIRCASES:
                return args[0] + Reals(np.asarray(_STAIRCASES[op]), np.asarray(0.5))
            return call(op, *args) if args else Formula(op, (), data)

        return _jet(self.f.fold(visit))

    @np.errstate(all="ignore")
    def minimise(
        self, k: ArrayLike, lower: ArrayLike, upper: ArrayLike, neurons: Indices | None
    ) -> Extreme:
        if neurons is None:
            sizes = (step.data.value.size for step in self.f.steps if step.op == "constant")
            size = max(sizes, default=1)
            neurons = np.arange(size) if size > 1 else np.zeros((), np.intp)
        a, b = np.asarray(lower, float), np.asarray(upper, float)
        columns = np.broadcast_arrays(
            np.asarray(k, float), np.minimum(a, b), np.maximum(a, b), neurons
        )
        queries = Queries(*(each.ravel() for each in columns))
        starts = range(0, max(len(queries.k), 1), CHUNK)
        parts = [self._chunk(queries.take(slice(start, start + CHUNK))) for start in starts]
        return Extreme(*np.concatenate(parts, axis=1).reshape(3, *columns[0].shape))

    def _chunk(self, queries: Queries) -> Extreme:
        ends = np.stack([queries.lower, queries.upper])
        _, found = at_points(self.f, queries, ends)
        whole = Interval(queries.lower, queries.upper)
        plain = self.f.enclose(whole, neurons=queries.neurons)
        found = found._replace(lower=tilted(plain, queries.k, *whole).lower)
        # NaN at an end is final. Inside, it may be due to interval arithmetic alone.
        is_open = np.isfinite(ends).all(axis=0) & (queries.lower < queries.upper)
        is_open &= ~np.isnan(found.upper)
        for method in (self._by_curvature, self._by_bisection):
            rows = np.flatnonzero(is_open & ~found.is_tight(queries))
            if len(rows) and (better := method(queries.take(rows))):
                found.improve(rows, better)
        undefined = ~(found.lower <= found.upper) | ~np.isfinite(ends).all(axis=0)
        found.lower[undefined] = found.upper[undefined] = math.nan
        return found

    def _by_curvature(self, queries: Queries) -> Extreme | None:
        return self.curvature.minimise(queries) if self.curvature else None

    def _by_bisection(self, queries: Queries) -> Extreme:
        found = bisect(self.jet, queries, most_cells=8 if self.has_stairs else 32)
        rows = np.flatnonzero(~found.is_tight(queries))
        if self.has_stairs and len(rows):
            found.improve(rows, bisect(self.ramp_jet, queries.take(rows), most_cells=8))
        return found


def _jet(f: Formula) -> Formula:
    return together(f, f.derivative(), f.derivative().derivative())


@lru_cache(128)
def _minimiser(f: Formula) -> _Minimiser:
    return _Minimiser(f)
