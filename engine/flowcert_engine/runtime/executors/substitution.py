"""Replacing a block's terms by a table, as matrix products.

With P(n) for positive coefficients and N(n) for negative ones, the terms A of a block become

    max(A, 0) P + min(A, 0) N  =  A (P + N) / 2 + |A| (P - N) / 2.

Let size[n] bound the constant plus the sum of |coefficient| * magnitude, in P(n) and in N(n). On
its way into the result a number is rounded in one sum over the source, and at most OTHER_ROUNDINGS
times besides. So rounding costs at most |A| . error, where error = gamma * size + radius, and its
whole account is one more product of a matrix and a vector.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.numerics.rounding import DYADIC_TERMS, HALF, NEGLIGIBLE, SAFETY, gamma
from flowcert_engine.runtime.blocks.kinds import Block, Dense, Explicit, Lookup
from flowcert_engine.runtime.blocks.products import multiply_blocks
from flowcert_engine.runtime.blocks.weights import Shared, Weights
from flowcert_engine.runtime.values.forms import Accumulator, has_dyadic_rows, term_sizes
from flowcert_engine.runtime.values.numbers import ZERO, all_finite, anywhere
from flowcert_engine.runtime.values.space import Rows
from flowcert_engine.runtime.values.tables import Pair, Part, Scaling, Sides, Table

# Two in composing tables, one in halving, one in adding the error, two in scaling, and room.
OTHER_ROUNDINGS = 8


@dataclass(eq=False)
class _Halved:
    """A Scaling's (P + N) / 2, and (P - N) / 2 unless that is zero. Outside `used` both are."""

    middle: Lookup
    half: Lookup | None
    used: Indices | None
    weights: Weights | None

    @cached_property
    def changed(self) -> Lookup:
        """Not zero where a coefficient changes, as that of an active ReLU does not."""
        change = np.abs(self.middle.flat - 1)
        return Lookup(change if self.half is None else change + np.abs(self.half.flat), 1)


def substitution(table: Table | None, swapped: bool, direction: int = 0) -> "Substitution | None":
    """With a `direction` of -1 or 1, the result may be moved that way by its error.

    There is none if some cell has no finite entry, since its coefficient may well be zero.
    """
    if table is None:
        return None
    lean, derived = -direction if swapped else direction, table.derived
    if lean not in derived:
        made = Substitution(table, lean)
        derived[lean] = made if made.is_finite else None
    found: Substitution | None = derived[lean]
    return found


