"""Norms, and normalisations by a statistic of the tensor itself."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.functions.formula import Formula, X, call, maximum, select
from flowcert_engine.network.importer.arithmetic import add, multiply
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, normal_axes, normal_axis
from flowcert_engine.network.importer.reductions import reduced_windows, scattered, windows_along
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.rewrite import window_sums
from flowcert_engine.network.views import View

# A sum of squares or of absolute values is not negative, which a relaxation may not know.
SIZE = maximum(X, 0)
ROOT = call("sqrt", SIZE)


def _row_sums(node: OnnxNode, rows: View) -> View:
    """[rows, 1]"""
    windows = np.arange(rows.size).reshape(rows.shape)
    return window_sums(node.builder, rows, windows).reshape(-1, 1)


def _centred(node: OnnxNode, rows: View) -> tuple[View, View]:
    mean = _row_sums(node, rows) / reals(rows.shape[1])
    return node.builder.add([rows, -mean.broadcast(rows.shape)]), mean


def _scaled(node: OnnxNode, rows: View, factor: View, limit: float) -> View:
    """The product, which never exceeds `limit` in size.

    Where a denominator may be near zero, the bounds of a product cannot see that. The clamp changes
    no value, and a certifier passes through it wherever its bounds are already within the limit.
    """
    share = factor.broadcast(rows.shape) / reals(limit)
    product = node.builder.elementwise("Neuron_mult", rows, share)
    return node.builder.elementwise("HardTanh", product) * reals(limit)


def _standardised(node: OnnxNode, rows: View, inverse: Formula) -> tuple[View, View]:
    """Each row times `inverse` of its mean square, which is at most one over the root of that."""
    count = rows.shape[1]
    rows = node.builder.settle(rows)
    squares = _row_sums(node, node.builder.apply(X * X, rows)) / reals(count)
    factor = node.builder.apply(inverse, squares)
    return _scaled(node, rows, factor, math.ceil(16 * math.sqrt(count)) / 16), factor


def _epsilon(node: OnnxNode, default: float) -> Reals:
    epsilon = node.numbers("epsilon", default)
    if epsilon.value < 0:
        raise Unsupported("Its epsilon is negative. Export it with a positive one.")
    return epsilon


def _inverse_deviation(node: OnnxNode) -> Formula:
    node.ignore("stash_type")
    return 1 / call("sqrt", SIZE + _epsilon(node, 1e-5))


def _affine(node: OnnxNode, y: View, shape: Sequence[int] | None = None) -> Value:
    """With the node's scale and any bias, reshaped to line up with the channels."""
    result: Value = y
    for position, operation in ((1, multiply), (2, add))[: 1 + node.has(2)]:
        operand = node.real(position)
        result = operation(node, result, operand if shape is None else operand.reshape(*shape))
    if result.shape != y.shape:
        raise ValueError("its scale or its bias is larger than its input")
    return result


def layer_normalization(centres: bool, node: OnnxNode) -> list[Value]:
    x = node.live(0)
    axis = normal_axis(node.attribute("axis", -1), len(x.shape))
    rows, reduced = x.reshape(math.prod(x.shape[:axis]), -1), [1] * (len(x.shape) - axis)
    rows, *mean = _centred(node, rows) if centres else (rows,)
    y, factor = _standardised(node, rows, _inverse_deviation(node))
    statistics = (each.reshape(*x.shape[:axis], *reduced) for each in (*mean, factor))
    return [_affine(node, y.reshape(*x.shape)), *statistics][: node.output_count]


def group_normalization(node: OnnxNode) -> Value:
    """InstanceNormalization has a group for each channel."""
    x = node.live(0)
    batch, channels, *sizes = x.shape
    groups = channels if node.operator == "InstanceNormalization" else node.attribute("num_groups")
    if groups < 1 or channels % groups:
        raise ValueError(f"{channels} channels do not make {groups} groups")
    rows, _ = _centred(node, x.reshape(batch * groups, -1))
    y, _ = _standardised(node, rows, _inverse_deviation(node))
    # Before opset 21 the scale has an entry for each group.
    scaled = channels if node.opset >= 21 else groups
    result = _affine(node, y.reshape(batch, scaled, -1), (scaled, 1))
    assert isinstance(result, View)
    return result.reshape(batch, channels, *sizes)


