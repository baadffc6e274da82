"""Pools, in which each output reads a window of an image."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.graph import Elementwise
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value
from flowcert_engine.network.importer.sliding import Axis, sliding_axes
from flowcert_engine.network.limits import Unsupported, disputed
from flowcert_engine.network.reals import reals
from flowcert_engine.network.rewrite import window_sums
from flowcert_engine.network.views import View


def _windows(node: OnnxNode, x: View) -> tuple[Indices, list[Axis], tuple[int, ...]]:
    """What each output reads in the flat input (-1 is padding), the axes, the output's shape."""
    axes = sliding_axes(
        node, x.shape[2:], node.attribute("kernel_shape"), node.attribute("ceil_mode", 0)
    )
    shape = (*x.shape[:2], *(axis.outputs for axis in axes))
    node.builder.budget.reserve([*shape, *(axis.kernel for axis in axes)])
    windows = np.arange(math.prod(x.shape[:2]))[:, None]
    for axis in axes:
        outer, inner = windows[:, None, :, None], axis.reads()[None, :, None, :]
        inside = (outer >= 0) & (inner >= 0) & (inner < axis.size)
        windows = np.where(inside, outer * axis.size + inner, -1)
        windows = windows.reshape(-1, windows.shape[2] * axis.kernel)
    if (windows < 0).all(axis=1).any():
        raise Unsupported("One of its windows lies wholly in the padding. Use smaller pads.")
    return windows, axes, shape


def max_pool(node: OnnxNode) -> Value:
    node.ignore("storage_order")
    x = node.live(0)
    windows, _, shape = _windows(node, x)
    source = node.builder.layers[x.source]
    if isinstance(source, Elementwise) and source.operator == "Relu":
        # Next to a ReLU's output, a zero from an earlier Pad never decides the maximum.
        live = np.where(x.index.ravel()[windows] >= 0, windows, -1)
        if x.scale.equals(1) and x.shift.equals(0) and (live >= 0).any(axis=1).all():
            x, windows = replace(x, index=np.maximum(x.index, 0)), live
    windows = np.where(windows >= 0, windows, windows.max(axis=1, keepdims=True))
    return extremes(node, x, windows, "Maxpool").reshape(*shape)


def extremes(node: OnnxNode, x: View, windows: Indices, operator: str) -> View:
    if (-x).is_plain:  # Exporters write a min-pool as -max(-x).
        return -node.builder.pool("Minpool" if operator == "Maxpool" else "Maxpool", -x, windows)
    return node.builder.pool(operator, x, windows)


def average_pool(node: OnnxNode) -> Value:
    x = node.live(0)
    windows, axes, shape = _windows(node, x)
    counts = (windows >= 0).sum(axis=1).reshape(shape)
    if node.attribute("count_include_pad", 0):
        inside = [(axis.reads() < axis.size + axis.after).sum(axis=1) for axis in axes]
        if any(x.dilation > 1 and n[-1] < x.kernel for x, n in zip(axes, inside, strict=True)):
            raise disputed("a dilated window past the padding", "ceil_mode 0")
        counts = reduce(np.multiply.outer, inside)
    if (windows >= 0).all() and (x.index >= 0).all():
        return node.builder.pool("Avgpool", x, windows).reshape(*shape)
    return window_sums(node.builder, x, windows).reshape(*shape) / reals(counts)


def global_pool(operator: str, node: OnnxNode) -> Value:
    x = node.live(0)
    if len(x.shape) < 3:
        raise ValueError("its input is not an image")
    windows = np.arange(x.size).reshape(math.prod(x.shape[:2]), -1)
    return node.builder.pool(operator, x, windows).reshape(*x.shape[:2], *[1] * len(x.shape[2:]))


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "AveragePool": average_pool,
        "GlobalAveragePool": partial(global_pool, "Avgpool"),
        "GlobalMaxPool": partial(global_pool, "Maxpool"),
        "MaxPool": max_pool,
    }
)
