"""Linear arithmetic over the rationals, for what floats cannot settle. The engine's one use of Z3.

Conditions are SMT-LIB text over X_0, X_1, ..., which Z3 reads far faster than its API builds terms.
"""

import time
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from flowcert_engine.numerics.rationals import Fractions

QUERY_SECONDS = 2.0
# Z3 answers within moments up to this many coefficients, and should not be asked beyond.
MOST_COEFFICIENTS = 10_000
# Python refuses to read or write an integer that is much longer.
MOST_DIGITS = 4000


class Undecided(Exception):
    """A query took too long, or its numbers were too long."""


def number(value: float | Fraction) -> str:
    top, bottom = value.as_integer_ratio()
    if max(abs(top), bottom).bit_length() > 3 * MOST_DIGITS:
        raise Undecided
    text = f"{abs(top)}.0" if bottom == 1 else f"(/ {abs(top)}.0 {bottom}.0)"
    return f"(- {text})" if value < 0 else text


def joined(operator: str, terms: Iterable[str], separator: str = " ") -> str:
    """`and`, `or` or `+` of any number of terms."""
    listed = list(terms)
    if len(listed) < 2:
        return listed[0] if listed else {"and": "true", "or": "false", "+": "0.0"}[operator]
    return f"({operator}{separator}{separator.join(listed)})"


def products(terms: Iterable[tuple[int, Any]], letter: str = "X") -> list[str]:
    return [f"{letter}_{i}" if c == 1 else f"(* {number(c)} {letter}_{i})" for i, c in terms if c]


def below(summands: Iterable[str], bound: float | Fraction, strict: bool = False) -> str:
    return f"({'<' if strict else '<='} {joined('+', summands)} {number(bound)})"


def between(index: int, low: float | Fraction, high: float | Fraction) -> str:
    return f"(<= {number(low)} X_{index} {number(high)})"


class LinearSolver:
    """Conditions on `size` reals. Each query raises `Undecided` rather than guess."""

    def __init__(self, size: int, deadline: float | None = None) -> None:
        import z3

        self._z3, self._context, self._deadline = z3, z3.Context(), deadline
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._reals = {f"X_{i}": z3.Real(f"X_{i}", self._context) for i in range(size)}

    def require(self, *conditions: str) -> None:
        self._solver.add(self._read(joined("and", conditions)))

    def is_possible(self, also: str = "true") -> bool:
        return self._check(self._solver, self._read(also))

    def point(self, also: str = "true") -> Fractions | None:
        """One that meets all that is required and this, or None if there is none."""
        return self._values(self._solver) if self.is_possible(also) else None

    def nearest(self, target: Sequence[Fraction]) -> Fractions | None:
        """As `point`, but at about the least L1 distance from the target."""
        optimiser = self._optimiser()
        gaps = [x - value for x, value in zip(self._reals.values(), target, strict=True)]
        optimiser.minimize(self._z3.Sum([self._z3.If(gap > 0, gap, -gap) for gap in gaps]))
        return self._values(optimiser) if self._check(optimiser) else None

    def extremes(self, sides: Sequence[tuple[int, int]]) -> list[Fraction | None]:
        """For each (i, sign), a bound on sign * X_i, or None. Some point must be possible.

        The optimiser proposes the bounds, and a plain query proves them.
        """
        optimiser = self._optimiser()
        optimiser.set(priority="box")
        goals = [optimiser.maximize(sign * self._reals[f"X_{i}"]) for i, sign in sides]
        self._check(optimiser)
        found = [goal.upper_values() for goal in goals]  # Infinite, finite and infinitesimal parts.
        ends = [None if _fraction(each[0]) else _fraction(each[1]) for each in found]
        pairs = zip(sides, ends, strict=True)
        kept = (below(products([side]), end) for side, end in pairs if end is not None)
        if self.is_possible(f"(not {joined('and', kept)})"):
            raise Undecided
        return ends

    def _optimiser(self) -> Any:
        optimiser = self._z3.Optimize(ctx=self._context)
        optimiser.add(self._solver.assertions())
        return optimiser

    def _check(self, solver: Any, *assumptions: Any) -> bool:
        left = QUERY_SECONDS if self._deadline is None else self._deadline - time.monotonic()
        if left <= 0:
            raise Undecided
        # Z3's own handler would swallow Ctrl-C.
        solver.set(timeout=1 + int(1000 * min(left, QUERY_SECONDS)), ctrl_c=False)
        answer = solver.check(*assumptions)
        if answer not in (self._z3.sat, self._z3.unsat):
            raise Undecided
        return bool(answer == self._z3.sat)

    def _values(self, solver: Any) -> Fractions:
        model = solver.model()
        return np.array([_fraction(model.eval(x, True)) for x in self._reals.values()], object)

    def _read(self, condition: str) -> Any:
        (term,) = self._z3.parse_smt2_string(
            f"(assert {condition})", {}, self._reals, self._context
        )
        return term


def _fraction(numeral: Any) -> Fraction:
    if len(text := numeral.as_string()) > MOST_DIGITS:
        raise Undecided
    return Fraction(text)
