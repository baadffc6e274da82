"""Models for the editor's tests. `python -m tests.server.problems FOLDER` writes them all."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, save


def write(folder, name, shape, nodes, weights, radius, slack):
    """A model, and a property that no sampled input breaks by `slack` times their spread."""
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", *shape])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 1])
    constants = [numpy_helper.from_array(array.astype("f"), key) for key, array in weights.items()]
    graph = helper.make_graph(nodes, name, [x], [y], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    save(model, folder / f"{name}.onnx")
    corners = np.random.default_rng(0).choice([-radius, radius], (2000, *shape)).astype("f")
    [outputs] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": corners})
    inputs = range(np.prod(shape))
    lines = [f"(declare-const X_{i} Real)" for i in inputs] + ["(declare-const Y_0 Real)"]
    lines += (f"(assert (>= X_{i} {-radius})) (assert (<= X_{i} {radius}))" for i in inputs)
    lines.append(f"(assert (>= Y_0 {outputs.max() + slack * np.ptp(outputs):.6f}))")
    (folder / f"{name}.vnnlib").write_text("\n".join(lines))


def pooled(folder):
    """A convolution, a ReLU, a max-pool and a dense layer."""
    random = np.random.default_rng(1)
    nodes = [
        helper.make_node("Conv", ["x", "k", "b"], ["c"]),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("MaxPool", ["r"], ["p"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["p"], ["f"]),
        helper.make_node("MatMul", ["f", "w"], ["y"]),
    ]
    weights = {"k": random.normal(size=(2, 1, 3, 3)), "b": np.array([0.5, 0.6])}
    write(folder, "pooled", (1, 6, 6), nodes, weights | {"w": random.normal(size=(8, 1))}, 0.1, 3)


def deep(folder):
    """No attack breaks its property, and no search proves it in minutes."""
    random, nodes, weights, name = np.random.default_rng(2), [], {}, "x"
    for layer in range(8):
        weights[f"w{layer}"] = random.normal(size=(40, 40)) / 4.5
        nodes.append(helper.make_node("MatMul", [name, f"w{layer}"], [f"z{layer}"]))
        nodes.append(helper.make_node("Relu", [f"z{layer}"], [name := f"r{layer}"]))
    nodes.append(helper.make_node("MatMul", [name, "w"], ["y"]))
    write(folder, "deep", (40,), nodes, weights | {"w": random.normal(size=(40, 1))}, 1, 5)


def cubed(folder):
    """A dense layer, x * x * x, and another dense layer."""
    random = np.random.default_rng(3)
    nodes = [
        helper.make_node("MatMul", ["x", "v"], ["z"]),
        helper.make_node("Mul", ["z", "z"], ["s"]),
        helper.make_node("Mul", ["s", "z"], ["c"]),
        helper.make_node("MatMul", ["c", "w"], ["y"]),
    ]
    weights = {"v": random.normal(size=(2, 4)), "w": random.normal(size=(4, 1))}
    write(folder, "cubed", (2,), nodes, weights, 0.5, 2)


if __name__ == "__main__":
    for each in (pooled, deep, cubed):
        each(Path(sys.argv[1]))
