"""The names that a typed condition may use, and what each stands for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from flowcert_engine.properties.linear import ONE, Linear
from flowcert_engine.properties.syntax import Malformed
from flowcert_engine.typography import plain_signs
from flowcert_language.spelling import closest, listing, quote

QUOTES = "\"'`"
MOST_LISTED = 12

_TYPED = str.maketrans(
    dict.fromkeys("≤⩽≦", "<=")
    | dict.fromkeys("≥⩾≧", ">=")
    | dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}", "*")
    | dict.fromkeys("\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}", "'")
    | {chr(ord("₀") + digit): str(digit) for digit in range(10)}
    | {"\N{LOGICAL AND}": " and ", "\N{LOGICAL OR}": " or ", "∈": " in ", "≠": "!="}
)


@dataclass(frozen=True)
class Vocabulary:
    """A name for each input and output, or "" where there is none. `X_i` and `Y_j` always work.

    `classes` label the outputs from `first_class` on. Two classes may share a single output, which
    then speaks for the second. `probabilities` tells that the classes' outputs are not raw scores.
    With no `outputs`, a condition can speak of inputs alone. An input with `texts` holds a position
    in them. `no_class` says why a classifier has no `classes`.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    probabilities: bool = False
    first_class: int = 0
    texts: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    no_class: str | None = None

    def score(self, label: int) -> Linear:
        """What is largest for the class that wins, and is its probability if there are any."""
        if len(self.classes) != 2 or len(self.outputs) - self.first_class != 1:
            return {(True, self.first_class + label): ONE}
        output = True, self.first_class
        return {output: ONE} if label else {None: Fraction(self.probabilities), output: -ONE}


def plain(text: str) -> str:
    """With ASCII signs and single spaces."""
    return " ".join(plain_signs(text).translate(_TYPED).split())


def folded(name: str) -> str:
    """Names are matched whatever their case, and with `_` for a space."""
    return plain(name).replace("_", " ").lower()


def pattern_of(names: Iterable[str], needs_quotes: str = "(?!)") -> str:
    """A regular expression for any of the names, the longest first, bare or in quotes."""
    spellings = sorted({folded(name) for name in names} - {""}, key=len, reverse=True)

    def any_of(chosen: Iterable[str]) -> str:
        return "|".join(re.escape(each).replace(r"\ ", "[ _]") for each in chosen) or "a(?!)"

    bare = (each for each in spellings if not re.fullmatch(needs_quotes, each))
    return rf"(?i:[{QUOTES}](?:{any_of(spellings)})[{QUOTES}]|(?:{any_of(bare)})(?![\w\[]|\.\d))"


def position_of(typed: str, names: Sequence[str]) -> int:
    """Of a name that `pattern_of` matched. The closer spelling wins where two are alike."""
    for spelling in (plain, folded):
        for word in (typed, typed[1:-1] if typed[0] in QUOTES else typed):
            found = [k for k, name in enumerate(names) if spelling(name) == spelling(word)]
            if len(found) == 1:
                return found[0]
    raise Malformed(None, f"{quote(typed)} could be more than one name. Write it as X_i or Y_j.")


def unknown_name(typed: str, kind: str, names: Sequence[str]) -> str:
    """A message with the nearest name, or else with those that there are."""
    known = [name for name in names if name]
    longer = [name for name in known if folded(typed) in folded(name)]
    if nearest := closest(typed, known) or (longer[0] if len(longer) == 1 else None):
        return f"There is no {kind} {quote(typed)}. Did you mean {quote(nearest)}?"
    shown = longer or known
    rest = f", or one of {len(shown) - MOST_LISTED:,} more" if len(shown) > MOST_LISTED else ""
    return f"There is no {kind} {quote(typed)}. Use {listing(shown[:MOST_LISTED], 'or')}{rest}."
