"""Piecewise-linear operators as `Affine` and `Relu`, for certifiers with no rule for them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.builder import Builder
from flowcert_engine.network.graph import Elementwise, InnerProduct, Input, Layer, Network, Pool
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.simplify import with_sources
from flowcert_engine.network.views import View
from flowcert_language.errors import InputError

LINEAR = frozenset({"Neuron_add", "Avgpool"})
PIECEWISE_LINEAR = frozenset(
    {"LeakyRelu", "Relu6", "Abs", "HardTanh", "HardSigmoid"}
    | {"Neuron_max", "Neuron_min", "Maxpool", "Minpool"}
)


def rewrite(network: Network, operators: Collection[str]) -> Network:
    """The same function, using only `operators` wherever they can express it.

    An operator that they cannot express stays, so that the missing rule can be named.
    """
    replaced = _expressible(set(operators)) - set(operators)
    first, *rest = network.layers
    if not any(not isinstance(each, Input) and each.operator in replaced for each in rest):
        return network
    assert isinstance(first, Input)
    builder = Builder(first)
    views = [builder.whole(0)]
    try:
        for layer in rest:
            builder.name = layer.name
            if isinstance(layer, Pool) and layer.operator in replaced:
                views.append(_pool(builder, layer, views[layer.source]))
            elif isinstance(layer, InnerProduct) and layer.operator in replaced:
                views.append(_inner_product(builder, layer, views))
            elif isinstance(layer, Elementwise) and layer.operator in replaced:
                views.append(_elementwise(builder, layer, *(views[each] for each in layer.sources)))
            else:
                views.append(_copy(builder, layer, views))
        return replace(network, layers=builder.finish(views[-1]))
    except Unsupported as error:
        raise InputError(
            f"Cannot rewrite node '{builder.name}' for this certifier. {error}"
        ) from None


def _expressible(operators: set[str]) -> frozenset[str]:
    if "Affine" not in operators:
        return frozenset()
    sums = LINEAR | ({"Neuron_list_mult"} if "Neuron_mult" in operators else set())
    if "Relu" not in operators:
        return sums
    return sums | PIECEWISE_LINEAR | ({"HardSwish"} if "Neuron_mult" in operators else set())


def _copy(builder: Builder, layer: Layer, views: list[View]) -> View:
    sources = {source: builder.in_order(views[source]) for source in layer.sources}
    for old, new in sources.items():
        views[old] = builder.whole(new)
    return builder.append(with_sources(layer, sources))


def at_least(builder: Builder, x: View, bound: Reals) -> View:
    return builder.elementwise("Relu", x - bound) + bound


def at_most(builder: Builder, x: View, bound: Reals) -> View:
    return -at_least(builder, -x, -bound)


def leaky(builder: Builder, x: View, slope: Reals) -> View:
    below = builder.elementwise("Relu", -x) * -slope
    return builder.add([builder.elementwise("Relu", x), below])


def _clip(builder: Builder, x: View, lower: float, upper: float) -> View:
    return at_most(builder, at_least(builder, x, reals(lower)), reals(upper))


def _maximum(builder: Builder, a: View, b: View) -> View:
    return builder.add([builder.elementwise("Relu", builder.add([a, -b])), b])


def _elementwise(builder: Builder, layer: Elementwise, x: View, *others: View) -> View:
    match layer.operator:
        case "Neuron_add":
            return builder.add([x, *others])
        case "Neuron_max":
            return _maximum(builder, x, others[0])
        case "Neuron_min":
            return -_maximum(builder, -x, -others[0])
        case "Relu6":
            return _clip(builder, x, 0, 6)
        case "HardTanh":
            return _clip(builder, x, -1, 1)
        case "HardSigmoid":
            return (_clip(builder, x, -1, 1) + reals(1)) / reals(2)
        case "HardSwish":
            gate = _clip(builder, x + reals(3), 0, 6)
            return builder.elementwise("Neuron_mult", x, gate) / reals(6)
        case "Abs":
            return leaky(builder, x, reals(-1))
    assert layer.slope is not None
    return leaky(builder, x, reals(layer.slope))


def _pool(builder: Builder, layer: Pool, x: View) -> View:
    if layer.operator == "Avgpool" or layer.windows.shape[1] == 1:
        return window_sums(builder, x, layer.windows) / reals(layer.windows.shape[1])
    windows = x.rearranged(lambda index: index[layer.windows])
    if layer.operator == "Maxpool":
        return _tournament(builder, windows)
    return -_tournament(builder, -windows)


def _inner_product(builder: Builder, layer: InnerProduct, views: list[View]) -> View:
    pairs = zip(layer.sources, layer.windows, strict=True)
    products = builder.elementwise("Neuron_mult", *(views[k].take(places) for k, places in pairs))
    return window_sums(builder, products, np.arange(products.size).reshape(products.shape))


def window_sums(builder: Builder, x: View, windows: Indices) -> View:
    """The sum of each window of positions in the flat view, leaving out those that are -1."""
    places = (np.arange(len(windows))[:, None] * x.size + windows)[windows >= 0]
    places, counts = np.unique(places, return_counts=True)
    rows, columns = np.divmod(places, x.size)
    return builder.sparse(x, rows, columns, reals(counts), len(windows))


def _tournament(builder: Builder, windows: View) -> View:
    """Each row's maximum, in rounds that halve the rows. An odd entry waits for the next round."""
    if windows.shape[1] == 1:
        return windows.reshape(-1)
    count, width = windows.shape
    half = width // 2
    left = windows.rearranged(lambda index: index[:, :half])
    right = windows.rearranged(lambda index: index[:, half:])
    paired = right.rearranged(lambda index: index[:, :half])
    excess = builder.elementwise("Relu", builder.add([left, -paired]))
    if width % 2:
        excess = View(excess.source, np.column_stack([excess.index, np.full(count, -1)]))
    return _tournament(builder, builder.add([excess, right]))
