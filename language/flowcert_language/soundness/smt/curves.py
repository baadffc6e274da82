"""True facts about the language's smooth functions, at the points where a query applies them.

Each function is a row of `CURVES`. To the solver its value at a point is a variable, of which it
knows these facts and nothing else.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import combinations, permutations
from math import ceil, floor
from types import MappingProxyType

from flowcert_language.interpreter import reals
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic.evaluator import curve
from flowcert_language.soundness.symbolic.terms import ONE, TRUE, ZERO, Term

MAX_LANDMARKS = 4
NEARBY = 1000  # the largest denominator of a corrected point
MAX_ENCLOSED, GRID = 200, 2**60
HALF, QUARTER = t.number(Fraction(1, 2)), t.number(Fraction(1, 4))
PI_ENDS = Fraction("3.14159265358979"), Fraction("3.14159265358980")
# 2 / sqrt(pi), the slope of erf at zero.
ERF_SLOPE = t.unknown("slope of erf")
ERF_SLOPE_ENDS = Fraction("1.12837916709551257"), Fraction("1.12837916709551258")


@dataclass(frozen=True)
class Point:
    """`defined` is where the function has a value. Elsewhere nothing is known of `y`."""

    x: Term
    y: Term
    slope: Term
    defined: Term = TRUE


# Facts that relate a function's points to each other, and to its anchor.
Relation = Callable[[list[Point], Point], Iterator[Term]]


@dataclass(frozen=True)
class Curve:
    """`slope` is of x and y. The `anchor` is a point that is known exactly.

    `range` and `monotony` are linear, and so cheap for the solver. `convexity` is not.
    """

    range: Callable[[Point], Term]
    monotony: Relation
    convexity: Relation
    slope: Callable[[Term, Term], Term]
    anchor: Point
    domain: Callable[[Term], Term] = lambda _: TRUE

    def at(self, x: Term, y: Term) -> Point:
        return Point(x, y, self.slope(x, y), self.domain(x))


def curve_facts(leaves: Sequence[Term], *, shapely: bool) -> Iterator[Term]:
    """Range and monotony and, if `shapely`, also slopes and convexity."""
    leaves = _with_nested(leaves) if shapely else leaves
    applied = {name: [each for each in leaves if each.op == name] for name in CURVES}
    _add_slopes(applied, shapely)
    for group in applied.values():
        yield from (_enclosure(each) for each in group if each.args[0].op == "const")
    yield from _identities(applied)
    for name, row in CURVES.items():
        points = [row.at(each.args[0], each) for each in applied[name]]
        if name == "log" and points:
            points += [row.at(each, each.args[0]) for each in applied["exp"]]
        if points:
            yield from map(row.range, points)
            yield from row.monotony(points, row.anchor)
            yield from row.convexity(points, row.anchor) if shapely else ()


def _with_nested(leaves: Sequence[Term]) -> list[Term]:
    """Also the curves in the arguments of others, as in log(1 + exp(x))."""
    found = list(leaves)
    for leaf in found:  # which grows on the way
        if is_curve(leaf) or leaf.op in ("/", "sqrt"):
            found += [each for each in t.leaves(leaf.args) if each not in found]
    return found


def _add_slopes(applied: dict[str, list[Term]], shapely: bool) -> None:
    """A slope may apply another function, which needs its own facts."""
    for name in ("sin", "cos", "erf") if shapely else ("sin", "cos"):
        slopes = [CURVES[name].slope(each.args[0], each) for each in applied[name]]
        for leaf in filter(is_curve, t.leaves(slopes)):
            applied[leaf.op] += [] if leaf in applied[leaf.op] else [leaf]


def _identities(applied: dict[str, list[Term]]) -> Iterator[Term]:
    """Ties `exp` to `sigma`, and takes out each point of an odd curve that mirrors another."""
    if sigmas := applied["sigma"]:
        scales = set(map(_scale, sigmas))
        for each in applied["exp"]:
            linked, fact = _logistic_of(each, scales)
            sigmas += [] if linked in sigmas else [linked]
            yield fact
    for name in ("sigma", "erf"):
        group, middle = applied[name], CURVES[name].anchor.y
        for each in sorted(group, key=lambda leaf: not _is_negated(leaf.args[0])):
            if (mirror := curve(name, -each.args[0])) in group and mirror != each:
                group.remove(each)
                yield t.equal(each + mirror, middle + middle)


def landmarks(formula: Term, leaves: Iterable[Term]) -> list[Term]:
    """The values of the curves among `leaves` at the constants that a formula compares with."""
    thresholds: dict[Term, None] = {}
    pending, seen = [formula], set()
    while pending and len(thresholds) < MAX_LANDMARKS:
        term = pending.pop()
        if term.op in t.ARITHMETIC and term not in seen:
            seen.add(term)
            pending += term.args
            if term.op in ("<", "<=") and not any(map(is_curve, t.leaves((term,)))):
                thresholds |= {each: None for each in term.args if each.op == "const"}
    scales = dict.fromkeys((x.op, t.split_factor(x.args[0])[0]) for x in leaves if is_curve(x))
    return [_enclosure(curve(name, t.number(k) * x)) for name, k in scales for x in thresholds]


def corrections(leaves: Iterable[Term], model: Mapping[Term, Fraction]) -> list[Term]:
    """The true values of the curves next to the points where a model has guessed them."""
    evaluate = t.substituter({x: t.number(y) for x, y in model.items() if x.sort is t.Sort.REAL})
    points = ((each.op, evaluate(each.args[0])) for each in leaves if is_curve(each))
    return [
        _enclosure(curve(name, t.number(x.data.limit_denominator(NEARBY))))
        for name, x in points
        if x.op == "const"
    ]


def tail_facts(leaves: Iterable[Term]) -> Iterator[Term]:
    """How fast curves near their limits: Mills's inequality, and x^2 exp(-|x|) <= 4 / e^2 < 1."""
    for each in leaves:
        x = each.args[0]
        if each.op == "erf":
            slope = CURVES["erf"].slope(x, each)
            yield from ((x + x) * (limit - each) <= slope for limit in (ONE, -ONE))
        if each.op in ("exp", "sigma"):
            yield (x <= ZERO) >> (x * x * each <= ONE)
        if each.op == "sigma":
            yield (x >= ZERO) >> (x * x * (ONE - each) <= ONE)


