"""Deciding a leaf in exact arithmetic, one activation path after another.

Floats cannot tell whether outputs that touch the unsafe set enter it. Fractions can, and Z3 decides
linear rows over them, strict ones too.
"""

import time
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.network.exact import Irrational
from flowcert_engine.network.graph import Affine, Network
from flowcert_engine.network.path import trace_exact_path
from flowcert_engine.properties.property import Row
from flowcert_engine.search.goal import left_side
from flowcert_engine.search.leaves import Leaf, Outcome

# Products of long integers in tracing one path, the paths in one leaf, and the time for one query.
MOST_PRODUCTS = 2**21
MOST_PATHS = 32
QUERY_SECONDS = 2.0
# Python refuses to read or write an integer that is much longer.
MOST_DIGITS = 4000


class _Undecided(Exception):
    """A query took too long, or its numbers were too long."""


def is_affordable(network: Network) -> bool:
    terms = [t for layer in network.layers if isinstance(layer, Affine) for t in layer.terms]
    weights = sum(term.weights.shape[0] * term.weights.fan_in for term in terms)
    return weights * (network.input_size + 1) <= MOST_PRODUCTS


def settle_exactly(leaf: Leaf, cases: Mask) -> Outcome:
    """Rule out all the cases, or find a point that meets one, or give up with neither."""
    try:
        point = _unsafe_point(leaf, np.flatnonzero(cases).tolist())
    except (_Undecided, Irrational, OverflowError):
        return Outcome(cases)
    return Outcome(np.zeros_like(cases)) if point is None else Outcome(cases, (point,))


def _unsafe_point(leaf: Leaf, cases: list[int]) -> Floats | None:
    goal, region, solver = leaf.goal, leaf.goal.regions[leaf.region], _Solver(leaf)
    columns = {side: column for column, side in enumerate(goal.sides) if side[1]}
    placed = [[(columns.get(left_side(row)), row) for row in region.cases[case]] for case in cases]
    on_inputs = [
        [_below(_sum(row.inputs.items()), row) for at, row in case if at is None] for case in placed
    ]
    solver.require(_any(map(_all, on_inputs)))
    for _ in range(MOST_PATHS + len(cases)):
        if (x := solver.point()) is None:
            return None
        path = trace_exact_path(leaf.network, x, leaf.pieces)
        live = np.flatnonzero(leaf.can_fail(path.guards.rounded(leaf.magnitude)))
        # The network is continuous, so a path's function also holds on its faces.
        guards = [f"(<= {_form(form)} 0.0)" for form in path.guards.take(live).matrix]
        sides = [_form(form) for form in path.output.matrix]
        unsafe = _any(
            _all(given + [_below(sides[at], row) for at, row in case if at is not None])
            for given, case in zip(on_inputs, placed, strict=True)
        )
        if (found := solver.point(_all([*guards, unsafe]))) is not None:
            return np.asarray(found, dtype=float)
        chosen = np.flatnonzero(~leaf.is_given(path.layers[live], path.neurons[live]))
        solver.require(f"(not {_all(guards[each] for each in chosen)})")
    raise _Undecided


class _Solver:
    """Conditions on the inputs that lie both in the leaf's box and in its region's.

    They are SMT-LIB text, which Z3 reads far faster than its Python API builds terms.
    """

    def __init__(self, leaf: Leaf) -> None:
        import z3

        self._z3, self._context, self._deadline = z3, z3.Context(), leaf.deadline
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._solver.set(ctrl_c=False)  # Its own handler would swallow Ctrl-C.
        self._inputs = {f"x{i}": z3.Real(f"x{i}", self._context) for i in range(len(leaf.lower))}
        box = leaf.goal.regions[leaf.region].box
        lower = map(max, box.lower, map(Fraction, leaf.lower))
        upper = map(min, box.upper, map(Fraction, leaf.upper))
        ranges = zip(map(_number, lower), self._inputs, map(_number, upper), strict=True)
        self.require(_all(f"(<= {low} {x} {high})" for low, x, high in ranges))

    def require(self, condition: str) -> None:
        self._solver.add(self._read(condition))

    def point(self, also: str = "true") -> Any:
        """An array of fractions that meets all that is required and this, or None if none does."""
        left = QUERY_SECONDS if self._deadline is None else self._deadline - time.monotonic()
        if left <= 0:
            raise _Undecided
        self._solver.set(timeout=1 + int(1000 * min(left, QUERY_SECONDS)))
        answer = self._solver.check(self._read(also))
        if answer == self._z3.unsat:
            return None
        if answer != self._z3.sat:
            raise _Undecided
        model = self._solver.model()
        values = [model.eval(x, True).as_string() for x in self._inputs.values()]
        if any(len(value) > MOST_DIGITS for value in values):
            raise _Undecided
        return np.array([Fraction(value) for value in values], object)

    def _read(self, condition: str) -> Any:
        (term,) = self._z3.parse_smt2_string(
            f"(assert {condition})", {}, self._inputs, self._context
        )
        return term


def _all(conditions: Iterable[str]) -> str:
    return f"(and true {' '.join(conditions)})"


def _any(conditions: Iterable[str]) -> str:
    return f"(or false {' '.join(conditions)})"


def _below(side: str, row: Row) -> str:
    return f"({'<' if row.strict else '<='} {side} {_number(row.bound)})"


def _form(form: Any) -> str:
    """Coefficients and then a constant."""
    return f"(+ {_sum(enumerate(form[:-1]))} {_number(form[-1])})"


def _sum(terms: Iterable[tuple[int, Fraction]]) -> str:
    return f"(+ 0.0 {' '.join(f'(* {_number(c)} x{i})' for i, c in terms if c)})"


def _number(value: Fraction) -> str:
    top, bottom = abs(value.numerator), value.denominator
    if max(top, bottom).bit_length() > 3 * MOST_DIGITS:
        raise _Undecided
    return f"(/ {top}.0 {bottom}.0)" if value >= 0 else f"(- (/ {top}.0 {bottom}.0))"
