"""Sums, merges and products of blocks of any two kinds, keeping what structure they share."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network import maps
from flowcert_engine.runtime.blocks.kinds import (
    Block,
    Dense,
    Diagonal,
    Explicit,
    Sparse,
    places_among,
    reserve,
)
from flowcert_engine.runtime.blocks.patches import Patches
from flowcert_engine.runtime.blocks.weights import Masked, Shared


def same(a: Block, b: Block) -> bool:
    """Whether two blocks are plainly equal."""
    if isinstance(a, Shared) and isinstance(b, Shared) and a.weights is b.weights:
        return a.cells is b.cells or np.array_equal(a.cells, b.cells)
    return a is b


def add_blocks(first: Block, second: Block, live: Indices | None = None) -> Explicit:
    """Each entry is rounded once at most. Columns that are not `live` may be left out."""
    a, b = first.explicit(), second.explicit()
    if isinstance(b, Patches) and not isinstance(a, Patches):
        a, b = b, a
    if isinstance(a, Patches):
        other = Patches.from_diagonal(b, a.image) if isinstance(b, Diagonal) else b
        if isinstance(other, Patches) and (total := a.plus(other)):
            return total
    if isinstance(a, Diagonal) and isinstance(b, Diagonal):
        if ((a.columns == b.columns) | (a.values == 0) | (b.values == 0)).all():
            columns = np.where(a.values == 0, b.columns, a.columns)
            return Diagonal(a.values + b.values, columns, a.size)
    elif isinstance(a, Dense) or isinstance(b, Dense):
        left, right = _over_common_columns([a, b], live)
        return left.with_values(left.values + right.values)
    return Sparse.from_scipy(a.to_sparse().to_scipy() + b.to_sparse().to_scipy())


def _over_common_columns(blocks: Sequence[Explicit], live: Indices | None) -> list[Dense]:
    """Those of the widest dense block, if they will do."""
    widest = max((each for each in blocks if isinstance(each, Dense)), key=lambda each: each.width)
    columns = widest.columns
    others = [b for b in blocks if not (isinstance(b, Dense) and b.columns is columns)]
    if others and columns is not None:
        needed = reduce(np.logical_or, [each.support() for each in others])
        beyond = needed & (places_among(live, widest.size)[:-1] >= 0) & ~widest.support()
        columns = np.append(columns, beyond.nonzero()[0]) if beyond.any() else columns
    return [each.to_dense(columns) for each in blocks]


def scatter(parts: Sequence[tuple[Indices, Floats]], count: int) -> Floats:
    """An array of `count` rows, from some of its rows. The others are zero."""
    sample = parts[0][1]
    reserve(count * (sample.size // max(1, len(sample))) if sample.ndim else count)
    whole = np.zeros((count, *sample.shape[1:]), sample.dtype)
    for rows, values in parts:
        whole[rows] = values
    return whole


def merge_blocks(places: Sequence[Indices], blocks: Sequence[Block], count: int) -> Block:
    """A block of `count` rows, where blocks[k] gives the rows places[k]. The others are zero."""

    def merged(name: str, parts: Sequence[Block]) -> Floats:
        return scatter([(r, getattr(b, name)) for r, b in zip(places, parts, strict=True)], count)

    def indices(name: str, parts: Sequence[Block]) -> Indices:
        return merged(name, parts).astype(np.intp, copy=False)

    first = blocks[0]
    shared = [each.rows if isinstance(each, Masked) else each for each in blocks]
    weights = {each.weights if isinstance(each, Shared) else None for each in shared}
    if isinstance(shared[0], Shared) and len(weights) == 1:
        kept = np.zeros(count, bool)
        for rows, block in zip(places, blocks, strict=True):
            kept[rows] = block.kept if isinstance(block, Masked) else True
        whole = Shared(shared[0].weights, indices("cells", shared))
        return whole if kept.all() else Masked(whole, kept)
    parts = [each.explicit() for each in blocks]
    if all(isinstance(each, Diagonal) for each in parts):
        return Diagonal(merged("values", parts), indices("columns", parts), first.size)
    layouts = {(p.image, p.values.shape[1:]) if isinstance(p, Patches) else None for p in parts}
    if len(layouts) == 1 and isinstance(parts[0], Patches):
        corners = indices("top", parts), indices("left", parts)
        return Patches(merged("values", parts), *corners, parts[0].image)
    if any(isinstance(each, Dense) for each in parts):
        dense = _over_common_columns(parts, None)
        return dense[0].with_values(merged("values", dense))
    return _merge_sparse(places, [each.to_sparse() for each in parts], count)


def _merge_sparse(places: Sequence[Indices], parts: Sequence[Sparse], count: int) -> Sparse:
    rows = np.concatenate([at[part.rows] for at, part in zip(places, parts, strict=True)])
    order = np.argsort(rows, kind="stable")
    return Sparse(
        np.concatenate([part.values for part in parts])[order],
        np.concatenate([part.columns for part in parts])[order],
        np.searchsorted(rows[order], np.arange(count + 1)),
        parts[0].size,
    )


def sum_rows(block: Block, starts: Indices) -> Explicit:
    """Row k is the sum of the rows from starts[k] to starts[k + 1]."""
    adder = Sparse(np.ones(block.count), np.arange(block.count), starts, block.count)
    return _sparse_product(adder, block.explicit())


def _sparse_product(left: Sparse, right: Explicit) -> Explicit:
    if isinstance(right, Dense):
        reserve(left.count * right.width)
        return right.with_values(left.to_scipy() @ right.values)
    reserve(min(len(left.values) * max(1, right.width), left.count * right.size) // 2)
    return Sparse.from_scipy(left.to_scipy() @ right.to_sparse().to_scipy())


def multiply_blocks(left: Block, table: Block, box: Indices) -> Explicit:
    """Each row of `left` times its box's matrix. `table` has those matrices one below another."""
    size, right = left.size, table.explicit()
    if isinstance(left, Shared) and isinstance(right, Dense):
        return right.with_values(_apply_to_columns(left, right.values))
    rows = left.explicit()
    if isinstance(rows, Diagonal):
        return right.take(box * size + rows.columns).scaled(rows.values)
    if not isinstance(rows, Dense):
        sparse = rows.to_sparse()
        columns = sparse.columns + box[sparse.rows] * size
        return _sparse_product(Sparse(sparse.values, columns, sparse.starts, right.count), right)
    values = rows.to_dense().values
    if isinstance(right, Dense):
        return right.with_values(_per_box(values, right.values, box))
    reserve(rows.count * right.size)
    matrices, product = right.to_sparse().to_scipy(), np.empty((rows.count, right.size))
    for k, (start, end) in enumerate(pairwise(_box_starts(box, right.count // size))):
        product[start:end] = values[start:end] @ matrices[k * size : (k + 1) * size]
    return Dense(product, None, right.size)


def _box_starts(box: Indices, boxes: int) -> Indices:
    return np.searchsorted(box, np.arange(boxes + 1))


def _apply_to_columns(left: Shared, matrices: Floats) -> Floats:
    linear, width = left.weights.map, matrices.shape[1]
    boxes, outputs = len(matrices) // left.size, left.weights.outputs
    reserve(boxes * outputs * width)
    stacked = matrices.reshape(boxes, left.size, width)
    if isinstance(linear, maps.Dense):
        product = linear.values @ stacked
    else:
        images = linear.apply(stacked.swapaxes(1, 2).reshape(boxes * width, left.size))
        product = images.reshape(boxes, width, outputs).swapaxes(1, 2)
    rows: Floats = product.reshape(boxes * outputs, width).take(left.cells, axis=0)
    return rows


def _per_box(values: Floats, matrices: Floats, box: Indices) -> Floats:
    """One batched product, after padding every box to the same number of rows."""
    size, width = values.shape[1], matrices.shape[1]
    boxes = len(matrices) // size
    place = np.arange(len(box)) - _box_starts(box, boxes)[box]
    depth = int(place.max()) + 1
    reserve(boxes * depth * max(size, width))
    padded = np.zeros((boxes, depth, size))
    padded[box, place] = values
    product: Floats = padded @ matrices.reshape(boxes, size, width)
    rows: Floats = product[box, place]
    return rows
