"""Splitting neurons until each leaf of each unsafe case is closed. The lowest leaves go first."""

import heapq
import itertools
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.plan.plan import Ranges
from flowcert_engine.plan.subproblems import Subproblem
from flowcert_engine.runtime.plans import Executors
from flowcert_engine.search.attack import unsafe_among
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.jobs import Findings
from flowcert_engine.search.neurons.ascent import Schedule
from flowcert_engine.search.neurons.objectives import of_cases
from flowcert_engine.search.neurons.solver import Solver
from flowcert_engine.search.paths.linear import has_paths
from flowcert_engine.search.paths.settler import Settler

FIRST = Schedule(steps=40, rate=0.4, decay=0.94)
# A leaf with no neuron left to split gets many more steps, which cost less than a linear program.
LAST = Schedule(steps=120, rate=0.1, decay=0.95)


@dataclass(eq=False)
class Grown(Findings):
    """The leaves that are still open, and those of them that nothing more can be done for."""

    leaves: list[Subproblem] = field(default_factory=list)
    stuck: list[Subproblem] = field(default_factory=list)
    columns: int = 0


class Frontier:
    """Open leaves, lowest first."""

    def __init__(self, leaves: Iterable[Subproblem] = ()) -> None:
        self._heap: list[tuple[float, int, Subproblem]] = []
        self._serials, self.nbytes = itertools.count(), 0
        self.add(leaves)

    def __len__(self) -> int:
        return len(self._heap)

    @property
    def lowest(self) -> float:
        return self._heap[0][0] if self._heap else np.inf

    def add(self, leaves: Iterable[Subproblem]) -> None:
        for leaf in leaves:
            heapq.heappush(self._heap, (leaf.bound, next(self._serials), leaf))
            self.nbytes += leaf.nbytes

    def take(self, count: int, lowest: bool = True) -> list[Subproblem]:
        """The highest are nearest to closing, so taking those gives memory back."""
        count = min(count, len(self._heap))
        if not lowest:
            self._heap.sort()
        taken = [(heapq.heappop if lowest else list.pop)(self._heap)[2] for _ in range(count)]
        self.nbytes -= sum(leaf.nbytes for leaf in taken)
        return taken


class Grower:
    """Works on the trees of one region. Tree t is that of `cases[t]`."""

    def __init__(
        self,
        executors: Executors,
        goal: Goal,
        region: int,
        cases: Indices,
        ranges: Ranges,
        deadline: float | None,
    ) -> None:
        self._goal, self._region, self._cases, self._deadline = goal, region, cases, deadline
        self._network, self._ranges = executors.network, ranges
        plan, objectives = executors.planner.plan(ranges), of_cases(goal, region, cases, ranges)
        self._solver = Solver(executors, plan, objectives, np.zeros(len(cases)), deadline)
        self._settler = Settler(self._network, goal) if has_paths(self._network) else None

    def plant(self) -> Grown:
        grown = Grown(columns=self._solver.columns)
        grown.leaves = self._open_among(self._solver.roots(FIRST), grown)
        return self._with_suspects(grown)

    def grow(self, leaves: Sequence[Subproblem], seconds: float, lowest: bool) -> Grown:
        """For about so long, or up to a suspect."""
        grown, until, frontier = Grown(), time.monotonic() + seconds, Frontier(leaves)
        while True:
            parents = frontier.take(self._solver.columns // 2, lowest)
            frontier.add(self._open_among(self._solver.children(parents), grown))
            if not frontier or grown.suspects or grown.stuck or time.monotonic() > until:
                grown.leaves = frontier.take(len(frontier))
                return self._with_suspects(grown)

    def _open_among(self, leaves: Sequence[Subproblem], grown: Grown) -> list[Subproblem]:
        """The leaves that are to be split. The others are closed by a proof, or are stuck."""
        grown.bounded += len(leaves)
        final = [leaf for leaf in leaves if leaf.cut is None and not leaf.bound > 0]
        leaves = [leaf for leaf in leaves if leaf.cut is not None or leaf.bound > 0]
        leaves += self._solver.optimised(final, LAST, cut=False)
        hopeful = [leaf for leaf in leaves if leaf.bound > 0]
        proved = zip(hopeful, self._solver.confirmed(hopeful).tolist(), strict=True)
        failed = [leaf._replace(bound=bound) for leaf, bound in proved if not bound > 0]
        short, remaining = [leaf for leaf in leaves if not leaf.bound > 0], []
        for leaf in short + self._solver.with_cuts(failed):
            if leaf.cut is not None:
                remaining.append(leaf)
            elif grown.suspects or grown.stuck or not self._settle(leaf, grown):
                grown.stuck.append(leaf)
        return remaining

    def _settle(self, leaf: Subproblem, grown: Grown) -> bool:
        """Whether a leaf with no neuron left to split is ruled out along its activation path."""
        if self._settler is None:
            return False
        ranges = {
            k: (low[None].copy(), high[None].copy()) for k, (low, high) in self._ranges.items()
        }
        for split in leaf.splits:
            relaxation, operand = self._solver.plan.relaxations[split["layer"]], split["operand"]
            place = relaxation.places[operand, relaxation.relaxed[split["neuron"]]]
            lower, upper = (end[0] for end in ranges[relaxation.sources[operand]])
            if split["side"] > 0:
                lower[place] = max(lower[place], split["point"])
            else:
                upper[place] = min(upper[place], split["point"])
        boxes = Boxes.of_regions(self._goal).take(np.array([self._region]))
        boxes.open[0] = np.arange(len(self._goal.starts)) == self._cases[leaf.tree]
        remainder = self._settler.settle(replace(boxes, ranges=ranges), 0, self._deadline)
        grown.suspects += [(self._region, point) for point in remainder.suspects]
        return not remainder.open.any()

    def _with_suspects(self, grown: Grown) -> Grown:
        if len(corners := self._solver.corners()):
            regions = np.full(len(corners), self._region)
            grown.suspects += unsafe_among(self._network, self._goal, regions, corners)
        return grown
