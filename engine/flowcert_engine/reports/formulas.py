"""Rows and sums as people write them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any

import numpy as np

from flowcert_engine.preconditions.precondition import Precondition, Region
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.reports.model import Line
from flowcert_engine.typography import printable

MOST_TERMS = 6


def number(value: Any) -> str:
    """A fraction in full, and a float to six digits."""
    return str(value) if isinstance(value, Fraction | int) else f"{value + 0.0:.6g}"


def in_full(value: Any) -> str:
    """The shortest decimal that reads back as this float."""
    return repr(float(value) + 0.0).removesuffix(".0")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ranges(lower: Any, upper: Any, guard: Precondition, order: Iterable[int]) -> Iterator[Line]:
    """A categorical input is given by its values."""
    for i in order:
        if i not in guard.categories:
            low, high = inward(lower[i], upper[i])
            yield f"{low} <= {guard.names[i]} <= {high}", ""
            continue
        held = [value for value in guard.categories[i] if lower[i] <= value <= upper[i]]
        words = ", ".join(
            printable(guard.labels[i][v]) if i in guard.labels else str(v) for v in held
        )
        codes = f"counted as {', '.join(map(str, held))}" * (i in guard.labels)
        yield guard.names[i] + (f" = {words}" if len(held) == 1 else f" in {{{words}}}"), codes


def narrowed(region: Region, box: tuple[Any, Any], guard: Precondition) -> list[Line]:
    """The ranges in which a region's own box is smaller."""
    inputs = np.flatnonzero((region.lower > box[0]) | (region.upper < box[1])).tolist()
    return list(ranges(region.lower, region.upper, guard, inputs))


def inward(low: float, high: float) -> tuple[str, str]:
    """The ends of a range, moved inward to twelve digits if it is wide enough for that."""
    ends = [repr(float(end) + 0.0) for end in (low, high)]
    moves = zip(ends, (ROUND_CEILING, ROUND_FLOOR), strict=True)
    short = [float(Context(12, rounding).create_decimal(end)) for end, rounding in moves]
    first, last = map(repr, short) if short[0] <= short[1] else ends
    return first.removesuffix(".0"), last.removesuffix(".0")


def linear_sum(coefficients: Any, names: Sequence[str], constant: Any = 0) -> str:
    """A long sum is cut to its largest terms."""
    terms = [(coefficients[i], names[i]) for i in _shown(coefficients)]
    if hidden := np.count_nonzero(coefficients) - len(terms):
        terms.append((1, f"({hidden} more)"))
    return _sum([*terms, (constant, "")])


def inequality(polytope: Polytope, row: int, names: Sequence[str], whole: bool = False) -> str:
    """One row, turned round where that makes its first coefficient positive.

    If `whole`, it has every term and digit, with the term that matters most on the box first.
    """
    coefficients, bound = polytope.coefficients[row], polytope.bounds[row]
    order = _shown(coefficients)
    if whole:
        order = np.argsort(np.abs(coefficients) * (polytope.lower - polytope.upper)).tolist()
    sign = -1 if any(coefficients[i] < 0 for i in order[:1]) else 1
    relation = ("<" if sign > 0 else ">") + ("" if polytope.strict[row] else "=")
    if whole:
        terms = ((sign * coefficients[i], names[i]) for i in order)
        return f"{_sum(terms, in_full)} {relation} {in_full(sign * bound)}"
    return f"{linear_sum(sign * coefficients, names)} {relation} {number(sign * bound)}"


def _shown(coefficients: Any) -> list[int]:
    present = np.flatnonzero(coefficients)
    if len(present) > MOST_TERMS:
        present = present[np.argsort(-np.abs(coefficients[present]), kind="stable")[:3]]
    return sorted(present.tolist())


def _sum(terms: Iterable[tuple[Any, str]], written: Callable[[Any], str] = number) -> str:
    text = ""
    for factor, name in terms:
        if factor:
            term = name if abs(factor) == 1 and name else f"{written(abs(factor))} {name}".rstrip()
            text += (" - " if factor < 0 else " + ") + term
    return ("-" if text.startswith(" -") else "") + text[3:] or "0"
