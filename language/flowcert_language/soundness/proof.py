"""The general proof of a rule: for every fan-in, depth and weight."""

from collections.abc import Iterator
from dataclasses import dataclass

from flowcert_language import program as p
from flowcert_language.soundness import cases
from flowcert_language.soundness.smt.reasoner import Reasoner
from flowcert_language.soundness.smt.solver import Answer, Satisfiability, Solver
from flowcert_language.soundness.symbolic.evaluator import Scope
from flowcert_language.soundness.symbolic.general import General
from flowcert_language.soundness.symbolic.obligations import Claim, Obligation
from flowcert_language.soundness.symbolic.operators import operation
from flowcert_language.soundness.symbolic.terms import Term, subterms

# An obligation that has cases is tried whole for this long. If that is slow, they are quicker.
WHOLE_SECONDS = 0.06


@dataclass(frozen=True)
class Gap:
    """An obligation with no proof. A model here may be one that no real state matches."""

    obligation: Obligation
    answer: Answer

    @property
    def is_hard(self) -> bool:
        """Whether more time might close the gap."""
        return not self.answer.found

    @property
    def is_in_invariant(self) -> bool:
        return self.obligation.claim in (Claim.ENTRY, Claim.STEP)

    @property
    def reads_traversal(self) -> bool:
        """Whether the gap is in the use of a result of which only its invariant is known."""
        leaves = (each for each in self.answer.model if each.op == "unknown")
        return not self.is_in_invariant and any(
            subject.data == "traversal" for leaf in leaves for subject in leaf.args
        )

    @property
    def reads_iteration(self) -> bool:
        return any(each.op == "iterate" for each in self._parts())

    @property
    def reads_rounded_order(self) -> bool:
        return any(each.op == "ranking" and not each.data[1] for each in self._parts())

    def _parts(self) -> Iterator[Term]:
        return subterms((self.obligation.guard, self.obligation.goal))


class Proof:
    """Goes through the obligations in order, since each may rest on those before it."""

    def __init__(self, program: p.Program, rule: p.Rule, solver: Solver) -> None:
        evaluator = General(program.shape, rule, solver.check_time)
        meaning = operation(evaluator, rule.operator)
        evaluator.run(rule.body, Scope(meaning.variables))
        self._reasoner = Reasoner(evaluator, solver, meaning)
        distinct: dict[object, Obligation] = {}
        for each in evaluator.obligations:
            distinct.setdefault((each.guard, each.goal), each)
        self._open = list(distinct.values())[::-1]
        self._forks = evaluator.forks

    def advance(self, seconds: float) -> Gap | None:
        """Proves what is left, up to a gap. `seconds` is for one query."""
        while self._open:
            each = self._open[-1]
            leaves = cases.leaves(each, self._forks)
            # Facts about curves grow with the cube of their points, so few points are best.
            if not (leaves and cases.has_curves(each)):
                is_brief = leaves and not each.goal.height  # A sum's lemmas need their time.
                answer = self._refute(each, min(seconds, WHOLE_SECONDS) if is_brief else seconds)
                if not (answer.impossible or leaves):
                    return Gap(each, answer)
                leaves = [] if answer.impossible else leaves
            self._open[-1:] = reversed(leaves)
        return None

    def _refute(self, obligation: Obligation, seconds: float) -> Answer:
        for each in cases.generalisations(obligation):
            answer = self._reasoner.refute(each.guard, each.goal, seconds, each.known)
            if answer.impossible:
                break
        return answer

    def unfinished(self) -> Gap:
        """Where `advance` was when the time ran out."""
        return Gap(self._open[-1], Answer(Satisfiability.UNDECIDED))
