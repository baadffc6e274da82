"""A back-substitution from an objective to the inputs: linear maps, and each neuron's two lines."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.graph import Network
from flowcert_engine.plan.lines import Lines

Range = tuple[Floats, Floats]
# Finite bounds by layer: the inputs' box at 0, and at least every layer whose neurons a rule reads.
Ranges = Mapping[int, Range]


class Envelopes(NamedTuple):
    """Lines under and over some neurons, while the operands keep to `ends` [operands, neurons]."""

    below: Lines
    above: Lines
    ends: Range

    @property
    def sides(self) -> tuple[Lines, Lines]:
        return self.below, self.above

    def take(self, neurons: Indices) -> "Envelopes":
        lower, upper = self.ends
        ends = lower[:, neurons], upper[:, neurons]
        return Envelopes(self.below.take(neurons), self.above.take(neurons), ends)


@dataclass(frozen=True, eq=False)
class Relaxation:
    """The lines of a layer that is not affine, from the certifier's rule for it.

    Operand w of neuron n is neuron `places[w, n]` of layer `sources[w]`. The `relaxed` neurons
    have room between their lines, as an unstable ReLU has, and `envelopes` and `start` are theirs.
    `start` has, for each side, the share that stands for the line of a plain pass. The two lines
    of every other neuron meet, up to rounding, unless no output depends on it. They are in `exact`,
    which is zero for the relaxed.
    """

    layer: int
    sources: tuple[int, ...]
    places: Indices
    exact: tuple[Lines, Lines]
    relaxed: Indices
    envelopes: Envelopes
    start: tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Plan:
    """`relaxations` are by layer, in order, and may stop short of the last layer.

    A sub-problem has a share for each line that has several knots: layer after layer, the lower
    lines and then the upper ones.
    """

    network: Network
    ranges: Ranges
    relaxations: Mapping[int, Relaxation]

    @cached_property
    def shares(self) -> Mapping[tuple[int, int], slice]:
        """Where the shares of each layer and side stand."""
        places, start = {}, 0
        for layer, relaxation in self.relaxations.items():
            for side, lines in enumerate(relaxation.envelopes.sides):
                if lines.knots > 1:
                    places[layer, side] = slice(start, start := start + len(relaxation.relaxed))
        return places

    @cached_property
    def start(self) -> Floats:
        parts = [self.relaxations[layer].start[side] for layer, side in self.shares]
        return np.concatenate([np.empty(0), *parts])
