"""The operators of `ai.onnx.ml` that scikit-learn's pipelines are exported with."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from flowcert_engine.network.functions.formula import X, call, constant, select
from flowcert_engine.network.importer.moves import rearrange
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, real
from flowcert_engine.network.importer.norms import unit_rows
from flowcert_engine.network.importer.products import matrix_product
from flowcert_engine.network.importer.reductions import windows_along
from flowcert_engine.network.importer.softmax import softmax_along
from flowcert_engine.network.limits import Unsupported, disputed
from flowcert_engine.network.signature import Final
from flowcert_engine.network.views import View


def scaler(node: OnnxNode) -> Value:
    x, offset, scale = node.real(0), node.numbers("offset", 0), node.numbers("scale", 1)
    features = x.shape[:2][-1]
    if max(offset.value.size, scale.value.size) > 1 and not (
        x.shape[-1] == features == max(offset.value.size, scale.value.size)
    ):
        raise disputed("a Scaler whose last axis is not its features", "a table as input")
    return (x - offset) * scale


def imputer(node: OnnxNode) -> Value:
    """An input is a real number, and so never the NaN that marks a missing value."""
    node.ignore("replaced_value_int64")
    x, marker = node.live(0), node.attribute("replaced_value_float", 0.0)
    if not np.isfinite(marker):
        node.ignore("imputed_value_floats")
        return x
    fill = node.numbers("imputed_value_floats").broadcast(x.shape).reshape(-1)
    return node.builder.apply(select(call("==", X, marker), constant(fill), X), x)


def binarizer(node: OnnxNode) -> Value:
    return node.builder.apply(call("<", node.numbers("threshold", 0), X), node.live(0))


def array_feature_extractor(node: OnnxNode) -> Value:
    x, columns = node.value(0), node.array(1).ravel()
    if columns.min() < 0:
        raise ValueError("it has a negative index")
    node.builder.budget.reserve([*x.shape[:-1], len(columns)])
    return rearrange(x, lambda array: np.atleast_2d(array)[..., columns])


def _linear_model(node: OnnxNode, transforms: tuple[str, ...]) -> Value:
    x, transform = node.live(0), node.attribute("post_transform", "NONE")
    if transform not in transforms:
        raise Unsupported(f"Its transform {transform} is not supported. Export the raw scores.")
    x = x.reshape(1, -1) if len(x.shape) == 1 else x
    matrix = rearrange(node.numbers("coefficients"), lambda flat: flat.reshape(-1, x.shape[-1]).T)
    intercepts = node.numbers("intercepts", [0] * matrix.shape[1]).reshape(matrix.shape[1])
    scores = matrix_product(node, x, real(matrix)) + intercepts
    assert isinstance(scores, View)
    if transform == "SOFTMAX":
        return softmax_along(node, scores, [len(scores.shape) - 1], Final.SOFTMAX)
    return node.builder.elementwise("Sigmoid", scores) if transform == "LOGISTIC" else scores


def linear_regressor(node: OnnxNode) -> Value:
    targets, scores = node.attribute("targets", 1), _linear_model(node, ("NONE",))
    if scores.shape[-1] != targets:
        raise ValueError(f"it has coefficients for {scores.shape[-1]} targets, not {targets}")
    return scores


def linear_classifier(node: OnnxNode) -> list[Value | None]:
    node.ignore("classlabels_ints", "classlabels_strings", "multi_class")
    scores = _linear_model(node, ("NONE", "SOFTMAX", "LOGISTIC"))
    if scores.shape[-1] == 1:
        raise Unsupported("It has one score for two classes. Export it with a newer skl2onnx.")
    return [None, scores]


def zip_map(node: OnnxNode) -> Value:
    """Scores by label, which are numbered in the order of the labels."""
    labels = node.attribute("classlabels_int64s", None) or node.attribute("classlabels_strings")
    if len(set(labels)) < len(labels):
        raise ValueError("it has a label twice")
    order = sorted(range(len(labels)), key=labels.__getitem__)
    return rearrange(node.value(0), lambda scores: scores[..., order])


def normalizer(node: OnnxNode) -> Value:
    x, norm = node.live(0), node.attribute("norm", "MAX")
    if node.left_out:
        if (norm, node.left_out, x.size) != ("L1", Final.SOFTMAX, x.shape[-1]):
            raise Unsupported("After a Softmax it may only take the L1 norm. Leave it out.")
        return x
    if norm not in ("L1", "L2") or len(x.shape) > 2:
        raise Unsupported("Only the L1 and L2 norms of a row are supported. Use one of them.")
    return unit_rows(node, x, windows_along(x.shape, [len(x.shape) - 1]), int(norm[1]))


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "ai.onnx.ml.ArrayFeatureExtractor": array_feature_extractor,
        "ai.onnx.ml.Binarizer": binarizer,
        "ai.onnx.ml.Imputer": imputer,
        "ai.onnx.ml.LinearClassifier": linear_classifier,
        "ai.onnx.ml.LinearRegressor": linear_regressor,
        "ai.onnx.ml.Normalizer": normalizer,
        "ai.onnx.ml.Scaler": scaler,
        "ai.onnx.ml.ZipMap": zip_map,
    }
)
