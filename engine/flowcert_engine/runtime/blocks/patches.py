"""Coefficients on an image that, in each row, lie in a small window."""

import math
from typing import Self

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.layout import Image
from flowcert_engine.network.maps import Convolution
from flowcert_engine.runtime.blocks.kinds import (
    Dense,
    Diagonal,
    Explicit,
    Lookup,
    Sparse,
    offsets,
    reserve,
)


class Patches(Explicit):
    """values[row, i, j, c] is the coefficient of the pixel (c, top[row] + i, left[row] + j).

    The image is (channels, height, width). Values that fall outside it are zero.
    """

    __slots__ = ("image", "left", "top")

    def __init__(self, values: Floats, top: Indices, left: Indices, image: Image) -> None:
        self.values, self.top, self.left, self.image = values, top, left, image
        self.size = math.prod(image)

    @classmethod
    def from_diagonal(cls, block: Diagonal, image: Image) -> "Patches":
        channel, top, left = np.unravel_index(block.columns, image)
        values = np.zeros((block.count, 1, 1, image[0]))
        values[np.arange(block.count), 0, 0, channel] = block.values
        return cls(values, top, left, image)

    def with_values(self, values: Floats) -> Self:
        return type(self)(values, self.top, self.left, self.image)

    def take(self, rows: Indices) -> Self:
        reserve(len(rows) * self.width)
        return type(self)(self.values[rows], self.top[rows], self.left[rows], self.image)

    def gather(self, table: Lookup, box: Indices) -> Floats:
        """From a copy of the table's images, channels last, with a border as wide as a window."""
        channels, height, width = self.image
        _, h, w, _ = self.values.shape
        key = (self.image, h, w)
        if key not in table.views:
            canvas = np.zeros((table.boxes, height + 2 * h, width + 2 * w, channels))
            images = table.flat.reshape(-1, *self.image).transpose(0, 2, 3, 1)
            canvas[:, h : h + height, w : w + width] = images
            table.views[key] = _windows(canvas, h, w)
        # A window that lies wholly on padding is all zeros, and may read anywhere.
        top = np.minimum(np.maximum(self.top + h, 0), height + h)
        left = np.minimum(np.maximum(self.left + w, 0), width + w)
        entries: Floats = table.views[key][box, top, left]
        return entries

    def dot(self, table: Lookup, box: Indices) -> Floats:
        shape = (self.count, self.width)
        entries = self.gather(table, box).reshape(shape)
        sums: Floats = np.vecdot(self.values.reshape(shape), entries)
        return sums

    def covered(self) -> Mask:
        """The pixels that lie in some row's window."""
        _, height, width = self.image
        _, h, w, _ = self.values.shape
        down, across = np.arange(height) - self.top[:, None], np.arange(width) - self.left[:, None]
        return np.asarray(((down >= 0) & (down < h)).T * 1.0 @ ((across >= 0) & (across < w)) > 0)

    def support(self) -> Mask:
        return np.tile(self.covered().ravel(), self.image[0])

    def to_dense(self, columns: Indices | None = None) -> Dense:
        """By way of a canvas that just holds the windows, with one more line for all the rest."""
        channels, height, width = self.image
        _, h, w, _ = self.values.shape
        top, left = self.top - self.top.min(), self.left - self.left.min()
        lines, across = int(top.max()) + h, int(left.max()) + w
        reserve(self.count * max((lines + 1) * across * channels, self.size * (columns is None)))
        canvas = np.zeros((self.count, lines + 1, across, channels))
        _windows(canvas, h, w)[np.arange(self.count), top, left] = self.values
        y, x = np.arange(height)[:, None] - self.top.min(), np.arange(width) - self.left.min()
        pixels = np.where((y >= 0) & (y < lines) & (x >= 0) & (x < across), y * across + x, -1)
        places = (pixels.ravel() * channels + np.arange(channels)[:, None]).ravel()
        chosen = places if columns is None else places[columns]
        return Dense(canvas.reshape(self.count, -1).T[chosen].T, columns, self.size)

    def to_sparse(self) -> Sparse:
        # Scaling by a number that is not finite leaves NaN on the padding too.
        row, i, j, channel = np.nonzero(self.with_values(self.values != 0).clipped().values)
        _, height, width = self.image
        columns = (channel * height + self.top[row] + i) * width + self.left[row] + j
        starts = offsets(np.bincount(row, minlength=self.count))
        return Sparse(self.values[row, i, j, channel], columns, starts, self.size)

    def plus(self, other: "Patches") -> "Patches | None":
        """The sum, if the two windows lie the same way to each other in every row."""
        down, right = other.top - self.top, other.left - self.left
        if other.image != self.image or np.ptp(down) or np.ptp(right):
            return None
        i, j = max(0, -int(down[0])), max(0, -int(right[0]))
        placed = [(self.values, i, j), (other.values, i + int(down[0]), j + int(right[0]))]
        height = max(y + each.shape[1] for each, y, _ in placed)
        width = max(x + each.shape[2] for each, _, x in placed)
        values = np.zeros((self.count, height, width, self.image[0]))
        for each, y, x in placed:
            values[:, y : y + each.shape[1], x : x + each.shape[2]] += each
        return Patches(values, self.top - i, self.left - j, self.image)

    def clipped(self) -> Self:
        """Zeroes, in place, the values that stand on padding."""
        _, height, width = self.image
        lines = self.top[:, None] + np.arange(self.values.shape[1])
        self.values[(lines < 0) | (lines >= height)] = 0
        lines = self.left[:, None] + np.arange(self.values.shape[2])
        self.values.swapaxes(1, 2)[(lines < 0) | (lines >= width)] = 0
        return self


