"""Bounds hold of the exact network, with no tolerance, however floats misbehave."""

import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from flowcert_engine.network.exact import exact_layer_values
from flowcert_engine.network.graph import Affine, Elementwise, Input, Network, Term
from flowcert_engine.network.maps import Dense
from flowcert_engine.numerics import rounding
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.blocks.kinds import Diagonal
from flowcert_engine.runtime.values import forms, numbers
from flowcert_engine.runtime.values.numbers import Number
from flowcert_engine.runtime.values.space import Grids, Rows, Space
from flowcert_language.library import bundled_names
from tests.engine.networks import conv_network, network_of, residual_network
from tests.engine.runtime.certifiers import SOUND, interval
from tests.engine.runtime.oracle import certifier, reweighted

EVERY_PATH = [
    "chord slope",
    "fields passed on",
    "falling line",
    "invariant with no direction",
    "curved replacement",
    "expressions over the inputs",
    "stop at open signs",
    "stop at constants",
    "lines by centre and radius",
    "zonotope alone",
    "centre and radius",
]


def bounds_of(name, network, lower, upper):
    return Analyzer(certifier(name), network).run(
        np.array([lower], float), np.array([upper], float)
    )


def ill_conditioned(seed):
    """Pairs of neurons that nearly cancel under huge weights, at a scale of the seed's choosing."""
    rng = np.random.default_rng(seed)
    scale, parameters, size = 10.0 ** rng.choice([4, 9, 16, -100]), [], 3
    for _ in range(2):
        rows, bias = rng.normal(size=(2, size)), rng.normal(size=2) * rng.choice([0, 1, scale])
        twins = rows * (1 + rng.choice([0, 2.0**-50], rows.shape))
        mix = rng.normal(size=(size, 2)) * scale
        parameters += [(np.vstack([rows, twins]), np.tile(bias, 2))]
        parameters += [(np.hstack([mix, -mix]), rng.normal(size=size) * rng.choice([0, 1]))]
    return network_of(*parameters)


def assert_contains_exact_values(name, network, seed):
    """Gives the share of boxes with finite bounds."""
    rng, analyzer = np.random.default_rng(seed), Analyzer(certifier(name), network)
    lower = rng.normal(size=(3, network.input_size))
    upper = lower + np.array([[0], [1e-15], [0.1]])
    bounds = analyzer.run(lower, upper)
    for box in range(3):
        for corner in rng.random((1 + box, network.input_size)) < 0.5:
            values = exact_layer_values(analyzer.network, np.where(corner, lower[box], upper[box]))
            for layer, exact in zip(bounds.layers, values, strict=True):
                ends = zip(layer.lower[box].tolist(), exact, layer.upper[box].tolist(), strict=True)
                assert all(low <= value <= high for low, value, high in ends)
    return np.isfinite(bounds.upper - bounds.lower).all(axis=1).mean()


@pytest.mark.parametrize("name", [*bundled_names(), *EVERY_PATH])
def test_ill_conditioned_networks(name):
    finite = [
        assert_contains_exact_values(SOUND.get(name, name), ill_conditioned(k), k) for k in range(8)
    ]
    assert np.mean(finite) >= 0.25


@pytest.mark.parametrize("name", ["deeppoly", "fields passed on", "falling line"])
def test_weights_of_every_scale(name):
    finite = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        scales = 10.0 ** rng.choice([-300, -160, -20, 0, 20, 150], (4, 2))
        layers = [(rng.normal(size=(3, 3)) * a, rng.normal(size=3) * b) for a, b in scales]
        finite.append(
            assert_contains_exact_values(SOUND.get(name, name), network_of(*layers), seed)
        )
    assert np.mean(finite) >= 0.5


def test_a_huge_coefficient_times_a_tiny_factor():
    space = Space(network_of(([[1]], [0])), Grids(1), dyadic=False, floored=False)
    space.set_magnitude(0, np.ones(1))
    first, coefficient, factor = np.zeros(1, np.intp), 1e300 / 3, 1e-310
    form = forms.Form(numbers.ZERO, {0: Diagonal(np.array([coefficient]), first, 1)})
    scaled = forms.scale(form, Number(np.array([factor])), Rows(space, first))
    lost = abs(Fraction(scaled.blocks[0].values[0]) - Fraction(coefficient) * Fraction(factor))
    assert 0 < lost <= scaled.constant.radius.item()


def test_a_zero_weight_on_an_infinite_magnitude_gives_no_nan():
    """Comparisons with a NaN fail, so it would pass for a small magnitude."""
    space = Space(network_of(([[0, 2]], [0])), Grids(1), dyadic=False, floored=False)
    space.set_magnitude(0, np.array([np.inf, 1]))
    with np.errstate(all="ignore"):
        assert space.magnitude(1).flat[0] >= 2


