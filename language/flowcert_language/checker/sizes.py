"""How large an expression is once its calls are written out, found without writing them out.

As in the back ends, an argument is evaluated once and shared by all its uses.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from flowcert_language import program as p
from flowcert_language.limits import MAX_DEGREE, MAX_DEPTH, MAX_SIZE
from flowcert_language.types import Scalar
from flowcert_language.walk import callbacks, called, children

TOO_DEEP = (
    f"This nests more than {MAX_DEPTH} levels deep, counting the functions that it calls. "
    "Flatten it."
)
TOO_LARGE = f"With its calls written out, this has more than {MAX_SIZE:,} operations. Simplify it."
TOO_STEEP = (
    f"With its calls written out, this multiplies more than {MAX_DEGREE:,} factors. Simplify it."
)


class Work(NamedTuple):
    """What evaluating an expression takes: levels of recursion, and operations."""

    nesting: int
    operations: int


class Growth(NamedTuple):
    """Of a value: the longest chain of operations that gives it, and the factors in a product."""

    depth: int
    degree: int


_LEAF, _NO_WORK = Growth(1, 1), Work(1, 1)
# This runs at each keystroke, so the commonest expressions, which call nothing, take a short way.
_LEAVES = frozenset((p.Variable, p.Number))
_PLAIN = frozenset((p.Binary, p.FieldOf, p.MetadataOf, p.Conditional, p.Unary, p.Primitive))
# A value of one of these types is no product, whatever it was computed from.
_ATOMS = (Scalar.NEURON, Scalar.NOISE, Scalar.BOOL)
_POLYNOMIAL = ("sum", "avg", "min", "max", "dot", "concat", "sqrt", "abs")


class _PastLimit(Exception):
    """The message says which."""


class Sizes:
    """Measures expressions, and remembers what it has found of each function."""

    def __init__(self) -> None:
        self._work: dict[p.Function, Work] = {}
        self._growth: dict[tuple[p.Function, tuple[Growth, ...]], Growth] = {}

    def excess(self, exprs: Iterable[p.Expr]) -> str | None:
        """The message for a limit that these pass together, if they do."""
        roots = list(exprs)
        try:
            if sum(self._work_of(each, 1).operations for each in roots) > MAX_SIZE:
                return TOO_LARGE
            for each in roots:
                self._growth_of(each, {})
        except _PastLimit as limit:
            return str(limit)
        return None

    def _work_of(self, expr: p.Expr, level: int) -> Work:
        if level > MAX_DEPTH:
            raise _PastLimit(TOO_DEEP)
        if type(expr) in _LEAVES:
            return _NO_WORK
        nesting = operations = 0
        for child in children(expr):
            below, inside = self._work_of(child, level + 1)
            nesting, operations = max(nesting, below), operations + inside
        for function in () if type(expr) in _PLAIN else called(expr):
            if function not in self._work:
                self._work[function] = self._work_of(function.body, level + 1)
            part = self._work[function]
            nesting = max(nesting, part.nesting + 1)
            operations += part.operations * (
                max(1, expr.steps) if isinstance(expr, p.Iterate) else 1
            )
        if level + nesting > MAX_DEPTH:
            raise _PastLimit(TOO_DEEP)
        return Work(nesting + 1, operations + 1)

    def _growth_of(self, expr: p.Expr, scope: Mapping[str, Growth]) -> Growth:
        if isinstance(expr, p.Variable):
            return scope.get(expr.name, _LEAF)
        below = children(expr)
        found = [self._growth_of(child, scope) for child in below]
        if isinstance(expr, p.Call):
            return self._applied(expr.function, found)
        if not found:
            return _LEAF
        for callback in () if type(expr) in _PLAIN else callbacks(expr):
            fixed = [found[below.index(each)] for each in callback.fixed]
            found.append(self._applied(callback.function, fixed + [found[0]] * callback.arity))
        depths, degrees = zip(*found, strict=True)
        growth = Growth(max(depths) + 1, _degree(expr, degrees))
        if growth.depth > MAX_DEPTH or growth.degree > MAX_DEGREE:
            raise _PastLimit(TOO_DEEP if growth.depth > MAX_DEPTH else TOO_STEEP)
        return growth

    def _applied(self, function: p.Function, arguments: Sequence[Growth]) -> Growth:
        key = function, tuple(arguments)
        if key not in self._growth:
            scope = {
                each.name: Growth(given.depth, 1) if each.type in _ATOMS else given
                for each, given in zip(function.parameters, arguments, strict=True)
            }
            self._growth[key] = self._growth_of(function.body, scope)
        return self._growth[key]


def _degree(expr: p.Expr, parts: Sequence[int]) -> int:
    match expr:
        case p.Binary(symbol="*" | "/") | p.Primitive(name="dot"):
            return sum(parts)
        case p.Primitive(name=name) if name not in _POLYNOMIAL:
            return 1
        case p.Iterate():
            return 1
    return 1 if expr.type in _ATOMS else max(parts)
