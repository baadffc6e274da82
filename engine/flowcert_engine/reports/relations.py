"""The verdict on a property of several runs, whose counterexample has a column for each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from flowcert_engine.data.terms import Pairing
from flowcert_engine.reports.model import Json, Report, Section, Table
from flowcert_engine.reports.tables import notes_on_table, table_data
from flowcert_engine.reports.verdicts import (
    MOST_NAMED,
    SHOWN_VALUES,
    detailed_verdict,
    verdict_report,
)
from flowcert_engine.search.results import Counterexample, Result, Verdict


def relation_report(
    result: Result, pairing: Pairing, detailed: bool, previous: Result | None
) -> Report:
    stated, reason = pairing.statement, result.reason
    if stated and result.verdict in (Verdict.HOLDS, Verdict.VIOLATED):
        claim = pairing.holds if result.verdict is Verdict.HOLDS else pairing.broken
        reason = f"For inputs {stated.region}, {claim}."
    plain = replace(result, reason=reason, counterexamples=())
    report = detailed_verdict(plain, (), None, previous) if detailed else verdict_report(plain)
    notes = notes_on_table(stated.columns, stated.categories) if stated else []
    pair: list[Section] = [_pair(result.counterexample, pairing)] if result.counterexample else []
    return replace(
        report,
        paragraphs=(*report.paragraphs, *notes),
        sections=(*pair, *report.sections),
        data=lambda: verdict_report(result).data() | _data(result, pairing),
    )


def relation_question(pairing: Pairing) -> list[str]:
    if stated := pairing.statement:
        return [f"Is it true that for inputs {stated.region}, {pairing.holds}?"]
    names = " and ".join(run.title for run in pairing.runs)
    return [f"Do the networks {names} stay clear of what the property's asserts describe?"]


def _data(result: Result, pairing: Pairing) -> Json:
    found, stated = result.counterexample, pairing.statement
    data: Json = {"runs": pairing.named(found.input, found.output) if found else None}
    if stated:
        data |= {"region": stated.region, "post": pairing.holds}
        data |= table_data(stated.columns, stated.categories)
    return data


def _pair(found: Counterexample, pairing: Pairing) -> Table:
    runs, rows = pairing.named(found.input, found.output), list[tuple[str, ...]]()
    for side in ("inputs", "outputs"):
        columns = [run[side] for run in runs]
        if pairing.statement:
            own = [(name, *(str(each[name]) for each in columns)) for name in columns[0]]
        else:  # Each network has names of its own.
            lists = [[f"{name} = {x}" for name, x in each.items()] for each in columns]
            own = [("", *cells) for cells in zip_longest(*lists, fillvalue="")]
        rows += _shortened(own, side)
    header = (f"Confirmed by {found.runtime}:", *(run.title for run in pairing.runs))
    return Table("Counterexample", "", header, tuple(rows), "  ".join("<" * len(header)))


def _shortened(rows: Sequence[tuple[str, ...]], side: str) -> list[tuple[str, ...]]:
    """An input that the runs share is written once, so that those which differ stand out."""
    if side == "inputs":
        rows = [(name, x, *("same" if y == x else y for y in rest)) for name, x, *rest in rows]
    if len(rows) <= MOST_NAMED:
        return list(rows)
    shown = sorted(rows, key=lambda row: row[-1] == "same")[:SHOWN_VALUES]
    more = f"... and {len(rows) - len(shown):,} more, which --json gives"
    return [*shown, (more, *[""] * (len(rows[0]) - 1))]
