"""Running a list of instances, and resuming one that was interrupted."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from flowcert_engine.batch.cluster import solve_on_cluster
from flowcert_engine.batch.instance_list import read_instances
from flowcert_engine.batch.journal import Entry, Journal
from flowcert_engine.batch.tasks import Task, file_digest, key_of, solve
from flowcert_engine.certifier import Certifier
from flowcert_engine.search.proofs import prove_certifier
from flowcert_language.files import refuse_overwriting
from flowcert_language.workers import WorkerPool


@dataclass(frozen=True)
class InstanceResults:
    """In the list's order. `resumed` counts those that an earlier run had finished."""

    entries: tuple[Entry, ...]
    resumed: int
    seconds: float


def run_instances(
    certifier: Certifier,
    instance_list: Path,
    results: Path,
    *,
    single_pass: bool = False,
    timeout: float | None = None,
    scheduler: str | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> InstanceResults:
    """Each result is appended to `results` as it comes, and those already there are not run."""
    began = time.monotonic()
    instances = read_instances(instance_list, timeout)
    inputs = {path for each in instances for path in (each.model, each.property)}
    refuse_overwriting(results, [instance_list, *inputs])
    journal, proofs, digest = Journal(results), prove_certifier(certifier), cache(file_digest)
    tasks = [Task(each, certifier, proofs, single_pass) for each in instances]
    tasks = [replace(task, key=key_of(task, digest)) for task in tasks]
    entries = {task: journal.finished[task.key] for task in tasks if task.key in journal.finished}
    resumed, waiting = len(entries), [task for task in tasks if task not in entries]
    progress(resumed / len(tasks))
    remote = scheduler is not None and waiting
    with closing(
        solve_on_cluster(str(scheduler), waiting) if remote else _solve_here(waiting)
    ) as run:
        for task, entry in run:
            journal.add(entry)
            entries[task] = entry
            progress(len(entries) / len(tasks))
    # Two rows may name copies of the same files.
    named = [
        replace(entries[t], model=t.instance.names[0], property=t.instance.names[1]) for t in tasks
    ]
    return InstanceResults(tuple(named), resumed, time.monotonic() - began)


def _solve_here(tasks: Sequence[Task]) -> Generator[tuple[Task, Entry], None, None]:
    with WorkerPool() as pool:
        yield from pool.map_unordered(lambda worker, task: (task, solve(worker, task)), tasks)
