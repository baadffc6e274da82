"""How a kernel slides over an image, in a convolution or a pool."""

from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.importer.node import OnnxNode
from flowcert_engine.network.limits import disputed


@dataclass(frozen=True)
class Axis:
    """How a kernel slides along one axis of an image."""

    size: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    outputs: int = 1

    def reads(self) -> Indices:
        """The coordinate under each tap at each output, [outputs, kernel]."""
        starts = np.arange(self.outputs) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation


def sliding_axes(
    node: OnnxNode, sizes: tuple[int, ...], kernel: list[int], ceil: bool
) -> list[Axis]:
    rank = len(sizes)
    strides, dilations = (
        node.attribute(name, None) or [1] * rank for name in ("strides", "dilations")
    )
    pads, mode = node.attribute("pads", None) or [0] * 2 * rank, node.attribute("auto_pad", "")
    if mode not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"there is no auto_pad {mode!r}")
    if mode not in ("", "NOTSET") and any(pads):
        raise disputed("auto_pad beside pads", "one of them")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise ValueError("a kernel size, stride, dilation or pad is out of range")
    axes = []
    for each in zip(sizes, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True):
        size, taps, stride, dilation, before, after = each
        reach = (taps - 1) * dilation + 1
        if mode.startswith("SAME"):
            total = (-(-size // stride) - 1) * stride + reach - size
            if reach > taps and node.operator != "Conv":
                raise disputed("auto_pad in a dilated pool", "pads")
            if total < (-2 if node.operator == "Conv" else -1):  # onnxruntime then crops the start.
                raise disputed("auto_pad with a stride this far past the kernel", "pads")
            total = max(total, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        elif mode == "VALID":
            before = after = 0
        room = size + before + after - reach
        outputs = room // stride + 1
        if ceil and room % stride and outputs * stride < size + before:
            if mode == "VALID":
                raise disputed("ceil_mode with auto_pad VALID", "pads")
            outputs += 1
        elif ceil and room % stride and not node.context.measured.isdisjoint(node.output_names):
            # Before opset 22, a Shape node is told of a last window that is never computed.
            raise disputed("the shape after a ceil_mode window that starts in the padding", "pads")
        if outputs < 1:
            raise ValueError("the kernel is larger than the padded input")
        node.builder.budget.reserve([size + before + after])
        axes.append(Axis(size, taps, stride, dilation, before, after, outputs))
    return axes
