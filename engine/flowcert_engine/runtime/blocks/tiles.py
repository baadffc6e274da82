"""Dense rows times a convolution, as one small matrix product for each tile of its input.

The convolution's whole matrix is mostly zeros, and a tile's is mostly not. A tile's product also
leaves out the inactive neurons on either side, and a tile that no column reaches is skipped, so
rows that lie close together in an image pay only for their receptive field.
"""

import math
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.layout import Image
from flowcert_engine.runtime.blocks.kinds import Dense, offsets, places_among
from flowcert_engine.runtime.blocks.patches import Kernel

# For each row of a block, in multiplications: the calls for one tile, and copying one entry.
CALL_COST, COPY_COST = 2000, 16
# The tiles of one product read at most so many columns, and keep at most so many weights.
MAX_TILED_ENTRIES = 2**24


class _Axis(NamedTuple):
    """A tile is `inputs` long. The first is read by `outputs` outputs, from `first` on."""

    inputs: int
    outputs: int
    first: int
    stride: int
    tiles: int


class _Tile(NamedTuple):
    """It `reads` some columns of a block. `rows` and `kept` select its part of the weights."""

    reads: Indices
    rows: Mask
    kept: Mask


class _Cover(NamedTuple):
    """The tiles that a block's `columns` reach, and the columns of the `result`, tile by tile."""

    columns: Indices | None
    live: Indices | None
    tiles: list[_Tile]
    result: Indices


