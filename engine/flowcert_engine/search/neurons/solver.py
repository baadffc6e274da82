"""The steps of branch and bound over a plan, for a property and for hidden neurons alike."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.plan.lines import share_at
from flowcert_engine.plan.plan import Plan
from flowcert_engine.plan.subproblems import SPLIT, Batch, Objectives, Splits, Subproblem
from flowcert_engine.runtime.executors.fast import Descent
from flowcert_engine.runtime.plans import Executors
from flowcert_engine.search.neurons.ascent import Schedule, ascend
from flowcert_engine.search.neurons.branching import Brancher

ROOT = Schedule(steps=15, rate=0.4, decay=0.9)
CHILD = Schedule(steps=6, rate=0.1, decay=0.95)
# Relaxed neurons times columns in a batch, so that its arrays stay in the cache.
BATCH_CELLS = 2**16
LEAST_COLUMNS, MOST_COLUMNS = 16, 256


class Solver:
    """A tree needs no better bound than its entry in `targets`.

    Its methods raise TimeoutError once `time.monotonic()` passes the deadline.
    """

    def __init__(
        self,
        executors: Executors,
        plan: Plan,
        objectives: Objectives,
        targets: Floats,
        deadline: float | None,
    ) -> None:
        self.plan, self.objectives, self.targets = plan, objectives, targets
        self._executors, self._deadline = executors, deadline
        self._fast, self._brancher = executors.fast(plan, objectives), Brancher(plan)
        cells = sum(each.envelopes.ends[0].size for each in plan.relaxations.values())
        self.columns = int(np.clip(BATCH_CELLS // (cells + 1), LEAST_COLUMNS, MOST_COLUMNS))
        self._latest: Descent | None = None

    def roots(self, schedule: Schedule = ROOT, cut: bool = True) -> list[Subproblem]:
        """The whole of each tree, optimised from the lines of a plain pass."""
        shares, none = self.plan.start.astype(np.float32), np.empty(0, SPLIT)
        starts = enumerate(self.objectives.start().T.astype(np.float32))
        roots = [Subproblem(-np.inf, tree, own, shares, none) for tree, own in starts]
        return self.optimised(roots, schedule, cut)

    def children(self, parents: Sequence[Subproblem], cut: bool = True) -> list[Subproblem]:
        """Both halves of each parent's cut, optimised from the parent's values."""
        halves = []
        for parent in parents:
            assert parent.cut is not None
            both = bytes(parent.splits) + bytes(parent.cut)
            for side in (-1, 1):
                splits = np.frombuffer(bytearray(both), SPLIT)
                splits["side"][-1] = side
                if self._brancher.cuts_again:
                    splits = _without_implied(splits)
                halves.append(parent._replace(splits=splits, depth=parent.depth + 1))
        return self.optimised(halves, CHILD, cut)

    def with_cuts(self, leaves: Sequence[Subproblem]) -> list[Subproblem]:
        """Leaves that reached their target in the fast executor alone, ready to be split.

        Each keeps the bound that it has.
        """
        found: list[Subproblem] = []
        with np.errstate(all="ignore"):
            for batch in self._batches(leaves):
                never = np.full(len(self.targets), np.inf)
                (part,) = ascend(
                    self._fast, batch, never, replace(CHILD, steps=0), self._check_deadline
                )
                found += part.batch.subproblems(part.bounds, self._brancher.cuts(part))
        return [new._replace(bound=old.bound) for new, old in zip(found, leaves, strict=True)]

    def optimised(
        self, leaves: Sequence[Subproblem], schedule: Schedule, cut: bool
    ) -> list[Subproblem]:
        """With `cut`, those that stay short of their target come with a cut, if they have one."""
        found: list[Subproblem] = []
        with np.errstate(all="ignore"):
            for batch in self._batches(leaves):
                for part in ascend(self._fast, batch, self.targets, schedule, self._check_deadline):
                    cuts = self._brancher.cuts(part) if cut and part.descent else None
                    self._latest = part.descent or self._latest
                    found += part.batch.subproblems(part.bounds, cuts)
        return found

    def confirmed(self, leaves: Sequence[Subproblem]) -> Floats:
        """The bounds that the leaves' values prove. Nothing else may close a leaf."""
        rigorous, bounds = self._executors.rigorous(self.plan), [np.empty(0)]
        for batch in self._batches(leaves):
            self._check_deadline()
            bounds.append(rigorous.bounds(self.objectives, batch))
        return np.concatenate(bounds)

    def corners(self) -> Floats:
        """[points, inputs]: where the latest bounds that fell short were attained."""
        empty = np.empty((0, self.plan.network.input_size))
        return self._latest.corners() if self._latest else empty

    def _batches(self, leaves: Sequence[Subproblem]) -> Iterator[Batch]:
        count = max(1, round(len(leaves) / self.columns))
        for k in range(count if leaves else 0):
            some = leaves[k * len(leaves) // count : (k + 1) * len(leaves) // count]
            batch = self._executors.planner.narrowed(self.plan, Batch.of(some))
            if self._brancher.cuts_again:
                _keep_slopes(self.plan, batch)
            yield batch

    def _check_deadline(self) -> None:
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise TimeoutError


def _without_implied(splits: Splits) -> Splits:
    """The last split implies an earlier one on the same side of the same operand."""
    same = np.logical_and.reduce(
        [splits[key] == splits[key][-1] for key in ("layer", "neuron", "operand", "side")]
    )
    same[-1] = False
    return splits[~same] if same.any() else splits


@np.errstate(all="ignore")
def _keep_slopes(plan: Plan, batch: Batch) -> None:
    """Moves the shares of each newly split neuron to its parent's slope.

    A multiplier can make up a change in the slope of the operand that was cut. So of a product's
    two slopes, the other one is kept.
    """
    fresh = np.isnan(batch.splits["multiplier"])
    for layer, narrowed in batch.narrowed.items():
        own, relaxation = fresh & (batch.splits["layer"] == layer), plan.relaxations[layer]
        operands, count = len(relaxation.sources), len(relaxation.relaxed)
        splits, columns = batch.splits[own], batch.owners[own]
        cells = narrowed.columns * count + narrowed.neurons
        entries = narrowed.entries[np.searchsorted(cells, columns * count + splits["neuron"])]
        for side, lines in enumerate(narrowed.table.sides):
            if operands <= 2 and (shares := plan.shares.get((layer, side))):
                slopes = lines.slopes[:, operands - 1 - splits["operand"], entries]
                found = share_at(slopes, lines.last[entries], splits["slope"])
                batch.shares[shares.start + splits["neuron"], columns] = found
