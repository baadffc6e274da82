"""Settling boxes by their activation paths: in floats first, and exactly if that leaves a tie."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from flowcert_engine.arrays import Indices, Mask
from flowcert_engine.network.graph import Network
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.paths.exact import is_affordable, settle_exactly
from flowcert_engine.search.paths.linear import Leaf, Remainder, settle_linearly
from flowcert_engine.search.stability import chooses, kinks_of, pieces_within

REMEMBERED = 4096
# A linear program for each of so many paths is quicker than finding the real ones in fractions.
FEW_PATHS = 16

Pieces = dict[int, Indices]


class Settler:
    """Many boxes have their neurons on the same pieces, so those pieces are settled once, over the
    whole region. That needs the pieces to name the path, which they do not past a maximum.
    """

    def __init__(self, network: Network, goal: Goal) -> None:
        self._network, self._goal = network, goal
        self._is_affordable = is_affordable(network)
        self._by_pieces = not any(map(chooses, network.layers))
        self._remainders: dict[tuple[int, bytes, bytes], Remainder] = {}

    def settle(self, boxes: Boxes, box: int, deadline: float | None) -> Remainder:
        region, cases = boxes.regions[box], boxes.open[box]
        pieces = pieces_within(self._network, boxes.range_of, box)
        if not self._by_pieces:
            ends = boxes.lower[box], boxes.upper[box]
            leaf = Leaf(self._network, self._goal, region, *ends, pieces, deadline)
            return self._settle(leaf, cases)
        paths = _completions(self._network, pieces)
        remainders = [self._settle_once(region, path, cases, deadline) for path in paths]
        return Remainder(
            np.logical_or.reduce([each.open for each in remainders]),
            tuple(point for each in remainders for point in each.suspects),
        )

    def _settle_once(
        self, region: int, pieces: Pieces, cases: Mask, deadline: float | None
    ) -> Remainder:
        pattern = b"".join(each.astype(np.int8).tobytes() for each in pieces.values())
        key, goal = (region, cases.tobytes(), pattern), self._goal
        if key not in self._remainders:
            if len(self._remainders) >= REMEMBERED:
                self._remainders.clear()
            ends = goal.lower[region], goal.upper[region]
            leaf = Leaf(self._network, goal, region, *ends, pieces, deadline)
            self._remainders[key] = self._settle(leaf, cases)
        return self._remainders[key]

    def _settle(self, leaf: Leaf, cases: Mask) -> Remainder:
        linear = settle_linearly(leaf, cases.copy())
        if not (linear.open.any() and self._is_affordable):
            return linear
        exact = settle_exactly(leaf, linear.open)
        return Remainder(exact.open, linear.suspects + exact.suspects if exact.open.any() else ())


def _completions(network: Network, pieces: Pieces) -> Iterator[Pieces]:
    """Every way to give the free neurons a piece. If there are many, they stay free."""
    free = [(layer, i) for layer, given in pieces.items() for i in np.flatnonzero(given < 0)]
    counts = [len(kinks_of(network.layers[layer])) + 1 for layer, _ in free]
    if math.prod(counts) > FEW_PATHS:
        yield pieces
        return
    for choice in product(*map(range, counts)):
        whole = {layer: given.copy() for layer, given in pieces.items()}
        for (layer, i), piece in zip(free, choice, strict=True):
            whole[layer][i] = piece
        yield whole
