"""A whole program in the IR."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from flowcert_engine.compiler.amplification import MagnitudeFloor, find_floor
from flowcert_engine.compiler.ir import Builder, Cost, IRNode, Op, readers_of
from flowcert_engine.compiler.lowering import Lowering, builder_for
from flowcert_engine.compiler.mirrors import find_mirrors, find_opposites
from flowcert_engine.compiler.specialising import is_layer_test, outcome, specialised
from flowcert_language.program import Direction, Expr, FieldOf, Program, Rule
from flowcert_language.soundness.role_types import (
    BoxStart,
    FieldRole,
    LinearStart,
    Move,
    ShapeRoles,
    Start,
)
from flowcert_language.types import Scalar


@dataclass(frozen=True, eq=False)
class CompiledRule:
    """A node for each field. The rule that starts the input neurons has no `source`."""

    source: Rule | None
    fields: tuple[IRNode, ...]

    @cached_property
    def nodes(self) -> Counter[IRNode]:
        return readers_of(self.fields)

    @cached_property
    def shared(self) -> frozenset[IRNode]:
        """The impure nodes that several others read, whose value for a row must be kept."""
        return frozenset(node for node, count in self.nodes.items() if node.impure and count > 1)

    @cached_property
    def mirrors(self) -> Mapping[IRNode, IRNode]:
        pairs = find_mirrors(self.fields).items()
        return {a: b for a, b in pairs if self.shared.isdisjoint((*a.args, *b.args))}

    @cached_property
    def opposites(self) -> Mapping[IRNode, IRNode]:
        return find_opposites(self.nodes)

    @cached_property
    def parameters(self) -> tuple[IRNode, ...]:
        """Each `free`, and each `eps` that is used as a slope."""
        slopes = readers_of(node for node in self.nodes if node.op is Op.SLOPE)
        found = (n for n in self.nodes if n.op is Op.FREE or (n.op is Op.EPS and n in slopes))
        return tuple(sorted(found, key=lambda node: node.serial))

    @cached_property
    def has_lists(self) -> bool:
        return any(node.op in (Op.EACH, Op.REDUCE, Op.BEST, Op.SORT, Op.LP) for node in self.nodes)

    def on_layer(self, metadata: Mapping[str, int]) -> "CompiledRule":
        """The rule as it runs on a layer with this metadata."""
        outcomes = tuple(outcome(test, metadata) for test in self._layer_tests)
        if outcomes not in self._variants:
            fields = specialised(self.fields, dict(zip(self._layer_tests, outcomes, strict=True)))
            self._variants[outcomes] = CompiledRule(self.source, fields)
        return self._variants[outcomes]

    @cached_property
    def _layer_tests(self) -> tuple[IRNode, ...]:
        return tuple(filter(is_layer_test, self.nodes))

    @cached_property
    def _variants(self) -> dict[tuple[bool, ...], "CompiledRule"]:
        return {(): self}


@dataclass(frozen=True, eq=False)
class CompiledFlow:
    """`rules` are by operator. `stop` is a condition on `curr`."""

    direction: Direction
    stop: IRNode | None
    rules: Mapping[str, CompiledRule]


@dataclass(frozen=True, eq=False)
class Compiled:
    """`lower` and `upper` are bounds on `curr` that follow from the shape."""

    roles: ShapeRoles
    start: CompiledRule
    lower: tuple[IRNode, ...]
    upper: tuple[IRNode, ...]
    flows: tuple[CompiledFlow, ...]

    @cached_property
    def bounding_fields(self) -> tuple[int, int] | None:
        """The positions of the fields that are the bounds, if two simply are."""
        if len(self.lower) != 1 or len(self.upper) != 1:
            return None
        ends = (*self.lower, *self.upper)
        plain = all(each.op is Op.FIELD and each.cost is Cost.NUMBER for each in ends)
        return (ends[0].data, ends[1].data) if plain else None

    @cached_property
    def line_fields(self) -> tuple[tuple[int, ...], ...]:
        """The positions of the `PolyExp` fields that lie under a neuron, and of those over it."""
        linear = {f.name: k for k, f in enumerate(self.roles.fields) if f.type is Scalar.POLY}
        return tuple(
            tuple(linear[e.name] for e in side if isinstance(e, FieldOf) and e.name in linear)
            for side in (self.roles.lower, self.roles.upper)
        )

    @cached_property
    def magnitude_floor(self) -> MagnitudeFloor | None:
        rules = (rule for flow in self.flows for rule in flow.rules.values())
        roots = (node for rule in rules for node in rule.fields)
        return find_floor(roots, self.bounding_fields or ())


def compile_program(program: Program) -> Compiled:
    """Raises ProgramError for a shape that the inputs cannot meet."""
    from flowcert_language.soundness.roles import shape_roles, traverse_move  # Z3 loads slowly.

    roles, move_of = shape_roles(program), cache(traverse_move)
    build = builder_for(program.shape)
    plain = Lowering(build, program.shape, move_of)

    def compile_rule(rule: Rule) -> CompiledRule:
        lowering = Lowering(build, program.shape, move_of, affine=rule.operator.name == "Affine")
        fields = zip(lowering.fields(rule.body), roles.fields, strict=True)
        return CompiledRule(rule, tuple(_rounding_early(build, *each) for each in fields))

    def bounds(side: tuple[Expr, ...]) -> tuple[IRNode, ...]:
        numbers = [each for each in side if each.type in (Scalar.INT, Scalar.FLOAT)]
        return tuple(plain.lower(each, {}) for each in numbers or (*side, *roles.enclosures))

    flows = tuple(
        CompiledFlow(
            flow.direction,
            plain.call(flow.stop, plain.curr) if flow.stop else None,
            {rule.operator.name: compile_rule(rule) for rule in flow.transformer.rules},
        )
        for flow in program.flows
    )
    symbol = build.node(Op.EPS)
    start = CompiledRule(None, tuple(_start(build, each.start, symbol) for each in roles.fields))
    return Compiled(roles, start, bounds(roles.lower), bounds(roles.upper), flows)


def _rounding_early(build: Builder, field: IRNode, role: FieldRole) -> IRNode:
    """A number that may move one way is rounded before each `max` and `min` that gives it.

    A radius reaches both ways, so rounding max(l, x) as a whole could end below an exact l.
    """

    @cache
    def rebuilt(node: IRNode, in_extreme: bool) -> IRNode:
        if node.op in (Op.MAXIMUM, Op.MINIMUM):
            return build.node(node.op, *(rebuilt(each, True) for each in node.args))
        if node.op is Op.SELECT:
            test, *branches = node.args
            return build.node(node.op, test, *(rebuilt(each, in_extreme) for each in branches))
        plain = not in_extreme or node.op in (Op.FIELD, Op.CONSTANT)
        return node if plain else build.node(Op.MOVED, node, data=role.move)

    one_way = role.type is Scalar.FLOAT and role.move in (Move.DOWN, Move.UP)
    return rebuilt(field, False) if one_way else field


def _start(build: Builder, start: Start, symbol: IRNode) -> IRNode:
    node = build.node
    lower, upper, curr = (node(Op.OPERAND, data=name) for name in ("lower", "upper", "curr"))
    if isinstance(start, BoxStart):
        sides = node(Op.COMPARE, lower, curr, data="<="), node(Op.COMPARE, curr, upper, data="<=")
        return node(Op.AND, *sides)
    if not isinstance(start, LinearStart):
        return build.constant(start)
    radius = node(Op.DIVIDE, node(Op.SUBTRACT, upper, lower), build.constant(2))
    noise = node(Op.MULTIPLY, radius, symbol)
    total = build.constant(start.constant)
    size = node(Op.MAXIMUM, upper, node(Op.NEGATE, lower))
    factors = (start.lower, start.upper, start.noise, start.size)
    for factor, term in zip(factors, (lower, upper, noise, size), strict=True):
        if factor:
            total = node(Op.ADD, total, node(Op.MULTIPLY, build.constant(factor), term))
    return total
