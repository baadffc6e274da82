"""Running a network in float64."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.graph import Affine, Elementwise, InnerProduct, Layer, Network, Pool


def sigmoid(x: Floats) -> Floats:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x >= 0, 1.0, small) / (1 + small))


# Only whole numbers appear, so that the rational ones also work on arrays of fractions.
ELEMENTWISE: Mapping[str, Callable[..., Floats]] = MappingProxyType(
    {
        "Relu": lambda x: np.maximum(x, 0),
        "LeakyRelu": lambda x, slope: np.where(x >= 0, x, slope * x),
        "Relu6": lambda x: np.clip(x, 0, 6),
        "Abs": np.abs,
        "HardTanh": lambda x: np.clip(x, -1, 1),
        "HardSigmoid": lambda x: np.clip((x + 1) / 2, 0, 1),
        "HardSwish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
        "Sigmoid": sigmoid,
        "Tanh": np.tanh,
        "Neuron_add": np.add,
        "Neuron_mult": np.multiply,
        "Neuron_max": np.maximum,
        "Neuron_min": np.minimum,
    }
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
        case Affine():
            total = np.broadcast_to(layer.bias, (len(values[0]), layer.size))
            for term in layer.terms:
                total = total + term.weights.apply(values[term.source])
            return total
        case Elementwise():
            slope = () if layer.slope is None else (layer.slope,)
            return ELEMENTWISE[layer.operator](*(values[each] for each in layer.sources), *slope)
        case InnerProduct():
            return layer.value(*(values[each] for each in layer.sources))
        case Pool():
            return POOLS[layer.operator](values[layer.source][:, layer.windows])
    return values[0]
