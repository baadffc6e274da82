"""Empty and absent inputs and attributes, and other corners where readers of ONNX part ways.

Each is refused, or read as onnxruntime reads it: in its values, and in the shape that others see.
"""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto

from flowcert_engine.network.load import load_network
from flowcert_language.errors import InputError
from tests.engine.network.agreement import agrees, model_of
from tests.engine.networks import node

NO_INTS, NO_FLOATS = np.zeros(0, np.int64), np.zeros(0, np.float32)
IMAGE = [1, 1, 4, 5]
KERNEL = np.arange(4.0).reshape(1, 1, 2, 2)


def corner(operator, *constants, shape=(1, 2, 3), opset=19, **attributes):
    """A node on x and constants, of which None is absent. The output ends with its shape."""
    names = ["_" if each is None else f"c{k}" for k, each in enumerate(constants)]
    listed = {name: value for name, value in attributes.items() if value != []}
    tested = node(operator, " ".join(["x", *names]), "t", **listed)
    for name in attributes.keys() - listed.keys():
        kind = AttributeProto.FLOATS if "domain" in listed else AttributeProto.INTS
        tested.attribute.add(name=name, type=kind)
    nodes = [
        tested,
        node("Shape", "t", "shape"),
        node("Cast", "shape", "sizes", to=TensorProto.FLOAT),
        node("Reshape", "t flat", "values"),
        node("Concat", "values sizes", "y", axis=0),
    ]
    stored = {name: each for name, each in zip(names, constants, strict=True) if name != "_"}
    return model_of(nodes, {"x": list(shape)}, opset=opset, flat=[-1], **stored)


ML = {"domain": "ai.onnx.ml"}
POOL = {"shape": IMAGE, "kernel_shape": [2, 2]}
OVERHANG = {"ceil_mode": 1, "strides": [3, 2], **POOL}
READ = [
    corner("Squeeze"),
    corner("Squeeze", NO_INTS, shape=[2, 3]),
    corner("Unsqueeze", NO_INTS),
    corner("Unsqueeze", opset=11, axes=[]),
    corner("Reshape", NO_INTS, shape=[1, 1]),
    corner("Flatten", axis=3),
    corner("Flatten", axis=-3),
    corner("Slice", NO_INTS, NO_INTS),
    corner("Slice", [0, 1], [1, 2], None, [1, 1]),
    corner("Slice", [9], [-9], [2], [-2]),
    corner("Expand", NO_INTS),
    corner("Concat", np.zeros((1, 0, 3)), axis=1),
    corner("Pad", NO_INTS, None, NO_INTS),
    corner("Pad", [0, 0, 1, 0, 0, 1], [2.0]),
    *(
        corner("Pad", pads, None, [2], shape=[1, 2, 4], mode=mode)
        for mode in ("reflect", "edge", "wrap")
        for pads in ([3, 3], [-1, 2], [2, -1])
    ),
    corner("Pad", [5, -2], None, [2], shape=[1, 2, 4], mode="wrap"),
    corner("Clip"),
    corner("Clip", None, 0.5),
    corner("Clip", opset=10, max=0.5),
    corner("Dropout", 0.5, False),
    *(
        corner(operator, *axes, noop_with_empty_axes=noop, keepdims=0)
        for operator in ("ReduceSum", "ReduceMax")
        for axes in ([], [None], [NO_INTS], [[1, -2]])
        for noop in (0, 1)
    ),
    corner("ReduceMax", opset=13, axes=[], keepdims=0),
    corner("Gemm", np.ones((3, 2)), None, shape=[2, 3]),
    corner("Gemm", np.ones((3, 2)), np.ones((2, 1)), shape=[2, 3]),
    corner("Conv", KERNEL, None, shape=IMAGE, auto_pad="", pads=[1, 0, 0, 1]),
    *(
        corner("AveragePool", count_include_pad=count, opset=opset, **padding, **OVERHANG)
        for count in (0, 1)
        for opset in (17, 19)
        for padding in ({}, {"pads": [1, 0, 0, 0]}, {"auto_pad": "SAME_LOWER"})
    ),
    corner("BatchNormalization", *[[2.0]] * 4, shape=[3]),
    corner("PRelu", [0.5, 2.0], shape=[1, 2, 2], opset=7),
    corner("Scaler", shape=[2], offset=[3.0, 4.0], scale=[1.0, 2.0], **ML),
    corner("Scaler", shape=[1, 2, 2], offset=[3.0, 4.0], scale=[1.0, 2.0], **ML),
    corner("LinearRegressor", shape=[2], coefficients=[1.0, 2.0], **ML),
    corner("ArrayFeatureExtractor", [2, 0], shape=[3], **ML),
    model_of(
        [node("Pad", "x pads", "a"), node("MaxPool", "a", "y", kernel_shape=[2, 2])],
        {"x": IMAGE},
        pads=[0, 0, 1, 1] * 2,
    ),
]
REFUSED = [
    (corner("Squeeze", NO_INTS), "differently"),
    (corner("Squeeze", opset=11, axes=[]), "differently"),
    (corner("Reshape", [-2, 3]), "negative size"),
    (corner("Flatten", axis=7), "outside"),
    (corner("Split", axis=2, num_outputs=2), "num_outputs"),
    (corner("Slice", [1, 1], [3, 3], [2, -1]), "twice"),
    (corner("Slice", [0], [1], NO_INTS), "malformed"),
    (corner("Pad", [1, 2, 1, 2], None, [2, 2]), "twice"),
    (corner("Pad", [0, 0, 1, 0, 0, 1], NO_FLOATS), "malformed"),
    (corner("Pad", [-1, 2], None, [2], mode="reflect"), "differently"),
    (corner("Clip", NO_FLOATS, 0.5), "malformed"),
    (corner("ReduceSum", keepdims=2), "neither 0 nor 1"),
    (corner("MaxPool", ceil_mode=2, **POOL), "neither 0 nor 1"),
    (corner("MaxPool", auto_pad="VALID", pads=[1, 0, 0, 1], **POOL), "differently"),
    (corner("AveragePool", pads=[1, 1, 1, 1], **OVERHANG), "differently"),
    (corner("Scaler", shape=[2, 1], offset=[3.0, 4.0], scale=[1.0, 2.0], **ML), "differently"),
]


@pytest.mark.parametrize("number", range(len(READ)))
def test_read_as_in_onnxruntime(number):
    agrees(READ[number])


@pytest.mark.parametrize(("model", "message"), REFUSED)
def test_refused(model, message):
    with pytest.raises(InputError, match=message):
        load_network(model)


def test_an_empty_list_of_integers_keeps_a_shape_whole():
    empty = node("Constant", "", "none")
    empty.attribute.add(name="value_ints", type=AttributeProto.INTS)
    nodes = [
        empty,
        node("Shape", "x", "shape"),
        node("Concat", "shape none", "same", axis=0),
        node("Div", "same two", "half"),
        node("Cast", "half", "factor", to=TensorProto.FLOAT),
        node("Mul", "x factor", "y"),
    ]
    agrees(model_of(nodes, {"x": [3]}, two=2))
