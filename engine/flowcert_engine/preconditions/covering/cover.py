"""Covering a box with regions that meet the postcondition and regions that break it.

The search first tries to prove the whole box. If it cannot, boxes are halved, largest first, until
the certifier decides them. One with few unstable neurons is covered path by path instead, and so is
a box of so many inputs that halving would not help.
"""

import heapq
import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Mask
from flowcert_engine.certifier import Certifier
from flowcert_engine.preconditions.covering.exploration import Cell, Decided, explore
from flowcert_engine.preconditions.covering.verifier import BoxVerifier
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.results import DEFAULT_SECONDS, Cover
from flowcert_engine.search.bounding import batch_size
from flowcert_engine.search.boxes import Boxes, join
from flowcert_engine.search.splitting import FEW_INPUTS, halve

# Past FEW_INPUTS, `halve` cuts at neurons, and a half is no longer its whole box.
MOST_HALVED_INPUTS = min(10, FEW_INPUTS)
# Paths are larger and fewer than boxes where the whole box has at most this many unstable neurons.
# A part of it is left to paths once halving has stalled, with a few of them left.
UNSTABLE_AT_START = 12
FEW_UNSTABLE = 4
# Around a point where many neurons switch, halving would never end.
MOST_HALVINGS_AN_INPUT = 10
# A path takes about as long as this many boxes, so its box must be that much larger to go first.
PATH_COST = 1024
# The search's share of the time, where halving can follow it and where only paths can.
SEARCH_SHARES = 0.03, 0.75
LEVELS_PER_TRIAL = 4
LOST_TO_ROUNDING = 1e-6
# Waiting boxes keep their neurons' ranges up to this much, and past it are bounded again.
KEPT_BYTES = 2**29


def cover(
    problem: Problem,
    certifier: Certifier,
    *,
    exact: bool = False,
    timeout: float = DEFAULT_SECONDS,
    progress: Callable[[float], None] | None = None,
) -> Cover:
    """It stops at the time limit or at Ctrl-C, and returns what it has by then."""
    started, stopped = time.monotonic(), True
    partition = _Partition(problem, certifier, exact, started + timeout)
    if partition.verifier.doubt is None:
        with suppress(KeyboardInterrupt, TimeoutError):
            for _ in partition.steps():
                if progress:
                    progress(partition.decided)
                if time.monotonic() > partition.deadline:
                    break
            else:
                stopped = False
    found = sorted(partition.found, key=lambda each: (-each.share, -each.depth))
    safe, broken = ([each for each in found if each.safe is wanted] for wanted in (True, False))
    shares = [min(1.0, math.fsum(each.share for each in group)) for group in (safe, broken)]
    regions, left = tuple(each.region for each in safe), 1 - sum(shares)
    finished = not stopped and left < LOST_TO_ROUNDING
    return Cover(
        problem,
        problem.precondition(regions),
        shares=tuple(each.share for each in safe),
        violating_regions=tuple(each.region for each in broken),
        safe=shares[0],
        violating=shares[1],
        open=0.0 if finished else max(0.0, left),
        measured=all(each.measured for each in found),
        stopped=stopped,
        finished=finished,
        doubt=partition.verifier.doubt,
        seconds=time.monotonic() - started,
    )


