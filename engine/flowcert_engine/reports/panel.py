"""A report for the editor's panel, and as a short message for an editor that has none."""

from dataclasses import asdict

from flowcert_engine.reports.model import (
    Chart,
    Json,
    Picture,
    Report,
    Section,
    Statements,
    Table,
    Verbatim,
)

MOST_MESSAGE_ROWS = 12


def as_panel(report: Report) -> Json:
    return {
        "title": report.title,
        "tone": report.tone,
        "subject": report.subject,
        "paragraphs": report.paragraphs,
        "sections": [
            {"kind": type(each).__name__.lower()} | asdict(each) for each in drawn_sections(report)
        ],
        "actions": [*map(asdict, report.actions)],
    }


def as_message(report: Report) -> str:
    lines = [f"{report.title}: {report.subject}", *report.paragraphs]
    for section in drawn_sections(report):
        if rows := ["  ".join(row).strip() for row in _rows(section)]:
            lines += [f"{section.title}:", *(f"  {row}" for row in rows[:MOST_MESSAGE_ROWS])]
        if len(rows) > MOST_MESSAGE_ROWS:
            lines.append(f"  and {len(rows) - MOST_MESSAGE_ROWS} more")
    return "\n".join(lines)


def drawn_sections(report: Report) -> list[Table | Chart | Picture]:
    return [*map(_drawn, (*report.preface, *report.sections))]


def _drawn(section: Section) -> Table | Chart | Picture:
    if isinstance(section, Statements):
        return Table(section.title, "", (), section.lines)
    if isinstance(section, Verbatim):
        return Table(section.title, "", (), tuple((line,) for line in section.text.split("\n")))
    return section


def _rows(section: Table | Chart | Picture) -> tuple[tuple[str, ...], ...]:
    if isinstance(section, Chart):
        return tuple((bar.label, bar.text, bar.change) for bar in section.bars)
    return section.rows if isinstance(section, Table) else ()
