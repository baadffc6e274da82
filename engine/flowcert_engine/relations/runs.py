"""Runs of networks side by side, as one network."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.builder import Builder
from flowcert_engine.network.graph import Elementwise, Input, Layer, Network
from flowcert_engine.network.heads import applied
from flowcert_engine.network.path import pieces_of
from flowcert_engine.network.reals import reals
from flowcert_engine.network.rewrite import rewrite
from flowcert_engine.network.signature import InputTensor
from flowcert_engine.network.simplify import with_sources
from flowcert_engine.network.views import View


def side_by_side(networks: Sequence[Network], places: Sequence[Indices]) -> Network:
    """Run r reads the variables `places[r]`. The outputs of the runs follow one another."""
    size = 1 + max(int(each.max()) for each in places)
    builder, runs = Builder(Input("X", size)), list(zip(networks, places, strict=True))
    ends = [copy_run(builder, network, View(0, own))[-1] for network, own in runs]
    typed = ((x, own) for network, own in runs for x in network.inputs if x.dtype.kind != "f")
    whole = {int(own[i]): x.dtype for x, own in typed for i in x.entries}
    return Network(
        builder.finish(builder.join([builder.whole(end) for end in ends])),
        (size,),
        min((each.input_dtype for each in networks), key=lambda kind: np.dtype(kind).itemsize),
        inputs=tuple(InputTensor(f"X_{i}", (1,), i, whole[i]) for i in sorted(whole)),
        categories={int(own[i]): x for each, own in runs for i, x in each.categories.items()},
        truncated=tuple(sorted({int(own[i]) for each, own in runs for i in each.truncated})),
    )


def with_probabilities(network: Network) -> Network:
    """With the final Softmax that import leaves out."""
    if not network.softmax:
        return network
    builder, last = Builder.extending(network.layers), len(network.layers) - 1
    parts = [View(last, np.array(head.outputs)) for head in network.heads]
    for k, head in enumerate(network.heads):
        parts[k] = applied(builder, head, parts[k]) if head.is_softmax else parts[k]
    return replace(network, layers=builder.finish(builder.join(parts)), softmax=False, heads=())


def copy_run(builder: Builder, network: Network, inputs: View) -> list[int]:
    """Where each of the network's layers stands in the builder."""
    numbers = [builder.in_order(inputs)]
    for layer in network.layers[1:]:
        numbers.append(copy_layer(builder, layer, numbers))
    return numbers


def copy_layer(builder: Builder, layer: Layer, numbers: Sequence[int]) -> int:
    builder.name = layer.name
    return builder.append(with_sources(layer, dict(enumerate(numbers)))).source


def network_of(builder: Builder, output: View) -> Network:
    """The builder can go on afterwards."""
    return Network(builder.finish(output), (builder.layers[0].size,))


def is_relu(layer: Layer) -> bool:
    return isinstance(layer, Elementwise) and layer.operator == "Relu"


def with_plain_kinks(network: Network) -> Network:
    """The same function in affine layers, smooth curves, products and one `Relu` for each kink.

    Two at one kink, as in relu(x) - relu(-x), would have patterns that no open set of inputs takes.
    """
    builder, numbers = Builder.extending(network.layers[:1]), [0]
    rules = {"Affine", "Relu", "Neuron_mult"}
    for layer in network.layers[1:]:
        if is_relu(layer) or not (pieces := pieces_of(layer)):
            numbers.append(copy_layer(builder, layer, numbers))
            if isinstance(layer, Elementwise) and len(layer.sources) == 1:
                rules.add(layer.operator)
            continue
        x = builder.whole(numbers[layer.sources[0]])
        parts = [x * reals(pieces[0].slope) + reals(pieces[0].offset)]
        for before, after in pairwise(pieces):
            ramp = builder.elementwise("Relu", x - reals(before.end))
            parts.append(ramp * (reals(after.slope) - reals(before.slope)))
        numbers.append(builder.in_order(builder.add(parts)))
    return rewrite(replace(network, layers=builder.finish(builder.whole(numbers[-1]))), rules)
