import itertools
import math
from fractions import Fraction as F

import numpy as np
import pytest
from scipy.optimize import linprog

from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.replay import Replay
from flowcert_engine.preconditions.paths import conditions
from flowcert_engine.preconditions.paths.derive import derive
from flowcert_engine.preconditions.reading import load_problem
from flowcert_engine.preconditions.regions.geometry import area, corners
from flowcert_engine.preconditions.regions.programs import Extent
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.reports.preconditions import precondition_report
from tests.engine.networks import conv_network, dense_network, network_of, residual_network
from tests.engine.preconditions.cases import (
    is_possible,
    is_sound,
    paper_problem,
    points_inside,
    rough_parameters,
)


@pytest.mark.parametrize("exact", [False, True])
def test_the_papers_triangle(exact):
    result = derive(paper_problem(), exact=exact)
    region = result.region
    assert region.coefficients.tolist() == [[2, -1], [0, -3], [-0.5, 2.5]]
    assert region.bounds.tolist() == [0, -5, 5]
    assert region.strict.tolist() == [False, True, True]
    assert list(region.origins) == [
        "act2[1] inactive",
        "postcondition Y_0 > 5",
        "postcondition Y_1 < 5",
    ]
    assert corners(region) == [(F(-5, 3), F(5, 3)), (F(5, 6), F(5, 3)), (F(10, 9), F(20, 9))]
    assert area(corners(region)) == F(25, 36)
    assert result.function.tolist() == [[0, 3, 0], [-0.5, 2.5, 0]]
    assert (result.member, result.radius, result.minimal, result.limit) == (True, 0, True, None)


def test_fractions_take_a_typed_decimal_at_its_word():
    problem = paper_problem("0,0.1", ["Y_0 <= 0.3"])
    assert derive(problem, exact=True).member
    rounded = derive(problem)
    assert rounded.met and not rounded.member  # The float nearest to 0.1 is above it.


@pytest.mark.parametrize("exact", [False, True])
def test_a_typed_fraction_on_an_open_edge_is_no_member(exact):
    result = derive(paper_problem("0,5/3"), exact=exact)  # Its nearest float is inside.
    assert not result.met and not result.member


def test_a_radius_that_floats_can_hold_is_not_rounded():
    assert derive(paper_problem("-1,2", ["Y_0 > Y_1"])).radius == 0.5  # To X_0 + X_1 = 0.


def test_membership_tells_closed_edges_from_open_ones():
    precondition = derive(paper_problem()).precondition
    assert [1, 2] in precondition
    assert [np.nextafter(1, 2), 2] not in precondition
    assert [0, 2] not in precondition
    assert [0, np.nextafter(2, 0)] in precondition
    for value in (math.nan, math.inf, -1e308):
        assert [value, 2] not in precondition


@pytest.mark.parametrize("in_floats", [False, True])
@pytest.mark.parametrize("epsilon", [None, 2.0])
@pytest.mark.parametrize("seed", range(4))
def test_z3_proves_that_members_meet_the_postcondition(seed, epsilon, in_floats, monkeypatch):
    if in_floats:
        monkeypatch.setattr(conditions, "CHEAP_PRODUCTS", 0)
    activation = ["Relu", "Relu", "Abs", "HardTanh"][seed]
    network = network_of(*rough_parameters(seed, (2, 3, 3, 3)), activation=activation)
    x = np.random.default_rng(seed).normal(size=2)
    y = evaluate(network, x[None])[0]
    post = ["winner", f"{y[0] - 0.1:.3f} < Y_0 <= {y[0] + 0.1:.3f} or 0.3 Y_1 > X_0"]
    result = derive(load_problem(network, x, post, epsilon=epsilon))
    assert result.member
    assert is_sound(network, result.precondition)


@pytest.mark.parametrize("network", [conv_network(0, "Maxpool"), residual_network(1)])
def test_z3_proves_it_for_pools_and_residuals(network):
    x = np.random.default_rng(0).normal(size=network.input_size)
    result = derive(load_problem(network, x, epsilon=0.01))
    assert result.member
    assert is_sound(network, result.precondition)


def test_an_unbounded_region_with_rounded_rows_gets_a_limit_that_fractions_lift():
    network = network_of(*rough_parameters(5, (2, 2, 2)))
    problem = load_problem(network, "30,30", ["Y_0 > -1000000000 or Y_0 > Y_1"])
    rounded, exact = derive(problem), derive(problem, exact=True)
    assert rounded.limit is not None and exact.limit is None
    far = f"(and precondition (or (> (abs X_0) {rounded.limit}) (> (abs X_1) {rounded.limit})))"
    assert not is_possible(network, rounded.precondition, far)
    assert is_possible(network, exact.precondition, far)
    assert is_sound(network, exact.precondition)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_row_that_is_left_is_needed(seed, exact):
    network = network_of(*rough_parameters(seed, (3, 10, 10, 3)))
    result = derive(load_problem(network, np.zeros(3), epsilon=2), exact=exact)
    rows, bounds = result.region.floats
    assert result.minimal and len(rows) < result.rows
    for k, row in enumerate(rows):
        others = np.arange(len(rows)) != k
        assert -linprog(-row, rows[others], bounds[others], bounds=(-2, 2)).fun > bounds[k]


@pytest.mark.parametrize("seed", range(3))
def test_radii_are_tight_and_the_inner_box_is_inside(seed):
    x = np.full(3, 0.1)
    result = derive(load_problem(network_of(*rough_parameters(seed, (3, 6, 6, 3))), x))
    rows, signs = result.region.floats[0], np.array(list(itertools.product((-1, 1), repeat=3)))
    for radius, steps in (
        (result.radius, signs),
        (result.radius_l2, rows / np.linalg.norm(rows, axis=1)[:, None]),
    ):
        assert result.region.contains(x + 0.999999 * radius * steps).all()
        assert not result.region.contains(x + 1.000001 * radius * steps).all()
    lower, upper = result.inner_box
    assert result.region.contains(np.where(signs > 0, upper, lower)).all()
    assert np.prod(upper - lower) > (2 * result.radius) ** 3


