"""A property as arrays, for deciding many boxes at once."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.numerics.rationals import round_down, round_up
from flowcert_engine.properties.balls import float_ball
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.property import Ball, Property, Region, Row

Terms = tuple[tuple[int, Fraction], ...]
# The terms of a row's left side: those in the inputs and those in the outputs.
LeftSide = tuple[Terms, Terms]
# The left sides of each case.
Pattern = tuple[tuple[LeftSide, ...], ...]


@dataclass(frozen=True, eq=False)
class Goal:
    """Regions whose cases differ in their numbers on the right alone.

    The network is run with `sides` as its outputs. The cases' rows stand one after another: case
    c has those from `starts[c]`, and row r reads output `columns[r]`. In region g that row is false
    for certain if the output exceeds `limits[g, r]`. `numbers` are the regions' places in the
    property, and `lower` and `upper` enclose their boxes. They share any `ball`.
    """

    sides: tuple[LeftSide, ...]
    columns: Indices
    starts: Indices
    regions: tuple[Region, ...]
    numbers: tuple[int, ...]
    limits: Floats
    lower: Floats
    upper: Floats
    ball: FloatBall | None = None

    @property
    def case_of_row(self) -> Indices:
        return np.searchsorted(self.starts, np.arange(len(self.columns)), side="right") - 1

    def rows_of(self, case: int) -> Indices:
        return np.flatnonzero(self.case_of_row == case)

    def reads_outputs(self, rows: Indices) -> Mask:
        return np.array([bool(self.sides[column][1]) for column in self.columns[rows]], bool)

    def selecting(self, rows: Indices) -> Floats:
        """[B, outputs]: weights that pick out each row's left side."""
        return np.asarray(self.columns[rows, None] == np.arange(len(self.sides)), dtype=float)

    def excess(self, regions: Indices, outputs: Floats) -> Floats:
        """[B, rows]: by how much each row is false."""
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray(outputs[:, self.columns] - self.limits[regions])

    def by_case(self, of_rows: Floats) -> Floats:
        """[B, cases]: the largest over each case's rows, since one false row rules a case out."""
        return np.maximum.reduceat(of_rows, self.starts, axis=1)

    def ruled_out(self, regions: Indices, lower: Floats) -> Mask:
        """[B, cases]: what these lower bounds on the outputs prove."""
        false = lower[:, self.columns] > self.limits[regions]
        return np.asarray(np.logical_or.reduceat(false, self.starts, axis=1))


def goals_of(property: Property) -> tuple[Goal, ...]:
    """Regions with an empty box or with no unsafe case are left out."""
    groups: dict[tuple[Pattern, Ball | None], dict[int, Region]] = {}
    for number, region in enumerate(property.regions):
        if region.cases and not is_empty(region):
            cases = binding_rows(region)
            pattern = tuple(tuple(left_side(row) for row in case) for case in cases)
            groups.setdefault((pattern, region.box.ball), {})[number] = region
    return tuple(_goal(*key, regions) for key, regions in groups.items())


def is_empty(region: Region) -> bool:
    return any(map(operator.gt, region.box.lower, region.box.upper)) or region.box.misses_ball()


def as_rows(sides: Iterable[LeftSide]) -> list[Row]:
    return [Row(dict(inputs), dict(outputs), Fraction(0)) for inputs, outputs in sides]


def left_side(row: Row) -> LeftSide:
    inputs, outputs = (
        tuple(sorted(term for term in terms.items() if term[1]))
        for terms in (row.inputs, row.outputs)
    )
    return inputs, outputs


def binding_rows(region: Region) -> list[list[Row]]:
    """Each case, without the rows that cut no more than a face off the box.

    That only adds to the unsafe set. A case with no row is met everywhere, as 0 <= 0 is.
    """

    def binds(row: Row) -> bool:
        if row.outputs or len(row.inputs) != 1:
            return True
        ((i, c),) = row.inputs.items()
        return c * (region.box.upper if c > 0 else region.box.lower)[i] > row.bound

    return [list(filter(binds, case)) or [Row({}, {}, Fraction(0))] for case in region.cases]


def _goal(pattern: Pattern, ball: Ball | None, regions: dict[int, Region]) -> Goal:
    places: dict[LeftSide, int] = {}
    columns = [places.setdefault(side, len(places)) for case in pattern for side in case]
    boxes = np.array([outer_bounds(region.box) for region in regions.values()])
    limits = [
        [largest_below(row.bound, row.strict) for case in binding_rows(r) for row in case]
        for r in regions.values()
    ]
    return Goal(
        sides=tuple(places),
        columns=np.array(columns),
        starts=np.cumsum([0, *map(len, pattern[:-1])]),
        regions=tuple(regions.values()),
        numbers=tuple(regions),
        limits=np.array(limits),
        lower=boxes[:, 0],
        upper=boxes[:, 1],
        ball=float_ball(ball, boxes.shape[-1]) if ball else None,
    )


def largest_below(bound: Fraction, strict: bool) -> float:
    """The largest float that is at most the bound, or less than it if `strict`."""
    return math.nextafter(round_up(bound), -math.inf) if strict else round_down(bound)