def is_curve(leaf: Term) -> bool:
    return leaf.op in CURVES


def _enclosure(leaf: Term) -> Term:
    """The interpreter's bounds on a curve at a constant, rounded outward to a short fraction."""
    x = leaf.args[0].data
    if (leaf.op != "log" and abs(x) > MAX_ENCLOSED) or CURVES[leaf.op].domain(*leaf.args) != TRUE:
        return TRUE
    low, high = reals.enclosure(reals.FUNCTIONS[leaf.op](x))
    least = t.number(Fraction(floor(Fraction(low) * GRID), GRID))
    most = t.number(Fraction(ceil(Fraction(high) * GRID), GRID))
    return (least <= leaf) & (leaf <= most)


def _scale(leaf: Term) -> Fraction:
    return abs(t.split_factor(leaf.args[0])[0])


def _is_negated(term: Term) -> bool:
    return term != ZERO and t.monic(term)[0] < 0


def _logistic_of(power: Term, scales: set[Fraction]) -> tuple[Term, Term]:
    """sigma(x) = exp(x) / (1 + exp(x)) = 1 / (1 + exp(-x)). tanh(x) calls for twice the x."""
    exponent = power.args[0]
    if _scale(power) not in scales and 2 * _scale(power) in scales:
        exponent, power = exponent + exponent, power * power
    rises = not _is_negated(exponent)
    logistic = curve("sigma", exponent if rises else -exponent)
    return logistic, t.equal(logistic * (ONE + power), power if rises else ONE)


def _rising(points: list[Point], anchor: Point) -> Iterator[Term]:
    for a, b in permutations([*points, anchor], 2):
        yield (a.defined & b.defined) >> t.equal(a.x < b.x, a.y < b.y)


def _rising_and_odd(points: list[Point], centre: Point) -> Iterator[Term]:
    """f(-x) = 2 f(0) - f(x), so f(a) + f(b) < 2 f(0) exactly when a < -b."""
    yield from _rising(points, centre)
    for a, b in combinations(points, 2):
        yield t.equal(a.x + b.x < ZERO, a.y + b.y < centre.y + centre.y)
        yield t.equal(a.x + b.x > ZERO, a.y + b.y > centre.y + centre.y)


