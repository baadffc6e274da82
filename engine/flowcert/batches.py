"""Data sets and lists of instances. Each sample or instance has a hard time limit of its own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from flowcert.answers import Answer
from flowcert.arguments import (
    CertifierLike,
    File,
    Number,
    Numbers,
    load_certifier,
    optional_path,
    positive_seconds,
)
from flowcert.defaults import SAMPLE_SECONDS
from flowcert.jobs import job
from flowcert.limits import Progress, shares, silent
from flowcert_engine.batch import instances as lists
from flowcert_engine.batch import radius as radii
from flowcert_engine.batch import robustness
from flowcert_engine.batch.samples import DataSet
from flowcert_engine.data.amounts import number
from flowcert_engine.reports.batches import instances_report, radii_report, robustness_report
from flowcert_engine.reports.model import Report
from flowcert_engine.typography import plain_signs
from flowcert_language.errors import InputError
from flowcert_language.library import DEFAULT_CERTIFIER


@dataclass(frozen=True, repr=False, kw_only=True)
class Robustness(Answer, robustness.Robustness):
    epsilon: Fraction

    def report(self, detailed: bool = False) -> Report:
        return robustness_report(self, self.epsilon)


@dataclass(frozen=True, repr=False)
class Radii(Answer, radii.Radii):
    def report(self, detailed: bool = False) -> Report:
        return radii_report(self)


@dataclass(frozen=True, repr=False, kw_only=True)
class InstanceResults(Answer, lists.InstanceResults):
    results: Path

    def report(self, detailed: bool = False) -> Report:
        return instances_report(self, self.results)


@job
def certify_data(
    model: File,
    data: File,
    *,
    epsilon: Number,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    labels: File | None = None,
    label_column: str | None = None,
    range: Numbers | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    limit: int | None = None,
    single_pass: bool = False,
    timeout: float = SAMPLE_SECONDS,
    progress: Progress = silent,
) -> Robustness:
    """Whether each sample keeps its label within `epsilon`. `timeout` is for one sample."""
    positive_seconds(timeout)
    samples = _data_set(data, labels, label_column, range, mean, std, limit)
    distance = number("--epsilon", epsilon)
    found = robustness.certify_data_set(
        load_certifier(certifier),
        Path(model),
        samples,
        distance,
        single_pass=single_pass,
        timeout=timeout,
        progress=shares(progress, "Samples"),
    )
    return Robustness.of(found, epsilon=distance)


@job
def radius(
    model: File,
    data: File,
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    labels: File | None = None,
    label_column: str | None = None,
    range: Numbers | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    limit: int | None = None,
    single_pass: bool = False,
    timeout: float = SAMPLE_SECONDS,
    progress: Progress = silent,
) -> Radii:
    """The largest certified epsilon of each sample. `timeout` is for one sample."""
    positive_seconds(timeout)
    samples = _data_set(data, labels, label_column, range, mean, std, limit)
    found = radii.find_radii(
        load_certifier(certifier),
        Path(model),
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
    results: File | None = None,
    scheduler: str | None = None,
    single_pass: bool = False,
    timeout: float | None = None,
    progress: Progress = silent,
) -> InstanceResults:
    """Run a VNN-COMP list, keeping and resuming its `results`. `timeout` caps the list's limits."""
    positive_seconds(timeout)
    journal = Path(results or f"{Path(instances).stem}.results.jsonl")
    found = lists.run_instances(
        load_certifier(certifier),
        Path(instances),
        journal,
        single_pass=single_pass,
        timeout=timeout,
        scheduler=scheduler,
        progress=shares(progress, "Instances"),
    )
    return InstanceResults.of(found, results=journal)


def _data_set(
    data: File,
    labels: File | None,
    label_column: str | None,
    valid_range: Numbers | None,
    mean: Numbers | None,
    std: Numbers | None,
    limit: int | None,
) -> DataSet:
    ends = () if valid_range is None else _numbers("--range", valid_range)
    if len(ends) not in (0, 2):
        raise InputError(f"--range has {valid_range!r}. Give its two ends, as in 0,1.")
    return DataSet(
        Path(data),
        optional_path(labels),
        label_column,
        (ends[0], ends[1]) if ends else None,
        _numbers("--mean", 0 if mean is None else mean),
        _numbers("--std", 1 if std is None else std),
        limit,
    )


def _numbers(option: str, given: Numbers) -> tuple[Fraction, ...]:
    if isinstance(given, str):
        given = re.split(r"\s*,\s*|\s+", plain_signs(given).strip("[]() "))
    parts = given if isinstance(given, Iterable) else [given]
    return tuple(number(option, part) for part in parts)
