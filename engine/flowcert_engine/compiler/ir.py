"""The tensor IR: a graph of operations, each over many rows at once.

A row is one neuron in one input box or, inside a `Lambda`, one term or list item of such a neuron.
Functions are inlined and equal nodes are shared, so a value is computed once however often the
source spells it out.
"""

import operator
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from fractions import Fraction
from functools import cached_property
from types import MappingProxyType
from typing import Any

from flowcert_language.soundness.role_types import Move
from flowcert_language.source import Span


class Op(IntEnum):
    CONSTANT = auto()  # data: a Fraction or a bool
    OPERAND = auto()  # data: `curr`, `prev` or another name that a rule binds
    PARAMETER = auto()  # of a Lambda
    STEP = auto()  # data: metadata of `curr` that its whole layer shares
    EPS = auto()
    FREE = auto()  # max(lo, min(hi, p)) of (lo, hi, start), for an exact p; a node an evaluation
    FIELD = auto()  # data: the field's position
    METADATA = auto()  # data: its name
    WEIGHTED = auto()  # prev.dot(curr[weight]), which shares the layer's weights
    NEGATE = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    FUNCTION = auto()  # data: sigma, tanh, exp, sqrt, log, erf, sin or cos
    EXTREME = auto()  # data: lowest or highest, of the layer's function
    SLOPE = auto()  # a SymExp used as a free slope: its symbols are zero
    MOVED = auto()  # data: the Move by which a number is made exact
    COMPARE = auto()  # data: <, <=, == or !=
    NOT = auto()
    AND = auto()  # data, also of OR: Scalar.CT if both sides are constraints
    OR = auto()
    SELECT = auto()  # a branch counts only in the rows that take it
    LIST = auto()
    EACH = auto()  # data: a Lambda, applied to the lists' items in step
    REDUCE = auto()  # data: sum, avg, len, max or min
    CONCAT = auto()
    BEST = auto()  # data: a Lambda that tells whether one item beats another
    SORT = auto()  # a list by a list of its keys; data: whether a proof rests on the order
    ITEM = auto()  # data: a position in a list
    ITERATE = auto()  # of a count and the starts; data: a Lambda that gives a LIST of as many
    MAP = auto()  # data: a Lambda of a variable and its coefficient
    TRAVERSE = auto()  # data: a Traversal
    LP = auto()  # the minimum of an objective under a list of constraints


class Depends(IntEnum):
    """What a node's value can vary with, besides the parameters of enclosing Lambdas."""

    ROW = auto()
    STEP = auto()
    FIELDS = auto()
    CHOICE = auto()  # of a free parameter, which is one for each row


class Cost(IntEnum):
    """What evaluating a node takes for each row."""

    NUMBER = auto()  # a few operations on numbers
    TERM = auto()  # the same, with a term for each operand
    HEAVY = auto()


@dataclass(frozen=True, eq=False)
class IRNode:
    """A `fresh` node makes symbols.

    An `impure` one could give another result if evaluated again: it makes symbols, chooses a free
    parameter, or is rounded.
    """

    op: Op
    args: tuple["IRNode", ...]
    data: Any
    span: Span | None
    free: frozenset["IRNode | Depends"]
    fresh: bool
    impure: bool
    cost: Cost
    serial: int

    @property
    def inputs(self) -> tuple["IRNode", ...]:
        return _inputs(self.args, self.data)

    @cached_property
    def has_cheap_branches(self) -> bool:
        """Of a conditional. A field that is only passed on takes no work, whatever it holds."""
        return all(
            each.cost is not Cost.HEAVY or (each.op is Op.FIELD and each.args[0].op in _NAMES)
            for each in self.args[1:]
        )


@dataclass(frozen=True)
class SignSplit:
    """g(n, c) = c * positive(n) for c > 0, and c * negative(n) for c < 0.

    Both read `variable` alone, so they can be tabulated once for a layer.
    """

    variable: IRNode
    positive: IRNode
    negative: IRNode

    @cached_property
    def swapped(self) -> bool:
        """Whether `sides` has the negative one first."""
        return self.positive.serial > self.negative.serial

    @cached_property
    def sides(self) -> tuple[IRNode, IRNode]:
        """In an order that a function shares with its mirror image."""
        return (self.negative, self.positive) if self.swapped else (self.positive, self.negative)

    @cached_property
    def by_step(self) -> bool:
        return any(Depends.STEP in side.free for side in self.sides)


