"""Splitting neurons and narrowing them, as two strategies of the search that share one region."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.graph import Network
from flowcert_engine.plan.plan import Range, Ranges
from flowcert_engine.plan.subproblems import Subproblem
from flowcert_engine.runtime.rules.frames import Unbounded
from flowcert_engine.search import jobs
from flowcert_engine.search.bounding import bound, ranges_of
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.jobs import (
    SLICE_SECONDS,
    Findings,
    OpenCases,
    Strategy,
    Trend,
    Workspace,
)
from flowcert_engine.search.neurons.narrowing import narrow, narrowable, wanted, with_bounds
from flowcert_engine.search.neurons.objectives import Conditions, shared_conditions
from flowcert_engine.search.neurons.trees import Frontier, Grower, Grown

# Each sweep over the hidden layers gives a bound this many times the splits of the one before.
SPLITS_GROWTH = 4
MOST_SPLITS = 1024
LEAST_NEURONS, FIRST_NEURONS = 4, 32
# Narrowing's share of the time: before anything is measured, and at least and at most after.
FIRST_SHARE, LEAST_SHARE, MOST_SHARE = 0.6, 0.08, 0.88
BATCHES_A_JOB = 4


@dataclass(frozen=True)
class Grow:
    """With no `leaves`, it bounds the roots. `forest` tells apart the trees of different ranges."""

    goal: int
    region: int
    forest: int
    cases: Indices
    ranges: Ranges
    leaves: Sequence[Subproblem] | None
    lowest: bool = True

    def run(self, workspace: Workspace) -> Findings:
        problem = workspace.goals[self.goal], self.region, self.cases, self.ranges
        executors, deadline = workspace.folded(self.goal).executors, workspace.deadline
        try:
            grower = workspace.kept(
                Grower, self.forest, lambda: Grower(executors, *problem, deadline)
            )
            if self.leaves is None:
                return grower.plant()
            return grower.grow(self.leaves, SLICE_SECONDS, self.lowest)
        except (Unbounded, MemoryError):
            return Findings()


@dataclass(eq=False)
class Narrowed(Findings):
    ends: Range | None = None


@dataclass(frozen=True)
class Narrow:
    goal: int
    region: int
    ranges: Ranges
    layer: int
    neurons: Indices
    conditions: Conditions
    splits: int

    def run(self, workspace: Workspace) -> Narrowed:
        problem = self.ranges, self.layer, self.neurons, self.conditions, self.splits
        try:
            ends = narrow(workspace.folded(self.goal).executors, *problem, workspace.deadline)
        except (Unbounded, MemoryError):
            return Narrowed()
        return Narrowed(ends=ends)


class Forest:
    """A tree for each of some cases, on one set of ranges. `held` counts their open leaves."""

    def __init__(self, serial: int, cases: Indices, ranges: Ranges, seconds: float) -> None:
        self.serial, self.cases, self.ranges, self.started = serial, cases, ranges, seconds
        self.frontier, self.trend = Frontier(), Trend()
        self.held = Counter(range(len(cases)))
        self.lent: list[Grow] = []
        self.open_share, self.root = float(len(cases)), -math.inf
        self.columns = self.bounded = 0

    @property
    def margin(self) -> float:
        """The lowest bound of an open leaf."""
        lent = (leaf.bound for job in self.lent for leaf in job.leaves or ())
        return min(self.frontier.lowest, min(lent, default=math.inf))

    def absorb(self, job: Grow, grown: Grown, seconds: float) -> None:
        after = (*grown.leaves, *grown.stuck)
        self.held.update(leaf.tree for leaf in after)
        self.held.subtract(
            range(len(self.cases)) if job.leaves is None else [e.tree for e in job.leaves]
        )
        before = len(self.cases) if job.leaves is None else sum(leaf.share for leaf in job.leaves)
        self.open_share += sum(leaf.share for leaf in after) - before
        self.frontier.add(grown.leaves)
        self.bounded += grown.bounded
        if job.leaves is None:
            self.root, self.columns, self.started = self.margin, grown.columns, seconds
        self.trend.note(seconds, self.margin)


class Focus:
    """The region that is being worked on. `ranges` hold wherever its conditions do.

    `gain` is how much the last sweep of narrowing raised the lowest root.
    """

    def __init__(
        self,
        number: int,
        goal: Goal,
        region: int,
        network: Network,
        ranges: Ranges,
        cases: OpenCases,
    ) -> None:
        self.goal, self.region, self.network, self.ranges = number, region, network, ranges
        self.open = cases.masks[number][region]
        self.conditions = shared_conditions(goal, region, np.flatnonzero(self.open))
        self.forest: Forest | None = None
        self.swept: Ranges | None = ranges
        self.root, self.abandoned = -math.inf, False
        self.gain: float | None = None
        self.split_gain: float | None = None


class NeuronSplitting(Strategy):
    """Takes the regions one at a time, and gives up one with no plan or with a stuck leaf."""

    activity = "splitting neurons"

    def __init__(self, workspace: Workspace, roots: Sequence[Boxes], cases: OpenCases) -> None:
        self._cases, self._serials = cases, itertools.count()
        self._foci = _foci(workspace, roots, cases)
        self._focus: Focus | None = None
        self._planted: Forest | None = None

    @property
    def focus(self) -> Focus | None:
        """Raises TimeoutError."""
        while not self._focus or self._focus.abandoned or not self._focus.open.any():
            self._focus, self._planted = next(self._foci, None), None
            if self._focus is None:
                break
        return self._focus

    @property
    def decided(self) -> float:
        """The part of the region in focus on which every case is ruled out, at least."""
        return max(0.0, 1 - self._forest.open_share) if self._forest else 0.0

    @property
    def margin(self) -> float | None:
        return self._forest.margin if self._forest else None

    @property
    def _forest(self) -> Forest | None:
        return self._focus.forest if self._focus and self._focus.open.any() else None

    @property
    def is_urgent(self) -> bool:
        """A sweep of narrowing may well have closed the roots, and the next one waits to know."""
        return bool(self.focus and self.focus.forest and self.focus.swept)

    @property
    def is_planting(self) -> bool:
        return bool(self._planted or (self.focus and self.focus.swept))

    def remaining(self) -> float | None:
        """The seconds that it would still need. The margin rises about alike with each doubling."""
        if self._forest is None or (latest := self._forest.trend.latest()) is None:
            return None
        margin, rise, seconds = latest
        doublings = min(-margin / rise, 60) if rise > 0 else 60
        return float(2 * seconds * (2**doublings * self._cases.regions - 1))

    def job(self, takers: int) -> Grow | None:
        if (focus := self.focus) is None:
            return None
        leaves, forest, lowest = None, focus.forest, True
        if focus.swept is not None and self._planted is None:
            cases = np.flatnonzero(focus.open)
            forest = self._planted = Forest(next(self._serials), cases, focus.swept, self.seconds)
            focus.swept = None
        elif forest and forest.frontier and forest.frontier.nbytes <= 2 * jobs.OPEN_BYTES:
            lowest = forest.frontier.nbytes <= jobs.OPEN_BYTES
            count = min(
                BATCHES_A_JOB * forest.columns // 2, math.ceil(len(forest.frontier) / takers)
            )
            leaves = forest.frontier.take(count, lowest)
        else:
            return None
        job = Grow(
            focus.goal, focus.region, forest.serial, forest.cases, forest.ranges, leaves, lowest
        )
        forest.lent.append(job)
        return job

    def absorb(self, job: Grow, findings: Findings) -> None:
        focus = self._focus
        forests = (self._planted, focus.forest) if focus else ()
        forest = next((each for each in forests if each and each.serial == job.forest), None)
        if focus is None or forest is None:
            return
        forest.lent = [each for each in forest.lent if each is not job]
        if not isinstance(findings, Grown):
            focus.abandoned = True
            return
        forest.absorb(job, findings, self.seconds)
        focus.open[[case for t, case in enumerate(forest.cases) if forest.held[t] == 0]] = False
        focus.abandoned |= bool(findings.stuck)
        if forest is self._planted:
            self._planted, self.pace = None, SLICE_SECONDS
            _adopt(focus, forest)
        else:
            focus.split_gain = forest.margin - forest.root


def _adopt(focus: Focus, planted: Forest) -> None:
    """New trees replace the old if their roots gain what doubling the old ones' leaves would."""
    old = focus.forest
    if old is not None:
        focus.gain = planted.root - focus.root
    focus.root = planted.root
    if old is None or not planted.root - old.root <= (old.margin - old.root) / math.log2(
        2 + old.bounded
    ):
        focus.forest = planted


