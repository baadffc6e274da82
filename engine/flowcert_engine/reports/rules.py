"""Rules from data: how many rows they admit, and each in full."""

from collections.abc import Iterator
from itertools import accumulate

from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.results import Admission, Rules
from flowcert_engine.reports.formulas import counted, inequality, narrowed, ranges
from flowcert_engine.reports.model import Report, Section, Statements, Status, Table, Tone
from flowcert_engine.typography import printable

# Unless the user chose their number, a terminal shows this many.
MOST_SHOWN = 5
# Rules over an image would fill thousands of pages.
MOST_SHOWN_INPUTS = 200


def rules_report(result: Rules, detailed: bool) -> Report:
    guard, data = result.precondition, result.data
    shown = guard.regions if detailed or result.most else guard.regions[:MOST_SHOWN]
    shown = shown if guard.input_size <= MOST_SHOWN_INPUTS else ()
    notes = tuple(_notes(result, len(shown)))
    if not guard.regions:
        status = Status.UNDECIDED if data.meeting > data.outside else Status.FAILED
        return Report("empty: no rule was found", Tone.OPEN, paragraphs=notes, status=status)
    box = result.problem.required_box("--cover")
    limits = ranges(*box, guard, range(guard.input_size))
    sections: list[Section] = [_growth(result)]
    sections += [Statements("Every rule requires", tuple(limits))] if shown else []
    for number, (rule, added) in enumerate(zip(shown, data.added, strict=False), 1):
        assert isinstance(rule, Polytope)
        lines = tuple((inequality(rule, k, guard.names, True), "") for k in range(len(rule)))
        lines = (*narrowed(rule, box, guard), *lines)
        title = f"Rule {number} admits {counted(added, 'further row' if number > 1 else 'row')}"
        sections.append(Statements(f"{title}, and requires", lines or (("nothing more", ""),)))
    title = f"precondition: {counted(len(guard.regions), 'rule')}, admitting {data.admitted:,}"
    title += f" of {counted(data.rows, 'row')}"
    return Report(title, Tone.GOOD, paragraphs=notes, sections=tuple(sections))


def _notes(result: Rules, shown: int) -> Iterator[str]:
    yield f"Postcondition: {result.problem.postcondition.text}."
    if result.precondition.regions:
        yield "It is proved for every input that meets a rule, not only for these rows."
    yield _admitted("Data", result.data)
    if result.holdout is not None:
        yield _admitted("Held out", result.holdout)
    if result.problem.columns:
        yield printable(str(result.problem.columns))
    if result.stopped:
        yield "It was stopped before the end. A longer --timeout admits more."
    if not shown and result.precondition.regions:
        yield f"Rules over more than {MOST_SHOWN_INPUTS} inputs are not shown. An export has them."
    elif shown < len(result.precondition.regions):
        yield f"{MOST_SHOWN} rules are shown. --rules N keeps and shows N, and exports have all."


def _admitted(title: str, table: Admission) -> str:
    outside = f" {table.outside:,} of those lie outside the region." * bool(table.outside)
    return (
        f"{title}: of {counted(table.rows, 'row')}, {table.meeting:,} "
        f"({table.meeting / table.rows:.1%}) meet the postcondition.{outside} The rules admit "
        f"{table.admitted:,} ({table.admitted / table.rows:.1%}), which is {table.share:.1%} of "
        "those that meet it."
    )


def _growth(result: Rules) -> Table:
    tables = {"data": result.data} | ({"held out": result.holdout} if result.holdout else {})
    columns = [
        [f"{total:,} ({total / (each.meeting or 1):.1%})" for total in accumulate(each.added)]
        for each in tables.values()
    ]
    rows = [(str(number), *cells) for number, cells in enumerate(zip(*columns, strict=True), 1)]
    # Past ten, the counts at 20, 40, 80 and so on show the trend.
    wanted = {*range(1, 11), *(10 * 2**k for k in range(20)), len(rows)}
    note = "Rows admitted by the first rules, and their share of those that meet the postcondition:"
    kept = tuple(row for number, row in enumerate(rows, 1) if number in wanted)
    layout = "  ".join(">" * (1 + len(tables)))
    return Table("Rows admitted", note, ("rules", *tables), kept, layout)