@dataclass(frozen=True)
class Lambda:
    """`captured` are the fixed arguments, which are evaluated once for each enclosing row."""

    parameters: tuple[IRNode, ...]
    body: IRNode
    captured: tuple[IRNode, ...] = ()
    split: SignSplit | None = None
    span: Span | None = field(default=None, compare=False)

    @property
    def lambdas(self) -> tuple["Lambda", ...]:
        return (self,)

    @property
    def inputs(self) -> tuple[IRNode, ...]:
        """A split's sides may read an impure node more often than the body does."""
        sides = self.split.sides if self.split and self.body.impure else ()
        return self.body, *self.captured, *sides

    @property
    def is_tabular(self) -> bool:
        """Whether the body reads nothing but its first parameter and the step."""
        return depends_only_on(self.body, self.parameters[0])


@dataclass(frozen=True)
class Traversal:
    """`move` is the way in which the invariant lets the running expression be rounded."""

    priority: Lambda
    stop: Lambda | None
    replace: Lambda
    move: Move

    @property
    def lambdas(self) -> tuple[Lambda, ...]:
        return (self.priority, self.replace, *((self.stop,) if self.stop else ()))

    @cached_property
    def captured(self) -> tuple[IRNode, ...]:
        return tuple(node for each in self.lambdas for node in each.captured)

    @cached_property
    def by_step(self) -> bool:
        return any(Depends.STEP in each.body.free for each in self.lambdas)

    @cached_property
    def has_fixed_order(self) -> bool:
        """Whether the priority and the stop are the same in every box."""
        bodies = [each.body for each in (self.priority, self.stop) if each]
        return all(body.cost is Cost.NUMBER and Depends.FIELDS not in body.free for body in bodies)


def _lambdas(data: object) -> tuple[Lambda, ...]:
    return data.lambdas if isinstance(data, Lambda | Traversal) else ()


def _inputs(args: tuple[IRNode, ...], data: object) -> tuple[IRNode, ...]:
    return (*args, *(part for each in _lambdas(data) for part in each.inputs))


def readers_of(roots: Iterable[IRNode]) -> Counter[IRNode]:
    """Every node that some roots need, with how often it is read."""
    readers: Counter[IRNode] = Counter()
    pending = list(roots)
    while pending:
        node = pending.pop()
        readers[node] += 1
        if readers[node] == 1:
            pending.extend(node.inputs)
    return readers


def depends_only_on(node: IRNode, parameter: IRNode) -> bool:
    return not node.fresh and free_in(node) <= {parameter, Depends.STEP, Depends.FIELDS}


def free_in(node: IRNode) -> frozenset[IRNode | Depends]:
    return frozenset((node,)) if node.op is Op.PARAMETER else node.free


COMPARISONS: Mapping[str, Callable[[Any, Any], Any]] = MappingProxyType(
    {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne}
)
ARITHMETIC: Mapping[Op, Callable[..., Any]] = MappingProxyType(
    {
        Op.NEGATE: operator.neg,
        Op.ADD: operator.add,
        Op.SUBTRACT: operator.sub,
        Op.MULTIPLY: operator.mul,
        Op.DIVIDE: operator.truediv,
    }
)
_LEAF_DEPENDS: Mapping[Op, Depends] = MappingProxyType(
    dict.fromkeys((Op.OPERAND, Op.WEIGHTED, Op.EPS, Op.FREE, Op.EXTREME), Depends.ROW)
    | {Op.STEP: Depends.STEP, Op.FIELD: Depends.FIELDS}
)
_ELEMENTWISE = frozenset(
    {*ARITHMETIC, Op.CONSTANT, Op.STEP, Op.MAXIMUM, Op.MINIMUM, Op.FUNCTION, Op.MOVED}
    | {Op.COMPARE, Op.NOT, Op.AND, Op.OR, Op.SELECT, Op.FREE, Op.EXTREME}
)
_NAMES = (Op.OPERAND, Op.PARAMETER)
_IMPURE = (Op.TRAVERSE, Op.LP, Op.SORT, Op.ITERATE, Op.FREE)
# How far into nested conditionals a test that is already decided is looked for.
ASSUMED_DEPTH = 3
# Folding stops here, so that repeated squaring cannot build a number of any size.
FOLDED_BITS = 4096


