"""Runs a certifier's flows on a small network, neuron by neuron."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from flowcert_language import program as p
from flowcert_language.errors import ProgramError
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.evaluator import Evaluator, Halt, RunError
from flowcert_language.interpreter.network import Assignment, Network
from flowcert_language.interpreter.reals import ONE, ZERO, Real, larger, sign, smaller
from flowcert_language.interpreter.values import Comparison, Compound, Neuron, Noise, Value
from flowcert_language.operators import OPERATORS, RESERVED_OPERATORS, reversed_inputs
from flowcert_language.soundness.role_types import BoxStart, LinearStart, ShapeRoles, Start
from flowcert_language.types import ListType, Scalar

Interval = tuple[Real | None, Real | None]


@dataclass(frozen=True)
class AbstractState:
    """Every neuron with its fields, and its bounds, by layer. None stands for no bound."""

    neurons: list[list[Neuron]]
    bounds: list[list[Interval]]

    @property
    def lower(self) -> list[Real | None]:
        return [low for low, _ in self.bounds[-1]]

    @property
    def upper(self) -> list[Real | None]:
        return [high for _, high in self.bounds[-1]]


class _Visit(NamedTuple):
    """A rule's run for one neuron."""

    operator: str
    curr: Neuron
    operands: Sequence[Sequence[Neuron]]
    metadata: dict[str, Value]


def run(
    program: p.Program,
    network: Network,
    lower: Sequence[Fraction],
    upper: Sequence[Fraction],
    roles: ShapeRoles | None = None,
) -> AbstractState:
    """Raises `ProgramError` if the certifier cannot run. Pass `roles` to save deriving them."""
    if not program.flows or program.flows[0].direction is not p.Direction.FORWARD:
        raise ProgramError("a certifier must start with a forward flow to run", program.shape.span)
    if roles is None:
        from flowcert_language.soundness.roles import shape_roles  # Z3 loads slowly.

        roles = shape_roles(program)
    machine = _Machine(network, roles, list(zip(lower, upper, strict=True)))
    for flow in program.flows:
        machine.flow(flow, is_first=flow is program.flows[0])
    return AbstractState(
        machine.neurons, [[machine.bounds[n] for n in row] for row in machine.neurons]
    )


