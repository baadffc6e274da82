"""Sharing the time between the attack and branch and bound, and the work between cores."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial

import numpy as np

from flowcert_engine.arrays import Mask
from flowcert_engine.search.analyzers import Analyzers
from flowcert_engine.search.attack import attack
from flowcert_engine.search.bounding import batch_size
from flowcert_engine.search.boxes import Boxes, pop
from flowcert_engine.search.branch import Brancher, Findings
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.leaves import Leaf, deepest_on_path, has_paths
from flowcert_engine.search.results import Counterexample
from flowcert_engine.search.witness import Run, confirm
from flowcert_language.workers import Resident, Worker, WorkerPool

# Workers take about half a second to start, so they are started only for a longer search.
SECONDS_ALONE = 1.0
SLICE_SECONDS = 0.2
ATTACK_SHARE = 0.2
ATTACKS_WITHOUT_SPLITTING = 2
ATTACK_STEPS = (30, 60, 120)
# Past this the search goes on one box at a time, and at twice this it stops.
OPEN_BYTES = 2**28
MOST_FAILURES = 256


@dataclass(frozen=True)
class Attack:
    goal: int
    targets: Mask
    turn: int


@dataclass(frozen=True)
class Branch:
    goal: int
    boxes: Boxes
    batch: int


Job = Attack | Branch


class Searcher:
    """Does jobs, in this process or as a worker's resident."""

    def __init__(self, analyzers: Analyzers, goals: Sequence[Goal], deadline: float | None) -> None:
        self._analyzers, self._goals, self._deadline = analyzers, goals, deadline
        self._latest: tuple[int, Brancher] | None = None

    def do(self, job: Job) -> tuple[Findings, float]:
        start = time.monotonic()
        findings = self._attack(job) if isinstance(job, Attack) else self._branch(job)
        return findings, time.monotonic() - start

    def _branch(self, job: Branch) -> Findings:
        if self._latest is None or self._latest[0] != job.goal:
            goal = self._goals[job.goal]
            self._latest = job.goal, Brancher(self._analyzers.of(goal).analyzer, goal)
        return self._latest[1].explore(job.boxes, job.batch, SLICE_SECONDS, self._deadline)

    def _attack(self, job: Attack) -> Findings:
        goal, deadline = self._goals[job.goal], self._deadline
        network, rng = self._analyzers.of(goal).network, np.random.default_rng(job.turn)
        steps = ATTACK_STEPS[min(job.turn, len(ATTACK_STEPS) - 1)]
        points = attack(network, goal, job.targets, rng, steps=steps, deadline=deadline)
        unsafe, region = points.take(points.excess <= 0), points.regions[0]
        suspects = list(zip(unsafe.regions.tolist(), unsafe.x, strict=True))
        if job.turn and has_paths(network):
            leaf = Leaf(network, goal, region, goal.lower[region], goal.upper[region], {}, deadline)
            suspects += [(region, x) for x in deepest_on_path(leaf, points.x[0], points.cases[0])]
        return Findings(suspects=suspects)


