"""Several certifiers side by side."""

from collections.abc import Sequence
from dataclasses import asdict

from flowcert_engine.comparison import CertifierPass, plot_comparison
from flowcert_engine.reports.model import Json, Picture, Report, Section, Table, Tone, data_uri


def comparison_report(entries: Sequence[CertifierPass], detailed: bool) -> Report:
    header = ("certifier", "single pass", "output width", "unstable", "ms")
    table = Table("One pass each", "", header, tuple(map(_row, entries)), "<  <11 >12 >9 >9")
    sections: list[Section] = [table]
    if detailed:
        picture = data_uri("image/svg+xml", plot_comparison(entries, "svg"))
        sections.append(Picture("Plot", "", picture))
    reasons = tuple(f"{e.certifier}: {e.bounds.reason}" for e in entries if e.bounds.reason)
    return Report(
        "Comparison",
        Tone.OPEN,
        paragraphs=reasons,
        sections=tuple(sections),
        data=lambda: {"certifiers": [*map(_data, entries)]},
    )


def _row(entry: CertifierPass) -> tuple[str, ...]:
    figures = f"{entry.mean_width:.4g}", str(entry.unstable), f"{1000 * entry.bounds.seconds:.1f}"
    return entry.certifier, entry.verdict.value, *figures


def _data(entry: CertifierPass) -> Json:
    summary = {"mean_width": entry.mean_width, "unstable": entry.unstable}
    named = {"certifier": entry.certifier, "verdict": entry.verdict.value}
    return named | summary | asdict(entry.bounds)
