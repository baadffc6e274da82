"""What an expression evaluates to when the state is unknown.

A number or a Bool is a term. So is a neuron, and so is a `Ct`: its truth at the neurons' actual
values, which is all that soundness asks of it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from flowcert_language.soundness.symbolic.terms import (
    ONE,
    TRUE,
    ZERO,
    Sort,
    Term,
    add,
    choose,
    divide,
    unknown,
)


class Unsupported(Exception):
    """The rule does something that the prover has no model of. The message says what."""


@dataclass(frozen=True)
class Linear:
    """A `PolyExp` or a `SymExp`: `constant` plus a coefficient times each part.

    A part is a neuron, a stored noise symbol, or a *block*: any number of terms whose variables may
    also occur in other parts. `value` is the whole at the variables' actual values, leaving out the
    `fresh` symbols, which have none yet.
    """

    constant: Term
    value: Term
    parts: Mapping[Term, Term] = field(default_factory=dict)
    fresh: Mapping[Term, Term] = field(default_factory=dict)

    def apply(self, change: Callable[[Term], Term]) -> "Linear":
        """The expression under a linear change of its numbers."""
        parts, fresh = (
            _nonzero((key, change(each)) for key, each in terms.items())
            for terms in (self.parts, self.fresh)
        )
        return Linear(change(self.constant), change(self.value), parts, fresh)


@dataclass(frozen=True)
class Order:
    """How one evaluation of `sort` arranges a list: by rising `keys`, or else in some way.

    It is made at a `site`, for the generic elements named by `indices`.
    """

    name: Term
    site: Term = field(compare=False)
    indices: tuple[Term, ...] = field(compare=False)
    keys: "Items" = field(compare=False)
    by_key: bool = field(compare=False)


@dataclass(frozen=True)
class Segment:
    """One `element` for each `index` of a domain, or just one, wherever `member` holds.

    The segments that have one `order` are shuffled together by it.
    """

    element: "Value"
    member: Term = TRUE
    index: Term | None = None
    order: Order | None = None


Items = tuple[Segment, ...]
Value = Term | Linear | Items


def value_of(variable: Term) -> Term:
    """The actual value of a neuron or a stored symbol, or of a `PolyExp` or `SymExp` block."""
    return unknown("value", variable)


def block(whole: Term) -> Linear:
    """An expression of which nothing is known."""
    return Linear(unknown("constant", whole), value_of(whole), {whole: ONE})


def linear(value: Value) -> Linear:
    if isinstance(value, Linear):
        return value
    term = scalar(value)
    if term.sort is Sort.REAL:
        return Linear(term, term)
    if term.op == "ite":
        condition, then, otherwise = term.args
        return _combine(lambda a, b: choose(condition, a, b), linear(then), linear(otherwise))
    return Linear(ZERO, value_of(term), {term: ONE})


def scalar(value: Value) -> Term:
    if not isinstance(value, Term):
        raise TypeError(f"expected a term, not {type(value).__name__}")
    return value


def items(value: Value) -> Items:
    return value if isinstance(value, tuple) else (Segment(value),)


def is_number(value: Value) -> bool:
    return isinstance(value, Term) and value.sort is Sort.REAL


def _nonzero(pairs: Iterable[tuple[Term, Term]]) -> dict[Term, Term]:
    return {key: coefficient for key, coefficient in pairs if coefficient != ZERO}


def _combine(join: Callable[[Term, Term], Term], left: Linear, right: Linear) -> Linear:
    parts, fresh = (
        _nonzero((key, join(a.get(key, ZERO), b.get(key, ZERO))) for key in {**a, **b})
        for a, b in ((left.parts, right.parts), (left.fresh, right.fresh))
    )
    return Linear(join(left.constant, right.constant), join(left.value, right.value), parts, fresh)


def plus(left: Value, right: Value) -> Value:
    if is_number(left) and is_number(right):
        return scalar(left) + scalar(right)
    return _combine(add, linear(left), linear(right))


def times(left: Value, right: Value) -> Value:
    """One side is a number."""
    factor, other = (scalar(left), right) if is_number(left) else (scalar(right), left)
    return factor * scalar(other) if is_number(other) else linear(other).apply(factor.__mul__)


def over(value: Value, divisor: Term) -> Value:
    if is_number(value):
        return divide(scalar(value), divisor)
    return linear(value).apply(lambda each: divide(each, divisor))


def either(condition: Term, then: Value, otherwise: Value) -> Value:
    if isinstance(then, tuple) and isinstance(otherwise, tuple):  # Tuples, and never lists.
        pairs = zip(then, otherwise, strict=True)
        return tuple(Segment(either(condition, a.element, b.element)) for a, b in pairs)
    if isinstance(then, Term) and isinstance(otherwise, Term) and then.sort is otherwise.sort:
        return choose(condition, then, otherwise)
    return _combine(lambda a, b: choose(condition, a, b), linear(then), linear(otherwise))


def rewrite(value: Value, change: Callable[[Term], Term]) -> Value:
    """The value with a substitution applied to all its terms."""
    if isinstance(value, Term):
        return change(value)
    value = linear(value)
    parts, fresh = dict[Term, Term](), dict[Term, Term]()
    for old, new in ((value.parts, parts), (value.fresh, fresh)):
        for key, each in old.items():  # Two variables may become one.
            new[change(key)] = new.get(change(key), ZERO) + change(each)
    return Linear(change(value.constant), change(value.value), parts, fresh)


def pack(parts: Mapping[Term, Term]) -> Term:
    """Parts and their coefficients as one term, which `unpack` reads."""
    ordered = sorted(parts.items(), key=lambda pair: pair[0].key)
    return Term("pack", Sort.OTHER, tuple(each for pair in ordered for each in pair))


def unpack(packed: Term) -> list[tuple[Term, Term]]:
    return list(zip(packed.args[::2], packed.args[1::2], strict=True))
