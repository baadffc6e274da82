"""Seeded random networks, as layer graphs and as ONNX files."""

from itertools import pairwise

import numpy as np

from flowcert_engine.network.graph import (
    Affine,
    Elementwise,
    InnerProduct,
    Input,
    Network,
    Pool,
    Term,
)
from flowcert_engine.network.maps import Convolution, Dense, Diagonal


def draw(rng, *shape):
    """Multiples of 1/16, which keep exact fractions short."""
    return rng.integers(-16, 17, shape) / 16


def network_of(*parameters, activation="Relu"):
    """A dense network from (weights[out, in], bias) pairs, with an activation between them."""
    size = np.shape(parameters[0][0])[1]
    layers = [Input("x", size)]
    for number, (weights, bias) in enumerate(parameters):
        if number:
            add_activation(layers, activation)
        add_affine(layers, Dense(np.array(weights, float)), np.array(bias, float))
    return Network(tuple(layers), (1, size))


def add_affine(layers, weights, bias, *more_terms):
    terms = (Term(len(layers) - 1, weights), *more_terms)
    layers.append(Affine(f"affine{len(layers)}", terms, bias))


def add_activation(layers, operator="Relu"):
    size = layers[-1].size
    slope = np.full(size, 0.125) if operator == "LeakyRelu" else None
    layers.append(Elementwise(f"act{len(layers)}", operator, (len(layers) - 1,), size, slope))


def add_dense(layers, rng, size):
    add_affine(layers, Dense(draw(rng, size, layers[-1].size)), draw(rng, size))


def dense_parameters(seed, sizes):
    rng = np.random.default_rng(seed)
    return [(draw(rng, after, before), draw(rng, after)) for before, after in pairwise(sizes)]


def dense_network(seed, sizes=(3, 5, 4, 2), activation="Relu"):
    return network_of(*dense_parameters(seed, sizes), activation=activation)


def conv_network(seed, pool=None):
    """1x4x4 -> padded convolution 2x4x4 -> strided convolution or `pool` 2x2x2 -> 2 outputs."""
    rng = np.random.default_rng(seed)
    layers = [Input("x", 16)]
    first = Convolution(draw(rng, 2, 1, 3, 3), (1, 4, 4), (2, 4, 4), padding=(1, 1))
    add_affine(layers, first, np.repeat(draw(rng, 2), 16))
    add_activation(layers)
    if pool:
        windows = np.arange(32).reshape(2, 2, 2, 2, 2).swapaxes(2, 3).reshape(8, 4)
        layers.append(Pool("pool", pool, 2, windows))
    else:
        second = Convolution(draw(rng, 2, 2, 3, 3), (2, 4, 4), (2, 2, 2), (2, 2), (1, 1))
        add_affine(layers, second, np.repeat(draw(rng, 2), 4))
        add_activation(layers)
    add_dense(layers, rng, 2)
    return Network(tuple(layers), (1, 1, 4, 4))


def residual_network(seed, join="Affine"):
    """A block on 2x3x3 whose branches meet in an `Affine` layer or in a two-input operator."""
    rng = np.random.default_rng(seed)
    layers = [Input("x", 9)]

    def add_convolution(channels, *more_terms):
        kernel = draw(rng, 2, channels, 3, 3)
        weights = Convolution(kernel, (channels, 3, 3), (2, 3, 3), padding=(1, 1))
        add_affine(layers, weights, np.repeat(draw(rng, 2), 9), *more_terms)

    add_convolution(1)
    add_activation(layers)
    add_convolution(2)
    add_activation(layers)
    if join == "Affine":
        add_convolution(2, Term(2, Diagonal(np.ones(18))))
    else:
        add_convolution(2)
        layers.append(Elementwise("join", join, (5, 2), 18))
    add_activation(layers)
    add_dense(layers, rng, 2)
    return Network(tuple(layers), (1, 1, 3, 3))


def product_network(seed):
    """3 inputs -> a 2x2 matrix times its ReLU -> the product times its transpose -> 2 outputs."""
    rng = np.random.default_rng(seed)
    layers, rows = [Input("x", 3)], np.arange(4).reshape(2, 2)
    add_dense(layers, rng, 4)
    add_activation(layers)
    layers.append(InnerProduct("first", (1, 2), (rows[[0, 0, 1, 1]], rows.T[[0, 1, 0, 1]])))
    layers.append(InnerProduct("second", (3, 3), (rows[[0, 0, 1, 1]], rows[[0, 1, 0, 1]])))
    add_dense(layers, rng, 2)
    return Network(tuple(layers), (1, 3))


