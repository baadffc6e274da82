"""A box and linear rows over the inputs. Every stored number is meant exactly."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.forms import exact_dot
from flowcert_engine.numerics.rationals import Fractions, to_fractions
from flowcert_engine.numerics.rounding import TINY, gamma
from flowcert_engine.properties.property import Box

BATCH_VALUES = 2**22


def outside(lower: Floats, upper: Floats, point: Fractions) -> Indices:
    """The inputs at which an exact point leaves a box."""
    return np.flatnonzero((point < lower.astype(object)) | (point > upper.astype(object)))


@dataclass(frozen=True, eq=False)
class Polytope:
    """lower <= x <= upper and coefficients @ x <= bounds, with < where `strict`.

    Rows hold floats, or else fractions. `origins` names the neuron or postcondition behind each.
    """

    lower: Floats
    upper: Floats
    coefficients: Any
    bounds: Any
    strict: Mask
    origins: Any

    @classmethod
    def of_box(cls, lower: Floats, upper: Floats) -> Self:
        none = np.empty(0)
        return cls(lower, upper, np.empty((0, len(lower))), none, none > 0, none.astype(object))

    def __len__(self) -> int:
        return len(self.bounds)

    @property
    def in_fractions(self) -> bool:
        return bool(self.coefficients.dtype == object)

    @cached_property
    def floats(self) -> tuple[Floats, Floats]:
        """The coefficients and the bounds, each to the nearest float."""
        return np.asarray(self.coefficients, float), np.asarray(self.bounds, float)

    @cached_property
    def free(self) -> Mask:
        """The inputs that can vary. A fixed decimal such as 0.1 is a range of two floats."""
        return np.nextafter(self.lower, np.inf) < self.upper

    @property
    def has_box(self) -> bool:
        return bool(np.isfinite(self.lower).all() and np.isfinite(self.upper).all())

    def exact_box(self) -> Box:
        return Box(tuple(to_fractions(self.lower)), tuple(to_fractions(self.upper)))

    def take(self, rows: Indices | Mask | slice | list[int]) -> "Polytope":
        columns = (self.coefficients, self.bounds, self.strict, self.origins)
        return Polytope(self.lower, self.upper, *(column[rows] for column in columns))

    def __and__(self, other: "Polytope") -> "Polytope":
        """This box, with the rows of both."""
        return Polytope(
            self.lower,
            self.upper,
            np.concatenate([self.coefficients, other.coefficients]),
            np.concatenate([self.bounds, other.bounds]),
            np.concatenate([self.strict, other.strict]),
            np.concatenate([self.origins, other.origins]),
        )

    def __invert__(self) -> "Polytope":
        """Every row negated."""
        origins = np.array([f"not {origin}" for origin in self.origins], object)
        flipped = 0 - self.coefficients, 0 - self.bounds
        return Polytope(self.lower, self.upper, *flipped, ~self.strict, origins)

    def within(self, lower: Floats, upper: Floats) -> "Polytope":
        return replace(self, lower=lower, upper=upper)

    def faces(self, lower: Any, upper: Any, origin: str) -> "Polytope":
        """This box, with another as its only rows. The other's ends may be fractions."""
        bounds, unit = np.concatenate([upper, 0 - lower]), np.eye(len(lower))
        rows = np.vstack([unit, 0 - unit])
        rows = to_fractions(rows) if bounds.dtype == object else rows
        strict, origins = np.zeros(len(rows), bool), np.full(len(rows), origin, object)
        return Polytope(self.lower, self.upper, rows, bounds, strict, origins)

    def interior(self) -> "Polytope":
        """The same with strict rows, apart from those that no free input enters."""
        varies = (self.coefficients[:, self.free] != 0).any(axis=1)
        return replace(self, strict=self.strict | varies)

    def contains(self, points: Floats) -> Mask:
        """Which of points[B, n] are members. What floats leave in doubt is done in fractions."""
        inside = np.isfinite(points) & (self.lower <= points) & (points <= self.upper)
        members = np.asarray(inside.all(axis=1))
        for batch, excess, error in self._excesses(points, np.flatnonzero(members)):
            members[batch] = ~(excess > error).any(axis=1)
            for k, row in zip(*np.nonzero(~(excess < -error) & members[batch, None]), strict=True):
                members[batch[k]] &= self._meets(row, points[batch[k]])
        return members

    def contains_box(self, lower: Floats, upper: Floats) -> bool:
        """Whether each row is true at the corner that is worst for it, decided exactly."""
        coefficients, bounds = self.floats
        corners = np.where(coefficients > 0, upper, lower)
        terms = coefficients * corners
        error = gamma(len(lower) + 4) * (np.abs(terms).sum(axis=1) + np.abs(bounds)) + TINY
        doubtful = np.flatnonzero(~(terms.sum(axis=1) - bounds < -error)).tolist()
        inside = ((self.lower <= lower) & (upper <= self.upper)).all()
        return bool(inside) and all(self._meets(row, corners[row]) for row in doubtful)

    def on_edge(self, points: Floats) -> Mask:
        """Which members are so near a face that a number which rounds to them may lie outside."""
        near = np.asarray(((points == self.lower) | (points == self.upper)).any(axis=1))
        for batch, excess, error in self._excesses(points, np.flatnonzero(~near)):
            near[batch] = ~(excess < -error).all(axis=1)
        return near

    def contains_exactly(self, point: Fractions) -> bool:
        return not len(outside(self.lower, self.upper, point)) and self.broken_row(point) is None

    def broken_row(self, point: Fractions) -> int | None:
        """The first row that is false at the point."""
        ((_, excess, error),) = self._excesses(point[None].astype(float), np.zeros(1, np.intp))
        doubtful = np.flatnonzero(~(excess < -error)).tolist()
        return next((row for row in doubtful if not self._meets(row, point)), None)

    def _excesses(
        self, points: Floats, chosen: Indices
    ) -> Iterator[tuple[Indices, Floats, Floats]]:
        """In batches: how far each point passes each row, and a bound on the error of that, which
        covers the rounding of the row and of the point to floats."""
        coefficients, bounds = self.floats
        step = max(1, BATCH_VALUES // max(1, len(self)))
        for start in range(0, len(chosen), step):
            batch = chosen[start : start + step]
            with np.errstate(over="ignore", invalid="ignore"):
                excess = points[batch] @ coefficients.T - bounds
                size = np.abs(points[batch]) @ (np.abs(coefficients.T) + TINY) + np.abs(bounds)
            yield batch, excess, gamma(points.shape[1] + 4) * size + TINY

    def _meets(self, row: int, point: Any) -> bool:
        excess = exact_dot(self.coefficients[row], point) - Fraction(self.bounds[row])
        return excess < 0 if self.strict[row] else excess <= 0
