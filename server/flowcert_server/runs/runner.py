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


class Runner:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._worker: Worker | None = None
        self._running: asyncio.Task[object] | None = None

    def warm(self) -> Worker:
        self._worker = self._worker or Worker(("flowcert_server.runs.jobs", *PRELOAD))
        return self._worker

    def cancel(self) -> None:
        if self._running:
            self._running.cancel()

    async def run(
        self, title: str, job: Callable[..., Result], *arguments: object, timeout: float = math.inf
    ) -> Result | None:
        """What `job` returns, or None if the user cancels it or starts another.

        A job that overruns its `timeout` with no result so far raises WorkerTimeout.
        """
        while self._running and not self._running.done():
            self._running.cancel()
            await asyncio.wait([self._running])
        self._running = task = asyncio.create_task(self._call(title, job, arguments, timeout))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        return None if task.cancelled() else task.result()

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