class Builder:
    """Makes nodes, sharing equal ones and folding constants.

    `numeric_fields` are the positions of the fields that hold a number or a truth value.
    """

    def __init__(self, numeric_fields: Container[int]) -> None:
        self._numeric_fields = numeric_fields
        self._nodes: dict[Hashable, IRNode] = {}

    def constant(self, value: Fraction | int) -> IRNode:
        return self.node(Op.CONSTANT, data=value if isinstance(value, bool) else Fraction(value))

    def node(
        self, op: Op, *args: IRNode, data: Hashable = None, span: Span | None = None
    ) -> IRNode:
        if op is Op.SELECT:
            test, then, otherwise = args
            args = test, self._given(test, True, then), self._given(test, False, otherwise)
        return self._shared(op, args, data, span)

    def _given(self, test: IRNode, holds: bool, node: IRNode, depth: int = ASSUMED_DEPTH) -> IRNode:
        """A branch without the conditionals that repeat its test, as inlined functions do.

        An impure one stays whole, or a Lambda that captures it would evaluate its parts again.
        """
        if node.op is not Op.SELECT or not depth or node.impure:
            return node
        own, *branches = node.args
        if own is test:
            return self._given(test, holds, branches[not holds], depth - 1)
        then, otherwise = (self._given(test, holds, each, depth - 1) for each in branches)
        return self._shared(Op.SELECT, (own, then, otherwise), None, node.span)

    def _shared(
        self, op: Op, args: tuple[IRNode, ...], data: Hashable, span: Span | None
    ) -> IRNode:
        if simpler := self._simplify(op, args, data):
            return simpler
        # Two evaluations that make symbols or a choice are never merged.
        lambdas = _lambdas(data)
        makes_symbols = op is Op.EPS or any(each.body.fresh for each in lambdas)
        key = len(self._nodes) if makes_symbols or op is Op.FREE else (op, args, type(data), data)
        if key not in self._nodes:
            inner = _inputs(args, data)
            free: set[IRNode | Depends] = {_LEAF_DEPENDS[op]} if op in _LEAF_DEPENDS else set()
            free.update(*map(free_in, args), [Depends.CHOICE] if op is Op.FREE else [])
            for each in lambdas:
                free.update(free_in(each.body) - set(each.parameters), *map(free_in, each.captured))
            fresh = makes_symbols or any(each.fresh for each in inner)
            impure = fresh or op in _IMPURE or any(each.impure for each in inner)
            traits = frozenset(free), fresh, impure, self._cost(op, args, data)
            self._nodes[key] = IRNode(op, args, data, span, *traits, serial=len(self._nodes))
        return self._nodes[key]

    def _cost(self, op: Op, args: tuple[IRNode, ...], data: Any) -> Cost:
        if op in _NAMES:
            return Cost.TERM
        if op in (Op.FIELD, Op.METADATA):
            listed = data in ("weight", "equations")
            numeric = data in self._numeric_fields if op is Op.FIELD else not listed
            return Cost.NUMBER if numeric and args[0].op in _NAMES else Cost.HEAVY
        cost = max((each.cost for each in args), default=Cost.NUMBER)
        makes_constraints = op is Op.COMPARE and cost is not Cost.NUMBER
        return cost if op in _ELEMENTWISE and not makes_constraints else Cost.HEAVY

    def _simplify(self, op: Op, args: tuple[IRNode, ...], data: Any) -> IRNode | None:
        values = [each.data if each.op is Op.CONSTANT else None for each in args]
        if op is Op.SELECT and (values[0] is not None or args[1] is args[2]):
            return args[2] if values[0] is False else args[1]
        if args and None not in values:
            return self._fold(op, values, data)
        if op in (Op.MULTIPLY, Op.DIVIDE) and values[1] == 1:
            return args[0]
        if op in (Op.ADD, Op.SUBTRACT) and values[1] == 0:
            return args[0]
        if (op is Op.MULTIPLY and values[0] == 1) or (op is Op.ADD and values[0] == 0):
            return args[1]
        if (op is Op.SUBTRACT and values[0] == 0) or (op is Op.MULTIPLY and values[0] == -1):
            return self.node(Op.NEGATE, args[1])
        if op is Op.MULTIPLY and values[1] == -1:
            return self.node(Op.NEGATE, args[0])
        if op is Op.NEGATE and args[0].op is Op.NEGATE and not args[0].impure:
            return args[0].args[0]
        return None

    def _fold(self, op: Op, values: list[Any], data: Any) -> IRNode | None:
        if any(max(abs(v.numerator), v.denominator).bit_length() > FOLDED_BITS for v in values):
            return None
        match op:
            case Op.DIVIDE if values[1] == 0:
                return None
            case Op.NEGATE | Op.ADD | Op.SUBTRACT | Op.MULTIPLY | Op.DIVIDE:
                return self.constant(ARITHMETIC[op](*values))
            case Op.COMPARE:
                return self.constant(COMPARISONS[data](*values))
            case Op.MAXIMUM | Op.OR:
                return self.constant(max(values))
            case Op.MINIMUM | Op.AND:
                return self.constant(min(values))
            case Op.NOT:
                return self.constant(not values[0])
        return None
