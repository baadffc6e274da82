"""Branch and bound on a linear program, one ReLU at a time.

The next ReLU is chosen as solvers of integer programs do it: among those that the optimum breaks,
by how much splitting each has raised the bound so far (pseudo-costs).
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.numerics.lp import Solution
from flowcert_engine.relations.program import Kinks, Program

FREE, INACTIVE, ACTIVE = -1, 0, 1
# Less than this share of a variable's range is the solver's tolerance.
NOISE = 1e-6
# Both halves are solved for so many ReLUs that have no pseudo-cost yet.
TRIALS = 4
# Leaves that are neither ruled out nor shown unsafe, before the tree is given up.
MOST_STUCK = 16


@dataclass(frozen=True, eq=False)
class Switches:
    """The ReLUs that may be split. The first `needed` decide the network's activation path.

    On side s, ReLU k has the variables `zeros[s, :, k]` at zero.
    """

    operands: Indices
    zeros: Indices
    needed: int

    @staticmethod
    def of(needed: Sequence[Sequence[Kinks]], others: Sequence[Kinks] = ()) -> "Switches":
        """The kinks of a group switch with its first. All groups have one length."""
        groups = [*needed, *([each] for each in others)]
        if not groups:
            return Switches(np.empty(0, np.intp), np.empty((2, 1, 0), np.intp), 0)
        zeros = [np.array([each[1:] for each in group]).swapaxes(0, 1) for group in groups]
        operands = np.concatenate([group[0].operand for group in groups])
        count = sum(len(group[0].operand) for group in needed)
        return Switches(operands, np.concatenate(zeros, axis=-1), count)


class Judge(Protocol):
    """What a question knows beyond its program. `sides` has a side for each switch, or FREE."""

    def suspect(self, point: Floats) -> None:
        """Tries a point of the program that breaks no ReLU and seems unsafe."""

    def is_tie(self, sides: Indices) -> bool:
        """Whether a bound that rounding holds just under the limit is known to reach it."""

    def settle(self, sides: Indices) -> bool:
        """Whether exact arithmetic rules out one whole path."""


class _SubProblem(NamedTuple):
    sides: Indices
    solution: Solution


class Tree:
    """Shows that the `objective` variable is above `limit` where all are at most `upper`."""

    def __init__(
        self,
        program: Program,
        switches: Switches,
        objective: int,
        limit: float,
        upper: Floats,
        deadline: float | None,
    ) -> None:
        self._solver, self._objective = program.solver(), program.objective(objective)
        self._switches, self._limit, self._deadline = switches, limit, deadline
        self._lower, self._upper = program.lower, upper
        self._widths = program.upper - program.lower + 1e-300
        self._noise = NOISE * self._widths[objective]
        self._gains, self._counts = np.zeros((2, 2, len(switches.operands)))

    def close(self, judge: Judge, solved: Callable[[float], None]) -> bool:
        """`solved` hears of each node, with the share that it closes. Raises TimeoutError."""
        operands, stuck = self._switches.operands, 0
        root = np.select([self._upper[operands] <= 0, self._lower[operands] >= 0], [0, 1], FREE)
        stack = [(self._solve(root), 1.0)]
        while stack and stuck < MOST_STUCK:
            node, share = stack.pop()
            free = np.flatnonzero(node.sides[: self._switches.needed] == FREE)
            is_near = abs(node.solution.bound - self._limit) <= self._noise
            if node.solution.bound > self._limit or (is_near and judge.is_tie(node.sides)):
                solved(share)
                continue
            broken = self._broken(node)
            if node.solution.point is not None and not is_near and not broken[free].any():
                judge.suspect(node.solution.point)
            if not len(free):
                is_closed = judge.settle(node.sides)
                stuck += not is_closed
                solved(share * is_closed)
                continue
            # No split is seen to gain at a tie, and a late layer is nearest to deciding it.
            blind = is_near or not broken[free].any()
            halves = self._halves(node, free[-1]) if blind else self._best_halves(node, broken)
            stack += [(each, share / 2) for each in sorted(halves, key=lambda x: -x.solution.bound)]
            solved(0.0)
        return not stuck

    def _solve(self, sides: Indices) -> _SubProblem:
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise TimeoutError
        lower, upper = self._lower.copy(), self._upper.copy()
        operands, zeros = self._switches.operands, self._switches.zeros
        pinned = [zeros[side][:, sides == side].ravel() for side in (INACTIVE, ACTIVE)]
        above = np.concatenate([operands[sides == ACTIVE], *pinned])
        below = np.concatenate([operands[sides == INACTIVE], *pinned])
        lower[above], upper[below] = np.maximum(lower[above], 0), np.minimum(upper[below], 0)
        self._solver.set_column_ranges(lower, upper)
        return _SubProblem(sides, self._solver.minimize(self._objective, self._deadline))

    def _broken(self, node: _SubProblem) -> Floats:
        """How far the optimum is from the nearer side of each free ReLU."""
        operands, zeros, point = self._switches.operands, self._switches.zeros, node.solution.point
        if point is None:
            return np.zeros(len(operands))
        scaled = point / self._widths
        wrong = np.maximum([scaled[operands], -scaled[operands]], 0)
        distance = (np.abs(scaled[zeros]).sum(axis=1) + wrong).min(axis=0)
        return np.where((node.sides == FREE) & (distance > NOISE), distance, 0)

    def _halves(self, node: _SubProblem, switch: int) -> list[_SubProblem]:
        halves = []
        for side in (INACTIVE, ACTIVE):
            sides = node.sides.copy()
            sides[switch] = side
            halves.append(self._solve(sides))
        self._gains[:, switch] += self._shares(node, halves)
        self._counts[:, switch] += 1
        return halves

    def _shares(self, node: _SubProblem, halves: Sequence[_SubProblem]) -> Floats:
        """How much of the way to the limit each half goes."""
        bounds, start = np.array([each.solution.bound for each in halves]), node.solution.bound
        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num((bounds - start) / (self._limit - start)).clip(0, 1))

    def _best_halves(self, node: _SubProblem, broken: Floats) -> list[_SubProblem]:
        def score(shares: Floats) -> Floats:
            return np.asarray((shares + 0.01).prod(axis=0))

        tried = {k: self._halves(node, k) for k in self._untried(broken)}
        means = self._gains / np.maximum(self._counts, 1)
        best = int((score(means) * broken).argmax())
        return tried.get(best) or self._halves(node, best)

    def _untried(self, broken: Floats) -> Iterator[int]:
        unknown = np.where(self._counts[0] == 0, broken, 0)
        return (int(k) for k in np.argsort(-unknown)[:TRIALS] if unknown[k] > 0)
