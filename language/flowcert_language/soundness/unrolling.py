"""Looks for a counterexample among small states, and has the interpreter confirm it."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor

from flowcert_language import program as p
from flowcert_language.builtins import METADATA
from flowcert_language.interpreter import values as exact
from flowcert_language.interpreter.curves import CURVE, CURVE_TERMS
from flowcert_language.interpreter.state import State
from flowcert_language.operators import ANY_FUNCTION
from flowcert_language.soundness.replay import replay
from flowcert_language.soundness.smt.curves import corrections, curve_facts
from flowcert_language.soundness.smt.facts import Facts
from flowcert_language.soundness.smt.solver import Answer, Solver
from flowcert_language.soundness.smt.tidy import tidy
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.evaluator import CURR, Scope
from flowcert_language.soundness.symbolic.obligations import Obligation
from flowcert_language.soundness.symbolic.operators import operation
from flowcert_language.soundness.symbolic.terms import TRUE, Sort, Term
from flowcert_language.soundness.symbolic.unrolled import Layout, Unrolled, box_of
from flowcert_language.soundness.verdicts import Counterexample
from flowcert_language.types import Scalar
from flowcert_language.walk import body_expressions, reachable

QUERY_SECONDS = 0.3
CORRECTIONS = 8
MAX_FAN_IN, MAX_TERMS, WIDEST = 3, 2, 100
# Tried last. Many copies of one neuron cost the solver little.
WIDE = (*map(Layout, (4, 5, 6)), Layout(WIDEST, aliased=True), Layout(8), Layout(12))


@dataclass(frozen=True)
class Findings:
    """Without a counterexample: whether some model did not replay, or some query was undecided."""

    counterexample: Counterexample | None = None
    spurious: bool = False
    undecided: bool = False


def layouts(program: p.Program, rule: p.Rule) -> Iterator[Layout]:
    """The layouts that differ for this rule, the smallest fan-in first."""
    has_lists = rule.operator.has_lists
    has_terms = any(each.type in (Scalar.POLY, Scalar.SYM) for each in program.shape.fields)
    for fan_in in range(1, 1 + (MAX_FAN_IN if has_lists else 1)):
        for terms in range(1 + has_terms * min(MAX_TERMS, MAX_FAN_IN - fan_in)):
            yield Layout(fan_in, terms)
        if fan_in == 2 or (fan_in == 1 and len(rule.operator.operands) > 1):
            yield Layout(fan_in, int(has_terms), aliased=True)
    # A rule that counts its inputs may go wrong only past a number that it mentions.
    nodes = list(reachable(*body_expressions(rule.body)))
    if has_lists and any(isinstance(e, p.Primitive) and e.name == "len" for e in nodes):
        near = {floor(e.value) + step for e in nodes if isinstance(e, p.Number) for step in (0, 1)}
        yield from (Layout(each) for each in sorted(near) if MAX_FAN_IN < each <= WIDEST)


class Unrolling:
    def __init__(self, program: p.Program, rule: p.Rule, layout: Layout, solver: Solver) -> None:
        self._program, self._rule, self._solver = program, rule, solver
        self._evaluator = evaluator = Unrolled(program.shape, rule, layout, solver.check_time)
        self._meaning = meaning = operation(evaluator, rule.operator)
        evaluator.run(rule.body, Scope(meaning.variables))
        self._set = [*evaluator.earlier, *evaluator.operands, *([CURR] if rule.rereads else [])]
        own = t.equal(v.value_of(CURR), meaning.result) if meaning.result else TRUE
        self._valid = [own, meaning.fact, *evaluator.limits, *map(evaluator.meets_shape, self._set)]

    def search(self, suspect: Obligation | None, *, others: bool) -> Findings:
        """Tries to break the obligation that has no general proof, or else all the `others`."""
        spurious = undecided = False
        place = suspect and (suspect.span, suspect.branch)
        obligations = (
            each
            for each in self._evaluator.obligations
            if ((each.span, each.branch) != place) == others
        )
        for broken in dict.fromkeys(each.guard & ~each.goal for each in obligations):
            found = self._realise(broken)
            if found.counterexample:
                return found
            spurious, undecided = spurious or found.spurious, undecided or found.undecided
        return Findings(None, spurious, undecided)

    def _realise(self, broken: Term) -> Findings:
        """Z3 guesses the values of curves, so a model that does not replay is told the truth."""
        facts = Facts(lambda _: TRUE)
        facts.add([*self._valid, broken])
        leaves = list(facts.leaves)
        choices = [each for each in leaves if each.op == "unknown" and each.sort is Sort.REAL]
        choices += [each for each in leaves if each.op == "free"]
        for corrected in range(CORRECTIONS):
            facts.add(curve_facts(facts.leaves, shapely=False))
            if corrected == CORRECTIONS // 2:
                facts.add(curve_facts(leaves, shapely=True))
            query = list(facts.formulas)
            answer = self._solver.check(query, "search", QUERY_SECONDS)
            if not answer.found:
                return Findings(spurious=corrected > 0, undecided=not answer.impossible)
            tidied = tidy(self._solver, query, choices, answer)
            for model in (tidied, answer):
                if found := replay(self._program, self._rule, self._state(model)):
                    return Findings(found)
            facts.add(corrections(leaves, tidied.model))
            if len(facts.formulas) == len(query):
                break
        return Findings(spurious=True)

    def _state(self, answer: Answer) -> State:
        evaluator = self._evaluator

        def number(leaf: Term) -> Fraction:
            return answer.model.get(leaf, Fraction(0))

        neurons = {
            each: exact.Neuron(
                "n",
                number(v.value_of(each)),
                layer=ceil(number(t.unknown("layer", each))),
                last_layer=bool(number(t.unknown("last_layer", each))),
                curved=bool(number(t.unknown("curved", each))),
            )
            for each in (*self._set, CURR)
        }
        symbols = {each: exact.Noise("e", number(v.value_of(each))) for each in evaluator.noise}
        variables: dict[Term, exact.Variable] = {**neurons, **symbols}

        def concrete(value: v.Value) -> exact.Value:
            if isinstance(value, tuple):
                return tuple(concrete(each.element) for each in value)
            if isinstance(value, v.Linear):
                terms = (exact.scaled(number(c), variables[x]) for x, c in value.parts.items())
                return exact.total((number(value.constant), *terms))
            if value in variables:
                return variables[value]
            return bool(number(value)) if value.sort is Sort.BOOL else number(value)

        def field(neuron: Term, name: str) -> exact.Value:
            kind = evaluator.field_types[name]
            if kind is Scalar.INT:
                return Fraction(floor(number(v.scalar(evaluator.field(neuron, name)))))
            if kind is not Scalar.CT:
                return concrete(evaluator.field(neuron, name))
            low, high, own = (exact.linear(concrete(x)) for x in (*box_of(neuron, name), neuron))
            sides = exact.Comparison("<=", low, own), exact.Comparison("<=", own, high)
            return exact.Compound("and", sides)

        for each in self._set:
            neurons[each].fields = {name: field(each, name) for name in evaluator.field_types}
        neurons[CURR].metadata = {
            each.name: concrete(evaluator.metadata(CURR, each.name))
            for each in METADATA.values()
            if each.operator == self._rule.operator.name
        }
        if self._rule.operator.name == ANY_FUNCTION:  # The constant function through the point.
            zeros = (Fraction(0),) * (len(CURVE_TERMS) - 1)
            neurons[CURR].metadata[CURVE] = (neurons[CURR].value, *zeros)
        operands = {
            name: tuple(neurons[v.scalar(each.element)] for each in value)
            if isinstance(value, tuple)
            else neurons[v.scalar(value)]
            for name, value in self._meaning.variables.items()
            if name != "curr"
        }
        return State(neurons[CURR], operands, shares=tuple(self._shares(answer)))

    def _shares(self, answer: Answer) -> Iterator[Fraction]:
        """Where the model has each `free` on its path, as a share of the way through its range."""
        for guard, choice in self._evaluator.choices:
            terms = (guard, choice, *choice.args)
            at_model = t.substituter({each: answer.constant(each) for each in t.leaves(terms)})
            reached, value, lower, upper = (at_model(each).data for each in terms)
            if reached:
                inside = lower < value < upper
                yield (value - lower) / (upper - lower) if inside else Fraction(value >= upper)
