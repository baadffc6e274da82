"""Changing a model's weights until a property holds."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flowcert.answers import Answer
from flowcert.arguments import (
    File,
    Settings,
    TableLike,
    Texts,
    constants_of,
    names_of,
    optional_path,
    source,
    texts,
)
from flowcert.calls import evidence_now
from flowcert.defaults import REPAIR_SECONDS
from flowcert.jobs import job
from flowcert.limits import Progress, Step, cut_short, silent, within
from flowcert_engine.network.source import ModelLike, as_model
from flowcert_engine.repair import results
from flowcert_engine.repair.results import RepairVerdict
from flowcert_engine.reports.model import Report
from flowcert_engine.reports.repairs import repair_report
from flowcert_engine.search.results import SLOW_STEP
from flowcert_language.errors import InputError
from flowcert_language.files import write_atomically
from flowcert_language.library import DEFAULT_CERTIFIER
from flowcert_language.workers import WorkerCrashed, WorkerTimeout


@dataclass(frozen=True, repr=False)
class Repair(Answer, results.Repair):
    def report(self, detailed: bool = False) -> Report:
        return repair_report(self)


def can_repair(model: File) -> bool:
    """Whether the model is of a kind that `repair` takes."""
    from flowcert_engine.network.load import load_network
    from flowcert_engine.repair.graph import DenseGraph

    try:
        DenseGraph(Path(model), load_network(Path(model)))
    except InputError:
        return False
    return True


@job
def repair(
    model: ModelLike,
    property: File | None = None,
    output: File | None = None,
    *,
    keep: Sequence[File] = (),
    data: TableLike | None = None,
    domain: TableLike | None = None,
    where: Texts = (),
    post: Texts = (),
    names: Texts | None = None,
    label_column: str | None = None,
    head: str | None = None,
    certifier: File = DEFAULT_CERTIFIER,
    set: Settings = (),
    timeout: float = REPAIR_SECONDS,
    seed: int = 0,
    progress: Progress = silent,
) -> Repair:
    """Write the model with new weights, if the property and those to `keep` are then proved.

    In place of a `property` file, `domain`, `where` and `post` state it, as for `certify`.
    """
    if output is None:
        raise InputError("Nothing says where the new model goes. Add --output FILE.")
    start = time.monotonic()
    options = {
        "model": as_model(model),
        "property": optional_path(property),
        "output": Path(output),
        "keep": [Path(each) for each in keep],
        "data": source(data),
        "domain": source(domain),
        "where": texts(where),
        "post": texts(post),
        "names": names_of(names),
        "label_column": label_column,
        "head": head,
        "certifier": os.fspath(certifier),
        "constants": constants_of(set),
        "evidence": evidence_now(),
        "seed": seed,
    }
    try:
        found, files = within(timeout, progress, _repair, options)
    except WorkerTimeout:
        return Repair(RepairVerdict.TIMEOUT, SLOW_STEP, time.monotonic() - start, 0)
    except WorkerCrashed as crash:
        return Repair(RepairVerdict.UNKNOWN, cut_short(crash), time.monotonic() - start, 0)
    for path, content in files.items():
        write_atomically(path, content)
    return Repair.of(found, seconds=time.monotonic() - start)


def _repair(
    options: dict[str, Any], deadline: float, progress: Progress
) -> tuple[results.Repair, dict[Path, bytes]]:
    """The caller writes the model, so that a run that is killed has written nothing."""
    from flowcert_engine.repair import run

    files: dict[Path, bytes] = {}
    found = run.repair(
        **options,
        timeout=deadline - time.monotonic(),
        progress=lambda text: progress(Step(text)),
        save=files.__setitem__,
    )
    return found, files
