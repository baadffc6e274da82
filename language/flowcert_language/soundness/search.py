"""Shares a rule's time among the ways of finding a counterexample, the smallest states first."""

import time
from contextlib import suppress

from flowcert_language import program as p
from flowcert_language.soundness import sampling
from flowcert_language.soundness.proof import Gap
from flowcert_language.soundness.shrink import shrink
from flowcert_language.soundness.smt.solver import OutOfTime, Solver
from flowcert_language.soundness.symbolic.values import Unsupported
from flowcert_language.soundness.unrolling import MAX_FAN_IN, WIDE, Unrolling, layouts
from flowcert_language.soundness.verdicts import Counterexample

SHARE = 0.3  # of the time that is left, for each stage
SAMPLING_SECONDS, LONG_SAMPLING_SECONDS, UNROLLING_SECONDS = 0.4, 1.0, 1.5


class Search:
    """`suspect` is the obligation that has no general proof, if the prover got that far."""

    def __init__(self, program: p.Program, rule: p.Rule, solver: Solver, gap: Gap | None) -> None:
        self._program, self._rule, self._solver = program, rule, solver
        self.suspect = gap.obligation if gap else None
        self._reads_traversal = bool(gap and gap.reads_traversal)
        self.spurious = False  # whether a model has failed to replay
        self.cleared = MAX_FAN_IN  # up to which there is no counterexample

    def run(self) -> Counterexample | None:
        """Small states for the suspect, then random ones, then small ones for the rest."""
        if self._reads_traversal and (early := self._cut_short()):
            return self._sample() or early
        found = self._unroll(others=False) or self._sample() or self._unroll(others=True)
        return found or self._further()

    def _cut_short(self) -> Counterexample | None:
        """The proof covers every stop, so a map must be sound for the terms that any leaves."""
        seconds = min(SAMPLING_SECONDS, self._share())
        return sampling.search(self._program, self._rule, seconds, rounds=(0, 1))

    def _further(self) -> Counterexample | None:
        """Wide states if the small ones are cleared, and else more random ones."""
        if self.cleared < MAX_FAN_IN:
            return self._sample(LONG_SAMPLING_SECONDS, seed=2)
        return self._widen() if self._rule.operator.has_lists else None

    def _share(self) -> float:
        return SHARE * (self._solver.deadline - time.monotonic())

    def _sample(self, seconds: float = SAMPLING_SECONDS, seed: int = 0) -> Counterexample | None:
        seconds = min(seconds, self._share())
        return sampling.search(self._program, self._rule, seconds, seed) if seconds > 0 else None

    def _unroll(self, *, others: bool) -> Counterexample | None:
        solver = self._solver.limited(min(UNROLLING_SECONDS, self._share()))
        for layout in layouts(self._program, self._rule):
            try:
                unrolling = Unrolling(self._program, self._rule, layout, solver)
                found = unrolling.search(self.suspect, others=others)
            except (OutOfTime, Unsupported, RecursionError):
                self.cleared = min(self.cleared, layout.fan_in - 1)
                break
            if found.counterexample:
                return found.counterexample
            if found.spurious or found.undecided:
                self.cleared = min(self.cleared, layout.fan_in - 1)
            if found.spurious:
                self.spurious = True
                break
        self._solver.timeouts = solver.timeouts
        return None

    def _widen(self) -> Counterexample | None:
        """What is found is narrowed again, as far as it stays a counterexample."""
        program, rule = self._program, self._rule
        solver = self._solver.limited(min(UNROLLING_SECONDS, self._share()))
        with suppress(OutOfTime, Unsupported, RecursionError):
            for layout in WIDE:
                unrolling = Unrolling(program, rule, layout, solver)
                found = unrolling.search(self.suspect, others=not self.suspect).counterexample
                if found:
                    return shrink(program, rule, found)
        self._solver.timeouts = solver.timeouts
        return None
