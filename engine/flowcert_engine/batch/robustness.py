"""Clean, certified and attacked accuracy over a data set."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from flowcert_engine.batch.samples import DataSet, Reading, Sample
from flowcert_engine.batch.workers import SampleRun, start, within
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.signature import Label
from flowcert_engine.network.source import Model
from flowcert_engine.search.results import Result, Verdict
from flowcert_engine.search.verifier import Verifier
from flowcert_language.errors import InputError
from flowcert_language.workers import Worker, WorkerCrashed


@dataclass(frozen=True)
class SampleResult:
    """A sample that the model gets wrong as it stands has no `result`."""

    sample: int
    label: Label | float
    prediction: Label | float
    result: Result | None

    @property
    def outcome(self) -> str:
        return "misclassified" if self.result is None else self.result.verdict.value

    def __bool__(self) -> bool:
        return self.outcome == Verdict.HOLDS.value


@dataclass(frozen=True)
class Robustness:
    """The true robust accuracy lies between the certified and the attacked one.

    `doubt` says why nothing could be certified, if some rule of the certifier is not proved.
    """

    samples: tuple[SampleResult, ...]
    attacked: bool
    doubt: str | None
    seconds: float
    reading: Reading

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
    model: Model,
    data: DataSet,
    epsilon: Fraction,
    *,
    single_pass: bool = False,
    optimise: int = 0,
    timeout: float,
    progress: Callable[[float], None] = lambda share: None,
) -> Robustness:
    """Whether each sample keeps its own label within `epsilon`. `timeout` is for one sample.

    Where inputs vary by name, `epsilon` multiplies their amounts.
    """
    began = time.monotonic()
    if epsilon < 0:
        raise InputError(f"The epsilon {float(epsilon):g} is negative. Give a distance.")
    run = SampleRun(certifier, model, data)
    samples, verifier = run.samples, run.verifier
    if not samples.labelled and not data.tolerance:
        raise InputError(
            f"{data.title} has no labels. Add a column or an array of them, or give --labels FILE."
        )

    def job(worker: Worker, number: int) -> SampleResult:
        label, prediction = samples.label_and_prediction(number)
        if prediction != label:
            return SampleResult(number, label, prediction, None)
        arguments = (verifier, samples.sample(number), epsilon, single_pass, optimise, timeout)
        try:
            start(worker, verifier)
            result = within(timeout, worker, _decide, *arguments)
        except WorkerCrashed as crash:
            result = Result(Verdict.UNKNOWN, 0, f"The run was cut short: {crash}.")
        return SampleResult(number, label, prediction, result)

    results = tuple(run.map(job, progress))
    seconds = time.monotonic() - began
    return Robustness(results, not single_pass, run.doubt, seconds, samples.reading)


def _decide(
    verifier: Verifier,
    sample: Sample,
    epsilon: Fraction,
    single_pass: bool,
    optimise: int,
    timeout: float,
) -> Result:
    search = not single_pass
    result = verifier.decide(
        sample.robustness(epsilon), attack=search, split=search, timeout=timeout, optimise=optimise
    )
    return replace(result, margins=())  # There is one for each class of each sample.
