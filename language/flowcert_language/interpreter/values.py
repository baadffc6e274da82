"""The values of the interpreter. Neurons and noise symbols compare by identity."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, TypeAlias

from flowcert_language.interpreter.reals import ONE, ZERO, Irrational, Real, is_zero


@dataclass(eq=False, repr=False)
class Neuron:
    """`value` is what the network computes, which a rule cannot see.

    `fields` is empty until a rule sets them. `metadata` holds `weight` and `equations` as tuples,
    and `bias` and `slope`, where the neuron has them.
    """

    name: str
    value: Real = ZERO
    fields: "dict[str, Value]" = field(default_factory=dict)
    metadata: "dict[str, Value]" = field(default_factory=dict)
    layer: int = 0
    last_layer: bool = False
    curved: bool = False

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Noise:
    """A stored symbol has a `value` in [-1, 1]. A fresh one has none, and may take any."""

    name: str
    value: Real | None = None

    def __repr__(self) -> str:
        return self.name


Variable = Neuron | Noise


@dataclass(frozen=True, eq=False)
class Linear:
    """A `PolyExp` or a `SymExp`."""

    constant: Real
    terms: Mapping[Variable, Real]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The constraint `left symbol right`."""

    symbol: str
    left: Linear
    right: Linear


@dataclass(frozen=True, eq=False)
class Compound:
    connective: Literal["and", "or", "!"]
    parts: "tuple[Constraint, ...]"


@dataclass(frozen=True, eq=False)
class Infinite:
    """What `lp` gives without a finite optimum. It can be compared, and enters no arithmetic."""

    sign: int


Constraint: TypeAlias = bool | Comparison | Compound
Value: TypeAlias = "Real | Infinite | Neuron | Noise | Linear | Constraint | tuple[Value, ...]"


def linear(value: Value) -> Linear:
    """An arithmetic value as an expression."""
    if isinstance(value, Linear):
        return value
    if isinstance(value, Neuron | Noise):
        return Linear(ZERO, {value: ONE})
    return Linear(number(value), {})


def number(value: Value) -> Real:
    if isinstance(value, Infinite):
        raise NoOptimum
    assert isinstance(value, Irrational | Fraction), value
    return value


def constraint(value: Value) -> Constraint:
    assert isinstance(value, bool | Comparison | Compound), value
    return value


def items(value: Value) -> tuple[Value, ...]:
    """The elements of a list; any other value is a list of one."""
    return value if isinstance(value, tuple) else (value,)


class NoOptimum(Exception):
    """An infinite value was about to enter arithmetic."""


def total(values: Iterable[Value]) -> Real | Linear:
    """The sum, with terms merged and zeros dropped. It is a number if no term is left."""
    constant: Real = ZERO
    terms: dict[Variable, Real] = {}
    for value in values:
        if not isinstance(value, Linear | Neuron | Noise):
            constant += number(value)
            continue
        form = linear(value)
        constant += form.constant
        for variable, factor in form.terms.items():
            terms[variable] = terms[variable] + factor if variable in terms else factor
    terms = {variable: factor for variable, factor in terms.items() if not is_zero(factor)}
    return Linear(constant, terms) if terms else constant


def scaled(factor: Real, value: Value) -> Real | Linear:
    if not isinstance(value, Linear | Neuron | Noise):
        return factor * number(value)
    if is_zero(factor):
        return ZERO
    form = linear(value)
    return Linear(factor * form.constant, {v: factor * c for v, c in form.terms.items()})


def product(left: Value, right: Value) -> Real | Linear:
    """One of the two is a number."""
    if isinstance(left, Linear | Neuron | Noise):
        left, right = right, left
    return scaled(number(left), right)


def difference(left: Value, right: Value) -> Real | Linear:
    return total((left, scaled(-ONE, right)))


def actual(value: Value) -> Real:
    """What an expression comes to at its variables' values, with zero for fresh symbols."""
    form = linear(value)
    known = (factor * v.value for v, factor in form.terms.items() if v.value is not None)
    return sum(known, form.constant)


def fresh_terms(value: Value) -> dict[Variable, Real]:
    return {v: factor for v, factor in linear(value).terms.items() if v.value is None}


def variables(*values: Value) -> Iterator[Variable]:
    """The neurons and symbols that the values mention, with repeats."""
    pending = list(reversed(values))
    while pending:
        match value := pending.pop():
            case Neuron() | Noise():
                yield value
            case Linear():
                yield from value.terms
            case Comparison():
                pending += [value.right, value.left]
            case Compound():
                pending += reversed(value.parts)
            case tuple():
                pending += reversed(value)
