"""Running instances on a Dask cluster, whose workers must see the same files at the same paths."""

import logging
import time
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import Any

from flowcert_engine.batch.journal import InstanceResult
from flowcert_engine.batch.tasks import Task, solve
from flowcert_language.errors import InputError
from flowcert_language.workers import Worker

CONNECT_SECONDS = 10
POLL_SECONDS = 0.2
IDLE_SECONDS = 120  # How long to wait on a cluster that has no workers.


def solve_on_cluster(
    address: str, tasks: Sequence[Task]
) -> Generator[tuple[Task, InstanceResult], None, None]:
    """Results as they come. Dask gives the instance of a worker that dies to another."""
    client = _connect(address)
    try:
        pending = {client.submit(_solve, task, pure=False): task for task in tasks}
        while pending:
            for future in _finished(client, list(pending), address):
                task = pending.pop(future)
                try:
                    entry = future.result()
                except CancelledError:
                    raise _lost(f"The scheduler at {address} dropped the run.") from None
                except Exception as error:
                    entry = task.failed(f"The cluster could not run it: {error!r}.")
                yield task, entry
    finally:
        client.close()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Run `pip install 'flowcert[dask]'`.") from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It logs tracebacks.
    try:
        if not address.strip():  # Dask would start a cluster of its own.
            raise ValueError("the address is empty")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {error}. "
            "Check that it runs, and give its address as tcp://HOST:PORT."
        ) from None


def _finished(client: Any, futures: list[Any], address: str) -> list[Any]:
    staffed = time.monotonic()
    while not (done := [future for future in futures if future.done()]):
        time.sleep(POLL_SECONDS)
        try:
            if client.nthreads():
                staffed = time.monotonic()
        except Exception:  # A closed connection has no one kind of error.
            raise _lost(f"The connection to the scheduler at {address} was lost.") from None
        if time.monotonic() - staffed > IDLE_SECONDS:
            raise _lost(f"The cluster at {address} has had no workers for {IDLE_SECONDS} s.")
    return done


def _lost(cause: str) -> InputError:
    return InputError(f"{cause} The results so far are kept: run the same command to resume.")


def _solve(task: Task) -> InstanceResult:
    """In a child, so that the time limit is hard and a crash spares Dask's worker.

    Dask cannot stop a running task, but marks one whose client has gone. That kills the child.
    """
    from distributed import get_worker

    host = get_worker()
    state = host.state.tasks[host.get_current_task()]
    with ThreadPoolExecutor(1) as thread, Worker(blas_threads=1) as worker:
        running = thread.submit(solve, worker, task)
        while wait([running], POLL_SECONDS).not_done:
            if state.state == "cancelled":
                raise CancelledError
        return running.result()
