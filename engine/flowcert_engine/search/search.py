"""One search, which shares its time among strategies by what it measures, and its work among cores.

Every strategy hands out short jobs. The attack looks for counterexamples. The others rule cases
out, and whichever is first to close a case closes it for all.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

import numpy as np

from flowcert_engine.search.analyzers import Analyzers
from flowcert_engine.search.attacking import Attacking
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.inputs.strategy import InputSplitting
from flowcert_engine.search.jobs import SLICE_SECONDS, Findings, Job, OpenCases, Strategy, Workspace
from flowcert_engine.search.neurons.strategy import Narrowing, NeuronSplitting
from flowcert_engine.search.results import Counterexample, Status
from flowcert_engine.search.splitting import FEW_INPUTS
from flowcert_engine.search.witness import Run, confirm
from flowcert_language.workers import Resident, Worker, WorkerPool

# Workers take about half a second to start, so they are started only for a longer search.
SECONDS_ALONE = 1.0
ATTACK_SHARE = 0.15
ATTACKS_WITHOUT_SPLITTING = 2
# The time for neurons over that for inputs. It starts at one of these, for few inputs and for many,
# and moves with the times that the two expect to need, though neither ever stops.
FEW_INPUTS_ODDS, MANY_INPUTS_ODDS = 0.1, 20.0
LEAST_ODDS, MOST_ODDS = 0.05, 50.0
# What neurons are expected to need before they are tried. Estimates past the second are all alike.
UNTRIED_SECONDS = 5.0
HOPELESS_SECONDS = 1000.0
MOST_FAILURES = 256

Turn = tuple[Strategy, Job]
Progress = Callable[[Status], None]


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
        self._cases = OpenCases(goals, roots)
        self._attack = Attacking(self._cases)
        self._inputs = InputSplitting(analyzers, goals, roots, self._cases)
        self._workspace = Workspace(analyzers, goals, deadline)
        self._neurons = NeuronSplitting(self._workspace, roots, self._cases)
        self._narrowing = Narrowing(self._neurons)
        self._start, self._enough_at = time.monotonic(), math.inf
        self._regions, self._decided = sum(len(goal.regions) for goal in goals), 0.0
        self.counterexamples: dict[tuple[float, ...], Counterexample] = {}
        self.bounded, self.failures = self._regions, 0

    @property
    def complete(self) -> bool:
        return not self._cases.regions

    @property
    def decided(self) -> float:
        if self.complete:
            return 1.0
        by_neurons = self._regions - self._cases.regions + self._neurons.decided
        self._decided = max(self._decided, self._inputs.decided, by_neurons)
        return min(self._decided / self._regions, 1.0)

    @property
    def out_of_memory(self) -> bool:
        return self._inputs.out_of_memory

    def only_attack(self, rounds: int = ATTACKS_WITHOUT_SPLITTING) -> None:
        while self._goes_on() and self._attack.rounds < rounds:
            if job := self._attack.job(1):
                self._absorb((self._attack, job), *_do(self._workspace, job))

    def run(self, attacks: bool, cores: int, progress: Progress) -> None:
        """Raises TimeoutError at the deadline, and WorkerCrashed."""
        while self._goes_on():
            if cores > 1 and self._is_long():
                return self._run_in_workers(attacks, cores, progress)
            if turn := self._next_turn(attacks, 1, []):
                self._absorb(turn, *_do(self._workspace, turn[1]))
                progress(self._status(turn))
        return None

    def _run_in_workers(self, attacks: bool, cores: int, progress: Progress) -> None:
        workspace = Resident(Workspace, self._analyzers, self._goals, self._deadline)
        running: dict[Future[tuple[Findings, float]], Turn] = {}
        with WorkerPool(cores) as pool:
            while self._goes_on():
                while (idle := cores - len(running)) and (
                    turn := self._next_turn(attacks, idle, [each for each, _ in running.values()])
                ):
                    running[pool.submit(partial(_do_in_worker, workspace, turn[1]))] = turn
                for future in wait(running, SLICE_SECONDS, FIRST_COMPLETED).done:
                    self._absorb(turn := running.pop(future), *future.result())
                    progress(self._status(turn))

    def _status(self, turn: Turn) -> Status:
        return Status(turn[0].activity, self.decided, self._neurons.margin or self._inputs.margin)

    def _is_long(self) -> bool:
        """The share decided runs ahead of the time, since the easy parts go first."""
        seconds = time.monotonic() - self._start
        return seconds > (2 if self.decided > 0.7 else 1) * SECONDS_ALONE

    def _goes_on(self) -> bool:
        now = time.monotonic()
        if len(self.counterexamples) >= self._wanted or now > self._enough_at:
            return False
        if self.complete or not self._inputs.has_work or self.out_of_memory:
            return False
        if self._deadline is not None and now > self._deadline:
            raise TimeoutError
        few_failures = self._inputs.stuck + self.failures < MOST_FAILURES
        return bool(self.counterexamples) or few_failures or self._may_be_tie

    @property
    def _may_be_tie(self) -> bool:
        """A suspect has failed, and the exact leaves that input splitting tries are untried."""
        return bool(self.failures and not self._inputs.seconds)

    def _next_turn(self, attacks: bool, takers: int, running: Sequence[Strategy]) -> Turn | None:
        """A job of the strategy that would be furthest behind its share even after it."""
        shares = self._shares(attacks)

        def lead(each: Strategy) -> float:
            if each.is_urgent or (each is self._inputs and self._may_be_tie):
                return 0
            return (each.seconds + each.pace * (1 + running.count(each))) / shares[each]

        turns = ((each, each.job(takers)) for each in sorted(shares, key=lead))
        return next(((each, job) for each, job in turns if job), None)

    def _shares(self, attacks: bool) -> dict[Strategy, float]:
        odds, narrowing = self._odds(), self._narrowing.share
        shares: dict[Strategy, float] = {self._inputs: 1 / (1 + odds)}
        if odds:
            shares[self._neurons] = (1 - narrowing) * odds / (1 + odds)
            shares[self._narrowing] = narrowing * odds / (1 + odds)
        return shares | ({self._attack: ATTACK_SHARE} if attacks else {})

    def _odds(self) -> float:
        if (focus := self._neurons.focus) is None:
            return 0.0
        few = np.count_nonzero(np.subtract(*focus.ranges[0])) <= FEW_INPUTS
        # A row between inputs cuts across boxes, however few the inputs are.
        odds = FEW_INPUTS_ODDS if few and not len(focus.conditions.columns) else MANY_INPUTS_ODDS
        if (need := self._inputs.remaining()) is not None:
            needs = need, self._neurons.remaining() or UNTRIED_SECONDS
            inputs, neurons = np.clip(needs, SLICE_SECONDS, HOPELESS_SECONDS)
            odds *= inputs / neurons
        return min(max(odds, LEAST_ODDS), MOST_ODDS)

    def _absorb(self, turn: Turn, findings: Findings, seconds: float) -> None:
        strategy, job = turn
        strategy.seconds += seconds
        strategy.pace = seconds
        strategy.absorb(job, findings)
        self.bounded += findings.bounded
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


def _do(workspace: Workspace, job: Job) -> tuple[Findings, float]:
    start = time.monotonic()
    return job.run(workspace), time.monotonic() - start


def _do_in_worker(workspace: Resident, job: Job, worker: Worker) -> tuple[Findings, float]:
    return worker.call(_do, workspace, job)
