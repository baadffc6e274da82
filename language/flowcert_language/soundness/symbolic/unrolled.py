"""One small state written out neuron by neuron, so that a model of it is a concrete state."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flowcert_language import program as p
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.evaluator import CURR, Evaluator, Scope, plain_field
from flowcert_language.soundness.symbolic.obligations import Assumption, Claim
from flowcert_language.soundness.symbolic.terms import FALSE, ZERO, Sort, Term
from flowcert_language.soundness.symbolic.values import Items, Linear, Segment, Value
from flowcert_language.types import Scalar

ROUNDS = 3  # of a traversal


@dataclass(frozen=True)
class Layout:
    """Lists have `fan_in` entries, and expression fields `terms` terms over earlier variables.

    If `aliased`, all the operator's inputs are one neuron.
    """

    fan_in: int
    terms: int = 0
    aliased: bool = False


class Unrolled(Evaluator):
    """`limits` narrow the search to the states for which this writing-out is exact."""

    def __init__(
        self, shape: p.Shape, rule: p.Rule, layout: Layout, check_time: Callable[[], object]
    ) -> None:
        super().__init__(shape, rule, check_time)
        self.layout = layout
        self.limits: list[Term] = []
        self.operands: dict[Term, None] = {}
        self.is_backward = rule.operator.reverses is not None
        self.outputs = rule.operator.operands[0][0] if self.is_backward else None
        kinds = set(self.field_types.values())
        self.earlier, self.noise = (
            [t.unknown(f"{sort} {i}", sort=sort) for i in range(layout.terms * (kind in kinds))]
            for kind, sort in ((Scalar.POLY, Sort.NEURON), (Scalar.SYM, Sort.NOISE))
        )

    def neuron(self, name: str, position: int = 0) -> Term:
        is_output = name == self.outputs
        if self.layout.aliased and not is_output:
            if self.is_backward:
                return CURR
            name, position = "input", 0
        neuron = t.unknown(f"{name} {position}", sort=Sort.NEURON)
        if neuron not in self.operands:
            self.operands[neuron] = None
            step = t.unknown("layer", neuron) - t.unknown("layer", CURR)
            if is_output or not self.is_backward:
                self.limits.append(step >= t.ONE if is_output else step <= t.MINUS_ONE)
        return neuron

    def neurons(self, name: str) -> Items:
        length = self.layout.fan_in - (name == "curr_list")
        return tuple(Segment(self.neuron(name, position)) for position in range(length))

    def field(self, neuron: Term, name: str) -> Value:
        kind = self.field_types[name]
        if kind is Scalar.CT:
            low, high = box_of(neuron, name)
            return (low <= v.value_of(neuron)) & (v.value_of(neuron) <= high)
        if kind is Scalar.SYM:
            return _form(f"[{name}]", neuron, self.noise)
        if kind is Scalar.POLY:
            return _form(f"[{name}]", neuron, [] if neuron in self.earlier else self.earlier)
        return plain_field(neuron, name, kind)

    def metadata(self, neuron: Term, name: str) -> Value:
        positions = range(self.layout.fan_in)
        if name == "weight":
            return tuple(Segment(t.unknown(f"weight {i}", neuron)) for i in positions)
        if name == "equations":
            outputs = [v.scalar(each.element) for each in self.neurons("prev")]
            return tuple(Segment(_form(f"equation {i}", neuron, outputs)) for i in positions)
        return ZERO if neuron in self.earlier else t.unknown(name, neuron)

    def assume(self, assumption: Assumption) -> None:
        self.limits.append(assumption.fact)

    def knows_keys(self, node: p.Ranked) -> bool:
        return True  # The interpreter, which replays a model, rounds no key.

    def terms_of(self, expression: Linear, noisy: bool) -> list[tuple[Segment, Term]]:
        return [(Segment(each, ~t.equal(c, ZERO)), c) for each, c in expression.parts.items()]

    def traverse(self, node: p.Traverse, start: Linear, scope: Scope) -> Value:
        priority = self.callback(node, node.priority, scope)
        stop = self.callback(node, node.stop, scope) if node.stop else lambda *_: FALSE
        swap = self.callback(node, node.replace, scope)
        expression = start
        for rounds_left in range(ROUNDS, -1, -1):
            terms = self.terms_of(expression, noisy=False)
            going = [~v.scalar(stop(scope.within(each), each.element, c)) for each, c in terms]
            active = [
                replace(e, member=e.member & go) for (e, _), go in zip(terms, going, strict=True)
            ]
            if not rounds_left or not terms:
                self.limits.append(~(scope.guard & t.any_of(each.member for each in active)))
                break
            ranks = [
                v.scalar(priority(scope.within(each), each.element, c))
                for each, (_, c) in zip(active, terms, strict=True)
            ]
            results = []
            for (each, c), go, rank in zip(terms, going, ranks, strict=True):
                first = (
                    rival.member >> (rank <= r) for rival, r in zip(active, ranks, strict=True)
                )
                picked = go & t.all_of(first)
                swapped = swap(scope.within(each).where(picked), each.element, c)
                kept = v.times(c, each.element)
                results.append(replace(each, element=v.either(picked, swapped, kept)))
            expression = v.linear(v.plus(expression.constant, self.lists.sum(tuple(results))))
        self.require(
            Claim.STEP, node.invariant.span, scope, self.invariant(node, expression, scope)
        )
        return expression


def box_of(neuron: Term, name: str) -> tuple[Term, Term]:
    """A `Ct` field is a range for its neuron."""
    return t.unknown(f"[{name}] from", neuron), t.unknown(f"[{name}] to", neuron)


def _form(name: str, owner: Term, variables: list[Term]) -> Value:
    form: Value = t.unknown(f"{name} constant", owner)
    for variable in variables:
        form = v.plus(form, v.times(t.unknown(f"{name} factor", owner, variable), variable))
    return form
