"""Optimised lines, neuron splits and narrowing, against Z3's exact optimum and against samples.

FLOWCERT_NETWORKS sets how many random networks are tried.
"""

import os
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from flowcert_engine.certifier import certifier_from_text, load_certifier
from flowcert_engine.network.evaluate import evaluate, layer_values
from flowcert_engine.network.functions.declared import prelude
from flowcert_engine.network.graph import Elementwise, Input, Network, Pool, Term
from flowcert_engine.network.maps import Dense
from flowcert_engine.properties.property import Box, Row
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.executors import fast
from flowcert_engine.runtime.plans import Executors
from flowcert_engine.runtime.rules.frames import Unbounded
from flowcert_engine.search import search
from flowcert_engine.search.analyzers import Folded
from flowcert_engine.search.neurons.narrowing import narrow, narrowable, wanted, with_bounds
from flowcert_engine.search.neurons.objectives import NO_CONDITIONS
from flowcert_engine.search.optimising import optimised_pass
from flowcert_engine.search.proofs import prove_certifier
from flowcert_engine.search.results import Verdict
from flowcert_engine.search.verifier import Verifier
from tests.engine import networks
from tests.engine.networks import add_activation, add_affine, add_dense, dense_network, draw
from tests.engine.search.problems import least_output, region_property

SEEDS = range(int(os.environ.get("FLOWCERT_NETWORKS", 12)))
CLOSE = Fraction(1, 2**12)

# Its fields are in an unusual order, and its lower line has a slope from `eps` or from two numbers.
RESPELT = """
def Shape as (PolyExp over, Float top, PolyExp under, Float bottom) {[
    curr[over] >= curr, curr[top] >= curr, curr >= curr[under], curr >= curr[bottom]
]};
func down(Neuron n, Float c) = c < 0 ? n[top] * c : n[bottom] * c;
func up(Neuron n, Float c) = -down(n, -c);
func sink(Neuron n, Float c) = c < 0 ? n[over] * c : n[under] * c;
func rise(Neuron n, Float c) = c < 0 ? n[under] * c : n[over] * c;
transformer respelt {
    Affine -> let e = curr[bias] + prev.dot(curr[weight]) in (
        e, e.traverse(backward, -n[layer], false, rise){e >= curr}.map(up),
        e, e.traverse(backward, -n[layer], false, sink){e <= curr}.map(down)
    );
    Relu -> 0 >= prev[top] ? (0, 0, 0, 0)
        : 0 <= prev[bottom] ? (prev, prev[top], prev, prev[bottom])
        : ((prev - prev[bottom]) * prev[top] / (prev[top] - prev[bottom]), prev[top], SLOPE, 0);
}
flow(forward, n[layer], false, respelt);
"""
SLOPES = {
    "eps": "prev / 2 - eps * prev / 2",
    "product": "free(0, 1, 0.5) * free(0, 1, 1) * prev",
    "curve": "let t = free(-1, 1, 0.7) in t * t * prev",
}


@cache
def proved(name):
    text = RESPELT.replace("SLOPE", SLOPES[name]) if name in SLOPES else None
    certifier = certifier_from_text(text, name) if text else load_certifier(name)
    return certifier, prove_certifier(certifier)


def verifier_of(network, name="tuned"):
    certifier, proofs = proved(name)
    return Verifier(certifier, network, lambda x: evaluate(network, x[None])[0], proofs)


def random_network(seed):
    """Two hidden layers with kinks, and a skip, a pool or a maximum between them."""
    rng, layers = np.random.default_rng(seed), [Input("x", 3)]
    kinks = rng.choice(["Relu", "Relu", "Relu", "LeakyRelu", "Abs", "HardTanh"], 2).tolist()
    add_dense(layers, rng, 4)
    add_activation(layers, kinks[0])
    add_affine(
        layers,
        Dense(draw(rng, 4, 4)),
        draw(rng, 4),
        *[Term(0, Dense(draw(rng, 4, 3)))] * (seed % 2),
    )
    if seed % 6 == 4:
        layers.append(Pool("pool", "Maxpool", 3, np.array([[0, 1, 2], [1, 2, 3]])))
    elif seed % 6 == 5:
        layers.append(Elementwise("least", "Neuron_min", (1, 3), 4))
    else:
        add_activation(layers, kinks[1])
    add_dense(layers, rng, 2)
    return Network(tuple(layers), (3,))