def _tangent(at: Point, x: Term) -> Term:
    return at.y + at.slope * (x - at.x)


def _is_actual(point: Point) -> bool:
    """Whether the point is at a neuron's value, and not at a bound that a rule computes."""
    return any(each.data == "value" for each in t.leaves((point.x,)) if each.op == "unknown")


def _actual_points(points: list[Point], centre: Point) -> list[Point]:
    """The points that facts are about, turned half a turn where the rule works with -x."""
    actual = [each for each in points if _is_actual(each)] or points
    multiples = (t.split_factor(each.x) for each in points if each not in actual)
    turned = {factor < 0 for factor, rest in multiples if rest.op not in t.ARITHMETIC} or {False}
    return [
        Point(-each.x, centre.y + centre.y - each.y, each.slope) if turn else each
        for turn in sorted(turned)
        for each in actual
    ]


def _s_shaped(points: list[Point], centre: Point) -> Iterator[Term]:
    """The slope is even. It rises up to zero, and then falls."""
    for m in _actual_points(points, centre):
        others = [each for each in points if each.slope != m.slope]
        for a in (*others, centre):
            # The curve is convex on the left, and concave on the right.
            yield ((a.x <= ZERO) & (m.x <= ZERO)) >> (m.y >= _tangent(a, m.x))
            yield ((a.x >= ZERO) & (m.x >= ZERO)) >> (m.y <= _tangent(a, m.x))
            steepest = a.y + centre.slope * (m.x - a.x)
            yield t.choose(a.x <= m.x, m.y <= steepest, m.y >= steepest)
        for a, b in permutations(others, 2):
            yield from _across_zero(a, m, b)
            yield from _between(a, m, b)


def _across_zero(a: Point, m: Point, b: Point) -> Iterator[Term]:
    """For a <= 0, the gap above the tangent at a is positive up to -a, and falls from there."""
    gap, end = m.y - _tangent(a, m.x), b.y - _tangent(a, b.x)
    yield ((a.x <= ZERO) & (m.x <= b.x)) >> ((gap >= ZERO) | (gap >= end))
    yield ((a.x >= ZERO) & (m.x >= b.x)) >> ((gap <= ZERO) | (gap <= end))


def _between(a: Point, m: Point, b: Point) -> Iterator[Term]:
    between = (a.x <= m.x) & (m.x <= b.x)
    # On an interval the slope is least at one of the ends.
    for least, other in ((a, b), (b, a)):
        above = m.y >= a.y + least.slope * (m.x - a.x)
        below = m.y <= b.y + least.slope * (m.x - b.x)
        yield (between & (least.slope <= other.slope)) >> (above & below)
    # The gap to a chord is zero at both ends, and its slope rises and then falls. So it stays
    # positive if it starts so, and negative if it ends so. On one side of zero, convexity gives
    # the same.
    secant = t.divide(b.y - a.y, b.x - a.x)
    chord = a.y + secant * (m.x - a.x)
    spans = between & (a.x < b.x)
    yield (spans & ((a.x >= ZERO) | (secant <= a.slope))) >> (m.y >= chord)
    yield (spans & ((b.x <= ZERO) | (secant <= b.slope))) >> (m.y <= chord)


def _erf_shaped(points: list[Point], centre: Point) -> Iterator[Term]:
    least, most = map(t.number, ERF_SLOPE_ENDS)
    yield (least <= ERF_SLOPE) & (most >= ERF_SLOPE)
    yield from _s_shaped(points, centre)


def _convex(points: list[Point], anchor: Point) -> Iterator[Term]:
    """`exp` lies above its tangents, and exp(x) exp(-x) = 1."""
    for a, b in permutations([*points, anchor], 2):
        yield b.y >= _tangent(a, b.x)
    for a, b in combinations([*points, anchor], 2):
        yield t.equal(a.x + b.x, ZERO) >> t.equal(a.y * b.y, ONE)


def _concave(points: list[Point], anchor: Point) -> Iterator[Term]:
    for a, b in permutations([*points, anchor], 2):
        yield (a.defined & b.defined) >> (b.y <= _tangent(a, b.x))


