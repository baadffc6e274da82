"""Several certifiers on one problem, or on a list of instances."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from flowcert.answers import Answer, with_files
from flowcert.arguments import (
    CertifierLike,
    CertifierText,
    File,
    Settings,
    load_certifier,
    placing_faults,
    positive_seconds,
    shared_out,
    steps,
)
from flowcert.batches import results_path
from flowcert.calls import evidence_now
from flowcert.jobs import job
from flowcert.limits import Progress, Step, shares, silent
from flowcert_engine.batch import instances as lists
from flowcert_engine.batch.standings import Standing, by_instance, cactus_plot, standings, to_csv
from flowcert_engine.comparison import CertifierPass, measure, plot_comparison
from flowcert_engine.figures import picture_format
from flowcert_engine.network.source import ModelLike, as_model
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.reports.comparisons import comparison_report, standings_report
from flowcert_engine.reports.model import Report
from flowcert_language.errors import InputError


@dataclass(frozen=True, repr=False)
class Comparison(Answer):
    entries: tuple[CertifierPass, ...]

    def report(self, detailed: bool = False) -> Report:
        return comparison_report(self.entries, detailed)

    def __bool__(self) -> bool:
        """One proof is enough."""
        return any(self.entries)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{each.certifier}: {each.verdict.value}" for each in self.entries)
        return f"<One pass each. {verdicts}>"


@dataclass(frozen=True, repr=False, kw_only=True)
class Standings(Answer, lists.InstanceResults):
    """`entries` has, for each instance in turn, a result for each of the `certifiers`."""

    certifiers: tuple[Standing, ...]
    results: Path

    def report(self, detailed: bool = False) -> Report:
        return standings_report(self, self.certifiers, self.results, detailed)

    def __bool__(self) -> bool:
        """Each instance is proved by some certifier, and violated under none."""
        rows = by_instance(self.entries, len(self.certifiers))
        return all(map(any, rows)) and all(each.verdict != "violated" for each in self.entries)

    def __repr__(self) -> str:
        count = len(self.entries) // len(self.certifiers)
        tallies = (
            f"{each.certifier}: {each.count('holds')} holds, {each.count('violated')} violated"
            for each in self.certifiers
        )
        return f"<Of {count} instances. {'; '.join(tallies)}>"


@job
def compare(
    certifiers: Sequence[CertifierLike],
    model: ModelLike,
    property: File,
    *,
    set: Settings = (),
    optimise: int = 0,
    plot: File | None = None,
    progress: Progress = silent,
) -> Comparison:
    """One pass of each certifier. `plot` draws the widths by layer and the output bounds."""
    if plot:
        picture_format(Path(plot))
    loaded, entries = load_property(Path(property)), list[CertifierPass]()
    for certifier, settings in zip(certifiers, shared_out(set, certifiers), strict=True):
        name = _name(certifier)
        progress(Step(name, len(entries) / len(certifiers)))
        with placing_faults(certifier):
            own = load_certifier(certifier, settings)
            entries.append(measure(name, own, as_model(model), loaded, steps(optimise)))
    found = Comparison(tuple(entries))
    if not plot:
        return found
    path = Path(plot)
    return with_files(found, [(path, lambda: plot_comparison(entries, picture_format(path)))])


@job
def compare_instances(
    certifiers: Sequence[CertifierLike],
    instances: File,
    *,
    set: Settings = (),
    results: File | None = None,
    csv: File | None = None,
    plot: File | None = None,
    scheduler: str | None = None,
    single_pass: bool = False,
    optimise: int = 0,
    timeout: float | None = None,
    progress: Progress = silent,
) -> Standings:
    """Run a VNN-COMP list with each certifier, keeping and resuming `results`.

    `csv` gets a row for each result, and `plot` a cactus plot.
    """
    positive_seconds(timeout)
    names, path = list(map(_name, certifiers)), results_path(instances, results)
    if not names or len({*names}) < len(names):
        raise InputError("A comparison needs certifiers with distinct names. Name each one once.")
    format = picture_format(Path(plot)) if plot else ""
    if path.resolve() in (Path(each).resolve() for each in (csv, plot) if each):
        raise InputError(f"{path} is where the results are kept. Choose another path.")
    loaded = []
    for name, certifier, settings in zip(
        names, certifiers, shared_out(set, certifiers), strict=True
    ):
        with placing_faults(certifier):
            loaded.append(replace(load_certifier(certifier, settings), name=name))
    found = lists.run_instances(
        loaded,
        Path(instances),
        path,
        single_pass=single_pass,
        optimise=steps(optimise),
        timeout=timeout,
        scheduler=scheduler,
        evidence=evidence_now(),
        progress=shares(progress, "Instances"),
    )
    table = standings(by_instance(found.entries, len(loaded)))
    files = (csv, lambda: to_csv(found.entries)), (plot, lambda: cactus_plot(table, format))
    answer = Standings.of(found, certifiers=table, results=path)
    return with_files(answer, [(Path(file), content) for file, content in files if file])


def _name(certifier: CertifierLike) -> str:
    return certifier.name if isinstance(certifier, CertifierText) else os.fspath(certifier)
