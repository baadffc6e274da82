"""Whether the postcondition holds for all the inputs of a box that take one path."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from flowcert_engine.preconditions.paths.conditions import CHEAP_PRODUCTS, Conditions, products
from flowcert_engine.preconditions.paths.derive import MOST_INPUTS_WITH_FACES, conditions_of
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import Extent, extent_of
from flowcert_engine.preconditions.results import DEFAULT_SECONDS, Verification
from flowcert_engine.properties.property import Region
from flowcert_engine.search.results import Counterexample, Verdict
from flowcert_engine.search.witness import Run, confirm
from flowcert_language.errors import InputError


def verify_path(
    problem: Problem, run: Run, *, exact: bool = False, timeout: float = DEFAULT_SECONDS
) -> Verification:
    """`run` is the user's own model, which must confirm a counterexample."""
    started = time.monotonic()
    verdict, witness = _decide(problem, run, exact, started + timeout)
    if verdict is Verdict.UNKNOWN and not exact and products(problem.network) <= CHEAP_PRODUCTS:
        # Rounding hides a postcondition that is just met. A weight may be irrational, though.
        with suppress(InputError):
            verdict, witness = _decide(replace(problem, written=None), run, True, started + timeout)
    return Verification(problem, verdict, witness, time.monotonic() - started)


def _decide(
    problem: Problem, run: Run, exact: bool, deadline: float
) -> tuple[Verdict, Counterexample | None]:
    x = problem.required_input()
    enclosing = Polytope.of_box(*problem.required_box("Verifying a path"))
    box = problem.stated_box or enclosing.exact_box()
    found = conditions_of(problem, exact)[0]
    path, verdict = found.guards.cutting(), Verdict.HOLDS
    if exact and len(x) <= MOST_INPUTS_WITH_FACES:
        # Unlike a polytope's own box, a row can end at one tenth.
        faces = enclosing.faces(np.array(box.lower), np.array(box.upper), "box")
        path &= Conditions(faces, faces)
    count = len(problem.postcondition.clauses)
    for clause in found.clauses[count:]:
        if len(clause) > 1:
            raise InputError("--verify works on one convex region. Give --where without `or`.")
        path &= clause
    unsafe = Region(box, problem.postcondition.unsafe_cases())
    for clause in found.clauses[:count]:
        if time.monotonic() > deadline:
            return Verdict.TIMEOUT, None
        broken = path & ~clause
        extent, point = extent_of(broken.inner, broken.outer, deadline=deadline)
        if extent is Extent.EMPTY:
            continue
        verdict = Verdict.TIMEOUT if time.monotonic() > deadline else Verdict.UNKNOWN
        for candidate in (point, x):
            witness = (
                None if candidate is None else confirm(run, problem.network, unsafe, candidate)
            )
            # Confirming may move the point, so it is the witness that must take the path.
            if witness and path.inner.contains(np.array([witness.input]))[0]:
                return Verdict.VIOLATED, witness
    return verdict, None
