"""What the rows between inputs imply: the bounds that were not stated, or that no input is left."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import permutations, product

import numpy as np

from flowcert_engine.numerics import smt
from flowcert_engine.numerics.lp import LinearProgram
from flowcert_engine.numerics.rounding import TINY, gamma
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.property import Box, Region, Row
from flowcert_engine.properties.relation import equal_pairs
from flowcert_engine.properties.syntax import in_range

Bounds = dict[int, Fraction]


def implied_bounds(
    lower: Bounds, upper: Bounds, rows: Sequence[Row], size: int
) -> tuple[Bounds, Bounds] | None:
    """The stated bounds and those missing ones that the rows give. None if no input meets all."""
    on_inputs = [row for row in rows if not row.outputs]
    lower, upper = _through_equations(lower, upper, on_inputs)
    sides, read = {-1: dict(lower), 1: dict(upper)}, {i for row in on_inputs for i in row.inputs}
    missing = [(i, sign) for i in sorted(read) for sign, side in sides.items() if i not in side]
    if not missing:
        return lower, upper
    try:
        solver = _solver(lower, upper, on_inputs, size)
        if not solver.is_possible():
            return None
        for (i, sign), end in zip(missing, solver.extremes(missing), strict=True):
            if end is not None:
                sides[sign][i] = in_range(sign * end, None)
    except smt.Undecided:
        return lower, upper
    return sides[-1], sides[1]


def _through_equations(lower: Bounds, upper: Bounds, rows: Sequence[Row]) -> tuple[Bounds, Bounds]:
    """A second run's inputs are often just set equal to the first's, too many for the solver."""
    lower, upper = dict(lower), dict(upper)
    for pair in equal_pairs(rows):
        for side, (i, j) in product((lower, upper), permutations(pair)):
            if j in side:
                side.setdefault(i, side[j])
    return lower, upper


def has_no_input(region: Region) -> bool:
    """Whether it is proved that, in every case, no input of the box meets the rows on inputs."""
    cases = (tuple(row for row in case if row.inputs and not row.outputs) for case in region.cases)
    return all(rows and _contradict(region.box, rows) for rows in dict.fromkeys(cases))


def _contradict(box: Box, rows: Sequence[Row]) -> bool:
    lower, upper = (
        {i: side[i] for row in rows for i in row.inputs} for side in (box.lower, box.upper)
    )
    if sum(len(row.inputs) for row in rows) > smt.MOST_COEFFICIENTS:
        return _contradict_in_floats(box, rows)
    centre = [low / 2 + high / 2 for low, high in zip(box.lower, box.upper, strict=True)]
    if all(row.is_met(centre, []) for row in rows):
        return False
    try:
        return not _solver(lower, upper, rows, len(centre)).is_possible()
    except smt.Undecided:
        return False


def _contradict_in_floats(box: Box, rows: Sequence[Row]) -> bool:
    """Each bound is eased by the most that rounding its row to floats can do on the box."""
    from scipy.sparse import coo_array

    entries = [(k, i, float(c)) for k, row in enumerate(rows) for i, c in row.inputs.items()]
    numbers, columns, values = map(np.array, zip(*entries, strict=True))
    matrix = coo_array((values, (numbers, columns)), (len(rows), len(box.lower))).tocsr()
    bounds, (lower, upper) = np.array([float(row.bound) for row in rows]), outer_bounds(box)
    reach = np.maximum(-lower, upper)
    error = gamma(4) * (abs(matrix) @ reach + np.abs(bounds)) + TINY * (1 + reach.sum())
    program = LinearProgram(matrix, np.full(len(rows), -np.inf), bounds + error, lower, upper)
    return program.minimize(np.zeros(len(lower))).infeasible


def _solver(
    lower: Mapping[int, Fraction], upper: Mapping[int, Fraction], rows: Sequence[Row], size: int
) -> smt.LinearSolver:
    solver = smt.LinearSolver(size)
    solver.require(
        *(smt.below(smt.products([(i, -1)]), -end) for i, end in lower.items()),
        *(smt.below(smt.products([(i, 1)]), end) for i, end in upper.items()),
        *(smt.below(smt.products(row.inputs.items()), row.bound, row.strict) for row in rows),
    )
    return solver