def test_the_inner_box_is_nearly_the_largest_that_holds_the_test_input():
    lower, upper = derive(paper_problem()).inner_box
    assert (lower[1], upper[0]) == (2, 1)  # The test input is on an edge, and so a corner.
    assert np.prod(upper - lower) > 0.049  # (1 - a) * a / 5 is at most 0.05.


def test_the_inner_box_of_the_triangle_is_nearly_the_largest_if_the_test_input_is_no_member():
    lower, upper = derive(paper_problem("1,2.3")).inner_box
    assert np.prod(upper - lower) > 0.3  # No rectangle fills more than half of a triangle: 0.347.


def test_the_inner_box_reaches_the_faces_that_no_row_holds_it_from():
    network = network_of(([[1, 1, 2**-10]], [0]))
    lower, upper = derive(load_problem(network, "0,0,0", ["Y_0 < 1"], epsilon=1)).inner_box
    assert (lower.tolist(), upper[2]) == ([-1, -1, -1], 1)
    assert 0.99 < upper @ [1, 1, 2**-10] < 1


def test_an_input_that_breaks_the_postcondition_gets_the_part_that_meets_it():
    result = derive(paper_problem(post=["Y_0 > 9"]))
    assert (result.met, result.member, result.extent) == (False, False, Extent.FULL)
    assert [1, 4] in result.precondition
    assert "breaks the postcondition" in " ".join(precondition_report(result).paragraphs)


@pytest.mark.parametrize("post", ["Y_0 < -1", "Y_0 <= 0", "Y_0 < 6 < Y_0", "1 < 0"])
def test_an_empty_region_is_reported_and_its_rows_have_no_member(post):
    result = derive(paper_problem(post=[post]))
    assert result.extent is Extent.EMPTY and not result.precondition.regions
    assert not result.region.contains(np.array([[0.0, 0.0], [1.0, 2.0]])).any()
    assert precondition_report(result).headline.startswith("empty")


def test_a_flat_region_keeps_its_members():
    result = derive(paper_problem(post=["Y_0 = 6"]))
    assert result.extent is Extent.FLAT and result.member and result.inner_box is None
    assert [-1, 2] in result.precondition
    assert precondition_report(result).headline.startswith("flat")


@pytest.mark.parametrize(
    ("x", "extent", "rows"), [("1,2", Extent.FULL, 1), ("1,-1", Extent.FLAT, 2)]
)
def test_duplicate_and_opposed_neurons(x, extent, rows):
    network = network_of(([[1, 1], [1, 1], [-1, -1]], [0, 0, 0]), ([[1, 1, 1]], [0]))
    result = derive(load_problem(network, x))
    assert (result.extent, len(result.region), result.member) == (extent, rows, True)


@pytest.mark.parametrize("in_floats", [False, True])
def test_ties_in_a_pool_leave_the_region_full(in_floats, monkeypatch):
    if in_floats:
        monkeypatch.setattr(conditions, "CHEAP_PRODUCTS", 0)
    result = derive(load_problem(conv_network(3, "Maxpool"), np.zeros(16), epsilon=0.1))
    assert result.extent is Extent.FULL


def test_a_disjunction_gives_every_part_of_the_path():
    problem = paper_problem(post=["Y_0 > 9 or Y_0 < 7"])
    result = derive(problem)
    assert result.precondition.locate([[1, 2], [1, 4], [1, 2.5]]).tolist() == [0, 1, -1]
    assert is_sound(problem.network, result.precondition)


def test_no_time_leaves_rows_in_and_says_so():
    problem = load_problem(dense_network(0, (3, 12, 12, 2)), "0.1,0.2,0.3", epsilon=1)
    hurried, full = derive(problem, timeout=0), derive(problem)
    assert not hurried.minimal and len(hurried.region) > len(full.region)
    points = np.random.default_rng(0).normal([0.1, 0.2, 0.3], 0.1, (2000, 3))
    assert (hurried.region.contains(points) == full.region.contains(points)).all()


@pytest.mark.parametrize(
    ("model", "stated"),
    [
        ("acasxu/ACASXU_run2a_2_1_batch_2000.onnx", "acasxu/prop_2.vnnlib"),
        ("mnistfc/mnist-net_256x6.onnx", "mnistfc/prop_2_0.03.vnnlib"),
        (
            "oval21/nets/cifar_base_kw.onnx",
            "oval21/vnnlib/cifar_base_kw-img4549-eps0.00392156862745098.vnnlib",
        ),
    ],
)
def test_members_meet_the_postcondition_in_onnxruntime(vnncomp, model, stated):
    x = np.mean(outer_bounds(load_property(vnncomp / stated).regions[0].box), axis=0)
    run = Replay(vnncomp / model).run
    y = run(x)
    width = 1e-5 * np.abs(y).max()
    post = ["winner", f"{y[0] - 30 * width:.9f} < Y_0 < {y[0] + 30 * width:.9f}"]
    result = derive(load_problem(vnncomp / model, x, post, vnncomp / stated), timeout=0.5)
    points = points_inside(result.region, x, 100)
    outputs = run(points)
    assert result.region.contains(points).mean() > 0.9
    assert (np.abs(outputs[:, 0] - y[0]) < 31 * width).all()
    assert (outputs[:, y.argmax()] >= outputs.max(axis=1) - width).all()
