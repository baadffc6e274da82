"""A formula in a form that does not depend on its spelling, in exact arithmetic.

The line is cut wherever a `max`, `min`, `abs` or comparison of linear functions changes sides. On
each part, and at each cut, the formula is a polynomial in atoms such as x and sigma(2 x). Equal
polynomials are equal functions. Unequal ones say nothing.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from flowcert_engine.network.functions.formula import Formula, constant_key
from flowcert_engine.network.reals import Irrational, Reals

# By a product of atoms, which are numbered, its coefficient. Atoms 0 and 1 are the inputs.
Polynomial = dict[tuple[int, ...], Fraction]
End = Fraction | float

# A longer product stays an atom, and a formula with more cuts has no normal form.
MOST_TERMS, MOST_CUTS = 256, 64
_AT_ZERO: dict[str, Fraction | int] = {
    "exp": 1,
    "cos": 1,
    "sigma": Fraction(1, 2),
    "erf": 0,
    "sin": 0,
    "sqrt": 0,
}


class Part(NamedTuple):
    """Each formula's polynomial between two ends, or at one point where the ends are equal."""

    start: End
    end: End
    polynomials: list[Polynomial]


class _Cut(Exception):
    def __init__(self, at: Fraction) -> None:
        self.at = at


class NormalForms:
    """`parts` run from left to right, open ones and points in turn. None if there are too many.

    `constants` are the atoms that are constants, but are irrational or differ among neurons.
    """

    def __init__(self, *formulas: Formula) -> None:
        self._atoms: dict[Hashable, int] = {0: 0, 1: 1}
        self.constants: dict[int, Reals] = {}
        self._start: End = -math.inf
        self._end: End = math.inf
        self.parts = self._parts(formulas)

    def _parts(self, formulas: Sequence[Formula]) -> list[Part] | None:
        parts: list[Part] = []
        pending = [(self._start, self._end)]
        while pending and len(parts) + len(pending) <= 2 * MOST_CUTS + 1:
            start, end = self._start, self._end = pending.pop()
            try:
                parts.append(Part(start, end, [each.fold(self._visit) for each in formulas]))
            except _Cut as cut:
                pending += [(cut.at, end), (cut.at, cut.at), (start, cut.at)]
        return None if pending else parts

    def _visit(self, op: str, args: list[Polynomial], data: Any) -> Polynomial:
        if op == "input":
            at_cut = data == 0 and self._start == self._end
            return _number(Fraction(self._start)) if at_cut else {(data,): Fraction(1)}
        if op == "constant":
            return self._constant(data)
        a, b = args[0], args[-1]
        match op:
            case "negate":
                return _scaled(a, -1)
            case "add":
                return _sum(a, b)
            case "multiply" | "square":
                return self._product(a, b)
            case "abs":
                return _sum(_scaled(self._ramp(a), 2), a, -1)
            case "max":
                return _sum(b, self._ramp(_sum(a, b, -1)))
            case "min":
                return _sum(a, self._ramp(_sum(a, b, -1)), -1)
            case "<" | "<=" | "==":
                return self._comparison(op, a, b)
            case "select":
                return _sum(b, self._product(a, _sum(args[1], b, -1)))
        return self._curve(op, a) if len(args) == 1 else self._atom(op, *args)

    def _constant(self, number: Reals) -> Polynomial:
        with suppress(Irrational):
            if not number.shape:
                return _number(number.exact().item())
        atom = self._atoms.setdefault(("constant", constant_key(number)), len(self._atoms))
        self.constants[atom] = number
        return {(atom,): Fraction(1)}

    def _atom(self, op: str, *args: Polynomial) -> Polynomial:
        key = op, tuple(frozenset(each.items()) for each in args)
        return {(self._atoms.setdefault(key, len(self._atoms)),): Fraction(1)}

    def _product(self, a: Polynomial, b: Polynomial) -> Polynomial:
        degree = max(map(len, a), default=0) + max(map(len, b), default=0)
        if len(a) * len(b) > MOST_TERMS or degree > MOST_TERMS or _is_huge(a) or _is_huge(b):
            return self._atom("multiply", a, b)
        total: Polynomial = {}
        for left, factor in a.items():
            total = _sum(total, {tuple(sorted(left + right)): c for right, c in b.items()}, factor)
        return total

    def _sign(self, a: Polynomial) -> int | None:
        """Throughout the part, if the polynomial is linear in x. Raises `_Cut` where it changes."""
        if a.keys() - {(), (0,)}:
            return None
        value = a.get((), Fraction(0))
        if slope := a.get((0,)):
            root = -value / slope
            if self._start < root < self._end:
                raise _Cut(root)
            value = slope if root <= self._start else -slope
        return (value > 0) - (value < 0)

    def _ramp(self, a: Polynomial) -> Polynomial:
        """max(a, 0), which is |c| max(a / c, 0), plus a if c is negative."""
        if (sign := self._sign(a)) is not None:
            return a if sign > 0 else {}
        leading = a[max(a)]
        ramp = _scaled(self._atom("ramp", _scaled(a, 1 / leading)), abs(leading))
        return ramp if leading > 0 else _sum(ramp, a)

    def _step(self, a: Polynomial) -> Polynomial:
        """The truth of a > 0."""
        if (sign := self._sign(a)) is not None:
            return _number(int(sign > 0))
        return self._atom("step", _scaled(a, 1 / abs(a[max(a)])))

    def _comparison(self, op: str, a: Polynomial, b: Polynomial) -> Polynomial:
        if op == "<":
            return self._step(_sum(b, a, -1))
        at_most = _sum(_number(1), self._step(_sum(a, b, -1)), -1)
        return at_most if op == "<=" else _sum(at_most, self._step(_sum(b, a, -1)), -1)

    def _curve(self, op: str, a: Polynomial) -> Polynomial:
        if op == "tanh":
            return _sum(_scaled(self._curve("sigma", _scaled(a, 2)), 2), _number(1), -1)
        if not a:
            return _number(_AT_ZERO[op]) if op in _AT_ZERO else self._atom(op, a)
        leading = a[max(a)]
        if op == "reciprocal":
            unit = _number(1) if max(a) == () else self._atom(op, _scaled(a, 1 / leading))
            return _scaled(unit, 1 / leading)
        if leading < 0 and op in ("sigma", "erf", "sin", "cos"):
            mirrored = _scaled(self._atom(op, _scaled(a, -1)), 1 if op == "cos" else -1)
            return _sum(mirrored, _number(int(op == "sigma")))
        return self._atom(op, a)