def _foci(workspace: Workspace, roots: Sequence[Boxes], cases: OpenCases) -> Iterator[Focus]:
    for number, (goal, boxes) in enumerate(zip(workspace.goals, roots, strict=True)):
        for box, region in enumerate(boxes.regions.tolist()):
            if not cases.masks[number][region].any():
                continue
            folded, own = workspace.folded(number), boxes.take(np.array([box]))
            if (analyzer := folded.planned) is None:
                break
            if analyzer is not folded.analyzer:
                own, _ = bound(analyzer, goal, replace(own, ranges={}), workspace.deadline)
            if ranges := ranges_of(own, 0):
                yield Focus(number, goal, region, analyzer.network, ranges, cases)


class Narrowing(Strategy):
    """Sweeps over the hidden layers of the region in focus, each time with more splits."""

    activity = "narrowing hidden neurons"

    def __init__(self, splitting: NeuronSplitting) -> None:
        self._splitting = splitting
        self._focus: Focus | None = None
        # The neurons that this sweep has yet to narrow, and the seconds that one has lately taken.
        self._left, self._cost = 0, 0.0

    @property
    def share(self) -> float:
        """Of the time that the two strategies have. A sweep that would end too late gets less."""
        need, sweep = self._splitting.remaining(), self._left * self._cost
        in_time = need / sweep if need is not None and need < sweep else 1
        return max(self._share_by_gain() * in_time, LEAST_SHARE)

    def _share_by_gain(self) -> float:
        focus = self._splitting.focus
        if focus is None or focus.gain is None or focus.split_gain is None:
            return FIRST_SHARE
        own, other = max(0.0, min(focus.gain, -focus.root)), max(0.0, focus.split_gain)
        share = (own / math.hypot(own, other)) ** 2 if 0 < own + other < math.inf else FIRST_SHARE
        return min(share, MOST_SHARE)

    def job(self, takers: int) -> Narrow | None:
        focus = self._splitting.focus
        if focus is None or self._splitting.is_planting:
            return None
        if focus is not self._focus:
            self._focus, self._layers = focus, narrowable(focus.network, focus.conditions)
            self._splits, self._place, self._running = 0, -1, 0
            self._neurons, self._size = np.empty(0, np.intp), FIRST_NEURONS
        while not len(self._neurons):
            if self._running or not self._advance(focus):
                return None
        count = min(self._size, max(LEAST_NEURONS, math.ceil(len(self._neurons) / takers)))
        some, self._neurons = self._neurons[:count], self._neurons[count:]
        self._running += 1
        layer = self._layers[self._place]
        return Narrow(
            focus.goal, focus.region, self._before, layer, some, focus.conditions, self._splits
        )

    def _advance(self, focus: Focus) -> bool:
        """On to the next layer, or to the next sweep once its predecessor's gain is known."""
        if self._splits > MOST_SPLITS or not self._layers:
            return False
        if self._place + 1 == len(self._layers):
            focus.swept, self._place = focus.ranges, -1
            self._splits = max(1, self._splits) * SPLITS_GROWTH
            self._size = max(LEAST_NEURONS, self._size // SPLITS_GROWTH)
            return False
        self._place += 1
        self._before = focus.ranges
        if not self._place:
            self._left = sum(len(wanted(focus.network, focus.ranges, k)) for k in self._layers)
        self._neurons = wanted(focus.network, focus.ranges, self._layers[self._place])
        return True

    def absorb(self, job: Narrow, findings: Narrowed) -> None:
        focus = self._focus
        if focus is None or (job.goal, job.region) != (focus.goal, focus.region):
            return
        self._running -= 1
        self._left, self._cost = self._left - len(job.neurons), self.pace / len(job.neurons)
        if findings.ends is not None:
            focus.ranges = with_bounds(focus.ranges, job.layer, job.neurons, findings.ends)
        fitting = len(job.neurons) * 2 * SLICE_SECONDS / max(self.pace, 1e-3)
        self._size = int(np.clip(fitting, LEAST_NEURONS, 4 * self._size))
        while not (self._running or len(self._neurons)) and self._advance(focus):
            pass
