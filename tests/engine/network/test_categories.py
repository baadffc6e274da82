"""Inputs of integers and strings agree with onnxruntime at every value that they can take."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

import flowcert
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import ONNXRUNTIME, Replay
from flowcert_language.errors import InputError
from tests.engine.network.agreement import model_of
from tests.engine.networks import node

ML = {"domain": "ai.onnx.ml"}
WHOLE, TEXT = ([1, 1], TensorProto.INT64), ([1, 1], TensorProto.STRING)


def agrees_at(model, *values):
    network, replay = load_network(model), Replay(model)
    points = np.array(list(itertools.product(*values)), float)
    np.testing.assert_allclose(evaluate(network, points), replay.run(points), 1e-6, 1e-6)
    assert replay.runtime == ONNXRUNTIME
    return network


def test_a_table_with_numbers_codes_and_words():
    nodes = [
        node("Imputer", "dose", "a", imputed_value_floats=[1.0], replaced_value_float=np.nan, **ML),
        node("Gather", "ward first", "code", axis=1),
        node("OneHotEncoder", "code", "b", cats_int64s=[7, 2, 3], **ML),
        node("OneHotEncoder", "diet", "c", cats_strings=["low", "high"], **ML),
        node(
            "LabelEncoder",
            "diet",
            "rank",
            keys_strings=["none", "high"],
            values_int64s=[5, 8],
            **ML,
        ),
        node("Cast", "rank", "d", to=TensorProto.FLOAT),
        *(node("Flatten", name, name.upper()) for name in "bc"),
        node("Concat", "a B C d", "y", axis=1),
    ]
    model = model_of(nodes, {"dose": [1, 1], "ward": WHOLE, "diet": TEXT}, first=[0])
    network = agrees_at(model, [0.25], range(9), range(3))
    assert network.integer_inputs == (1, 2)
    assert network.categories == {1: (7, 2, 3), 2: ("low", "high", "none")}
    with pytest.raises(ValueError, match="cannot hold"):
        Replay(model).run([0, 2.5, 0])


def test_an_embedding():
    table = np.random.default_rng(0).normal(size=(3, 2))
    model = model_of([node("Gather", "table word", "y")], {"word": WHOLE}, table=table)
    assert agrees_at(model, range(-3, 3)).categories == {0: (0, 1, 2)}


def test_an_image_of_bytes():
    nodes = [node("Transpose", "x", "t"), node("Cast", "t", "f", to=1), node("Div", "f most", "y")]
    model = model_of(nodes, {"x": ([1, 2], TensorProto.UINT8)}, most=255.0)
    assert agrees_at(model, [0, 255], [7]).integer_inputs == (0, 1)
    with pytest.raises(ValueError, match="cannot hold"):
        Replay(model).run([0, 256])


def test_a_range_ends_where_the_type_does(tmp_path):
    nodes = [node("Cast", "x", "f", to=1), node("MatMul", "f w", "y")]
    model = model_of(nodes, {"x": ([1, 2], TensorProto.UINT8)}, w=[[1.0], [-1.0]])
    (path := tmp_path / "bytes.onnx").write_bytes(model.content)
    options = {"where": "-2 <= X_0 <= 2 and 253 <= X_1 <= 257", "certifier": "deeppoly"}
    assert flowcert.certify(path, post="Y_0 >= -255", **options)
    assert flowcert.certify(path, post="Y_0 > -255", **options).counterexample.input == (0, 255)


def test_a_counterexample_keeps_an_integer_that_float32_would_round(tmp_path):
    nodes = [node("Cast", "n", "f", to=1), node("Add", "f x", "y")]
    model = model_of(nodes, {"n": ([1, 1], TensorProto.INT32), "x": [1, 1]})
    (path := tmp_path / "count.onnx").write_bytes(model.content)
    where = f"X_0 = {2**31 - 1} and X_1 = 0"
    found = flowcert.certify(path, where=where, post="Y_0 < 5", certifier="deeppoly")
    assert found.counterexample.input == (2**31 - 1, 0)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (node("Div", "t two", "u"), "input of integers"),
        (node("Cast", "t", "u", to=TensorProto.INT8), "int64 to int8"),
    ],
)
def test_integer_arithmetic_is_not_taken_for_real_arithmetic(step, message):
    nodes = [node("Transpose", "x", "t"), step, node("Cast", "u", "y", to=TensorProto.FLOAT)]
    with pytest.raises(InputError, match=message):
        load_network(model_of(nodes, {"x": WHOLE}, two=2))


def coded_matrix(*extra, outputs="b"):
    """As skl2onnx exports a OneHotEncoder on the second column of one float matrix."""
    nodes = [
        node("Gather", "x second", "column", axis=1),
        node("Cast", "column", "code", to=TensorProto.INT64),
        node("OneHotEncoder", "code", "a", cats_int64s=[0, 1, 2], **ML),
        node("Flatten", "a", "b"),
        *extra,
        node("Concat", outputs, "y", axis=1),
    ]
    return model_of(nodes, {"x": [1, 2]}, first=[0], second=[1])


def test_a_column_of_floats_that_is_cast_for_an_encoder():
    model = coded_matrix(node("Gather", "x first", "dose", axis=1), outputs="dose b")
    network = agrees_at(model, [0.25], range(3))
    assert (network.integer_inputs, network.categories) == ((1,), {1: (0, 1, 2)})
    with pytest.raises(InputError, match="X_1 is both rounded"):
        load_network(coded_matrix(outputs="x b"))


@pytest.mark.parametrize(
    ("region", "verdict"),
    [
        ("(>= X_1 1) (<= X_1 2)", "holds"),
        ("(>= X_1 0) (<= X_1 2)", "violated"),
        # Each of these has an input, such as 0.95, that the model takes for the category 0.
        ("(>= X_1 0.9) (<= X_1 1.1)", None),
        ("(> X_1 0) (<= X_1 2)", None),
        ("(>= X_1 0) (<= X_1 2) (>= (- X_1 X_0) 0.5)", None),
    ],
)
def test_no_fraction_that_is_cut_off_escapes_a_proof(tmp_path, region, verdict):
    names = ["X_0", "X_1", "Y_0", "Y_1", "Y_2"]
    declared = "".join(f"(declare-const {name} Real)" for name in names)
    path = tmp_path / "p.vnnlib"
    path.write_text(f"{declared}(assert (and (>= X_0 0) (<= X_0 1) {region} (>= Y_0 0.5)))")
    if verdict:
        assert flowcert.certify(coded_matrix(), path).verdict.value == verdict
    else:
        with pytest.raises(InputError, match="rounds X_1 to a category"):
            flowcert.certify(coded_matrix(), path)


@pytest.mark.parametrize(("sign", "verdict"), [("+", "holds"), ("-", "violated")])
def test_monotony_in_a_category_is_judged_at_its_values_alone(sign, verdict):
    """The outputs are 0, 1 and 2 at the three categories, with a dip between the first two."""
    nodes = [
        node("OneHotEncoder", "grade", "a", cats_int64s=[0, 1, 2], **ML),
        node("Flatten", "a", "b"),
        node("MatMul", "b first", "c"),
        node("Relu", "c", "d"),
        node("MatMul", "d last", "y"),
    ]
    first, last = [[0.0, -1, 0], [1, 1, 0], [0, 0, 1]], [[-1.0], [2], [2]]
    model = model_of(nodes, {"grade": WHOLE}, first=first, last=last)
    found = flowcert.certify(model, where="0 <= X_0 <= 2", monotone=f"X_0:{sign}")
    assert found.verdict.value == verdict


@pytest.mark.parametrize(
    ("ends", "tie", "is_cut", "outcome"),
    [
        ("0 2", "(== X[0] U[0])", True, "holds"),
        ("0 2", "true", True, "violated"),
        ("1 1", "(== X[0] U[0])", False, "holds"),
        # In each of these, X[0] = 0.95 gives 0 where the other run gives 0.95 or 1.
        ("0.9 1.1", "true", True, "rounds X.0. to a category"),
        ("0 1", "(<= -0.1 (- X[0] U[0]) 0.1)", True, "rounds X.0. to a category"),
        ("0 2", "(== X[0] U[0])", False, "set equal to U.0., which is read as a float"),
    ],
)
def test_no_fraction_that_is_cut_off_escapes_a_relation(tmp_path, ends, tie, is_cut, outcome):
    nodes = [
        node("Cast", "x", "code", to=TensorProto.INT64),
        node("OneHotEncoder", "code", "a", cats_int64s=[0, 1, 2], **ML),
        node("MatMul", "a w", "y"),
    ]
    cut = model_of(nodes, {"x": [1]}, w=[0.0, 1, 2])
    plain = model_of([node("Mul", "x w", "y")], {"x": [1]}, w=[1.0])
    other, path, (low, high) = tmp_path / "g.onnx", tmp_path / "p.vnnlib", ends.split()
    other.write_bytes((cut if is_cut else plain).content)
    path.write_text(
        "(vnnlib-version <2.0>)"
        "(declare-network f (declare-input X real [1]) (declare-output Y real [1]))"
        "(declare-network g (declare-input U real [1]) (declare-output V real [1]))"
        f"(assert (and (<= {low} X[0] {high}) (<= {low} U[0] {high}) {tie}))"
        "(assert (>= (- V[0] Y[0]) 0.9))"
    )
    if outcome in ("holds", "violated"):
        assert flowcert.certify(cut, path, network={"g": other}).verdict.value == outcome
    else:
        with pytest.raises(InputError, match=outcome):
            flowcert.certify(cut, path, network={"g": other})


@pytest.mark.parametrize("where", ["300 <= X_0 <= 400", "0.2 <= X_0 <= 0.8"])
@pytest.mark.parametrize("asked", [{"post": "Y_0 < 0"}, {"monotone": "X_0:+"}])
def test_nothing_holds_for_want_of_an_integer(where, asked):
    nodes = [node("Cast", "x", "y", to=TensorProto.FLOAT)]
    model = model_of(nodes, {"x": ([1, 1], TensorProto.UINT8)})
    with pytest.raises(InputError, match="X_0 is an integer input"):
        flowcert.certify(model, where=where, **asked)


def test_a_boolean_input_is_0_or_1(tmp_path):
    nodes = [node("Cast", "x", "y", to=TensorProto.FLOAT)]
    model, path = model_of(nodes, {"x": ([1, 1], TensorProto.BOOL)}), tmp_path / "p.vnnlib"
    declared = "(declare-const X_0 Real) (declare-const Y_0 Real)"
    path.write_text(f"{declared} (assert (<= 2 X_0 3)) (assert (<= Y_0 1))")
    with pytest.raises(InputError, match="X_0 is an integer input"):
        flowcert.certify(model, path)
    path.write_text(f"{declared} (assert (<= 0 X_0 3)) (assert (>= Y_0 2))")
    assert flowcert.certify(model, path).verdict.value == "holds"
