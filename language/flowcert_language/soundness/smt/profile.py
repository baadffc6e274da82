"""Where a declared function is convex and how steep it is, as calculus would find out.

The facts of `curves.py` are about sigma(x), and say little of x * sigma(x). So the line is cut into
cells. Floats propose the cuts. On a finite cell, interval arithmetic shows the sign of f'', and on
the two tails the solver does. A cell on which neither succeeds is left out.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from flowcert_language.interpreter.reals import Undecided
from flowcert_language.soundness.smt import calculus
from flowcert_language.soundness.smt.calculus import X, at, bounds, derivative, estimate
from flowcert_language.soundness.smt.curves import ERF_SLOPE, curve_facts, is_curve, tail_facts
from flowcert_language.soundness.smt.facts import Facts
from flowcert_language.soundness.smt.solver import Solver
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic.terms import TRUE, ZERO, Term

SAMPLES = tuple(Fraction(k, 4) for k in range(-48, 49))
# How closely an inflection is bracketed, and a point where f is parallel to an asymptote or level.
INFLECTION, TURN = Fraction(1, 10**3), Fraction(1, 10**6)
NOISE, FAR = 1e-10, Fraction(40)
MOST_INFLECTIONS, MOST_ENCLOSURES, MOST_PARTS = 6, 400, 60
BEND_ROOM, LARGEST_BEND = 1.06, 1e6
TAIL_SECONDS = 0.5


class Cell(NamedTuple):
    """None is no end, or no bound on the slope. `bend` is the sign of f'', or 0 if unknown.

    `values` has bounds on f at each end.
    """

    start: Fraction | None
    end: Fraction | None
    bend: int
    least: Fraction | None
    most: Fraction | None
    values: Mapping[Fraction, tuple[Fraction, Fraction]]


def cells_of(f: Term, solver: Solver) -> list[Cell]:
    """In order. f is twice differentiable on each, ends included."""
    knots = _knots(f)
    if not knots:
        return []
    left, right = _tail(f, knots[0], -1, solver), _tail(f, knots[-1], 1, solver)
    found = [left]
    for start, end in pairwise(knots):
        solver.check_time()
        found.append(_cell(f, start, end))
    return [each for each in (*found, right) if each]


def least_bend(f: Term, solver: Solver) -> Fraction | None:
    """A negative number that f'' is nowhere below, and that is close to the least it gets."""
    second = derivative(derivative(f))
    least = min(estimate(second, each) for each in SAMPLES)
    if not -LARGEST_BEND < least < -NOISE:
        return None
    floor = Fraction(f"{least * BEND_ROOM:.3g}")
    room = second - t.number(floor)
    claim = calculus.regular(f) & (room >= ZERO)
    is_shown = _is_positive(f, room, -FAR, Fraction(0)) and _is_positive(f, room, Fraction(0), FAR)
    if is_shown and all(_holds_beyond(claim, side * FAR, side, solver) for side in (-1, 1)):
        return floor
    return None


def _knots(f: Term) -> list[Fraction]:
    if not calculus.is_smooth(f) or len(calculus.parts(f)) > MOST_PARTS:
        return []
    slope = derivative(f)
    inflections = list(_crossings(derivative(slope), INFLECTION))
    if len(inflections) > 2 * MOST_INFLECTIONS:
        return []
    levels = {Fraction(0), *filter(None, (_limit(slope, side) for side in (-1, 1)))}
    turns = [x for level in levels for x in _crossings(slope - t.number(level), TURN)]
    reach = math.ceil(max(map(abs, (*inflections, *turns)), default=0)) + 1
    return sorted({*inflections, *turns, *map(Fraction, range(-reach, reach + 1))})


def _crossings(g: Term, step: Fraction) -> Iterator[Fraction]:
    """Two multiples of `step` around each place where g seems to change its sign."""
    values = [(x, y) for x in SAMPLES if abs(y := estimate(g, x)) > NOISE]
    for (start, first), (end, last) in pairwise(values):
        if first * last < 0:
            low, high = int(start / step), int(end / step)
            while high - low > 1:
                middle = (low + high) // 2
                is_before = estimate(g, middle * step) * first > 0
                low, high = (middle, high) if is_before else (low, middle)
            # A zero on the grid, as an odd function has, must lie inside.
            low, high = (
                k + s * (abs(estimate(g, k * step)) < NOISE) for k, s in ((low, -1), (high, 1))
            )
            yield from (low * step, high * step)


def _limit(slope: Term, side: int) -> Fraction | None:
    """A guess at the slope of an asymptote."""
    near, far = (estimate(slope, side * each) for each in (FAR / 2, FAR))
    return Fraction(far).limit_denominator(100) if abs(far - near) < 1e-4 else None


@lru_cache(512)
def _cell(f: Term, start: Fraction, end: Fraction) -> Cell | None:
    slope = derivative(f)
    second = derivative(slope)
    with suppress(Undecided):
        bend = 1 if estimate(second, (start + end) / 2) > 0 else -1
        first, last = (bounds(slope, each, each) for each in (start, end))
        least, most = min(first[0], last[0]), max(first[1], last[1])
        values = {each: bounds(f, each, each) for each in (start, end)}
        crosses = estimate(second, start) * estimate(second, end) < 0
        if not crosses and _is_positive(f, t.number(bend) * second, start, end):
            return Cell(start, end, bend, least, most, values)
        drift = max(map(abs, bounds(second, start, end, also=f))) * (end - start) / 2
        return Cell(start, end, 0, least - drift, most + drift, values)
    return None


def _is_positive(f: Term, g: Term, start: Fraction, end: Fraction) -> bool:
    """Whether g is shown not to be negative, and f to be regular, on ever smaller parts."""
    pending = [(start, end)]
    for _ in range(MOST_ENCLOSURES):
        a, b = pending.pop()
        try:
            is_shown = bounds(g, a, b, also=f)[0] >= 0
        except Undecided:
            is_shown = False
        pending += [] if is_shown else [(a, (a + b) / 2), ((a + b) / 2, b)]
        if not pending:
            return True
    return False


def _tail(f: Term, knot: Fraction, side: int, solver: Solver) -> Cell | None:
    """Beyond the knot the slope runs one way, from its value there toward its limit."""
    slope = derivative(f)
    second = derivative(slope)
    bend = 1 if estimate(second, knot + side) > 0 else -1
    try:
        own, values = bounds(slope, knot, knot), {knot: bounds(f, knot, knot)}
    except Undecided:
        return None
    claim = calculus.regular(f) & (t.number(bend) * second >= ZERO)
    if not _holds_beyond(claim, knot, side, solver):
        return None
    rises, limit = bend * side, _limit(slope, side)
    if limit is not None:
        stays = t.number(rises) * (t.number(limit) - slope) >= ZERO
        limit = limit if _holds_beyond(stays, knot, side, solver) else None
    least, most = (own[0], limit) if rises > 0 else (limit, own[1])
    start, end = (knot, None) if side > 0 else (None, knot)
    return Cell(start, end, bend, least, most, values)


def _holds_beyond(claim: Term, knot: Fraction, side: int, solver: Solver) -> bool:
    """Each curve is known by its facts, and by its value at the knot."""
    curves = list(filter(is_curve, calculus.parts(claim)))
    facts = Facts(lambda _: TRUE)
    facts.add([t.number(side) * (X - t.number(knot)) >= ZERO, ~claim])
    with suppress(Undecided):
        for each in (*curves, ERF_SLOPE):
            low, high = map(t.number, bounds(each, knot, knot))
            value = at(each, t.number(knot))
            facts.add([(low <= value) & (value <= high)])
    facts.add(tail_facts(curves))
    leaves = dict.fromkeys(part for each in facts.leaves for part in calculus.parts(each))
    for shapely in (False, True):
        facts.add(curve_facts(list(leaves), shapely=shapely))
        if solver.check(list(facts.formulas), "lemma", TAIL_SECONDS).impossible:
            return True
    return False
