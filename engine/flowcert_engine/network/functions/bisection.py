"""Branch and bound for the minimum of g(x) = f(x) - k x, for any f.

On a cell [a, b] of width h, g is at least each of:

- its plain enclosure, which holds even across a jump;
- the lowest point of the two lines from (a, g(a)) and (b, g(b)) with g's extreme slopes;
- its chord less M (x - a) (b - x) / 2, where f'' <= M.

A cell whose bound is close to the least value seen is closed, and the others are cut again.
"""

import math

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.functions.formula import Formula
from flowcert_engine.network.functions.queries import Extreme, Queries, at_points, tilted, tolerance
from flowcert_engine.numerics import intervals
from flowcert_engine.numerics.intervals import Interval, point
from flowcert_engine.numerics.rounding import TINY, UNDERFLOW, gamma

PARTS, ROUNDS = 8, 20
# A wider cell is cut by orders of magnitude.
WIDE = 2.0**10


def bisect(jet: Formula, queries: Queries, most_cells: int) -> Extreme:
    """`jet` is f and its two derivatives. A row with over `most_cells` open ones is cut no more."""
    count = len(queries.k)
    found = Extreme(np.full(count, math.inf), np.full(count, math.inf), queries.lower.copy())
    least = np.full(count, math.inf)  # Of the lower ends at points, which no bound can pass.
    cells, owners = queries, np.arange(count)
    for left in reversed(range(ROUNDS)):
        x = cut(cells.lower, cells.upper, PARTS)
        g, best = at_points(jet.args[0], cells, x)
        np.minimum.at(least, owners, g.lower.min(axis=0))
        np.minimum.at(found.upper, owners, best.upper)
        winners = best.upper == found.upper[owners]
        found.point[owners[winners]] = best.point[winners]
        bounds = _cell_bounds(jet, cells, x, g.lower)
        enough = least - tolerance(queries, least, found.point)
        is_open = ~(bounds >= enough[owners]) & (x[:-1] < x[1:])
        crowded = np.bincount(owners, is_open.sum(axis=0), count) > most_cells
        is_open &= (np.isfinite(least) & ~crowded)[owners] & (left > 0)
        np.minimum.at(found.lower, owners, np.where(is_open, math.inf, bounds).min(axis=0))
        part, cell = np.nonzero(is_open)
        if not len(cell):
            break
        cells = cells.take(cell)._replace(lower=x[part, cell], upper=x[part + 1, cell])
        owners = owners[cell]
    return found


def cut(lower: Floats, upper: Floats, parts: int) -> Floats:
    """[parts + 1, cells]: points that never descend, from one end to the other."""
    share = np.linspace(0, 1, parts + 1)[:, None]
    x = lower + (upper - lower) * share
    if (wide := upper - lower > WIDE).any():
        start, end = np.arcsinh(lower[wide]), np.arcsinh(upper[wide])
        spread = np.maximum.accumulate(np.sinh(start + (end - start) * share))
        x[:, wide] = np.where(end - start > 1, spread, x[:, wide])
    x = np.clip(x, lower, upper)
    x[0], x[-1] = lower, upper
    return x


def _cell_bounds(jet: Formula, cells: Queries, x: Floats, g: Floats) -> Floats:
    """NaN where f may be undefined. `g` is at most g(x)."""
    a, b = x[:-1], x[1:]
    values, slopes, bends = jet.enclose(Interval(a, b), neurons=cells.neurons)
    width = (b - a) * (1 + gamma(2))
    lines = _under_lines(g[:-1], g[1:], intervals.add(slopes, point(-cells.k)), width)
    parabola = _under_parabola(g[:-1], g[1:], bends.upper, width)
    plain = tilted(values, cells.k, a, b).lower
    return np.where(np.isnan(plain), math.nan, np.fmax(plain, np.fmax(lines, parabola)))


def _under_lines(left: Floats, right: Floats, slopes: Interval, width: Floats) -> Floats:
    """With slopes from -p to q, the lines cross at (q left + p right - p q h) / (p + q)."""
    p, q = np.maximum(-slopes.lower, UNDERFLOW), np.maximum(slopes.upper, UNDERFLOW)
    total = np.where(np.isfinite(p + q), p + q, math.nan)
    first, second = q / total * left, p / total * right
    dip = np.minimum(p, q) * (np.maximum(p, q) / total) * width
    error = gamma(8) * (np.abs(first) + np.abs(second) + dip)
    underflow = UNDERFLOW * np.abs(left) + UNDERFLOW * np.abs(right) + TINY
    return np.asarray(first + second - dip - (error + underflow))


def _under_parabola(left: Floats, right: Floats, bend: Floats, width: Floats) -> Floats:
    """With K = M h^2 / 2 and a rise of d, it dips (K - |d|)^2 / 4 K below its lower end."""
    sag = (np.maximum(bend, 0) * width + UNDERFLOW) * width * (0.5 + gamma(8)) + UNDERFLOW
    excess = np.maximum(sag - np.minimum(np.abs(right - left), 2.0**1000), 0)
    dip, end = excess * (excess / sag) / 4, np.minimum(left, right)
    return np.asarray(end - dip - (gamma(8) * (np.abs(end) + dip) + TINY))
