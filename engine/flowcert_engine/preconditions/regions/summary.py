"""A polytope in terms that people can take in: radii, an inner box and the inputs that matter."""

import math
from fractions import Fraction

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.forms import exact_dot
from flowcert_engine.numerics.rationals import Fractions, round_down, to_fractions
from flowcert_engine.numerics.rounding import TINY, add_up, gamma, linear_range
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import centre_of, conversion_error

# Past this many coefficients, the program for a polytope's centre takes longer than it is worth.
CENTRED_COEFFICIENTS = 300_000
RECENTRINGS = 8
# With few inputs the nearest rows are measured in fractions, so that a radius of 0.5 is not 0.4999.
MOST_EXACT_INPUTS, EXACT_ROWS = 32, 4


def radius(polytope: Polytope, x: Floats, written: Fractions, norm: float) -> float:
    """Every input of the box that is nearer to x than this is a member. `norm` is 2 or inf.

    That also holds of `written`, which rounds to x.
    """
    if not polytope.contains(x[None])[0]:
        return 0.0
    coefficients, bounds = polytope.floats
    size = np.abs(coefficients)
    error = gamma(len(x) + 4) * (size @ np.abs(x) + np.abs(bounds)) + TINY
    slack = np.maximum(bounds - coefficients @ x - error, 0)
    rates = np.hypot.reduce(size, axis=1) if norm == 2 else size.sum(axis=1)
    whole_box = np.linalg.norm(np.maximum(x - polytope.lower, polytope.upper - x), norm)
    distances = slack / np.maximum(rates, 1e-200) * (1 - gamma(2 * len(x) + 8))
    if norm == math.inf and len(x) <= MOST_EXACT_INPUTS:
        for row in np.argsort(distances)[:EXACT_ROWS]:
            normal = polytope.coefficients[row]
            room = Fraction(polytope.bounds[row]) - max(exact_dot(normal, p) for p in (x, written))
            if rate := np.abs(to_fractions(normal)).sum():
                distances[row] = round_down(max(room, Fraction(0)) / rate)
    return float(distances.min(initial=whole_box))


def inner_box(
    polytope: Polytope, inside: Floats, deadline: float | None = None
) -> tuple[Floats, Floats] | None:
    """A box of members with short decimals for ends. The polytope's own box must be finite."""
    if not len(polytope):
        return polytope.lower, polytope.upper
    centre = inside
    if polytope.coefficients.size <= CENTRED_COEFFICIENTS:
        found = centre_of(polytope, deadline)
        centre = found.point if found.point is not None and found.depth > 0 else inside
    coefficients, bounds = polytope.floats
    if (bounds <= coefficients @ centre).any():
        return None
    for _ in range(RECENTRINGS if polytope.coefficients.size <= CENTRED_COEFFICIENTS else 1):
        ends = _box_around(polytope, centre)
        centre = ends.mean(axis=0)
    lower, upper = np.array([_shortened(*pair) for pair in ends.T.tolist()]).T
    highest = add_up(linear_range(coefficients, lower, upper)[1], conversion_error(polytope))
    return (lower, upper) if (highest < bounds).all() else None


def _box_around(polytope: Polytope, centre: Floats) -> Floats:
    coefficients, bounds = polytope.floats
    slack = np.maximum(bounds - coefficients @ centre, 1e-200) * (1 - 1e-6)
    rises = np.hstack([np.maximum(-coefficients, 0), np.maximum(coefficients, 0)]) / slack[:, None]
    room = np.append(centre - polytope.lower, polytope.upper - centre)
    steps, faces = _fair_steps(rises, room), np.array([polytope.lower, polytope.upper])
    ends = np.clip(centre + steps.reshape(2, -1) * [[-1], [1]], *faces)
    return np.where((steps == room).reshape(2, -1), faces, ends)


def _fair_steps(rises: Floats, room: Floats) -> Floats:
    """Steps <= room with rises @ steps <= 1 and about the largest product.

    At the optimum each step is 1 / (prices @ rises). A row's price grows while it is overrun.
    """
    prices = np.full(len(rises), len(room) / len(rises))
    for _ in range(int(np.clip(2e8 // rises.size, 10, 60))):
        steps = np.minimum(room, 1 / np.maximum(prices @ rises, TINY))
        prices = np.maximum(prices * (rises @ steps), 1e-30)
    # The steps that reach the box's faces stay whole if the others can give way alone.
    whole = steps == room
    left, asked = 1 - rises @ (steps * whole), rises @ (steps * ~whole)
    if (left < 0.99 * asked).any():
        whole, left, asked = ~rises.any(axis=0), np.ones(len(rises)), rises @ steps
    return np.where(whole, room, steps / max(1.0, float((asked / np.maximum(left, TINY)).max())))


def _shortened(low: float, high: float) -> tuple[float, float]:
    """The range moved inward to decimals that give its width to three or four digits."""
    if not high - low > 1e-200:
        return low, high
    places = 3 - math.floor(math.log10(high - low))
    step, short_low, short_high = 10.0**-places, round(low, places), round(high, places)
    short_low = short_low if short_low >= low else round(short_low + step, places)
    short_high = short_high if short_high <= high else round(short_high - step, places)
    return (short_low, short_high) if low <= short_low <= short_high <= high else (low, high)


def nearest_row(polytope: Polytope, x: Floats) -> int | None:
    """The row that the smallest change of x breaks, or that x breaks most."""
    coefficients, bounds = polytope.floats
    norms = np.abs(coefficients).sum(axis=1)
    varying = np.flatnonzero(norms)
    if not len(varying):
        return None
    return int(varying[((bounds - coefficients @ x)[varying] / norms[varying]).argmin()])


def influence(row: Floats, box: tuple[Floats, Floats] | None) -> Floats:
    """Each input's signed share of how far a row can move: over the box, or per unit step."""
    moves = row if box is None else row * (box[1] - box[0])
    shares: Floats = moves / (np.abs(moves).sum() or 1)
    return shares
