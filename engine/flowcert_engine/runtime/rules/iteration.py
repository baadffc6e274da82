"""`iterate`, in plain floats. No proof reads a step, so its rounding needs no account."""

from collections.abc import Callable, Mapping
from functools import reduce
from types import MappingProxyType
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.compiler.ir import ARITHMETIC, COMPARISONS, IRNode, Lambda, Op, free_in
from flowcert_engine.runtime.rules.frames import Frame
from flowcert_engine.runtime.values import numbers
from flowcert_engine.runtime.values.kinds import Items, Value
from flowcert_engine.runtime.values.numbers import Number, Truth

_PLAIN: Mapping[Op, Callable[..., Any]] = MappingProxyType(
    {
        **ARITHMETIC,
        Op.MAXIMUM: np.maximum,
        Op.MINIMUM: np.minimum,
        Op.NOT: np.logical_not,
        Op.AND: np.logical_and,
        Op.OR: np.logical_or,
        Op.SELECT: np.where,
    }
)


def iterate(frame: Frame, node: IRNode) -> Value:
    """A list in each row, of exact numbers. A step that has no value leaves them as they are."""
    steps, *starts = node.args
    step = _Step(frame, node.data)
    state = [np.nan_to_num(frame.number(each).spread(len(frame)).value) for each in starts]
    for _ in range(int(steps.data)):
        frame.run.check_deadline()
        following = step.after(state)
        moves = reduce(np.logical_and, map(np.isfinite, following))
        state = [np.where(moves, new, old) for new, old in zip(following, state, strict=True)]
    return Items(np.arange(len(frame) + 1) * len(state), Number(np.stack(state, axis=1).ravel()))


class _Step:
    def __init__(self, frame: Frame, function: Lambda) -> None:
        for each in function.captured:
            frame.value(each)
        self._function, self._rows = function, np.arange(len(frame))
        self._fixed = self._inside(frame)

    def _inside(self, frame: Frame) -> Frame:
        """A frame that reports no fault, and leaves no value behind for others to read."""
        inner = frame.subset(self._rows, doubtful=True)
        inner.bound = frozenset(self._function.parameters)
        return inner

    def after(self, state: list[Floats]) -> list[Floats]:
        known: dict[IRNode, Any] = dict(zip(self._function.parameters, state, strict=True))
        varying = self._inside(self._fixed)
        varying.memo.update({parameter: Number(value) for parameter, value in known.items()})
        return [self._plain(each, known, varying) for each in self._function.body.args]

    def _plain(self, node: IRNode, known: dict[IRNode, Any], varying: Frame) -> Any:
        if node not in known:
            if varying.bound.isdisjoint(free_in(node)):
                known[node] = _centre(self._fixed.value(node))
            elif operation := _operation(node):
                known[node] = operation(*(self._plain(e, known, varying) for e in node.args))
            else:
                known[node] = _centre(varying.value(node))
        return known[node]


def _operation(node: IRNode) -> Callable[..., Any] | None:
    if node.op is Op.FUNCTION:
        return np.sqrt if node.data == "sqrt" else lambda x: numbers.nearest(node.data, x)
    return COMPARISONS[node.data] if node.op is Op.COMPARE else _PLAIN.get(node.op)


def _centre(value: Value) -> Any:
    assert isinstance(value, Number | Truth)
    return value.value if isinstance(value, Number) else value.maybe
