"""Tables of the functions that are linear in the coefficient on each side of zero.

Such a function is c * P(n) for c > 0 and c * N(n) for c < 0. A table has the forms P and N for
every cell of a source, split into a constant and a part for each source that they read.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.compiler.ir import Node, Op, SignSplit
from flowcert_engine.runtime.blocks.kinds import Block, Diagonal, Explicit
from flowcert_engine.runtime.blocks.products import same
from flowcert_engine.runtime.blocks.weights import Masked, Shared, Weights
from flowcert_engine.runtime.rules.frames import Frame
from flowcert_engine.runtime.values.forms import Form
from flowcert_engine.runtime.values.kinds import Value, Variables, as_form
from flowcert_engine.runtime.values.numbers import ZERO, anywhere, everywhere
from flowcert_engine.runtime.values.space import Grid, Space
from flowcert_language.errors import ProgramError


@dataclass(slots=True, eq=False)
class Sides:
    """A number of P and its match in N. `size` bounds both, and whatever was summed to get them."""

    positive: Floats
    negative: Floats
    size: Floats


@dataclass(slots=True, eq=False)
class Scaling:
    """Variable k becomes a multiple of the target's variable k, or of row k of some weights."""

    factors: Sides
    weights: Weights | None = None


class Pair(NamedTuple):
    """Any other blocks, with a row for each cell."""

    positive: Block | None
    negative: Block | None


Part = Scaling | Weights | Pair


@dataclass(slots=True, eq=False)
class Table:
    """`radius` covers the error of P and of N. Outside `used`, both are exactly zero in every box.

    `rough` marks the cells that have a number which is not short, if the space looks for those.
    `derived` keeps what is made from the table.
    """

    space: Space
    source: int
    constants: Sides
    radius: Floats | None
    parts: dict[int, Part]
    used: Indices | None
    rough: Floats | None
    derived: dict[object, Any]


def table_of(frame: Frame, split: SignSplit, source: int) -> Table | None:
    """P and N are the split's `sides`. There is none if some cell meets a fault."""
    key = split.sides, source, frame.step.layer if split.by_step else None
    tables = frame.run.tables
    if key not in tables:
        try:
            positive, negative = on_cells(frame, source, split.variable, *split.sides)
        except ProgramError:
            tables[key] = None
            return None
        # Fields that hold one value, as those of an affine layer often do, share a table.
        # Holding the values keeps their identities from being reused.
        same_values = source, id(positive), id(negative)
        if same_values not in tables:
            table = tabulated(frame.space, source, positive, negative)
            tables[same_values] = table, positive, negative
        tables[key] = tables[same_values][0]
    found: Table | None = tables[key]
    return found


def on_cells(frame: Frame, source: int, variable: Node, *nodes: Node) -> list[Value]:
    """The values of some nodes, where a parameter is each cell of a source."""
    run = frame.run
    if source in run.fields and source not in run.unset:
        fields = run.fields[source]
        found = [fields[n.data] for n in nodes if n.op is Op.FIELD and n.args[0] is variable]
        if len(found) == len(nodes):
            return found
    cells = run.frame(frame.step, source)
    cells.memo[variable] = Variables(source, cells.cells)
    return [cells.value(node) for node in nodes]


def tabulated(space: Space, source: int, first: Value, second: Value) -> Table:
    positive = as_form(first, space)
    negative = positive if second is first else as_form(second, space)
    radius, other = positive.constant.radius, negative.constant.radius
    if other is not None and other is not radius:
        radius = other if radius is None else np.maximum(radius, other)
    constants = _sides(positive.constant.value, negative.constant.value)
    grid, parts = space.grid(source), {}
    for target in {**positive.blocks, **negative.blocks}:
        parts[target] = _part(positive.blocks.get(target), negative.blocks.get(target), grid)
    used = _used(space, grid, constants.size if radius is None else constants.size + radius, parts)
    rough = _rough(positive, negative) if space.dyadic else None
    return Table(space, source, constants, radius, parts, used, rough, {})


def _sides(positive: Floats, negative: Floats) -> Sides:
    if positive is negative or positive is ZERO.value:
        return Sides(positive, negative, np.abs(negative))
    return Sides(positive, negative, np.maximum(np.abs(positive), np.abs(negative)))


def _rough(positive: Form, negative: Form) -> Floats:
    return np.where(positive.is_dyadic() & negative.is_dyadic(), 0.0, 1.0)


def _part(a: Block | None, b: Block | None, grid: Grid) -> Part:
    if a is not None and b is not None and same(a, b):
        if isinstance(a, Shared) and _is_in_place(a, grid):
            return a.weights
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
        astray = block.columns is not grid.variable and anywhere(
            np.logical_and(block.columns != grid.variable, block.values)
        )
        return None if astray else (block.values, None)
    if isinstance(block, Masked) and _is_in_place(block, grid):
        return block.kept.astype(float), block.rows.weights
    if isinstance(block, Shared) and _is_in_place(block, grid):
        return grid.identity.values, block.weights
    return None


def _used(space: Space, grid: Grid, sizes: Floats, parts: dict[int, Part]) -> Indices | None:
    for part in parts.values():
        if isinstance(part, Weights):
            return None
        if isinstance(part, Scaling):
            sizes = sizes + part.factors.size
            continue
        for block in filter(None, part):
            if not isinstance(block, Explicit):
                return None
            sizes = sizes + block.row_any(block.values != 0)
    return space.columns(sizes if sizes.ndim else np.full(len(grid.cells), sizes))


def composed(table: Table, inner: Table) -> Table | None:
    """One table for replacing a source by `table`, and then one of its targets by `inner`.

    There is one if `table` scales that target's variables, and `inner` is an affine layer's. With
    P = a + p x and N = b + n x, and x replaced by P' + W y or N' + W y according to its sign,

        P = a + p (p > 0 ? P' : N') + p W y        N = b + n (n > 0 ? N' : P') + n W y.

    An error in P' or N' is multiplied by at most the size of p and n.
    """
    parts = dict(table.parts)
    scaling = parts.pop(inner.source)
    if not isinstance(scaling, Scaling) or scaling.weights or len(inner.parts) != 1:
        return None
    ((target, weights),) = inner.parts.items()
    if not isinstance(weights, Weights):
        return None
    factors = scaling.factors
    p, n, size = factors.positive, factors.negative, factors.size
    if (direct := parts.get(target)) is not None:
        if not isinstance(direct, Scaling) or direct.weights is not weights:
            return None
        more = direct.factors
        factors = Sides(p + more.positive, n + more.negative, size + more.size)
    parts[target] = Scaling(factors, weights)
    outer, first, second = table.constants, inner.constants.positive, inner.constants.negative
    if first is not second:
        first, second = np.where(p > 0, first, second), np.where(n > 0, second, first)
    sizes = outer.size + size * inner.constants.size
    constants = Sides(outer.positive + p * first, outer.negative + n * second, sizes)
    radius = table.radius
    if inner.radius is not None:
        radius = size * inner.radius + (0 if radius is None else radius)
    return Table(table.space, table.source, constants, radius, parts, table.used, None, {})
