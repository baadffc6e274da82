from fractions import Fraction

import numpy as np
import pytest

from flowcert_engine.network.evaluate import POOLS, evaluate, layer_values
from flowcert_engine.network.functions.declared import prelude
from flowcert_engine.properties.property import Row
from flowcert_engine.search.attack import unsafe_points
from flowcert_engine.search.chords import chords_over
from flowcert_engine.search.results import Verdict
from tests.engine.networks import (
    conv_network,
    dense_network,
    network_of,
    product_network,
    residual_network,
)
from tests.engine.search.problems import dense_verifier, property_of, region_property

NETWORKS = {
    **{pool: conv_network(0, pool) for pool in POOLS},
    **{
        name: residual_network(0, name)
        if name.startswith("Neuron")
        else dense_network(0, activation=name)
        for name in prelude()
    },
    "residual": residual_network(0),
    "inner products": product_network(0),
}


@pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
def test_chords_over_tiny_ranges_give_the_gradient(network):
    x, steps = (
        np.random.default_rng(0).normal(size=(4, network.input_size)),
        np.eye(network.input_size),
    )
    values = layer_values(network, x)
    chords = chords_over(network, lambda number: (values[number] - 1e-7, values[number] + 1e-7))
    rises = [evaluate(network, x + 1e-6 * e) - evaluate(network, x - 1e-6 * e) for e in steps]
    expected = np.array(rises) / 2e-6
    assert chords.forward(steps[:, None].repeat(4, 1))[-1] == pytest.approx(expected, abs=1e-5)
    assert chords.backward(np.ones((4, 2)))[0] == pytest.approx(expected.sum(2).T, abs=1e-5)


@pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
def test_the_attack_does_as_well_as_many_samples(network):
    size = network.input_size
    samples = np.random.default_rng(0).uniform(-1, 1, (5000, size))
    bound = evaluate(network, samples)[:, 0].min() + 1e-9
    row = Row({}, {0: Fraction(1)}, Fraction(bound))
    points = unsafe_points(network, region_property([-1] * size, [1] * size, 2, [row]), count=16)
    assert 0 < len(points) <= 16
    assert np.abs(points).max() <= 1
    assert evaluate(network, points)[:, 0].max() <= bound


def test_the_attack_feels_a_neuron_that_is_off_at_every_start():
    network = network_of(([[1] * 200, [0] * 200], [-60, 100]), ([[1, 0]], [0]))
    assert len(unsafe_points(network, property_of([(-1, 1)] * 200, "(>= Y_0 100)")))


def test_a_linear_program_finds_a_sliver_that_descent_steps_over(tmp_path):
    rows = np.random.default_rng(0).integers(-8, 9, (6, 8)) / 8
    verifier = dense_verifier(tmp_path, (rows, [0] * 6), dtype=np.float64)
    asserts = [f"(and (>= Y_{j} 0.1) (<= Y_{j} 0.100001))" for j in range(6)]
    property = property_of([(-1, 1)] * 8, *asserts, outputs=6)
    assert not len(unsafe_points(verifier.network, property))
    assert verifier.decide(property, split=False).verdict is Verdict.VIOLATED
