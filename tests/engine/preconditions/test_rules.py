import re
from fractions import Fraction as F

import numpy as np
import pytest
from onnx import TensorProto, helper

import flowcert
from flowcert_engine.data.tables import Table
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.replay import Replay
from flowcert_engine.preconditions.reading import load_problem
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.rules import selection
from flowcert_engine.preconditions.rules.decimals import in_decimals
from flowcert_engine.preconditions.rules.relaxed_path import Envelope, RelaxedPath
from flowcert_engine.preconditions.rules.selection import cover_rows
from flowcert_engine.reports.formulas import inequality
from tests.engine.networks import conv_network, dense_network, network_of, node, write_onnx
from tests.engine.preconditions.cases import is_sound, points_inside, rough_parameters

HOMES = ["own", "rent", "other"]


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    for name, value in (("LONG_FIT", 40), ("SHORT_FIT", 20), ("STARTS", 2), ("SAMPLES", 400)):
        monkeypatch.setattr(selection, name, value)


def rules_for(network, post, count=60, **options):
    rows = np.random.default_rng(0).normal(size=(count, network.input_size))
    middle = np.quantile(evaluate(network, rows)[:, 0], 0.6) + 1e-3
    problem = load_problem(network, None, [post.format(middle)], domain=rows)
    return rows, cover_rows(problem, Table(rows), **options)


@pytest.mark.parametrize(
    ("network", "post"),
    [
        (network_of(*rough_parameters(0, (2, 4, 3, 1))), "Y_0 < {}"),
        (network_of(*rough_parameters(1, (3, 5, 2))), "Y_0 <= {} or Y_1 > Y_0 + X_1"),
        (dense_network(2, (2, 3, 2), "Abs"), "Y_0 >= {} and X_0 < X_1 + 1/3"),
    ],
)
def test_z3_finds_no_member_that_breaks_the_postcondition(network, post):
    rows, result = rules_for(network, post)
    first = result.precondition.locate(rows)
    assert is_sound(network, result.precondition)
    assert ((first >= 0) == result.problem.is_met(rows)).all()
    assert result.data.added == tuple((first == k).sum() for k in range(len(result.data.added)))
    assert list(result.data.added) == sorted(result.data.added, reverse=True)
    assert result.data.added[0] > result.data.meeting / 4


@pytest.mark.parametrize("seed", [0, 1, 3, 5, 6, 8, 9, 10, 12, 13])
def test_any_envelopes_bound_the_output(seed):
    network, rng = network_of(*rough_parameters(seed, (2, 4, 4, 1))), np.random.default_rng(seed)
    points = rng.normal(size=(4000, 2))
    y = evaluate(network, points)[:, 0]
    path = RelaxedPath(
        network, np.array([0]), np.zeros(1), {2: [[0, 2, 3], [1]], 4: [[3, 1], [0, 2]]}
    )
    envelopes = {
        layer: Envelope(
            rng.random((path.size, 4)),
            rng.random(4),
            rng.random(4),
            rng.random((2, 3)) + np.array([0, 0, far]),
        )
        for layer, far in ((2, 1), (4, 8))
    }
    rows, errors = path.proved_rows(envelopes, np.abs(points).max(axis=0))
    values = points @ rows[:, :-1].T + rows[:, -1] + errors
    kept = (values[:, 1:] <= 0).all(axis=1)
    assert kept.sum() > 500 and (y < values[:, 0])[kept].all()


def test_a_printed_row_implies_the_row_that_was_proved():
    rng = np.random.default_rng(0)
    lower = np.array([1e9, -1e-4, 0, 0.25])
    upper = lower + np.array([50, 3e-4, 1000, 0])
    rows = rng.normal(size=(200, 4)) * 10.0 ** rng.integers(-6, 6, (200, 4))
    bounds = (rows * rng.uniform(lower, upper, (200, 4))).sum(axis=1)
    short = in_decimals(Polytope(lower, upper, rows, bounds, bounds > 0, bounds.astype(object)))
    for k, row in enumerate(rows):
        *left, relation, bound = inequality(short, k, "abcd", whole=True).split(" ")
        terms = re.findall(r"(-?) ?([\d.]+(?:e[-+]\d+)?)? ?([a-d])", " ".join(left))
        sign = 1 if relation == "<=" else -1
        read = {name: sign * F(minus + (factor or "1")) for minus, factor, name in terms}
        unit = next(name for name in read if abs(read[name]) == 1)
        scale = 1 / abs(F(row["abcd".index(unit)]))
        gaps = [scale * F(c) - read.get(name, 0) for name, c in zip("abcd", row, strict=True)]
        worst = sum(max(g * F(a), g * F(b)) for g, a, b in zip(gaps, lower, upper, strict=True))
        assert sign * F(bound) + worst < scale * F(bounds[k])


def test_a_network_too_large_to_fit_gets_each_rows_own_path(monkeypatch):
    monkeypatch.setattr(selection, "MOST_FITTED_NEURONS", 0)
    _, result = rules_for(conv_network(1, "Maxpool"), "Y_0 < {}", count=5)
    assert result.data.added == (1, 1, 1)


def test_ctrl_c_and_the_time_limit_keep_what_was_found():
    def interrupt(share):
        raise KeyboardInterrupt

    network = network_of(*rough_parameters(0, (4, 12, 8, 1)))
    _, result = rules_for(network, "Y_0 < {}", progress=interrupt)
    assert result.stopped and len(result.precondition.regions) == 1
    assert rules_for(network, "Y_0 < {}", timeout=0)[1].stopped


