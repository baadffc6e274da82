"""The coefficients that a batch of linear forms has on one layer, or on one group of symbols.

A block has a row for each form. Its `values` may have any layout, so that code which works entry
by entry is written once, with `gather` and `per_row` to line other arrays up with them.
"""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask

# No single array may have more entries than this, which is a gigabyte.
MAX_ENTRIES = 2**27
# An entry of a sparse block costs about as much as this many of a dense one.
SPARSE_COST = 6
# Leaving out fewer columns than this saves less than it costs.
DROPPED_SHARE = 0.1


def reserve(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise MemoryError


def runs(starts: Indices, lengths: Indices) -> Indices:
    """The ranges starts[k] <= i < starts[k] + lengths[k], one after another."""
    ends = np.cumsum(lengths)
    reserve(total := int(ends[-1]) if len(ends) else 0)
    shifts: Indices = np.repeat(starts - (ends - lengths), lengths)
    return np.arange(total) + shifts


def offsets(lengths: Indices) -> Indices:
    """Where each of some consecutive runs starts, and where the last ends."""
    return np.concatenate(([0], np.cumsum(lengths)))


def places_among(columns: Indices | None, size: int) -> Indices:
    """Each variable's place among some columns, or -1. So is the place of the variable -1."""
    places = np.full(size + 1, -1)
    chosen = np.arange(size) if columns is None else columns
    places[chosen] = np.arange(len(chosen))
    return places


def take_columns(values: Floats, places: Indices) -> Floats:
    """In the layout that the values have, by row or by column."""
    return values.T.take(places, 0).T if np.isfortran(values) else values.take(places, 1)


class Lookup:
    """A number for each variable in each box, with the views of it that blocks ask for."""

    __slots__ = ("_columns", "_narrow", "_whole", "boxes", "flat", "views")

    def __init__(self, flat: Floats, boxes: int) -> None:
        self.flat, self.boxes = flat, boxes
        self._columns: Indices | None = None
        self._narrow = self._whole = flat if boxes == 1 else flat.reshape(boxes, -1)
        self.views: dict[object, Floats] = {}

    @property
    def values(self) -> Floats:
        return self.flat.reshape(self.boxes, -1)

    def at(self, columns: Indices | None) -> Floats:
        """Some columns, without the axis of boxes if there is only one."""
        if columns is not self._columns:
            self._columns = columns
            self._narrow = self._whole if columns is None else self._whole.take(columns, -1)
        return self._narrow


class Block:
    """`size` is the number of variables. `box` arguments give the input box of each row."""

    __slots__ = ("size",)
    size: int

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of rows."""

    @property
    @abstractmethod
    def width(self) -> int:
        """About how many entries a row takes once it is explicit."""

    @abstractmethod
    def take(self, rows: Indices) -> "Block": ...

    @abstractmethod
    def absolute(self) -> "Block": ...

    @abstractmethod
    def dot(self, table: Lookup, box: Indices) -> Floats:
        """Each row's sum of coefficient times table entry."""

    @abstractmethod
    def explicit(self, live: Indices | None = None) -> "Explicit":
        """Columns that are not `live` may be left out."""

    def mirrored(self, live: Indices | None) -> "Explicit":
        """A new block in which each row is followed by its negation."""
        twice = self.explicit(live).take(np.arange(self.count).repeat(2))
        return twice.scaled(np.tile([1.0, -1.0], self.count))


class Explicit(Block):
    """A block that holds its own coefficients."""

    __slots__ = ("values",)
    values: Floats

    @abstractmethod
    def with_values(self, values: Floats) -> Self: ...

    @abstractmethod
    def take(self, rows: Indices) -> Self: ...

    @abstractmethod
    def gather(self, table: Lookup, box: Indices) -> Floats:
        """The table's entry for each of the values."""

    @abstractmethod
    def to_sparse(self) -> "Sparse":
        """The entries that are not zero."""

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return self.values.size // max(1, self.count)

    def explicit(self, live: Indices | None = None) -> Self:
        return self

    def absolute(self) -> Self:
        return self.with_values(np.abs(self.values))

    def per_row(self, factors: Floats) -> Floats:
        """A number for each row, lined up with the values."""
        return factors.reshape(factors.shape + (1,) * (self.values.ndim - factors.ndim))

    def row_any(self, mask: Mask) -> Mask:
        """Whether a mask of the values has an entry in each row."""
        return np.asarray(mask.reshape(self.count, self.width).any(axis=1))

    def scaled(self, factors: Floats) -> Self:
        return self.with_values(self.values * self.per_row(factors))

    def within(self, columns: Indices | None) -> "Explicit":
        """Other columns may be left out."""
        return self

    def support(self) -> Mask:
        """The variables on which some row may have a coefficient."""
        return places_among(self.to_sparse().columns, self.size)[:-1] >= 0

    def over_support(self, live: Indices | None) -> "Dense":
        """Over those of the `live` columns on which some row may have a coefficient."""
        support = self.support()
        columns = support.nonzero()[0] if live is None else live[support[live]]
        whole = self.size if live is None else len(live)
        return self.to_dense(columns if len(columns) < (1 - DROPPED_SHARE) * whole else live)

    def to_dense(self, columns: Indices | None = None) -> "Dense":
        """Over the given columns or all. Whatever lies outside them is lost."""
        return self.to_sparse().to_dense(columns)


class Diagonal(Explicit):
    """One entry a row."""

    __slots__ = ("columns",)

    def __init__(self, values: Floats, columns: Indices, size: int) -> None:
        self.values, self.columns, self.size = values, columns, size

    def with_values(self, values: Floats) -> Self:
        return type(self)(values, self.columns, self.size)

    def take(self, rows: Indices) -> Self:
        return type(self)(self.values[rows], self.columns[rows], self.size)

    def gather(self, table: Lookup, box: Indices) -> Floats:
        cells = self.columns if table.boxes == 1 else box * self.size + self.columns
        return table.flat[cells]

    def dot(self, table: Lookup, box: Indices) -> Floats:
        return self.values * self.gather(table, box)

    def scaled(self, factors: Floats) -> Self:
        return type(self)(self.values * factors, self.columns, self.size)

    def to_sparse(self) -> "Sparse":
        kept = self.values != 0
        return Sparse(self.values[kept], self.columns[kept], offsets(kept * 1), self.size)


class Dense(Explicit):
    """A matrix over distinct `columns` in any order, or over all. Other columns are zero."""

    __slots__ = ("columns",)

    def __init__(self, values: Floats, columns: Indices | None, size: int) -> None:
        self.values, self.columns, self.size = values, columns, size

    @property
    def width(self) -> int:
        width: int = self.values.shape[1]
        return width

    def absolute(self) -> Self:
        return type(self)(np.abs(self.values), self.columns, self.size)

    def with_values(self, values: Floats) -> Self:
        return type(self)(values, self.columns, self.size)

    def take(self, rows: Indices) -> Self:
        reserve(len(rows) * self.values.shape[1])
        return type(self)(take_columns(self.values.T, rows).T, self.columns, self.size)

    def mirrored(self, live: Indices | None) -> "Dense":
        reserve(2 * self.values.size)
        values = np.empty((2 * self.count, self.width))
        values[::2] = self.values
        np.negative(self.values, values[1::2])
        return self.with_values(values)

    def at(self, places: Indices) -> "Dense":
        """Some of its columns, by their places."""
        columns = places if self.columns is None else self.columns[places]
        return Dense(take_columns(self.values, places), columns, self.size)

    def trimmed(self) -> "Dense":
        """Without the columns that are all zero, if that saves enough."""
        places = np.flatnonzero(self.values.any(axis=0))
        return self.at(places) if len(places) < (1 - DROPPED_SHARE) * self.width else self

    def within(self, columns: Indices | None) -> "Dense":
        return self if columns is None else self.to_dense(columns)

    def support(self) -> Mask:
        return places_among(self.columns, self.size)[:-1] >= 0

    def gather(self, table: Lookup, box: Indices) -> Floats:
        entries = table.at(self.columns)
        return entries if entries.ndim == 1 else entries.take(box, axis=0)

    def dot(self, table: Lookup, box: Indices) -> Floats:
        entries = table.at(self.columns)
        alone = entries.ndim == 1
        sums: Floats = (
            self.values.dot(entries) if alone else np.vecdot(self.values, entries.take(box, axis=0))
        )
        return sums

    def to_sparse(self) -> "Sparse":
        kept = self.values != 0
        places = np.nonzero(kept)[1]
        columns = places if self.columns is None else self.columns[places]
        return Sparse(self.values[kept], columns, offsets(kept.sum(axis=1)), self.size)

    def to_dense(self, columns: Indices | None = None) -> "Dense":
        if columns is self.columns:
            return self
        if self.columns is None and columns is not None:
            return Dense(take_columns(self.values, columns), columns, self.size)
        places = places_among(self.columns, self.size)
        places = places[:-1] if columns is None else places[columns]
        reserve(self.count * len(places))
        if not self.width:
            return Dense(np.zeros((self.count, len(places))), columns, self.size)
        values = take_columns(self.values, places)
        values[:, (places < 0).nonzero()[0]] = 0
        return Dense(values, columns, self.size)


class Sparse(Explicit):
    """Row k has the entries from starts[k] to starts[k + 1], each in a column of its own."""

    __slots__ = ("columns", "starts")

    def __init__(self, values: Floats, columns: Indices, starts: Indices, size: int) -> None:
        self.values, self.columns, self.starts, self.size = values, columns, starts, size

    @classmethod
    def from_scipy(cls, matrix: Any) -> Explicit:
        """A dense block where that is the cheaper form."""
        rows = matrix.tocsr()
        columns, starts = rows.indices.astype(np.intp), rows.indptr.astype(np.intp)
        return cls(rows.data, columns, starts, rows.shape[1]).compact()

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        arrays = (self.values, self.columns, self.starts)
        return csr_array(arrays, shape=(self.count, self.size), copy=True)

    def compact(self) -> Explicit:
        return self.to_dense() if SPARSE_COST * len(self.values) >= self.count * self.size else self

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @property
    def rows(self) -> Indices:
        return np.repeat(np.arange(self.count), np.diff(self.starts))

    def with_values(self, values: Floats) -> Self:
        return type(self)(values, self.columns, self.starts, self.size)

    def take(self, rows: Indices) -> Self:
        lengths = self.starts[rows + 1] - self.starts[rows]
        kept = runs(self.starts[rows], lengths)
        return type(self)(self.values[kept], self.columns[kept], offsets(lengths), self.size)

    def where(self, kept: Mask) -> "Sparse":
        starts = offsets(kept * 1)[self.starts]
        return Sparse(self.values[kept], self.columns[kept], starts, self.size)

    def gather(self, table: Lookup, box: Indices) -> Floats:
        return table.values[np.repeat(box, np.diff(self.starts)), self.columns]

    def dot(self, table: Lookup, box: Indices) -> Floats:
        products = self.values * self.gather(table, box)
        return np.bincount(self.rows, products, self.count).astype(float, copy=False)

    def per_row(self, factors: Floats) -> Floats:
        return np.repeat(factors, np.diff(self.starts)) if factors.ndim else factors

    def row_any(self, mask: Mask) -> Mask:
        return np.bincount(self.rows[mask], minlength=self.count) > 0

    def to_sparse(self) -> "Sparse":
        return self.where(self.values != 0)

    def to_dense(self, columns: Indices | None = None) -> Dense:
        width = self.size if columns is None else len(columns)
        reserve(self.count * width)
        places = places_among(columns, self.size)[self.columns]
        matrix, kept = np.zeros((self.count, width)), places >= 0
        matrix[self.rows[kept], places[kept]] = self.values[kept]
        return Dense(matrix, columns, self.size)
