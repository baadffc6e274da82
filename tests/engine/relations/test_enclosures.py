"""One pass holds every sampled difference and slope, whatever the network is made of."""

from dataclasses import replace
from fractions import Fraction as F

import numpy as np
import pytest

from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Affine
from flowcert_engine.properties.property import Box, Property, Region, Row
from flowcert_engine.relations.bounder import Bounder
from flowcert_engine.relations.derivative import Rise, bound_derivative, exact_derivative
from flowcert_engine.relations.difference import Pair, bound_sides
from flowcert_engine.relations.runs import with_plain_kinks
from flowcert_engine.search.goal import goals_of
from tests.engine import networks
from tests.engine.search.problems import bundled

NETWORKS = {
    "pool": lambda seed: networks.conv_network(seed, "Maxpool"),
    "skip": lambda seed: networks.residual_network(seed, "Neuron_max"),
    "product": lambda seed: networks.residual_network(seed, "Neuron_mult"),
} | {
    name: lambda seed, name=name: networks.dense_network(seed, activation=name)
    for name in ("Relu6", "Abs", "Tanh", "HardSwish")
}


def check(kind, seed, certifier):
    rng, network = np.random.default_rng(seed), NETWORKS[kind](seed)
    size, bounder = network.input_size, Bounder(bundled(certifier)[0], None)
    lower = networks.draw(rng, size)
    box = Box(tuple(map(F, lower)), tuple(F(each) + F(1, 2) for each in lower))
    x = lower + rng.choice([0.001, 0.499, *rng.random(8) * 0.49], (2000, size))
    first = with_outputs(network, [Row({}, {0: F(1)}, F(0))])
    moved = (
        replace(each, bias=each.bias + rng.normal(0, 0.02, each.size))
        if isinstance(each, Affine)
        else each
        for each in first.layers
    )
    runs = first, replace(first, layers=tuple(moved))
    (goal,) = goals_of(Property(size, 2, (Region(box, ((Row({}, {0: F(-1), 1: F(1)}, F(0)),),)),)))
    plain = [*map(with_plain_kinks, runs)]
    low, high = bound_sides(Pair(plain, [np.arange(size)] * 2, goal, 0), None, bounder)
    differences = evaluate(runs[1], x) - evaluate(first, x)
    assert -np.inf < low - 1e-12 <= differences.min() <= differences.max() <= high + 1e-12
    rise = Rise(plain[0], seed % size, -1, box, ())
    slopes = (evaluate(first, x + 1e-7 * rise.direction) - evaluate(first, x)) / 1e-7
    low, high = bound_derivative(rise, bounder)
    assert -np.inf < low - 1e-6 <= slopes.min() <= slopes.max() <= high + 1e-6
    assert np.median(np.abs(evaluate(exact_derivative(rise), x) - slopes)) < 1e-5


@pytest.mark.parametrize("kind", NETWORKS)
def test_sampled_differences_and_slopes_lie_within_the_bounds(kind):
    check(kind, 0, "tuned")