@pytest.fixture
def loans(tmp_path):
    """A classifier with one Sigmoid output, and two tables in its own units."""
    (w, b), (v, c) = rough_parameters(4, (3, 8, 1))
    nodes = [
        node("Div", "x unit", "s"),
        node("Gemm", "s w b", "h", transB=1),
        node("Relu", "h", "r"),
    ]
    nodes += [node("Gemm", "r v c", "z", transB=1), node("Sigmoid", "z", "y")]
    weights = {"unit": [-1e4, 0.1, 4], "w": w, "b": b, "v": v, "c": c}
    model, rng = write_onnx(tmp_path / "m.onnx", nodes, [1, 3], weights), np.random.default_rng(0)
    for name in ("train", "test"):
        rows = rng.normal(size=(150, 3)) * [1e4, 0.1, 0]
        rows[:, 2] = rng.choice([0, 1, 3], 150)
        header = "income,debt ratio,cars"
        np.savetxt(tmp_path / f"{name}.csv", rows, "%.4g", ",", header=header, comments="")
    limit = np.median(Replay(model).run(rows)).round(2)
    return model, tmp_path / "train.csv", tmp_path / "test.csv", limit


def test_a_guard_from_a_table(loans, tmp_path):
    model, train, test, limit = loans
    saved, post = tmp_path / "guard.json", f"P(1) > {limit:.2f}"
    result = flowcert.cover(model, post=post, data=train, holdout=test, rules=2, export=saved)
    guard, rows = flowcert.load_precondition(saved), np.loadtxt(test, delimiter=",", skiprows=1)
    meeting, held = Replay(model).run(rows).ravel() > limit, result.to_json()["holdout"]
    assert len(guard.regions) <= 2 and guard.names == ("income", "debt ratio", "cars")
    assert (held["meeting"], held["admitted"]) == (meeting.sum(), (guard.locate(rows) >= 0).sum())
    assert held["share"] > 1 / 3
    start = rows[guard.locate(rows) == 0][0]
    assert Replay(model).run(points_inside(guard.regions[0], start, 400)).min() > limit - 1e-6
    between = [*rows[(guard.locate(rows) >= 0) & (rows[:, 2] == 1)][0, :2], 1.001]
    assert "it breaks cars in {0, 1, 3}" in str(flowcert.member(saved, between))
    assert "cars in {0, 1, 3}" in str(result) and "more)" not in str(result)


def test_rules_keep_within_a_typed_region(loans):
    model, train, _, limit = loans
    where = ["cars != 1", "income + 100000 * debt_ratio <= 2000"]
    guard = flowcert.cover(
        model, post=f"Y_0 > {limit}", data=train, where=where, rules=1
    ).precondition
    rows = np.loadtxt(train, delimiter=",", skiprows=1)
    members = rows[guard.locate(rows) >= 0]
    assert len(members) and guard.categories == {2: (0, 3)}
    assert (members[:, 0] + 1e5 * members[:, 1]).max() <= 2000


def test_a_box_of_members_holds_the_test_input_and_whole_categories(loans):
    model, train, _, _ = loans
    for x in np.loadtxt(train, delimiter=",", skiprows=1)[:8]:
        result = flowcert.precondition(model, x, domain=train)
        lower, upper = result.inner_box
        assert (lower <= x).all() and (x <= upper).all() and (lower < upper)[:2].all()
        assert {lower[2], upper[2]} <= {0, 1, 3}
        assert lower in result.precondition and upper in result.precondition


def test_strings_that_the_model_encodes_stay_strings(tmp_path):
    """The output is the age, and 10 more for a tenant."""
    nodes = [
        helper.make_node(
            "OneHotEncoder", ["home"], ["hot"], domain="ai.onnx.ml", cats_strings=HOMES
        ),
        node("Flatten", "hot", "flat"),
        node("Gemm", "flat w age", "y"),
    ]
    kinds = {"age": TensorProto.FLOAT, "home": TensorProto.STRING, "y": TensorProto.FLOAT}
    *inputs, output = (helper.make_tensor_value_info(*each, [1, 1]) for each in kinds.items())
    weights = helper.make_tensor("w", TensorProto.FLOAT, [3, 1], [0, 10, 0])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    graph = helper.make_graph(nodes, "g", inputs, [output], [weights])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    table, saved = {"age": np.arange(30.0), "home": HOMES * 10}, tmp_path / "guard.json"
    flowcert.cover(model, post="Y_0 < 20.5", data=table, export=saved)
    guard = flowcert.load_precondition(saved)
    meeting = [
        age + 10 * (home == "rent") < 20.5 for age, home in zip(*table.values(), strict=True)
    ]
    assert (guard.locate(table) >= 0).tolist() == meeting and [1, 0.5] not in guard
    path = flowcert.precondition(model, {"age": [4], "home": ["rent"]}, "Y_0 < 20.5", domain=table)
    assert "home = rent" in str(path) and path.inner_box[1][0] > 10


def test_a_postcondition_that_no_row_meets_gives_no_rule(loans):
    model, train, _, _ = loans
    result = flowcert.cover(model, post="Y_0 > 1", data=train)
    assert not result and result.report().status == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": 2}, "Add `data=FILE`"),
        ({"where": "incme < 3"}, "Did you mean .income"),
        ({"where": "income < 100 * cars"}, "works on a box"),
        ({"input": "1e9,0,1"}, "outside the region: income"),
        ({"input": "0,0,2"}, "cars = 2"),
    ],
)
def test_a_question_that_cannot_be_answered(loans, options, message):
    with pytest.raises(flowcert.InputError, match=message):
        flowcert.cover(loans[0], post="Y_0 > 0.5", domain=loans[1], **options)
