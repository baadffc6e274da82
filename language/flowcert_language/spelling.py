"""Wording that messages share."""

from collections.abc import Iterable
from difflib import SequenceMatcher

LONGEST_QUOTE = 40
LEAST_LIKENESS = 0.7


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` is most likely a slip for. None if two are as likely."""
    if len(word) > LONGEST_QUOTE:
        return None
    names = {name for name in known if abs(len(name) - len(word)) <= 4 and name != word}
    # Case decides only between names that are alike without it, such as the fields `u` and `U`.
    likeness = {
        name: (_likeness(word.lower(), name.lower()), _likeness(word, name)) for name in names
    }
    best = max(likeness.values(), default=(0, 0))
    meant = [name for name in names if likeness[name] == best]
    return meant[0] if len(meant) == 1 and best[0] >= LEAST_LIKENESS else None


def _likeness(word: str, name: str) -> float:
    """In a short word, a doubled letter or two that are swapped would count for too much."""
    places = range(len(word) - 1)
    swapped = (word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in places)
    undoubled = (word[:i] + word[i + 1 :] for i in places if word[i] == word[i + 1])
    is_slip = name in (*swapped, *undoubled)
    return max(SequenceMatcher(None, name, word).ratio(), 0.9 * is_slip)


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