class _Machine:
    def __init__(
        self, network: Network, roles: ShapeRoles, box: list[tuple[Fraction, Fraction]]
    ) -> None:
        self.network, self.roles, self.evaluator = network, roles, Evaluator()
        sizes = [network.inputs, *map(len, network.layers)]
        last, curved = len(sizes) - 1, network.curved
        self.neurons = [
            [
                Neuron(f"n{k}_{i}", layer=k, last_layer=k == last, curved=k in curved)
                for i in range(size)
            ]
            for k, size in enumerate(sizes)
        ]
        self.bounds: dict[Neuron, Interval] = defaultdict(lambda: (None, None))
        for neuron, (low, high) in zip(self.neurons[0], box, strict=True):
            symbol = Noise(f"e_{neuron.name}")
            neuron.fields = {
                f.name: _start(f.start, neuron, low, high, symbol) for f in roles.fields
            }
            self.bounds[neuron] = low, high

    def flow(self, flow: p.Flow, is_first: bool) -> None:
        rules = {rule.operator.name: rule for rule in flow.transformer.rules}
        steps = self._forward() if flow.direction is p.Direction.FORWARD else self._backward()
        for step in steps:
            if is_first and (missing := {visit.operator for visit in step} - rules.keys()):
                message = f"`{flow.transformer.name}` has no rule for `{min(missing)}`"
                raise ProgramError(message, flow.transformer.span)
            # No neuron of a step sees another's new fields, so the flow's priority has no effect.
            results = {
                visit.curr: self._visit(flow, rules[visit.operator], visit)
                for visit in step
                if visit.operator in rules
            }
            for neuron, fields in results.items():
                neuron.fields = fields
            self.bounds |= {n: (self._bound(n, -1), self._bound(n, 1)) for n in results if n.fields}

    def _visit(self, flow: p.Flow, rule: p.Rule, visit: _Visit) -> dict[str, Value]:
        curr = visit.curr
        curr.metadata = visit.metadata
        scope: dict[str, Value] = {"curr": curr}
        for (name, kind), neurons in zip(rule.operator.operands, visit.operands, strict=True):
            scope[name] = tuple(neurons) if isinstance(kind, ListType) else neurons[0]
        try:
            if flow.stop:
                fixed = [self.evaluator.evaluate(each, {}) for each in flow.stop.fixed]
                if self.evaluator.apply(flow.stop, fixed, curr):
                    return curr.fields
            values = self.evaluator.rule(rule.body, scope)
        except RunError as error:
            if error.halt is not Halt.UNSET_FIELD:
                raise
            return curr.fields
        if any(isinstance(each, v.Infinite) for each in values):
            raise ProgramError(
                "an `lp` with no finite optimum is stored in a field", rule.name_span
            )
        return {field.name: each for field, each in zip(self.roles.fields, values, strict=True)}

    def _operands(self, node: Assignment) -> list[list[Neuron]]:
        return [[self.neurons[k][i] for k, i in places] for places in node.operands]

    def _forward(self) -> Iterator[list[_Visit]]:
        for nodes, neurons in zip(self.network.layers, self.neurons[1:], strict=True):
            yield [
                _Visit(node.operator, neuron, self._operands(node), node.metadata)
                for node, neuron in zip(nodes, neurons, strict=True)
            ]

    def _backward(self) -> Iterator[list[_Visit]]:
        """Latest layer first. A neuron that several others read gets a step for each of them."""
        steps: dict[tuple[int, int, int], list[_Visit]] = defaultdict(list)
        for consumer, step in enumerate(self._forward()):
            turns: Counter[Neuron] = Counter()
            for visit in [*_solved(step), *(each for one in step for each in _reversed(one))]:
                steps[-visit.curr.layer, consumer, turns[visit.curr]].append(visit)
                turns[visit.curr] += 1
        return (steps[key] for key in sorted(steps))

    def _bound(self, neuron: Neuron, side: int) -> Real | None:
        """The shape's numeric bounds if it has any, else its expressions over earlier bounds."""
        nodes = self.roles.upper if side > 0 else self.roles.lower
        numeric = [each for each in nodes if each.type in (Scalar.INT, Scalar.FLOAT)]
        ends = [
            self._extreme(self.evaluator.evaluate(each, {"curr": neuron}), side)
            for each in numeric or (*nodes, *self.roles.enclosures)
        ]
        finite = [each for each in ends if each is not None]
        return reduce(smaller if side > 0 else larger, finite) if finite else None

    def _extreme(self, value: Value, side: int) -> Real | None:
        form = v.linear(value)
        total = form.constant
        for variable, factor in form.terms.items():
            ends = self.bounds[variable] if isinstance(variable, Neuron) else (-ONE, ONE)
            if (end := ends[sign(factor) == side]) is None:
                return None
            total += factor * end
        return total


def _start(start: Start, neuron: Neuron, low: Fraction, high: Fraction, symbol: Noise) -> Value:
    if isinstance(start, BoxStart):
        x = v.linear(neuron)
        return Compound(
            "and", (Comparison("<=", v.linear(low), x), Comparison("<=", x, v.linear(high)))
        )
    if isinstance(start, LinearStart):
        centre = start.lower * low + start.upper * high + start.constant
        centre += start.size * max(high, -low)
        return v.total((centre, v.scaled(start.noise * (high - low) / 2, symbol)))
    return start


def _reversed(forward: _Visit) -> Iterator[_Visit]:
    """A visit to each input of a neuron, with the neuron as the output."""
    name = f"rev_{forward.operator}"
    if name == "rev_Affine" or (name not in OPERATORS and forward.operator in RESERVED_OPERATORS):
        return
    inputs = [each for operand in forward.operands for each in operand]
    for position in reversed_inputs(forward.operator, len(inputs)):
        operands = [forward.curr], inputs[:position] + inputs[position + 1 :]
        alone = len(inputs) == 1 and name != "rev_Maxpool"
        yield _Visit(name, inputs[position], operands[:1] if alone else operands, {})


def _solved(step: list[_Visit]) -> Iterator[_Visit]:
    """A `rev_Affine` visit to each input of a layer, with its outputs' equations solved for it."""
    equations: dict[Neuron, dict[Neuron, Value]] = defaultdict(dict)
    for visit in (each for each in step if each.operator == "Affine"):
        terms = map(v.product, visit.operands[0], v.items(visit.metadata["weight"]))
        zero = v.linear(v.difference(v.total((*terms, visit.metadata["bias"])), visit.curr))
        for own in dict.fromkeys(visit.operands[0]):
            if sign(factor := zero.terms.get(own, ZERO)):
                equations[own][visit.curr] = v.difference(own, v.scaled(ONE / factor, zero))
    for own, solved in equations.items():
        yield _Visit("rev_Affine", own, [list(solved)], {"equations": tuple(solved.values())})
