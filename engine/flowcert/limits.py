"""Hard time limits, and progress.

A search runs in a child process, which is killed if it overruns (`within`). A job that takes
milliseconds on a small model, or whose partial result is large, stays in this process, and is
interrupted as Ctrl-C would interrupt it (`time_limit`).
"""

import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from flowcert_engine.deadlines import hard_limit
from flowcert_engine.search.results import SLOW_STEP
from flowcert_language.errors import InputError
from flowcert_language.workers import Worker, WorkerCrashed, WorkerTimeout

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


class OutOfTime(TimeoutError):
    """A job whose result has no verdict was stopped before it had anything to show."""

    def __init__(self, seconds: float, call: Any = None) -> None:
        super().__init__(seconds)
        self.seconds, self.call = seconds, call

    def __str__(self) -> str:
        return SLOW_STEP


class Overrun(KeyboardInterrupt):
    """No `except Exception` swallows it, and a cover reports what it has, as at Ctrl-C."""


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


@contextmanager
def time_limit(timeout: float | None, spare: float = 0) -> Iterator[Callable[[], float]]:
    """Gives the seconds left. A block that runs `spare` past the hard limit gets Overrun."""
    if timeout is not None and not timeout >= 0:
        raise InputError(f"--timeout is {timeout:g}. Give a number of seconds.")
    seconds = math.inf if timeout is None else timeout
    deadline, thread = time.monotonic() + seconds, ctypes.c_ulong(threading.get_ident())
    ended, deciding = threading.Event(), threading.Lock()

    def watch(limit: float) -> None:
        ended.wait(limit)
        with deciding:
            if not ended.is_set():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Overrun))

    if (limit := hard_limit(seconds + spare)) is not None:
        threading.Thread(target=watch, args=(limit,), daemon=True).start()
    try:
        yield lambda: max(0.0, deadline - time.monotonic())
    finally:
        with deciding:
            ended.set()


def seconds_left(deadline: float) -> float | None:
    return None if deadline == math.inf else deadline - time.monotonic()


def cut_short(crash: WorkerCrashed) -> str:
    return f"The run was cut short: {crash}. Check that the machine has memory to spare."
