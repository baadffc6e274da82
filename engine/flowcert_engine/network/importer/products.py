"""Matrix products, and scikit-learn's operators that are made of them."""

import math
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from flowcert_engine.network.importer.arithmetic import add, multiply
from flowcert_engine.network.importer.moves import rearrange
from flowcert_engine.network.importer.node import Handler, Node, Value, real
from flowcert_engine.network.importer.softmax import softmax_along
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals
from flowcert_engine.network.signature import Final
from flowcert_engine.network.views import View
from flowcert_engine.network.weights import apply_term, sparse_term


def matrix_product(node: Node, a: View | Reals, b: View | Reals) -> View | Reals:
    """As `np.matmul`."""
    left = a.shape if len(a.shape) > 1 else (1, *a.shape)
    right = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    if not a.shape or not b.shape or left[-1] != right[-2]:
        raise ValueError(f"the shapes {list(a.shape)} and {list(b.shape)} do not multiply")
    batch, inner = np.broadcast_shapes(left[:-2], right[:-2]), left[-1]
    shape = (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])
    if isinstance(a, View) and isinstance(b, Reals) and a.size == inner:
        matrix = rearrange(b, lambda x: x.reshape(right).swapaxes(-1, -2).reshape(-1, inner))
        assert isinstance(matrix, Reals)
        return node.builder.dense(a, matrix).reshape(*shape)
    if isinstance(a, Reals) and isinstance(b, View) and b.size == inner:
        return node.builder.dense(b, a.reshape(-1, inner)).reshape(*shape)
    node.builder.budget.reserve([*shape, inner])
    return _sums_of_products(node, a.reshape(*left), b.reshape(*right)).reshape(*shape)


def _sums_of_products(node: Node, a: View | Reals, b: View | Reals) -> View | Reals:
    from_a = np.arange(math.prod(a.shape)).reshape(a.shape)[..., :, None, :]
    from_b = np.arange(math.prod(b.shape)).reshape(b.shape).swapaxes(-1, -2)[..., None, :, :]
    from_a, from_b = (each.ravel() for each in np.broadcast_arrays(from_a, from_b))
    inner = a.shape[-1]
    size, rows = len(from_a) // inner, np.arange(len(from_a)) // inner
    if isinstance(a, View) and isinstance(b, View):
        return node.builder.inner_products(
            a, from_a.reshape(size, inner), b, from_b.reshape(size, inner)
        )
    if isinstance(b, View):
        a, b, from_a, from_b = b, a, from_b, from_a
    assert isinstance(b, Reals)
    if isinstance(a, View):
        return node.builder.sparse(a, rows, from_a, b.take(from_b), size)
    term = sparse_term(0, (size, a.value.size), rows, from_a, b.take(from_b))
    return apply_term(term, a.reshape(-1))


def _operand(node: Node, position: int, flag: str) -> View | Reals:
    x = node.real(position)
    if node.attribute(flag, 0) and len(x.shape) > 1:
        return real(rearrange(x, lambda array: array.swapaxes(-1, -2)))
    return x


def gemm(node: Node) -> Value:
    a, b = _operand(node, 0, "transA"), _operand(node, 1, "transB")
    product, beta = matrix_product(node, a, b) * node.numbers("alpha", 1), node.numbers("beta", 1)
    if not node.has(2) or beta.equals(0):
        return product
    return add(node, product, multiply(node, node.value(2), beta))


def scaler(node: Node) -> Value:
    return (node.real(0) - node.numbers("offset", 0)) * node.numbers("scale", 1)


def _linear_model(node: Node, transforms: tuple[str, ...]) -> Value:
    x, transform = node.live(0), node.attribute("post_transform", "NONE")
    if transform not in transforms:
        raise Unsupported(f"Its transform {transform} is not supported. Export the raw scores.")
    matrix = rearrange(node.numbers("coefficients"), lambda flat: flat.reshape(-1, x.shape[-1]).T)
    intercepts = node.numbers("intercepts", [0] * matrix.shape[1]).reshape(matrix.shape[1])
    scores = matrix_product(node, x, real(matrix)) + intercepts
    assert isinstance(scores, View)
    if transform == "SOFTMAX":
        return softmax_along(node, scores, [len(scores.shape) - 1], Final.SOFTMAX)
    return node.builder.elementwise("Sigmoid", scores) if transform == "LOGISTIC" else scores


def linear_regressor(node: Node) -> Value:
    targets, scores = node.attribute("targets", 1), _linear_model(node, ("NONE",))
    if scores.shape[-1] != targets:
        raise ValueError(f"it has coefficients for {scores.shape[-1]} targets, not {targets}")
    return scores


def linear_classifier(node: Node) -> list[Value | None]:
    node.ignore("classlabels_ints", "classlabels_strings", "multi_class")
    scores = _linear_model(node, ("NONE", "SOFTMAX", "LOGISTIC"))
    if scores.shape[-1] == 1:
        raise Unsupported("It has one score for two classes. Export it with a newer skl2onnx.")
    return [None, scores]


def zip_map(node: Node) -> Value:
    """Scores by label, which are numbered in the order of the labels."""
    labels = node.attribute("classlabels_int64s", None) or node.attribute("classlabels_strings")
    order = sorted(range(len(labels)), key=labels.__getitem__)
    return rearrange(node.value(0), lambda scores: scores[..., order])


def normalizer(node: Node) -> Value:
    x = node.live(0)
    if (
        node.attribute("norm", "MAX") != "L1"
        or node.left_out != Final.SOFTMAX
        or x.size != x.shape[-1]
    ):
        raise Unsupported("It is supported only over a whole Softmax. Export the raw scores.")
    return x


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "Gemm": gemm,
        "MatMul": lambda node: matrix_product(node, node.real(0), node.real(1)),
        "ai.onnx.ml.LinearClassifier": linear_classifier,
        "ai.onnx.ml.LinearRegressor": linear_regressor,
        "ai.onnx.ml.Normalizer": normalizer,
        "ai.onnx.ml.Scaler": scaler,
        "ai.onnx.ml.ZipMap": zip_map,
    }
)
