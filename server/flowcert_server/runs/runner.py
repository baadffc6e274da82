"""One run at a time, in a warm child process that cancelling kills."""

import asyncio
import math
from collections.abc import Callable
from typing import TypeVar

from flowcert.limits import PRELOAD, Step, supervise
from flowcert_language.workers import Worker
from flowcert_server.client import progress_bar
from flowcert_server.server import Server

Result = TypeVar("Result")


class Cancelled(Exception):
    """The user stopped the run."""


class Superseded(Exception):
    """A later run has taken its place, so there is nothing to say of this one."""


class Runner:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.turn = 0
        self._worker: Worker | None = None
        self._running: asyncio.Task[object] | None = None

    def warm(self) -> Worker:
        self._worker = self._worker or Worker(("flowcert_server.runs.jobs", *PRELOAD))
        return self._worker

    def cancel(self) -> None:
        if self._running:
            self._running.cancel()

    def take_turn(self) -> int:
        """Ends the run under way, even if its successor proves to be one that cannot start."""
        self.cancel()
        self.turn += 1
        return self.turn

    def is_latest(self, turn: int) -> bool:
        return turn == self.turn

    async def run(
        self,
        turn: int,
        title: str,
        job: Callable[..., Result],
        *arguments: object,
        timeout: float = math.inf,
    ) -> Result:
        """What `job` returns. If it overruns with no result so far, this raises WorkerTimeout."""
        if self._running:
            await asyncio.wait([self._running])
        if not self.is_latest(turn):
            raise Superseded
        self._running = task = asyncio.create_task(self._call(title, job, arguments, timeout))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise Cancelled if self.is_latest(turn) else Superseded
        return task.result()

    async def _call(
        self, title: str, job: Callable[..., Result], arguments: tuple[object, ...], timeout: float
    ) -> Result:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        async with progress_bar(self._server, title, task.cancel) as show:
            worker = self.warm()

            def report(step: Step) -> None:
                loop.call_soon_threadsafe(show, step.text, step.share)

            try:
                return await asyncio.to_thread(supervise, worker, timeout, report, job, *arguments)
            except asyncio.CancelledError:
                self.close()
                raise

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
