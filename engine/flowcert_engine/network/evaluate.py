"""Running a network: the one forward evaluation, in float64 unless told otherwise."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.functions.formula import Formula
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
from flowcert_engine.network.weights import carried
from flowcert_engine.numerics.rounding import gamma, inflate

POOLS: Mapping[str, Callable[[Floats], Floats]] = MappingProxyType(
    {
        "Maxpool": lambda windows: windows.max(axis=-1),
        "Minpool": lambda windows: windows.min(axis=-1),
        "Avgpool": lambda windows: windows.sum(axis=-1) / windows.shape[-1],
    }
)


class Arithmetic(NamedTuple):
    """The steps that differ between floats and fractions."""

    bias: Callable[[Affine], Floats]
    term: Callable[[Term, Floats], Floats]
    function: Callable[..., Floats]


FLOATS = Arithmetic(
    lambda layer: layer.bias, lambda term, x: term.weights.apply(x), Formula.__call__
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


def layer_value(layer: Layer, values: list[Floats], arithmetic: Arithmetic = FLOATS) -> Floats:
    """One layer's neurons, given those of the layers before it."""
    match layer:
        case Input():
            return values[0]
        case Affine():
            total = np.broadcast_to(arithmetic.bias(layer), (*values[0].shape[:-1], layer.size))
            for term in layer.terms:
                total = total + arithmetic.term(term, values[term.source])
            return total
        case Elementwise():
            return arithmetic.function(layer.function, *(values[each] for each in layer.sources))
        case InnerProduct():
            return layer.value(*(values[each] for each in layer.sources))
        case Pool():
            return POOLS[layer.operator](values[layer.source][..., layer.windows])
    raise TypeError(f"no value for {type(layer).__name__}")


def layer_errors(network: Network, values: list[Floats]) -> list[Floats]:
    """How far each of `layer_values` can be from the truth, at any input that rounds to theirs."""
    errors = [gamma(1) * np.abs(values[0])]
    for layer in network.layers[1:]:
        if isinstance(layer, Affine):
            errors.append(_affine_error(layer, values, errors))
        elif isinstance(layer, Elementwise) and layer.operator == "Relu":
            errors.append(errors[layer.sources[0]])
        else:
            raise TypeError(f"no error bound for the layer {layer.name!r}")
    return errors


def _affine_error(layer: Affine, values: list[Floats], errors: list[Floats]) -> Floats:
    steps = sum(term.weights.fan_in + 2 for term in layer.terms) + 2
    total = np.tile(gamma(steps) * np.abs(layer.bias), (len(values[0]), 1))
    total += 0 if layer.bias_error is None else layer.bias_error
    for term in layer.terms:
        size = np.abs(values[term.source])
        total += carried(term, size, errors[term.source] + gamma(steps) * size)
    return inflate(total, 2 * steps)
