"""A function of one or two numbers as a small expression graph.

A constant is one number, or has an entry for each neuron. Formulas compare by structure.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.reals import Irrational, Reals, from_fractions, reals
from flowcert_engine.numerics.elementary import ELEMENTARY, PARTIAL
from flowcert_engine.numerics.intervals import ANYTHING, Interval, around
from flowcert_engine.numerics.rationals import Fractions

T = TypeVar("T")


class Step(NamedTuple):
    """One node, whose `operands` are the positions of earlier steps."""

    op: str
    operands: tuple[int, ...]
    data: Any


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """`op` is "input" with its position, "constant" with its `Reals`, or one of `ELEMENTARY`."""

    op: str
    args: tuple["Formula", ...] = ()
    data: Any = None

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """Each distinct node once, after its operands."""
        steps: list[Step] = []
        by_identity: dict[int, int] = {}
        by_structure: dict[Hashable, int] = {}
        pending = [self]
        while pending:
            node = pending[-1]
            if waiting := [each for each in node.args if id(each) not in by_identity]:
                pending += reversed(waiting)
                continue
            step = Step(node.op, tuple(by_identity[id(each)] for each in node.args), node.data)
            place = by_identity[id(pending.pop())] = by_structure.setdefault(_key(step), len(steps))
            if place == len(steps):
                steps.append(step)
        return tuple(steps)

    @cached_property
    def _structure(self) -> tuple[Hashable, ...]:
        return tuple(map(_key, self.steps))

    @cached_property
    def ops(self) -> frozenset[str]:
        return frozenset(step.op for step in self.steps)

    @cached_property
    def is_partial(self) -> bool:
        """Whether it may have a pole, or inputs outside its domain."""
        if PARTIAL.isdisjoint(self.ops):
            return False
        count = max((step.data + 1 for step in self.steps if step.op == "input"), default=0)
        return bool(np.isnan(self.enclose(*[ANYTHING] * count).magnitude).any())

    @cached_property
    def is_uniform(self) -> bool:
        """Whether all neurons have the same function."""
        return not any(step.op == "constant" and step.data.shape for step in self.steps)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Formula) and self._structure == other._structure)

    def __hash__(self) -> int:
        return hash(self._structure)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_steps, (self.steps,)

    def fold(self, visit: Callable[[str, list[T], Any], T]) -> T:
        """`visit(op, its operands' results, data)` for each step, and the last result."""
        results: list[T] = []
        for op, operands, data in self.steps:
            results.append(visit(op, [results[each] for each in operands], data))
        return results[-1]

    @np.errstate(all="ignore")
    def __call__(self, *inputs: Floats) -> Floats:
        """The value in floats at inputs [..., size]. It is NaN or infinite outside the domain."""

        def visit(op: str, args: list[Any], data: Any) -> Any:
            if args:
                return ELEMENTARY[op].floats(*args)
            return inputs[data] if op == "input" else data.value

        value: Floats = self.fold(visit)
        return value if np.ndim(value) >= np.ndim(inputs[0]) else value + np.zeros_like(inputs[0])

    @np.errstate(all="ignore")
    def enclose(self, *inputs: Interval, neurons: Indices | None = None) -> Any:
        """An `Interval` that holds every value, or a tuple of them for formulas put `together`.

        The inputs are [..., size], or else each entry belongs to the neuron in `neurons`.
        """

        def visit(op: str, args: list[Any], data: Any) -> Any:
            if args:
                return tuple(args) if op == "together" else ELEMENTARY[op].interval(*args)
            if op == "input":
                return inputs[data]
            if neurons is None or not data.shape:
                return around(data.value, data.radius)
            return around(data.value[neurons], None if data.radius is None else data.slack[neurons])

        return self.fold(visit)

    def exact(self, *inputs: Fractions) -> Fractions:
        """Raises `Irrational` unless every step gives fractions."""

        def visit(op: str, args: list[Any], data: Any) -> Any:
            if not args:
                return inputs[data] if op == "input" else data.exact()
            if (function := ELEMENTARY[op].exact) is None:
                raise Irrational
            return function(*args)

        try:
            return np.asarray(self.fold(visit) + 0 * inputs[0])
        except ZeroDivisionError:
            raise Irrational from None

    def of(self, *inputs: "Formula") -> "Formula":
        """With other formulas in place of its inputs."""
        return self._rebuilt(lambda op, data: inputs[data] if op == "input" else constant(data))

    def within(self, other: "Formula") -> "Formula":
        """The same function, with no value where the other has none."""
        return other * 0 + self if other.is_partial and other != self else self

    def take(self, neurons: Indices) -> "Formula":
        """The function whose neuron i is this one's neuron `neurons[i]`."""
        if self.is_uniform:
            return self

        def leaf(op: str, data: Any) -> Formula:
            return Formula(op, (), data.take(neurons) if op == "constant" and data.shape else data)

        return self._rebuilt(leaf)

    def _rebuilt(self, leaf: Callable[[str, Any], "Formula"]) -> "Formula":
        return self.fold(lambda op, args, data: call(op, *args) if args else leaf(op, data))

    def derivative(self, position: int = 0) -> "Formula":
        """In one input. Its enclosure is finite only over ranges with no jump or pole."""
        if position not in self._derivatives:
            self._derivatives[position] = _differentiate(self, position)
        return self._derivatives[position]

    @cached_property
    def _derivatives(self) -> dict[int, "Formula"]:
        return {}

    @cached_property
    def negated(self) -> "Formula":
        return -self

    def __neg__(self) -> "Formula":
        return call("negate", self)

    def __add__(self, other: "Operand") -> "Formula":
        return call("add", self, other)

    def __sub__(self, other: "Operand") -> "Formula":
        return self + -constant(other)

    def __rsub__(self, other: "Operand") -> "Formula":
        return -self + other

    def __mul__(self, other: "Operand") -> "Formula":
        return call("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Formula":
        return self * call("reciprocal", other)

    def __rtruediv__(self, other: "Operand") -> "Formula":
        return call("reciprocal", self) * other

    __radd__, __rmul__ = __add__, __mul__


Operand = Formula | Reals | Fraction | float
X, Y = Formula("input", data=0), Formula("input", data=1)


def from_steps(steps: Sequence[Step]) -> Formula:
    nodes: list[Formula] = []
    for op, operands, data in steps:
        nodes.append(Formula(op, tuple(nodes[each] for each in operands), data))
    return nodes[-1]


def _key(step: Step) -> Hashable:
    return (step.op, constant_key(step.data)) if step.op == "constant" else step


def constant_key(number: Reals) -> Hashable:
    """Equal only for equal numbers, which equal floats with a radius need not be."""
    if number.radius is None:
        return number.shape, number.value.tobytes()
    with suppress(Irrational):
        if not number.shape:
            return Fraction(number.exact().item())
    return id(number)


def constant(value: Operand) -> Formula:
    """A vector of equal numbers becomes one number."""
    if isinstance(value, Formula):
        return value
    if isinstance(value, Fraction):
        value = from_fractions([value])
    number = value if isinstance(value, Reals) else reals(value)
    return Formula("constant", data=_shared(number) if number.shape else number)


def _shared(numbers: Reals) -> Reals:
    """Unequal fractions can round alike, but one float and radius then still enclose them all."""
    first = numbers.reshape(1, -1).per_row()
    return numbers if first is None else first.reshape()


def together(*formulas: Formula) -> Formula:
    """For `enclose` alone, which then works out their common parts once."""
    return Formula("together", formulas)


def maximum(a: Operand, b: Operand) -> Formula:
    return call("max", a, b)


def minimum(a: Operand, b: Operand) -> Formula:
    return call("min", a, b)


def select(truth: Formula, then: Operand, otherwise: Operand) -> Formula:
    """In `x >= 0 ? sqrt(x) : 0` the root is of max(x, 0), so that a range may straddle zero."""
    branches = [constant(then), constant(otherwise)]
    if truth.op in ("<", "<=") and (truth.args[0].op == "constant") != (
        truth.args[1].op == "constant"
    ):
        on_right = truth.args[0].op == "constant"
        subject, limit = truth.args[::-1] if on_right else truth.args
        for k, clamp in enumerate((maximum, minimum) if on_right else (minimum, maximum)):
            if branches[k].is_partial:
                branches[k] = _replaced(branches[k], subject, clamp(subject, limit))
    return call("select", truth, *branches)


def _replaced(formula: Formula, old: Formula, new: Formula) -> Formula:
    def visit(op: str, args: list[tuple[Formula, Formula]], data: Any) -> tuple[Formula, Formula]:
        before = Formula(op, tuple(each for each, _ in args), data)
        after = Formula(op, tuple(each for _, each in args), data)
        return before, new if op == old.op and before == old else after

    return formula.fold(visit)[1]


def call(op: str, *operands: Operand) -> Formula:
    """An operation of `ELEMENTARY`, in the simplest form that is the same function."""
    if op not in ELEMENTARY:
        raise KeyError(op)
    args = tuple(map(constant, operands))
    if op in ("add", "multiply") and args[0].op == "constant":
        args = args[::-1]
    return _folded(op, args) or _simplified(op, args) or Formula(op, args)


def _is(formula: Formula, number: float) -> bool:
    return formula.op == "constant" and not formula.data.shape and formula.data.equals(number)


def _folded(op: str, args: Sequence[Formula]) -> Formula | None:
    if any(each.op != "constant" for each in args):
        return None
    numbers = [each.data for each in args]
    if op in ("negate", "add", "multiply"):
        result = ELEMENTARY[op].floats(*numbers)
    elif op == "reciprocal" and np.all(np.abs(numbers[0].value) > numbers[0].slack):
        result = reals(1) / numbers[0]
    else:
        return None
    return constant(result) if result.is_finite() else None


def _simplified(op: str, args: Sequence[Formula]) -> Formula | None:
    """A square, a sigmoid or a softplus is tighter, and overflows less, than its parts."""
    a, b = args[0], args[-1]
    if (op == "add" and _is(b, 0)) or (op == "multiply" and _is(b, 1)):
        return a
    if op == "multiply" and _is(b, -1):
        return -a
    if op == "multiply" and a.op == b.op and a == b:
        return Formula("square", (a,))
    if op == "negate" and a.op == "negate":
        return a.args[0]
    is_one_plus_exp = a.op == "add" and a.args[0].op == "exp" and _is(a.args[1], 1)
    if op in ("log", "reciprocal") and is_one_plus_exp:
        power = a.args[0].args[0]
        return call("softplus", power) if op == "log" else call("sigma", -power)
    return None


def _differentiate(formula: Formula, position: int) -> Formula:
    """Forward mode. None is the derivative of a node that does not read the input."""
    Pair = tuple[Formula, Formula | None]

    def visit(op: str, pairs: list[Pair], data: Any) -> Pair:
        node = Formula(op, tuple(each for each, _ in pairs), data)
        if all(slope is None for _, slope in pairs):
            return node, constant(1) if op == "input" and data == position else None
        return node, _chain_rule(node, [slope for _, slope in pairs])

    return formula.fold(visit)[1] or constant(0)


def _chain_rule(node: Formula, slopes: list[Formula | None]) -> Formula:
    a, b = node.args[0], node.args[-1]
    filled = [slope or constant(0) for slope in slopes]
    match node.op:
        case "add":
            return filled[0] + filled[1]
        case "multiply":
            terms = [other * slope for other, slope in zip((b, a), slopes, strict=True) if slope]
            return sum(terms[1:], terms[0])
        case "max":
            return call("select", call("<", b, a), *filled)
        case "min":
            return call("select", call("<", a, b), *filled)
        case "power":
            return b * call("power", a, b - 1) * filled[0]
        case "select" | "jump":
            return call("jump", a, *filled[1:])
        case "<" | "<=" | "==":
            return call("jump", node, 0, 0)
        case "floor" | "round":  # An enclosure surely equals itself only if it is one number.
            return call("jump", call("==", node, node), 0, 0)
    return _OUTER_DERIVATIVES[node.op](a, node) * filled[0]


_TWO_OVER_ROOT_PI = Reals(np.asarray(2 / math.sqrt(math.pi)), np.asarray(2.0**-50))
# Of the operand and the node itself. Those of sigma and tanh keep their digits in both tails.
_OUTER_DERIVATIVES: dict[str, Callable[[Formula, Formula], Formula]] = {
    "negate": lambda a, node: constant(-1),
    "square": lambda a, node: 2 * a,
    "reciprocal": lambda a, node: -(node * node),
    "abs": lambda a, node: call("select", call("<", 0, a), 1, -1),
    "exp": lambda a, node: node,
    "sigma": lambda a, node: node * call("sigma", -a),
    "softplus": lambda a, node: call("sigma", a),
    "tanh": lambda a, node: 4 * call("sigma", 2 * a) * call("sigma", -(2 * a)),
    "erf": lambda a, node: call("exp", -(a * a)) * _TWO_OVER_ROOT_PI,
    "sqrt": lambda a, node: 0.5 / node,
    "log": lambda a, node: 1 / a,
    "asin": lambda a, node: 1 / call("sqrt", 1 - a * a),
    "atan": lambda a, node: 1 / (a * a + 1),
    "asinh": lambda a, node: 1 / call("sqrt", a * a + 1),
    "sin": lambda a, node: call("cos", a),
    "cos": lambda a, node: -call("sin", a),
}
