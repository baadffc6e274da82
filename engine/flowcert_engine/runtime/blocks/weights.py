"""A layer's weights as a block, which every form of that layer shares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network import maps
from flowcert_engine.runtime.blocks.kinds import (
    SPARSE_COST,
    Block,
    Dense,
    Diagonal,
    Explicit,
    Lookup,
    Sparse,
    offsets,
    reserve,
)
from flowcert_engine.runtime.blocks.patches import Kernel, Patches
from flowcert_engine.runtime.blocks.sparse import SparseMatrix
from flowcert_engine.runtime.blocks.tiles import Tiling

# Patches with more entries than this share of all that they cover are slower than tiles.
PATCH_SHARE = 0.25
# A convolution with more weights than this in its whole matrix is slow to write out.
LISTED_WEIGHTS = 2**21


@dataclass(slots=True, eq=False)
class _Part:
    """`narrow` has some columns of a matrix, and `matrix` some rows of those."""

    columns: Indices | None
    narrow: Floats
    rows: Indices | None
    matrix: Floats


class Weights:
    """A linear map, with the forms of it that products need, each made at first use."""

    def __init__(self, linear: maps.LinearMap) -> None:
        self.map = linear
        self.outputs, self.inputs = linear.shape
        self.is_diagonal = isinstance(linear, maps.Diagonal)
        self._is_dense = isinstance(linear, maps.Dense)
        self._part: _Part | None = None

    @cached_property
    def absolute(self) -> "Weights":
        return Weights(self.map.absolute())

    @cached_property
    def kernel(self) -> Kernel | None:
        return Kernel(self.map) if isinstance(self.map, maps.Convolution) else None

    @cached_property
    def _tiling(self) -> Tiling:
        assert self.kernel
        return Tiling(self.kernel)

    @cached_property
    def _factors(self) -> Lookup:
        return Lookup(self.map.values, 1)

    @cached_property
    def listed(self) -> Sparse:
        """Every stored weight, zeros too."""
        reserve(self.outputs * self.map.fan_in if self.kernel else self.map.values.size)
        rows, columns, positions = self.map.entries()
        starts = offsets(np.bincount(rows, minlength=self.outputs))
        return Sparse(self.map.values.ravel()[positions], columns, starts, self.inputs)

    @cached_property
    def _sparse(self) -> SparseMatrix:
        return SparseMatrix(self.listed)

    @cached_property
    def matrix(self) -> Floats:
        return np.ascontiguousarray(self.map.to_dense())

    def part(self, rows: Indices | None, columns: Indices | None) -> Floats:
        """Some rows and columns of the matrix. A pass asks for the same ones many times."""
        part = self._part
        if part is None or part.columns is not columns:
            narrow = self.matrix if columns is None else self.matrix.take(columns, 1)
            part = self._part = _Part(columns, narrow, None, narrow)
        if rows is None:
            return part.narrow
        if part.rows is not rows:
            part = self._part = _Part(columns, part.narrow, rows, part.narrow.take(rows, 0))
        return part.matrix

    def rows(self, neurons: Indices, live: Indices | None = None) -> Explicit:
        """Columns that are not `live` may be left out."""
        if self.kernel:
            return self.kernel.rows(neurons)
        if not self._is_dense:
            rows = self.listed.take(neurons)
            single = self.map.fan_in == 1 and len(rows.values) == len(neurons)
            return Diagonal(rows.values, rows.columns, rows.size) if single else rows
        if live is not None and len(neurons) >= self.outputs:
            return Dense(self.part(None, live), live, self.inputs).take(neurons)
        return Dense(self.matrix, None, self.inputs).take(neurons).to_dense(live)

    def width_after(self, block: Block) -> int:
        """About how many entries a row of `block` times these weights takes."""
        if isinstance(block, Diagonal):
            return self.map.fan_in
        if isinstance(block, Patches) and self.kernel and self.kernel.reads(block):
            height, width = self.kernel.window_after(block)
            return height * width * self.kernel.convolution.input_shape[0]
        if isinstance(block, Dense) and not self._is_dense:
            return min(self.inputs, 2 * block.width * -(-self.inputs // self.outputs))
        if self._is_dense or (self.kernel and not self._stays_sparse(block)):
            return self.inputs
        return min(self.inputs, max(1, block.width) * self.map.fan_in)

    def _stays_sparse(self, block: Block) -> bool:
        """Whether rows are better multiplied by a convolution that is written out as a matrix."""
        fan_in = self.map.fan_in
        return (
            SPARSE_COST * block.width * fan_in < self.inputs
            and self.outputs * fan_in <= LISTED_WEIGHTS
        )

    def pulled_back(self, block: Explicit, live: Indices | None) -> Explicit:
        """block @ weights. Columns that are not `live` may be left out."""
        if isinstance(block, Diagonal):
            return self.rows(block.columns, live).scaled(block.values)
        if self.is_diagonal and not isinstance(block, Sparse):
            factors = block.gather(self._factors, np.zeros(block.count, np.intp))
            return block.with_values(block.values * factors)
        if self._is_dense:
            block = block if isinstance(block, Dense) else block.to_dense()
            reserve(block.count * self.inputs)
            return Dense(block.values @ self.part(block.columns, live), live, self.inputs)
        if self.kernel is None:
            return self._sparse.pulled_back(block)
        if isinstance(block, Patches) and self.kernel.reads(block):
            return _cheapest(self.kernel.pulled_back(block), live)
        if not isinstance(block, Dense):
            if self._stays_sparse(block):
                return self._sparse.pulled_back(block)
            block = block.over_support(None)
        if tiled := self._tiling.pulled_back(block, live):
            return tiled
        reserve(block.count * self.inputs)
        product = self.map.apply_transposed(block.to_dense().values)
        return Dense(product, None, self.inputs).to_dense(live)

    def forget(self) -> None:
        """Frees what was kept for the columns of one pass."""
        self._part = None
        if "_tiling" in vars(self):
            self._tiling.forget()


def _cheapest(patches: Patches, live: Indices | None) -> Explicit:
    """Dense, once the windows overlap so far that it is quicker to go on by tiles."""
    share = patches.covered().mean() * (1 if live is None else len(live) / patches.size)
    if patches.width <= PATCH_SHARE * share * patches.size:
        return patches
    return patches.over_support(live)


class Shared(Block):
    """Row k is the weights of the neuron at `cells[k]`, which counts on through the boxes."""

    __slots__ = ("cells", "weights")

    def __init__(self, weights: Weights, cells: Indices) -> None:
        self.weights, self.cells, self.size = weights, cells, weights.inputs

    @property
    def count(self) -> int:
        return len(self.cells)

    @property
    def width(self) -> int:
        return self.weights.map.fan_in

    def take(self, rows: Indices) -> "Shared":
        return Shared(self.weights, self.cells[rows])

    def absolute(self) -> "Shared":
        return Shared(self.weights.absolute, self.cells)

    def dot(self, table: Lookup, box: Indices) -> Floats:
        # The lower and the upper bound, and every chunk of rows, need the same product.
        products = table.views.get(self.weights)
        if products is None:
            products = table.views[self.weights] = self.weights.map.apply(table.values).reshape(-1)
        # A row and its cell are in the same box.
        return products[self.cells]

    def explicit(self, live: Indices | None = None) -> Explicit:
        return self.weights.rows(self.cells % self.weights.outputs, live)

    def mirrored(self, live: Indices | None) -> Explicit:
        return self.explicit(live).mirrored(live)


class Masked(Block):
    """The rows of shared weights that are `kept`. The others are zero, whatever their cells."""

    __slots__ = ("kept", "rows")

    def __init__(self, rows: Shared, kept: Mask) -> None:
        self.rows, self.kept, self.size = rows, kept, rows.size

    @property
    def count(self) -> int:
        return self.rows.count

    @property
    def width(self) -> int:
        return self.rows.width

    def take(self, rows: Indices) -> "Masked":
        return Masked(self.rows.take(rows), self.kept[rows])

    def absolute(self) -> "Masked":
        return Masked(self.rows.absolute(), self.kept)

    def dot(self, table: Lookup, box: Indices) -> Floats:
        return np.where(self.kept, self.rows.dot(table, box), 0.0)

    def explicit(self, live: Indices | None = None) -> Explicit:
        return self.rows.explicit(live).scaled(self.kept.astype(float))
