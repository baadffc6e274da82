"""What the search's strategies share: jobs that any worker can do, and the cases still open."""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.search.analyzers import Analyzers, Folded
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.goal import Goal

Kept = TypeVar("Kept")

# A job should take about this long, after which the search may turn to another strategy.
SLICE_SECONDS = 0.2
# Past this a strategy works on what is nearest to closing, and at twice this it stops.
OPEN_BYTES = 2**28


@dataclass(eq=False)
class Findings:
    """Suspects are points that seem unsafe, each with the index of its region in the goal.

    `bounded` counts the sub-problems that were bounded.
    """

    suspects: list[tuple[int, Floats]] = field(default_factory=list)
    bounded: int = 0


class Workspace:
    """Where jobs are done: in the search's own process, or as a worker's resident."""

    def __init__(self, analyzers: Analyzers, goals: Sequence[Goal], deadline: float | None) -> None:
        self.goals, self.deadline, self._analyzers = goals, deadline, analyzers
        self._kept: dict[object, tuple[Hashable, Any]] = {}

    def folded(self, goal: int) -> Folded:
        return self._analyzers.of(self.goals[goal])

    def kept(self, kind: object, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What was last made of this kind, if it was for this key."""
        if kind not in self._kept or self._kept[kind][0] != key:
            self._kept[kind] = key, make()
        found: Kept = self._kept[kind][1]
        return found


class Job(Protocol):
    @property
    def goal(self) -> int: ...

    def run(self, workspace: Workspace) -> Findings: ...


class Strategy:
    """One way to spend time. `seconds` is what it has had, and `pace` what its last job took."""

    activity: str
    seconds, pace = 0.0, SLICE_SECONDS

    @property
    def is_urgent(self) -> bool:
        """Whether its next job goes first, whatever time it has had."""
        return False

    def job(self, takers: int) -> Job | None:
        """The next job, if there is one now, leaving enough for so many idle workers."""
        raise NotImplementedError

    def absorb(self, job: Any, findings: Any) -> None:
        """Takes in what one of its jobs found."""


class OpenCases:
    """By goal, the unsafe cases [region, case] that no strategy has ruled out."""

    def __init__(self, goals: Sequence[Goal], roots: Sequence[Boxes]) -> None:
        self.masks: list[Mask] = [np.zeros((len(g.regions), len(g.starts)), bool) for g in goals]
        for mask, boxes in zip(self.masks, roots, strict=True):
            mask[boxes.regions] = boxes.open

    @property
    def regions(self) -> int:
        """How many have an open case."""
        return sum(int(mask.any(axis=1).sum()) for mask in self.masks)


class Trend:
    """How a number has risen with the time spent on it."""

    def __init__(self) -> None:
        self._seconds: list[float] = []
        self._values: list[float] = []

    def note(self, seconds: float, value: float) -> None:
        self._seconds.append(seconds)
        self._values.append(value)

    def latest(self) -> tuple[float, float, float] | None:
        """The value, and its rise over about the later half of the time, and that time."""
        if len(self._seconds) < 2:
            return None
        since = max(0, bisect_left(self._seconds, (self._seconds[0] + self._seconds[-1]) / 2) - 1)
        rise = self._values[-1] - self._values[since]
        seconds = self._seconds[-1] - self._seconds[since]
        return self._values[-1], rise if math.isfinite(rise) else 0.0, seconds
