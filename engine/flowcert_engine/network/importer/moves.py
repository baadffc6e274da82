"""Operators that only move a tensor's entries about."""

import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.network.importer.node import (
    Handler,
    OnnxNode,
    Value,
    normal_axes,
    normal_axis,
    positions,
    real,
)
from flowcert_engine.network.limits import Unsupported, disputed
from flowcert_engine.network.reals import Reals, concatenate, reals
from flowcert_engine.network.views import View

Move = Callable[[NDArray[Any]], NDArray[Any]]


def rearrange(value: Value, move: Move) -> Value:
    if isinstance(value, View):
        return value.rearranged(move)
    if not isinstance(value, Reals):
        return np.asarray(move(value))
    if value.radius is None:
        return reals(move(value.value))
    return value.take(np.asarray(move(positions(value.shape))))


def combine(node: OnnxNode, parts: Sequence[Value], arrange: Callable[..., NDArray[Any]]) -> Value:
    """The result of a function that makes one array from the entries of several."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.asarray(arrange(*parts))
    exact = [part.value for part in parts if isinstance(part, Reals) and part.radius is None]
    if len(exact) == len(parts):  # These may be infinite, as in a mask.
        return reals(arrange(*exact))
    starts = np.cumsum([0, *(math.prod(part.shape) for part in parts)])
    order = arrange(
        *(positions(part.shape, start) for part, start in zip(parts, starts, strict=False))
    )
    numbers = [real(part) for part in parts]
    constants = [part for part in numbers if isinstance(part, Reals)]
    joined = concatenate(constants) if len(constants) == len(parts) else node.builder.join(numbers)
    return rearrange(joined, lambda flat: flat[order])


def reshape(node: OnnxNode) -> Value:
    x, shape = node.value(0), node.integers(1)
    if min(shape, default=0) < -1:
        raise ValueError(f"the shape {shape} has a negative size")
    if not node.attribute("allowzero", 0):
        shape = [size or x.shape[axis] for axis, size in enumerate(shape)]
    return rearrange(x, lambda array: array.reshape(shape))


def flatten(node: OnnxNode) -> Value:
    x, axis = node.value(0), node.attribute("axis", 1)
    if abs(axis) > len(x.shape):
        raise ValueError(f"axis {axis} is outside a tensor of rank {len(x.shape)}")
    shape = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
    return rearrange(x, lambda array: array.reshape(shape))


def transpose(node: OnnxNode) -> Value:
    order = node.attribute("perm", None)
    return rearrange(node.value(0), lambda array: array.transpose(order))


def squeeze(node: OnnxNode) -> Value:
    x, axes = node.value(0), node.integers(1, "axes", None)
    if axes == [] and 1 in x.shape:
        raise disputed("a Squeeze with an empty list of axes", "the axes named")
    return rearrange(x, lambda array: array.squeeze(None if axes is None else tuple(axes)))


def unsqueeze(node: OnnxNode) -> Value:
    axes = node.integers(1, "axes")
    return rearrange(node.value(0), lambda array: np.expand_dims(array, axes))


def concat(node: OnnxNode) -> Value:
    parts, axis = node.values(), node.attribute("axis")
    node.builder.budget.reserve([sum(math.prod(part.shape) for part in parts)])
    return combine(node, parts, lambda *arrays: np.concatenate(arrays, axis))


def take(value: Value, places: NDArray[Any]) -> Value:
    """The entries at these positions of the flattened tensor."""
    return rearrange(value, lambda array: array.ravel()[places])


def _along(node: OnnxNode, x: Value, axis: int, part: slice) -> Value:
    if isinstance(x, View) or (isinstance(x, Reals) and x.radius is not None):
        node.builder.budget.spend(math.prod(x.shape) // 8)  # A node may take many slices.
    return rearrange(x, lambda array: array[(slice(None),) * axis + (part,)])


def split(node: OnnxNode) -> list[Value]:
    x = node.value(0)
    axis = normal_axis(node.attribute("axis", 0), len(x.shape))
    length, count = x.shape[axis], node.output_count
    if node.attribute("num_outputs", count) != count:
        raise ValueError(f"it has {count} outputs, and num_outputs says otherwise")
    each = -(-length // count)
    sizes = node.integers(1, "split", None) or [each] * (count - 1) + [length - each * (count - 1)]
    if sum(sizes) != length or len(sizes) != count or min(sizes) < 0:
        raise ValueError(f"{length} entries do not split into {sizes}")
    ends = np.cumsum(sizes)
    return [
        _along(node, x, axis, slice(end - size, end)) for size, end in zip(sizes, ends, strict=True)
    ]


def slice_(node: OnnxNode) -> Value:
    x, starts, ends = node.value(0), node.integers(1, "starts"), node.integers(2, "ends")
    axes = normal_axes(node.integers(3, "axes", range(len(starts))), len(x.shape))
    steps = node.integers(4, default=[1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and end in (2**31 - 1, 2**63 - 1):
            raise disputed("a backward slice that ends at the largest integer", "a negative end")
        # Going backward from before the first entry, ONNX starts at it, and Python takes nothing.
        x = _along(node, x, axis, slice(max(start, -x.shape[axis]), end, step))
    return x


def gather(node: OnnxNode) -> Value:
    x, index = node.value(0), node.array(1)
    axis = normal_axis(node.attribute("axis", 0), len(x.shape))
    node.builder.budget.reserve([*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]])
    return rearrange(x, lambda array: np.take(array, index, axis))


def expand(node: OnnxNode) -> Value:
    x = node.value(0)
    shape = np.broadcast_shapes(x.shape, tuple(node.integers(1)))
    node.builder.budget.reserve(shape)
    return rearrange(x, lambda array: np.broadcast_to(array, shape))


def tile(node: OnnxNode) -> Value:
    x, repeats = node.value(0), node.integers(1)
    node.builder.budget.reserve(size * times for size, times in zip(x.shape, repeats, strict=True))
    return rearrange(x, lambda array: np.tile(array, repeats))


def pad(node: OnnxNode) -> Value:
    x, pads, mode = node.value(0), node.integers(1, "pads"), node.attribute("mode", "constant")
    axes = normal_axes(node.integers(3, default=range(len(x.shape))), len(x.shape))
    widths = [(0, 0)] * len(x.shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        start, end = max(-before, 0), x.shape[axis] + min(after, 0)
        if start > end:
            raise Unsupported("Its negative pads remove more than there is. Use Slice to crop.")
        x = _along(node, x, axis, slice(start, end))
        widths[axis] = (max(before, 0), max(after, 0))
        if mode == "reflect" and max(widths[axis]) >= end - start:
            raise disputed("a reflection that is longer than its axis", "smaller pads")
    node.builder.budget.reserve(
        size + sum(each) for size, each in zip(x.shape, widths, strict=True)
    )
    if mode in ("reflect", "edge", "wrap"):
        return rearrange(x, lambda array: np.pad(array, widths, mode))
    if mode != "constant":
        raise ValueError(f"there is no mode {mode!r}")
    zero = np.zeros((), x.dtype) if isinstance(x, np.ndarray) else node.numbers("value", 0)
    fill = node.value(2) if node.has(2) else zero
    if not np.any(widths):
        return x
    return combine(node, [x, fill], lambda a, b: np.pad(a, widths, constant_values=b.item()))


def where(node: OnnxNode) -> Value:
    return choose(node, node.array(0), node.value(1), node.value(2))


def choose(node: OnnxNode, condition: NDArray[Any], *parts: Value) -> Value:
    """The first part where a constant condition holds, and elsewhere the second."""
    node.builder.budget.reserve(np.broadcast_shapes(condition.shape, *(x.shape for x in parts)))
    return combine(node, parts, lambda a, b: np.asarray(np.where(condition, a, b)))


def depth_to_space(node: OnnxNode) -> Value:
    x, block, mode = node.value(0), node.attribute("blocksize"), node.attribute("mode", "DCR")
    batch, channels, height, width = x.shape
    if block < 1 or mode not in ("DCR", "CRD"):
        raise ValueError("its block size or mode is out of range")
    # With c for a channel and i, j for a place in a block, DCR has depth (i, j, c), CRD (c, i, j).
    if node.operator == "DepthToSpace":
        depth = (block, block, -1) if mode == "DCR" else (-1, block, block)
        split, shape = (batch, *depth, height, width), (batch, -1, height * block, width * block)
        order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    else:
        split = (batch, channels, height // block, block, width // block, block)
        shape = (batch, -1, height // block, width // block)
        order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return rearrange(x, lambda array: array.reshape(split).transpose(order).reshape(shape))


def triangle(node: OnnxNode) -> Value:
    x, (offset,) = node.value(0), node.integers(1, default=[0])
    rows, columns = np.ogrid[: x.shape[-2], : x.shape[-1]]
    kept = columns - rows >= offset if node.attribute("upper", 1) else columns - rows <= offset
    zero = np.zeros((), x.dtype) if isinstance(x, np.ndarray) else reals(0)
    return choose(node, kept, x, zero)


def dropout(node: OnnxNode) -> Value:
    node.ignore("ratio", "seed")
    if node.has(2) and node.array(2).any():
        raise Unsupported("It is in training mode. Export the model in evaluation mode.")
    return node.value(0)


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "Concat": concat,
        "DepthToSpace": depth_to_space,
        "Dropout": dropout,
        "Expand": expand,
        "Flatten": flatten,
        "Gather": gather,
        "Identity": lambda node: node.value(0),
        "Pad": pad,
        "Reshape": reshape,
        "Slice": slice_,
        "SpaceToDepth": depth_to_space,
        "Split": split,
        "Squeeze": squeeze,
        "Tile": tile,
        "Transpose": transpose,
        "Trilu": triangle,
        "Unsqueeze": unsqueeze,
        "Where": where,
    }
)
