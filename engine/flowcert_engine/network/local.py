"""Some neurons of one layer as a network of their own, whose inputs are their operands."""

from dataclasses import dataclass, replace

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.evaluate import layer_value
from flowcert_engine.network.graph import (
    Affine,
    Elementwise,
    InnerProduct,
    Input,
    Layer,
    Network,
    Pool,
    Term,
)
from flowcert_engine.network.maps import Diagonal, Sparse


def operands_of(layer: Layer) -> list[tuple[int, Indices]]:
    """For each name that a rule binds, a layer and the places [items, neurons] that it reads."""
    match layer:
        case Elementwise():
            return [(source, np.arange(layer.size)[None]) for source in layer.sources]
        case Pool():
            return [(layer.source, layer.windows.T)]
        case InnerProduct():
            return [(layer.sources[k], layer.windows[k].T) for k in (0, 1)]
    raise TypeError(f"a rule reads no operands of {type(layer).__name__}")


@dataclass(frozen=True, eq=False)
class Local:
    """With n neurons, input w * n + k is operand w of neuron k.

    Each name that the rule binds stands in an affine layer that copies some inputs, so that a
    certifier gives it the fields of a hidden neuron. `copies` has the first input of each. The
    `layer` keeps its number where it can, and layers in neither are padding that nothing reads.
    """

    network: Network
    layer: int
    copies: dict[int, int]

    def value(self, operands: Floats) -> Floats:
        """[batch, neurons], at operands [batch, operands * neurons]."""
        values = [operands] * self.layer
        for copy, start in self.copies.items():
            values[copy] = operands[:, start : start + self.network.layers[copy].size]
        return layer_value(self.network.layers[self.layer], values)


def local(network: Network, number: int, neurons: Indices) -> Local:
    layer = network.layers[number]
    sizes = [len(places) * len(neurons) for _, places in operands_of(layer)]
    starts = np.cumsum([0, *sizes]).tolist()
    copies = [_copy(layer.name, *ends, starts[-1]) for ends in zip(starts, sizes, strict=False)]
    padding = [Input("", 1)]
    before = [Input(layer.name, starts[-1]), *padding * (number - len(copies) - 1)]
    sources = tuple(range(len(before), len(before) + len(copies)))
    after = padding * (number + 1 < len(network.layers))
    layers = (*before, *copies, _restricted(layer, neurons, sources), *after)
    return Local(
        Network(layers, (starts[-1],)), sources[-1] + 1, dict(zip(sources, starts, strict=False))
    )


def _copy(name: str, start: int, size: int, inputs: int) -> Affine:
    ones, rows = np.ones(size), np.arange(size)
    weights = Diagonal(ones) if size == inputs else Sparse(ones, rows, rows + start, size, inputs)
    return Affine(name, (Term(0, weights),), np.zeros(size))


def _restricted(layer: Layer, neurons: Indices, sources: tuple[int, ...]) -> Layer:
    match layer:
        case Elementwise():
            return replace(layer.take(neurons), sources=sources)
        case Pool():
            return replace(layer, source=sources[0], windows=_apart(layer.windows[neurons]))
        case InnerProduct():
            windows = _apart(layer.windows[0][neurons])
            return replace(layer, sources=(sources[0], sources[1]), windows=(windows, windows))
    raise TypeError(f"a rule reads no operands of {type(layer).__name__}")


def _apart(windows: Indices) -> Indices:
    """Windows of the same shape that share no neuron."""
    return np.arange(windows.size).reshape(windows.shape[::-1]).T
