"""What a rule and a pass need of an element-wise layer's function."""

from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.compiler.ir import IRNode
from flowcert_engine.network.functions.extremes import lowest, value_range
from flowcert_engine.network.functions.formula import Formula
from flowcert_engine.network.functions.queries import Extreme, tilted
from flowcert_engine.network.graph import Elementwise
from flowcert_engine.numerics import intervals
from flowcert_engine.numerics.intervals import Interval, around
from flowcert_engine.numerics.rounding import SAFETY, UNDERFLOW
from flowcert_engine.runtime.rules.frames import Frame, Unbounded
from flowcert_engine.runtime.values import numbers
from flowcert_engine.runtime.values.numbers import Number


def extreme(frame: Frame, node: IRNode) -> Number:
    """Encloses the true `lowest` or `highest`, which is what proofs and the interpreter read."""
    layer = frame.space.network.layers[frame.step.layer]
    assert isinstance(layer, Elementwise)
    k, start, end = (frame.number(each).spread(len(frame)) for each in node.args)
    f, k = (
        (layer.function, k)
        if node.data == "lowest"
        else (layer.function.negated, numbers.negate(k))
    )
    neurons = frame.space.grid(frame.step.layer).variable[frame.cells]
    ends = [Interval(each.lower(), each.upper()) for each in (start, end)]
    outer = Interval(intervals.minimum(*ends).lower, intervals.maximum(*ends).upper)
    lower, upper, x = _lowest(f, [k.value, *outer, neurons], frame.space.boxes)
    if start.radius is not None or end.radius is not None:
        # The point may lie outside the exact range, but some point of that is this near.
        near = around(x, np.maximum(*(e.upper - e.lower for e in ends)) * SAFETY)
        near = Interval(np.maximum(near.lower, outer.lower), np.minimum(near.upper, outer.upper))
        upper = tilted(f.enclose(near, neurons=neurons), k.value, *near).upper
    least = numbers.between(lower, upper)
    if k.radius is not None:
        least = Number(least.value, least.error() + k.radius * outer.magnitude + UNDERFLOW)
    return least if node.data == "lowest" else numbers.negate(least)


def _lowest(f: Formula, columns: list[Any], boxes: int) -> Extreme:
    """A search tries many slopes on one range, a box each, so most queries repeat in every box."""
    if boxes > 1 and len(columns[0]) % boxes == 0:
        by_box = [each.reshape(boxes, -1) for each in columns]
        if all((each == each[0]).all() for each in by_box):
            found = lowest(f, *(each[0] for each in by_box))
            return Extreme(*(np.tile(each, boxes) for each in found))
    return lowest(f, *columns)


def require_domain(layer: Elementwise, inputs: list[tuple[Floats, Floats]], place: str) -> None:
    """Rules are proved for inputs at which the function has a value. `inputs` are by box."""
    values = value_range(layer.function, *(Interval(*each) for each in inputs))
    if (undefined := np.isnan(values.magnitude).any(axis=-1)).any():
        reason = f"at {place} the input's range holds a pole, or leaves the function's domain"
        raise Unbounded(np.flatnonzero(undefined), reason)
