"""A report as text for a terminal, and as JSON."""

import math
import re
import textwrap
from typing import Any, assert_never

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
from flowcert_engine.typography import printable

WIDTH = 80

_INSIDE_TERM = re.compile(r"(?<=[-+<>=]) |(?<=\d) (?=[^\W\d])")
_GLUE = "\N{NO-BREAK SPACE}"


def as_text(report: Report) -> str:
    prose = wrapped("\n".join(filter(None, [report.headline, *report.paragraphs])))
    preface, sections = ([*map(_text, each)] for each in (report.preface, report.sections))
    blocks = [*preface, prose, *sections] if report.headline else [*preface, *sections, prose]
    return inert("\n\n".join(filter(None, blocks)))


def as_json(report: Report) -> Json:
    found: Json = _finite(report.data())
    return found


def wrapped(text: str) -> str:
    """Prose folded to the width of a terminal, keeping its indentation. Paths stay whole."""
    return "\n".join(
        textwrap.fill(
            line,
            WIDTH,
            subsequent_indent=line[: len(line) - len(line.lstrip())],
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in text.split("\n")
    )


def inert(text: str) -> str:
    """With its lines, and with nothing else that steers a terminal."""
    return "\n".join(map(printable, text.split("\n")))


def shortened(name: str, width: int) -> str:
    """Its end, since that is where the names of files and nodes differ."""
    name = "".join(each if each.isprintable() else "?" for each in name)
    return name if len(name) <= width else "..." + name[3 - width :]


def _finite(value: Any) -> Any:
    """JSON has no infinity, so a side with no bound is null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(section: Section) -> str:
    match section:
        case Table():
            return "\n".join(filter(None, [wrapped(section.note), *_grid(section)]))
        case Statements():
            return _statements(section)
        case Verbatim():
            return section.text
        case Chart():
            lines = tuple((bar.label, f"{bar.text}  {bar.change}".strip()) for bar in section.bars)
            return _statements(Statements(section.title, lines))
        case Picture():
            return ""
    assert_never(section)


def _grid(table: Table) -> list[str]:
    rows = [table.header, *table.rows] if table.header else table.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widest = iter(widths)

    def field(column: re.Match[str]) -> str:
        fitting = next(widest, 0)
        return f"{{:{column[1]}{column[2] or fitting or ''}}}"

    line = re.sub(r"([<>])(\d*)", field, table.layout or "  ".join("<" * len(widths)))
    return [line.format(*row).rstrip() for row in rows]


def _statements(section: Statements) -> str:
    """Remarks stand in a column where all of them fit, and else each under its statement."""
    remarked = [(text, remark) for text, remark in section.lines if remark]
    column = max((len(text) for text, _ in remarked), default=0) + 3
    beside = all(2 + column + len(remark) <= WIDTH for _, remark in remarked)
    lines = [section.title]
    for text, remark in section.lines:
        if remark and beside:
            lines.append(f"  {text:<{column}}{remark}")
        else:
            lines += [*_folded(text, 2), *_folded(remark, 6)]
    return "\n".join(lines)


def _folded(text: str, indent: int) -> list[str]:
    """A sum is broken before a sign, and never inside a term."""
    lines = textwrap.wrap(
        _INSIDE_TERM.sub(_GLUE, text),
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_on_hyphens=False,
    )
    return [line.replace(_GLUE, " ") for line in lines]