def _number(value: Fraction | int) -> Polynomial:
    return {(): Fraction(value)} if value else {}


def _scaled(a: Polynomial, factor: Fraction | int) -> Polynomial:
    return {atoms: c * factor for atoms, c in a.items() if factor}


def _sum(a: Polynomial, b: Polynomial, factor: Fraction | int = 1) -> Polynomial:
    total = {**a, **{atoms: a.get(atoms, 0) + c * factor for atoms, c in b.items()}}
    return {atoms: c for atoms, c in total.items() if c}


def _is_huge(a: Polynomial) -> bool:
    """Repeated squaring would otherwise make numbers of any size."""
    return any(max(abs(c.numerator), c.denominator).bit_length() > 4096 for c in a.values())


@lru_cache(256)
def affine_relation(f: Formula, g: Formula) -> tuple[Fraction, Fraction] | None:
    """The scale and shift for which f = scale * g + shift wherever both are defined, if shown."""
    pairs = [part.polynomials for part in NormalForms(f, g).parts or ()]
    scale = next(_ratios(pairs), None)
    if not scale:
        return None
    rest, *others = (_sum(a, b, -scale) for a, b in pairs)
    if rest.keys() - {()} or any(each != rest for each in others):
        return None
    return scale, rest.get((), Fraction(0))


def _ratios(pairs: Sequence[list[Polynomial]]) -> Iterator[Fraction]:
    """Of the terms that vary or, for a step function, of the steps."""
    for a, b in pairs:
        yield from (a.get(atoms, 0) / c for atoms, c in b.items() if atoms)
    for a, b in pairs:
        if rise := _sum(b, pairs[0][1], -1).get(()):
            yield _sum(a, pairs[0][0], -1).get((), 0) / rise
