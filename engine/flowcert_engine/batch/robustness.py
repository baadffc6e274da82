"""Clean, certified and attacked accuracy over a data set."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from flowcert_engine.batch.jobs import resident_verifier, start, within
from flowcert_engine.batch.samples import DataSet, Sample, Samples
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.load import load_network
from flowcert_engine.search.results import Result, Verdict
from flowcert_engine.search.verifier import Verifier
from flowcert_language.errors import InputError
from flowcert_language.workers import Worker, WorkerCrashed, WorkerPool


@dataclass(frozen=True)
class SampleResult:
    """A sample that the model gets wrong as it stands has no `result`."""

    sample: int
    label: int
    prediction: int
    result: Result | None

    @property
    def outcome(self) -> str:
        return self.result.verdict.value if self.result else "misclassified"


@dataclass(frozen=True)
class Robustness:
    """The true robust accuracy lies between the certified and the attacked one.

    `doubt` says why nothing could be certified, if some rule of the certifier is not proved.
    """

    samples: tuple[SampleResult, ...]
    attacked: bool
    doubt: str | None
    seconds: float

    def count(self, outcome: str) -> int:
        return sum(each.outcome == outcome for each in self.samples)

    @property
    def clean_accuracy(self) -> float:
        return sum(each.result is not None for each in self.samples) / len(self.samples)

    @property
    def certified_accuracy(self) -> float:
        return self.count("holds") / len(self.samples)

    @property
    def attacked_accuracy(self) -> float | None:
        standing = len(self.samples) - self.count("misclassified") - self.count("violated")
        return standing / len(self.samples) if self.attacked else None


def certify_data_set(
    certifier: Certifier,
    model: Path,
    data: DataSet,
    epsilon: Fraction,
    *,
    single_pass: bool = False,
    timeout: float,
    progress: Callable[[float], None] = lambda share: None,
) -> Robustness:
    """Whether each sample keeps its own label within `epsilon`. `timeout` is for one sample."""
    began = time.monotonic()
    if epsilon < 0:
        raise InputError(f"The epsilon {float(epsilon):g} is negative. Give a distance.")
    network = load_network(model)
    samples = Samples(data, network)
    if not samples.labelled:
        raise InputError(
            f"{data.path} has no labels. Add a column or an array of them, or give --labels FILE."
        )
    verifier, doubt = resident_verifier(certifier, model, network)

    def job(worker: Worker, number: int) -> SampleResult:
        label, prediction = int(samples.labels[number]), int(samples.predictions[number])
        if prediction != label:
            return SampleResult(number, label, prediction, None)
        arguments = (verifier, samples.sample(number), epsilon, single_pass, timeout)
        try:
            start(worker, verifier)
            result = within(timeout, worker, _decide, *arguments)
        except WorkerCrashed as crash:
            result = Result(Verdict.UNKNOWN, 0, f"The run was cut short: {crash}.")
        return SampleResult(number, label, prediction, result)

    results = []
    with WorkerPool() as pool:
        for result in pool.map_unordered(job, range(len(samples))):
            results.append(result)
            progress(len(results) / len(samples))
    results.sort(key=lambda each: each.sample)
    return Robustness(tuple(results), not single_pass, doubt, time.monotonic() - began)


def _decide(
    verifier: Verifier, sample: Sample, epsilon: Fraction, single_pass: bool, timeout: float
) -> Result:
    search = not single_pass
    result = verifier.decide(
        sample.robustness(epsilon), attack=search, split=search, timeout=timeout
    )
    return replace(result, margins=())  # There is one for each class of each sample.