class Tiling:
    def __init__(self, kernel: Kernel) -> None:
        self._taps, self._convolution = kernel.taps, kernel.convolution
        choices = ([self._axis(axis, steps) for steps in range(1, 9)] for axis in (0, 1))
        self._axes = min(product(*choices), key=self._cost)
        self._covers: list[_Cover] = []
        self._parts: dict[bytes, Floats] = {}
        self._kept_entries = 0

    def _axis(self, axis: int, steps: int) -> _Axis:
        convolution = self._convolution
        stride, padding = convolution.strides[axis], convolution.padding[axis]
        extent = convolution.input_shape[1 + axis]
        inputs = steps * stride
        first = -((self._taps.shape[1 + axis] - 1 - padding) // stride)
        outputs = (inputs - 1 + padding) // stride - first + 1
        return _Axis(inputs, outputs, first, stride, -(-extent // inputs))

    def _cost(self, axes: tuple[_Axis, ...]) -> int:
        """A larger tile takes fewer calls and copies, and multiplies more zeros."""
        down, across = axes
        reads: int = down.outputs * across.outputs * len(self._taps)
        own: int = down.inputs * across.inputs * self._taps.shape[3]
        return down.tiles * across.tiles * (CALL_COST + reads * (COPY_COST + own))

    def pulled_back(self, block: Dense, live: Indices | None) -> Dense | None:
        """There is none past the budget. It is stored by column, so a tile reads whole runs."""
        if (cover := self._cover(block.columns, live)) is None:
            return None
        by_column = np.ascontiguousarray(block.values.T)
        result, start = np.empty((len(cover.result), block.count)), 0
        for tile in cover.tiles:
            part = self._part(tile)
            np.dot(part, by_column.take(tile.reads, 0), result[start : start + len(part)])
            start += len(part)
        return Dense(result.T, cover.result, self._convolution.shape[1])

    def forget(self) -> None:
        self._covers, self._parts, self._kept_entries = [], {}, 0

    def _part(self, tile: _Tile) -> Floats:
        key = tile.rows.tobytes() + tile.kept.tobytes()
        if (part := self._parts.get(key)) is None:
            part = self._matrix.compress(tile.kept, 0).compress(tile.rows, 1)
            if self._kept_entries < MAX_TILED_ENTRIES:
                self._parts[key] = part
                self._kept_entries += part.size
        return part

    def _cover(self, columns: Indices | None, live: Indices | None) -> _Cover | None:
        """The last few are kept, as a pass comes back with the same columns for every layer."""
        recent = [cover for cover in self._covers if cover.live is live]
        if found := [cover for cover in recent if cover.columns is columns]:
            return found[0]
        outputs, inputs = self._convolution.output_shape, self._convolution.input_shape
        readers, pixels = self._pixels
        places = _by_pixel(places_among(columns, math.prod(outputs))[:-1], outputs)
        reached = (places.max(axis=1) >= 0)[readers] @ self._links
        near = np.flatnonzero(reached.any(axis=1))
        if len(near) * self._matrix.shape[1] > MAX_TILED_ENTRIES:
            return None
        neurons = np.arange(math.prod(inputs))
        neurons = np.where(places_among(live, len(neurons))[:-1] >= 0, neurons, -1)
        reads = places.take(readers[near], 0).reshape(len(near), self._matrix.shape[1])
        own = _by_pixel(neurons, inputs).take(np.where(reached, pixels, -1)[near], 0)
        own = own.reshape(len(near), len(self._matrix))
        rows, kept = reads >= 0, own >= 0
        present, ends = reads[rows], offsets(np.count_nonzero(rows, axis=1)).tolist()
        runs = (present[start:end] for start, end in pairwise(ends))
        tiles, result = list(map(_Tile, runs, rows, kept)), own[kept]
        # Equal columns stay one array, by which the next convolution finds its own cover.
        result = next((c.result for c in recent if np.array_equal(c.result, result)), result)
        self._covers = [_Cover(columns, live, tiles, result), *recent[:2]]
        return self._covers[0]

    @cached_property
    def _tap_at(self) -> tuple[Indices, Indices]:
        """On each axis, the tap that joins a tile's output to its input, or -1: [output, input]."""
        found = []
        for k, axis in enumerate(self._axes):
            starts = (axis.first + np.arange(axis.outputs)) * axis.stride
            tap = np.arange(axis.inputs) + self._convolution.padding[k] - starts[:, None]
            found.append(np.where((tap >= 0) & (tap < self._taps.shape[1 + k]), tap, -1))
        return found[0], found[1]

    @cached_property
    def _links(self) -> Mask:
        """Whether each of a tile's output pixels reads each of its input pixels."""
        return np.kron(self._tap_at[0] >= 0, self._tap_at[1] >= 0)

    @cached_property
    def _matrix(self) -> Floats:
        """The weights that every tile has, [inputs, outputs], each pixel by pixel."""
        down, across = self._tap_at
        padded = np.pad(self._taps, ((0, 0), (0, 1), (0, 1), (0, 0)))
        spread = padded[:, down[:, None, :, None], across[None, :, None, :]]
        shape = -1, len(self._taps) * len(self._links)
        return np.ascontiguousarray(spread.transpose(3, 4, 5, 1, 2, 0).reshape(shape))

    @cached_property
    def _pixels(self) -> tuple[Indices, Indices]:
        """Each tile's output pixels and its input pixels, -1 past an edge."""
        read = [_lines(a.first, a.inputs // a.stride, a.tiles, a.outputs) for a in self._axes]
        own = [_lines(0, a.inputs, a.tiles, a.inputs) for a in self._axes]
        outputs, inputs = self._convolution.output_shape, self._convolution.input_shape
        return _crossed(read, outputs), _crossed(own, inputs)


def _lines(first: int, step: int, tiles: int, length: int) -> Indices:
    return first + step * np.arange(tiles)[:, None] + np.arange(length)


def _crossed(axes: list[Indices], image: Image) -> Indices:
    (lines, columns), (_, height, width) = axes, image
    y, x = lines[:, None, :, None], columns[None, :, None, :]
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return np.where(inside, y * width + x, -1).reshape(len(lines) * len(columns), -1)


def _by_pixel(values: Indices, image: Image) -> Indices:
    """A number for each neuron, as [pixel, channel]. The pixel -1 is all -1."""
    table = np.full((image[1] * image[2] + 1, image[0]), -1)
    table[:-1] = values.reshape(image[0], -1).T
    return table
