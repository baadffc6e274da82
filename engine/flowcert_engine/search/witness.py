"""Turning a point that the search suspects into a counterexample that the model confirms.

A counterexample lies in the region exactly as it was written. Mostly it is made of floats of the
model's type. Where the region has none, as when an input is fixed at 0.3, it stays a rational
point: the model is run on its nearest floats, and the real network must be unsafe at it too.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.certifier import load_certifier
from flowcert_engine.network.exact import Irrational, exact_evaluate
from flowcert_engine.network.graph import Network
from flowcert_engine.network.replay import Runner
from flowcert_engine.network.signature import Label
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.numerics.rationals import floats_above, floats_below, solve_equations
from flowcert_engine.properties.balls import float_ball
from flowcert_engine.properties.property import Box, Region, Row
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.results import Counterexample
from flowcert_engine.search.wording import describe_case

# Runs the user's model on one flat input.
Run = Callable[[Floats], Floats]

# Solving more equations between inputs than this, in fractions, takes too long.
MOST_EQUATIONS = 64


def confirm(run: Run, network: Network, region: Region, point: Floats) -> Counterexample | None:
    """Move the point into a case's inputs, run the model, and check the case exactly."""
    outputs = cache(lambda x: np.ravel(run(np.array(x))))
    inputs = cache(lambda rows: _input_near(point, network, region.box, rows))
    for case in region.cases:
        if (x := inputs(tuple(row for row in case if not row.outputs))) is None:
            continue
        with np.errstate(over="ignore"):
            floats = np.array(x, float)
            nearest = np.where(network.whole, floats, floats.astype(network.input_dtype)).tolist()
        y = outputs(tuple(nearest)) if np.isfinite(nearest).all() else np.array([np.nan])
        if not (np.isfinite(y).all() and all(row.stated.is_met(x, y.tolist()) for row in case)):
            continue
        if x == nearest or is_really_met(network, case, x):
            found = Counterexample(tuple(map(float, x)), tuple(y.tolist()), describe_case(case))
            return replace(found, runtime=run.replay.runtime) if isinstance(run, Runner) else found
    return None


def _input_near(
    point: Floats, network: Network, box: Box, rows: Sequence[Row]
) -> list[Fraction] | None:
    """An input of the box that meets the rows, with floats of the model's type where it can."""
    if not np.isfinite(point).all():
        return None
    low, high = list(box.lower), list(box.upper)
    for i, (least, most) in network.integer_limits.items():
        low[i], high[i] = max(low[i], Fraction(least)), min(high[i], Fraction(most))
    singles = [row for row in rows if len(row.inputs) == 1 and all(row.inputs.values())]
    for row in singles:
        ((i, c),) = row.inputs.items()
        side, tighter = (high, min) if c > 0 else (low, max)
        side[i] = tighter(side[i], row.bound / c)
    lower, upper = floats_above(low), floats_below(high)
    for row in singles:
        ((i, c),) = row.inputs.items()
        ends = upper if c > 0 else lower
        if row.strict and float(ends[i]) == row.bound / c:
            ends[i] = np.nextafter(ends[i], -np.inf if c > 0 else np.inf)
    if box.ball:
        point = _into_ball(float_ball(box.ball, len(low)), point, lower, upper, network.input_dtype)
    cast = _cast(lower, upper, network.input_dtype, point)
    whole = {*network.integer_inputs, *network.categories}
    for i in whole:
        cast[i] = _nearest_value(network.categories.get(i), lower[i], upper[i], point[i])
        if np.isnan(cast[i]):
            return None
    x = [
        (low[i] + high[i]) / 2 if np.isnan(value) else Fraction(value)
        for i, value in enumerate(cast.tolist())
    ]
    if not all(row.is_met(x, []) for row in rows):
        movable = {i for i, value in enumerate(x) if low[i] < value < high[i]} - whole
        x = _on_equations(x, rows, movable)
    inside = all(a <= value <= b for a, value, b in zip(low, x, high, strict=True))
    inside = inside and (box.ball is None or box.ball.contains(x))
    return x if inside and all(row.is_met(x, []) for row in rows) else None


def _into_ball(
    ball: FloatBall, point: Floats, lower: Floats, upper: Floats, dtype: type[np.floating]
) -> Floats:
    """Far enough inside that the cast to the model's type cannot carry it out."""
    step = np.where(lower < upper, np.abs(point) * float(np.finfo(dtype).eps), 0)
    return ball.project(point, lower, upper, float(ball.norm(ball.centre + step)[0]) + 1e-12)


def _cast(lower: Floats, upper: Floats, dtype: type[np.floating], point: Floats) -> Floats:
    """The nearest value of that type in each range, or NaN where a range has none."""
    with np.errstate(over="ignore"):
        x = np.clip(point, lower, upper).astype(dtype)
        x = np.where(x < lower, np.nextafter(x, dtype(np.inf)), x)
        x = np.where(x > upper, np.nextafter(x, dtype(-np.inf)), x)
    return np.where((lower <= x) & (x <= upper), x, np.nan).astype(np.float64)


def _nearest_value(labels: Sequence[Label] | None, low: float, high: float, near: float) -> float:
    """Of the whole numbers, or the model's categories, in a range. NaN if it has none."""
    values = np.array([np.ceil(low), np.round(near), np.floor(high)])
    if labels is not None:
        values = np.array([k if isinstance(each, str) else each for k, each in enumerate(labels)])
    values = values[(low <= values) & (values <= high)]
    return float(values[np.abs(values - near).argmin()]) if len(values) else np.nan


def _on_equations(x: list[Fraction], rows: Sequence[Row], movable: set[int]) -> list[Fraction]:
    """The point moved onto the closed rows that it breaks, such as a half of X_0 + X_1 = 0.3."""
    broken = [row for row in rows if not row.strict and not row.is_met(x, [])]
    equations = [
        (
            {i: c for i, c in row.inputs.items() if i in movable},
            row.bound - sum(c * x[i] for i, c in row.inputs.items() if i not in movable),
        )
        for row in broken[:MOST_EQUATIONS]
    ]
    return list(solve_equations(equations, dict(enumerate(x))).values())


def is_really_met(network: Network, case: Sequence[Row], x: list[Fraction]) -> bool:
    """Whether the network over the reals meets the case at x: by intervals, or else exactly."""
    analyzer = Analyzer(load_certifier("interval"), network)
    bounds = analyzer.run(floats_below(x)[None], floats_above(x)[None])
    low, high = bounds.lower[0].tolist(), bounds.upper[0].tolist()

    def worst(row: Row) -> list[float]:
        return [high[j] if row.outputs.get(j, 0) > 0 else low[j] for j in range(len(low))]

    if np.isfinite([low, high]).all() and all(row.is_met(x, worst(row)) for row in case):
        return True
    try:
        y = exact_evaluate(network, x).tolist()
    except Irrational:
        return False
    return all(row.is_met(x, y) for row in case)
