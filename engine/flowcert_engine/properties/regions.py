"""Sorting a property's cases into regions, one for each input box."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache

from flowcert_engine.properties.formulas import Cases, Formulas
from flowcert_engine.properties.implied import Bounds, has_no_input, implied_bounds
from flowcert_engine.properties.property import Box, Region, Row
from flowcert_engine.properties.syntax import Malformed, in_range
from flowcert_engine.properties.variables import Variables


@dataclass
class _Conjunction:
    """Rows sorted into the bounds of single inputs, and those that a box cannot express."""

    lower: Bounds = field(default_factory=dict)
    upper: Bounds = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)


def regions_of(
    asserts: list[Cases], variables: Variables, formulas: Formulas
) -> tuple[Region, ...]:
    """What all the cases share, often thousands of bounds, is sorted once."""
    size = variables.sizes[0]
    bound_of = cache(_bound)
    shared = _sorted((row for cases in asserts if len(cases) == 1 for row in cases[0]), bound_of)
    by_box: dict[object, list[_Conjunction]] = {}
    for case in formulas.all_of([cases for cases in asserts if len(cases) > 1], None):
        own = _sorted(case, bound_of)
        key = tuple(tuple(sorted(side.items())) for side in (own.lower, own.upper))
        by_box.setdefault(key, []).append(own)
    count = sum(map(len, by_box.values()))
    formulas.spend((len(by_box) - 1) * size + count * len(shared.rows), None)
    regions, crossed = [], None
    for group in by_box.values():
        lower = _tighter(shared.lower, group[0].lower, max)
        upper = _tighter(shared.upper, group[0].upper, min)
        if swapped := [i for i in lower if i in upper and lower[i] > upper[i]]:
            crossed = min(swapped)
            continue
        cases = tuple((*shared.rows, *each.rows) for each in group)
        # Where rows have to bound an input, each case may have a box of its own.
        for part in [cases] if len(lower) == len(upper) == size else [(each,) for each in cases]:
            if found := _bounded(lower, upper, part[0], variables, count > 1):
                regions.append(Region(found, part))
    if not regions and crossed is not None:
        raise Malformed(
            None,
            f"No input meets the bounds: the lower bound of {variables.input_name(crossed)} is "
            "above its upper bound. Check whether they are swapped.",
        )
    if all(map(has_no_input, regions)):
        raise Malformed(
            None,
            "No input meets the region: its constraints on the inputs contradict each other, so "
            "any model would pass. Check them.",
        )
    return tuple(regions)


def _bound(row: Row) -> Fraction:
    """For a row on one input."""
    (factor,) = row.inputs.values()
    return in_range(row.bound / factor, None)


def _sorted(rows: Iterable[Row], bound_of: Callable[[Row], Fraction]) -> _Conjunction:
    result = _Conjunction()
    for row in rows:
        is_bound = len(row.inputs) == 1 and not row.outputs
        if is_bound:
            ((number, factor),) = row.inputs.items()
            side, tighter = (result.upper, min) if factor.numerator > 0 else (result.lower, max)
            bound = bound_of(row)
            side[number] = tighter(side[number], bound) if number in side else bound
        if row.strict or not is_bound:
            result.rows.append(row)
    return result


def _tighter(shared: Bounds, own: Bounds, pick: Callable[[Fraction, Fraction], Fraction]) -> Bounds:
    return shared | {i: pick(bound, shared.get(i, bound)) for i, bound in own.items()}


def _bounded(
    lower: Bounds, upper: Bounds, rows: Sequence[Row], variables: Variables, several: bool
) -> Box | None:
    """The box of a case, or None if its rows turn out to leave no input."""
    size = variables.sizes[0]
    sides = (
        (lower, upper)
        if len(lower) == len(upper) == size
        else implied_bounds(lower, upper, rows, size)
    )
    if sides is None:
        return None
    for bounds, name, relation in zip(sides, ("lower", "upper"), (">=", "<="), strict=True):
        if len(bounds) < size:
            missing = variables.input_name(next(i for i in range(size) if i not in bounds))
            raise Malformed(
                None,
                f"{missing} has no {name} bound{' in one of the cases' * several}, and every "
                f"input needs a range. Add `(assert ({relation} {missing} NUMBER))`.",
            )
    return Box(*(tuple(side[i] for i in range(size)) for side in sides))
