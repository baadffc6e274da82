"""The engine with its account of rounding taken out, to measure what that costs.

The product has no such switch. Every product and every pass over a block that serves the error
radius is left out here; a few operations on vectors remain in each table.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from flowcert_engine.runtime.blocks import kinds as blocks
from flowcert_engine.runtime.executors import substitution as substitutions
from flowcert_engine.runtime.rules import steps
from flowcert_engine.runtime.values import forms, numbers, space
from flowcert_engine.runtime.values.forms import Form
from flowcert_engine.runtime.values.numbers import Number


def plain(operation: Callable[[Any, Any], Any]) -> Callable[[Number, Number], Number]:
    return lambda a, b: Number(operation(a.value, b.value))


def scale(form: Form, factor: Number, at: Any) -> Form:
    scaled = {source: each.explicit().scaled(factor.value) for source, each in form.blocks.items()}
    return Form(Number(form.constant.value * factor.value), scaled)


def result(total: Any) -> Form:
    value = np.add.reduce(total.constants) if total.constants else np.zeros(len(total.at.box))
    return Form(Number(value), total.blocks)


class Substitution(substitutions.Substitution):
    def _account(self, table: Any, half: Any) -> blocks.Lookup | None:
        self.is_finite, self.lean = True, 1
        return None if half is None else self._lookup(half)

    def _absolute(self, block: blocks.Block, spare: bool) -> blocks.Block:
        """With no sign to split by, only the error would read the absolute values."""
        splits = self.half or any(getattr(part, "half", None) for part in self.parts.values())
        return super()._absolute(block, spare) if splits else block


@contextmanager
def without_rounding() -> Iterator[None]:
    replacements: list[tuple[object, str, object]] = [
        (numbers, "add", plain(operator.add)),
        (numbers, "subtract", plain(operator.sub)),
        (numbers, "multiply", plain(operator.mul)),
        (numbers, "divide", plain(operator.truediv)),
        (forms, "scale", scale),
        (forms, "widened", lambda number, error: number),
        (forms, "term_sizes", lambda blocks, at: 0.0),
        (substitutions, "Substitution", Substitution),
        (forms.Accumulator, "result", result),
        (forms.Accumulator, "bound", lambda total, direction: result(total).constant.value),
        (steps.AffineStep, "_bias_radius", lambda step, at: None),
        (space.Space, "set_magnitude", set_magnitude),
    ]
    with ExitStack() as stack:
        for owner, name, replacement in replacements:
            stack.enter_context(patch.object(owner, name, replacement))
        yield


def set_magnitude(self: space.Space, source: int, magnitude: Any) -> None:
    self._magnitudes[source] = blocks.Lookup(magnitude, self.boxes)
