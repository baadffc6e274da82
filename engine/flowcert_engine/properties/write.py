"""Writing a property as VNN-LIB 1.0, and a relation as 2.0, exactly."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal, localcontext
from fractions import Fraction

from flowcert_engine.properties.property import Ball, Box, Property, Row
from flowcert_engine.properties.relation import Relation


def to_vnnlib(property: Property, comment: str = "") -> str:
    lines = _commented(comment)
    lines += [f"(declare-const X_{i} Real)" for i in range(property.input_size)]
    lines += [f"(declare-const Y_{j} Real)" for j in range(property.output_size)]
    return "\n".join([*lines, *_asserts(property), ""])


def relation_to_vnnlib(relation: Relation, outputs: Sequence[int], comment: str = "") -> str:
    """Run r is the network f<r>, from X<r> to Y<r>, which has `outputs[r]` entries."""
    lines, ties = [*_commented(comment), "(vnnlib-version <2.0>)"], []
    names: dict[str, str] = {}
    for r, (places, model) in enumerate(zip(relation.places, relation.models, strict=True)):
        first = relation.models.index(model)
        lines.append(
            f"(declare-network f{r}{f' (equal-to f{first})' * (first < r)} "
            f"(declare-input X{r} real [{len(places)}]) (declare-output Y{r} real [{outputs[r]}]))"
        )
        for i, k in enumerate(places):
            if (name := names.setdefault(f"X_{k}", f"X{r}[{i}]")) != f"X{r}[{i}]":
                ties.append(f"(assert (== X{r}[{i}] {name}))")
        names |= {f"Y_{sum(outputs[:r]) + j}": f"Y{r}[{j}]" for j in range(outputs[r])}
    stated = (
        replace(region, cases=tuple(tuple(row.stated for row in case) for case in region.cases))
        for region in relation.property.regions
    )
    asserts = "\n".join(_asserts(replace(relation.property, regions=tuple(stated))))
    return "\n".join([*lines, *ties, re.sub(r"[XY]_\d+", lambda x: names[x[0]], asserts), ""])


def _commented(comment: str) -> list[str]:
    return [f"; {line}".rstrip() for line in comment.splitlines()]


def _asserts(property: Property) -> list[str]:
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
    return [f"(assert {each})" for each in asserts]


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
