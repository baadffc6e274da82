"""Changing a model's weights until a property holds."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flowcert.answers import Answer
from flowcert.arguments import File, optional_path
from flowcert.defaults import REPAIR_SECONDS
from flowcert.jobs import job
from flowcert.limits import Progress, Step, silent
from flowcert_engine.repair import results
from flowcert_engine.reports.model import Report
from flowcert_engine.reports.repairs import repair_report
from flowcert_language.errors import InputError
from flowcert_language.library import DEFAULT_CERTIFIER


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
    model: File,
    property: File,
    output: File,
    *,
    keep: Sequence[File] = (),
    data: File | None = None,
    domain: File | None = None,
    certifier: File = DEFAULT_CERTIFIER,
    timeout: float = REPAIR_SECONDS,
    seed: int = 0,
    progress: Progress = silent,
) -> Repair:
    """Write the model with new weights, if the property and those to `keep` are then proved."""
    from flowcert_engine.repair import run

    found = run.repair(
        Path(model),
        Path(property),
        Path(output),
        keep=[Path(each) for each in keep],
        data=optional_path(data),
        domain=optional_path(domain),
        certifier=os.fspath(certifier),
        timeout=timeout,
        seed=seed,
        progress=lambda text: progress(Step(text)),
    )
    return Repair.of(found)
