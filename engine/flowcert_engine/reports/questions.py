"""A property in words, for a reader who has neither its file nor the command."""

from collections.abc import Iterator

from flowcert_engine.data.terms import Statement
from flowcert_engine.properties.outline import Outline
from flowcert_engine.reports.model import Section, Statements, Table
from flowcert_engine.search.wording import describe_case


def property_question(outline: Outline | None, stated: Statement | None) -> Iterator[str | Section]:
    if stated and stated.post:
        yield f"Does every input {stated.region} give {stated.post}?"
    if outline is None:
        return
    yield region_table(outline, stated)
    if not (stated and stated.post):
        lines = [(describe_case(case), "") for case in outline.unsafe]
        if more := outline.cases - len(lines):
            lines.append((f"... and {more:,} more", ""))
        yield Statements("The property: no input of the region gives any of these", tuple(lines))


def region_table(outline: Outline, stated: Statement | None) -> Table:
    rows = []
    for k, (low, high) in enumerate(outline.ranges):
        name = stated.inputs[k] if stated else f"X_{k}"
        values = stated.categories.get(name) if stated else None
        if values and outline.regions > 1:
            rows.append((name, "one of " + ", ".join(map(str, values))))
            continue
        ends = [
            stated.texts[k][int(x)] if stated and k in stated.texts else f"{x:.10g}"
            for x in (low, high)
        ]
        rows.append((name, str(ends[0]) if low == high else "{} to {}".format(*ends)))
    notes = [
        f"The region has {outline.regions:,} parts, and the ranges are those of the first."
        * (outline.regions > 1),
        f"Only the inputs that are also in an L{outline.ball} ball count." * bool(outline.ball),
        f"These are the first {len(rows)} of {outline.inputs:,} inputs."
        * (outline.inputs > len(rows)),
    ]
    return Table("", " ".join(filter(None, notes)), ("input", "values"), tuple(rows))
