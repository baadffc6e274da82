"""Which neurons may be on either side of a kink, given bounds on their inputs."""

import numpy as np

from flowcert_engine.arrays import Indices, Mask
from flowcert_engine.network.graph import Elementwise, Layer, Network, Pool
from flowcert_engine.network.path import pieces_of
from flowcert_engine.search.chords import Ranges

CHOICES = frozenset({"Maxpool", "Minpool", "Neuron_max", "Neuron_min"})


def kinks_of(layer: Layer) -> list[float]:
    """Where a one-input, piecewise-linear layer bends. Any other layer has none."""
    return [piece.end for piece in pieces_of(layer)[:-1]]


def chooses(layer: Layer) -> bool:
    """Whether each neuron is the largest or the least of several others."""
    return isinstance(layer, Elementwise | Pool) and layer.operator in CHOICES


def unstable(layer: Layer, ranges: Ranges) -> Mask | None:
    """[B, size], or None for a layer that has no kink."""
    if isinstance(layer, Pool) and chooses(layer):
        lower, upper = (end[:, layer.windows] for end in ranges(layer.source))
        if layer.operator == "Minpool":
            lower, upper = -upper, -lower
        surest = layer.windows[np.arange(layer.size), lower.argmax(axis=-1)]
        rivals = (upper > lower.max(axis=-1, keepdims=True)) & (layer.windows != surest[..., None])
        return np.asarray(rivals.any(axis=-1))
    if not isinstance(layer, Elementwise):
        return None
    lower, upper = ranges(layer.sources[0])
    if chooses(layer):
        other_lower, other_upper = ranges(layer.sources[1])
        return (lower < other_upper) & (other_lower < upper)
    if kinks := kinks_of(layer):
        return np.asarray(np.any([(lower < kink) & (kink < upper) for kink in kinks], axis=0))
    return None


def pieces_within(network: Network, ranges: Ranges, box: int) -> dict[int, Indices]:
    """By layer, the linear piece that each neuron keeps to in one box, or -1 if it may leave it."""
    pieces = {}
    for number, layer in enumerate(network.layers):
        if kinks := kinks_of(layer):
            lower, upper = (end[box, :, None] for end in ranges(layer.sources[0]))
            stable = ((lower >= kinks) | (upper <= kinks)).all(axis=1)
            pieces[number] = np.where(stable, (lower >= kinks).sum(axis=1), -1)
    return pieces
