"""What a network tells of its inputs and heads, and where it may come from."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.heads import on_scores
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import ONNXRUNTIME, REFERENCE, Replay
from flowcert_engine.network.signature import Final
from flowcert_engine.network.source import as_model, model_digest, model_files
from flowcert_engine.numerics.elementary import sigmoid
from flowcert_language.errors import InputError
from tests.engine.network.agreement import agrees, model_of, outline
from tests.engine.networks import dense_onnx, node

ML = "ai.onnx.ml"
RNG = np.random.default_rng(0)
W, V = RNG.normal(size=(3, 3)), RNG.normal(size=(3, 1))
X = {"x": [1, 3]}


def test_each_column_of_a_table_has_its_name():
    nodes = [node("Concat", "dose rest", "y", axis=1)]
    network = agrees(model_of(nodes, {"dose": [1, 1], "rest": [1, 2]}))
    assert network.input_names == ("dose", "rest[0]", "rest[1]")
    assert load_network(model_of([node("Relu", "x", "y")], X)).input_names is None


@pytest.mark.parametrize("labels", [[7, 3, 5], ["oak", "ash", "elm"]])
def test_labels_come_from_the_table_that_an_argmax_indexes(labels):
    nodes = [
        node("MatMul", "x w", "z"),
        node("Softmax", "z", "p"),
        node("ArgMax", "p", "best", axis=1),
        node("ArrayFeatureExtractor", "classes best", "label", domain=ML),
    ]
    kind = TensorProto.INT64 if labels[0] == 7 else TensorProto.STRING
    (head,) = agrees(model_of(nodes, X, {"label": kind, "p": 1}, w=W, classes=labels)).heads
    assert (head.name, head.final, head.labels) == ("p", Final.SOFTMAX, tuple(labels))


def test_the_scores_of_an_argmax_are_its_outputs():
    nodes = [node("MatMul", "x w", "q"), node("ArgMax", "q", "action", axis=1)]
    nodes.append(node("MatMul", "x v", "value"))
    network = agrees(model_of(nodes, X, {"action": TensorProto.INT64, "value": 1}, w=W, v=V))
    assert [(head.name, head.outputs, head.final) for head in network.heads] == [
        ("value", range(1), Final.NONE),
        ("action", range(1, 4), Final.ARGMAX),
    ]


@pytest.mark.parametrize("outputs", ["s", "both", "p both v"])
def test_scores_before_a_sigmoid(outputs):
    nodes = [
        node("MatMul", "x c", "v"),
        node("Sigmoid", "v", "s"),
        node("Sub", "one s", "t"),
        node("Concat", "t s", "both", axis=1),
        node("MatMul", "x w", "z"),
        node("Softmax", "z", "p"),
    ]
    network = agrees(model_of(nodes, X, dict.fromkeys(outputs.split(), 1), w=W, c=V, one=1.0))
    scores, x = on_scores(network), RNG.normal(size=(5, 3))
    assert "Sigmoid" not in outline(scores)
    expected, found = evaluate(network, x), evaluate(scores, x)
    (head,) = (head for head in network.heads if head.final is Final.SIGMOID)
    found[:, head.outputs] = sigmoid(found[:, head.outputs])
    np.testing.assert_allclose(found, expected, 1e-12)
    weights, constant = head.margin(1, 0)
    margins = sum(float(c) * expected[:, j] for j, c in weights.items()) + float(constant)
    assert list(margins > 0) == list((x @ V).ravel() > 0)


def test_nodes_out_of_order_in_half_precision():
    nodes = [
        node("MatMul", "half w", "product"),
        node("Cast", "x", "half", to=TensorProto.FLOAT16),
        node("Cast", "product", "y", to=TensorProto.FLOAT),
    ]
    model = model_of(nodes, X, w=np.float16([[1], [2], [-0.5]]))
    assert evaluate(load_network(model), [[1, 2, 4]]) == Replay(model).run([1, 2, 4]) == 3


def test_the_reference_evaluator_runs_what_onnxruntime_cannot():
    convolve = [node("Conv", "x k", "y")]
    for options, runtime in (
        ({}, ONNXRUNTIME),
        ({"dtype": np.float64}, REFERENCE),
        ({"opset": onnx.defs.onnx_opset_version(), "ir_version": 1000}, REFERENCE),
    ):
        replay = Replay(model_of(convolve, {"x": [1, 1, 3]}, k=[[[1.0, 2.0]]], **options))
        assert (list(replay.run([1, 2, 3])), replay.runtime) == ([5, 8], runtime)


def test_the_reference_evaluator_orders_scores_by_label():
    nodes = [node("ZipMap", "x", "y", domain=ML, classlabels_strings=["c", "a", "b"])]
    assert list(Replay(model_of(nodes, X, ir_version=1000)).run([1, 2, 3])) == [2, 3, 1]


def test_a_model_in_memory_is_the_model_in_its_file(tmp_path):
    path = dense_onnx(tmp_path / "model.onnx", 0)
    for given in (onnx.load(path), path.read_bytes(), str(path)):
        agrees(as_model(given))
        assert model_digest(as_model(given)) == model_digest(path)
    with pytest.raises(InputError, match="not a dict"):
        as_model({})


def test_the_digest_follows_every_file_even_beside_an_absent_one(tmp_path):
    path, data = tmp_path / "model.onnx", tmp_path / "weights.bin"
    proto = onnx.load(dense_onnx(path, 0))
    onnx.save(proto, path, save_as_external_data=True, location=data.name, size_threshold=0)
    unused = numpy_helper.from_array(np.zeros(1), "unused")
    unused.external_data.add(key="location", value="absent.bin")
    proto.graph.initializer.append(unused)
    digests = set()
    for change in (lambda: None, lambda: helper.set_model_props(proto, {"changed": "yes"})):
        change()
        path.write_bytes(proto.SerializeToString())
        digests.add(model_digest(path))
    data.write_bytes(data.read_bytes()[::-1])
    assert len(digests | {model_digest(path)}) == 3
    assert model_files(path) == [path, tmp_path / "absent.bin", data]
    with pytest.raises(InputError, match="without its path"):
        load_network(as_model(proto))
