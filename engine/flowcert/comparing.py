"""Several certifiers on one problem."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flowcert.answers import Answer, with_files
from flowcert.arguments import CertifierLike, CertifierText, File, load_certifier, placing_faults
from flowcert.jobs import job
from flowcert.limits import Progress, Step, silent
from flowcert_engine.comparison import CertifierPass, measure, plot_comparison
from flowcert_engine.figures import picture_format
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.reports.comparisons import comparison_report
from flowcert_engine.reports.model import Report
from flowcert_language.files import refuse_overwriting


@dataclass(frozen=True, repr=False)
class Comparison(Answer):
    entries: tuple[CertifierPass, ...]

    def report(self, detailed: bool = False) -> Report:
        return comparison_report(self.entries, detailed)


@job
def compare(
    certifiers: Sequence[CertifierLike],
    model: File,
    property: File,
    *,
    plot: File | None = None,
    progress: Progress = silent,
) -> Comparison:
    """One pass of each certifier. `plot` draws the widths by layer and the output bounds."""
    if plot:
        picture_format(Path(plot))
        refuse_overwriting(Path(plot), [Path(str(each)) for each in (model, property, *certifiers)])
    loaded, entries = load_property(Path(property)), list[CertifierPass]()
    for certifier in certifiers:
        name = certifier.name if isinstance(certifier, CertifierText) else os.fspath(certifier)
        progress(Step(name, len(entries) / len(certifiers)))
        with placing_faults(certifier):
            entries.append(measure(name, load_certifier(certifier), Path(model), loaded))
    found = Comparison(tuple(entries))
    if not plot:
        return found
    path = Path(plot)
    return with_files(found, [(path, lambda: plot_comparison(entries, picture_format(path)))])
