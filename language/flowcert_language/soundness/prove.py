"""One rule's verdict: a general proof, a replayed counterexample, or the reason for neither."""

import time
from dataclasses import replace

from flowcert_language import program as p
from flowcert_language.soundness.proof import Gap, Proof
from flowcert_language.soundness.search import Search
from flowcert_language.soundness.smt.solver import OutOfTime, Sink, Solver
from flowcert_language.soundness.symbolic.values import Unsupported
from flowcert_language.soundness.verdicts import RuleResult, Verdict
from flowcert_language.spelling import quote

# A hard query gets this long before the search has its turn, and longer after it.
FIRST_QUERY_SECONDS = 0.5
# With less of a processor than this, a time-out says more of the machine than of the rule.
FAIR_SHARE = 0.25


def prove_rule(
    program: p.Program, rule: p.Rule, seconds: float, sink: Sink | None = None
) -> RuleResult:
    """Takes a shape that inputs can meet, which `roles.shape_roles` checks.

    Z3 can overrun `seconds`, so a hard deadline needs a process that can be killed.
    """
    start, used = time.perf_counter(), time.process_time()
    try:
        result = _Case(program, rule, Solver(seconds, sink)).decide()
    except Exception as error:
        reason = f"a bug in Flowcert's prover, not in the rule ({type(error).__name__}: {error})"
        result = RuleResult.of(rule, Verdict.UNKNOWN, reason=reason, transient=True)
        return replace(result, seconds=time.perf_counter() - start)
    spent = time.perf_counter() - start
    had_chance = result.transient and time.process_time() - used >= FAIR_SHARE * spent
    return replace(result, seconds=spent, limit=seconds if had_chance else None)


class _Case:
    def __init__(self, program: p.Program, rule: p.Rule, solver: Solver) -> None:
        self.program, self.rule, self.solver = program, rule, solver
        self.proof: Proof | None = None
        self.gap: Gap | None = None
        self.obstacle: str | None = None  # why there is no model of the rule at all

    def decide(self) -> RuleResult:
        patience = FIRST_QUERY_SECONDS
        if self.is_proved(patience):
            return RuleResult.of(self.rule, Verdict.PROVED)
        search = self.new_search()
        found = search.run()
        while not found and self.gap and self.gap.is_hard and self.has_time():
            patience *= 4
            if self.is_proved(patience):
                return RuleResult.of(self.rule, Verdict.PROVED)
        if not found and self.has_time() and self.gap and self.gap.obligation is not search.suspect:
            search = self.new_search()
            found = search.run()
        if found:
            return RuleResult.of(self.rule, Verdict.REFUTED, counterexample=found)
        return self.undecided(search)

    def has_time(self) -> bool:
        return time.monotonic() < self.solver.deadline

    def new_search(self) -> Search:
        return Search(self.program, self.rule, self.solver, self.gap)

    def is_proved(self, query_seconds: float) -> bool:
        try:
            self.proof = self.proof or Proof(self.program, self.rule, self.solver)
            self.gap = self.proof.advance(query_seconds)
        except Unsupported as error:
            self.gap, self.obstacle = None, str(error)
        except RecursionError:
            self.gap, self.obstacle = None, "its formulas nest too deeply"
        except OutOfTime:
            self.gap = self.proof.unfinished() if self.proof else None
        else:
            return self.gap is None
        return False

    def undecided(self, search: Search) -> RuleResult:
        gap, verdict, reason = self.gap, Verdict.UNKNOWN, self.reason(search)
        is_plain = gap and not (gap.is_hard or gap.is_in_invariant or gap.reads_traversal)
        is_plain = is_plain and gap and not (gap.reads_iteration or gap.reads_rounded_order)
        if search.cleared and (self.obstacle or is_plain):
            verdict = Verdict.BOUNDED
            width = f" up to fan-in {search.cleared}," if self.rule.operator.has_lists else ""
            reason += f"; no counterexample{width} with short expressions"
        span, transient = gap.obligation.place if gap else None, self.solver.timeouts > 0
        return RuleResult.of(self.rule, verdict, reason=reason, span=span, transient=transient)

    def reason(self, search: Search) -> str:
        if self.obstacle:
            return f"no general proof, as {self.obstacle}"
        if self.gap is None:
            return "the prover ran out of time to write the rule as a formula"
        claim = self.gap.obligation.claim
        statement = claim.value.format(self.program.source.excerpt(self.gap.obligation.span))
        if leaf := self.gap.obligation.leaf:
            statement += f" in the case {quote(self.program.source.excerpt(leaf))}"
        if self.gap.is_hard:
            return f"the solver ran out of time to show that {statement}"
        if self.gap.is_in_invariant:
            return f"no proof that {statement}, and no traversal was found to end outside it"
        if self.gap.reads_traversal:
            weak = f"a traversal's invariant is too weak to show that {statement}"
            return f"{weak}, or the rule makes wrong use of its result"
        if self.gap.reads_iteration:
            advice = "nothing is known of what `iterate` gives, so test the result before using it"
            return f"no proof that {statement}; {advice}"
        if self.gap.reads_rounded_order:
            advice = "the order of `sort` and `best` is known only where the key is a field"
            return f"no proof that {statement}; {advice}"
        if search.spurious:
            return f"no proof that {statement}, and the solver's model does not replay"
        return f"no general proof that {statement}"
