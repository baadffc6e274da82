"""Child processes that can be killed at a deadline, and that die with their parent.

Z3 can overrun its own timeout and BLAS cannot be interrupted, so both run in a worker. A worker is
a fresh interpreter on every platform: nothing is forked, and the user's script is not run again.
"""

import math
import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, BinaryIO, Self, TypeVar, cast

Item = TypeVar("Item")
Result = TypeVar("Result")

BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
# On Windows, Ctrl-C does not end a wait on a lock, so no wait is longer than this.
WAKE_SECONDS = 0.1


class WorkerTimeout(Exception):
    """The job passed its deadline, and its process was killed."""


class WorkerCrashed(Exception):
    """The process ended, or was killed, before its job did."""


def available_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Resident:
    """An argument that a worker builds once, as `factory(*arguments)`, and keeps between jobs.

    A worker keeps the residents of its latest job only.
    """

    def __init__(self, factory: Callable[..., object], *arguments: object) -> None:
        self.key = uuid.uuid4().hex
        self.recipe = (factory, arguments)


class Worker:
    """One warm child process that runs one job at a time, and restarts after a kill or a crash."""

    def __init__(self, preload: Iterable[str] = (), blas_threads: int | None = None) -> None:
        self._command = [sys.executable, "-P", "-c", f"import {__name__} as w; w.serve()", *preload]
        threads = dict.fromkeys(BLAS_THREAD_VARIABLES, str(blas_threads)) if blas_threads else {}
        self._environment = os.environ | threads
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            # Ctrl-C goes to the parent alone, which then kills the worker.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._closed = False
        self._residents: set[str] = set()
        self._replies: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self._requests: SimpleQueue[bytes] = SimpleQueue()
        for pump, stream, queue in (
            (_read_replies, self._process.stdout, self._replies),
            (_write_requests, self._process.stdin, self._requests),
        ):
            threading.Thread(target=pump, args=(stream, queue), daemon=True).start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def call(
        self,
        function: Callable[..., Result],
        *arguments: object,
        timeout: float | None = None,
        progress: Callable[[Any], None] | None = None,
    ) -> Result:
        """Run an importable function in the child, and return or raise what it does.

        With `progress`, the function gets a keyword argument of that name, and whatever it passes
        to it arrives at `progress` here.
        """
        if self._closed:
            raise WorkerCrashed("the worker was stopped")
        if self._process.poll() is not None:
            self.kill()
            self._start()
        self._send(function, arguments, progress is not None)
        try:
            kind, value = self._await_outcome(timeout, progress)
        except BaseException:
            self.kill()
            raise
        if kind == "error":
            self._residents = set()
            raise value
        return cast(Result, value)

    def _send(self, function: object, arguments: tuple[object, ...], reports: bool) -> None:
        residents = {i: each for i, each in enumerate(arguments) if isinstance(each, Resident)}
        recipes = {
            position: (each.key, None if each.key in self._residents else each.recipe)
            for position, each in residents.items()
        }
        plain = [None if i in residents else each for i, each in enumerate(arguments)]
        self._requests.put(pickle.dumps(pickle.dumps((function, plain, recipes, reports))))
        self._residents = {each.key for each in residents.values()}

    def _await_outcome(
        self, timeout: float | None, progress: Callable[[Any], None] | None
    ) -> tuple[str, Any]:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            try:
                kind, value = _take(self._replies, deadline)
            except Empty:
                raise WorkerTimeout(f"no answer within {timeout:g} s") from None
            if kind == "ended":
                self.kill()
                raise WorkerCrashed(f"the worker ended with status {self._process.returncode}")
            if kind != "progress":
                return kind, value
            if progress:
                progress(value)

    def kill(self) -> None:
        """End the running job, from any thread. The next call starts a new process."""
        self._process.kill()
        self._process.wait()
        self._requests.put(b"")

    def close(self) -> None:
        """End the process for good."""
        self._closed = True
        self.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class WorkerPool:
    """Workers that start when first needed, each driven by a thread of this process."""

    def __init__(self, size: int | None = None, preload: Iterable[str] = ()) -> None:
        self.size = size or available_cores()
        self._preload = tuple(preload)
        self._threads = ThreadPoolExecutor(self.size)
        self._lock = threading.Lock()
        self._closed = False
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []

    def submit(self, job: Callable[[Worker], Result]) -> Future[Result]:
        """Run `job` on a thread, giving it a worker of its own to call."""
        return self._threads.submit(self._run, job)

    def map_unordered(
        self, job: Callable[[Worker, Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """The results of `job(worker, item)`, as they finish."""
        futures = [self._threads.submit(self._run, job, item) for item in items]
        finished: SimpleQueue[Future[Result]] = SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        try:
            for _ in futures:
                yield _take(finished).result()
        finally:
            for future in futures:
                future.cancel()

    def _run(self, job: Callable[..., Result], *items: object) -> Result:
        with self._lock:
            if self._closed:
                raise WorkerCrashed("the worker was stopped")
            if not self._idle:
                self._workers.append(Worker(self._preload, blas_threads=1))
                self._idle.append(self._workers[-1])
            worker = self._idle.pop()
        try:
            return job(worker, *items)
        finally:
            self._idle.append(worker)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _take(queue: SimpleQueue[Item], deadline: float = math.inf) -> Item:
    while (left := deadline - time.monotonic()) > 0:
        with suppress(Empty):
            return queue.get(timeout=min(left, WAKE_SECONDS))
    raise Empty


def _read_replies(stream: IO[bytes], replies: SimpleQueue[tuple[str, Any]]) -> None:
    with stream, suppress(Exception):
        while True:
            replies.put(pickle.load(stream))
    replies.put(("ended", None))


def _write_requests(stream: IO[bytes], requests: SimpleQueue[bytes]) -> None:
    with suppress(OSError), stream:
        while request := requests.get():
            stream.write(request)
            stream.flush()


def _read_jobs(stream: IO[bytes], jobs: SimpleQueue[bytes]) -> None:
    # The pipe closes however the parent ends, SIGKILL included.
    with suppress(Exception):
        while True:
            jobs.put(pickle.load(stream))
    os._exit(0)


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Standard input and output for a protocol, out of the reach of libraries.

    What a library prints goes to standard error. Descriptor 0 becomes the null device, since on
    Windows a library that touches it while loading waits for any thread that is reading the same
    pipe (numpy issue 24290).
    """
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with Path(os.devnull).open("rb") as null:
        os.dup2(null.fileno(), 0)
    os.dup2(2, 1)
    return streams


def serve() -> None:
    """The child's loop."""
    requests, replies = take_standard_streams()
    jobs: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_jobs, args=(requests, jobs), daemon=True).start()
    for module in sys.argv[1:]:
        import_module(module)
    sending = threading.Lock()

    def reply(kind: str, value: object) -> None:
        message = pickle.dumps((kind, value))
        with sending:
            try:
                replies.write(message)
                replies.flush()
            except OSError:
                os._exit(0)

    residents: dict[str, object] = {}
    while True:
        try:
            function, arguments, recipes, reports = pickle.loads(jobs.get())
            residents = {
                key: recipe[0](*recipe[1]) if recipe else residents[key]
                for key, recipe in recipes.values()
            }
            for position, (key, _) in recipes.items():
                arguments[position] = residents[key]
            options = {"progress": lambda value: reply("progress", value)} if reports else {}
            reply("result", function(*arguments, **options))
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply("error", error)
