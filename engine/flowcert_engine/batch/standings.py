"""Several certifiers on one list of instances: a paper's table, its cactus plot and its CSV."""

import csv
import io
import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flowcert_engine.batch.journal import InstanceResult
from flowcert_engine.figures import INK, PAPER, render

SETTLED = ("holds", "violated")
FIELDS = ("certifier", "model", "property", "verdict", "seconds", "margin", "reason")


@dataclass(frozen=True)
class Standing:
    """One certifier's results, in the list's order.

    So that certifiers compare fairly, `common_seconds` is over the instances that all of them
    settled, and `median_margin` over those on which all have a margin. `alone` counts the
    instances that no other settled.
    """

    certifier: str
    results: tuple[InstanceResult, ...]
    alone: int
    common_seconds: float
    median_margin: float | None

    def count(self, *verdicts: str) -> int:
        return sum(each.verdict in verdicts for each in self.results)

    @property
    def settled(self) -> int:
        return self.count(*SETTLED)

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.results)


def by_instance(results: Sequence[InstanceResult], certifiers: int) -> list[list[InstanceResult]]:
    return [list(results[k : k + certifiers]) for k in range(0, len(results), certifiers)]


def standings(rows: Sequence[Sequence[InstanceResult]]) -> tuple[Standing, ...]:
    """From each instance's results, one for each certifier."""
    settlers = [[k for k, x in enumerate(row) if x.verdict in SETTLED] for row in rows]
    common = [row for row, own in zip(rows, settlers, strict=True) if len(own) == len(row)]
    measured = [row for row in rows if all(each.margin is not None for each in row)]
    return tuple(
        Standing(
            str(first.certifier),
            tuple(row[k] for row in rows),
            settlers.count([k]),
            sum(row[k].seconds for row in common),
            statistics.median(row[k].margin or 0.0 for row in measured) if measured else None,
        )
        for k, first in enumerate(rows[0])
    )


def contradictions(rows: Sequence[Sequence[InstanceResult]]) -> list[InstanceResult]:
    """The `holds` of each instance that another certifier's run found violated."""
    disputed = (row for row in rows if any(each.verdict == "violated" for each in row))
    return [each for row in disputed for each in row if each.verdict == "holds"]


def to_csv(results: Sequence[InstanceResult]) -> bytes:
    """A row for each result. Text that a spreadsheet would run as a formula gets a leading `'`."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*FIELDS, "evidence"])
    for result in results:
        cells = [*(getattr(result, name) for name in FIELDS), json.dumps(result.evidence)]
        writer.writerow(
            f"'{x}" if isinstance(x, str) and x.lstrip().startswith(tuple("=+-@")) else x
            for x in cells
        )
    return text.getvalue().encode(errors="replace")


def cactus_plot(
    table: Sequence[Standing], format: str, foreground: str = INK, background: str | None = PAPER
) -> bytes:
    """How many instances each certifier settles, given so long for each."""

    def draw(figure: Any) -> None:
        panel, lines = figure.subplots(), []
        for k, standing in enumerate(table):
            times = sorted(max(x.seconds, 1e-3) for x in standing.results if x.verdict in SETTLED)
            marker = "osD^v"[k % 5]
            lines += panel.plot(range(1, len(times) + 1), times, marker=marker, markersize=3)
        panel.set(xlabel="instances settled", ylabel="seconds for each")
        panel.set_xlim(0, len(table[0].results) + 0.5)
        panel.locator_params(axis="x", integer=True)
        if any(each.settled for each in table):
            panel.set_yscale("log")
            low, high = map(math.log10, panel.get_ylim())
            panel.set_ylim(10.0 ** math.floor(low), 10.0 ** math.ceil(high))
            panel.yaxis.set_major_formatter("{x:g}")
            panel.yaxis.set_minor_formatter("")
        labels = [f"{each.certifier} ({each.settled})" for each in table]
        figure.legend(lines, labels, loc="outside lower center", ncols=3, frameon=False)

    return render(draw, (6, 4.2), format, foreground, background)
