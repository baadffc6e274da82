"""Sums and extremes along axes."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.importer.arithmetic import multiply
from flowcert_engine.network.importer.moves import take
from flowcert_engine.network.importer.node import (
    Handler,
    OnnxNode,
    Value,
    normal_axis,
    positions,
    real,
    stored,
)
from flowcert_engine.network.importer.pools import extremes
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.views import View
from flowcert_engine.network.weights import apply_term, sparse_term

LONGEST_PRODUCT = 256


def sparse_product(
    node: OnnxNode, x: View | Reals, rows: Indices, columns: Indices, weights: Reals, size: int
) -> View | Reals:
    """A matrix of `size` rows, given by its entries in order of rows, times the flat tensor."""
    if isinstance(x, View):
        return node.builder.sparse(x, rows, columns, weights, size)
    return apply_term(sparse_term(0, (size, x.value.size), rows, columns, weights), x.reshape(-1))


def sums(node: OnnxNode, x: Value, windows: Indices) -> Value:
    """[...], of the distinct positions [..., length] in the flat tensor, without those of -1."""
    if isinstance(x, np.ndarray):
        return np.asarray(np.where(windows >= 0, x.ravel()[windows], 0).sum(axis=-1))
    flat = np.sort(windows.reshape(-1, windows.shape[-1]))
    rows, columns = np.nonzero(flat >= 0)[0], flat[flat >= 0]
    total = sparse_product(node, real(x), rows, columns, reals(np.ones(len(rows))), len(flat))
    return total.reshape(*windows.shape[:-1])


def windows_along(shape: tuple[int, ...], axes: Sequence[int]) -> Indices:
    """The positions in a flat tensor, with a row for each place on the other axes."""
    length = math.prod(shape[axis] for axis in axes)
    if not math.prod(shape):
        raise Unsupported("It reduces an empty tensor. Check its shapes.")
    return np.moveaxis(positions(shape), axes, range(-len(axes), 0)).reshape(-1, length)


def scattered(rows: View, windows: Indices, shape: tuple[int, ...]) -> View:
    """The tensor that has these rows at the places of `windows_along`."""
    return rows.broadcast(windows.shape).take(np.argsort(windows, axis=None).reshape(shape))


def reduced_windows(node: OnnxNode) -> Indices:
    """What each output of a Reduce node reads, [*its shape, length]."""
    shape, keep = node.value(0).shape, node.attribute("keepdims", 1)
    axes = sorted({normal_axis(axis, len(shape)) for axis in node.integers(1, "axes", ())})
    if not node.attribute("noop_with_empty_axes", 0):
        axes = axes or list(range(len(shape)))
    node.builder.budget.reserve(shape)
    kept = (1 if k in axes else size for k, size in enumerate(shape) if keep or k not in axes)
    return windows_along(shape, axes).reshape(*kept, -1)


def reduction(node: OnnxNode) -> Value:
    x, windows = node.value(0), reduced_windows(node)
    if windows.shape[-1] == 1:
        return take(x, windows[..., 0])
    if node.operator in ("ReduceMax", "ReduceMin"):
        largest = node.operator == "ReduceMax"
        if not isinstance(x, View):
            entries = node.array(0).ravel()[windows]
            return stored(np.asarray(entries.max(-1) if largest else entries.min(-1)))
        rows = windows.reshape(-1, windows.shape[-1])
        found = extremes(node, x, rows, "Maxpool" if largest else "Minpool")
        return found.reshape(*windows.shape[:-1])
    if node.operator == "ReduceSum":
        return sums(node, x, windows)
    if isinstance(x, np.ndarray):
        raise Unsupported("A mean of integers is not supported. Cast them to floats first.")
    return real(sums(node, x, windows)) / reals(windows.shape[-1])


def product(node: OnnxNode) -> Value:
    """By halves, which keeps the graph shallow."""
    x = node.value(0)
    if isinstance(x, np.ndarray) and x.shape == (0,):  # The shape of a scalar.
        node.ignore("axes", "noop_with_empty_axes")
        return np.ones([1] * node.attribute("keepdims", 1), x.dtype)
    windows = reduced_windows(node)

    def of(places: Indices) -> Value:
        if (length := places.shape[-1]) == 1:
            return take(x, places[..., 0])
        return multiply(node, of(places[..., : length // 2]), of(places[..., length // 2 :]))

    if not isinstance(x, np.ndarray) and windows.shape[-1] > LONGEST_PRODUCT:
        raise Unsupported(f"It has over {LONGEST_PRODUCT} factors. Export it as a sum of logs.")
    return np.asarray(x.ravel()[windows].prod(-1)) if isinstance(x, np.ndarray) else of(windows)


def cumulative_sum(node: OnnxNode) -> Value:
    x, (axis,) = node.value(0), node.integers(1)
    axis = normal_axis(axis, len(x.shape))
    node.builder.budget.reserve([*x.shape, x.shape[axis]])
    counted = np.tri(x.shape[axis], k=-node.attribute("exclusive", 0), dtype=bool)
    counted = counted.T if node.attribute("reverse", 0) else counted
    lines = np.moveaxis(positions(x.shape), axis, -1)[..., None, :]
    return sums(node, x, np.moveaxis(np.where(counted, lines, -1), -2, axis))


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "CumSum": cumulative_sum,
        "ReduceProd": product,
        **dict.fromkeys(["ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"], reduction),
    }
)
