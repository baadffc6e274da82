"""Checks that an imported network is the function that onnxruntime computes."""

import numpy as np
from onnx import helper, numpy_helper

from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Affine
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import ONNXRUNTIME, Replay
from flowcert_engine.network.rewrite import rewrite
from flowcert_engine.network.signature import Final
from flowcert_engine.network.source import as_model


class NotRun(Exception):
    """onnxruntime cannot run the model, so there is nothing to agree with."""


def agrees(path, points=4, scale=2.0):
    """The network, once it and its rewriting with Affine and Relu have matched onnxruntime."""
    network, replay = load_network(path), Replay(path)
    x = np.random.default_rng(0).normal(0, scale, (points, network.input_size)).astype(replay.dtype)
    expected = replay.run(x)
    if replay.runtime != ONNXRUNTIME:
        raise NotRun(path)
    tolerance = (1e-11 if replay.dtype is np.float64 else 3e-5) * max(1, np.abs(expected).max())
    for each in (network, rewrite(network, {"Affine", "Relu", "Neuron_mult"})):
        y = with_softmax(network, evaluate(each, x))
        np.testing.assert_allclose(y, expected, 0, tolerance)
    return network


def with_softmax(network, scores):
    y = np.array(scores)
    for head in network.heads:
        if head.is_softmax:
            p = softmax(y[:, head.outputs])
            y[:, head.outputs] = p if head.final is Final.SOFTMAX else np.log(p)
    return y


def model_of(nodes, inputs, outputs=None, opset=17, dtype=np.float32, ir_version=8, **constants):
    """In memory. An input has a shape, or a shape and a type, and an output has a type."""
    floats = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def declared(name, shape):
        shape, kind = shape if isinstance(shape, tuple) else (shape, floats)
        return helper.make_tensor_value_info(name, kind, shape)

    def stored(name, value):
        array = np.asarray(value)
        return numpy_helper.from_array(array.astype(dtype) if array.dtype == float else array, name)

    graph = helper.make_graph(
        nodes,
        "test",
        [declared(*each) for each in inputs.items()],
        [declared(name, (None, kind)) for name, kind in (outputs or {"y": floats}).items()],
        [stored(*each) for each in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 2)]
    return as_model(helper.make_model(graph, opset_imports=opsets, ir_version=ir_version))


def softmax(y):
    powers = np.exp(y - y.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def outline(network):
    """Each layer after the input: its operator, or the kinds of its weights."""
    return " ".join(
        "+".join(sorted(type(term.weights).__name__ for term in layer.terms))
        if isinstance(layer, Affine)
        else layer.operator
        for layer in network.layers[1:]
    )