def test_underflow_is_covered_beside_an_infinite_magnitude():
    space = Space(network_of(([[1, 1]], [0])), Grids(1), dyadic=False, floored=False)
    space.set_magnitude(0, np.array([np.inf, 1e300]))
    # A coefficient of this size rounds to zero, and its term is then lost.
    assert Fraction(1, 2**1076) * Fraction(1e300) <= float(space.underflow) < np.inf


def test_an_overflow_in_a_traversal_gives_no_bounds_and_a_reason():
    text = """
    def Shape as (Float l, Float u, PolyExp E, Bool exact)
        {[curr[l] <= curr, curr <= curr[u], !curr[exact] or curr == curr[E]]};
    func e(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
    func swap(Neuron n, Float c) = n[exact] ? c * n[E] : c * n;
    func least(Neuron n, Float c) = c >= 0 ? c * n[l] : c * n[u];
    func done(Neuron n, Float c) = !n[exact] or n[layer] == 0 or c == 0;
    func low(PolyExp p, PolyExp y) =
        p.traverse(backward, -n[layer], done, swap){p == y}.map(least);
    transformer t {
        Affine -> (low(e(prev, curr), curr), -low(-e(prev, curr), -curr), e(prev, curr), true);
        Relu -> (max(prev[l], 0), max(prev[u], 0), prev, prev[l] >= 0);
    }
    flow(forward, 0, false, t);
    """
    # The stop reads the coefficient, so terms go one by one.
    tiny, huge = [[1e-200], [1e-200]], np.full((2, 2), 1e200)
    layers = (tiny, [2e-200, 0]), (huge, [1, 1]), (huge, [1, 1])
    bounds = bounds_of(text, network_of(*layers), [-1], [1])
    assert bounds.upper.tolist() == [[np.inf] * 2]
    assert "overflowed in a traversal" in bounds.reason


@pytest.mark.parametrize("network", [conv_network(0, "Maxpool"), residual_network(1)])
@pytest.mark.parametrize("name", ["deeppoly", "deepz", "crown"])
def test_ill_conditioned_convolutions(name, network):
    rng = np.random.default_rng(0)
    wild = reweighted(network, lambda w: w * rng.choice([1 / 3, 1e8 / 3], w.shape))
    assert assert_contains_exact_values(name, wild, 0) == 1


@pytest.mark.parametrize("name", bundled_names())
def test_a_huge_bias_that_cancels(name):
    bounds = bounds_of(name, network_of(([[1]], [2.0**60]), ([[1]], [-(2.0**60)])), [1], [2])
    assert bounds.lower[0, 0] <= 1 and bounds.upper[0, 0] >= 2


@pytest.mark.parametrize("name", ["interval", "deeppoly", "deepz"])
def test_underflow_before_a_huge_weight(name):
    network = network_of(([[1e-200]], [0]), ([[1e-200]], [0]), ([[1e200]], [0]), ([[1e200]], [0]))
    assert bounds_of(name, network, [1], [1]).upper[0, 0] >= 0.99


@pytest.mark.parametrize("name", ["interval", "deeppoly", "deepz"])
def test_the_error_of_folded_weights_and_biases(name):
    term = Term(0, Dense(np.array([[1.0]])), error=Dense(np.array([[0.25]])))
    layer = Affine("folded", (term,), np.zeros(1), bias_error=np.array([0.125]))
    bounds = bounds_of(name, Network((Input("x", 1), layer), (1, 1)), [2], [2])
    assert (bounds.lower[0, 0], bounds.upper[0, 0]) == pytest.approx((1.375, 2.625), abs=0.01)
    assert bounds.lower[0, 0] <= 1.375 and bounds.upper[0, 0] >= 2.625


def relu_alone(name, lower, upper):
    network = Network((Input("x", 1), Elementwise("relu", "Relu", (0,), 1)), (1, 1))
    bounds = bounds_of(name, network, [lower], [upper])
    return bounds.lower[0, 0], bounds.upper[0, 0]


@pytest.mark.parametrize(
    ("test", "lower", "holds"),
    [
        ("prev[lo] + 1 >= 1", -1e-17, False),
        ("prev[lo] + 1 >= 1", 0.0, True),
        ("prev[lo] <= 0.1", 0.1, False),
        ("prev[lo] * 3 < 1", 1 / 3, True),
        ("prev[lo] / 3 == prev[lo] / 6 * 2", 0.7, True),
    ],
)
def test_a_close_comparison_is_decided_exactly(test, lower, holds):
    found = relu_alone(interval(relu=f"({test} ? (7, 7) : (5, 5))"), lower, 1)
    assert found == ((7, 7) if holds else (5, 5))