def cube(network, radius=1):
    size = network.input_size
    return Box((Fraction(-radius),) * size, (Fraction(radius),) * size)


def below(network, bound, radius=1):
    box, row = cube(network, radius), Row({}, {0: Fraction(1)}, Fraction(bound))
    return region_property(box.lower, box.upper, network.output_size, [row])


@pytest.fixture
def neurons_first(monkeypatch):
    """Inputs are split only once nothing else is left to do."""
    monkeypatch.setattr(search, "LEAST_ODDS", 1e12)
    monkeypatch.setattr(search, "MOST_ODDS", 1e12)
    monkeypatch.setattr(search.InputSplitting, "is_urgent", False)


def decide(verifier, property, activities=None):
    note = None if activities is None else lambda status: activities.add(status.activity)
    return verifier.decide(property, attack=False, progress=note).verdict


@pytest.mark.parametrize("seed", SEEDS)
def test_the_search_agrees_with_the_exact_minimum_on_both_sides(neurons_first, seed):
    network, activities = random_network(seed), set()
    verifier = verifier_of(network, ["tuned", "deeppoly", "tuned", "eps"][seed // 6 % 4])
    least = least_output(network, cube(network))
    assert decide(verifier, below(network, least - CLOSE), activities) is Verdict.HOLDS
    assert "splitting inputs" not in activities
    assert decide(verifier, below(network, least + CLOSE)) is Verdict.VIOLATED


def narrowed_ranges(network, splits):
    analyzer = Analyzer(proved("tuned")[0], network)
    ends = np.ones((1, network.input_size))
    layers = analyzer.run(-ends, ends).layers
    ranges = plain = {k: (each.lower[0], each.upper[0]) for k, each in enumerate(layers)}
    for layer in (*narrowable(network, NO_CONDITIONS), len(layers) - 1):
        neurons = wanted(network, ranges, layer) if layer < len(layers) - 1 else np.arange(2)
        if len(neurons):
            found = narrow(Executors(analyzer), ranges, layer, neurons, NO_CONDITIONS, splits, None)
            ranges = with_bounds(ranges, layer, neurons, found)
    return plain, ranges


def assert_contain_the_exact_ranges(network, plain, ranges):
    for number in (k for k in ranges if ranges[k] is not plain[k]):
        cut = replace(network, layers=network.layers[: number + 1])
        for neuron, (lower, upper) in enumerate(zip(*ranges[number], strict=True)):
            assert lower <= least_output(cut, cube(network), neuron)
            assert -upper <= least_output(cut, cube(network), neuron, sign=-1)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_narrowed_ranges_contain_the_exact_ones(seed):
    network = random_network(seed + seed // 6 % 2)
    plain, ranges = narrowed_ranges(network, splits=16)
    assert_contain_the_exact_ranges(network, plain, ranges)


def test_enough_splits_narrow_a_range_to_the_exact_one():
    network = dense_network(3, (3, 5, 4, 2))
    plain, ranges = narrowed_ranges(network, splits=64)
    least = least_output(network, cube(network))
    assert plain[5][0][0] < least - 0.1 < least - 0.01 < ranges[5][0][0] <= least


@pytest.fixture(params=[np.nan, np.inf, -np.inf, 1e30, "noise"])
def garbage(request, monkeypatch):
    """The fast executor claims any bound, and leaves any values behind."""
    rng, bounds = np.random.default_rng(0), fast.Descent.bounds

    def spoilt(self):
        found, batch = bounds(self), self._batch
        for values in (batch.shares, batch.weights, batch.splits["multiplier"], found):
            nonsense = (
                rng.normal(0, 30, values.shape) if request.param == "noise" else request.param
            )
            values[:] = np.where(rng.random(values.shape) < 0.5, nonsense, values)
        return found

    monkeypatch.setattr(fast.Descent, "bounds", spoilt)


def test_garbage_from_the_fast_executor_changes_no_verdict_and_no_range(neurons_first, garbage):
    network = dense_network(3, (3, 3, 3, 2))
    verifier, least = verifier_of(network), least_output(network, cube(network))
    assert decide(verifier, below(network, least + CLOSE)) is Verdict.VIOLATED
    assert decide(verifier, below(network, least - CLOSE)) is Verdict.HOLDS
    assert_contain_the_exact_ranges(network, *narrowed_ranges(network, splits=4))


def output_widths(name, network, steps):
    ends = np.full((1, network.input_size), 0.5)
    bounds = optimised_pass(Analyzer(proved(name)[0], network), -ends, ends, steps)
    points = np.random.default_rng(0).choice([-0.5, -0.2, 0.1, 0.5], (2000, network.input_size))
    for values, found in zip(layer_values(network, points), bounds.layers, strict=True):
        assert (found.lower <= values + 1e-12).all() and (values - 1e-12 <= found.upper).all()
    return (bounds.upper - bounds.lower).sum()


@pytest.mark.parametrize("name", SLOPES)
def test_a_slope_is_optimised_however_it_is_spelt(name):
    network = dense_network(1, (6, 12, 12, 12, 2))
    best = output_widths("tuned", network, 30)
    assert output_widths(name, network, 30) < 1.02 * best < output_widths(name, network, 0)


def test_a_line_that_reads_its_own_neuron_is_not_planned_with():
    certifier = certifier_from_text(RESPELT.replace("SLOPE", "curr"), "circular")
    network, ends = Network((Input("x", 1), Elementwise("y", "Relu", (0,), 1)), (1,)), np.ones(1)
    with pytest.raises(Unbounded):
        Executors(Analyzer(certifier, network)).planner.plan({0: (-ends, ends)})


def test_a_maximum_is_rewritten_without_giving_a_curve_to_a_rule_for_another():
    text = """
    import deeppoly;
    operator Softplus(x) = x * x;
    transformer t extends deeppoly { Softplus -> let top = prev[l] * prev[l] + prev[u] * prev[u] in
        (0, top, 0, top); }
    flow(forward, n[layer], false, t);
    """
    curve = Elementwise("curve", "Elementwise", (0,), 2, formula=prelude()["Softplus"])
    layers = [Input("x", 2), curve, Pool("pool", "Maxpool", 1, np.array([[0, 1]]))]
    add_affine(layers, Dense(np.ones((1, 1))), np.zeros(1))
    network = Network(tuple(layers), (2,))
    planned = Folded(network, Analyzer(certifier_from_text(text, "own"), network)).planned
    assert {rule.operator.name for rule in planned.rules} == {"Affine", "Elementwise", "Relu"}


def squared_network():
    rng, layers = np.random.default_rng(1), [Input("x", 3)]
    add_dense(layers, rng, 4)
    add_dense(layers, rng, 4)
    layers.append(Elementwise("product", "Neuron_mult", (1, 2), 4))
    add_dense(layers, rng, 2)
    return Network(tuple(layers), (3,))


CURVED = {
    name: dense_network(2, (3, 6, 6, 2), name) for name in ("Sigmoid", "Tanh", "HardSwish", "Relu6")
} | {
    "product": squared_network(),
    "inner product": networks.product_network(1),
}


@pytest.mark.parametrize("name", ["Sigmoid", "Tanh", "product", "inner product"])
def test_tangents_and_planes_are_optimised(name):
    assert output_widths("tuned", CURVED[name], 20) < 0.995 * output_widths(
        "tuned", CURVED[name], 0
    )


@pytest.mark.parametrize("name", CURVED)
def test_splits_of_curves_and_products_close_in_on_the_range(name):
    network = CURVED[name]
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 31)] * 3), axis=-1).reshape(-1, 3)
    outputs, excess = evaluate(network, grid), []
    for splits in (0, 32):
        lower, upper = narrowed_ranges(network, splits)[1][len(network.layers) - 1]
        assert (lower <= outputs).all() and (outputs <= upper).all()
        excess.append((upper - lower - np.ptp(outputs, axis=0)).sum())
    assert excess[1] < excess[0] / 2


def test_a_row_between_inputs_tightens_the_bounds(neurons_first):
    """max(x - y, 0) + max(y - x, 0) is small only where x and y are close."""
    network = networks.network_of(([[1, -1], [-1, 1]], [0, 0]), ([[-1, -1]], [0]))
    close = [Row({0: Fraction(k), 1: Fraction(-k)}, {}, Fraction(1, 10)) for k in (1, -1)]
    for bound, verdict in (
        (Fraction(-11, 100), Verdict.HOLDS),
        (Fraction(-9, 100), Verdict.VIOLATED),
    ):
        case = [*close, Row({}, {0: Fraction(1)}, bound)]
        property = region_property([-1, -1], [1, 1], 1, case)
        assert decide(verifier_of(network), property) is verdict
