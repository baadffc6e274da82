"""`lowest` and `highest` against mpmath at 40 digits."""

import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest

from flowcert_engine.network.functions.extremes import highest, lowest
from flowcert_engine.network.functions.formula import X, call, maximum, minimum, select
from flowcert_engine.network.reals import reals


def sigma(x):
    return 1 / (1 + mp.exp(-x))


# Each formula, the same function for mpmath, and its kinks and jumps near zero.
FUNCTIONS = {
    "silu": (X * call("sigma", X), lambda x: x * sigma(x), []),
    "gelu": (
        X * (call("erf", X / call("sqrt", 2)) + 1) / 2,
        lambda x: x * mp.erfc(-x / mp.sqrt(2)) / 2,
        [],
    ),
    "mish": (
        X * call("tanh", call("log", 1 + call("exp", X))),
        lambda x: x * mp.tanh(mp.log1p(mp.exp(x))),
        [],
    ),
    "elu": (
        select(call("<", 0, X), X, 2 * (call("exp", X) - 1)),
        lambda x: x if x > 0 else 2 * mp.expm1(x),
        [0],
    ),
    "softsign": (X / (1 + call("abs", X)), lambda x: x / (1 + abs(x)), [0]),
    "hard swish": (
        X * minimum(maximum(X + 3, 0), 6) / 6,
        lambda x: x * min(max(x + 3, 0), 6) / 6,
        [-3, 3],
    ),
    "cubic": (X * X * X - 2 * X, lambda x: x**3 - 2 * x, []),
    "bump": (1 / (X * X - X + 1), lambda x: 1 / (x * x - x + 1), []),
    "waves": (
        call("sin", 3 * X) + call("cos", X) * Fraction(1, 3),
        lambda x: mp.sin(3 * x) + mp.cos(x) / 3,
        [],
    ),
    "arcs": (
        call("atan", X) - call("asinh", X) / 2 + call("asin", X / 8),
        lambda x: mp.atan(x) - mp.asinh(x) / 2 + mp.asin(x / 8),
        [],
    ),
    "sign": (call("<", 0, X) - call("<", X, 0), mp.sign, [0]),
    "floor": (call("floor", X), mp.floor, range(-9, 10)),
    "root": (
        select(call("<=", 0, X), call("sqrt", X), -X),
        lambda x: mp.sqrt(x) if x >= 0 else -x,
        [0],
    ),
}


def true_minimum(g, formula_of_g, lower, upper, breaks):
    """The best of the ends, both sides of each break, and a golden section around a fine grid's."""
    points = [mp.mpf(lower), mp.mpf(upper)]
    points += [each + mp.mpf(side) for each in breaks for side in (0, 1e-30, -1e-30)]
    grid = np.linspace(lower, upper, 4001)
    best = int(formula_of_g(grid).argmin())
    a, b = mp.mpf(grid[max(best - 1, 0)]), mp.mpf(grid[min(best + 1, 4000)])
    for _ in range(30):
        left, right = a + (b - a) * 0.382, a + (b - a) * 0.618
        a, b = (a, right) if g(left) < g(right) else (left, b)
    return min(g(x) for x in (*points, a) if lower <= x <= upper)


@pytest.mark.parametrize("name", FUNCTIONS)
@mp.workdps(40)
def test_enclosures_hold_the_extremes_and_are_tight(name):
    formula, function, breaks = FUNCTIONS[name]
    random = np.random.default_rng(0)
    centre, half = random.uniform(-3, 3, 12), 10 ** random.uniform(-2, 0.5, 12)
    lower = np.array([*(centre - half), 0, -1, 0, 1.25, -3, 0.5])
    upper = np.array([*(centre + half), 2, 0, 0, 1.25, 3, 0.5 + 1e-9])
    k = random.normal(size=len(lower)) * (np.arange(len(lower)) % 3 > 0)
    for sign, extreme in ((1, lowest), (-1, highest)):
        found = extreme(formula, k, lower, upper)
        for slope, a, b, low, high, point in zip(k, lower, upper, *found, strict=True):

            def g(x, slope=slope, sign=sign):
                return sign * (function(x) - mp.mpf(slope) * x)

            truth = sign * true_minimum(g, sign * (formula - X * slope), a, b, breaks)
            # The search above stops a little short of the extreme, and never goes past it.
            assert low <= truth <= high + 1e-12 if sign > 0 else low - 1e-12 <= truth <= high
            assert high - low <= 1e-6, (slope, a, b)
            assert a <= point <= b and low - 1e-9 <= sign * g(mp.mpf(point)) <= high + 1e-9


