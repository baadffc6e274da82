from fractions import Fraction as F

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from flowcert_engine.properties.balls import float_ball
from flowcert_engine.properties.property import Ball
from flowcert_engine.properties.vnnlib import parse_property
from flowcert_engine.properties.write import to_vnnlib
from flowcert_language.errors import InputError

DECLARED = "(declare-const X_0 Real)(declare-const X_1 Real)(declare-const Y_0 Real)"


def box_of(formula):
    property = parse_property(f"{DECLARED}(assert {formula})(assert (>= Y_0 1))")
    (region,) = parse_property(to_vnnlib(property)).regions
    return region.box


@pytest.mark.parametrize(
    ("formula", "power"),
    [
        ("(<= (+ (* (- X_0 1) (- X_0 1)) (* 4 X_1 X_1)) 4)", 2),
        ("(>= (+ 3 (* 2 X_0)) (+ (* X_0 X_0) (* (* 2 X_1) (* 2 X_1))))", 2),
        ("(and (<= X_0 9) (<= (+ (/ (abs (- 1 X_0)) 2) (abs X_1)) 1))", 1),
    ],
)
def test_a_ball_bounds_its_inputs_and_is_written_back(formula, power):
    box = box_of(formula)
    assert (box.lower, box.upper, box.ball.power) == ((-1, -1), (3, 1), power)
    on_edge = [F(11, 5), F(4, 5)] if power == 2 else [2, F(1, 2)]
    assert box.ball.contains(on_edge)
    assert not box.ball.contains([on_edge[0] + F(1, 10**30), on_edge[1]])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("(>= (+ (* X_0 X_0) (* X_1 X_1)) 1)", "neither linear nor a ball"),
        ("(<= (* X_0 X_1) 1)", "neither"),
        ("(<= (+ (* X_0 X_0) X_1) 1)", "neither"),
        ("(<= (+ (* X_0 X_0) (abs X_1)) 1)", "neither"),
        ("(<= (+ (abs X_0) (abs X_1) X_1) 1)", "neither"),
        ("(<= (* Y_0 Y_0) 1)", "neither"),
        ("(or (<= (* X_0 X_0) 1) (<= X_0 5))", "multiplies two variables"),
        ("(< (* X_0 X_0) 0)", "No input is in this ball"),
        ("(and (>= X_0 0.6) (>= X_1 0.6) (<= (+ (abs X_0) (abs X_1)) 1))", "No input of the"),
        ("(and (<= (abs X_0) 1) (<= (+ (abs X_0) (abs X_1)) 1))", "several balls"),
    ],
)
def test_what_is_no_ball_is_refused(formula, message):
    with pytest.raises(InputError, match=message):
        box_of(formula)


@pytest.mark.parametrize("power", [1, 2])
def test_the_tangent_row_gives_the_least_value_on_a_box_within_a_ball(power):
    rng = np.random.default_rng(power)
    for _ in range(10):
        centre, radii, costs = rng.normal(size=4), rng.uniform(0.5, 2, 3), rng.normal(size=4)
        lower = centre + rng.uniform(-1, 0.15, 4)
        upper = np.maximum(lower, centre) + rng.uniform(0, 2, 4)
        weights = {i: F(radius) ** -power for i, radius in enumerate(radii)}
        ball = float_ball(Ball(dict(enumerate(map(F, centre))), weights, F(1), power), 4)
        signs = np.array([[*(1 - 2 * np.array(s)) / radii, 0] for s in np.ndindex(2, 2, 2)])
        ranges = list(zip(lower, upper, strict=True))
        inside = {"type": "ineq", "fun": lambda x, ball=ball: 1 - ball.norm(x)[0] ** 2}
        least = (
            linprog(costs, signs, 1 + signs @ centre, bounds=ranges)
            if power == 1
            else minimize(costs.dot, centre, bounds=ranges, constraints=inside, tol=1e-9)
        ).fun
        row, x = ball.tangent(costs, lower, upper)
        bound = np.minimum((costs + row) * lower, (costs + row) * upper).sum() - ball.support(row)
        assert least - 1e-4 <= bound <= least + 1e-7
        assert costs @ x == pytest.approx(least, abs=1e-4) and ball.norm(x) <= 1 + 1e-9
