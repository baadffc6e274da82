"""Softmax and its relatives."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from flowcert_engine.network.importer.node import Handler, Node, Value, normal_axis
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.signature import Final
from flowcert_engine.network.views import View


def softmax_along(node: Node, x: View, axes: Sequence[int], kind: Final) -> View:
    """A final one over a whole output is left out: most properties ask only for the order."""
    if not node.is_final or math.prod(x.shape[axis] for axis in axes) != x.size:
        raise Unsupported("It is supported only over all the outputs. Export the model without it.")
    node.left_out = kind
    return x


def softmax(node: Node) -> Value:
    x = node.live(0)
    axis = normal_axis(node.attribute("axis", -1 if node.opset >= 13 else 1), len(x.shape))
    axes = [axis] if node.opset >= 13 else range(axis, len(x.shape))
    return softmax_along(node, x, axes, Final(node.operator))


HANDLERS: Mapping[str, Handler] = MappingProxyType({"LogSoftmax": softmax, "Softmax": softmax})
