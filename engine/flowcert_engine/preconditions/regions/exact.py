"""A polytope in exact arithmetic, for the questions that floats cannot settle."""

import math

from flowcert_engine.numerics import smt
from flowcert_engine.preconditions.regions.polytope import Polytope


def polytope_terms(polytope: Polytope) -> list[str]:
    """In SMT-LIB: the finite sides of the box, and then the rows."""
    terms = [
        f"({relation} X_{i} {smt.number(end)})"
        for relation, ends in ((">=", polytope.lower), ("<=", polytope.upper))
        for i, end in enumerate(ends)
        if math.isfinite(end)
    ]
    rows = zip(polytope.coefficients, polytope.bounds, polytope.strict, strict=True)
    return terms + [smt.below(smt.products(enumerate(row)), *rest) for row, *rest in rows]


def has_member(polytope: Polytope) -> bool | None:
    """Whether any real point is a member. None if that is too costly to tell."""
    if polytope.coefficients.size > smt.MOST_COEFFICIENTS:
        return None
    try:
        solver = smt.LinearSolver(len(polytope.lower))
        solver.require(*polytope_terms(polytope))
        return solver.is_possible()
    except smt.Undecided:
        return None
