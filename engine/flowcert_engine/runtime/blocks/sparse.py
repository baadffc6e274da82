"""Blocks times a sparse matrix, such as a layer that shuffles, subtracts or weighs tokens."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.runtime.blocks.kinds import (
    DROPPED_SHARE,
    SPARSE_COST,
    Dense,
    Explicit,
    Sparse,
    reserve,
)
from flowcert_engine.runtime.blocks.patches import Patches

# Fewer columns than this with one pattern are not worth a dense product.
LEAST_SUPERNODE = 4


class _Supernodes(NamedTuple):
    """Group g of the `columns` has entries only in its `rows`: values[g] is [columns, rows]."""

    columns: Indices
    rows: Indices
    values: Floats


class _Cut(NamedTuple):
    """Some `rows` of the matrix, `transposed`, over the `columns` that they reach."""

    rows: Indices | None
    columns: Indices | None
    transposed: Any


class SparseMatrix:
    def __init__(self, rows: Sparse) -> None:
        self._matrix, self._size = rows.to_scipy(), rows.size
        self._last: _Cut | None = None

    def pulled_back(self, block: Explicit) -> Explicit:
        """block @ matrix"""
        if isinstance(block, Patches):
            block = block.over_support(None)
        if isinstance(block, Dense) and block.count:
            if 2 * block.width > block.size and self._supernodes:
                return self._by_supernodes(block, self._supernodes)
            cut = self._cut(block.columns)
            width, filled = cut.transposed.shape[0], np.count_nonzero(block.values[0])
            # The first row stands for all, as either way gives the same product.
            if SPARSE_COST * filled * cut.transposed.nnz >= block.width * width:
                reserve(block.count * width)
                return Dense((cut.transposed @ block.values.T).T, cut.columns, self._size)
        return Sparse.from_scipy(block.to_sparse().to_scipy() @ self._matrix)

    def _cut(self, rows: Indices | None) -> _Cut:
        if self._last is None or self._last.rows is not rows:
            transposed = (self._matrix if rows is None else self._matrix[rows]).T.tocsr()
            reached = np.flatnonzero(np.diff(transposed.indptr))
            self._last = _Cut(rows, None, transposed)
            if len(reached) < (1 - DROPPED_SHARE) * self._size:
                self._last = _Cut(rows, reached, transposed[reached])
        return self._last

    def _by_supernodes(self, block: Dense, groups: _Supernodes) -> Dense:
        reserve(block.count * max(self._size, groups.rows.size))
        read = np.ascontiguousarray(block.to_dense().values.T).take(groups.rows, 0)
        result = np.zeros((self._size, block.count))
        result[groups.columns] = groups.values @ read
        return Dense(result.T, None, self._size)

    @cached_property
    def _supernodes(self) -> _Supernodes | None:
        """There are some if the columns fall into equal groups that share a pattern."""
        transposed = self._matrix.T.tocsr()
        lengths = np.diff(transposed.indptr)
        columns = np.flatnonzero(lengths)
        if not len(columns) or np.ptp(lengths[columns]) or lengths.max() < LEAST_SUPERNODE:
            return None
        patterns = transposed.indices.reshape(len(columns), -1)
        rows, group, counts = np.unique(patterns, return_inverse=True, return_counts=True, axis=0)
        if np.ptp(counts) or counts[0] < LEAST_SUPERNODE:
            return None
        order = np.argsort(group.ravel(), kind="stable").reshape(len(rows), -1)
        return _Supernodes(columns[order], rows, transposed.data.reshape(patterns.shape)[order])
