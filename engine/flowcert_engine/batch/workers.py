"""One piece of a batch in a worker, where a crash or an overrun costs nothing but that piece."""

import time
from collections.abc import Callable
from typing import TypeVar

from flowcert_engine.batch.samples import DataSet, Samples
from flowcert_engine.certifier import Certifier
from flowcert_engine.deadlines import hard_limit
from flowcert_engine.network.load import load_network
from flowcert_engine.network.source import Model, model_digest
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.proofs import Proofs, doubt, prove_certifier
from flowcert_engine.search.results import SLOW_STEP, Result, Verdict
from flowcert_engine.search.verifier import Verifier
from flowcert_language.errors import InputError
from flowcert_language.workers import Resident, Worker, WorkerPool, WorkerTimeout

T = TypeVar("T")


class SampleRun:
    """A job for each sample of a data set, in workers that keep one verifier.

    `doubt` says why nothing can be certified, if some rule of the certifier is not proved.
    """

    def __init__(self, certifier: Certifier, model: Model, data: DataSet) -> None:
        self._model, self._digest = model, model_digest(model)
        network = load_network(model, lambda: certifier.declared)
        self.samples = Samples(data, network)
        rules = list(Analyzer(certifier, network).rules)
        proofs = prove_certifier(certifier, rules)
        self.verifier = Resident(_verifier, certifier, model, proofs, self._digest)
        self.doubt = doubt(rules, proofs)

    def map(self, job: Callable[[Worker, int], T], progress: Callable[[float], None]) -> list[T]:
        """In the samples' order."""
        done: dict[int, T] = {}
        with WorkerPool() as pool:
            numbers = range(len(self.samples))
            for number, result in pool.map_unordered(lambda w, k: (k, job(w, k)), numbers):
                done[number] = result
                progress(len(done) / len(numbers))
        _require_unchanged(self._model, self._digest)
        return [done[number] for number in numbers]


def _verifier(certifier: Certifier, model: Model, proofs: Proofs, digest: str) -> Verifier:
    verifier = Verifier.for_model(certifier, model, proofs)
    _require_unchanged(model, digest)
    return verifier


def _require_unchanged(model: Model, digest: str) -> None:
    if model_digest(model) != digest:
        raise InputError(f"{model} changed during the run, so no result is given. Run it again.")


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
