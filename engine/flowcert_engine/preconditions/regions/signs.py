"""A region that is a box and the signs of some neurons, with the layers that compute them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.evaluate import layer_errors, layer_values
from flowcert_engine.network.exact import exact_layer_values
from flowcert_engine.network.graph import Affine, Network
from flowcert_engine.numerics.rationals import Fractions, to_fractions
from flowcert_engine.preconditions.regions.polytope import outside

BATCH = 1024


@dataclass(frozen=True, eq=False)
class SignRegion:
    """Neuron `neurons[k]` of layer `layers[k]` is >= 0 where `positive[k]`, and else <= 0.

    The network has only `Affine` and `Relu` layers.
    """

    lower: Floats
    upper: Floats
    network: Network
    layers: Indices
    neurons: Indices
    positive: Mask
    origins: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.neurons)

    def contains(self, points: Floats) -> Mask:
        """Which of points[B, n] are members. One that rounded weights leave in doubt is not."""
        members = np.asarray(((self.lower <= points) & (points <= self.upper)).all(axis=1))
        for batch, room, error in self._rooms(points, np.flatnonzero(members)):
            members[batch] = (room > error).all(axis=1)
            for k in batch[~members[batch] & ~(room < -error).any(axis=1)]:
                members[k] = self._has_signs(to_fractions(points[k]))
        return members

    def on_edge(self, points: Floats) -> Mask:
        """Which members are so near a face that a number which rounds to them may lie outside."""
        near = np.asarray(((points == self.lower) | (points == self.upper)).any(axis=1))
        for batch, room, error in self._rooms(points, np.flatnonzero(~near)):
            near[batch] = ~(room > error).all(axis=1)
        return near

    def contains_exactly(self, point: Fractions) -> bool:
        if len(outside(self.lower, self.upper, point)):
            return False
        ((_, room, error),) = self._rooms(point[None].astype(float), np.zeros(1, np.intp))
        return bool((room > error).all()) or self._has_signs(point)

    def _rooms(self, points: Floats, chosen: Indices) -> Iterator[tuple[Indices, Floats, Floats]]:
        """In batches: how far each neuron is from losing its sign, and the error of that."""
        for start in range(0, len(chosen), BATCH):
            batch = chosen[start : start + BATCH]
            values = layer_values(self.network, points[batch])
            room = self._conditioned(values) * np.where(self.positive, 1, -1)
            yield batch, room, self._conditioned(layer_errors(self.network, values))

    def _conditioned(self, layers: list[Floats]) -> Floats:
        starts = np.cumsum([0] + [layer.size for layer in self.network.layers])
        return np.hstack(layers)[:, starts[self.layers] + self.neurons]

    def _has_signs(self, point: Fractions) -> bool:
        affine = [layer for layer in self.network.layers if isinstance(layer, Affine)]
        errors = [e for each in affine for e in (each.bias_error, *(t.error for t in each.terms))]
        if any(error is not None for error in errors):
            return False
        layers = exact_layer_values(self.network, list(point))
        values = self._conditioned([layer[None] for layer in layers])[0]
        return bool(np.where(self.positive, values >= 0, values <= 0).all())