def _wave_range(phase: Fraction, at: Point) -> Term:
    """Within [-1, 1], and of one sign between zeros, which lie at (k + phase) pi."""
    facts = [t.within(at.y, ONE)]
    for k in range(-2, 3):
        start = t.number(max((k + phase) * pi for pi in PI_ENDS))
        end = t.number(min((k + 1 + phase) * pi for pi in PI_ENDS))
        facts.append(((start <= at.x) & (at.x <= end)) >> (at.y <= ZERO if k % 2 else at.y >= ZERO))
    return t.all_of(facts)


def _near(a: Point, b: Point) -> Term:
    """Zeros are pi apart. So a wave, or its slope, keeps a sign that it has at both a and b."""
    return t.within(b.x - a.x, t.number(PI_ENDS[0]))


def _wave_monotony(points: list[Point], anchor: Point) -> Iterator[Term]:
    for a, b in permutations([*points, anchor], 2):
        yield (a.x <= b.x) >> t.within(b.y - a.y, b.x - a.x)
        ordered = (a.x <= b.x) & _near(a, b)
        yield (ordered & (a.slope >= ZERO) & (b.slope >= ZERO)) >> (a.y <= b.y)
        yield (ordered & (a.slope <= ZERO) & (b.slope <= ZERO)) >> (a.y >= b.y)


def _wave_convexity(points: list[Point], anchor: Point) -> Iterator[Term]:
    """The second derivative is minus the value, and so at most 1 in size."""
    for m in [each for each in points if _is_actual(each)] or points:
        others = [each for each in points if each != m]
        for a in (*others, anchor):
            gap = m.y - _tangent(a, m.x)
            yield t.within(gap, HALF * (m.x - a.x) * (m.x - a.x))
            yield _bent(a, m, -gap)
        for a, b in permutations(others, 2):
            gap = m.y - a.y - t.divide(b.y - a.y, b.x - a.x) * (m.x - a.x)
            spans = (a.x <= m.x) & (m.x <= b.x) & (a.x < b.x)
            yield spans >> (t.within(gap, HALF * (m.x - a.x) * (b.x - m.x)) & _bent(a, b, gap))


def _bent(a: Point, b: Point, gap: Term) -> Term:
    """A gap that is positive where a wave is concave from a to b, and negative where convex."""
    concave = ((a.y >= ZERO) & (b.y >= ZERO)) >> (gap >= ZERO)
    return _near(a, b) >> (concave & (((a.y <= ZERO) & (b.y <= ZERO)) >> (gap <= ZERO)))


CURVES: Mapping[str, Curve] = MappingProxyType(
    {
        "sigma": Curve(
            range=lambda at: (at.y > ZERO) & (at.y < ONE),
            monotony=_rising_and_odd,
            convexity=_s_shaped,
            slope=lambda _, y: y * (ONE - y),
            anchor=Point(ZERO, HALF, QUARTER),
        ),
        "erf": Curve(
            range=lambda at: (at.y > -ONE) & (at.y < ONE),
            monotony=_rising_and_odd,
            convexity=_erf_shaped,
            slope=lambda x, _: ERF_SLOPE * curve("exp", -(x * x)),
            anchor=Point(ZERO, ZERO, ERF_SLOPE),
        ),
        "exp": Curve(
            range=lambda at: at.y > ZERO,
            monotony=_rising,
            convexity=_convex,
            slope=lambda _, y: y,
            anchor=Point(ZERO, ONE, ONE),
        ),
        "log": Curve(
            range=lambda at: at.defined >> (at.y <= at.x - ONE),
            monotony=_rising,
            convexity=_concave,
            slope=lambda x, _: t.divide(ONE, x),
            anchor=Point(ONE, ZERO, ONE),
            domain=lambda x: x > ZERO,
        ),
        "sin": Curve(
            range=partial(_wave_range, Fraction(0)),
            monotony=_wave_monotony,
            convexity=_wave_convexity,
            slope=lambda x, _: curve("cos", x),
            anchor=Point(ZERO, ZERO, ONE),
        ),
        "cos": Curve(
            range=partial(_wave_range, Fraction(-1, 2)),
            monotony=_wave_monotony,
            convexity=_wave_convexity,
            slope=lambda x, _: -curve("sin", x),
            anchor=Point(ZERO, ONE, ZERO),
        ),
    }
)
