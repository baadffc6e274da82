"""A repair changes the last dense layer's outputs, which lie before any Sigmoid or Softmax."""

from collections import defaultdict
from dataclasses import replace
from fractions import Fraction

from flowcert_engine.network.graph import Network
from flowcert_engine.network.heads import on_scores, sigmoid_neurons
from flowcert_engine.network.simplify import simplify
from flowcert_engine.properties.property import Property, Row
from flowcert_engine.properties.scores import linear_cases


def dense_part(network: Network) -> Network:
    """A binary classifier's two probabilities come from one score."""
    if not (neurons := _behind_outputs(network)):
        return on_scores(network)
    (last, _), _ = neurons[0]
    return replace(network, layers=simplify(network.layers, last), heads=())


def on_dense_part(property: Property, network: Network) -> tuple[Property, bool]:
    """One that implies it, on the outputs of `dense_part`, and whether it asks for more."""
    neurons, regions, is_stronger = _behind_outputs(network), [], False

    def moved(row: Row) -> Row:
        outputs = defaultdict[int, Fraction](Fraction)
        for j, c in row.outputs.items():
            (_, neuron), sign = neurons.get(j, ((0, j), 1))
            outputs[neuron] += sign * c
        return Row(row.inputs, dict(outputs), row.bound, row.strict)

    for region in property.regions:
        cases, is_wider = linear_cases(region.cases, network)
        regions.append(replace(region, cases=tuple(tuple(map(moved, case)) for case in cases)))
        is_stronger = is_stronger or is_wider
    size = dense_part(network).output_size
    return Property(property.input_size, size, tuple(regions)), is_stronger


def _behind_outputs(network: Network) -> dict[int, tuple[tuple[int, int], int]]:
    neurons = sigmoid_neurons(network)
    return neurons if len(neurons) == network.output_size else {}
