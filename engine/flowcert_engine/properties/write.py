"""Writing a property as VNN-LIB 1.0, exactly."""

from collections.abc import Sequence
from decimal import Decimal, localcontext
from fractions import Fraction

from flowcert_engine.properties.property import Ball, Box, Property, Row


def to_vnnlib(property: Property, comment: str = "") -> str:
    lines = [f"; {line}".rstrip() for line in comment.splitlines()]
    lines += [f"(declare-const X_{i} Real)" for i in range(property.input_size)]
    lines += [f"(declare-const Y_{j} Real)" for j in range(property.output_size)]
    if len(property.regions) == 1:
        (region,) = property.regions
        first = region.cases[0] if region.cases else ()
        shared = set(first).intersection(*region.cases)
        asserts = [*_box_rows(region.box), *(row_text(row) for row in first if row in shared)]
        cases = [[row_text(row) for row in case if row not in shared] for case in region.cases]
        asserts += [] if len(cases) == 1 else [_any_of(cases)]
    else:
        cases = [
            [*_box_rows(region.box), *map(row_text, case)]
            for region in property.regions
            for case in region.cases
        ]
        asserts = [_any_of(cases)]
    balls = {region.box.ball for region in property.regions}
    if len(balls) > 1:
        raise ValueError("Regions with different balls have no VNN-LIB that Flowcert reads.")
    asserts += map(_ball_text, filter(None, balls))
    return "\n".join([*lines, *(f"(assert {each})" for each in asserts), ""])


def _box_rows(box: Box) -> list[str]:
    return [
        f"({relation} X_{i} {number_text(bound)})"
        for i, bounds in enumerate(zip(box.lower, box.upper, strict=True))
        for relation, bound in zip((">=", "<="), bounds, strict=True)
    ]


def _ball_text(ball: Ball) -> str:
    terms = []
    for i, weight in ball.weights.items():
        offset = f"(- X_{i} {number_text(ball.centre[i])})"
        factors = f"{offset} {offset}" if ball.power == 2 else f"(abs {offset})"
        terms.append(f"(* {number_text(weight)} {factors})")
    return f"({'<' if ball.strict else '<='} (+ 0.0 {' '.join(terms)}) {number_text(ball.bound)})"


def _any_of(cases: Sequence[Sequence[str]]) -> str:
    lines = [f"  (and {' '.join(case) or 'true'})" for case in cases]
    return "\n".join(["(or", *lines, ")"]) if lines else "false"


def row_text(row: Row) -> str:
    """Rows such as `(<= Y_0 Y_1)` and `(>= Y_0 0.5)` keep the form that every tool reads."""
    terms = [(f"X_{i}", factor) for i, factor in row.inputs.items() if factor]
    terms += [(f"Y_{j}", factor) for j, factor in row.outputs.items() if factor]
    equal, factors = "" if row.strict else "=", sorted(factor for _, factor in terms)
    if factors == [-1]:
        return f"(>{equal} {terms[0][0]} {number_text(-row.bound)})"
    if factors == [-1, 1] and row.bound == 0:
        small, large = (name for name, _ in sorted(terms, key=lambda term: -term[1]))
        return f"(<{equal} {small} {large})"
    parts = [name if factor == 1 else f"(* {number_text(factor)} {name})" for name, factor in terms]
    left = f"(+ {' '.join(parts)})" if len(parts) > 1 else "".join(parts) or "0.0"
    return f"(<{equal} {left} {number_text(row.bound)})"


def number_text(value: Fraction) -> str:
    """A decimal where one is exact, and else a quotient."""
    digits = value.denominator.bit_length()
    if pow(10, digits, value.denominator):
        return f"(/ {value.numerator} {value.denominator})"
    with localcontext(prec=digits + value.numerator.bit_length() + 1):
        text = f"{Decimal(value.numerator) / value.denominator:f}"
    return text if "." in text else f"{text}.0"
