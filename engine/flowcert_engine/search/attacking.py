"""The attack as a strategy of the search."""

from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Mask
from flowcert_engine.search.attack import attack
from flowcert_engine.search.jobs import Findings, OpenCases, Strategy, Workspace
from flowcert_engine.search.paths.linear import Leaf, deepest_on_path, has_paths
from flowcert_engine.search.splitting import FEW_INPUTS

STEPS = (30, 60, 120)
# With few inputs, the sample that the starts are picked from does most of the first round's work.
FEW_INPUTS_STEPS = 8


@dataclass(frozen=True)
class Attack:
    goal: int
    targets: Mask
    turn: int

    def run(self, workspace: Workspace) -> Findings:
        goal, deadline = workspace.goals[self.goal], workspace.deadline
        network, rng = workspace.folded(self.goal).network, np.random.default_rng(self.turn)
        steps = STEPS[min(self.turn, len(STEPS) - 1)]
        if not self.turn and network.input_size <= FEW_INPUTS:
            steps = FEW_INPUTS_STEPS
        points = attack(network, goal, self.targets, rng, steps=steps, deadline=deadline)
        unsafe, region = points.take(points.excess <= 0), points.regions[0]
        suspects = list(zip(unsafe.regions.tolist(), unsafe.x, strict=True))
        if self.turn and has_paths(network):
            leaf = Leaf(network, goal, region, goal.lower[region], goal.upper[region], {}, deadline)
            suspects += [(region, x) for x in deepest_on_path(leaf, points.x[0], points.cases[0])]
        return Findings(suspects)


class Attacking(Strategy):
    """Aims at the open cases of each goal in turn."""

    activity = "attacking"

    def __init__(self, cases: OpenCases) -> None:
        self._cases, self._jobs = cases, 0
        self._goals = [goal for goal, mask in enumerate(cases.masks) if mask.any()]

    @property
    def rounds(self) -> int:
        """How often every goal has had its turn."""
        return self._jobs // max(1, len(self._goals))

    @property
    def is_urgent(self) -> bool:
        return not self.rounds

    def job(self, takers: int) -> Attack | None:
        for _ in self._goals:
            turn, place = divmod(self._jobs, len(self._goals))
            self._jobs += 1
            if (targets := self._cases.masks[self._goals[place]]).any():
                return Attack(self._goals[place], targets.copy(), turn)
        return None