class Search:
    """The state of a search for up to `wanted` counterexamples, from the boxes left open.

    `failures` counts the suspects that the model did not confirm. The property is proved if the
    search is `complete`.
    """

    def __init__(
        self,
        analyzers: Analyzers,
        goals: Sequence[Goal],
        roots: Sequence[Boxes],
        run: Run,
        wanted: int,
        deadline: float | None,
    ) -> None:
        self._analyzers, self._goals, self._run = analyzers, goals, run
        self._wanted, self._deadline = wanted, deadline
        self._stacks = {number: [boxes] for number, boxes in enumerate(roots) if len(boxes)}
        self._targets = [(n, _targets(goals[n], stack[0])) for n, stack in self._stacks.items()]
        self._seconds = {Attack: 0.0, Branch: 0.0}
        self._start, self._enough_at = time.monotonic(), math.inf
        self._attacks = self._branching = 0
        self._open_bytes = sum(boxes.nbytes for boxes in roots)
        self._regions = sum(len(goal.regions) for goal in goals)
        self._decided = float(self._regions - sum(map(len, roots)))
        self.counterexamples: dict[tuple[float, ...], Counterexample] = {}
        self.bounded, self.stuck, self.failures = self._regions, 0, 0

    @property
    def complete(self) -> bool:
        return not (self._stacks or self._branching or self.stuck)

    @property
    def decided(self) -> float:
        return 1.0 if self.complete else min(self._decided / self._regions, 1.0)

    @property
    def out_of_memory(self) -> bool:
        return self._open_bytes > 2 * OPEN_BYTES

    def only_attack(self) -> None:
        searcher = Searcher(self._analyzers, self._goals, self._deadline)
        while self._goes_on() and self._attacks < ATTACKS_WITHOUT_SPLITTING * len(self._targets):
            job = self._next_attack()
            self._absorb(job, *searcher.do(job))

    def run(self, attacks: bool, cores: int, progress: Callable[[float], None]) -> None:
        """Raises TimeoutError at the deadline, and WorkerCrashed."""
        searcher = Searcher(self._analyzers, self._goals, self._deadline)
        while self._goes_on():
            if cores > 1 and self._is_long():
                return self._run_in_workers(attacks, cores, progress)
            job = self._next_job(attacks, 1)
            self._absorb(job, *searcher.do(job))
            progress(self.decided)
        return None

    def _run_in_workers(self, attacks: bool, cores: int, progress: Callable[[float], None]) -> None:
        searcher = Resident(Searcher, self._analyzers, self._goals, self._deadline)
        running: dict[Future[tuple[Findings, float]], Job] = {}
        with WorkerPool(cores) as pool:
            while self._goes_on():
                while self._stacks and len(running) < cores:
                    job = self._next_job(attacks, cores - len(running))
                    running[pool.submit(partial(_do_in_worker, searcher, job))] = job
                for future in wait(running, SLICE_SECONDS, FIRST_COMPLETED).done:
                    self._absorb(running.pop(future), *future.result())
                    progress(self.decided)

    def _is_long(self) -> bool:
        """The share decided runs ahead of the time, since the easy parts go first."""
        seconds = time.monotonic() - self._start
        return seconds > (2 if self.decided > 0.7 else 1) * SECONDS_ALONE

    def _goes_on(self) -> bool:
        now = time.monotonic()
        if len(self.counterexamples) >= self._wanted or now > self._enough_at:
            return False
        if not (self._stacks or self._branching) or self.out_of_memory:
            return False
        if self._deadline is not None and now > self._deadline:
            raise TimeoutError
        return bool(self.counterexamples) or self.stuck + self.failures < MOST_FAILURES

    def _next_job(self, attacks: bool, takers: int) -> Job:
        behind = self._seconds[Attack] < ATTACK_SHARE * self._seconds[Branch]
        if attacks and (behind or self._attacks < len(self._targets)):
            return self._next_attack()
        goal, stack = next(iter(self._stacks.items()))
        batch = batch_size(self._analyzers.of(self._goals[goal]).analyzer.network) // 2
        if self._open_bytes > OPEN_BYTES:
            batch = 1
        boxes = pop(stack, min(4 * batch, math.ceil(sum(map(len, stack)) / takers)))
        if not stack:
            del self._stacks[goal]
        self._branching += 1
        self._open_bytes -= boxes.nbytes
        return Branch(goal, boxes, batch)

    def _next_attack(self) -> Attack:
        turn, place = divmod(self._attacks, len(self._targets))
        self._attacks += 1
        return Attack(*self._targets[place], turn)

    def _absorb(self, job: Job, findings: Findings, seconds: float) -> None:
        self._seconds[type(job)] += seconds
        if findings.stack:
            self._stacks.setdefault(job.goal, []).extend(findings.stack)
        self._open_bytes += sum(boxes.nbytes for boxes in findings.stack)
        self._decided += findings.decided
        self.bounded += findings.bounded
        self.stuck += findings.stuck
        self._branching -= isinstance(job, Branch)
        network, regions = self._analyzers.network, self._goals[job.goal].regions
        for region, point in findings.suspects:
            if len(self.counterexamples) >= self._wanted:
                break
            found = confirm(self._run, network, regions[region], point)
            if found is None:
                self.failures += 1
                continue
            self.counterexamples[found.input] = found
            # Further ones get as long again as the first took.
            self._enough_at = min(self._enough_at, 2 * time.monotonic() - self._start + 1)


def _targets(goal: Goal, boxes: Boxes) -> Mask:
    targets = np.zeros((len(goal.regions), len(goal.starts)), bool)
    targets[boxes.regions] = boxes.open
    return targets


def _do_in_worker(searcher: Resident, job: Job, worker: Worker) -> tuple[Findings, float]:
    return worker.call(Searcher.do, searcher, job)
