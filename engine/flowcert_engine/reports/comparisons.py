"""Several certifiers side by side."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from flowcert_engine.batch.instances import InstanceResults
from flowcert_engine.batch.journal import ERROR, InstanceResult
from flowcert_engine.batch.standings import (
    SETTLED,
    Standing,
    by_instance,
    cactus_plot,
    contradictions,
)
from flowcert_engine.comparison import CertifierPass, plot_comparison
from flowcert_engine.reports.model import (
    INK,
    Json,
    Picture,
    Report,
    Section,
    Status,
    Table,
    Tone,
    data_uri,
)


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


def standings_report(
    found: InstanceResults, table: Sequence[Standing], results: Path, detailed: bool
) -> Report:
    header = ("certifier", "settled", "holds", "violated", "alone", "margin", "common s", "total s")
    count, rows = len(table[0].results), by_instance(found.entries, len(table))
    common = sum(all(each.verdict in SETTLED for each in row) for row in rows)
    notes = (
        f"Of {count} instances, `alone` counts those that no other certifier settled. `margin` is "
        f"the median after one pass, and `common s` the time on the {common} that all settled."
    )
    sections: list[Section] = [
        Table("Certifiers", "", header, tuple(map(_standing, table)), "<" + "  >" * 7)
    ]
    if detailed:
        picture = data_uri("image/svg+xml", cactus_plot(table, "svg", INK, None))
        names = ("model", "property", *(each.certifier for each in table))
        cells = [(row[0].model, row[0].property, *map(_cell, row)) for row in rows]
        sections += [
            Picture("Cactus plot", "", picture),
            Table("Instances", "", names, tuple(cells)),
        ]
    errors = dict.fromkeys(
        f"error, with {x.certifier}: {x.reason}" for x in found.entries if x.verdict == ERROR
    )
    disputed = [
        f"{x.certifier} proves {x.property} of {x.model} over the reals, and another run has a "
        "counterexample in floats. Check how near the property's edge that lies."
        for x in contradictions(rows)
    ]
    resumed = f" {found.resumed} came from an earlier run." if found.resumed else ""
    return Report(
        "Comparison",
        Tone.OPEN,
        paragraphs=(notes, *errors, *disputed, f"The results are in {results}.{resumed}"),
        sections=tuple(sections),
        status=Status.BAD_INPUT if errors else Status.DONE,
        data=lambda: {
            "results": str(results),
            "resumed": found.resumed,
            "seconds": found.seconds,
            "certifiers": list(map(_standing_data, table)),
        },
    )


def _standing(each: Standing) -> tuple[str, ...]:
    counts = each.settled, each.count("holds"), each.count("violated"), each.alone
    margin = "-" if each.median_margin is None else f"{each.median_margin:.4g}"
    times = f"{each.common_seconds:.2f}", f"{each.seconds:.2f}"
    return each.certifier, *map(str, counts), margin, *times


def _cell(result: InstanceResult) -> str:
    return f"{result.verdict}, {result.seconds:.2f} s"


def _standing_data(each: Standing) -> Json:
    counts = {verdict: each.count(verdict) for verdict in (*SETTLED, "unknown", "timeout", ERROR)}
    return {"settled": each.settled, **counts, "seconds": each.seconds} | asdict(each)


def _row(entry: CertifierPass) -> tuple[str, ...]:
    figures = f"{entry.mean_width:.4g}", str(entry.unstable), f"{1000 * entry.bounds.seconds:.1f}"
    return entry.certifier, entry.verdict.value, *figures


def _data(entry: CertifierPass) -> Json:
    summary = {"mean_width": entry.mean_width, "unstable": entry.unstable}
    named = {"certifier": entry.certifier, "verdict": entry.verdict.value}
    return named | summary | asdict(entry.bounds)
