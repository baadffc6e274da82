"""The regions that are left of some ranges, once a typed condition on the inputs is required."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from flowcert_engine.properties.condition import Clauses
from flowcert_engine.properties.implied import Bounds, implied_bounds
from flowcert_engine.properties.property import Ball, Box, Row
from flowcert_language.errors import InputError
from flowcert_language.spelling import quote

MOST_PARTS = 10_000


@dataclass(frozen=True, eq=False)
class Part:
    """The inputs within some bounds, which may be missing, that also meet the `rows`."""

    lower: Bounds
    upper: Bounds
    rows: tuple[Row, ...] = ()
    ball: Ball | None = None

    @classmethod
    def of(cls, box: Box) -> "Part":
        return cls(dict(enumerate(box.lower)), dict(enumerate(box.upper)), ball=box.ball)

    def meeting(self, row: Row) -> "Part | None":
        """None if the row is a bound, or a constant, that leaves no input."""
        if not row.inputs:
            return self if row.is_met([], []) else None
        if len(row.inputs) > 1:
            return replace(self, rows=(*self.rows, row))
        ((i, factor),) = row.inputs.items()
        end, lower, upper = Fraction(row.bound) / factor, dict(self.lower), dict(self.upper)
        side, tighter = (upper, min) if factor > 0 else (lower, max)
        side[i] = tighter(side.get(i, end), end)
        if i in lower and i in upper and lower[i] > upper[i]:
            return None
        return Part(lower, upper, (*self.rows, row) if row.strict else self.rows, self.ball)


def narrowed(
    start: Part, clauses: Clauses, names: Sequence[str]
) -> list[tuple[Box, Sequence[Row]]]:
    """A box, and the rows that it cannot express, for each way of meeting all the clauses."""
    parts = [start]
    for clause in sorted(clauses, key=len):
        parts = [found for part in parts for row in clause if (found := part.meeting(row))]
        if len(parts) > MOST_PARTS:
            raise InputError(f"--where makes more than {MOST_PARTS:,} regions. Simplify it.")
    return [(box, part.rows) for part in parts if (box := _box(part, names))]


def _box(part: Part, names: Sequence[str]) -> Box | None:
    sides = implied_bounds(part.lower, part.upper, part.rows, len(names))
    if sides is None:
        return None
    if free := [x for i, x in enumerate(names) if any(i not in side for side in sides)]:
        others = f" and {len(free) - 1:,} more" * (len(free) > 1)
        raise InputError(
            f"The region is unbounded in {quote(free[0])}{others}, "
            "and every input needs a range. Add --domain TABLE, or a --where such as "
            f"{quote(f'0 <= {free[0]} <= 1')}."
        )
    lower, upper = (tuple(side[i] for i in range(len(names))) for side in sides)
    return Box(lower, upper, ball=part.ball)
