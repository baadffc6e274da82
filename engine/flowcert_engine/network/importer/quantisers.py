"""QuantizeLinear and DequantizeLinear, for whole-number types."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.network.functions.formula import X, call, maximum, minimum
from flowcert_engine.network.importer.model_file import element_type
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, finite, normal_axis
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import reals
from flowcert_engine.network.views import View


def _scale_and_zero(node: OnnxNode) -> tuple[NDArray[Any], NDArray[Any]]:
    """Shaped to broadcast against the input: by tensor, along an axis, or by blocks of that."""
    shape, scale = node.value(0).shape, finite(reals(node.array(1))).value
    zero = node.array(2) if node.has(2) else np.zeros(scale.shape, np.uint8)
    axis, block = node.attribute("axis", 1), node.attribute("block_size", 0)
    if zero.dtype.kind not in "iu":
        raise Unsupported("It quantises to a floating-point type. Export it with integers.")
    if scale.size == 1:
        return scale.reshape(()), zero.reshape(())
    axis = normal_axis(axis, len(shape))
    if block:
        places = np.arange(shape[axis]) // block
        return scale.take(places, axis), zero.take(places, axis)
    along = (-1, *[1] * (len(shape) - axis - 1))
    return scale.reshape(along), zero.reshape(along)


def quantize(node: OnnxNode) -> Value:
    """The limits are whole numbers, so clipping before rounding is the same as after it."""
    node.ignore("saturate", "precision")
    scale, zero = _scale_and_zero(node)
    code = node.attribute("output_dtype", 0)
    target = element_type(code) if code else zero.dtype
    if target.kind not in "iu":
        raise Unsupported("It quantises to a floating-point type. Export it with integers.")
    x, limits = node.real(0), np.iinfo(target)
    if not isinstance(x, View):
        ratio = x.value.astype(node.dtype) / scale.astype(node.dtype)  # As a runtime rounds it.
        return np.asarray(np.clip(np.rint(ratio) + zero, limits.min, limits.max), target)
    low, high = (
        reals(np.broadcast_to(end - zero.astype(float), x.shape).ravel())
        for end in (limits.min, limits.max)
    )
    node.dtype = target
    steps = node.builder.apply(call("round", minimum(maximum(X, low), high)), x / reals(scale))
    return steps + reals(zero)


def dequantize(node: OnnxNode) -> Value:
    scale, zero = _scale_and_zero(node)
    code = node.attribute("output_dtype", 0)
    node.dtype = element_type(code) if code else node.dtypes[1]
    return (node.real(0) - reals(zero)) * reals(scale)


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {"DequantizeLinear": dequantize, "QuantizeLinear": quantize}
)
