"""Softmax, and the masks before it."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Mask
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, normal_axis
from flowcert_engine.network.importer.reductions import scattered, windows_along
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.signature import Final
from flowcert_engine.network.softmax import softmax
from flowcert_engine.network.views import View


def softmax_along(node: OnnxNode, x: View, axes: Sequence[int], kind: Final) -> View:
    """A final one over a whole output is left out: most properties ask only for the order."""
    masked = node.context.masks.get(node.input_names[0], np.asarray(False))
    if (
        node.is_final
        and math.prod(x.shape[axis] for axis in axes) == x.size > 1
        and not masked.any()
    ):
        node.left_out = kind
        return x
    windows = windows_along(x.shape, axes)
    live = ~np.broadcast_to(masked, x.shape).ravel()[windows]
    if not live.any(axis=1).all():
        raise Unsupported("A whole row of its input is masked, which gives NaN. Check the mask.")
    rows = softmax(node.builder, x.take(windows), live, kind is Final.LOG_SOFTMAX)
    return scattered(rows, windows, x.shape)


def softmax_node(node: OnnxNode) -> Value:
    x = node.live(0)
    axis = normal_axis(node.attribute("axis", -1 if node.opset >= 13 else 1), len(x.shape))
    axes = [axis] if node.opset >= 13 else range(axis, len(x.shape))
    return softmax_along(node, x, axes, Final(node.operator))


def without_infinity(constant: Reals) -> tuple[Reals, Mask]:
    """With zero for minus infinity, and where that was."""
    masked = np.isneginf(constant.value)
    return reals(np.where(masked, 0, constant.value)) if masked.any() else constant, masked


def lift_mask(node: OnnxNode) -> None:
    """Where only a Softmax reads an Add or a Where, minus infinity in it becomes a mask."""
    name = node.output_names[0]
    if node.operator not in ("Add", "Where") or node.readers != {"Softmax"}:
        return
    is_output = any(each.name == name for each in node.file.model.graph.output)
    if is_output or (node.operator == "Where" and isinstance(node.value(0), View)):
        return
    pairs = [
        without_infinity(each) if isinstance(each, Reals) else (each, np.asarray(False))
        for each in node.values()
    ]
    node.inputs = [value for value, _ in pairs]
    first, second = (masked for _, masked in pairs[-2:])
    masked = first | second if node.operator == "Add" else np.where(node.array(0), first, second)
    node.context.masks[name] = np.asarray(masked)


def is_nan(node: OnnxNode) -> Value:
    """Exporters guard a Softmax against rows that are wholly masked, which are refused here."""
    x, producer = node.value(0), node.context.topology.producer(node.input_names[0])
    if not isinstance(x, View):
        return np.asarray(np.isnan(node.array(0)))
    if x.source and (producer is None or producer.op_type != "Softmax"):
        raise Unsupported("It is supported on an input or a Softmax. Export the model without it.")
    return np.zeros(x.shape, bool)


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {"IsNaN": is_nan, "LogSoftmax": softmax_node, "Softmax": softmax_node}
)
