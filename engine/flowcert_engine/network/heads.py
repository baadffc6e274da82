"""A classifier's scores, before the Sigmoid or Softmax that makes probabilities of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowcert_engine.network.builder import Builder
from flowcert_engine.network.graph import Affine, Elementwise, Layer, Network
from flowcert_engine.network.reals import reals
from flowcert_engine.network.signature import Final, Head
from flowcert_engine.network.simplify import some_neurons
from flowcert_engine.network.softmax import odds, softmax
from flowcert_engine.network.views import View
from flowcert_engine.numerics import intervals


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
    return scores_and(network, (), ())


def scores_and(network: Network, odds_of: Sequence[int], values_of: Sequence[int]) -> Network:
    """The scores, then the odds against some outputs of a Softmax, then some outputs themselves."""
    heads = tuple(
        head if head.final is Final.ARGMAX else replace(head, final=Final.NONE)
        for head in network.heads
    )
    if not odds_of and not values_of and not sigmoid_neurons(network):
        return replace(network, softmax=False, heads=heads)
    builder = Builder.extending(network.layers)
    parts = [scores_of(builder, network, head) for head in network.heads]
    scores = list(zip(network.heads, parts, strict=True))
    for head, z in scores:
        if (wanted := np.isin(head.outputs, odds_of)[None]).any():
            parts.append(odds(builder, z.reshape(1, -1), wanted, np.ones_like(wanted)))
    for head, z in scores:
        if len(places := np.flatnonzero(np.isin(head.outputs, values_of))):
            parts.append(applied(builder, head, z).take(places))
    heads = () if odds_of or values_of else heads
    return replace(network, layers=builder.finish(builder.join(parts)), softmax=False, heads=heads)


def applied(builder: Builder, head: Head, z: View) -> View:
    if head.final is Final.SIGMOID:
        return builder.elementwise("Sigmoid", z)
    live = np.ones((1, head.size), bool)
    return softmax(builder, z.reshape(1, -1), live, head.final is Final.LOG_SOFTMAX)


@np.errstate(all="ignore")
def probabilities(
    network: Network, lower: Sequence[float], upper: Sequence[float]
) -> dict[int, tuple[float, float]]:
    """The range of each output of a final Softmax, from those of the scores."""
    found: dict[int, tuple[float, float]] = {}
    for head in (each for each in network.heads if each.is_softmax):
        ends = intervals.softmax(intervals.Interval(*np.array([lower, upper])[:, head.outputs]))
        found |= {j: (float(a), float(b)) for j, a, b in zip(head.outputs, *ends, strict=True)}
    return found


def sigmoid_neurons(network: Network) -> dict[int, tuple[tuple[int, int], int]]:
    """For each output that is sigmoid(sign * z): the layer and neuron of z, and the sign."""
    found: dict[int, tuple[tuple[int, int], int]] = {}
    for head in network.heads:
        if head.final is Final.SIGMOID:
            z = _before_sigmoid(network, head)
            for j, neuron, sign in zip(head.outputs, z.index, z.flat_scale().value, strict=True):
                found[j] = (z.source, int(neuron)), int(sign)
    return found


def scores_of(builder: Builder, network: Network, head: Head) -> View:
    """As a flat view, in a builder that extends the network."""
    layers, last, outputs = network.layers, network.layers[-1], np.array(head.outputs)
    if head.final is Final.SIGMOID:
        return _before_sigmoid(network, head)
    own_layer = some_neurons(last, outputs) if isinstance(last, Affine) else None
    return builder.append(own_layer) if own_layer else View(len(layers) - 1, outputs)


def _before_sigmoid(network: Network, head: Head) -> View:
    layers, last = network.layers, network.layers[-1]
    if not isinstance(last, Affine):
        return View(last.sources[0], np.array(head.outputs))
    # The last layer picks each of these outputs from the Sigmoid, with a weight of 1 or -1.
    for term in last.terms:
        rows, columns, positions = term.weights.entries()
        signs = term.weights.values.ravel()[positions]
        own = (rows >= head.start) & (rows < head.start + head.size) & (signs != 0)
        if own.any():
            return View(layers[term.source].sources[0], columns[own], reals(signs[own]))
    raise AssertionError(f"No Sigmoid computes the head {head.name!r}")