@pytest.mark.parametrize(
    ("value", "least", "most"),
    [
        ("sigma(prev[lo]) >= 0.5 ? 7 : 5", 5, 7),
        ("!(sigma(prev[lo]) >= 0.5) and prev[hi] > 0 ? 7 : 5", 5, 7),
        ("sigma(prev[lo]) >= 0.5 or prev[hi] > 0 ? 7 : 5", 7, 7),
        ("len(argmax([prev[lo], 0.0], beats))", 0, 2),
        ("sum(argmax([prev[lo] + 3, 3.0], beats))", 0, 6),
    ],
)
def test_a_comparison_too_close_to_call_covers_both_outcomes(value, least, most):
    beats = "func beats(Float a, Float b) = sigma(a) >= sigma(b);"
    low, high = relu_alone(interval(beats, relu=f"(({value}), ({value}))"), -1e-17, 1)
    assert low <= least and most <= high
    assert high - low <= 2.1 * (most - least)


def test_a_choice_of_neuron_that_is_too_close_to_call_gives_no_bounds():
    chosen = "(sigma(prev_0[lo]) >= sigma(prev_1[lo]) ? prev_0 : prev_1)"
    text = interval(rules=f"Neuron_max -> (max(prev_0[hi], prev_1[hi]), {chosen}[lo]);")
    relu, larger = Elementwise("a", "Relu", (0,), 1), Elementwise("b", "Neuron_max", (0, 1), 1)
    bounds = bounds_of(text, Network((Input("x", 1), relu, larger), (1, 1)), [0.3], [1])
    assert bounds.lower[0, 0] == -np.inf and "rounding hides" in bounds.reason


def test_short_numbers_give_exact_bounds():
    """The running example of the DeepPoly paper, whose second layer meets the tie u = -l."""
    mix = [[1, 1], [1, -1]]
    network = network_of((mix, [0, 0]), (mix, [0, 0]), ([[1, 1], [0, 1]], [1, 0]))
    bounds = bounds_of("deeppoly", network, [-1, -1], [1, 1])
    assert bounds.lower.tolist() == [[1, 0]] and bounds.upper.tolist() == [[5.5, 2]]


def balls(seed):
    """Numbers of every size, with an exact value near the edge of each one's radius."""
    rng = np.random.default_rng(seed)
    value = rng.normal(size=300) * 10.0 ** rng.choice([0, 1, -17, 17, -160, -310], 300)
    value[::17] = 0
    radius = np.abs(value) * rng.choice([0, 1e-16, 0.5], 300)
    signs = rng.choice([-1, 1], 300).tolist()
    exact = [Fraction(v) + s * Fraction(r) for v, r, s in zip(value, radius, signs, strict=True)]
    return Number(value, radius), exact


@pytest.mark.parametrize(
    ("rigorous", "exact"),
    [
        (numbers.add, operator.add),
        (numbers.multiply, operator.mul),
        (numbers.divide, operator.truediv),
        (numbers.maximum, max),
        (numbers.minimum, min),
        (numbers.join, lambda a, b: a),
        (numbers.join, lambda a, b: b),
    ],
)
def test_arithmetic_encloses_the_exact_result(rigorous, exact):
    (a, first), (b, second) = balls(1), balls(2)
    with np.errstate(all="ignore"):
        result = rigorous(a, b)
        lower, upper = result.lower().tolist(), result.upper().tolist()
    finite = np.flatnonzero(np.isfinite(lower) & np.isfinite(upper))
    assert len(finite) > 200
    assert all(lower[k] <= exact(first[k], second[k]) <= upper[k] for k in finite)


@pytest.mark.parametrize("name", ["sigma", "tanh", "exp", "sqrt", "log", "erf", "sin", "cos"])
@pytest.mark.parametrize("share", [0, 1e-3])
def test_functions_enclose_sixty_digits(name, share):
    points = np.random.default_rng(0).normal(size=200) * np.tile([1e-9, 1, 10, 100], 50)
    far = [1e15, 1e300, 1e-200] if name != "exp" else []
    points = np.array([*points, *(np.pi / 2 * np.arange(1, 9)), 1 + 2.0**-52, *far])
    points = np.abs(points) if name in ("sqrt", "log") else points
    radius = np.abs(points) * share
    result = numbers.function(name, Number(points, radius if share else None))
    exact = getattr(mpmath, "sigmoid" if name == "sigma" else name)
    with mpmath.workdps(60):
        for x, r, low, high in zip(points, radius, result.lower(), result.upper(), strict=True):
            assert all(low <= exact(mpmath.mpf(x) + side * r) <= high for side in (-1, 0, 1))
            assert share or high - low <= 1e-13 * max(1, abs(high))


def test_directed_sums_move_only_what_is_inexact():
    a, b = np.array([1.0, 1.0, 1.0]), np.array([0.5, 1e-17, -1e-17])
    assert rounding.add_up(a, b).tolist() == [1.5, np.nextafter(1, 2), 1]
    assert rounding.add_down(a, b).tolist() == [1.5, 1, np.nextafter(1, 0)]
