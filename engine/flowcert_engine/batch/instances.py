"""Running a list of instances, and resuming one that was interrupted."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from flowcert_engine.batch.cluster import solve_on_cluster
from flowcert_engine.batch.instance_list import files_of, read_instances
from flowcert_engine.batch.journal import InstanceResult, Journal
from flowcert_engine.batch.tasks import Task, file_digest, key_of, solve, with_files
from flowcert_engine.certifier import Certifier
from flowcert_engine.search.proofs import prove_certifier
from flowcert_language.errors import InputError
from flowcert_language.files import refuse_overwriting
from flowcert_language.workers import WorkerPool


@dataclass(frozen=True)
class InstanceResults:
    """In the list's order. `resumed` counts those that an earlier run had finished."""

    entries: tuple[InstanceResult, ...]
    resumed: int
    seconds: float


def run_instances(
    certifiers: Certifier | Sequence[Certifier],
    instance_list: Path,
    results: Path,
    *,
    single_pass: bool = False,
    optimise: int = 0,
    timeout: float | None = None,
    scheduler: str | None = None,
    evidence: dict[str, Any] | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> InstanceResults:
    """Each result is appended to `results` as it comes, and those already there are not run.

    With several certifiers, an instance has an entry for each, in turn.
    """
    began = time.monotonic()
    instances = read_instances(instance_list, timeout)
    refuse_overwriting(results, [instance_list, *files_of(instances)])
    journal = Journal(results)
    several = [certifiers] if isinstance(certifiers, Certifier) else certifiers
    proved = [(certifier, prove_certifier(certifier)) for certifier in several]
    tasks, entries, digest = [], {}, cache(file_digest)
    for task in (Task(each, *pair, single_pass, optimise) for each in instances for pair in proved):
        try:
            task = replace(task, key=key_of(task, digest))
        except InputError as error:
            entries[task] = task.failed(str(error))
            journal.add(entries[task])
        tasks.append(task)
    earlier = {t: journal.finished[t.key] for t in tasks if t.key and t.key in journal.finished}
    entries |= earlier
    waiting = [task for task in tasks if task not in entries]
    progress(len(entries) / len(tasks))
    remote = scheduler is not None and waiting
    with closing(
        solve_on_cluster(str(scheduler), waiting) if remote else _solve_here(waiting)
    ) as run:
        for task, entry in run:
            entries[task] = replace(entry, evidence=evidence and with_files(evidence, task, digest))
            journal.add(entries[task])
            progress(len(entries) / len(tasks))
    named = tuple(_renamed(entries[task], task) for task in tasks)
    return InstanceResults(named, len(earlier), time.monotonic() - began)


def _renamed(entry: InstanceResult, task: Task) -> InstanceResult:
    """An earlier run may have had copies of the same files under other names."""
    model, property = task.instance.names
    return replace(entry, model=model, property=property, certifier=task.certifier.name)


def _solve_here(tasks: Sequence[Task]) -> Generator[tuple[Task, InstanceResult], None, None]:
    with WorkerPool() as pool:
        yield from pool.map_unordered(lambda worker, task: (task, solve(worker, task)), tasks)
