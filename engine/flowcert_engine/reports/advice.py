"""Advice in the words of the front end that shows it.

The engine names an option as the command line does, as in "Add --within PROPERTY". Another front
end gives its own `Spelling` of each.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from flowcert_engine.reports.model import Report

# From an option's name without its dashes, and the value shown after it or "", to other words.
Spelling = Callable[[str, str], str]

# Quoted text is a whole command or a user's own, and stays as it is.
_OPTION = re.compile(
    r"""`[^`]*`|(?<!\w)'[^']*'|"[^"]*"|(?<![^\s(])--([a-z][a-z0-9-]*)(?![\w/-]|\.\w)"""
    r"(?: ([A-Z]+(?:\.[a-z]+)?|\d+(?:,\d+)*)(?!\w))?"
)


def respelt(text: str, spelling: Spelling) -> str:
    return _OPTION.sub(lambda m: spelling(m[1], m[2] or "") if m[1] else m[0], text)


def in_words_of(spelling: Spelling, report: Report) -> Report:
    """Only paragraphs give advice."""
    return replace(report, paragraphs=tuple(respelt(each, spelling) for each in report.paragraphs))
