"""Numbers as options give them: `0.03`, `2/255`, `5%`, and `bmi=1,bp=5%`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from flowcert_engine.properties.vocabulary import QUOTES, folded, unknown_name
from flowcert_engine.typography import plain_signs
from flowcert_language.errors import InputError

# `NAME=AMOUNT,...`, a list of such texts, or a mapping from names to amounts.
Vary = str | Sequence[str] | Mapping[str, object]

_DECIMAL = r"(?:\d{1,30}\.?\d{0,60}|\.\d{1,60})(?:[eE][-+]?\d{1,2})?"


@dataclass(frozen=True)
class Amount:
    """A distance, or if `relative` a share of a value's magnitude."""

    size: Fraction
    relative: bool = False

    def at(self, value: Fraction) -> Fraction:
        return self.size * abs(value) if self.relative else self.size

    def __str__(self) -> str:
        return f"{float(self.size * 100):g}%" if self.relative else f"{float(self.size):g}"


def number(option: str, given: object) -> Fraction:
    """A decimal, or a quotient such as 2/255, exactly. The float 0.1 is one tenth."""
    text = plain_signs(str(given)).strip()
    match = re.fullmatch(rf"([-+]?{_DECIMAL})(?:/({_DECIMAL}))?", text)
    if not match or not (divisor := Fraction(match[2] or 1)):
        raise InputError(f"{option} has {text[:40]!r}. Write a number as in 0.03 or 2/255.")
    return Fraction(match[1]) / divisor


def numbers(option: str, given: object) -> tuple[Fraction, ...]:
    if isinstance(given, str):
        given = re.split(r"\s*,\s*|\s+", plain_signs(given).strip("[]() "))
    parts = given if isinstance(given, Iterable) else [given]
    return tuple(number(option, part) for part in parts)


def amount(option: str, given: object) -> Amount:
    text = plain_signs(str(given)).strip().removeprefix("±")
    size, relative = number(option, text.removesuffix("%")), text.endswith("%")
    if size < 0:
        raise InputError(f"{option} has {text}, which is negative. Give a distance.")
    return Amount(size / 100 if relative else size, relative)


def read_moves(vary: Vary, names: Sequence[str]) -> dict[int, Amount | None]:
    """How far each named input may move. `any` is None: every value of a categorical input."""
    moves: dict[int, Amount | None] = {}
    for name, given in vary.items() if isinstance(vary, Mapping) else _pairs(vary):
        i = input_number(str(name), names)
        if i in moves:
            raise InputError(f"--vary names {names[i]!r} twice. Give it one amount.")
        moves[i] = None if str(given).lower() == "any" else amount(f"--vary {name}", given)
    if not moves:
        raise InputError("--vary names no input. Write it as in bmi=1,bp=5%.")
    return moves


def input_number(typed: str, names: Sequence[str]) -> int:
    word = typed.strip().strip(QUOTES)
    indexed = [f"X_{i}" for i in range(len(names))]
    for spelling, known in ((str, names), (folded, names), (folded, indexed)):
        if len(found := [i for i, x in enumerate(known) if spelling(x) == spelling(word)]) == 1:
            return found[0]
    raise InputError(unknown_name(word, "input", names))


def _pairs(vary: str | Sequence[str]) -> list[tuple[str, str]]:
    """A name may hold commas, so each pair ends at the first separator after its `=`."""
    pairs = []
    for text in [vary] if isinstance(vary, str) else vary:
        pattern = r"([^=]+)=\s*([^,;=]+?)\s*(?:[,;](?!\d+%?\s*(?:[,;]|$))|$)"
        if re.sub(pattern, "", text).strip():
            raise InputError(
                f"--vary has {text[:200]!r}. Write NAME=AMOUNT with a decimal point, "
                "as in bmi=0.5,bp=5%."
            )
        pairs += re.findall(pattern, text)
    return pairs
