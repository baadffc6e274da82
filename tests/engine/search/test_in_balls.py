"""Verdicts and bounds within L1 and L2 balls, against Z3."""

from fractions import Fraction as F

import numpy as np
import pytest
import z3

from flowcert_engine.properties.property import Ball, Box, Property, Region, Row
from flowcert_engine.search.bounds import output_bounds
from flowcert_engine.search.results import Verdict
from tests.engine.networks import dense_parameters
from tests.engine.search.problems import dense_verifier, encode

CERTIFIERS = ("tuned", "deeppoly", "interval", "deepz")


def at_most(box, limit):
    return Property(len(box.lower), 1, (Region(box, ((Row({}, {0: F(1)}, limit),),)),))


def least_in(network, box):
    """Two numbers, less than a hundredth apart, between which the least output lies."""
    x, y, inside = encode(network, box)
    ball = box.ball
    offsets = [(z3.RealVal(w), x[i] - z3.RealVal(ball.centre[i])) for i, w in ball.weights.items()]
    norm = z3.Sum([w * (d * d if ball.power == 2 else z3.If(d > 0, d, -d)) for w, d in offsets])
    low, high = F(-8), F(8)
    while high - low > F(1, 200):
        solver, middle = z3.SolverFor("QF_NRA" if ball.power == 2 else "QF_LRA"), (low + high) / 2
        solver.add(*inside, norm <= z3.RealVal(ball.bound), y[0] <= z3.RealVal(middle))
        answer = solver.check()
        assert answer != z3.unknown
        low, high = (low, middle) if answer == z3.sat else (middle, high)
    return low, high + F(1, 1000)


def check(folder, power, seed):
    """The box cuts the ball, whose weights are unequal. An L1 ball leaves one input free."""
    size, name = 4 - power, CERTIFIERS[seed % 4]
    verifier = dense_verifier(folder, *dense_parameters(seed, (size, 4, 3, 1)), name=name)
    ball = Ball({0: F(1, 10), 1: F(0)}, {0: F(1), 1: F(3, 2)}, F(1), power)
    box = Box((F(-1, 2), F(-1), F(0))[:size], (F(2), F(1), F(1, 4))[:size], ball=ball)
    low, high = least_in(verifier.network, box)
    assert verifier.decide(at_most(box, low)).verdict is Verdict.HOLDS
    assert ball.contains(verifier.decide(at_most(box, high)).counterexample.input)
    assert verifier.decide(at_most(box, high), attack=False).verdict is not Verdict.HOLDS


@pytest.mark.parametrize(("power", "seed"), [(1, 0), (2, 0), (1, 1), (2, 2)])
def test_verdicts_change_at_the_least_output(tmp_path, power, seed):
    check(tmp_path, power, seed)


@pytest.mark.parametrize("name", CERTIFIERS)
@pytest.mark.parametrize(("power", "reach"), [(2, 5), (1, 4)])
def test_one_pass_has_the_dual_norm(tmp_path, name, power, reach):
    verifier = dense_verifier(tmp_path, ([[3, -4]], [9]), ([[1]], [-9]), name=name)
    ball = Ball({0: F(0), 1: F(0)}, {0: F(1), 1: F(1)}, F(1), power)
    property = at_most(Box((F(-1),) * 2, (F(1),) * 2, ball=ball), F(0))
    found = output_bounds(verifier.certifier, verifier.network, property)
    assert found.lower[0] <= -reach <= reach <= found.upper[0]
    if name != "deepz":  # Its outputs are sums of the box's symbols.
        assert np.allclose([*found.lower, *found.upper], [-reach, reach])


def test_a_ball_reaches_past_the_first_layer(tmp_path):
    """The sum of 16 inputs, each through its own neuron, is at least -4 on the unit ball."""
    verifier = dense_verifier(tmp_path, (np.eye(16), [2] * 16), ([[1] * 16], [-32]))
    ball = Ball(dict.fromkeys(range(16), F(0)), dict.fromkeys(range(16), F(1)), F(1), 2)
    box = Box((F(-1),) * 16, (F(1),) * 16, ball=ball)
    (margin,) = verifier.decide(at_most(box, F(-5)), attack=False, split=False).margins
    assert 0.999 < margin.lower <= 1
