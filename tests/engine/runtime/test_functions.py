"""`Elementwise` and declared operators: the engine gives the interpreter's bounds."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from flowcert_engine.certifier import certifier_from_text
from flowcert_engine.network.functions.formula import X, call
from flowcert_engine.network.graph import Elementwise
from flowcert_engine.network.reals import reals
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_language.interpreter import network as exact
from flowcert_language.interpreter.run import run
from tests.engine.networks import dense_network
from tests.engine.runtime.oracle import assert_contains_samples, boxes, certifier, nodes_of

# For each neuron, the factors of a + b x + c x^2 + d |x|.
CURVES = np.array([[0, 0.5, -0.25, 1], [1, -1, 0.5, -2], [0.5, 0, 0, 1], [-1, 2, 0.25, 0]])
OWN = """import deeppoly;
operator Cube(x) = x * x * x;
func bend(Neuron n) = 3 * min(n[l] * n[l], n[u] * n[u]) * (n[l] * n[u] > 0 ? 1 : 0);
transformer own extends deeppoly {
    Cube -> let (l, u, k) = (prev[l], prev[u], bend(prev)) in
        (Cube(l), Cube(u), Cube(l) + k * (prev - l), Cube(u) + k * (prev - u));
}
flow(forward, n[layer], false, own);"""


def assert_equals_interpreter(given, formula, described):
    """`described` turns the interpreter's node for neuron i into one with the same function."""
    network = dense_network(3, (3, 4, 4, 2))
    layers = [
        replace(each, operator="Elementwise", formula=formula)
        if isinstance(each, Elementwise)
        else each
        for each in network.layers
    ]
    analyzer = Analyzer(given, replace(network, layers=tuple(layers)))
    lower, upper = boxes(4, 3, radii=(0.0625, 1, 0))
    bounds = analyzer.run(lower, upper)
    assert_contains_samples(analyzer, bounds, lower, upper)
    nodes = tuple(
        tuple(map(described, nodes_of(each), range(4)))
        if isinstance(each, Elementwise)
        else tuple(nodes_of(each))
        for each in analyzer.network.layers[1:]
    )
    for k, box in enumerate(zip(lower, upper, strict=True)):
        ends = ([Fraction(x) for x in side] for side in box)
        outcome = run(given.program, exact.Network(nodes, 3), *ends, given.compiled.roles)
        for layer, expected in zip(bounds.layers, outcome.bounds, strict=True):
            found = np.stack([layer.lower[k], layer.upper[k]], axis=1)
            np.testing.assert_allclose(found, np.array(expected, float), 1e-5, 1e-5)


@pytest.mark.parametrize("name", ["interval", "deepz", "deeppoly", "crown", "tuned"])
@pytest.mark.parametrize("curves", [CURVES, CURVES[[0, 0, 0, 0]]], ids=["by neuron", "shared"])
def test_any_function(name, curves):
    a, b, c, d = map(reals, curves.T)
    assert_equals_interpreter(
        certifier(name),
        X * b + X * X * c + call("abs", X) * d + a,
        lambda node, i: replace(node, curve=tuple(map(Fraction, curves[i]))),
    )


def test_a_declared_operator():
    own = certifier_from_text(OWN, "own")
    (cube,) = own.program.operators
    assert_equals_interpreter(own, X * X * X, lambda node, _: replace(node, declared=cube))
