"""Operators that work entry by entry: arithmetic and activations."""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce
from types import MappingProxyType

import numpy as np

from flowcert_engine.network.functions.formula import X
from flowcert_engine.network.graph import Affine
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, real, stored
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.maps import Sparse
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.rewrite import at_least, at_most, leaky
from flowcert_engine.network.views import View

Binary = Callable[[OnnxNode, Value, Value], Value]


def _common_shape(node: OnnxNode, a: Value, b: Value) -> tuple[int, ...]:
    shape = np.broadcast_shapes(a.shape, b.shape)
    node.builder.budget.reserve(shape)
    return shape


def add(node: OnnxNode, a: Value, b: Value) -> Value:
    shape = _common_shape(node, a, b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.asarray(a + b)
    a, b = real(a), real(b)
    if isinstance(b, Reals):
        return a + b
    if isinstance(a, Reals):
        return b + a
    views = a.broadcast(shape), b.broadcast(shape)
    # A sum joins an affine layer next to it, as a bias does, so that branches merge at once.
    if all(x.is_plain and not isinstance(node.builder.layers[x.source], Affine) for x in views):
        return node.builder.elementwise("Neuron_add", *views)
    return node.builder.add(views)


def subtract(node: OnnxNode, a: Value, b: Value) -> Value:
    return add(node, a, -b)


def multiply(node: OnnxNode, a: Value, b: Value) -> Value:
    shape = _common_shape(node, a, b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.asarray(a * b)
    a, b = real(a), real(b)
    if isinstance(b, Reals):
        return a * b
    if isinstance(a, Reals):
        return b * a
    return node.builder.elementwise("Neuron_mult", a.broadcast(shape), b.broadcast(shape))


def divide(node: OnnxNode) -> Value:
    a, b = node.value(0), node.value(1)
    _common_shape(node, a, b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        if not b.all():
            raise ZeroDivisionError
        return np.asarray((a - np.fmod(a, b)) // b)  # Integers divide toward zero.
    if node.dtype is None or node.dtype.kind != "f":
        raise Unsupported("It divides computed integers. Export it on floats.")
    if not isinstance(b, View):
        return node.real(0) / node.constant(1)
    inverse = node.builder.apply(1 / X, b)
    if not isinstance(a, View) or not (count := _summands(node, a, b)):
        return multiply(node, a, inverse)
    # a / b = 1 / n + (a - b / n) / b. What moves all n summands alike cancels before the product.
    share, shape = reals(1) / reals(count), np.broadcast_shapes(a.shape, b.shape)
    excess = node.builder.add([a.broadcast(shape), -(b * share).broadcast(shape)])
    return real(multiply(node, excess, inverse)) + share


def _summands(node: OnnxNode, part: View, total: View) -> int | None:
    """How many neurons of the part's layer each total adds up, if that is all that it does."""
    layer = node.builder.layers[total.source]
    if not isinstance(layer, Affine) or layer.sources != (part.source,):
        return None
    weights = layer.terms[0].weights
    is_sum = isinstance(weights, Sparse) and (weights.values == 1).all() and weights.fan_in > 1
    return weights.fan_in if is_sum and part.is_plain and total.scale.equals(1) else None


def extreme(largest: bool, node: OnnxNode, a: Value, b: Value) -> Value:
    shape = _common_shape(node, a, b)
    a, b = (b, a) if isinstance(b, View) else (a, b)
    if not isinstance(a, View):
        return _constant_extreme(largest, a, b)
    if isinstance(b, View):
        operator = "Neuron_max" if largest else "Neuron_min"
        return node.builder.elementwise(operator, b.broadcast(shape), a.broadcast(shape))
    bound = b if isinstance(b, Reals) else reals(b)
    if _never_binds(node, bound, largest):
        return a.broadcast(shape)
    real(bound)
    return (at_least if largest else at_most)(node.builder, a, bound)


def _constant_extreme(largest: bool, a: Value, b: Value) -> Value:
    arrays = []
    for each in (a, b):
        if isinstance(each, View) or (isinstance(each, Reals) and each.radius is not None):
            raise Unsupported(
                "It compares constants that the graph computes with rounding. "
                "Export the model with constant folding."
            )
        arrays.append(each.value if isinstance(each, Reals) else each)
    return stored(np.asarray((np.maximum if largest else np.minimum)(*arrays)))


def _never_binds(node: OnnxNode, bound: Reals, lower: bool) -> bool:
    """Exporters write a missing bound as infinity, or as the largest float32 or float64."""
    largest = float(np.finfo(np.promote_types(node.dtype or np.float64, np.float32)).max)
    return bool(np.all((-bound.value if lower else bound.value) >= largest))


def clip(node: OnnxNode) -> Value:
    x = node.value(0)
    lower, upper = (
        node.value(position) if node.has(position) else reals(node.attribute(name, missing))
        for position, name, missing in ((1, "min", -math.inf), (2, "max", math.inf))
    )
    if isinstance(x, View) and isinstance(lower, Reals) and isinstance(upper, Reals):
        for operator, low, high in (("Relu6", 0, 6), ("HardTanh", -1, 1)):
            if lower.equals(low) and upper.equals(high):
                return node.builder.elementwise(operator, x)
    clipped = extreme(False, node, extreme(True, node, x, lower), upper)
    if isinstance(x, np.ndarray) and isinstance(clipped, Reals):
        return clipped.value.astype(x.dtype)
    return clipped


def activation(node: OnnxNode) -> Value:
    x = node.value(0)
    if node.operator == "Relu" and not isinstance(x, View):
        return _constant_extreme(True, x, np.zeros((), np.int8))
    if node.operator == "Abs" and not isinstance(x, View):
        return _constant_extreme(True, x, -x)
    return node.builder.elementwise(node.operator, node.live(0))


def leaky_relu(node: OnnxNode) -> Value:
    x = node.live(0)
    slope = node.constant(1) if node.operator == "PRelu" else node.numbers("alpha", 0.01)
    if slope.radius is not None:
        return leaky(node.builder, x, slope.broadcast(x.shape))
    return node.builder.elementwise("LeakyRelu", x, slope=slope.value)


def hard_sigmoid(node: OnnxNode) -> Value:
    """ONNX's clip(alpha x + beta, 0, 1) is the language's HardSigmoid at 2 (alpha x + beta) - 1."""
    inner = node.live(0) * node.numbers("alpha", 0.2) + node.numbers("beta", 0.5)
    return node.builder.elementwise("HardSigmoid", inner * reals(2) - reals(1))


def batch_normalization(node: OnnxNode) -> Value:
    node.ignore("momentum")
    if node.attribute("training_mode", 0) or node.output_count > 1:
        raise Unsupported("It is in training mode. Export the model in evaluation mode.")
    x = node.real(0)
    per_channel = node.attribute("spatial", 1)
    shape = (*x.shape[1:2], *[1] * (len(x.shape) - 2)) if per_channel else x.shape[1:]
    scale, bias, mean, variance = (node.constant(each).reshape(*shape) for each in range(1, 5))
    factor = scale / (variance + node.numbers("epsilon", 1e-5)).sqrt()
    return x * factor + (bias - mean * factor)


def _folded(binary: Binary, node: OnnxNode) -> Value:
    return reduce(partial(binary, node), node.values())


def _pair(binary: Binary, node: OnnxNode) -> Value:
    return binary(node, node.value(0), node.value(1))


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "Add": partial(_pair, add),
        "BatchNormalization": batch_normalization,
        "Clip": clip,
        "Div": divide,
        "HardSigmoid": hard_sigmoid,
        "LeakyRelu": leaky_relu,
        "Max": partial(_folded, partial(extreme, True)),
        "Mean": lambda node: real(_folded(add, node)) / reals(len(node.inputs)),
        "Min": partial(_folded, partial(extreme, False)),
        "Mul": partial(_pair, multiply),
        "Neg": lambda node: -node.value(0),
        "PRelu": leaky_relu,
        "Sub": partial(_pair, subtract),
        "Sum": partial(_folded, add),
        **dict.fromkeys(["Abs", "HardSwish", "Relu", "Sigmoid", "Tanh"], activation),
    }
)
