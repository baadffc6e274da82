"""The parts of a property's regions that are still open, with what is known of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.search.chords import Range
from flowcert_engine.search.goal import Goal


@dataclass(frozen=True, eq=False)
class Boxes:
    """Each is the set of inputs between `lower` and `upper` whose neurons lie in `ranges`.

    The ranges, by layer, are bounds that the certifier found. Only where `assumed` do they also
    hold choices of a neuron's side. `open` marks the cases that are not yet ruled out, `share` is
    the part of its region that a box stands for, and `stalled` counts the splits that it has had
    with only a few unstable neurons left.
    """

    regions: Indices
    lower: Floats
    upper: Floats
    share: Floats
    open: Mask
    stalled: Indices
    assumed: Mask
    ranges: dict[int, Range]

    @staticmethod
    def of_regions(goal: Goal) -> "Boxes":
        count = len(goal.regions)
        return Boxes(
            regions=np.arange(count),
            lower=goal.lower,
            upper=goal.upper,
            share=np.ones(count),
            open=np.ones((count, len(goal.starts)), bool),
            stalled=np.zeros(count, np.intp),
            assumed=np.zeros(count, bool),
            ranges={},
        )

    def __len__(self) -> int:
        return len(self.regions)

    @property
    def nbytes(self) -> int:
        return 2 * (self.lower.nbytes + sum(lower.nbytes for lower, _ in self.ranges.values()))

    @property
    def outputs(self) -> Range:
        return self.ranges[max(self.ranges)]

    def range_of(self, layer: int) -> Range:
        return self.ranges[layer]

    def take(self, picked: Indices | Mask) -> "Boxes":
        """A copy of these boxes."""
        return _combine(lambda arrays: arrays[0][picked], [self])


def join(parts: Sequence[Boxes]) -> Boxes:
    return parts[0] if len(parts) == 1 else _combine(np.concatenate, parts)


def pop(stack: list[Boxes], count: int) -> Boxes:
    """Take up to `count` boxes off the top of a stack that is not empty."""
    parts = []
    while stack and count:
        top = stack.pop()
        if len(top) > count:
            below, above = np.split(np.arange(len(top)), [len(top) - count])
            stack.append(top.take(below))
            top = top.take(above)
        parts.append(top)
        count -= len(top)
    return join(parts[::-1])


def _combine(function: Callable[[list[Any]], Any], parts: Sequence[Boxes]) -> Boxes:
    names = [name for name in vars(parts[0]) if name != "ranges"]
    ranges = {
        layer: (
            function([part.ranges[layer][0] for part in parts]),
            function([part.ranges[layer][1] for part in parts]),
        )
        for layer in parts[0].ranges
    }
    arrays = {name: function([getattr(part, name) for part in parts]) for name in names}
    return Boxes(**arrays, ranges=ranges)
