"""Linear programs: HiGHS proposes, and weak duality proves.

For any multipliers y, c.x = y.(A x) + (c - y A).x, and each part is bounded by the ranges of the
rows and columns. So the solver's tolerances can weaken a bound, but never make it false.
"""

import math
import time
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.numerics.rationals import round_down, solve_equations
from flowcert_engine.numerics.rounding import TINY, gamma

# Past this many unbounded columns, solving for their multipliers in fractions takes too long.
EXACT_COLUMNS = 200

Ranges = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Solution:
    """`bound` is a proved lower bound on the minimum: inf if no point is feasible, -inf if unsure.

    `point` and `value` are the solver's own optimum, within its tolerances, where it found one.
    """

    bound: float
    point: Floats | None = None
    value: float | None = None

    @property
    def infeasible(self) -> bool:
        return self.bound == math.inf


class LinearProgram:
    """row_lower <= matrix @ x <= row_upper and lower <= x <= upper. Any side may be infinite.

    The matrix is a numpy or scipy one. Each solve starts from the basis of the last.
    """

    def __init__(
        self, matrix: Any, row_lower: Floats, row_upper: Floats, lower: Floats, upper: Floats
    ) -> None:
        import highspy

        self._status = highspy.HighsModelStatus
        self._solver = highspy.Highs()
        for option, value in (("output_flag", False), ("presolve", "off"), ("threads", 1)):
            self._solver.setOptionValue(option, value)
        self._lower, self._upper = np.array(lower, float), np.array(upper, float)
        self._columns = np.arange(len(self._lower), dtype=np.int32)
        self._units = _column_units(self._lower, self._upper)
        self._solver.addVars(len(self._lower), self._lower / self._units, self._upper / self._units)
        self._row_lower, self._row_upper, self._entries = np.empty(0), np.empty(0), np.empty(0)
        self._entry_rows, self._entry_columns = np.empty(0, np.intp), np.empty(0, np.intp)
        self._scales = np.empty(0)
        self.add_rows(matrix, row_lower, row_upper)

    def add_rows(self, matrix: Any, row_lower: Floats, row_upper: Floats) -> None:
        count = matrix.shape[0]
        rows, columns, entries = _entries(matrix)
        # HiGHS drops small entries and has absolute tolerances, so it gets rows of size one.
        largest, in_units = np.zeros(count), entries * self._units[columns]
        np.maximum.at(largest, rows, np.abs(in_units))
        scales = 1 / np.where(largest > TINY, largest, 1)
        self._solver.addRows(
            count,
            row_lower * scales,
            row_upper * scales,
            len(entries),
            np.searchsorted(rows, np.arange(count)).astype(np.int32),
            columns.astype(np.int32),
            in_units * scales[rows],
        )
        self._entry_rows = np.append(self._entry_rows, rows + len(self._scales))
        self._entry_columns = np.append(self._entry_columns, columns)
        self._entries = np.append(self._entries, entries)
        self._row_lower = np.append(self._row_lower, row_lower)
        self._row_upper = np.append(self._row_upper, row_upper)
        self._scales = np.append(self._scales, scales)

    def set_row_range(self, row: int, lower: float, upper: float) -> None:
        self._row_lower[row], self._row_upper[row] = lower, upper
        self._solver.changeRowBounds(row, lower * self._scales[row], upper * self._scales[row])

    def set_column_ranges(self, lower: Floats, upper: Floats) -> None:
        self._lower, self._upper = np.array(lower, float), np.array(upper, float)
        ends = self._lower / self._units, self._upper / self._units
        self._solver.changeColsBounds(len(lower), self._columns, *ends)

    def minimize(
        self, objective: Floats, deadline: float | None = None, within: Ranges | None = None
    ) -> Solution:
        """The least objective @ x. Past `deadline`, by `time.monotonic()`, the answer is unsure.

        With `within`, the bound is for the points in those ranges. The solver does not see them.
        """
        if (self._lower > self._upper).any() or (self._row_lower > self._row_upper).any():
            return Solution(math.inf)
        left = math.inf if deadline is None else deadline - time.monotonic()
        if left <= 0 or self._solver.getNumRow() != len(self._scales):  # It refused an entry.
            return Solution(-math.inf)
        costs = objective * self._units
        size = float(np.abs(costs).max(initial=0)) or 1.0
        self._solver.changeColsCost(len(objective), self._columns, costs / size)
        self._solver.setOptionValue("time_limit", self._solver.getRunTime() + left)
        self._solver.run()
        status = self._solver.getModelStatus()
        if status == self._status.kOptimal:
            found = self._solver.getSolution()
            point = np.clip(found.col_value * self._units, self._lower, self._upper)
            duals = np.array(found.row_dual) * self._scales * size
            bound = self._dual_bound(objective, duals, within or (self._lower, self._upper))
            return Solution(bound, point, float(objective @ point))
        if status == self._status.kInfeasible and self._is_refuted():
            return Solution(math.inf)
        return Solution(-math.inf)

    def _is_refuted(self) -> bool:
        """Whether a row without entries, or the solver's ray, shows that 0 > 0 (Farkas)."""
        bare = np.bincount(self._entry_rows, minlength=len(self._scales)) == 0
        if (bare & ((self._row_lower > 0) | (self._row_upper < 0))).any():
            return True
        _, has_ray, ray = self._solver.getDualRay()
        zero, ranges = np.zeros(len(self._lower)), (self._lower, self._upper)
        return bool(has_ray) and self._dual_bound(zero, np.array(ray) * self._scales, ranges) > 0

    def _dual_bound(self, objective: Floats, duals: Floats, ranges: Ranges) -> float:
        lower, upper = ranges
        sides = np.where(duals > 0, self._row_lower, self._row_upper)
        duals = np.where(np.isfinite(sides) & np.isfinite(duals), duals, 0.0)
        size, terms = len(objective), duals[self._entry_rows] * self._entries
        reduced = objective - np.bincount(self._entry_columns, terms, size)
        touched = np.bincount(self._entry_columns, duals[self._entry_rows] != 0, size) > 0
        weight = np.abs(objective) + np.bincount(self._entry_columns, np.abs(terms), size)
        error = np.where(touched, gamma(len(duals) + 4) * weight + TINY, 0.0)
        low, high = reduced - error, reduced + error
        loose = ((high > 0) & np.isinf(lower)) | ((low < 0) & np.isinf(upper))
        if loose.any():
            return self._exact_dual_bound(objective, duals, np.flatnonzero(loose))
        with np.errstate(invalid="ignore", over="ignore"):
            ends = [np.where(r == 0, 0, r * np.where(r > 0, lower, upper)) for r in (low, high)]
            parts = np.append(np.where(duals == 0, 0, duals * sides), np.minimum(*ends))
            bound = parts.sum() - gamma(len(parts) + 3) * np.abs(parts).sum() - TINY
        return float(bound) if np.isfinite(bound) else -math.inf

    def _exact_dual_bound(self, objective: Floats, duals: Floats, loose: Indices) -> float:
        """The bound in fractions, with duals moved so that the loose columns cancel exactly."""
        if len(loose) > EXACT_COLUMNS or not np.isfinite(self._entries).all():
            return -math.inf
        columns: list[dict[int, Fraction]] = [{} for _ in objective]
        for k in np.flatnonzero(duals[self._entry_rows]):
            columns[self._entry_columns[k]][int(self._entry_rows[k])] = Fraction(self._entries[k])
        guess = {int(row): Fraction(duals[row]) for row in np.flatnonzero(duals)}
        exact = solve_equations([(dict(columns[j]), Fraction(objective[j])) for j in loose], guess)
        parts = [(y, self._row_lower[row], self._row_upper[row]) for row, y in exact.items()]
        for j, column in enumerate(columns):
            reduced = Fraction(objective[j]) - sum(exact[row] * a for row, a in column.items())
            parts.append((reduced, self._lower[j], self._upper[j]))
        ends = [(factor, low if factor > 0 else high) for factor, low, high in parts if factor]
        if not all(math.isfinite(end) for _, end in ends):
            return -math.inf
        return round_down(sum((factor * Fraction(end) for factor, end in ends), Fraction(0)))


def _entries(matrix: Any) -> tuple[Indices, Indices, Floats]:
    """Rows, columns and values of the non-zero entries, in row order."""
    if isinstance(matrix, np.ndarray):
        rows, columns = np.nonzero(matrix)
        return rows, columns, matrix[rows, columns].astype(float)
    merged = matrix.tocsr(copy=True)
    merged.sum_duplicates()
    merged.eliminate_zeros()
    listed = merged.tocoo()
    return listed.row.astype(np.intp), listed.col.astype(np.intp), listed.data.astype(float)


def _column_units(lower: Floats, upper: Floats) -> Floats:
    """The power of 256 in which HiGHS measures each column, so that an entry's size is its effect.

    A weight of 1e-10 on a range of 1e10 would be dropped otherwise. If every range is large, as
    with a limit that only keeps a program bounded, sizes count from the least.
    """
    sizes = np.maximum(np.abs(lower), np.abs(upper))
    known = np.isfinite(sizes) & (sizes > TINY)
    relative = np.where(known, sizes / max(1, sizes[known].min(initial=1e300)), 1)
    return np.asarray(256.0 ** np.trunc(np.log2(relative) / 8))
