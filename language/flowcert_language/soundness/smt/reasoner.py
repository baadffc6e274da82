"""Proves a formula about any network, with more facts and lemmas each time that it fails."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from flowcert_language import program as p
from flowcert_language.soundness.smt import curves, sums
from flowcert_language.soundness.smt.declared import DeclaredFunction
from flowcert_language.soundness.smt.facts import Facts, count_of
from flowcert_language.soundness.smt.solver import Answer, Satisfiability, Solver
from flowcert_language.soundness.smt.sums import CauchySchwarz, Lemma
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.evaluator import CURR, Evaluator
from flowcert_language.soundness.symbolic.operators import Operation
from flowcert_language.soundness.symbolic.terms import TRUE, Sort, Term
from flowcert_language.types import Scalar
from flowcert_language.walk import reachable

EFFORTS = 3
MAX_NESTING = 3  # of sums within the terms of sums
LAYER = t.unknown("layer", CURR)

Guess = TypeVar("Guess", bound=Lemma | CauchySchwarz)


@dataclass(frozen=True)
class Attempt:
    """`known` counts the usable assumptions; `opened` has the domains whose lemmas are pending."""

    effort: int
    known: int
    seconds: float
    opened: tuple[Term, ...] = ()


class Reasoner:
    """Goals must come in the order of their obligations, as lemmas are kept for later ones."""

    def __init__(
        self, evaluator: Evaluator, solver: Solver, operation: Operation | None = None
    ) -> None:
        self._evaluator = evaluator
        self._solver = solver
        self._fact = operation.fact if operation else TRUE
        result = operation.result if operation else None
        self._definitions = {v.value_of(CURR): result} if result else {}
        self._is_forward = result is not None
        self._guesses = sums.GoalLemmas(self._definitions)
        applied = operation and operation.applied
        self._declared = DeclaredFunction(*applied, solver) if applied else None
        self._neurons: dict[Term, Term] = {}
        # With each list, how many time-outs it has met, and so may lack a lemma for.
        self._lemmas: dict[object, tuple[list[Any], int]] = {}

    def about(self, neuron: Term) -> Term:
        """Every neuron meets the shape, except for `curr` before its fields are set."""
        if neuron not in self._neurons:
            is_set = neuron != CURR or self._evaluator.curr_is_set
            value = v.value_of(neuron)
            definition = t.equal(value, self._definitions.get(value, value))
            shape = self._evaluator.meets_shape(
                neuron, nodes=self._assumed(neuron) if is_set else ()
            )
            self._neurons[neuron] = shape & definition
        return self._neurons[neuron]

    def _assumed(self, neuron: Term) -> list[p.Expr]:
        """The conjuncts, but for those that name more neurons, of which they would hold in turn."""
        endless = p.Traverse | p.Map if neuron.data == "variable" else p.Traverse
        return [
            node
            for node in self._evaluator.shape.conjuncts
            if not any(isinstance(each, endless) for each in reachable(node))
        ]

    def refute(self, guard: Term, goal: Term, seconds: float, known: int = 0) -> Answer:
        """Looks for a way to meet `guard` and miss `goal`. If that is impossible, it is proved.

        Each query gets `seconds`. If one runs out, a model may rest on a lemma that is missing for
        that reason alone, so the answer is `UNDECIDED`.
        """
        timeouts = self._solver.timeouts
        formulas, query = [self._fact, guard, ~goal], list[Term]()
        answer = Answer(Satisfiability.UNDECIDED)
        for effort in range(EFFORTS):
            if effort == EFFORTS - 1:
                formulas += curves.landmarks(guard & goal, answer.model)
            attempt = Attempt(effort, known, seconds)
            tried, query = query, self._query(formulas, attempt, (guard, goal))
            if not effort or set(query) != set(tried):
                answer = self._solver.check(query, "goal", seconds)
            if answer.impossible:
                return answer
            if not effort and self._declared and self._declared.refutes(query, seconds):
                return Answer(Satisfiability.UNSATISFIABLE)
        return answer if timeouts == self._solver.timeouts else Answer(Satisfiability.UNDECIDED)

    def _query(
        self, formulas: list[Term], attempt: Attempt, target: tuple[Term, Term] | None = None
    ) -> list[Term]:
        facts = Facts(self.about, self._evaluator.assumptions[: attempt.known])
        facts.add(formulas)
        tied: set[Term] = set()
        for _ in range(1 + attempt.effort):
            self._tie_sums(facts, attempt.effort, tied)
            facts.add(self._in_time(facts.instances()))
        self._tie_sums(facts, attempt.effort, tied)
        if self._is_forward and LAYER in facts.leaves:
            facts.add([LAYER >= t.ONE])
        for domain, group in _groups(facts.leaves).items():
            if domain not in attempt.opened and len(attempt.opened) < MAX_NESTING:
                facts.add(self._relate(group, facts.indices[domain], attempt, target))
        facts.add(self._in_time(curves.curve_facts(facts.leaves, shapely=attempt.effort > 0)))
        facts.add(self._in_time(facts.congruences()))
        return list(facts.formulas)

    def _in_time(self, formulas: Iterator[Term]) -> Iterator[Term]:
        for each in formulas:
            self._solver.check_time()
            yield each

    def _tie_sums(self, facts: Facts, effort: int, tied: set[Term]) -> None:
        """Ties the sums over an expression's terms to the expression, and means to extremes."""
        for leaf in facts.leaves:  # which grows on the way
            if leaf.op != "sum" or leaf in tied:
                continue
            tied.add(leaf)
            domain = leaf.args[0]
            if domain.op == "terms" and domain not in tied:
                tied.add(domain)
                facts.add(self._unmerged(domain, effort))
            count = count_of(leaf)
            is_selection = leaf.args[1] != TRUE
            if (effort or is_selection) and count != leaf and count in facts.leaves:
                facts.add([sums.mean_facts(leaf, count)])
                if is_selection and effort:
                    facts.add([sums.only_member(leaf, count), sums.second_member(count)])

    def _unmerged(self, domain: Term, effort: int) -> Iterator[Term]:
        """Merging terms keeps their sum, whatever number stands for each variable."""
        valuations: dict[str | None, sums.Valuation] = {None: v.value_of}
        if effort and not domain.data:
            for name, kind in self._evaluator.field_types.items():
                if kind not in (Scalar.BOOL, Scalar.CT):
                    valuations[name] = partial(self._field_value, name)
        for key, valuation in valuations.items():
            written = sums.written_sum(domain.args[0], valuation, key)
            yield t.equal(sums.merged_sum(domain, valuation), written)

    def _field_value(self, name: str, neuron: Term) -> Term:
        return v.linear(self._evaluator.field(neuron, name)).value

    def _relate(
        self,
        group: list[Term],
        indices: Sequence[Term],
        attempt: Attempt,
        target: tuple[Term, Term] | None,
    ) -> list[Term]:
        domain = group[0].args[0]
        actual = sums.merged_sum(domain, v.value_of) if domain.op == "terms" else None
        guesses = self._guesses.guess(*target, domain, actual) if target else []
        if attempt.effort:
            lemmas = [
                *self._sift(sums.comparisons(group) + sums.further_lemmas(group, actual), attempt),
                *self._sift(guesses, attempt),
            ]
        else:
            likely = sums.comparisons(group, actual) if actual or len(group) < 3 else []
            lemmas = self._sift([e for e in (*likely, *guesses) if e.is_plain], attempt)
        shares = [
            each.share(index)
            for each in lemmas
            if len(each.factors) <= attempt.effort and each.hypothesis == TRUE
            for index in indices
        ]
        is_last = attempt.effort == EFFORTS - 1
        norms = self._sift(sums.norm_lemmas(group, target), attempt) if target and is_last else []
        return [each.stated() for each in lemmas] + [each.stated() for each in norms] + shares

    def _sift(self, candidates: list[Guess], attempt: Attempt) -> list[Guess]:
        """The candidates that hold of a generic term. Each model rules out many at once."""
        candidates = list(dict.fromkeys(candidates))
        key = tuple(candidates), attempt.effort > 0, attempt.seconds
        if not candidates or key in self._lemmas:
            lemmas, timeouts = self._lemmas.get(key, ([], 0))
            self._solver.timeouts += timeouts
            return lemmas
        before = self._solver.timeouts
        totals = dict.fromkeys(each for lemma in candidates for each in lemma.totals)
        domain = next(iter(totals)).args[0]
        index = sums.any_index(domain, len(attempt.opened))
        summands = {each: sums.summand(each, index) for each in totals}
        claims = {each: each.stated(summands) for each in candidates}
        inner = replace(attempt, opened=(*attempt.opened, domain))
        flags = {each: t.unknown("claim", claim, sort=Sort.BOOL) for each, claim in claims.items()}
        ties = {each: t.equal(flags[each], claims[each]) for each in candidates}
        everything = self._query([self._fact, t.inside(index), *ties.values()], inner)
        tied = set(ties.values())
        background = [each for each in everything if each not in tied]
        batches, lemmas = [candidates], []
        while batches:
            batch = batches.pop()
            broken = ~t.all_of(flags[each] for each in batch)
            query = [*background, *(ties[each] for each in batch), broken]
            answer = self._solver.check(query, "lemma", attempt.seconds)
            left = [each for each in batch if answer.model.get(flags[each], 1)]
            if answer.impossible:
                lemmas += batch
            elif len(left) < len(batch):
                batches += [left] if left else []
            elif len(batch) > 1:
                batches += [batch[::2], batch[1::2]]
        self._lemmas[key] = lemmas, self._solver.timeouts - before
        return lemmas


def _groups(leaves: Sequence[Term]) -> dict[Term, list[Term]]:
    groups = defaultdict(list)
    for leaf in sorted(leaves, key=lambda each: each.key):
        if leaf.op == "sum":
            groups[leaf.args[0]].append(leaf)
    return groups