def mean_variance_normalization(node: OnnxNode) -> Value:
    x = node.live(0)
    axes = normal_axes(node.attribute("axes", [0, 2, 3]), len(x.shape))
    if not axes and node.opset < 29:
        raise Unsupported("Its list of axes is empty. Export it with the axes named.")
    windows = windows_along(x.shape, axes or range(len(x.shape)))
    rows, _ = _centred(node, x.take(windows))
    y, _ = _standardised(node, rows, 1 / (ROOT + _epsilon(node, 1e-9)))
    return scattered(y, windows, x.shape)


def unit_rows(node: OnnxNode, x: View, windows: Indices, power: int) -> View:
    """Each row over its L1 or L2 norm. A row of zeros stays as it is."""
    rows = node.builder.settle(x.take(windows))
    if power == 1:
        total, norm = _row_sums(node, node.builder.elementwise("Abs", rows)), SIZE
    else:
        total, norm = _row_sums(node, node.builder.apply(X * X, rows)), ROOT
    factor = node.builder.apply(select(call("<", 0, X), 1 / norm, 0), total)
    return scattered(_scaled(node, rows, factor, 1), windows, x.shape)


def lp_normalization(node: OnnxNode) -> Value:
    x, power = node.live(0), node.attribute("p", 2)
    if power not in (1, 2):
        raise ValueError("its p is neither 1 nor 2")
    axis = normal_axis(node.attribute("axis", -1), len(x.shape))
    return unit_rows(node, x, windows_along(x.shape, [axis]), power)


def local_response_normalization(node: OnnxNode) -> Value:
    x, size = node.live(0), node.attribute("size")
    node.builder.budget.reserve([*x.shape, size])
    channels = np.arange(x.shape[1])[:, None] + np.arange(size) - (size - 1) // 2
    places = np.moveaxis(np.arange(x.size).reshape(x.shape), 1, -1)
    windows = np.where(
        (channels >= 0) & (channels < x.shape[1]), places[..., channels % x.shape[1]], -1
    )
    squares = node.builder.apply(X * X, x := node.builder.settle(x))
    total = window_sums(node.builder, squares, np.moveaxis(windows, -2, 1).reshape(-1, size))
    base = SIZE * (node.numbers("alpha", 1e-4) / reals(size)) + node.numbers("bias", 1)
    factor = node.builder.apply(call("power", base, -node.numbers("beta", 0.75)), total)
    return node.builder.elementwise("Neuron_mult", x, factor.reshape(*x.shape))


def norm(inner: Formula | None, outer: Formula | None, node: OnnxNode) -> Value:
    """`outer` of the sums of `inner`."""
    x, windows = node.live(0), reduced_windows(node)
    if node.dtype is None:
        raise Unsupported("It takes a norm of integers. Cast them to floats first.")
    terms = x if inner is None else node.builder.apply(inner, x)
    total = window_sums(node.builder, terms, windows.reshape(-1, windows.shape[-1]))
    return (total if outer is None else node.builder.apply(outer, total)).reshape(
        *windows.shape[:-1]
    )


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "GroupNormalization": group_normalization,
        "InstanceNormalization": group_normalization,
        "LRN": local_response_normalization,
        "LayerNormalization": partial(layer_normalization, True),
        "LpNormalization": lp_normalization,
        "MeanVarianceNormalization": mean_variance_normalization,
        "RMSNormalization": partial(layer_normalization, False),
        "ReduceL1": partial(norm, call("abs", X), None),
        "ReduceL2": partial(norm, X * X, ROOT),
        "ReduceLogSum": partial(norm, None, call("log", X)),
        "ReduceLogSumExp": partial(norm, call("exp", X), call("log", X)),
        "ReduceSumSquare": partial(norm, X * X, None),
    }
)
