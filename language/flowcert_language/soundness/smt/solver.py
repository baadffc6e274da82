"""The one place that asks Z3."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from itertools import count
from typing import Any

import z3

from flowcert_language.soundness.smt.smtlib import Script, script
from flowcert_language.soundness.symbolic.terms import FALSE, TRUE, Sort, Term, number

Sink = Callable[[str, str], None]  # of a file-safe name and a whole SMT-LIB file
Model = Mapping[Term, Fraction]  # a truth is 0 or 1, and a missing leaf may be anything

# Seconds for each strategy, which double with each round. nlsat rarely wins on curves.
FIRST_ATTEMPT, FIRST_ATTEMPT_ON_CURVES = 0.06, 0.025


class Satisfiability(Enum):
    UNSATISFIABLE = "unsat"
    SATISFIABLE = "sat"
    UNDECIDED = "unknown"


class OutOfTime(Exception):
    """The solver's time is used up."""


@dataclass(frozen=True)
class Answer:
    """An irrational value in the `model` is rounded."""

    status: Satisfiability
    model: Model = field(default_factory=dict)

    @property
    def impossible(self) -> bool:
        return self.status is Satisfiability.UNSATISFIABLE

    def constant(self, leaf: Term) -> Term:
        value = self.model.get(leaf, 0)
        return (TRUE if value else FALSE) if leaf.sort is Sort.BOOL else number(value)

    @property
    def found(self) -> bool:
        return self.status is Satisfiability.SATISFIABLE


@lru_cache(maxsize=8)
def _strategies(thread: int) -> tuple[Any, ...]:
    """nlsat, which is complete but erratic, then case splits over multiplied-out polynomials.

    A context is slow to make and belongs to one thread.
    """
    context = z3.Context()

    def tactic(name: str, **options: object) -> Any:
        return z3.With(z3.Tactic(name, context), **options)

    return (
        tactic("qfnra-nlsat"),
        z3.Then(
            tactic("simplify"),
            tactic("solve-eqs"),
            tactic("blast-term-ite"),
            tactic("simplify", som=True, som_blowup=10_000),
            tactic("smt"),
            ctx=context,
        ),
    )


class Solver:
    """`timeouts` counts how often a time limit has cut work short."""

    def __init__(self, seconds: float, sink: Sink | None = None) -> None:
        self.deadline = time.monotonic() + seconds
        self.timeouts = 0
        self._sink = sink
        self._serials = count(1)

    def limited(self, seconds: float) -> "Solver":
        """A solver for part of the time, whose queries go to the same sink."""
        part = copy(self)
        part.deadline = time.monotonic() + seconds
        return part

    def check_time(self) -> float:
        """The seconds that are left, if any are."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            self.timeouts += 1
            raise OutOfTime
        return left

    def check(self, formulas: Sequence[Term], purpose: str, seconds: float) -> Answer:
        """Whether the formulas can all hold. A time-out or a failure in Z3 is `UNDECIDED`."""
        if FALSE in formulas:
            return Answer(Satisfiability.UNSATISFIABLE)
        query = script(formulas)
        answer = self._run(query, min(self.check_time(), seconds))
        self.timeouts += answer.status is Satisfiability.UNDECIDED
        if self._sink:
            name = f"{next(self._serials):03}-{purpose}"
            self._sink(name, query.standalone(purpose, answer.status.value))
        return answer

    def _run(self, query: Script, seconds: float) -> Answer:
        has_curves = any(each.op == "sigma" for each in query.variables.values())
        attempt = FIRST_ATTEMPT_ON_CURVES if has_curves else FIRST_ATTEMPT
        end = time.monotonic() + seconds
        while True:
            for strategy in _strategies(threading.get_ident()):
                left = end - time.monotonic()
                if left <= 0:
                    return Answer(Satisfiability.UNDECIDED)
                solver = strategy.solver()
                # Z3's own Ctrl-C handler would keep the signal from ending a later wait.
                solver.set(timeout=max(1, round(1000 * min(attempt, left))), ctrl_c=False)
                solver.from_string(query.text)
                result = solver.check()
                if result == z3.unsat:
                    return Answer(Satisfiability.UNSATISFIABLE)
                if result == z3.sat:
                    return _read_model(solver.model(), query)
            attempt *= 2


def _read_model(model: Any, query: Script) -> Answer:
    values = {}
    for declaration in model.decls():
        leaf = query.variables.get(declaration.name())
        if leaf is None:
            continue
        value = model[declaration]
        if leaf.sort is Sort.BOOL:
            values[leaf] = Fraction(z3.is_true(value))
            continue
        if isinstance(value, z3.AlgebraicNumRef):
            value = value.approx(20)
        values[leaf] = Fraction(value.as_string())
    return Answer(Satisfiability.SATISFIABLE, values)
