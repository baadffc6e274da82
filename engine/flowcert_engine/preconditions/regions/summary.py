"""A polytope in terms that people can take in: radii, an inner box and the inputs that matter."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.forms import exact_dot
from flowcert_engine.numerics.rationals import Fractions, round_down, to_fractions
from flowcert_engine.numerics.rounding import TINY, gamma
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import centre_of

# Past this many coefficients, the program for a polytope's centre takes longer than it is worth.
CENTRED_COEFFICIENTS = 300_000
RECENTRINGS = 8
# With few inputs the nearest rows are measured in fractions, so that a radius of 0.5 is not 0.4999.
MOST_EXACT_INPUTS, EXACT_ROWS = 32, 4

Categories = Mapping[int, Sequence[float]]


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
    polytope: Polytope, x: Floats, inside: Floats, categories: Categories, deadline: float
) -> tuple[Floats, Floats] | None:
    """A box of members with short decimals for ends, which holds x if x is a member.

    A categorical input's range ends at two of its values. The polytope's own box must be finite.
    """
    chosen = list(categories)
    if not polytope.contains(x[None])[0]:
        x = _middle(polytope, inside, deadline)
        for i, values in categories.items():
            x[i] = values[int(np.abs(np.subtract(values, x[i])).argmin())]
        if chosen and not polytope.contains(x[None])[0]:
            x = _middle(_narrowed(polytope, chosen, np.array([x, x])), x, deadline)
    if not polytope.contains(x[None])[0]:
        return None
    ends = _box_around(polytope, x)
    for i, values in categories.items():
        held = [value for value in values if ends[0, i] <= value <= ends[1, i]] or [x[i]]
        ends[:, i] = min(held), max(held)
    if chosen:
        ends = _box_around(_narrowed(polytope, chosen, ends), x)
    short = np.array([_shortened(*pair) for pair in ends.T.tolist()]).T
    lower, upper = np.minimum(short[0], x), np.maximum(short[1], x)
    return (lower, upper) if polytope.contains_box(lower, upper) else None


def _narrowed(polytope: Polytope, inputs: list[int], ends: Floats) -> Polytope:
    box = np.array([polytope.lower, polytope.upper])
    box[:, inputs] = ends[:, inputs]
    return polytope.within(*box)


def _middle(polytope: Polytope, inside: Floats, deadline: float) -> Floats:
    """The centre of a large box of members."""
    if polytope.coefficients.size > CENTRED_COEFFICIENTS:
        return inside.copy()
    found = centre_of(polytope, deadline)
    centre = found.point if found.point is not None and found.depth > 0 else inside
    for _ in range(RECENTRINGS):
        centre = _box_around(polytope, centre).mean(axis=0)
    return centre


def _box_around(polytope: Polytope, centre: Floats) -> Floats:
    """It does not grow towards a row on which the centre lies."""
    coefficients, bounds = polytope.floats
    slack = (bounds - coefficients @ centre) * (1 - 1e-6)
    tight = slack <= 1e-12 * (np.abs(coefficients) @ np.abs(centre)) + 1e-200
    rises = np.hstack([np.maximum(-coefficients, 0), np.maximum(coefficients, 0)])
    room = np.append(centre - polytope.lower, polytope.upper - centre)
    steps, faces = room * ~rises[tight].any(axis=0), np.array([polytope.lower, polytope.upper])
    if not tight.all():
        steps = _fair_steps(rises[~tight] / slack[~tight, None], steps)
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
