"""Branch and bound on one goal: settle the leaves, halve the other boxes, and bound the halves."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.attack import unsafe_among
from flowcert_engine.search.bounding import batch_size, bound
from flowcert_engine.search.boxes import Boxes, pop
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.jobs import Findings
from flowcert_engine.search.paths.linear import has_paths
from flowcert_engine.search.paths.settler import Settler
from flowcert_engine.search.splitting import aims, halve
from flowcert_engine.search.stability import unstable

# Halving never clears a box of a kink, so one that stays open for so many splits with so few
# unstable neurons has its paths listed instead.
FEW_UNSTABLE = 4
PATIENCE = 12
# The most steps between two comparisons of the bounds with and without keeping stable neurons'
# ranges, and the share of the gain that keeping them must reach.
STEPS_PER_TRIAL = 32
ENOUGH_GAIN = 0.9
FIXED_SHARE = 40


@dataclass(eq=False)
class Explored(Findings):
    """`stack` has the boxes that are still open, and `stuck` those that cannot be split."""

    stack: list[Boxes] = field(default_factory=list)
    stuck: list[Boxes] = field(default_factory=list)
    decided: float = 0.0


class Brancher:
    def __init__(self, analyzer: Analyzer, goal: Goal) -> None:
        self._analyzer, self._goal, self._network = analyzer, goal, analyzer.network
        self._has_paths = has_paths(self._network)
        self._settler = Settler(self._network, goal)
        self._constrains_inputs = not all(outputs for _, outputs in goal.sides)
        # A run's fixed cost is that of about so many boxes, so fewer are cut again before it.
        self._least_batch = batch_size(self._network) // FIXED_SHARE
        self._keep_stable = False
        self._steps, self._next_trial = 0, 2

    def explore(self, boxes: Boxes, batch: int, seconds: float, deadline: float | None) -> Explored:
        """Go depth first from open, bounded boxes, for about so long or up to a suspect."""
        findings, until = Explored(stack=[boxes]), time.monotonic() + seconds
        while True:
            self._step(pop(findings.stack, batch), findings, deadline)
            if not findings.stack or findings.suspects or time.monotonic() > until:
                return findings

    def _step(self, boxes: Boxes, findings: Explored, deadline: float | None) -> None:
        middles = boxes.lower / 2 + boxes.upper / 2
        findings.suspects += unsafe_among(self._network, self._goal, boxes.regions, middles)
        if self._has_paths and not len(boxes := self._settle_leaves(boxes, findings, deadline)):
            return
        halves, was_cut = halve(self._network, boxes, aims(self._goal, boxes))
        if not was_cut.all():
            findings.stuck.append(boxes.take(~was_cut))
        while 0 < len(halves) < self._least_batch and was_cut.all():
            smaller, was_cut = halve(self._network, halves, aims(self._goal, halves))
            halves = smaller if was_cut.all() else halves
        if len(halves):
            halves = self._bound(halves, deadline)
            is_open = np.asarray(halves.open.any(axis=1))
            findings.bounded += len(halves)
            findings.decided += float(halves.share[~is_open].sum())
            if is_open.any():
                findings.stack.append(halves.take(is_open))

    def _bound(self, halves: Boxes, deadline: float | None) -> Boxes:
        """Keeping stable neurons' ranges saves most of a back-substitution's work, but would stall
        a certifier that computes from those ranges. So now and then both ways are tried.
        """
        self._steps += 1
        bounded, _ = bound(self._analyzer, self._goal, halves, deadline, self._keep_stable)
        if self._steps == self._next_trial:
            self._next_trial += min(8 * self._steps, STEPS_PER_TRIAL)
            other, _ = bound(self._analyzer, self._goal, halves, deadline, not self._keep_stable)
            kept, fresh = (bounded, other) if self._keep_stable else (other, bounded)
            self._keep_stable = _gain(halves, kept) >= ENOUGH_GAIN * _gain(halves, fresh)
            return fresh
        return bounded

    def _settle_leaves(self, boxes: Boxes, findings: Explored, deadline: float | None) -> Boxes:
        """The boxes that are still to be split."""
        masks = (unstable(layer, boxes.range_of) for layer in self._network.layers)
        counts = sum((m.sum(axis=1) for m in masks if m is not None), np.zeros(len(boxes), np.intp))
        stalled = boxes.stalled + (counts <= FEW_UNSTABLE)
        due = (counts == 0) | (stalled > PATIENCE)
        due |= (boxes.share == 1) & (self._constrains_inputs | (counts <= FEW_UNSTABLE))
        boxes = replace(boxes, open=boxes.open.copy(), stalled=np.where(due, 0, stalled))
        remaining, whole = np.ones(len(boxes), bool), self._network.whole
        for box in np.flatnonzero(due).tolist():
            remainder = self._settler.settle(boxes, box, deadline)
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
            boxes.open[box] = remainder.open
            findings.suspects += [(boxes.regions[box], point) for point in remainder.suspects]
            if not remainder.open.any():
                findings.decided += float(boxes.share[box])
                remaining[box] = False
            elif counts[box] == 0 and not (boxes.lower[box] < boxes.upper[box])[whole].any():
                findings.stuck.append(boxes.take(np.array([box])))
                remaining[box] = False
            if remainder.suspects:
                break
        return boxes if remaining.all() else boxes.take(remaining)


def _gain(before: Boxes, after: Boxes) -> float:
    lower, upper = before.outputs
    with np.errstate(all="ignore"):
        return float(np.nansum((after.outputs[0] - lower) / (upper - lower)))
