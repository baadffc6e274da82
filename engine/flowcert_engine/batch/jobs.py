"""One piece of a batch in a worker, where a crash or an overrun costs nothing but that piece."""

import time
from collections.abc import Callable
from pathlib import Path

from flowcert_engine.certifier import Certifier
from flowcert_engine.network.graph import Network
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.decide import hard_limit
from flowcert_engine.search.proofs import doubt, prove_certifier
from flowcert_engine.search.results import SLOW_STEP, Result, Verdict
from flowcert_engine.search.verifier import Verifier
from flowcert_language.workers import Resident, Worker, WorkerTimeout


def resident_verifier(
    certifier: Certifier, model: Path, network: Network
) -> tuple[Resident, str | None]:
    """A verifier for workers to keep, with its proofs done, and why they fall short if they do."""
    rules = list(Analyzer(certifier, network).rules)
    proofs = prove_certifier(certifier, rules)
    return Resident(Verifier.for_model, certifier, model, proofs), doubt(rules, proofs)


def start(worker: Worker, *residents: Resident) -> None:
    """Have the worker running and loaded, so that this does not count against a time limit."""
    worker.call(_nothing, *residents)


def _nothing(*_: object) -> None:
    pass


def within(
    seconds: float, worker: Worker, job: Callable[..., Result], *arguments: object
) -> Result:
    """The job's result, or a time-out if it does not stop by itself soon after `seconds`."""
    began = time.monotonic()
    try:
        return worker.call(job, *arguments, timeout=hard_limit(seconds))
    except WorkerTimeout:
        return Result(Verdict.TIMEOUT, time.monotonic() - began, SLOW_STEP)
