"""Running a network in float64."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.graph import (
    Affine,
    Elementwise,
    InnerProduct,
    Input,
    Layer,
    Network,
    Pool,
)

POOLS: Mapping[str, Callable[[Floats], Floats]] = MappingProxyType(
    {
        "Maxpool": lambda windows: windows.max(axis=-1),
        "Minpool": lambda windows: windows.min(axis=-1),
        "Avgpool": lambda windows: windows.sum(axis=-1) / windows.shape[-1],
    }
)


def evaluate(network: Network, x: Floats) -> Floats:
    """The outputs [B, m] at inputs [B, n], before any final Softmax."""
    return layer_values(network, x)[-1]


def layer_values(network: Network, x: Floats) -> list[Floats]:
    """Each layer's neurons, [B, size], at inputs [B, n]."""
    values = [np.asarray(x, dtype=np.float64)]
    for layer in network.layers[1:]:
        values.append(layer_value(layer, values))
    return values


def layer_value(layer: Layer, values: list[Floats]) -> Floats:
    """One layer's neurons, given those of the layers before it."""
    match layer:
        case Input():
            return values[0]
        case Affine():
            total = np.broadcast_to(layer.bias, (len(values[0]), layer.size))
            for term in layer.terms:
                total = total + term.weights.apply(values[term.source])
            return total
        case Elementwise():
            return layer.function(*(values[each] for each in layer.sources))
    return window_value(layer, values)


def window_value(layer: Pool | InnerProduct, values: list[Floats]) -> Floats:
    """In floats or in fractions, with or without a batch axis."""
    if isinstance(layer, InnerProduct):
        return layer.value(*(values[each] for each in layer.sources))
    return POOLS[layer.operator](values[layer.source][..., layer.windows])
