"""One run of the certifier on each region, and what it shows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.bounding import batch_size, within_bounds
from flowcert_engine.search.boxes import Boxes, join
from flowcert_engine.search.goal import Goal, binding_rows
from flowcert_engine.search.optimising import optimised_pass
from flowcert_engine.search.results import Margin
from flowcert_engine.search.wording import describe_case


@dataclass(frozen=True, eq=False)
class FirstPass:
    """`reason` says why a bound is infinite."""

    open: Boxes
    margins: tuple[Margin, ...]
    reason: str | None


def first_pass(analyzer: Analyzer, goal: Goal, deadline: float | None, steps: int = 0) -> FirstPass:
    """With so many `steps` on the free parameters of each bound."""
    roots, size = Boxes.of_regions(goal), batch_size(analyzer.network)
    parts, margins, reason = [], list[Margin](), None
    for batch in np.split(np.arange(len(roots)), range(size, len(roots), size)):
        boxes = roots.take(batch)
        bounds = optimised_pass(analyzer, boxes.lower, boxes.upper, steps, deadline, goal.ball)
        boxes = within_bounds(analyzer.network, goal, boxes, bounds)
        parts.append(boxes.take(np.flatnonzero(boxes.open.any(axis=1))))
        margins += _margins(goal, boxes)
        reason = reason or bounds.reason
    return FirstPass(join(parts), tuple(margins), reason)


def _stated_excess(goal: Goal, regions: Indices, outputs: Floats) -> Floats:
    """In the units of the rows as they were stated, such as probabilities."""
    excess = goal.excess(regions, outputs)
    for box, region in enumerate(regions):
        if any(row.origin for case in goal.regions[region].cases for row in case):
            rows = (row for case in binding_rows(goal.regions[region]) for row in case)
            for k, row in enumerate(rows):
                excess[box, k] = row.origin.excess(excess[box, k]) if row.origin else excess[box, k]
    return excess


def _margins(goal: Goal, boxes: Boxes) -> Iterator[Margin]:
    lower, upper = (goal.by_case(_stated_excess(goal, boxes.regions, end)) for end in boxes.outputs)
    for box, region in enumerate(boxes.regions):
        for case, rows in enumerate(goal.regions[region].cases):
            ends = float(lower[box, case]), float(upper[box, case])
            yield Margin(
                goal.numbers[region], describe_case(rows), *ends, not boxes.open[box, case]
            )
