"""Tables from forms: the structure that lets two forms be substituted by matrix products."""

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.plan import tables
from flowcert_engine.plan.tables import Pair, Scaling, Sides
from flowcert_engine.runtime.blocks.kinds import Block, Diagonal, Explicit
from flowcert_engine.runtime.blocks.products import same
from flowcert_engine.runtime.blocks.weights import Masked, Shared, Weights
from flowcert_engine.runtime.values.forms import Form
from flowcert_engine.runtime.values.numbers import ZERO, anywhere, everywhere
from flowcert_engine.runtime.values.space import Grid, Space

Table = tables.Table[Weights, Block]
Part = Scaling[Weights] | Pair[Block]


def tabulated(
    space: Space, source: int, positive: Form, negative: Form, live: Mask | None = None
) -> Table:
    """The forms have a row for each cell. A `live` cell stays so even where both are zero."""
    radius, other = positive.constant.radius, negative.constant.radius
    if other is not None and other is not radius:
        radius = other if radius is None else np.maximum(radius, other)
    constants = _sides(positive.constant.value, negative.constant.value)
    grid, parts = space.grid(source), {}
    for target in {**positive.blocks, **negative.blocks}:
        parts[target] = _part(positive.blocks.get(target), negative.blocks.get(target), grid)
    sizes = constants.size if radius is None else constants.size + radius
    columns = _live(space, grid, sizes if live is None else sizes + live, parts)
    inexact = (
        np.where(positive.is_dyadic() & negative.is_dyadic(), 0.0, 1.0) if space.dyadic else None
    )
    return tables.Table(source, constants, radius, parts, columns, inexact)


def _sides(positive: Floats, negative: Floats) -> Sides:
    if positive is negative or positive is ZERO.value:
        return Sides(positive, negative, np.abs(negative))
    return Sides(positive, negative, np.maximum(np.abs(positive), np.abs(negative)))


def _part(a: Block | None, b: Block | None, grid: Grid) -> Part:
    if a is not None and b is not None and same(a, b):
        if isinstance(a, Shared) and _is_in_place(a, grid):
            return Scaling(None, a.weights)
        b = a
    first = _factors(a, grid)
    second = first if b is a else _factors(b, grid)
    if first is None or second is None or (a and b and first[1] is not second[1]):
        return Pair(a, b)
    return Scaling(_sides(first[0], second[0]), first[1] or second[1])


def _is_in_place(block: Shared | Masked, grid: Grid) -> bool:
    """Whether each cell has its own row of the weights, or none."""
    rows = block.rows if isinstance(block, Masked) else block
    if rows.weights.outputs != grid.identity.size:
        return False
    if rows.cells is grid.cells:
        return True
    own = rows.cells == grid.cells
    return everywhere(own | ~block.kept if isinstance(block, Masked) else own)


def _factors(block: Block | None, grid: Grid) -> tuple[Floats, Weights | None] | None:
    """Each cell's multiple of its own variable, or of its own weights, if that is all there is."""
    if block is None:
        return ZERO.value, None
    if isinstance(block, Diagonal) and block.size == grid.identity.size:
        elsewhere = block.columns is not grid.variable and anywhere(
            np.logical_and(block.columns != grid.variable, block.values)
        )
        return None if elsewhere else (block.values, None)
    if isinstance(block, Masked) and _is_in_place(block, grid):
        return block.kept.astype(float), block.rows.weights
    if isinstance(block, Shared) and _is_in_place(block, grid):
        return grid.identity.values, block.weights
    return None


def _live(space: Space, grid: Grid, sizes: Floats, parts: dict[int, Part]) -> Indices | None:
    for part in parts.values():
        if isinstance(part, Scaling):
            if part.factors is None:
                return None
            sizes = sizes + part.factors.size
            continue
        for block in filter(None, (part.positive, part.negative)):
            if not isinstance(block, Explicit):
                return None
            sizes = sizes + block.row_any(block.values != 0)
    return space.columns(sizes if sizes.ndim else np.full(len(grid.cells), sizes))
