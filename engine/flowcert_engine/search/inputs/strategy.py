"""Splitting boxes as a strategy of the search. It goes depth first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flowcert_engine.search import jobs
from flowcert_engine.search.analyzers import Analyzers
from flowcert_engine.search.bounding import batch_size
from flowcert_engine.search.boxes import Boxes, pop
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.inputs.branching import Brancher, Explored
from flowcert_engine.search.jobs import SLICE_SECONDS, OpenCases, Strategy, Trend, Workspace
from flowcert_engine.search.splitting import FEW_INPUTS

FIRST_SECONDS = 0.02


@dataclass(frozen=True)
class Explore:
    goal: int
    boxes: Boxes
    batch: int
    seconds: float

    def run(self, workspace: Workspace) -> Explored:
        analyzer, goal = workspace.folded(self.goal).analyzer, workspace.goals[self.goal]
        brancher = workspace.kept(Brancher, self.goal, lambda: Brancher(analyzer, goal))
        return brancher.explore(self.boxes, self.batch, self.seconds, workspace.deadline)


class InputSplitting(Strategy):
    """A case is ruled out once no box has it open: on a stack, with a worker, or stuck.

    `decided` counts the regions shown safe, and the parts of them.
    """

    activity = "splitting inputs"

    def __init__(
        self, analyzers: Analyzers, goals: Sequence[Goal], roots: Sequence[Boxes], cases: OpenCases
    ) -> None:
        self._analyzers, self._goals, self._cases = analyzers, goals, cases
        self._stacks = {number: [boxes] for number, boxes in enumerate(roots) if len(boxes)}
        self._holders = [mask.astype(np.intp) for mask in cases.masks]
        self._bytes, self._running = sum(boxes.nbytes for boxes in roots), 0
        self._regions, self._trend = sum(len(goal.regions) for goal in goals), Trend()
        self.decided, self.stuck = float(self._regions - cases.regions), 0
        self._trend.note(0, self.decided)
        self._free = max((int((e.lower < e.upper).sum(1).max(initial=0)) for e in roots), default=0)

    @property
    def is_urgent(self) -> bool:
        """With few inputs, a few cuts settle most properties sooner than an attack could start."""
        return not self.seconds and self._free <= FEW_INPUTS

    @property
    def has_work(self) -> bool:
        return bool(self._stacks or self._running)

    @property
    def out_of_memory(self) -> bool:
        return self._bytes > 2 * jobs.OPEN_BYTES

    @property
    def margin(self) -> float | None:
        """The lowest bound on an open case, among the boxes that are next."""
        for number, stack in self._stacks.items():
            goal, boxes = self._goals[number], stack[-1]
            if boxes.ranges:
                margins = goal.by_case(goal.excess(boxes.regions, boxes.outputs[0]))
                return float(margins[boxes.open].min(initial=0))
        return None

    def remaining(self) -> float | None:
        """The seconds that it would still need at its recent rate, if it has had any.

        Nothing is decided until boxes are small, so it expects no more than to halve every input.
        """
        if (latest := self._trend.latest()) is None:
            return None
        decided, rise, seconds = latest
        at_rate = (self._regions - decided) / rise * seconds if rise > 0 else math.inf
        return min(at_rate, self.seconds * 2.0 ** min(self._free + 1, 60))

    def job(self, takers: int) -> Explore | None:
        while self._stacks and not self.out_of_memory:
            goal, stack = next(iter(self._stacks.items()))
            batch = batch_size(self._analyzers.of(self._goals[goal]).analyzer.network) // 2
            batch = 1 if self._bytes > jobs.OPEN_BYTES else batch
            boxes = pop(stack, min(4 * batch, math.ceil(sum(map(len, stack)) / takers)))
            if not stack:
                del self._stacks[goal]
            self._bytes -= boxes.nbytes
            boxes = replace(boxes, open=boxes.open & self._cases.masks[goal][boxes.regions])
            is_open = np.asarray(boxes.open.any(axis=1))
            self.decided += float(boxes.share[~is_open].sum())
            if is_open.any():
                self._running += 1
                seconds = SLICE_SECONDS if self.seconds else FIRST_SECONDS
                return Explore(
                    goal, boxes if is_open.all() else boxes.take(is_open), batch, seconds
                )
        return None

    def absorb(self, job: Explore, findings: Explored) -> None:
        holders = self._holders[job.goal]
        for boxes in (*findings.stack, *findings.stuck):
            np.add.at(holders, boxes.regions, boxes.open)
        np.subtract.at(holders, job.boxes.regions, job.boxes.open)
        self._cases.masks[job.goal] &= holders != 0
        if findings.stack:
            self._stacks.setdefault(job.goal, []).extend(findings.stack)
        self._bytes += sum(boxes.nbytes for boxes in findings.stack)
        self._running -= 1
        self.decided += findings.decided
        self.stuck += sum(map(len, findings.stuck))
        self._trend.note(self.seconds, self.decided)
