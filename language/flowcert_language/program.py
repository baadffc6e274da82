"""The typed program: what the interpreter, the prover and the engine all read.

Names are resolved and the two dialects' shorthands are gone. A value may be of any subtype of its
node's type, so a `PolyExp` parameter may hold a plain number. Nodes compare by identity.
"""

from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import Literal

from flowcert_language.operators import Operator
from flowcert_language.source import Source, Span
from flowcert_language.types import Type


class Direction(Enum):
    FORWARD = "forward"
    BACKWARD = "backward"


@dataclass(frozen=True, eq=False)
class Expr:
    span: Span
    type: Type


@dataclass(frozen=True, eq=False)
class Number(Expr):
    value: Fraction


@dataclass(frozen=True, eq=False)
class Boolean(Expr):
    value: bool


@dataclass(frozen=True, eq=False)
class Variable(Expr):
    """A parameter, or a name that the rule binds, such as `curr` or `prev`."""

    name: str


@dataclass(frozen=True, eq=False)
class Eps(Expr):
    """A new symbol in [-1, 1] at each evaluation."""


@dataclass(frozen=True, eq=False)
class Free(Expr):
    """Any number from `lower` to `upper`, chosen anew at each evaluation. No proof reads `start`.

    The checker keeps it out of callbacks, so a rule evaluates a fixed number of them.
    """

    lower: Expr
    upper: Expr
    start: Expr


@dataclass(frozen=True, eq=False)
class ListOf(Expr):
    """A list literal, or a lone `prev` where a list is expected."""

    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Several(Expr):
    """A tuple. An item that is itself a tuple stands for its values."""

    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Item(Expr):
    """One value of a tuple."""

    target: Expr
    position: int


@dataclass(frozen=True, eq=False)
class FieldOf(Expr):
    """A shape field of a neuron, or of each neuron of a list."""

    target: Expr
    name: str


@dataclass(frozen=True, eq=False)
class MetadataOf(Expr):
    """`weight`, `bias`, `layer`, `last_layer`, `equations` or `slope`, lifted over lists too."""

    target: Expr
    name: str


@dataclass(frozen=True, eq=False)
class Unary(Expr):
    symbol: Literal["-", "!"]
    operand: Expr


BinarySymbol = Literal["+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=", "and", "or", "In"]


@dataclass(frozen=True, eq=False)
class Binary(Expr):
    """Two lists pair up, to the shorter one. `and` and `or` always evaluate both sides."""

    symbol: BinarySymbol
    left: Expr
    right: Expr


@dataclass(frozen=True, eq=False)
class Conditional(Expr):
    """Only the branch that is taken is evaluated."""

    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, eq=False)
class Declaration:
    """A shape field or a parameter."""

    span: Span
    name: str
    type: Type


@dataclass(frozen=True, eq=False)
class Function:
    span: Span
    name: str
    parameters: tuple[Declaration, ...]
    body: Expr


@dataclass(frozen=True, eq=False)
class Call(Expr):
    """A call with all its arguments, each of which is evaluated once.

    A constant is a call with none. A `let` is a call of its body, as a function of the variables
    that it captures and of those that it binds.
    """

    function: Function
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Callback:
    """A function given to a built-in, its leading arguments `fixed` and evaluated once.

    An inline expression or a constant becomes a function with an empty name, whose leading
    parameters are the variables that it captures.
    """

    span: Span
    function: Function
    fixed: tuple[Expr, ...]

    @property
    def arity(self) -> int:
        """How many arguments the built-in supplies: a priority or a stop takes one or two."""
        return len(self.function.parameters) - len(self.fixed)


FunctionName = Literal["sigma", "tanh", "exp", "sqrt", "abs", "log", "erf", "sin", "cos"]
PrimitiveName = (
    Literal["sum", "avg", "len", "min", "max", "dot", "concat", "lowest", "highest"] | FunctionName
)


@dataclass(frozen=True, eq=False)
class Primitive(Expr):
    """A built-in that takes no function, a method's receiver first.

    `min` and `max` take one list of numbers: `max(a, b)` arrives as `max([a, b])`.
    """

    name: PrimitiveName
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Map(Expr):
    """The constant of `target` plus `function(variable, coefficient)` for each non-zero term."""

    target: Expr
    function: Callback


@dataclass(frozen=True, eq=False)
class MapList(Expr):
    target: Expr
    function: Callback


@dataclass(frozen=True, eq=False)
class ArgBest(Expr):
    """The x of `target` with `function(x, y)` at every other position; `argmin` swaps x and y."""

    name: Literal["argmax", "argmin"]
    target: Expr
    function: Callback


@dataclass(frozen=True, eq=False)
class Ranked(Expr):
    """`target` by rising `function(x)`, or the first x for which that is greatest."""

    name: Literal["sort", "best"]
    target: Expr
    function: Callback

    @property
    def is_exact(self) -> bool:
        """Whether the key is the item's field, or minus it. Rounding may reorder other keys."""
        key = self.function.function
        body = key.body.operand if isinstance(key.body, Unary) else key.body
        read = body.target if isinstance(body, FieldOf) else None
        return isinstance(read, Variable) and read.name == key.parameters[-1].name


@dataclass(frozen=True, eq=False)
class Iterate(Expr):
    """`function` applied `steps` times to `target`, a number or a tuple of numbers.

    No proof reads `function`. Each step is rounded to floats, and one with no value is skipped.
    """

    target: Expr
    function: Callback
    steps: int


@dataclass(frozen=True, eq=False)
class Traverse(Expr):
    """Replace terms of `target`, smallest priority first and ties together, until all stop.

    `stop` is None where the source has a constant, which never stops. In `invariant`, `variable`
    stands for the expression at each step; it is None unless the receiver is a plain name.
    """

    target: Expr
    direction: Direction
    priority: Callback
    stop: Callback | None
    replace: Callback
    invariant: Expr
    variable: str | None


@dataclass(frozen=True, eq=False)
class LinearProgram(Expr):
    """The optimum of `objective` subject to a list of constraints."""

    sense: Literal["minimize", "maximize"]
    objective: Expr
    constraints: Expr


@dataclass(frozen=True, eq=False)
class Values:
    """One expression for each field of the shape, in their order, or one tuple of them all."""

    span: Span
    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Branch:
    span: Span
    condition: Expr
    then: "RuleBody"
    otherwise: "RuleBody"


RuleBody = Values | Branch


@dataclass(frozen=True, eq=False)
class Shape:
    """The fields of a neuron, and its soundness condition split at each top-level `and`."""

    span: Span
    fields: tuple[Declaration, ...]
    conjuncts: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Rule:
    """`rereads` holds if `curr`'s fields are set at every run of the rule, so may be assumed."""

    span: Span
    name_span: Span
    transformer: str
    operator: Operator
    body: RuleBody
    rereads: bool


@dataclass(frozen=True, eq=False)
class Transformer:
    span: Span
    name: str
    rules: tuple[Rule, ...]


@dataclass(frozen=True, eq=False)
class Flow:
    span: Span
    direction: Direction
    priority: Callback
    stop: Callback | None
    transformer: Transformer


@dataclass(frozen=True, eq=False)
class Program:
    """`transformers` are the file's own, with what they inherit, and any other that a flow runs."""

    source: Source
    shape: Shape
    functions: tuple[Function, ...]
    transformers: tuple[Transformer, ...]
    flows: tuple[Flow, ...]
    # Those that it declares or imports, without their reverses.
    operators: tuple[Operator, ...] = ()

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for transformer in self.transformers for rule in transformer.rules)
