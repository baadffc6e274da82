import math
import time
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import z3

from flowcert_engine.numerics.lp import LinearProgram

INF = math.inf


def exact_minimum(matrix, bounds, box, objective):
    xs = [z3.Real(f"x{i}") for i in range(len(objective))]

    def dot(row):
        return z3.Sum([z3.RealVal(Fraction(a)) * x for a, x in zip(row, xs, strict=True)])

    solver = z3.Optimize()
    solver.add([dot(row) <= Fraction(b) for row, b in zip(matrix, bounds, strict=True)])
    solver.add([z3.And(-box <= x, x <= box) for x in xs if box < INF])
    least = solver.minimize(dot(objective))
    if solver.check() == z3.unsat:
        return INF
    return -INF if "oo" in str(least.value()) else Fraction(least.value().as_string())


@pytest.mark.parametrize("box", [3, INF])
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
def test_bounds_are_true_and_tight(box, kind):
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(12):
        scales = 10.0 ** rng.integers(-12, 6, size=7)
        matrix, bounds = rng.normal(size=(7, 3)) * scales[:, None], rng.normal(0.4, size=7) * scales
        program = LinearProgram(
            kind(matrix), np.full(7, -INF), bounds, np.full(3, -box), np.full(3, box)
        )
        for objective in rng.normal(size=(2, 3)):
            truth, bound = (
                exact_minimum(matrix, bounds, box, objective),
                program.minimize(objective).bound,
            )
            assert bound <= truth
            assert bound == pytest.approx(float(truth), abs=1e-8)
            outcomes.add(truth == INF)
    assert outcomes == {True, False}


def test_rows_and_ranges_can_change_between_solves():
    program = LinearProgram(np.zeros((0, 2)), np.empty(0), np.empty(0), np.zeros(2), np.ones(2))
    assert program.minimize(-np.ones(2)).value == -2
    program.add_rows(np.ones((1, 2)), np.array([-INF]), np.array([0.5]))
    assert program.minimize(-np.ones(2)).bound == pytest.approx(-0.5)
    program.set_row_range(0, 3, INF)
    assert program.minimize(np.ones(2)).infeasible
    program.set_column_ranges(np.zeros(2), np.full(2, 2.0))
    assert program.minimize(np.ones(2)).bound == pytest.approx(3)
    assert program.minimize(np.ones(2), deadline=time.monotonic()).bound == -INF


def test_a_row_without_entries_can_be_infeasible():
    program = LinearProgram(np.zeros((1, 1)), np.ones(1), np.ones(1), np.zeros(1), np.ones(1))
    assert program.minimize(np.ones(1)).infeasible


def test_an_entry_that_the_solver_drops_does_not_make_a_false_claim():
    # x + 1e-12 y >= 2 with x <= 1 is feasible, at y = 1e12.
    program = LinearProgram(
        np.array([[1, 1e-12]]), np.array([2.0]), np.array([INF]), np.zeros(2), np.array([1, 1e13])
    )
    assert program.minimize(np.array([1.0, 0])).bound <= 0
