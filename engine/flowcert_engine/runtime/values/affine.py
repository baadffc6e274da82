"""An affine layer's neurons as forms, which share the layer's weights."""

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.graph import Affine
from flowcert_engine.numerics.rounding import SAFETY
from flowcert_engine.runtime.blocks.kinds import Block, Diagonal
from flowcert_engine.runtime.blocks.weights import Shared, Weights
from flowcert_engine.runtime.values.numbers import Number
from flowcert_engine.runtime.values.space import Space


class AffineForms:
    """It outlives a pass, so that the weights are laid out for products only once."""

    def __init__(self, layer: Affine) -> None:
        self.layer = layer
        self.weights = {term.source: Weights(term.weights) for term in layer.terms}

    def blocks(self, cells: Indices) -> dict[int, Block]:
        blocks: dict[int, Block] = {}
        for source, weights in self.weights.items():
            if weights.is_diagonal:
                own = cells % weights.outputs
                blocks[source] = Diagonal(weights.map.values[own], own, weights.inputs)
            else:
                blocks[source] = Shared(weights, cells)
        return blocks

    def bias(self, space: Space) -> Number:
        """By cell. The error of folded weights counts as its error, as rules hold for any bias."""
        bias, radius = self.layer.bias, self.layer.bias_error
        for term in self.layer.terms:
            if term.error is not None:
                moved = term.error.apply(space.magnitude(term.source).values) * SAFETY
                radius = moved + (space.underflow + (0 if radius is None else radius))
        if radius is not None:
            radius = np.broadcast_to(radius, (space.boxes, len(bias))).ravel()
        return Number(bias if space.boxes == 1 else np.tile(bias, space.boxes), radius)
