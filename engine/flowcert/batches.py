"""Data sets and lists of instances. Each sample or instance has a hard time limit of its own."""

from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from flowcert.answers import Answer
from flowcert.arguments import (
    CertifierLike,
    File,
    Number,
    Numbers,
    Settings,
    TableLike,
    load_certifier,
    positive_seconds,
    source,
    steps,
)
from flowcert.calls import evidence_now
from flowcert.certifying import Result
from flowcert.defaults import SAMPLE_SECONDS
from flowcert.jobs import job
from flowcert.limits import Progress, shares, silent
from flowcert_engine.batch import instances as lists
from flowcert_engine.batch import journal, robustness
from flowcert_engine.batch import radius as radii
from flowcert_engine.batch.samples import DataSet
from flowcert_engine.data.amounts import Vary, amount, number, numbers
from flowcert_engine.network.source import ModelLike, as_model
from flowcert_engine.reports.batches import (
    detailed_robustness,
    instances_report,
    radii_report,
    robustness_question,
    robustness_report,
)
from flowcert_engine.reports.model import Report
from flowcert_language.errors import InputError
from flowcert_language.library import DEFAULT_CERTIFIER

NORMS = {"inf": None, "2": 2, "1": 1}


@dataclass(frozen=True, repr=False, kw_only=True)
class Robustness(Answer, robustness.Robustness):
    """`required` is the share of the samples that had to be certified."""

    epsilon: Fraction
    required: Fraction | None = None

    def question(self) -> list[str]:
        return [robustness_question(self, self.epsilon)]

    def report(self, detailed: bool = False) -> Report:
        report = robustness_report(self, self.epsilon, self.required)
        return detailed_robustness(self, report) if detailed else report


@dataclass(frozen=True, repr=False)
class Radii(Answer, radii.Radii):
    def report(self, detailed: bool = False) -> Report:
        return radii_report(self, detailed)

    def __bool__(self) -> bool:
        """Every sample has a radius."""
        return all(each.certified is not None for each in self.samples)


@dataclass(frozen=True, repr=False, kw_only=True)
class InstanceResults(Answer, lists.InstanceResults):
    results: Path

    def report(self, detailed: bool = False) -> Report:
        return instances_report(self, self.results)


@job
def certify_data(
    model: ModelLike,
    data: TableLike,
    *,
    epsilon: Number | None = None,
    require_certified: Number | None = None,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    set: Settings = (),
    labels: TableLike | None = None,
    label_column: str | None = None,
    range: Numbers | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    limit: int | None = None,
    vary: Vary | None = None,
    tolerance: Number | None = None,
    norm: Number = "inf",
    head: str | None = None,
    single_pass: bool = False,
    optimise: int = 0,
    timeout: float = SAMPLE_SECONDS,
    progress: Progress = silent,
) -> Robustness:
    """Whether each sample keeps its label, or its output to a `tolerance`, as its inputs move.

    They all move by `epsilon`, or those that `vary` names by their amounts. `timeout` is for one
    sample.
    """
    positive_seconds(timeout)
    samples = _data_set(
        data, labels, label_column, range, mean, std, limit, vary, tolerance, norm, head
    )
    if (epsilon is None) == (vary is None):
        raise InputError(
            "Give either --epsilon E, which moves every input, or --vary, which moves those named."
        )
    distance = number("--epsilon", 1 if epsilon is None else epsilon)
    required = (
        None if require_certified is None else amount("--require-certified", require_certified).size
    )
    if required is not None and required > 1:
        raise InputError(f"--require-certified has {require_certified}. Write it as 95% or 0.95.")
    found = robustness.certify_data_set(
        load_certifier(certifier, set),
        as_model(model),
        samples,
        distance,
        single_pass=single_pass,
        optimise=steps(optimise),
        timeout=timeout,
        progress=shares(progress, "Samples"),
    )
    judged = (
        x if x.result is None else replace(x, result=Result.of(x.result)) for x in found.samples
    )
    return Robustness.of(found, samples=tuple(judged), epsilon=distance, required=required)


@job
def radius(
    model: ModelLike,
    data: TableLike,
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    set: Settings = (),
    labels: TableLike | None = None,
    label_column: str | None = None,
    range: Numbers | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    limit: int | None = None,
    vary: Vary | None = None,
    tolerance: Number | None = None,
    norm: Number = "inf",
    head: str | None = None,
    single_pass: bool = False,
    timeout: float = SAMPLE_SECONDS,
    progress: Progress = silent,
) -> Radii:
    """Each sample's largest certified epsilon, or multiple of `vary`. `timeout` is for one."""
    positive_seconds(timeout)
    samples = _data_set(
        data, labels, label_column, range, mean, std, limit, vary, tolerance, norm, head
    )
    found = radii.find_radii(
        load_certifier(certifier, set),
        as_model(model),
        samples,
        single_pass=single_pass,
        timeout=timeout,
        progress=shares(progress, "Samples"),
    )
    return Radii.of(found)


@job
def certify_instances(
    instances: File,
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    set: Settings = (),
    results: File | None = None,
    scheduler: str | None = None,
    single_pass: bool = False,
    optimise: int = 0,
    timeout: float | None = None,
    progress: Progress = silent,
) -> InstanceResults:
    """Run a VNN-COMP list, keeping and resuming its `results`. `timeout` caps the list's limits."""
    positive_seconds(timeout)
    path = results_path(instances, results)
    found = lists.run_instances(
        load_certifier(certifier, set),
        Path(instances),
        path,
        single_pass=single_pass,
        optimise=steps(optimise),
        timeout=timeout,
        scheduler=scheduler,
        evidence=evidence_now(),
        progress=shares(progress, "Instances"),
    )
    return InstanceResults.of(found, results=path)


@job
def load_results(path: File) -> list[journal.InstanceResult]:
    """Every result that runs of instance lists have stored in a file, of any release."""
    return journal.load_results(Path(path))


def results_path(instances: File, results: File | None) -> Path:
    return Path(results or f"{Path(instances).stem}.results.jsonl")


def _data_set(
    data: TableLike,
    labels: TableLike | None,
    label_column: str | None,
    valid_range: Numbers | None,
    mean: Numbers | None,
    std: Numbers | None,
    limit: int | None,
    vary: Vary | None,
    tolerance: Number | None,
    norm: Number,
    head: str | None,
) -> DataSet:
    ends = () if valid_range is None else numbers("--range", valid_range)
    if len(ends) not in (0, 2):
        raise InputError(f"--range has {valid_range!r}. Give its two ends, as in 0,1.")
    if limit is not None and limit < 1:
        raise InputError(f"--limit is {limit}. Give a number of samples from 1.")
    if (power := str(norm).lower().removeprefix("l").removesuffix(".0")) not in NORMS:
        raise InputError(f"--norm has {norm!r}. Give inf, 2 or 1.")
    return DataSet(
        source(data),
        source(labels),
        label_column,
        (ends[0], ends[1]) if ends else None,
        numbers("--mean", 0 if mean is None else mean),
        numbers("--std", 1 if std is None else std),
        limit,
        vary,
        None if tolerance is None else amount("--tolerance", tolerance),
        head,
        NORMS[power],
    )