def random_box(seed, size, radius=0.25):
    centre = draw(np.random.default_rng(seed), size)
    return centre - radius, centre + radius


def node(operator, inputs, output, **attributes):
    """An ONNX node. Several names are separated by spaces, and `_` leaves an input out."""
    from onnx import helper

    names = ["" if name == "_" else name for name in inputs.split()]
    return helper.make_node(operator, names, output.split(), output.split()[0], **attributes)


def write_onnx(path, nodes, input_shape, constants=None, opset=17, dtype=np.float32):
    """Save a graph from `x` to `y`. Whole-number constants stay int64, the rest get `dtype`."""
    import onnx
    from onnx import helper, numpy_helper

    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    arrays = {name: np.asarray(value) for name, value in (constants or {}).items()}
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", kind, input_shape)],
        [helper.make_tensor_value_info("y", kind, None)],
        [
            numpy_helper.from_array(array.astype(dtype) if array.dtype.kind == "f" else array, name)
            for name, array in arrays.items()
        ],
    )
    opsets = [helper.make_opsetid("", opset)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def write_dense(path, *parameters, activation="Relu", dtype=np.float32):
    """The ONNX file of `network_of(*parameters)`."""
    nodes, constants, value = [], {}, "x"
    for number, (weights, bias) in enumerate(parameters):
        if number:
            nodes.append(node(activation, value, value := f"act{number}"))
        constants |= {f"w{number}": np.array(weights, float), f"b{number}": np.array(bias, float)}
        output = "y" if number == len(parameters) - 1 else f"dense{number}"
        nodes.append(node("Gemm", f"{value} w{number} b{number}", value := output, transB=1))
    return write_onnx(path, nodes, [1, np.shape(parameters[0][0])[1]], constants, dtype=dtype)


def dense_onnx(path, seed, sizes=(3, 5, 4, 2), activation="Relu"):
    return write_dense(path, *dense_parameters(seed, sizes), activation=activation)


def conv_onnx(path, seed, pool=None):
    """Shaped as `conv_network`. `pool` is `MaxPool` or `AveragePool`."""
    rng = np.random.default_rng(seed)
    shapes = {"k": (2, 1, 3, 3), "b": (2,), "w": (8, 2), "c": (2,)}
    if pool:
        middle = [node(pool, "r1", "r2", kernel_shape=[2, 2], strides=[2, 2])]
    else:
        shapes["l"] = (2, 2, 3, 3)
        middle = [
            node("Conv", "r1 l", "c2", pads=[1] * 4, strides=[2, 2]),
            node("Relu", "c2", "r2"),
        ]
    nodes = [
        node("Conv", "x k b", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        *middle,
        node("Flatten", "r2", "flat"),
        node("Gemm", "flat w c", "y"),
    ]
    return write_onnx(path, nodes, [1, 1, 4, 4], {k: draw(rng, *v) for k, v in shapes.items()})


def residual_onnx(path, seed):
    """Shaped as `residual_network`."""
    rng = np.random.default_rng(seed)
    shapes = {"k": (2, 1, 3, 3), "l": (2, 2, 3, 3), "m": (2, 2, 3, 3), "b": (2,), "w": (18, 2)}
    nodes = [
        node("Conv", "x k b", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        node("Conv", "r1 l", "c2", pads=[1] * 4),
        node("Relu", "c2", "r2"),
        node("Conv", "r2 m b", "c3", pads=[1] * 4),
        node("Add", "c3 r1", "sum"),
        node("Relu", "sum", "r3"),
        node("Flatten", "r3", "flat"),
        node("MatMul", "flat w", "y"),
    ]
    return write_onnx(path, nodes, [1, 1, 3, 3], {k: draw(rng, *v) for k, v in shapes.items()})


def write_property(path, lower, upper, outputs, *asserts):
    """A VNN-LIB file with a box and further asserts such as `(>= Y_0 0.5)`."""
    lines = [f"(declare-const X_{i} Real)" for i in range(len(lower))]
    lines += [f"(declare-const Y_{j} Real)" for j in range(outputs)]
    for i, (low, high) in enumerate(zip(lower, upper, strict=True)):
        lines += [f"(assert (>= X_{i} {float(low)!r}))", f"(assert (<= X_{i} {float(high)!r}))"]
    path.write_text("\n".join([*lines, *(f"(assert {each})" for each in asserts), ""]))
    return path
