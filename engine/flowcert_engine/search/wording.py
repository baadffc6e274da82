"""Unsafe cases, written as a person would."""

from collections.abc import Sequence
from decimal import Context
from fractions import Fraction

from flowcert_engine.properties.property import Row

SHOWN = 4


def describe_case(rows: Sequence[Row]) -> str:
    """Such as "Y_0 <= Y_1 and X_0 > 0.5". The rows on outputs come first, and long ones are cut."""
    rows = [row.stated for row in rows]
    stated = [row for row in rows if row.outputs] + [r for r in rows if r.inputs and not r.outputs]
    parts = [_describe_row(row) for row in stated[:SHOWN]]
    if len(stated) > SHOWN:
        parts.append(f"{len(stated) - SHOWN} more")
    return " and ".join(parts) or "any output"


def _describe_row(row: Row) -> str:
    terms = [(f"Y_{j}", c) for j, c in row.outputs.items()]
    terms += [(f"X_{i}", c) for i, c in row.inputs.items()]
    left = _sum([(name, c) for name, c in terms if c > 0])
    right = _sum([(name, -c) for name, c in terms if c < 0])
    equal = "" if row.strict else "="
    if not left:
        return f"{right or 0} >{equal} {_number(-row.bound)}"
    if not right:
        right = _number(row.bound)
    elif row.bound:
        right += f" {'+' if row.bound > 0 else '-'} {_number(abs(row.bound))}"
    return f"{left} <{equal} {right}"


def _sum(terms: list[tuple[str, Fraction]]) -> str:
    parts = [name if c == 1 else f"{_number(c)} {name}" for name, c in terms[:SHOWN]]
    return " + ".join(parts + ["..."] * (len(terms) > SHOWN))


def _number(value: Fraction) -> str:
    return f"{Context(prec=10).divide(value.numerator, value.denominator):g}"
