"""A report as HTML: a notebook's cell, or a page that needs no other file and runs no script.

All text passes through `_tag`, which escapes it.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import assert_never

from flowcert_engine.reports.model import (
    Chart,
    Picture,
    Report,
    Section,
    Statements,
    Table,
    Verbatim,
)
from flowcert_engine.reports.terminal import inert

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
PAGE_STYLE = ":root { color-scheme: light dark; } body { margin: 2rem auto; padding: 0 1rem; }"


@dataclass(frozen=True)
class Chapter:
    """A string among the `parts` is a paragraph, and a report stands for all that it says."""

    title: str
    parts: Sequence[str | Section | Report]


class _Markup(str):
    """Escaped already."""


def as_cell(report: Report) -> str:
    return _tag("div", _style(), _report(report), class_="flowcert cell")


def as_page(title: str, note: str, chapters: Sequence[Chapter]) -> str:
    head = _Markup(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    parts = [_tag("h1", title), _note(note), *(_chapter(each) for each in chapters if each.parts)]
    return "<!DOCTYPE html>\n" + _tag(
        "html",
        _tag("head", head, _tag("title", _Markup(escape(inert(title)))), _style(PAGE_STYLE)),
        _tag("body", *parts, class_="flowcert"),
        lang="en",
    )


def _tag(name: str, *content: str, **attributes: str) -> _Markup:
    opening = "".join(f' {key.rstrip("_")}="{escape(x)}"' for key, x in attributes.items() if x)
    closing = "" if name == "img" else f"{_joined(content)}</{name}>"
    return _Markup(f"<{name}{opening}>{closing}" + "\n" * (name in ("p", "tr", "div")))


def _joined(content: Iterable[str]) -> _Markup:
    return _Markup("".join(x if isinstance(x, _Markup) else _escaped(x) for x in content))


def _escaped(text: str) -> str:
    """A notebook typesets what stands between two dollar signs, unless an element parts them."""
    return escape(inert(text)).replace("$", "<span>$</span>")


def _style(more: str = "") -> _Markup:
    return _tag("style", _Markup(Path(__file__).with_name("page.css").read_text("utf-8") + more))


def _note(text: str) -> _Markup:
    return _tag("p", text, class_="note") if text else _Markup()


def _chapter(chapter: Chapter) -> _Markup:
    return _tag("section", _tag("h2", chapter.title), *map(_part, chapter.parts))


def _part(part: str | Section | Report) -> _Markup:
    if isinstance(part, str):
        return _tag("p", part)
    return _report(part) if isinstance(part, Report) else _section(part)


def _report(report: Report) -> _Markup:
    said = (_tag("p", each) for each in report.paragraphs)
    verdict = _tag("div", _tag("strong", report.title), *said, class_=f"verdict {report.tone}")
    return _joined([verdict, *map(_section, (*report.sections, *report.preface))])


def _section(section: Section) -> _Markup:
    title = _tag("h3", section.title) if section.title else ""
    return _joined([title, _note(getattr(section, "note", "")), _content(section)])


def _content(section: Section) -> _Markup:
    match section:
        case Table():
            return _table(section.header, section.rows, re.findall("[<>]", section.layout))
        case Statements():
            remarked = any(remark for _, remark in section.lines)
            return _table((), [line[: 1 + remarked] for line in section.lines], ())
        case Verbatim():
            # Within `pre`, a notebook typesets nothing.
            return _tag("pre", _Markup(escape(inert(section.text))))
        case Chart():
            return _chart(section)
        case Picture():
            kind = "pixelated" * section.pixelated
            return _tag("img", src=section.source, alt=section.title, class_=kind)
    assert_never(section)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], sides: Sequence[str]) -> _Markup:
    right = {k for k, side in enumerate(sides) if side == ">"}

    def line(cell: str, row: Sequence[str]) -> _Markup:
        return _tag(
            "tr", *(_tag(cell, x, class_="right" * (k in right)) for k, x in enumerate(row))
        )

    lines = [line("th", header)] * bool(header) + [line("td", row) for row in rows]
    return _tag("div", _tag("table", *lines), class_="rows")


def _chart(chart: Chart) -> _Markup:
    """All bars share one scale, which holds zero. A side with no bound runs to the edge."""
    ends = [0.0, *(end for bar in chart.bars for end in bar.interval if end is not None)]
    least, most = min(ends), max(ends)

    def place(end: float | None, edge: float) -> float:
        return edge if end is None else 100 * ((end / 2 - least / 2) / (most / 2 - least / 2 or 1))

    zero, cells = _tag("i", class_="zero", style=f"left:{place(0, 0):.2f}%"), []
    for bar in chart.bars:
        left, right = place(bar.interval[0], 0), place(bar.interval[1], 100)
        span = f"left:{left:.2f}%;width:{right - left:.2f}%"
        track = _tag("span", _tag("i", class_=bar.tone or "", style=span), zero, class_="track")
        cells += [_tag("span", bar.label), track, _tag("span", f"{bar.text} {bar.change}".strip())]
    return _tag("div", *cells, class_="chart")
