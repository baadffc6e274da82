"""One run of the certifier on each region, and what it shows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.bounding import batch_size, bound
from flowcert_engine.search.boxes import Boxes, join
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.results import Margin
from flowcert_engine.search.wording import describe_case


@dataclass(frozen=True, eq=False)
class FirstPass:
    """`reason` says why a bound is infinite."""

    open: Boxes
    margins: tuple[Margin, ...]
    reason: str | None


def first_pass(analyzer: Analyzer, goal: Goal, deadline: float | None) -> FirstPass:
    roots, size = Boxes.of_regions(goal), batch_size(analyzer.network)
    parts, margins, reason = [], list[Margin](), None
    for batch in np.split(np.arange(len(roots)), range(size, len(roots), size)):
        boxes, bounds = bound(analyzer, goal, roots.take(batch), deadline)
        parts.append(boxes.take(np.flatnonzero(boxes.open.any(axis=1))))
        margins += _margins(goal, boxes)
        reason = reason or bounds.reason
    return FirstPass(join(parts), tuple(margins), reason)


def _margins(goal: Goal, boxes: Boxes) -> Iterator[Margin]:
    lower, upper = (goal.by_case(goal.excess(boxes.regions, end)) for end in boxes.outputs)
    for box, region in enumerate(boxes.regions):
        for case, rows in enumerate(goal.regions[region].cases):
            ends = float(lower[box, case]), float(upper[box, case])
            yield Margin(
                goal.numbers[region], describe_case(rows), *ends, not boxes.open[box, case]
            )
