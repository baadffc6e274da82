"""`Ct` values: a formula over linear comparisons in each row, and its linear relaxation."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.numerics.lp import LinearProgram
from flowcert_engine.numerics.rounding import add_down
from flowcert_engine.runtime.blocks.kinds import Sparse, offsets
from flowcert_engine.runtime.values.forms import Form
from flowcert_engine.runtime.values.numbers import Truth

# A neuron is named by layer * LAYER + its place in the layer.
LAYER = 2**32
# The solver's columns range this many times further than any neuron does, which leaves the optimum
# to the certifier's own constraints. The duals' error counts only as far as neurons range.
COLUMN_ROOM = 2.0**12


class Linear(NamedTuple):
    """An expression whose exact value is factors . neurons + c, for some c from low to high."""

    neurons: Indices
    factors: Floats
    low: float
    high: float

    def negated(self) -> "Linear":
        return Linear(self.neurons, -self.factors, -self.high, -self.low)


@dataclass(frozen=True, eq=False)
class Comparison:
    """expression `symbol` 0"""

    expression: Linear
    symbol: str


@dataclass(frozen=True, eq=False)
class Compound:
    """`either` is one of its two parts, and it is not known which."""

    connective: Literal["and", "or", "not", "either"]
    parts: tuple["Formula", ...]


Formula = bool | Comparison | Compound


class Constraints(NamedTuple):
    formulas: np.ndarray[Any, np.dtype[np.object_]]

    def take(self, rows: Indices) -> "Constraints":
        return Constraints(self.formulas[rows])


def _collect(formulas: Iterable[Formula]) -> Constraints:
    return Constraints(np.fromiter(formulas, dtype=object))


def linear_rows(form: Form, count: int) -> list[Linear]:
    constant = form.constant.spread(count)
    blocks = {source: block.explicit().to_sparse() for source, block in form.blocks.items()}
    rows = np.concatenate([np.empty(0, np.intp), *(block.rows for block in blocks.values())])
    names = [np.empty(0, np.intp), *(s * LAYER + block.columns for s, block in blocks.items())]
    factors = [np.empty(0), *(block.values for block in blocks.values())]
    order, cuts = np.argsort(rows, kind="stable"), np.cumsum(np.bincount(rows, minlength=count))
    terms = (np.split(np.concatenate(each)[order], cuts[:-1]) for each in (names, factors))
    return list(map(Linear, *terms, constant.lower().tolist(), constant.upper().tolist()))


def compare(symbol: str, difference: Form, count: int) -> Constraints:
    return _collect(Comparison(row, symbol) for row in linear_rows(difference, count))


def from_truth(truth: Truth, count: int) -> Constraints:
    surely, maybe = (np.broadcast_to(mask, count).tolist() for mask in truth.masks)
    pairs = zip(surely, maybe, strict=True)
    return _collect(a if a == b else Compound("either", (a, b)) for a, b in pairs)


def connect(connective: Literal["and", "or", "not", "either"], *parts: Constraints) -> Constraints:
    rows = zip(*(part.formulas for part in parts), strict=True)
    return _collect(Compound(connective, row) for row in rows)


# What a formula implies: all of some rows `expression <= 0` and choices, which are lists of cases.
Implied = list["Linear | list[Implied]"]
FALSE = Linear(np.empty(0, np.intp), np.empty(0), 1.0, 1.0)


def implied(formula: Formula, holds: bool = True) -> Implied:
    """What follows from the formula, or from its negation. Strictness is given up."""
    if isinstance(formula, Comparison):
        row = formula.expression
        if not np.isfinite([row.low, row.high, row.factors.sum()]).all():
            return []
        if formula.symbol in ("<", "<="):
            return [row if holds else row.negated()]
        return [row, row.negated()] if (formula.symbol == "==") == holds else []
    if not isinstance(formula, Compound):
        return [] if formula == holds else [FALSE]
    if formula.connective == "not":
        return implied(formula.parts[0], not holds)
    cases = [implied(part, holds) for part in formula.parts]
    if formula.connective == ("and" if holds else "or"):
        return [each for case in cases for each in case]
    cases = [case for case in cases if not any(each is FALSE for each in case)] or [[FALSE]]
    if len(cases) == 1:
        return cases[0]
    return [cases] if all(cases) else []


def _neurons(facts: Implied) -> Iterator[int]:
    for fact in facts:
        if isinstance(fact, Linear):
            yield from fact.neurons.tolist()
        else:
            for case in fact:
                yield from _neurons(case)


def _distributed(facts: Implied) -> Implied:
    """Each case of a choice also gets the rows beside it that speak of the same neurons.

    That changes no solution, but the hull of bounded cases is far tighter.
    """
    rows = [fact for fact in facts if isinstance(fact, Linear)]
    result: Implied = [*rows]
    for choice in (fact for fact in facts if not isinstance(fact, Linear)):
        neurons = set(_neurons([choice]))
        beside = [row for row in rows if neurons.issuperset(row.neurons.tolist())]
        result.append([_distributed([*case, *beside]) for case in choice])
    return result


class Relaxation:
    """A linear program that every point meeting some formulas meets.

    A choice becomes the convex hull of its cases (Balas): the point is a sum of one share for each
    case, and each share meets its case with the constants scaled by the share's weight.
    """

    def __init__(self, formulas: Sequence[Formula], largest: float) -> None:
        facts = [fact for formula in formulas for fact in _distributed(implied(formula))]
        self._rows: list[tuple[list[int], list[float], float]] = []
        self._is_weight = [True]
        self.columns = self._new_columns(facts)
        self._add(facts, self.columns, weight=0)
        self._reach = COLUMN_ROOM * max(1.0, largest)
        columns, factors, lower = zip(*self._rows, strict=True) if self._rows else ((), (), ())
        matrix = Sparse(
            np.array([factor for row in factors for factor in row], float),
            np.array([column for row in columns for column in row], np.intp),
            offsets(np.array([len(row) for row in columns], np.intp)),
            len(self._is_weight),
        )
        sides = np.array(lower, float), np.zeros(len(lower))
        # The solver's units, and so its tolerances, follow the first ranges that it is given.
        true_ranges = self._ranges(self._reach / COLUMN_ROOM)
        self._program = LinearProgram(matrix.to_scipy(), *sides, *true_ranges)
        self._program.set_column_ranges(*self._ranges(self._reach))

    def minimum(self, objective: Linear, deadline: float | None) -> float:
        """A lower bound, which is -inf if the constraints are unbounded or infeasible."""
        places = [self.columns.get(neuron, 0) for neuron in objective.neurons.tolist()]
        if 0 in places or not np.isfinite([objective.low, *objective.factors]).all():
            return -math.inf
        costs = np.zeros(len(self._is_weight))
        costs[places] = objective.factors
        found = self._program.minimize(costs, deadline, self._ranges(self._reach / COLUMN_ROOM))
        if found.point is None or found.value is None:
            return -math.inf
        if np.abs(found.point[places]).max(initial=0) > self._reach / COLUMN_ROOM * 8:
            # An optimum this far out is not the constraints' own if it moves with the ranges.
            self._program.set_column_ranges(*self._ranges(2 * self._reach))
            further = self._program.minimize(costs, deadline).value
            self._program.set_column_ranges(*self._ranges(self._reach))
            if further is None or not math.isclose(
                further, found.value, rel_tol=1e-6, abs_tol=1e-6
            ):
                return -math.inf
        return float(add_down(np.asarray(found.bound), np.asarray(objective.low)))

    def _ranges(self, reach: float) -> tuple[Floats, Floats]:
        lower, upper = np.where(self._is_weight, 0, -reach), np.where(self._is_weight, 1, reach)
        lower[0] = 1
        return lower, upper

    def _new_columns(self, facts: Implied) -> dict[int, int]:
        neurons, first = dict.fromkeys(_neurons(facts)), len(self._is_weight)
        self._is_weight += [False] * len(neurons)
        return {neuron: first + k for k, neuron in enumerate(neurons)}

    def _add(self, facts: Implied, columns: dict[int, int], weight: int) -> None:
        for fact in facts:
            if isinstance(fact, Linear):
                places = [columns[neuron] for neuron in fact.neurons.tolist()]
                self._rows.append(([*places, weight], [*fact.factors, fact.low], -math.inf))
                continue
            shares = [self._new_columns([fact]) for _ in fact]
            weights = [len(self._is_weight) + k for k in range(len(fact))]
            self._is_weight += [True] * len(fact)
            totals = [(columns[n], [share[n] for share in shares]) for n in shares[0]]
            for whole, parts in [(weight, weights), *totals]:
                self._rows.append(([whole, *parts], [-1.0] + [1.0] * len(parts), 0.0))
            for case, share, case_weight in zip(fact, shares, weights, strict=True):
                self._add(case, share, case_weight)
