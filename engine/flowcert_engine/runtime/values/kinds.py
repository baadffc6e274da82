"""Every kind of value that a node can have, and how rows of them are put together.

A value may be of a narrower kind than its type, such as a number where a `PolyExp` is expected.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from flowcert_engine.arrays import Indices, Mask
from flowcert_engine.runtime.blocks.kinds import Block, Diagonal, offsets, runs
from flowcert_engine.runtime.blocks.products import merge_blocks, scatter
from flowcert_engine.runtime.values import constraints, forms, numbers
from flowcert_engine.runtime.values.constraints import Constraints
from flowcert_engine.runtime.values.forms import Form, is_zero
from flowcert_engine.runtime.values.numbers import ZERO, Number, Truth
from flowcert_engine.runtime.values.space import Rows, Space


@dataclass(slots=True, eq=False)
class Variables:
    """A neuron or a symbol in each row, as a cell of its source. Rows may differ in source."""

    source: int | Indices
    cells: Indices

    def take(self, rows: Indices) -> "Variables":
        source = self.source if isinstance(self.source, int) else self.source[rows]
        return Variables(source, self.cells[rows])

    def by_source(self) -> list[tuple[Indices, "Variables"]]:
        sources = np.broadcast_to(self.source, self.cells.shape)
        groups = [(int(each), np.flatnonzero(sources == each)) for each in np.unique(sources)]
        return [(rows, Variables(source, self.cells[rows])) for source, rows in groups]


class Items(NamedTuple):
    """A list in each row: row k has the rows of `items` from starts[k] to starts[k + 1].

    A `doubtful` item may or may not be there, as rounding hides whether `argmax` keeps it.
    """

    starts: Indices
    items: "Value"
    doubtful: Mask | None = None

    @property
    def lengths(self) -> Indices:
        return np.diff(self.starts)

    @property
    def owners(self) -> Indices:
        return np.repeat(np.arange(len(self.starts) - 1), self.lengths)

    def take(self, rows: Indices) -> "Items":
        lengths = self.lengths[rows]
        kept = runs(self.starts[rows], lengths)
        doubtful = None if self.doubtful is None else self.doubtful[kept]
        return Items(offsets(lengths), self.items.take(kept), doubtful)


Value = Number | Truth | Variables | Form | Constraints | Items
# Values for some of the rows, which together cover each row once.
Parts = Sequence[tuple[Indices, Value]]
_FORMS = Number, Form


def as_form(value: Value, space: Space) -> Form:
    if isinstance(value, Form):
        return value
    if isinstance(value, Number):
        return Form(value, {})
    assert isinstance(value, Variables)
    if not isinstance(value.source, int):
        parts = [(rows, as_form(each, space)) for rows, each in value.by_source()]
        return _merge_forms(parts, len(value.cells))
    grid = space.grid(value.source)
    block = grid.identity
    if value.cells is not grid.cells:
        block = Diagonal(np.ones(len(value.cells)), grid.variable[value.cells], block.size)
    return Form(ZERO, {value.source: block})


def simplest(form: Form) -> Form | Number:
    return form if form.blocks else form.constant


def as_constraints(value: Value, count: int) -> Constraints:
    if isinstance(value, Truth):
        return constraints.from_truth(value, count)
    assert isinstance(value, Constraints)
    return value


def merge(parts: Parts, count: int, space: Space) -> Value:
    kinds = {type(value) for _, value in parts}
    same: Any = parts
    if kinds <= {Number}:
        return _merge_numbers(same, count)
    if kinds == {Truth}:
        surely, maybe = (_column(same, count, name) for name in ("surely", "maybe"))
        return Truth(surely, surely if (surely == maybe).all() else maybe)
    if kinds == {Variables}:
        first = same[0][1].source
        alike = all(isinstance(v.source, int) and np.all(v.source == first) for _, v in same)
        return Variables(
            first if alike else _column(same, count, "source"), _column(same, count, "cells")
        )
    if kinds == {Items}:
        return _merge_lists(same, count, space)
    if Constraints in kinds:
        lifted = [(rows, as_constraints(value, len(rows))) for rows, value in parts]
        return Constraints(_column(lifted, count, "formulas"))
    return _merge_forms([(rows, as_form(value, space)) for rows, value in parts], count)


def blend(mask: Mask, a: Value, b: Value, space: Space) -> Value:
    """The rows of `a` where the mask is set, and of `b` elsewhere."""
    if isinstance(a, Number) and isinstance(b, Number):
        return _blend_numbers(mask, a, b)
    if isinstance(a, _FORMS) or isinstance(b, _FORMS):
        first, second = as_form(a, space), as_form(b, space)
        if (blocks := _blend_diagonals(mask, first.blocks, second.blocks)) is not None:
            return Form(_blend_numbers(mask, first.constant, second.constant), blocks)
    taken, others = mask.nonzero()[0], (~mask).nonzero()[0]
    return merge([(taken, a.take(taken)), (others, b.take(others))], len(mask), space)


def _blend_numbers(mask: Mask, a: Number, b: Number) -> Number:
    if a is b:
        return a
    value, zero = np.where(mask, a.value, b.value), ZERO.value
    if a.radius is None and b.radius is None:
        return Number(value)
    radii = zero if a.radius is None else a.radius, zero if b.radius is None else b.radius
    return Number(value, np.where(mask, *radii))


def _blend_diagonals(
    mask: Mask, a: Mapping[int, Block], b: Mapping[int, Block]
) -> dict[int, Block] | None:
    """There is no result unless the blocks of each source are diagonals on the same columns."""
    blocks: dict[int, Block] = {}
    for source, block in a.items():
        other = b.get(source)
        if not isinstance(block, Diagonal):
            return None
        if other is None:
            values = np.where(mask, block.values, ZERO.value)
        elif isinstance(other, Diagonal) and other.columns is block.columns:
            values = np.where(mask, block.values, other.values)
        else:
            return None
        blocks[source] = Diagonal(values, block.columns, block.size)
    for source, block in b.items():
        if not isinstance(block, Diagonal):
            return None
        if source not in a:
            values = np.where(mask, ZERO.value, block.values)
            blocks[source] = Diagonal(values, block.columns, block.size)
    return blocks


def _column(parts: Any, count: int, name: str) -> Any:
    return scatter([(rows, np.asarray(getattr(value, name))) for rows, value in parts], count)


def _merge_numbers(parts: Sequence[tuple[Indices, Number]], count: int) -> Number:
    value = radius = None
    for rows, number in parts:
        if not is_zero(number):
            value = np.zeros(count) if value is None else value
            value[rows] = number.value
        if number.radius is not None:
            radius = np.zeros(count) if radius is None else radius
            radius[rows] = number.radius
    return ZERO if value is None else Number(value, radius)


def _merge_forms(parts: Sequence[tuple[Indices, Form]], count: int) -> Form:
    blocks = {}
    for source in dict.fromkeys(source for _, form in parts for source in form.blocks):
        having = [(rows, form.blocks[source]) for rows, form in parts if source in form.blocks]
        blocks[source] = merge_blocks([r for r, _ in having], [b for _, b in having], count)
    return Form(_merge_numbers([(rows, form.constant) for rows, form in parts], count), blocks)


def _merge_lists(parts: Sequence[tuple[Indices, Items]], count: int, space: Space) -> Items:
    lengths = np.zeros(count, np.intp)
    for rows, each in parts:
        lengths[rows] = each.lengths
    starts = offsets(lengths)
    return gathered([(starts[rows], each) for rows, each in parts], starts, space)


def gathered(parts: Sequence[tuple[Indices, Items]], starts: Indices, space: Space) -> Items:
    """Lists made of others, each of whose rows is copied to the item that its part names."""
    placed, count = [(runs(first, each.lengths), each) for first, each in parts], int(starts[-1])
    doubtful = np.zeros(count, bool)
    for places, each in placed:
        doubtful[places] = False if each.doubtful is None else each.doubtful
    items = merge_present([(places, each.items) for places, each in placed], count, space)
    return Items(starts, items, doubtful if doubtful.any() else None)


def merge_present(parts: Parts, count: int, space: Space) -> Value:
    """Like `merge`, where parts may have no rows. The value of such a part may be anything."""
    present = [(rows, value) for rows, value in parts if len(rows)]
    return present[0][1] if len(present) == 1 else merge(present, count, space)


def join(a: Value, b: Value, at: Rows) -> Value:
    """A value that covers both, for rows in which a condition is too close to call."""
    if isinstance(a, Number) and isinstance(b, Number):
        return numbers.join(a, b)
    if isinstance(a, Truth) and isinstance(b, Truth):
        return Truth(a.surely & b.surely, a.maybe | b.maybe)
    if isinstance(a, Constraints) or isinstance(b, Constraints):
        count = len(at.box)
        return constraints.connect("either", as_constraints(a, count), as_constraints(b, count))
    return forms.join(as_form(a, at.space), as_form(b, at.space), at)