class Substitution:
    """A lower and an upper bound share one, as swapping P and N only negates (P - N) / 2.

    With a `lean` of -1 or 1, that many times the error rides along with (P - N) / 2, and costs no
    product of its own.
    """

    def __init__(self, table: Table, lean: int) -> None:
        self.space, self.source, self.lean = table.space, table.source, lean
        self.used, self._grid = table.used, table.space.grid(table.source)
        self.parts: dict[int, _Halved | Weights | Pair] = {}
        self._reads_entries = False
        for target, part in table.parts.items():
            self.parts[target] = self._halved(part) if isinstance(part, Scaling) else part
            self._reads_entries |= not isinstance(part, Pair)
        middle, half = _halves(table.constants)
        self.middle = self._lookup(middle) if middle.ndim or middle else None
        self.half = self._account(table, half)

    def _account(self, table: Table, half: Floats | None) -> Lookup | None:
        """Works out the error, and gives the constants' half with its share of that."""
        size = table.constants.size
        for target, part in table.parts.items():
            size = size + self._size_of(target, part)
        count = self.space.sizes[self.source] + OTHER_ROUNDINGS
        self._size = size if table.radius is None else size + table.radius
        error = size * gamma(count) + self.space.underflow
        error = error if table.radius is None else error + table.radius * SAFETY
        self.is_finite = all_finite(error)
        if self.lean:
            ride = np.add if self.lean > 0 else np.subtract
            return self._lookup(ride(ZERO.value if half is None else half, error))
        self._error = self._lookup(error)
        self._reads_neurons = max(table.parts, default=-1) >= 0
        self._rough = None if table.rough is None else self._lookup(table.rough)
        return None if half is None or not np.count_nonzero(half) else self._lookup(half)

    def _size_of(self, target: int, part: Part) -> Floats:
        """Each cell's sum of |coefficient| * magnitude."""
        space, cells, box = self.space, self._grid.cells, self._grid.box
        if isinstance(part, Pair):
            blocks = {id(block): block for block in part if block is not None}.values()
            return reduce(np.add, [term_sizes({target: b}, Rows(space, box)) for b in blocks])
        if isinstance(part, Weights):
            return Shared(part.absolute, cells).dot(space.magnitude(target), box)
        if part.weights is None:
            return part.factors.size * space.magnitude(target).flat
        # A row of weights stands in for a variable, whose coefficient may underflow.
        rows = self._size_of(target, part.weights)
        space.allow_for(rows)
        return part.factors.size * (rows + space.underflow)

    def _halved(self, part: Scaling) -> _Halved:
        middle, half = _halves(part.factors)
        boxes, used = self.space.boxes, self.space.columns(part.factors.size)
        halves = None if half is None or not np.count_nonzero(half) else Lookup(half, boxes)
        return _Halved(Lookup(middle, boxes), halves, used, part.weights)

    def _lookup(self, values: Floats) -> Lookup:
        if not values.ndim:
            values = np.full(len(self._grid.cells), values)
        return Lookup(values, self.space.boxes)

    @cached_property
    def gain(self) -> Floats:
        """For each box, the most by which an error in the coefficients can grow."""
        ratios = self._lookup(self._size).values / self.space.magnitude(self.source).values
        largest: Floats = ratios.max(axis=1)
        return np.maximum(largest * SAFETY, 1.0)

    def width_after(self, block: Block) -> int:
        """About how many entries a row of this block takes while it is replaced."""
        width = block.width
        for target, part in self.parts.items():
            if isinstance(part, Pair):
                spread = sum(each.width for each in part if each is not None)
                width = max(width, min(self.space.sizes[target], block.width * spread))
            elif weights := part if isinstance(part, Weights) else part.weights:
                width = max(width, weights.width_after(block))
        return width

    def add_to(
        self, total: Accumulator, block: Block, wanted: Mapping[int, Indices | None], swapped: bool
    ) -> None:
        """Adds the block's terms, replaced. Columns of a target that are not wanted may go."""
        box = total.at.box
        if self._reads_entries:
            block = block.explicit(self.used)
        if self.middle is not None:
            total.constants.append(block.dot(self.middle, box))
        spare = block is total.scratch
        size = self._absolute(block, spare)
        if not self.lean:
            total.errors.append(self._rounding_error(size, box))
        if self.half is not None:
            spread = size.dot(self.half, box)
            total.constants.append(-spread if swapped else spread)
        for target, part in self.parts.items():
            columns = wanted.get(target)
            if isinstance(part, Pair):
                for product in _products(block, *(part[::-1] if swapped else part), box):
                    total.add_block(target, product, columns)
                continue
            assert isinstance(block, Explicit) and isinstance(size, Explicit)
            rows = block
            if isinstance(part, _Halved):
                rows = self._scaled(rows, size, part, box, swapped, spare)
            if weights := part if isinstance(part, Weights) else part.weights:
                rows = weights.pulled_back(rows, columns)
            total.add_block(target, rows, columns)
            total.scratch = rows

    def _absolute(self, block: Block, spare: bool) -> Block:
        """In place, if the block is `spare` and no part needs its signs."""
        if not spare or self.parts:
            return block.absolute()
        np.abs(values := block.explicit().values, values)
        return block

    def _rounding_error(self, size: Block, box: Indices) -> Floats:
        error = size.dot(self._error, box) + self.space.underflow
        if self._rough is not None and size.size <= DYADIC_TERMS:
            error[has_dyadic_rows(size.explicit()) & (size.dot(self._rough, box) == 0)] = 0
        if not self._reads_neurons and anywhere(error < NEGLIGIBLE):
            # Zero stays exact, or no test could tell its sign. Only a neuron's magnitude could have
            # made a size underflow to zero.
            error[size.dot(self._lookup(np.sign(self._size)), box) == 0] = 0
        return error

    def _scaled(
        self,
        block: Explicit,
        size: Explicit,
        part: _Halved,
        box: Indices,
        swapped: bool,
        spare: bool,
    ) -> Explicit:
        """Unless another part needs them, it overwrites `size`, and a `spare` block too."""
        alone = len(self.parts) == 1
        if part.used is not None and isinstance(block, Dense) and block.columns is None:
            block, spare = block.to_dense(part.used), True
            size = block.absolute()
        if isinstance(block, Dense) and self.space.boxes == 1 and np.isfortran(block.values):
            changed = part.changed.at(block.columns).nonzero()[0]
            if 2 * len(changed) < block.width:
                values = block.values if spare and alone else block.values.copy("F")
                some = values.T.take(changed, 0)
                spread = (
                    0
                    if part.half is None
                    else np.abs(some) * part.half.at(block.columns)[changed, None]
                )
                some *= part.middle.at(block.columns)[changed, None]
                values.T[changed] = (np.subtract if swapped else np.add)(some, spread, some)
                return block if values is block.values else block.with_values(values)
        middle = block.gather(part.middle, box)
        values = np.multiply(block.values, middle, block.values if spare and alone else None)
        if part.half is not None:
            half = block.gather(part.half, box)
            spread = np.multiply(size.values, half, size.values if alone else None)
            (np.subtract if swapped else np.add)(values, spread, values)
        return block if values is block.values else block.with_values(values)


def _halves(sides: Sides) -> tuple[Floats, Floats | None]:
    """(P + N) / 2, and (P - N) / 2 unless they are one array."""
    positive, negative = sides.positive, sides.negative
    if positive is negative:
        return positive, None
    return (positive + negative) * HALF, (positive - negative) * HALF


def _products(block: Block, a: Block | None, b: Block | None, box: Indices) -> list[Explicit]:
    if a is b and a is not None:
        return [multiply_blocks(block, a, box)]
    rows = block.explicit()
    return [
        multiply_blocks(rows.with_values(clip(rows.values, 0)), side, box)
        for side, clip in ((a, np.maximum), (b, np.minimum))
        if side is not None
    ]