def _windows(images: Floats, height: int, width: int) -> Floats:
    """A view [image, top, left, line, column, channel] of every window of channels-last images."""
    count, lines, across, channels = images.shape
    shape = (count, lines - height + 1, across - width + 1, height, width, channels)
    return np.ndarray(shape, float, images, 0, images.strides[:3] + images.strides[1:])


class Kernel:
    """A convolution as it acts on patches: its groups and dilations are written out as zeros."""

    def __init__(self, convolution: Convolution) -> None:
        self.convolution = convolution
        outputs, inputs, height, width = convolution.values.shape
        (dy, dx), groups = convolution.dilations, convolution.groups
        shape = (outputs, (height - 1) * dy + 1, (width - 1) * dx + 1, inputs * groups)
        reserve(math.prod(shape))
        self.taps = np.zeros(shape)
        for group, taps in enumerate(np.split(convolution.values.transpose(0, 2, 3, 1), groups)):
            filters = slice(group * len(taps), (group + 1) * len(taps))
            self.taps[filters, ::dy, ::dx, group * inputs : (group + 1) * inputs] = taps
        self._bands: dict[int, Floats] = {}

    def rows(self, neurons: Indices) -> Patches:
        """The weights of some output neurons."""
        channel, top, left = np.unravel_index(neurons, self.convolution.output_shape)
        reserve(len(neurons) * self.taps[0].size)
        return self._placed(self.taps[channel], top, left)

    def reads(self, patches: Patches) -> bool:
        """Whether patches see the output as the image that it is, and not reshaped."""
        return patches.image == self.convolution.output_shape

    def window_after(self, patches: Patches) -> tuple[int, int]:
        sy, sx = self.convolution.strides
        _, height, width, _ = patches.values.shape
        return (height - 1) * sy + self.taps.shape[1], (width - 1) * sx + self.taps.shape[2]

    def pulled_back(self, patches: Patches) -> Patches:
        """Patches on the output as patches on the input: one product, then a sum over tap lines."""
        count, lines, columns, _ = patches.values.shape
        height, width = self.window_after(patches)
        stride, channels = self.convolution.strides[0], self.taps.shape[3]
        reserve(count * height * width * channels)
        flat = patches.values.reshape(count * lines, -1)
        values = np.zeros((count, height, width * channels))
        for line, band in enumerate(self._band(columns, width)):
            reached = values[:, line : line + (lines - 1) * stride + 1 : stride]
            reached += (flat @ band).reshape(count, lines, -1)
        values = values.reshape(count, height, width, channels)
        return self._placed(values, patches.top, patches.left)

    def _band(self, columns: int, width: int) -> Floats:
        """For each line of taps, the matrix from a line of a patch to a line of the result."""
        if columns not in self._bands:
            outputs, lines, taps, inputs = self.taps.shape
            reserve(lines * columns * outputs * width * inputs)
            band = np.zeros((lines, columns, outputs, width, inputs))
            for column in range(columns):
                start = column * self.convolution.strides[1]
                band[:, column, :, start : start + taps] = self.taps.swapaxes(0, 1)
            self._bands[columns] = band.reshape(lines, columns * outputs, width * inputs)
        return self._bands[columns]

    def _placed(self, values: Floats, top: Indices, left: Indices) -> Patches:
        (sy, sx), (py, px) = self.convolution.strides, self.convolution.padding
        image = self.convolution.input_shape
        return Patches(values, top * sy - py, left * sx - px, image).clipped()