@pytest.mark.parametrize(
    ("formula", "lower", "upper"),
    [
        (1 / X, -1, 2),
        (1 / X, 0, 2),
        (1 / X, 0, 0),
        (1 / (X * X), -1e-9, 3),
        (1 / (X - Fraction(1, 3)), 0, 1),
        (call("log", X), 0, 1),
        (call("asin", X), 0, 1.5),
        (call("sqrt", X), -1e-300, 4),
        (call("sin", X) / call("cos", X), 1, 2),
        (call("sigma", 1 / X), -1, 1),
        (call("power", X, 2.2), -0.1, 1),
        (call("exp", X), -math.inf, 1),
    ],
)
@pytest.mark.parametrize("k", [0, 0.7])
def test_a_pole_or_an_edge_gives_no_bound(formula, lower, upper, k):
    assert np.isnan(lowest(formula, k, lower, upper).lower)
    assert np.isnan(highest(formula, k, lower, upper).upper)


@pytest.mark.parametrize(
    ("formula", "k", "lower", "upper", "least"),
    [
        (1 / X, -1, 1e-300, 1e300, 2),
        (call("log", X), 0, 1e-300, 1e300, math.log(1e-300)),
        (-call("log", X), -1, 1e-300, 1e300, 1),
        (-call("sqrt", X), -1, 0, 1e12, -0.25),
        (call("power", X, 1.5), 1.5, 0, 100, -0.5),
        (call("exp", X), 1, -1e6, 1e6, 1),
        (call("exp", X), 0, -1e300, 1e300, 0),
        (call("log", 1 + call("exp", X)), 0.5, -1e9, 1e9, math.log(2)),
        (FUNCTIONS["silu"][0], 0, -1e300, 1e300, -0.2784645427610738),
        (X * X, 6, -1e150, 1e150, -9),
        (call("sin", X), 0, -1e18, 1e18, -1),
        (call("round", X), 1, -1e6, 1e6, -0.5),
        (call("round", minimum(maximum(X, 0), 255)), 1, 0, 255, -0.5),
    ],
)
def test_huge_ranges(formula, k, lower, upper, least):
    found = lowest(formula, k, lower, upper)
    assert least - 1e-5 <= found.lower <= least <= found.upper


def test_overflow_is_no_bound_on_that_side_alone():
    assert highest(call("exp", X), 0, 0, 1000).upper == math.inf
    assert lowest(call("exp", X), 0, 0, 1000).lower == pytest.approx(1)


def test_each_neuron_has_its_own_constants():
    """min of c x^2 - x is -1 / 4c, at 1 / 2c."""
    c = np.array([0.5, 1, 4])
    found = lowest(X * X * reals(c), 1, np.full((2, 3), -5), 5)
    assert np.all(found.lower <= -1 / (4 * c)) and np.all(-1 / (4 * c) <= found.upper)
    np.testing.assert_allclose(found.lower, [-1 / (4 * c)] * 2, atol=1e-6)
    np.testing.assert_allclose(found.point, [1 / (2 * c)] * 2, atol=1e-3)
    assert lowest(X * X * reals(c), 1, -5, 5, np.array([2])).lower == pytest.approx(-1 / 16)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_agree_with_differences(name):
    formula, x = FUNCTIONS[name][0], np.random.default_rng(1).uniform(-4, 4, 50)
    differences = (formula(x + 1e-6) - formula(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(formula.derivative()(x), differences, atol=1e-6)
