"""Convolutions of any rank, and transposed ones, each as one 2-D convolution and a renumbering."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, positions
from flowcert_engine.network.importer.sliding import Axis, sliding_axes
from flowcert_engine.network.limits import Budget, disputed
from flowcert_engine.network.maps import Convolution
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.views import View


def convolution(node: OnnxNode) -> Value:
    x, kernel, groups = node.live(0), node.constant(1), node.attribute("group", 1)
    filters, per_group, *taps = kernel.shape
    _check_kernel(node, x, kernel, per_group * groups == x.shape[1] and not filters % groups)
    axes = sliding_axes(node, x.shape[2:], taps, ceil=False)
    return _with_bias(node, _convolve(node, x, kernel, axes, groups))


def _check_kernel(node: OnnxNode, x: View, kernel: Reals, channels_fit: bool) -> None:
    taps = list(kernel.shape[2:])
    same_rank = len(x.shape) == len(kernel.shape) > 2
    if not (channels_fit and same_rank and node.attribute("kernel_shape", taps) == taps):
        raise ValueError(f"the kernel {list(kernel.shape)} does not fit the input {list(x.shape)}")


def _with_bias(node: OnnxNode, y: View) -> View:
    return y + node.constant(2).reshape(y.shape[1], *[1] * len(y.shape[2:])) if node.has(2) else y


def _convolve(node: OnnxNode, x: View, kernel: Reals, axes: Sequence[Axis], groups: int) -> View:
    (batch, channels), (filters, per_group) = x.shape[:2], kernel.shape[:2]
    shape = (batch, filters, *(axis.outputs for axis in axes))
    node.builder.budget.reserve(shape)
    if len(axes) > 2:
        return _convolve_slices(node, x, kernel, axes, groups)
    rows, columns = axes if len(axes) == 2 else (Axis(), *axes)
    kernel = kernel.reshape(1, filters, per_group, rows.kernel, columns.kernel)
    if batch > 1:  # The images of a batch are further groups.
        node.builder.budget.reserve([batch, *kernel.shape])
    kernel = kernel.broadcast((batch, *kernel.shape[1:])).reshape(-1, *kernel.shape[2:])
    # The windows of one image are held at once, but not kept.
    Budget().reserve([batch, channels, rows.kernel, columns.kernel, *shape[2:]])
    structure = Convolution(
        kernel.value,
        (batch * channels, rows.size, columns.size),
        (batch * filters, rows.outputs, columns.outputs),
        (rows.stride, columns.stride),
        (rows.before, columns.before),
        (rows.dilation, columns.dilation),
        batch * groups,
    )
    return node.builder.convolve(x, structure, kernel).reshape(*shape)


def _convolve_slices(
    node: OnnxNode, x: View, kernel: Reals, axes: Sequence[Axis], groups: int
) -> View:
    """Each output along the first axis is an image, whose channels are the slices that it reads."""
    (batch, channels, depth, *sizes), (first, *rest) = x.shape, axes
    node.builder.budget.reserve([batch, channels, first.outputs, first.kernel, *sizes])
    reads = first.reads()
    reads = np.where((reads >= 0) & (reads < depth), reads, depth)
    padded = np.pad(
        positions(x.shape), [(0, 0), (0, 0), (0, 1)] + [(0, 0)] * len(sizes), constant_values=x.size
    )
    places = padded[:, :, reads].swapaxes(1, 2).reshape(batch * first.outputs, -1, *sizes)
    images = node.builder.join([x, reals(0)]).take(places)
    y = _convolve(
        node, images, kernel.reshape(len(kernel.value), -1, *kernel.shape[3:]), rest, groups
    )
    return y.rearranged(lambda index: index.reshape(batch, -1, *y.shape[1:]).swapaxes(1, 2))


def transposed_convolution(node: OnnxNode) -> Value:
    """With stride s, output q s + r takes tap r + j s from input q - j, for each j.

    So each phase r is an ordinary convolution. The phases are computed as further channels, which
    wastes nothing on the zeros between a dilated input's entries, and are then interleaved.
    """
    x, kernel, groups = node.live(0), node.constant(1), node.attribute("group", 1)
    channels, per_group, *taps = kernel.shape
    _check_kernel(node, x, kernel, channels == x.shape[1] and not channels % groups)
    rank, axes = len(taps), _transposed_axes(node, x.shape[2:], taps)
    node.builder.budget.reserve([len(x.index), groups, per_group, *(a.outputs for a in axes)])
    phased = [_phases(axis) for axis in axes]
    node.builder.budget.reserve([channels, per_group, *(each.size for _, each, _ in phased)])
    # [filters, channels of a group, *taps], and then [filters, *phases, channels, *their taps].
    index = positions(kernel.shape).reshape(groups, -1, per_group, *taps).swapaxes(1, 2)
    index = np.pad(index, [(0, 0)] * 3 + [(0, 1)] * rank, constant_values=-1)
    index = index.reshape(-1, *index.shape[2:])
    for k, (_, by_phase, _) in enumerate(phased):
        index = np.moveaxis(np.take(index, by_phase, 2 + 2 * k), 2 + 2 * k, 1 + k)
    weights = kernel.take(index.reshape(-1, *index.shape[1 + rank :]))
    y = _convolve(node, x, weights, [axis for axis, _, _ in phased], groups)
    y = y.reshape(y.shape[0], -1, *(axis.stride for axis in axes), *y.shape[2:])
    grids = np.ix_(*(kept for _, _, kept in phased))
    places, phases = zip(
        *(divmod(g, a.stride) for g, a in zip(grids, axes, strict=True)), strict=True
    )
    return _with_bias(node, y.rearranged(lambda index: index[(..., *phases, *places)]))


def _phases(axis: Axis) -> tuple[Axis, Indices, Indices]:
    """The ordinary convolution, its taps by phase (-1 for none), and the q s + r to keep."""
    count = -(-((axis.kernel - 1) * axis.dilation + 1) // axis.stride)
    offsets = np.arange(axis.stride)[:, None] + axis.stride * np.arange(count)[::-1]
    taps, between = np.divmod(offsets, axis.dilation)
    skipped = min(axis.before // axis.stride, count - 1)
    kept = np.arange(axis.outputs) + axis.before - skipped * axis.stride
    outputs = int(kept[-1]) // axis.stride + 1
    ordinary = Axis(axis.size, count, before=count - 1 - skipped, outputs=outputs)
    return ordinary, np.where((between == 0) & (taps < axis.kernel), taps, -1), kept


def _transposed_axes(node: OnnxNode, sizes: tuple[int, ...], kernel: list[int]) -> list[Axis]:
    """Here `before` and `after` are what is cropped from the whole result."""
    rank, mode = len(sizes), node.attribute("auto_pad", "") or "NOTSET"
    strides, dilations = (node.attribute(x, None) or [1] * rank for x in ("strides", "dilations"))
    pads = node.attribute("pads", None) or [0] * 2 * rank
    extras = node.attribute("output_padding", None) or [0] * rank
    wanted = (node.attribute("output_shape", None) or [None] * rank)[-rank:]
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"there is no auto_pad {mode!r}")
    if min(*kernel, *strides, *dilations) < 1 or min(*pads, *extras) < 0:
        raise ValueError("a kernel size, stride, dilation or pad is out of range")
    if mode != "NOTSET" and any(pads):
        raise disputed("auto_pad beside pads", "one of them")
    axes = []
    rows = zip(
        sizes, kernel, strides, dilations, pads[:rank], pads[rank:], extras, wanted, strict=True
    )
    for size, taps, stride, dilation, before, after, extra, outputs in rows:
        whole = (size - 1) * stride + (taps - 1) * dilation + 1 + extra
        if outputs is None and mode.startswith("SAME"):
            outputs = size * stride
            if outputs > whole or extra:
                raise disputed("auto_pad with output_padding, or a stride past the kernel", "pads")
        if outputs is None:
            outputs = whole - before - after
        else:
            total = max(whole - outputs, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        if outputs < 1:
            raise ValueError("its pads leave no output")
        node.builder.budget.reserve([math.prod((stride, taps, dilation)) + before + outputs])
        axes.append(Axis(size, taps, stride, dilation, before, after, outputs))
    return axes


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {"Conv": convolution, "ConvTranspose": transposed_convolution}
)
