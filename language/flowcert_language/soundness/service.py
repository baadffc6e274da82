"""Proves rules in warm child processes, with hard deadlines and a cache. It never loads Z3."""

import copy
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from flowcert_language.diagnostics import Code, Diagnostic, error
from flowcert_language.errors import ProgramError
from flowcert_language.program import Program, Rule
from flowcert_language.soundness.cache import Cache, cache_folder
from flowcert_language.soundness.verdicts import RuleResult, Verdict
from flowcert_language.workers import Resident, Worker, WorkerCrashed, WorkerPool, WorkerTimeout

RULE_SECONDS = 10.0
SHAPE_SECONDS = 25.0
# The prover gives up by itself at its limit. If Z3 overruns that by this much, it is killed.
GRACE_SECONDS = 2.0
START_SECONDS = 60.0
POLL_SECONDS = 0.02

Result = TypeVar("Result")
QuerySink = Callable[[Rule, str, str], None]  # a rule, a query's name, and its SMT-LIB text


class Prover:
    """`seconds` is the limit for one rule. Any thread may call it, and several at once."""

    def __init__(
        self, seconds: float = RULE_SECONDS, *, cached: bool = True, workers: int | None = None
    ) -> None:
        self._seconds = seconds
        self._cache = Cache(cache_folder() if cached else None)
        self._pool = WorkerPool(workers, preload=("flowcert_language.soundness.prove",))
        self._shapes = WeakKeyDictionary[Program, tuple[Diagnostic, ...]]()

    def warm(self) -> None:
        """Starts the workers in the background."""
        for _ in range(self._pool.size):
            self._pool.submit(lambda worker: worker.call(_ready, timeout=START_SECONDS))

    def submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        """Runs another job that needs Z3 in a worker, which is then warm for proofs."""
        return self._pool.submit(lambda worker: worker.call(function, *arguments))

    def shape_errors(
        self, program: Program, cancel: threading.Event | None = None
    ) -> tuple[Diagnostic, ...]:
        """Empty if input neurons can meet the shape, without which no proof says anything."""
        with self._batch(cancel) as batch:
            shape = self._check_shape(batch, program)
            return next(batch.finished([shape]), ())

    def prove(
        self,
        program: Program,
        rules: Iterable[Rule] | None = None,
        cancel: threading.Event | None = None,
        queries: QuerySink | None = None,
    ) -> Iterator[RuleResult]:
        """Results as they finish. They end early once `cancel` is set.

        With `queries`, every rule is proved afresh, and each query goes to it from some thread.
        """
        wanted = program.rules if rules is None else rules
        known = {
            r: None if queries else self._cache.result(program, r, self._seconds) for r in wanted
        }
        with self._batch(cancel) as batch:
            shape, sent = self._check_shape(batch, program), Resident(copy.copy, program)
            jobs = [
                batch.submit(partial(self._prove_rule, program, sent, rule, queries))
                for rule, result in known.items()
                if result is None
            ]
            for errors in batch.finished([shape]):
                if errors:
                    reason = "input neurons are not shown to meet the shape"
                    yield from (RuleResult.of(r, Verdict.UNKNOWN, reason=reason) for r in known)
                else:
                    yield from filter(None, known.values())
                    yield from batch.finished(jobs)

    @contextmanager
    def _batch(self, cancel: threading.Event | None) -> Iterator["_Batch"]:
        batch = _Batch(self._pool, cancel or threading.Event())
        try:
            yield batch
        finally:
            batch.abandon()

    def _check_shape(self, batch: "_Batch", program: Program) -> Future[tuple[Diagnostic, ...]]:
        errors = self._shapes.get(program)
        if errors is None and not self._cache.shape_is_met(program):
            return batch.submit(partial(self._shape_job, program))
        done: Future[tuple[Diagnostic, ...]] = Future()
        done.set_result(errors or ())
        return done

    def _shape_job(self, program: Program, call: Callable[..., Any]) -> tuple[Diagnostic, ...]:
        errors: tuple[Diagnostic, ...] = ()
        try:
            call(_meet_shape, program, timeout=SHAPE_SECONDS)
            self._cache.store_met_shape(program)
        except ProgramError as fault:
            errors = (
                error(Code.UNMEETABLE_SHAPE, fault.message, fault.span or program.shape.span),
            )
        except Exception as failure:
            message = f"Cannot show that input neurons meet the shape: {_cause(failure)}."
            return (error(Code.UNKNOWN, message, program.shape.span),)
        self._shapes[program] = errors
        return errors

    def _prove_rule(
        self,
        program: Program,
        sent: Resident,
        rule: Rule,
        queries: QuerySink | None,
        call: Callable[..., Any],
    ) -> RuleResult:
        started, written = time.perf_counter(), list[tuple[str, str]]()
        try:
            result: RuleResult = call(
                _prove,
                sent,
                program.rules.index(rule),
                self._seconds,
                timeout=self._seconds + GRACE_SECONDS,
                progress=written.append if queries else None,
            )
        except Exception as failure:
            spent, reason = time.perf_counter() - started, _cause(failure)
            result = RuleResult.of(rule, Verdict.UNKNOWN, spent, reason=reason, transient=True)
            if isinstance(failure, WorkerTimeout) and spent < START_SECONDS:  # So it did start.
                result = replace(result, limit=self._seconds)
        self._cache.store(program, rule, result)
        if queries:
            for name, text in written:
                queries(rule, name, text)
        return result

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Batch:
    """The jobs of one request, which end together."""

    def __init__(self, pool: WorkerPool, cancel: threading.Event) -> None:
        self._pool, self._cancel, self._lock = pool, cancel, threading.Lock()
        self._futures: list[Future[Any]] = []
        self._busy: set[Worker] = set()
        self._abandoned = False

    def submit(self, job: Callable[[Callable[..., Any]], Result]) -> Future[Result]:
        """`job` is given a function that calls a worker."""
        future = self._pool.submit(lambda worker: job(partial(self._call, worker)))
        self._futures.append(future)
        return future

    def _call(self, worker: Worker, *job: Any, **options: Any) -> Any:
        if not self._abandoned:
            # Starting up and receiving the program are not the job's own time.
            residents = [each for each in job if isinstance(each, Resident)]
            worker.call(_ready, *residents, timeout=START_SECONDS)
        with self._lock:
            if self._abandoned:
                raise WorkerCrashed("the request was cancelled")
            self._busy.add(worker)
        try:
            return worker.call(*job, **options)
        finally:
            with self._lock:
                self._busy.remove(worker)

    def finished(self, futures: Iterable[Future[Result]]) -> Iterator[Result]:
        pending = set(futures)
        while pending and not self._cancel.is_set():
            done, pending = wait(pending, POLL_SECONDS, FIRST_COMPLETED)
            if any(each.cancelled() for each in pending | done):
                return
            yield from (each.result() for each in done)

    def abandon(self) -> None:
        with self._lock:
            self._abandoned = True
            for future in self._futures:
                future.cancel()
            for worker in self._busy:
                worker.kill()


def _cause(failure: Exception) -> str:
    if isinstance(failure, WorkerTimeout):
        return f"the prover gave {failure}"
    if isinstance(failure, WorkerCrashed):
        return f"the prover stopped, as {failure}"
    return f"a bug in Flowcert's prover ({type(failure).__name__}: {failure})"


def _ready(*_: object) -> None:
    """Returns once the worker can take a job."""


def _meet_shape(program: Program) -> None:
    from flowcert_language.soundness.roles import shape_roles

    shape_roles(program)


def _prove(
    program: Program,
    position: int,
    seconds: float,
    progress: Callable[[tuple[str, str]], None] | None = None,
) -> RuleResult:
    from flowcert_language.soundness.prove import prove_rule

    sink = (lambda name, text: progress((name, text))) if progress else None
    return prove_rule(program, program.rules[position], seconds, sink)
