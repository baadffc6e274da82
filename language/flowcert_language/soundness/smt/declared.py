"""What a declared function's profile says of its values at the points where a query applies it."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cache, cached_property
from itertools import pairwise, permutations

from flowcert_language.soundness.smt import calculus
from flowcert_language.soundness.smt.calculus import X, at
from flowcert_language.soundness.smt.curves import is_curve
from flowcert_language.soundness.smt.facts import Facts
from flowcert_language.soundness.smt.profile import Cell, cells_of, least_bend
from flowcert_language.soundness.smt.solver import Solver
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic.terms import TRUE, ZERO, Term

MOST_POINTS = 4


class DeclaredFunction:
    """`result` is the function at the neuron's value `x`."""

    def __init__(self, x: Term, result: Term, solver: Solver) -> None:
        self._x, self._f, self._solver = x, t.replacer(x, X)(result), solver

    @cached_property
    def _cells(self) -> list[Cell]:
        return cells_of(self._f, self._solver)

    @cached_property
    def _bends(self) -> dict[Term, Fraction]:
        """Lower bounds on the second derivatives of f and of -f."""
        found = {each: least_bend(each, self._solver) for each in (self._f, -self._f)}
        return {each: bend for each, bend in found.items() if bend}

    def refutes(self, query: Sequence[Term], seconds: float) -> bool:
        """Whether the formulas cannot hold, given the profile."""
        if not self._cells:
            return False
        others = [each for each in self._points(t.leaves(query)) if each != self._x][:MOST_POINTS]
        facts = Facts(lambda _: TRUE)
        facts.add(self._facts(others))
        whole = list(dict.fromkeys((*query, *facts.formulas)))
        own = _products(*(at(self._f, each) for each in (self._x, *others)))
        # The fewer products the solver sees, the quicker it is: none, all but f's own, and all.
        hidden = (lambda _: True, own.__contains__, lambda _: False)
        attempts = dict.fromkeys(tuple(map(_opaque(each), whole)) for each in hidden)
        first, *later = attempts
        if self._solver.check(first, "goal", seconds).impossible:
            return True
        if any(_has_square(each) for each in query) and others:
            bent = Facts(lambda _: TRUE)
            bent.add([*query, *self._taylor(others, set(t.leaves(query)))])
            actual = _products(at(self._f, self._x))
            later.insert(0, tuple(map(_opaque(actual.__contains__), bent.formulas)))
        return any(self._solver.check(each, "goal", seconds).impossible for each in later)

    def _facts(self, others: Sequence[Term]) -> Iterator[Term]:
        """They hold at any points, so a poor choice of those can only lose a proof."""
        for point in (self._x, *others):
            yield from (self._envelope(cell, point) for cell in self._cells)
        for other in others:
            yield from self._slopes(self._x, other)
            yield from self._slopes(other, self._x)
        for sign in (1, -1):
            yield from self._convexity(sign, others)
            yield from self._valleys(sign, others)

    def _points(self, leaves: Sequence[Term]) -> dict[Term, None]:
        """Each p at which one of f's innermost curves, such as sigma(2 p), is among the leaves."""
        inner = [
            each
            for each in calculus.parts(self._f)
            if is_curve(each) and not any(map(is_curve, calculus.parts(each.args[0])))
        ]
        applied = dict.fromkeys(part for leaf in leaves for part in calculus.parts(leaf))
        found: dict[Term, None] = {}
        for own, leaf in ((a, b) for a in inner for b in applied if a.op == b.op):
            for part in (each for each in calculus.parts(leaf.args[0]) if each.sort is t.Sort.REAL):
                if (trial := at(own.args[0], part)) != ZERO and leaf.args[0] != ZERO:
                    point = t.number(t.monic(leaf.args[0])[0] / t.monic(trial)[0]) * part
                    found |= {point: None} if at(own, point) == leaf else {}
        return found

    def _envelope(self, cell: Cell, x: Term) -> Term:
        """Lines from each end with the cell's extreme slopes, and its chord."""
        y, ends, facts = at(self._f, x), cell.values, list[Term]()
        for end, (low, high) in ends.items():
            below, above = (cell.least, cell.most)[:: 1 if end == cell.start else -1]
            facts += [] if below is None else [y >= _line(end, low, below, x)]
            facts += [] if above is None else [y <= _line(end, high, above, x)]
        if len(ends) == 2 and cell.bend:
            (a, first), (b, last) = ((end, ys[cell.bend > 0]) for end, ys in ends.items())
            chord = _line(a, first, (last - first) / (b - a), x)
            facts.append(t.number(cell.bend) * (chord - y) >= ZERO)
        return _within([cell], x, x) >> t.all_of(facts)

    def _slopes(self, a: Term, b: Term) -> Iterator[Term]:
        """The mean value theorem: where f rises, where it falls, and on the whole."""
        rise = at(self._f, b) - at(self._f, a)
        for run in (run for test in (_rises, _falls, _any) for run in self._runs(test)):
            for sign, slopes in ((1, [c.least for c in run]), (-1, [c.most for c in run])):
                if None not in slopes:
                    least = t.number(min(sign * each for each in slopes if each is not None))
                    yield _within(run, a, b) >> (t.number(sign) * rise >= least * (b - a))

    def _convexity(self, sign: int, others: Sequence[Term]) -> Iterator[Term]:
        """A convex function lies over its tangents and under its chords."""
        f, x = t.number(sign) * self._f, self._x
        for run in self._runs(lambda cell: cell.bend == sign):
            for a in others:
                yield (_within(run, a, x) | _within(run, x, a)) >> (at(f, x) >= _tangent(f, a, x))
            for a, b in permutations(others, 2):
                yield (_within(run, a, x, b) & (a < b)) >> (at(f, x) <= _chord(f, a, b, x))

    def _taylor(self, others: Sequence[Term], known: set[Term]) -> Iterator[Term]:
        """If f'' >= -M everywhere, then f(x) + M x^2 / 2 is convex.

        A chord is spoken of only if the query has its slope among the `known` leaves.
        """
        x = self._x
        for f, bend in self._bends.items():
            half = t.number(-bend / 2)
            yield from (at(f, x) >= _tangent(f, a, x) - half * (x - a) * (x - a) for a in others)
            for a, b in permutations(others, 2):
                line = _chord(f, a, b, x) + t.number(-bend / 8) * ((b - a) * (b - a))
                if known.issuperset(t.leaves([line])):
                    yield ((a <= x) & (x <= b) & (a < b)) >> (at(f, x) <= line)

    def _valleys(self, sign: int, others: Sequence[Term]) -> Iterator[Term]:
        """Where the slope never goes from positive to negative, f is greatest at an end."""
        f, x = t.number(sign) * self._f, self._x
        down, up = (_falls, _rises)[::sign]
        for turn in (c for c in self._cells if c.bend == sign and not down(c) and not up(c)):
            before = [run for run in self._runs(down) if run[-1].end == turn.start is not None]
            after = [run for run in self._runs(up) if run[0].start == turn.end is not None]
            valley = [cell for run in (*before, [turn], *after) for cell in run]
            for a, b in permutations(others, 2):
                lower = (at(f, x) <= at(f, a)) | (at(f, x) <= at(f, b))
                yield _within(valley, a, x, b) >> lower

    def _runs(self, test: Callable[[Cell], bool]) -> list[list[Cell]]:
        """The longest runs of cells that touch, and that all pass the test."""
        runs: list[list[Cell]] = []
        for cell in filter(test, self._cells):
            if runs and runs[-1][-1].end == cell.start:
                runs[-1].append(cell)
            else:
                runs.append([cell])
        return runs


