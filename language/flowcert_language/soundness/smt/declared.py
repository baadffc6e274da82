"""What a declared function's profile says of its values at the points where a query applies it."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cache, cached_property
from itertools import pairwise, permutations

from flowcert_language.soundness.smt import calculus
from flowcert_language.soundness.smt.calculus import X, at
from flowcert_language.soundness.smt.curves import is_curve
from flowcert_language.soundness.smt.facts import Facts
from flowcert_language.soundness.smt.profile import Cell, cells_of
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

    def refutes(self, query: Sequence[Term], seconds: float) -> bool:
        """Whether the formulas cannot hold, given the profile."""
        if not self._cells:
            return False
        others = [each for each in self._points(t.leaves(query)) if each != self._x][:MOST_POINTS]
        facts = Facts(lambda _: TRUE)
        facts.add(self._facts(others))
        whole = list(dict.fromkeys((*query, *facts.formulas)))
        values = (at(self._f, each) for each in (self._x, *others))
        summands = (part for e in values for part in (e.args if e.op == "+" else (e,)))
        own = {rest for _, rest in map(t.split_factor, summands)}
        # The fewer products the solver sees, the quicker it is: none, all but f's own, and all.
        hidden = (lambda _: True, own.__contains__, lambda _: False)
        attempts = dict.fromkeys(tuple(map(_opaque(each), whole)) for each in hidden)
        return any(self._solver.check(each, "goal", seconds).impossible for each in attempts)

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
                tangent = at(f, a) + at(calculus.derivative(f), a) * (x - a)
                yield (_within(run, a, x) | _within(run, x, a)) >> (at(f, x) >= tangent)
            for a, b in permutations(others, 2):
                chord = at(f, a) + t.divide(at(f, b) - at(f, a), b - a) * (x - a)
                yield (_within(run, a, x, b) & (a < b)) >> (at(f, x) <= chord)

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


def _line(start: Fraction, value: Fraction, slope: Fraction, x: Term) -> Term:
    return t.number(value - slope * start) + t.number(slope) * x


def _within(run: Sequence[Cell], *points: Term) -> Term:
    """That the points are in order, and all in the run."""
    start, end = run[0].start, run[-1].end
    after = TRUE if start is None else t.number(start) <= points[0]
    before = TRUE if end is None else points[-1] <= t.number(end)
    return t.all_of((after, *(a <= b for a, b in pairwise(points)), before))
