"""A network made linear by giving each neuron the slope of its chord over a range.

Over narrow ranges around a point that is the gradient, over wider ones a smoothed gradient, and
over a box's bounds the average slope there. It only guides the search, so nothing is rounded.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.graph import Affine, Elementwise, InnerProduct, Network, Pool

Range = tuple[Floats, Floats]
# Each layer's range, [B, size], by its number.
Ranges = Callable[[int], Range]


@dataclass(frozen=True, eq=False)
class Chords:
    """`slopes` has, for each layer that is not affine, one array for each of its sources."""

    network: Network
    slopes: dict[int, list[Floats]]

    def backward(self, weights: Floats) -> list[Floats]:
        """The slope of weights[B, m] . outputs in each layer's neurons, [B, size]."""
        layers = self.network.layers
        totals = {len(layers) - 1: weights}
        for number in range(len(layers) - 1, 0, -1):
            if number in totals:
                for source, part in self._pull(number, totals[number]):
                    totals[source] = totals[source] + part if source in totals else part
        return [
            totals[number] if number in totals else np.zeros((len(weights), layer.size))
            for number, layer in enumerate(layers)
        ]

    def _pull(self, number: int, weights: Floats) -> Iterator[tuple[int, Floats]]:
        layer = self.network.layers[number]
        if isinstance(layer, Affine):
            for term in layer.terms:
                yield term.source, term.weights.apply_transposed(weights)
        elif isinstance(layer, Pool | InnerProduct):
            for source, windows, slope in self._windows(number, layer):
                size = self.network.layers[source].size
                places = windows + size * np.arange(len(weights))[:, None, None]
                parts = weights[:, :, None] * slope
                total = np.bincount(places.ravel(), parts.ravel(), len(weights) * size)
                yield source, total.reshape(-1, size).astype(float, copy=False)
        else:
            for source, slope in zip(layer.sources, self.slopes[number], strict=True):
                yield source, weights * slope

    def _windows(
        self, number: int, layer: Pool | InnerProduct
    ) -> Iterator[tuple[int, Indices, Floats]]:
        windows = (layer.windows,) if isinstance(layer, Pool) else layer.windows
        return zip(layer.sources, windows, self.slopes[number], strict=True)

    def forward(self, steps: Floats) -> list[Floats]:
        """How far each of the steps[k, B, n] in the input moves each layer, [k, B, size]."""
        moves = [steps]
        for number, layer in enumerate(self.network.layers[1:], 1):
            if isinstance(layer, Affine):
                flat = [(t.weights, moves[t.source]) for t in layer.terms]
                parts = [weights.apply(x.reshape(-1, x.shape[2])) for weights, x in flat]
                parts = [part.reshape(*steps.shape[:2], -1) for part in parts]
            elif isinstance(layer, Pool | InnerProduct):
                lists = self._windows(number, layer)
                parts = [(moves[k][..., windows] * slope).sum(-1) for k, windows, slope in lists]
            else:
                pairs = zip(layer.sources, self.slopes[number], strict=True)
                parts = [moves[source] * slope for source, slope in pairs]
            parts = parts or [np.zeros((*steps.shape[:2], layer.size))]
            moves.append(sum(parts[1:], parts[0]))
        return moves


def chords_over(network: Network, ranges: Ranges) -> Chords:
    slopes = {}
    for number, layer in enumerate(network.layers):
        if isinstance(layer, Pool):
            slopes[number] = [_window_shares(layer, ranges(layer.source))]
        elif isinstance(layer, InnerProduct):
            middles = (np.add(*ranges(source)) / 2 for source in layer.sources)
            slopes[number] = list(layer.operands(*middles))[::-1]
        elif isinstance(layer, Elementwise):
            slopes[number] = _slopes(layer, [ranges(source) for source in layer.sources])
    return Chords(network, slopes)


def gap(layer: Elementwise | Pool | InnerProduct, ranges: Ranges, slopes: list[Floats]) -> Floats:
    """About how far each neuron strays from its chord, which is what a relaxation must lose.

    For a layer of one operand, it is positive where the chord lies above.
    """
    lower, upper = ranges(layer.sources[0])
    if isinstance(layer, Pool):
        spread = ((upper - lower)[:, layer.windows] * slopes[0] * (1 - slopes[0])).sum(axis=-1)
        return np.asarray(spread * (layer.operator != "Avgpool"))
    if isinstance(layer, InnerProduct):
        other = ranges(layer.sources[1])
        return layer.value(upper - lower, other[1] - other[0]) / 2
    if len(layer.sources) == 2:
        other = ranges(layer.sources[1])
        twist = [layer.function(upper, end) - layer.function(lower, end) for end in other]
        return np.abs(twist[1] - twist[0]) / 2
    inner = np.where((lower < 0) & (upper > 0), 0, (lower + upper) / 2)
    return layer.function(lower) + slopes[0] * (inner - lower) - layer.function(inner)


def _slopes(layer: Elementwise, ranges: list[Range]) -> list[Floats]:
    """With two operands, each is moved while the other stays at its middle."""
    if len(ranges) == 1:
        rises = [layer.function(ranges[0][1]) - layer.function(ranges[0][0])]
    else:
        (a, b), (c, d) = ranges
        rises = [
            layer.function(b, (c + d) / 2) - layer.function(a, (c + d) / 2),
            layer.function((a + b) / 2, d) - layer.function((a + b) / 2, c),
        ]
    return [rise / (high - low + 1e-300) for rise, (low, high) in zip(rises, ranges, strict=True)]


def _window_shares(layer: Pool, source: Range) -> Floats:
    """[B, size, window]: a neuron counts by how far it can pass the surest of its rivals."""
    lower, upper = (end[:, layer.windows] for end in source)
    if layer.operator == "Avgpool":
        return np.full(lower.shape, 1 / layer.windows.shape[1])
    if layer.operator == "Minpool":
        lower, upper = -upper, -lower
    lead = np.maximum(upper - lower.max(axis=-1, keepdims=True) + 1e-300, 0)
    return np.asarray(lead / lead.sum(axis=-1, keepdims=True))
