"""A classifier's scores, before the Sigmoid or Softmax that makes probabilities of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowcert_engine.network.builder import Builder
from flowcert_engine.network.graph import Affine, Elementwise, Layer, Network
from flowcert_engine.network.reals import reals
from flowcert_engine.network.signature import Final, Head
from flowcert_engine.network.simplify import some_neurons
from flowcert_engine.network.views import View


def is_sigmoid(layers: Sequence[Layer], view: View) -> bool:
    """Whether each entry is s or 1 - s, for a neuron s of one Sigmoid layer."""
    layer, scale, shift = layers[view.source], view.flat_scale(), view.flat_shift()
    if not isinstance(layer, Elementwise) or layer.operator != "Sigmoid" or (view.index < 0).any():
        return False
    return (scale * scale).equals(1) and (scale + shift * reals(2)).equals(1)


def on_scores(network: Network) -> Network:
    """Without any final Softmax or Sigmoid. Where Y_j was a Sigmoid's, it is sigmoid(score j).

    Since 1 - sigmoid(z) = sigmoid(-z), a binary classifier's two probabilities have scores -z, z.
    """
    heads = tuple(
        head if head.final is Final.ARGMAX else replace(head, final=Final.NONE)
        for head in network.heads
    )
    if all(head.final is not Final.SIGMOID for head in network.heads):
        return replace(network, softmax=False, heads=heads)
    builder = Builder.extending(network.layers)
    parts = [scores_of(builder, network, head) for head in network.heads]
    return replace(network, layers=builder.finish(builder.join(parts)), softmax=False, heads=heads)


def scores_of(builder: Builder, network: Network, head: Head) -> View:
    """As a flat view, in a builder that extends the network."""
    layers, last, outputs = network.layers, network.layers[-1], np.array(head.outputs)
    if head.final is not Final.SIGMOID:
        own_layer = some_neurons(last, outputs) if isinstance(last, Affine) else None
        return builder.append(own_layer) if own_layer else View(len(layers) - 1, outputs)
    if not isinstance(last, Affine):
        return View(last.sources[0], outputs)
    # The last layer picks each of these outputs from the Sigmoid, with a weight of 1 or -1.
    for term in last.terms:
        rows, columns, positions = term.weights.entries()
        signs = term.weights.values.ravel()[positions]
        own = (rows >= head.start) & (rows < head.start + head.size) & (signs != 0)
        if own.any():
            return View(layers[term.source].sources[0], columns[own], reals(signs[own]))
    raise AssertionError(f"No Sigmoid computes the head {head.name!r}")
