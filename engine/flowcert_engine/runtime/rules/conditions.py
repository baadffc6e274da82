"""Comparisons and conditionals.

A comparison within its error radius is decided in fractions if it is plain arithmetic on exact
numbers. Otherwise its rows take both branches, and get a value that encloses the two.
"""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from flowcert_engine.arrays import Indices, Mask
from flowcert_engine.compiler.ir import ARITHMETIC, COMPARISONS, IRNode, Op
from flowcert_engine.runtime.rules.frames import Frame
from flowcert_engine.runtime.values import constraints, forms, numbers
from flowcert_engine.runtime.values.kinds import Value, as_constraints, blend, join, merge
from flowcert_engine.runtime.values.numbers import Number, Truth, anywhere, everywhere
from flowcert_language.errors import ProgramError

# On up to this many rows, a cheap branch takes less time for all of them than picking out its own.
BLENDED_ROWS = 2**10

_EXACT: Mapping[Op, Callable[..., Fraction]] = {**ARITHMETIC, Op.MAXIMUM: max, Op.MINIMUM: min}


def compare(frame: Frame, node: IRNode) -> Value:
    a, b = frame.value(node.args[0]), frame.value(node.args[1])
    if isinstance(a, Truth) and isinstance(b, Truth):
        a, b = a.as_number(), b.as_number()
    if not (isinstance(a, Number) and isinstance(b, Number)):
        left, right = map(frame.form, node.args)
        difference = forms.add(left, forms.negate(right), frame)
        return constraints.compare(node.data, difference, len(frame))
    truth = numbers.compare(node.data, a, b)
    return truth if truth.maybe is truth.surely else _decide_exactly(frame, node, truth)


def _decide_exactly(frame: Frame, node: IRNode, truth: Truth) -> Truth:
    surely, maybe = (np.array(np.broadcast_to(mask, len(frame))) for mask in truth.masks)
    leaves, exact, columns = _leaves(node.args, set()), maybe & ~surely, [np.zeros(len(frame))]
    for leaf in leaves:
        if not isinstance(number := frame.value(leaf), Number):
            return truth
        exact &= (number.error() == 0) & np.isfinite(number.value)
        columns.append(number.spread(len(frame)).value)
    # Many rows have the same operands, as in the blank parts of an image.
    outcomes: dict[tuple[float, ...], bool | None] = {}
    rows = np.flatnonzero(exact)
    for row, case in zip(rows, map(tuple, np.stack(columns, axis=1)[rows].tolist()), strict=True):
        if case not in outcomes:
            frame.run.check_deadline()
            outcomes[case] = _holds(node, dict(zip(leaves, map(Fraction, case[1:]), strict=True)))
        if outcomes[case] is not None:
            surely[row] = maybe[row] = outcomes[case]
    return Truth(surely, surely if (surely == maybe).all() else maybe)


def _holds(comparison: IRNode, known: dict[IRNode, Fraction]) -> bool | None:
    try:
        sides = [_in_fractions(side, known) for side in comparison.args]
    except ZeroDivisionError:
        return None
    return bool(COMPARISONS[comparison.data](*sides))


def _leaves(nodes: tuple[IRNode, ...], seen: set[IRNode]) -> list[IRNode]:
    leaves = []
    for node in nodes:
        if node not in seen and node.op is not Op.CONSTANT:
            seen.add(node)
            leaves += _leaves(node.args, seen) if node.op in _EXACT else [node]
    return leaves


def _in_fractions(node: IRNode, known: dict[IRNode, Fraction]) -> Fraction:
    if node.op is Op.CONSTANT:
        return Fraction(node.data)
    if node not in known:
        known[node] = _EXACT[node.op](*[_in_fractions(each, known) for each in node.args])
    return known[node]


def negation(frame: Frame, node: IRNode) -> Value:
    value = frame.value(node.args[0])
    if isinstance(value, Truth):
        return value.negated()
    return constraints.connect("not", as_constraints(value, len(frame)))


def connective(frame: Frame, node: IRNode) -> Value:
    a, b = map(frame.value, node.args)
    if isinstance(a, Truth) and isinstance(b, Truth):
        return a.combined(b, np.logical_and if node.op is Op.AND else np.logical_or)
    parts = (as_constraints(each, len(frame)) for each in (a, b))
    return constraints.connect("and" if node.op is Op.AND else "or", *parts)


class _Branch(NamedTuple):
    """`taken` is None for the rows that could go either way."""

    frame: Frame
    taken: bool | None


class _Fork:
    """Where a test sends a frame's rows. The fields of one rule share it, and so their work.

    `outcome` is None unless they all go one way. `mask` is there if branches may be blended.
    """

    __slots__ = ("_branches", "mask", "outcome", "truth")

    def __init__(self, frame: Frame, test: IRNode) -> None:
        self.truth = truth = frame.truth(test)
        everyone = everywhere(truth.surely)
        self.outcome = everyone if everyone or not anywhere(truth.maybe) else None
        blends = truth.surely is truth.maybe and len(frame.box) <= BLENDED_ROWS
        self.mask = truth.surely if blends and not frame.run.unset else None
        self._branches: list[_Branch] = []
        frame.forks[test] = self

    def branches(self, frame: Frame) -> list[_Branch]:
        if self.outcome is not None:
            return [_Branch(frame, self.outcome)]
        if not self._branches:
            surely, maybe = self.truth.surely, self.truth.maybe
            masks: list[tuple[Mask, bool | None]] = [(surely, True), (~maybe, False)]
            if maybe is not surely:
                masks.append((np.broadcast_to(maybe & ~surely, len(frame)), None))
            self._branches = [
                _Branch(frame.subset(mask.nonzero()[0], doubtful=taken is None), taken)
                for mask, taken in masks
                if anywhere(mask)
            ]
        return self._branches


def select(frame: Frame, node: IRNode) -> Value:
    test, then, otherwise = node.args
    fork: _Fork = frame.forks.get(test) or _Fork(frame, test)
    if fork.outcome is not None:
        return frame.value(then if fork.outcome else otherwise)
    if fork.mask is not None and node.has_cheap_branches:
        try:
            return blend(fork.mask, frame.value(then), frame.value(otherwise), frame.space)
        except ProgramError:
            pass  # It is a fault only if a row that takes the branch meets it.
    parts = _outcomes(frame, node, None)
    return parts[0][1] if len(parts) == 1 else merge(parts, len(frame), frame.space)


def _outcomes(frame: Frame, node: IRNode, rows: Indices | None) -> list[tuple[Any, Value]]:
    """The values at the leaves of nested conditionals, with their rows in the outermost one."""
    test, then, otherwise = node.args
    fork: _Fork = frame.forks.get(test) or _Fork(frame, test)
    parts = []
    for branch, taken in fork.branches(frame):
        own = rows if branch is frame else branch.rows if rows is None else rows[branch.rows]
        chosen = then if taken else otherwise
        if taken is None:
            parts.append((own, join(branch.value(then), branch.value(otherwise), branch)))
        elif chosen.op is Op.SELECT and not chosen.impure:
            parts += _outcomes(branch, chosen, own)
        else:
            parts.append((own, branch.value(chosen)))
    return parts
