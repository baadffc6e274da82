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
from flowcert_engine.plan.tables import Pair, Scaling, Sides
from flowcert_engine.runtime.blocks.kinds import Block, Dense, Diagonal, Explicit, Lookup, Sparse
from flowcert_engine.runtime.blocks.patches import Patches
from flowcert_engine.runtime.blocks.products import multiply_blocks
from flowcert_engine.runtime.blocks.sparse import SparseMatrix
from flowcert_engine.runtime.blocks.weights import Shared
from flowcert_engine.runtime.values.forms import Accumulator, has_dyadic_rows, term_sizes
from flowcert_engine.runtime.values.numbers import ZERO, all_finite, anywhere
from flowcert_engine.runtime.values.space import Rows, Space
from flowcert_engine.runtime.values.tables import Part, Table

# Two in composing tables, one in halving, one in adding the error, two in scaling, and room.
OTHER_ROUNDINGS = 8


class Substitutions(dict[tuple[Table, int], "Substitution | None"]):
    """By table and `error_sign`. There is none for a table with an entry that is not finite.

    That entry's coefficient may well be zero, which only going term by term can tell.
    """

    def __init__(self, space: Space) -> None:
        self._space = space

    def __missing__(self, key: tuple[Table, int]) -> "Substitution | None":
        made = Substitution(self._space, *key)
        found = self[key] = made if made.is_finite else None
        return found


class Substitution:
    """A lower and an upper bound share one, as swapping P and N only negates (P - N) / 2.

    A bound that may be moved one way has an `error_sign` of -1 or 1. Since |A| multiplies both the
    error and the constants' (P - N) / 2, the error is then added to those with that sign, and costs
    no product of its own. With a sign of 0 it goes into the result's radius.
    """

    def __init__(self, space: Space, table: Table, error_sign: int) -> None:
        self._space, self.table, self._grid = space, table, space.grid(table.source)
        self._factors: dict[int, _Factors] = {}
        self._matrices: dict[Block, SparseMatrix] = {}
        size, radius, self._reads_entries = table.constants.size, table.radius, False
        for target, part in table.parts.items():
            size = size + self._size_of(target, part)
            if isinstance(part, Scaling):
                self._reads_entries = True
                if part.factors:
                    self._factors[target] = _Factors.of(part.factors, space)
        self._size = size if radius is None else size + radius
        error = size * gamma(space.sizes[table.source] + OTHER_ROUNDINGS) + space.underflow
        error = error if radius is None else error + radius * SAFETY
        self.is_finite = all_finite(error)
        middle, half = _halves(table.constants)
        if error_sign:
            half = (np.add if error_sign > 0 else np.subtract)(
                ZERO.value if half is None else half, error
            )
        self._middle = self._lookup(middle) if np.count_nonzero(middle) else None
        self._half = None if half is None else self._lookup(half)
        self._error = None if error_sign else self._lookup(error)

    def _size_of(self, target: int, part: Part) -> Floats:
        """Each cell's sum of |coefficient| * magnitude."""
        space, cells, box = self._space, self._grid.cells, self._grid.box
        if isinstance(part, Pair):
            blocks = dict.fromkeys(filter(None, (part.positive, part.negative)))
            return reduce(np.add, [term_sizes({target: b}, Rows(space, box)) for b in blocks])
        if part.weights is None:
            sizes = space.magnitude(target).flat
        else:
            sizes = Shared(part.weights.absolute, cells).dot(space.magnitude(target), box)
            if part.factors:
                # A row of weights stands in for a variable, whose coefficient may underflow.
                space.allow_for(sizes)
                sizes = sizes + space.underflow
        return part.factors.size * sizes if part.factors else sizes

    def _lookup(self, values: Floats) -> Lookup:
        if not values.ndim:
            values = np.full(len(self._grid.cells), values)
        return Lookup(values, self._space.boxes)

    @cached_property
    def amplification(self) -> Floats:
        """For each box, the largest factor by which the radius of a block's form can grow.

        A radius r allows errors d[n] in the coefficients with sum |d[n]| magnitude[n] <= r. The
        substitution is Lipschitz in coefficient n with the constant size[n], also across a change
        of sign, so its result is off by at most sum |d[n]| size[n] <= r max size[n] / magnitude[n].
        """
        magnitudes = self._space.magnitude(self.table.source).values
        largest: Floats = (self._lookup(self._size).values / magnitudes).max(axis=1)
        return np.maximum(largest * SAFETY, 1.0)

    def add_to(
        self, total: Accumulator, block: Block, live: Mapping[int, Indices | None], swapped: bool
    ) -> None:
        """Adds the block's terms, replaced. Columns of a target that are not `live` may go."""
        box, parts = total.at.box, self.table.parts
        if self._reads_entries:
            block = block.explicit(self.table.live)
        if self._middle is not None:
            total.constants.append(block.dot(self._middle, box))
        owned = block is total.owned and len(parts) <= 1
        if owned and not parts and isinstance(block, Explicit):
            size: Block = block.with_values(np.abs(block.values, block.values))
        else:
            size = block.absolute()
        if self._error is not None:
            total.errors.append(self._rounding_error(size, self._error, box))
        if self._half is not None:
            spread = size.dot(self._half, box)
            total.spreads.append(len(total.constants))
            total.constants.append(-spread if swapped else spread)
        for target, part in parts.items():
            if isinstance(part, Pair):
                for product in self._products(block, part, swapped, box):
                    total.add_block(target, product, live.get(target))
                continue
            assert isinstance(block, Explicit) and isinstance(size, Explicit)
            rows = block
            if factors := self._factors.get(target):
                rows = factors.times(block, size if len(parts) == 1 else None, box, swapped, owned)
            if part.weights:
                rows = part.weights.pulled_back(rows, live.get(target))
            total.add_block(target, rows, live.get(target))
            total.owned = rows

    def _products(
        self, block: Block, pair: Pair[Block], swapped: bool, box: Indices
    ) -> list[Explicit]:
        if pair.positive is pair.negative and pair.positive is not None:
            return [self._product(block, pair.positive, box)]
        rows = block.explicit()
        clips = (np.minimum, np.maximum) if swapped else (np.maximum, np.minimum)
        return [
            self._product(rows.with_values(clip(rows.values, 0)), side, box)
            for side, clip in zip((pair.positive, pair.negative), clips, strict=True)
            if side is not None
        ]

    def _product(self, block: Block, side: Block, box: Indices) -> Explicit:
        """In a single box a sparse side is one matrix, which every chunk of rows comes back to."""
        shared = self._space.boxes == 1 and isinstance(side, Sparse | Diagonal)
        if not (shared and isinstance(block, Dense | Patches)):
            return multiply_blocks(block, side, box)
        if side not in self._matrices:
            self._matrices[side] = SparseMatrix(side.explicit().to_sparse())
        return self._matrices[side].pulled_back(block)

    def _rounding_error(self, size: Block, errors: Lookup, box: Indices) -> Floats:
        error, inexact = size.dot(errors, box) + self._space.underflow, self.table.inexact
        if inexact is not None and size.size <= DYADIC_TERMS:
            exact = size.dot(self._lookup(inexact), box) == 0
            error[exact & has_dyadic_rows(size.explicit())] = 0
        if max(self.table.parts, default=-1) < 0 and anywhere(error < NEGLIGIBLE):
            # Zero stays exact, or no test could tell its sign. Only a neuron's magnitude could have
            # made a size underflow to zero, and this table reads no neuron.
            error[size.dot(self._lookup(np.sign(self._size)), box) == 0] = 0
        return error


