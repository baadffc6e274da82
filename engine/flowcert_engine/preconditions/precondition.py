"""A union of regions on which a postcondition holds, and the check that an input is in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.data.schema import Schema
from flowcert_engine.data.tables import Table, is_named, read_table
from flowcert_engine.numerics.rationals import Fractions
from flowcert_engine.numerics.rounding import TINY
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.signs import SignRegion
from flowcert_engine.properties.condition import Condition
from flowcert_language.errors import InputError

Region = Polytope | SignRegion


@dataclass(frozen=True, eq=False)
class Precondition:
    """Over the reals, the network meets the postcondition at every member of every region.

    An input with `categories` takes those values alone. One with `labels` is a position in them.
    """

    regions: tuple[Region, ...]
    postcondition: Condition
    names: tuple[str, ...]
    input_shape: tuple[int, ...]
    output_size: int
    categories: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    labels: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    evidence: dict[str, Any] | None = field(default=None, kw_only=True, repr=False)

    @property
    def input_size(self) -> int:
        return len(self.names)

    @property
    def schema(self) -> Schema:
        return Schema(self.input_shape, self.names, categories=self.labels)

    @property
    def hull(self) -> tuple[Floats, Floats]:
        """The smallest box around the regions' boxes."""
        return self._index.lower.min(axis=0), self._index.upper.max(axis=0)

    def contains(self, x: ArrayLike) -> bool:
        """Whether one input is a member, decided exactly. One with a NaN never is."""
        if is_named(x):
            return bool(self.locate_positions(self._by_name(x).reshape(1, -1))[0] >= 0)
        return bool(
            self.locate(np.asarray(x, object if self.labels else float).reshape(1, -1))[0] >= 0
        )

    def __contains__(self, x: ArrayLike) -> bool:
        return self.contains(x)

    def locate(self, inputs: ArrayLike) -> Indices:
        """For each of inputs[B, ...], the first region that it is in, or -1.

        An input with `labels` is given as one of them, since "1" is a label and also a position.
        """
        if self.labels and not is_named(inputs):
            columns = zip(self.names, self._rows(np.asarray(inputs, object)).T, strict=True)
            return self.locate_positions(self._by_name(dict(columns)))
        points = self._by_name(inputs) if is_named(inputs) else np.asarray(inputs, float)
        return self.locate_positions(points)

    def locate_positions(self, points: Floats) -> Indices:
        """As `locate`, with each label's position in its place."""
        points = self._rows(points)
        return np.where(takes_values(points, self.categories), self._index.locate(points), -1)

    def locate_written(self, table: Table) -> Indices:
        """As `locate`, but a decimal must be a member both as written and as the nearest float."""
        of_floats = self.locate_positions(table.inputs)
        found = of_floats.copy()
        for first in np.unique(of_floats[of_floats >= 0]).tolist() if table.decimal else ():
            chosen = np.flatnonzero(of_floats == first)
            for k in chosen[self.regions[first].on_edge(table.inputs[chosen])].tolist():
                found[k] = self._first_with(np.array(table.exact_row(k)), first)
        return found

    def _rows(self, points: np.ndarray) -> np.ndarray:
        if points.ndim < 2 or np.prod(points.shape[1:]) != self.input_size:
            raise InputError(
                f"The inputs have shape {points.shape}. Give {self.input_size} values for each."
            )
        return points.reshape(-1, self.input_size)

    def _by_name(self, frame: object) -> Floats:
        return read_table(frame, self.schema, labelled=False, finite=False).inputs

    def _first_with(self, point: Fractions, first: int) -> int:
        if self.regions[first].contains_exactly(point):
            return first
        near = self._index.around(point.astype(float)).tolist()
        return next((k for k in near if self.regions[k].contains_exactly(point)), -1)

    @cached_property
    def _index(self) -> "RegionIndex":
        return RegionIndex(self.regions, self.input_size)


def takes_values(points: Floats, categories: Mapping[int, Sequence[int]]) -> Mask:
    takes = np.ones(len(points), bool)
    for i, values in categories.items():
        takes &= np.isin(points[:, i], values)
    return takes


class RegionIndex:
    """Regions with their boxes stacked, so that a point is tried against few of many."""

    def __init__(self, regions: Sequence[Region], size: int) -> None:
        self._regions = regions
        self.lower = np.array([each.lower for each in regions]).reshape(-1, size)
        self.upper = np.array([each.upper for each in regions]).reshape(-1, size)
        starts = np.nan_to_num(self.lower, neginf=0)
        self._spread = np.maximum(np.ptp(starts, axis=0), TINY) if regions else np.ones(size)

    def around(self, point: Floats) -> Indices:
        """The regions whose boxes hold the point."""
        return np.flatnonzero(((self.lower <= point) & (point <= self.upper)).all(axis=1))

    def locate(self, points: Floats) -> Indices:
        found = np.full(len(points), -1)
        stack = [(np.flatnonzero(np.isfinite(points).all(axis=1)), np.arange(len(self._regions)))]
        while stack:
            chosen, candidates = stack.pop()
            if not len(chosen):
                continue
            low, high = points[chosen].min(axis=0), points[chosen].max(axis=0)
            overlaps = (self.lower[candidates] <= high) & (low <= self.upper[candidates])
            near = overlaps.all(axis=1)
            # Halving the points pays only if the boxes differ, as the leaves of a bisection do.
            starts = np.clip(self.lower[candidates[near]], low, high)
            if len(chosen) > 1 and len(starts) > 16 and (starts != starts[0]).any():
                widest = (np.ptp(starts, axis=0) / self._spread).argmax()
                ordered = chosen[np.argsort(points[chosen, widest])]
                stack += [(half, candidates[near]) for half in np.array_split(ordered, 2)]
                continue
            for region in candidates[near]:
                inside = self._regions[region].contains(points[chosen])
                found[chosen[inside]], chosen = region, chosen[~inside]
                if not len(chosen):
                    break
        return found
