"""Wording that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

LONGEST_QUOTE = 40


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` is most likely a slip for."""
    names = [name for name in known if abs(len(name) - len(word)) <= 4 and name != word]
    if len(word) > LONGEST_QUOTE:
        return None
    folded = {name.lower(): name for name in reversed(names)}
    matches = get_close_matches(word.lower(), folded, n=1, cutoff=0.7)
    return folded[matches[0]] if matches else None


def quote(text: str) -> str:
    return f"`{text}`" if len(text) <= LONGEST_QUOTE else f"`{text[: LONGEST_QUOTE - 3]}...`"


def listing(names: Iterable[str], last: str = "and") -> str:
    """Quoted names, as in "`a`, `b` and `c`"."""
    *others, final = map(quote, names)
    return f"{', '.join(others)} {last} {final}" if others else final


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def a(thing: object) -> str:
    """A type with its article, as in "an `Int`"."""
    if str(thing).startswith("("):
        return f"the values `{thing}`"
    return f"an `{thing}`" if str(thing).startswith("Int") else f"a `{thing}`"
