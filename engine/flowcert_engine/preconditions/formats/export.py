"""A precondition as JSON, VNN-LIB or SMT-LIB."""

import json
import math
from dataclasses import replace
from enum import Enum
from pathlib import Path

import numpy as np

from flowcert_engine.numerics.rationals import floats_below, to_fractions
from flowcert_engine.numerics.rounding import add_down
from flowcert_engine.numerics.smt import below, joined, number, products
from flowcert_engine.preconditions.formats.stored import precondition_json
from flowcert_engine.preconditions.paths.conditions import POSTCONDITION
from flowcert_engine.preconditions.precondition import Precondition
from flowcert_engine.preconditions.regions.exact import (
    polytope_terms,
)
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import bounding_box, centre_of
from flowcert_engine.properties.property import Property, Region, Row
from flowcert_engine.properties.write import to_vnnlib
from flowcert_language.errors import InputError

DEFAULT_MARGIN = 1e-6
# A tight box helps a verifier, and takes two linear programs an input.
MOST_TIGHTENED_INPUTS = 64
SIGNS_ONLY_IN_JSON = (
    "A widened region is a box and some neuron signs, not linear rows, so VNN-LIB and SMT-LIB "
    "cannot hold it. Export it as .json."
)


class Format(Enum):
    JSON = ".json"
    VNNLIB = ".vnnlib"
    SMTLIB = ".smt2"

    @classmethod
    def of(cls, path: Path) -> "Format":
        try:
            return cls(path.suffix.lower())
        except ValueError:
            raise InputError(
                f"Cannot tell the format of {path}. End its name in .json, .vnnlib or .smt2."
            ) from None


def export(precondition: Precondition, format: Format, margin: float = DEFAULT_MARGIN) -> str:
    """`margin` is the L-infinity distance by which VNN-LIB's rows are moved inward."""
    if format is Format.JSON:
        return json.dumps(precondition_json(precondition), allow_nan=False) + "\n"
    polytopes = [region for region in precondition.regions if isinstance(region, Polytope)]
    if len(polytopes) < len(precondition.regions):
        raise InputError(SIGNS_ONLY_IN_JSON)
    if format is Format.SMTLIB:
        return _smtlib(precondition, polytopes)
    return _vnnlib(precondition, polytopes, margin)


def _comments(precondition: Precondition) -> list[str]:
    """Users' text is quoted as in JSON, so that it cannot leave its comment."""
    named = [(i, name) for i, name in enumerate(precondition.names) if name != f"X_{i}"]
    lines = [f"A precondition for: {json.dumps(precondition.postcondition.text)}"]
    lines += [f"X_{i} is {json.dumps(name)}" for i, name in named]
    return lines + [f"X_{i} counts {json.dumps(x)} from 0" for i, x in precondition.labels.items()]


def _smtlib(precondition: Precondition, polytopes: list[Polytope]) -> str:
    regions = (joined("and", polytope_terms(each), "\n    ") for each in polytopes)
    members = [joined("or", regions, "\n  ")]
    for i, values in precondition.categories.items():
        members.append(joined("or", (f"(= X_{i} {number(value)})" for value in values)))
    clauses = precondition.postcondition.clauses
    demands = (joined("or", map(_row_term, clause)) for clause in clauses)
    lines = [f"; {comment}" for comment in _comments(precondition)]
    lines += ["(set-logic QF_LRA)", *_declarations("X", precondition.input_size)]
    lines += _declarations("Y", precondition.output_size)
    lines += [
        "(define-fun precondition () Bool",
        "  " + joined("and", members, "\n  ") + ")",
    ]
    lines += [
        "(define-fun postcondition () Bool",
        "  " + joined("and", demands, "\n    ") + ")",
    ]
    return "\n".join([*lines, "(assert precondition)", ""])


def _declarations(letter: str, count: int) -> list[str]:
    return [f"(declare-const {letter}_{i} Real)" for i in range(count)]


def _row_term(row: Row) -> str:
    summands = products(row.inputs.items()) + products(row.outputs.items(), "Y")
    return below(summands, row.bound, row.strict)


def _vnnlib(precondition: Precondition, polytopes: list[Polytope], margin: float) -> str:
    if not 0 <= margin < math.inf:
        raise InputError(f"The margin is {margin}. Give a distance of 0 or more.")
    cases = precondition.postcondition.unsafe_cases()
    if not polytopes or not cases:
        raise InputError(
            f"The {'postcondition' if polytopes else 'precondition'} is empty, so VNN-LIB would "
            "state nothing. Export it as .json or .smt2."
        )
    moved = [_moved_inward(each, margin) for each in polytopes]
    kept = [_boxed(each) for each in moved if not len(each) or centre_of(each).depth >= 0]
    if not kept:
        raise InputError(f"The region is thinner than the margin of {margin:g}. Lower --margin.")
    regions = tuple(
        Region(each.exact_box(), tuple(rows + case for rows in [_rows(each)] for case in cases))
        for each in kept
    )
    comments = _comments(precondition)
    comments.append(f"Its rows are moved inward by a margin of {margin:g} (L-infinity).")
    comments.append(
        "The asserts state an input of it that breaks the postcondition. There is none."
    )
    stated = Property(precondition.input_size, precondition.output_size, regions)
    return to_vnnlib(stated, "\n".join(comments))


def _moved_inward(polytope: Polytope, margin: float) -> Polytope:
    """A row that has moved is closed, since few verifiers read strict ones."""
    if not margin:
        return polytope
    rates = np.abs(polytope.floats[0][:, polytope.free]).sum(axis=1)
    # A float32 run can cross a postcondition's row that is nearly constant, so it gets no less.
    demanded = np.array([POSTCONDITION in origin for origin in polytope.origins], bool)
    steps = margin * np.maximum(rates, demanded)
    bounds = add_down(floats_below(to_fractions(polytope.bounds)), -steps)
    bounds = to_fractions(bounds) if polytope.in_fractions else bounds
    return replace(polytope, bounds=bounds, strict=polytope.strict & (steps == 0))


def _boxed(polytope: Polytope) -> Polytope:
    if len(polytope) and len(polytope.lower) <= MOST_TIGHTENED_INPUTS:
        polytope = polytope.within(*bounding_box(polytope))
    if not polytope.has_box:
        raise InputError("VNN-LIB needs a bounded region. Add --within PROPERTY or --epsilon E.")
    return polytope


def _rows(polytope: Polytope) -> tuple[Row, ...]:
    numbers = map(to_fractions, (polytope.coefficients, polytope.bounds))
    return tuple(
        Row({i: c for i, c in enumerate(coefficients) if c}, {}, bound, bool(strict))
        for coefficients, bound, strict in zip(*numbers, polytope.strict, strict=True)
    )
