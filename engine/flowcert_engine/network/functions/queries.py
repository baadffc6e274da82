"""What the methods that minimise g(x) = f(x) - k x are asked, and what they answer."""

from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.functions.formula import Formula
from flowcert_engine.numerics import intervals
from flowcert_engine.numerics.intervals import Interval, point

# An enclosure is tight within this share of its scale, and within what rounding leaves open.
TOLERANCE, ROUNDING = 2.0**-24, 2.0**-42


class Queries(NamedTuple):
    """A slope, a range and a neuron in each row."""

    k: Floats
    lower: Floats
    upper: Floats
    neurons: Indices

    def take(self, rows: Indices | slice) -> "Queries":
        return Queries(self.k[rows], self.lower[rows], self.upper[rows], self.neurons[rows])


class Extreme(NamedTuple):
    """The extreme lies from `lower` to `upper`, and so does g at `point`, up to rounding."""

    lower: Floats
    upper: Floats
    point: Floats

    def is_tight(self, queries: Queries) -> Mask:
        allowed = tolerance(queries, self.upper, self.point)
        tight: Mask = np.isfinite(self.upper) & (self.upper - self.lower <= allowed)
        return tight

    def improve(self, rows: Indices, other: "Extreme") -> None:
        """In place, by another enclosure of the minimum in those rows."""
        self.lower[rows] = np.fmax(self.lower[rows], other.lower)
        better = other.upper < self.upper[rows]
        self.upper[rows[better]] = other.upper[better]
        self.point[rows[better]] = other.point[better]


def tolerance(queries: Queries, value: Floats, x: Floats) -> Floats:
    """The scale is the range's width, since a narrow range deserves close lines."""
    size = np.abs(value)
    scale = np.minimum(queries.upper - queries.lower, np.minimum(size + np.abs(queries.k), 1))
    return np.asarray(TOLERANCE * scale + ROUNDING * (size + np.abs(queries.k * x)) + 1e-300)


def tilted(values: Interval, k: Floats, lower: Floats, upper: Floats) -> Interval:
    """g, from f's values between two ends."""
    if not k.any():
        zero = 0 * lower + 0 * upper
        return Interval(values.lower + zero, values.upper + zero)
    return intervals.add(values, intervals.multiply(Interval(lower, upper), point(-k)))


def at_points(f: Formula, queries: Queries, x: Floats) -> tuple[Interval, Extreme]:
    """g at the points x[p, row], and the best of each row, which says nothing of `lower` yet."""
    g = tilted(f.enclose(point(x), neurons=queries.neurons), queries.k, x, x)
    return g, best_of(g, x)


def best_of(g: Interval, x: Floats) -> Extreme:
    best = g.upper.argmin(axis=0), np.arange(x.shape[1])
    return Extreme(np.full(x.shape[1], np.nan), g.upper[best], x[best])
