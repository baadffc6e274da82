"""Empty rows, zero weights, dead layers and point boxes give the interpreter's bounds too."""

import numpy as np
import pytest

from flowcert_engine.network.graph import Affine, Input, Network
from flowcert_engine.network.maps import Convolution, Sparse
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.blocks.patches import Patches
from flowcert_engine.runtime.bounds import Known
from tests.engine.networks import (
    add_activation,
    add_affine,
    add_dense,
    dense_network,
    dense_parameters,
    network_of,
)
from tests.engine.runtime.certifiers import SOUND, SPARE_INTERVAL, interval, poly
from tests.engine.runtime.oracle import assert_equals_interpreter, boxes, certifier, roughened

UP, DOWN = "e(prev, curr).map(up)", "e(prev, curr).map(down)"


def starting_with(weights, bias):
    layers = [Input("x", 4)]
    if weights is None:
        layers.append(Affine("constant", (), bias))
    else:
        add_affine(layers, weights, bias)
    add_activation(layers)
    add_dense(layers, np.random.default_rng(0), 2)
    return Network(tuple(layers), (1, 4))


def dead_layer(next_bias):
    first, second, *rest = [(w / 3, b / 3) for w, b in dense_parameters(3, (3, 4, 4, 3, 2))]
    return network_of((first[0], first[1] - 9), (second[0], second[1] * next_bias), *rest)


def pruned():
    """One neuron has neither weights nor a bias."""
    parameters = [(w / 3 * (abs(w) > 0.5), b / 3) for w, b in dense_parameters(4, (3, 4, 4, 2))]
    parameters[1][0][1] = parameters[1][1][1] = 0
    return network_of(*parameters)


NOWHERE, BIAS = np.zeros(0, np.intp), np.array([0.3, -0.7, 0])
PADDED = Convolution(np.full((1, 1, 1, 1), 0.3), (1, 2, 2), (1, 4, 4), padding=(1, 1))
EMPTY_ROWS = {
    "padding": starting_with(PADDED, np.full(16, 0.7)),
    "no weights": starting_with(Sparse(np.zeros(0), NOWHERE, NOWHERE, 3, 4), BIAS),
    "no terms": starting_with(None, BIAS),
}
ZEROS = {"dead layer": dead_layer(1), "dead layer, no bias": dead_layer(0), "pruned": pruned()}


def check(text, network):
    lower, upper = boxes(5, network.input_size, (0.25, 0, 0))
    lower[2] = upper[2] = 0
    assert_equals_interpreter(text, network, lower, upper)


@pytest.mark.parametrize("kind", EMPTY_ROWS)
@pytest.mark.parametrize(
    "affine",
    [
        f"len(prev) > 0 ? ({UP}, {DOWN}) : (0, 0)",
        f"({UP} + max(prev[hi]) - min(prev[lo]) + 1 / len(curr[weight]), {DOWN})",
    ],
    ids=["length", "extremes"],
)
def test_prev_has_an_entry_as_proofs_assume(affine, kind):
    check(interval(affine=affine), EMPTY_ROWS[kind])


@pytest.mark.parametrize("zero", ["w == 0 ? 1 : 0", "w > 0 ? w : w < 0 ? -w : 1"])
def test_a_sum_along_the_weights_counts_those_that_are_zero(zero):
    affine = f"({UP} + sum(curr[weight].map_list(f)), {DOWN})"
    check(interval(f"func f(Float w) = {zero};", affine), ZEROS["pruned"])


CHAINED = poly(
    "func chain(PolyExp p) = p.map(sink).map(sink).map(sink).map(least);", slope="0.5"
).replace("lo(e(prev, curr), curr));", "chain(e(prev, curr)));")
GAINING = {
    "chained maps": CHAINED.replace("(0, 0, 0, 0)", "(prev - prev[b], 0, prev / 2, 0)"),
    "undirected traversal": poly(below="true", above="true").replace(
        "(0, 0, 0, 0)", "(prev - prev[b], 0, prev / 2, 0)"
    ),
    "a looser interval": SPARE_INTERVAL,
    "slack": interval(
        "func less(Neuron n, Float c) = c > 0 ? c * (n[lo] - 0.001) : c * (n[hi] + 0.001);",
        f"({UP}, (e(prev, curr) - 1 / 3).map(less))",
    ),
}


@pytest.mark.parametrize("kind", ZEROS)
@pytest.mark.parametrize("name", GAINING)
def test_errors_stay_small_where_a_neuron_is_far_smaller_than_its_fields(name, kind):
    check(GAINING[name], ZEROS[kind])


@pytest.mark.parametrize("kind", ZEROS)
@pytest.mark.parametrize("name", ["other names and order", "zonotope alone"])
def test_a_chord_over_a_neuron_that_is_zero(name, kind):
    assert_equals_interpreter(SOUND[name], ZEROS[kind], *boxes(5, 3))


@pytest.mark.parametrize(("symbol", "use"), [("t ? eps : 0", "t ? z : 1"), ("-eps", "-z")])
def test_a_captured_symbol_is_one_symbol(symbol, use):
    functions = f"""
        func square(Noise s, Float c) = c * c;
        func use(Bool t, SymExp z, Neuron n) = {use};
        func both(Bool t, SymExp z, Neuron List xs) = (t ? z / 2 : 1) + sum(xs.map_list(use(t, z)));
        func total(Bool t, Neuron List xs) = both(t, {symbol}, xs).map(square);"""
    affine = f"({UP} + total(curr[bias] > 0, prev), {DOWN})"
    check(interval(functions, affine), roughened(dense_network(1)))


def test_unset_fields_do_not_make_a_box_empty():
    text = interval(relu="(9, 0)", stop="n[layer] == 1")
    analyzer = Analyzer(certifier(text), network_of(([[1]], [0]), ([[1]], [0])))
    known = Known(np.ones((1, 1)), np.full((1, 1), np.inf))
    assert not analyzer.run(np.zeros((1, 1)), np.full((1, 1), 2.0), {1: known}).empty.any()


def test_padding_has_no_terms_even_after_an_overflow():
    corner = np.array([-1])
    patches = Patches(np.full((1, 2, 2, 1), np.nan), corner, corner, (1, 2, 2))
    assert patches.to_sparse().columns.tolist() == [0]
