"""Hard time limits and progress. Work runs in a child process, which is killed if it overruns."""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from flowcert_engine.deadlines import hard_limit
from flowcert_language.workers import Worker, WorkerTimeout

Found = TypeVar("Found")

# What a worker can import ahead of its first job.
PRELOAD = ("flowcert.certifying", "flowcert.preconditions", "flowcert_engine.search.verifier")

_SUPERVISED = ContextVar("supervised", default=False)


@dataclass(frozen=True)
class Step:
    """What a job is doing, and the share of that which is done, from 0 to 1.

    `so_far` is a result that stands if the time runs out from here on.
    """

    text: str
    share: float = 0.0
    so_far: Any = None


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    pass


def shares(progress: Progress, text: str) -> Callable[[float], None]:
    """For the engine, which tells only the share done."""
    return lambda share: progress(Step(text, share))


def within(
    timeout: float | None, progress: Progress, work: Callable[..., Found], *arguments: object
) -> Found:
    """`work(*arguments, deadline, progress)`, which should stop by itself at the deadline.

    If it does not, this raises WorkerTimeout. Work that is supervised already runs in place.
    """
    seconds = math.inf if timeout is None else timeout
    deadline = time.monotonic() + seconds
    if hard_limit(seconds) is None or _SUPERVISED.get():
        return work(*arguments, deadline, progress)
    with Worker() as worker:
        return supervise(worker, seconds, progress, work, *arguments, deadline)


def supervise(
    worker: Worker,
    timeout: float,
    progress: Progress,
    work: Callable[..., Found],
    *arguments: object,
) -> Found:
    """`work(*arguments, progress)` in the worker. If it overruns, its last result `so_far`."""
    kept: list[Found] = []

    def note(step: Step) -> None:
        if step.so_far is not None:
            kept[:] = [step.so_far]
        progress(step)

    try:
        kept[:] = [
            worker.call(_supervised, work, arguments, timeout=hard_limit(timeout), progress=note)
        ]
    except WorkerTimeout:
        if not kept:
            raise
    return kept[0]


def _supervised(
    work: Callable[..., Found], arguments: tuple[object, ...], progress: Progress
) -> Found:
    _SUPERVISED.set(True)
    return work(*arguments, progress)


def seconds_left(deadline: float) -> float | None:
    return None if deadline == math.inf else deadline - time.monotonic()
