"""Regions as SMT-LIB terms, for export and for the questions that floats cannot settle."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.properties.property import Row

# Z3 answers within moments up to this many coefficients, and is not asked beyond.
EXACT_COEFFICIENTS = 10_000
EXACT_MILLISECONDS = 2_000


def declarations(letter: str, count: int) -> list[str]:
    return [f"(declare-const {letter}_{i} Real)" for i in range(count)]


def joined(operator: str, terms: Iterable[str], empty: str, separator: str = " ") -> str:
    listed = list(terms)
    if len(listed) < 2:
        return listed[0] if listed else empty
    return f"({operator}{separator}{separator.join(listed)})"


def polytope_terms(polytope: Polytope) -> list[str]:
    """The finite sides of the box, and then the rows."""
    terms = [
        f"({relation} X_{i} {_number(end)})"
        for relation, ends in ((">=", polytope.lower), ("<=", polytope.upper))
        for i, end in enumerate(ends)
        if math.isfinite(end)
    ]
    rows = zip(polytope.coefficients, polytope.bounds, polytope.strict, strict=True)
    for row, bound, strict in rows:
        terms.append(_comparison([(f"X_{i}", row[i]) for i in np.flatnonzero(row)], bound, strict))
    return terms


def row_term(row: Row) -> str:
    sides = (("X", row.inputs), ("Y", row.outputs))
    terms = [(f"{letter}_{k}", c) for letter, side in sides for k, c in side.items()]
    return _comparison(terms, row.bound, row.strict)


def has_member(polytope: Polytope) -> bool | None:
    """Whether any real point is a member, exactly. None if that is too costly to tell."""
    if polytope.coefficients.size > EXACT_COEFFICIENTS:
        return None
    import z3

    solver = z3.SimpleSolver()
    solver.set(timeout=EXACT_MILLISECONDS, ctrl_c=False)
    asserts = [f"(assert {term})" for term in polytope_terms(polytope)]
    solver.from_string("\n".join(declarations("X", len(polytope.lower)) + asserts))
    answer = solver.check()
    return None if answer == z3.unknown else bool(answer == z3.sat)


def _comparison(terms: list[tuple[str, Any]], bound: Any, strict: bool) -> str:
    total = joined(
        "+", (name if c == 1 else f"(* {_number(c)} {name})" for name, c in terms), "0.0"
    )
    return f"({'<' if strict else '<='} {total} {_number(bound)})"


def _number(value: float | Fraction) -> str:
    top, bottom = value.as_integer_ratio()
    text = f"{abs(top)}.0" if bottom == 1 else f"(/ {abs(top)}.0 {bottom}.0)"
    return f"(- {text})" if value < 0 else text