def _products(*sums: Term) -> set[Term]:
    summands = (part for each in sums for part in (each.args if each.op == "+" else (each,)))
    return {rest for _, rest in map(t.split_factor, summands)}


def _opaque(is_hidden: Callable[[Term], bool]) -> Callable[[Term], Term]:
    """Puts a variable for each hidden product. What has no model then had none before."""

    @cache
    def hide(term: Term) -> Term:
        if term.op == "const" or term.op not in t.ARITHMETIC:
            return term
        factor, rest = t.split_factor(term)
        if rest.op == "*" and is_hidden(rest):
            return t.number(factor) * t.unknown("product", rest)
        return t.rebuild(term, tuple(map(hide, term.args)))

    return hide


def _rises(cell: Cell) -> bool:
    return cell.least is not None and cell.least >= 0


def _falls(cell: Cell) -> bool:
    return cell.most is not None and cell.most <= 0


def _any(_: Cell) -> bool:
    return True


def _tangent(f: Term, a: Term, x: Term) -> Term:
    return at(f, a) + at(calculus.derivative(f), a) * (x - a)


def _chord(f: Term, a: Term, b: Term, x: Term) -> Term:
    return at(f, a) + t.divide(at(f, b) - at(f, a), b - a) * (x - a)


def _has_square(formula: Term) -> bool:
    """A rule that allows for a bend does so by the square of a width."""
    products = (each.args for each in calculus.parts(formula) if each.op == "*")
    return any(len(set(factors)) < len(factors) for factors in products)


def _line(start: Fraction, value: Fraction, slope: Fraction, x: Term) -> Term:
    return t.number(value - slope * start) + t.number(slope) * x


def _within(run: Sequence[Cell], *points: Term) -> Term:
    """That the points are in order, and all in the run."""
    start, end = run[0].start, run[-1].end
    after = TRUE if start is None else t.number(start) <= points[0]
    before = TRUE if end is None else points[-1] <= t.number(end)
    return t.all_of((after, *(a <= b for a, b in pairwise(points)), before))
