"""Where a function of one input bends, and its pieces if it is piecewise linear."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.functions.formula import Formula
from flowcert_engine.network.functions.normal_form import NormalForms, Part, Polynomial
from flowcert_engine.network.reals import Reals, from_fractions, reals
from flowcert_engine.numerics.rationals import round_down


class Piece(NamedTuple):
    """slope * x + offset, from just above the previous piece's `end` up to its own.

    The slope and the offset are one number, or have an entry for each neuron.
    """

    state: str
    end: float
    slope: Floats
    offset: Floats


@lru_cache(256)
def kinks(function: Formula) -> list[float]:
    """Where it changes from one expression to another, in order, to the nearest float below."""
    parts = NormalForms(function).parts or []
    return [round_down(Fraction(part.end)) for part in _merged(parts)[:-1]]


@lru_cache(256)
def pieces(function: Formula) -> tuple[Piece, ...] | None:
    """None unless it is continuous, bends, and is linear in between, with floats for numbers."""
    forms = NormalForms(function)
    if function.is_partial or forms.parts is None or not _is_continuous(forms.parts):
        return None
    parts = _merged(forms.parts)
    lines = [_line(part.polynomials[0], forms.constants) for part in parts]
    ends = [*kinks(function), math.inf]
    found = [
        (end, *line)
        for part, end, line in zip(parts, ends, lines, strict=True)
        if line is not None and part.end == end
    ]
    if len(found) < max(len(parts), 2):
        return None
    states = _states([slope for _, slope, _ in found])
    return tuple(Piece(state, *each) for state, each in zip(states, found, strict=True))


def _merged(parts: list[Part]) -> list[Part]:
    """The open parts, except those that the next one continues."""
    spans = parts[::2]
    following = [*(each.polynomials for each in spans[1:]), None]
    return [
        part for part, after in zip(spans, following, strict=False) if part.polynomials != after
    ]


def _is_continuous(parts: list[Part]) -> bool:
    """As far as the polynomials show, with x put in where it stands outside any atom."""
    return all(
        _at(parts[k + side].polynomials[0], Fraction(parts[k].end)) == parts[k].polynomials[0]
        for k in range(1, len(parts), 2)
        for side in (-1, 1)
    )


def _at(polynomial: Polynomial, x: Fraction) -> Polynomial:
    total: Polynomial = {}
    for atoms, factor in polynomial.items():
        rest = tuple(each for each in atoms if each)
        total[rest] = total.get(rest, 0) + factor * x ** atoms.count(0)
    return {atoms: factor for atoms, factor in total.items() if factor}


def _line(polynomial: Polynomial, constants: dict[int, Reals]) -> tuple[Floats, Floats] | None:
    by_degree = [reals(0), reals(0)]
    for atoms, factor in polynomial.items():
        if atoms.count(0) > 1 or any(each and each not in constants for each in atoms):
            return None
        term = from_fractions([factor]).reshape()
        for each in filter(None, atoms):
            term *= constants[each]
        by_degree[atoms.count(0)] += term
    offset, slope = by_degree
    is_exact = slope.radius is None and offset.radius is None
    return (slope.value, offset.value) if is_exact else None


def _states(slopes: list[Floats]) -> list[str]:
    """How a neuron on each piece is described."""
    if len(slopes) == 2:
        is_even = not slopes[0].shape and np.all(slopes[0] == -slopes[1])
        return ["not positive", "positive"] if is_even else ["inactive", "active"]
    if len(slopes) == 3 and not slopes[0].any() and not slopes[2].any():
        return ["clipped below", "not clipped", "clipped above"]
    return [f"on piece {number + 1}" for number in range(len(slopes))]