def width_after(table: Table, block: Block, space: Space) -> int:
    """About how many entries a row of this block takes while it is replaced."""
    width = block.width
    for target, part in table.parts.items():
        if isinstance(part, Pair):
            spread = sum(each.width for each in (part.positive, part.negative) if each)
            width = max(width, min(space.sizes[target], block.width * spread))
        elif part.weights:
            width = max(width, part.weights.width_after(block))
    return width


@dataclass(eq=False)
class _Factors:
    """A scaling's (P + N) / 2, and (P - N) / 2 unless that is zero. Outside `live` both are."""

    middle: Lookup
    half: Lookup | None
    live: Indices | None

    @staticmethod
    def of(sides: Sides, space: Space) -> "_Factors":
        middle, half = _halves(sides)
        halves = None if half is None else Lookup(half, space.boxes)
        return _Factors(Lookup(middle, space.boxes), halves, space.columns(sides.size))

    @cached_property
    def _changes(self) -> Lookup:
        """Not zero where a coefficient changes, as that of an active ReLU does not."""
        change = np.abs(self.middle.flat - 1)
        return Lookup(change if self.half is None else change + np.abs(self.half.flat), 1)

    def times(
        self, block: Explicit, size: Explicit | None, box: Indices, swapped: bool, owned: bool
    ) -> Explicit:
        """It overwrites `size`, which is the block's absolute value, and an `owned` block."""
        if self.live is not None and isinstance(block, Dense) and block.columns is None:
            block, size, owned = block.to_dense(self.live), None, True
        if isinstance(block, Dense) and self.middle.boxes == 1 and np.isfortran(block.values):
            places = self._changes.at(block.columns).nonzero()[0]
            if 2 * len(places) < block.width:
                values = block.values if owned else block.values.copy("F")
                values.T[places] = self._scaled(block.at(places), None, box, swapped, True).T
                return block.with_values(values)
        return block.with_values(self._scaled(block, size, box, swapped, owned))

    def _scaled(
        self, block: Explicit, size: Explicit | None, box: Indices, swapped: bool, owned: bool
    ) -> Floats:
        spread = None
        if self.half is not None:
            spread = (size or block.absolute()).values
            spread *= block.gather(self.half, box)
        result = block.values if owned else None
        values: Floats = np.multiply(block.values, block.gather(self.middle, box), result)
        if spread is not None:
            (np.subtract if swapped else np.add)(values, spread, values)
        return values


def _halves(sides: Sides) -> tuple[Floats, Floats | None]:
    """(P + N) / 2, and (P - N) / 2 unless it is zero."""
    positive, negative, _ = sides
    if positive is negative:
        return positive, None
    half = (positive - negative) * HALF
    return (positive + negative) * HALF, half if np.count_nonzero(half) else None
