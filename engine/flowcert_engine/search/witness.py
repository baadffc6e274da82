"""Turning a point that the search suspects into a counterexample that the model confirms."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.properties.boxes import inner_bounds
from flowcert_engine.properties.property import Box, Region, Row
from flowcert_engine.search.goal import largest_below
from flowcert_engine.search.results import Counterexample
from flowcert_engine.search.wording import describe_case

# Runs the user's model on one flat input.
Run = Callable[[Floats], Floats]


def confirm(
    run: Run, dtype: type[np.floating], region: Region, point: Floats
) -> Counterexample | None:
    """Cast the point to the model's type, run the model, and check a case in exact arithmetic."""
    box = inner_bounds(region.box)
    outputs: dict[bytes, Floats] = {}
    for case in region.cases:
        x = _cast(*_narrowed(*box, case), dtype, point)
        if x is None:
            continue
        if x.tobytes() not in outputs:
            outputs[x.tobytes()] = np.ravel(run(x))
        y = outputs[x.tobytes()]
        if np.isfinite(y).all() and all(_is_met(row, x, y) for row in case):
            return Counterexample(tuple(x.tolist()), tuple(y.tolist()), describe_case(case))
    return None


def cast_into(box: Box, dtype: type[np.floating], point: Floats) -> Floats | None:
    """The nearest point of that type in the box, if the box has one."""
    return _cast(*inner_bounds(box), dtype, point)


def _narrowed(lower: Floats, upper: Floats, case: Sequence[Row]) -> tuple[Floats, Floats]:
    """The floats that also meet the case's rows on one input, such as a strict end of its range."""
    lower, upper = lower.copy(), upper.copy()
    for row in case:
        if len(row.inputs) == 1 and not row.outputs and all(row.inputs.values()):
            ((i, c),) = row.inputs.items()
            end = largest_below(Fraction(row.bound) / abs(c), row.strict)
            if c > 0:
                upper[i] = min(upper[i], end)
            else:
                lower[i] = max(lower[i], -end)
    return lower, upper


def _cast(lower: Floats, upper: Floats, dtype: type[np.floating], point: Floats) -> Floats | None:
    with np.errstate(over="ignore"):
        x = np.clip(point, lower, upper).astype(dtype)
        x = np.where(x < lower, np.nextafter(x, dtype(np.inf)), x)
        x = np.where(x > upper, np.nextafter(x, dtype(-np.inf)), x)
    return x.astype(np.float64) if ((lower <= x) & (x <= upper) & np.isfinite(x)).all() else None


def _is_met(row: Row, x: Floats, y: Floats) -> bool:
    sides = ((row.inputs, x), (row.outputs, y))
    left = sum(c * Fraction(values[k]) for terms, values in sides for k, c in terms.items())
    return left < row.bound if row.strict else left <= row.bound