class _Partition:
    def __init__(self, problem: Problem, certifier: Certifier, exact: bool, deadline: float):
        self._box = Polytope.of_box(*problem.whole_box("--cover"))
        self.verifier = BoxVerifier(
            problem, certifier, (self._box.lower, self._box.upper), deadline
        )
        self._problem, self._exact, self.deadline = problem, exact, deadline
        self.found: list[Decided] = []
        self.decided = 0.0
        self._cells: list[tuple[float, int, Cell]] = []
        self._order = itertools.count()

    def steps(self) -> Iterator[None]:
        """Does the work, pausing after each batch of boxes and each part of a path."""
        verifier, free = self.verifier, int(self._box.free.sum())
        deepest = MOST_HALVINGS_AN_INPUT * free if free <= MOST_HALVED_INPUTS else 0
        box = self._box.lower, self._box.upper
        if verifier.proves(box, SEARCH_SHARES[not deepest]):
            self._record(Decided(self._box, True, 1.0))
            return
        level = [self._classify(verifier.bound(verifier.whole_box()), deepest > 0)]
        for depth in itertools.count(1):
            level = [boxes for boxes in level if len(boxes)]
            yield from self._explore(PATH_COST * 0.5**depth if level else 0)
            if not level:
                return
            room = KEPT_BYTES - sum(boxes.nbytes for boxes in level)
            batches, level = _batches(level, batch_size(verifier.network) // 2), []
            for number, batch in enumerate(batches):
                parents = batch if batch.ranges else verifier.bound(batch)
                halves, was_cut = halve(verifier.network, parents, verifier.aims(parents))
                self._queue_boxes(parents, ~was_cut)
                if number == 0 and depth % LEVELS_PER_TRIAL == 1:
                    keep_stable = verifier.can_keep_stable(halves)
                left = self._classify(verifier.bound(halves, keep_stable), depth < deepest)
                room += batch.nbytes
                level.append(left if left.nbytes < room else replace(left, ranges={}))
                room -= level[-1].nbytes
                yield

    def _classify(self, boxes: Boxes, may_halve: bool) -> Boxes:
        """Records the boxes that are decided, queues some for paths, and returns the rest."""
        safe, broken = self.verifier.safe(boxes), self.verifier.broken(boxes)
        decided = np.flatnonzero(safe | broken)
        ends = zip(decided, boxes.lower[decided], boxes.upper[decided], strict=True)
        for k, lower, upper in ends:
            self._record(
                Decided(self._box.within(lower, upper), bool(safe[k]), float(boxes.share[k]))
            )
        unstable = self.verifier.unstable(boxes).sum(axis=1)
        boxes = replace(boxes, stalled=boxes.stalled + (unstable <= FEW_UNSTABLE))
        to_halve = may_halve & (unstable > np.where(boxes.share == 1, UNSTABLE_AT_START, 1))
        to_halve &= boxes.stalled <= self._box.free.sum()
        self._queue_boxes(boxes, ~safe & ~broken & ~to_halve)
        return boxes.take(~safe & ~broken & to_halve)

    def _queue_boxes(self, boxes: Boxes, picked: Mask) -> None:
        x = self._problem.input
        ends = zip(boxes.lower[picked], boxes.upper[picked], boxes.share[picked], strict=True)
        for lower, upper, share in ends:
            given = x is not None and ((lower <= x) & (x <= upper)).all()
            start = x if given and x is not None else lower / 2 + upper / 2
            self._queue(Cell(lower, upper, float(share), np.empty(0, np.intp), start))

    def _explore(self, least_share: float) -> Iterator[None]:
        network, postcondition = self.verifier.relu_network, self._problem.postcondition
        while self._cells and -self._cells[0][0] >= least_share:
            cell = heapq.heappop(self._cells)[2]
            for each in explore(network, postcondition, cell, self._exact, self.deadline):
                if isinstance(each, Decided):
                    self._record(each)
                else:
                    self._queue(each)
                yield
            yield

    def _queue(self, cell: Cell) -> None:
        heapq.heappush(self._cells, (-cell.share * cell.depth, next(self._order), cell))

    def _record(self, found: Decided) -> None:
        self.found.append(found)
        self.decided += found.share


def _batches(level: list[Boxes], size: int) -> Iterator[Boxes]:
    """The boxes, about `size` at a time. The list is emptied as they go, to free its memory."""
    while level:
        group = [level.pop()]
        while (
            level
            and sum(map(len, group)) < size
            and bool(level[-1].ranges) == bool(group[0].ranges)
        ):
            group.append(level.pop())
        boxes = join(group)
        if len(boxes) < 2 * size:
            yield boxes
        else:
            yield from map(boxes.take, np.array_split(np.arange(len(boxes)), len(boxes) // size))
