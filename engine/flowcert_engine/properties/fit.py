"""Whether a property can be asked of a network."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product

from flowcert_engine.network.graph import Network
from flowcert_engine.properties.property import Box, Property, Region
from flowcert_language.errors import InputError


def check_fits(property: Property, network: Network) -> None:
    for kind, declared, actual in (
        ("input", property.input_size, network.input_size),
        ("output", property.output_size, network.output_size),
    ):
        if declared != actual:
            raise InputError(
                f"The property has {declared} {kind}{'' if declared == 1 else 's'} and the model "
                f"has {actual}. Check that they belong together."
            )
    _check_layout("input", property.input_tensors, network.input_tensors or [network.input_shape])
    _check_layout("output", property.output_tensors, network.output_tensors)
    for region, i in product(property.regions, network.truncated):
        check_truncated(region, i, f"X_{i}")
    check_has_input(property, network)


def check_has_input(property: Property, network: Network) -> None:
    """Anything would hold of a region with no input of the model's types."""
    lacking = [without_value(region, network) for region in property.regions]
    if lacking and None not in lacking:
        raise InputError(
            f"X_{lacking[0]} is an integer input, and its range has no whole number that its type "
            "holds. Check the range, and how the input is scaled."
        )


def without_value(region: Region, network: Network) -> int | None:
    """The first integer input whose range has only fractions, or numbers beyond its type."""
    ends = _whole_ends(region.box, network).items()
    return next((i for i, (lower, upper) in ends if lower > upper), None)


def _whole_ends(box: Box, network: Network) -> dict[int, tuple[int, int]]:
    ends = {i: (math.ceil(box.lower[i]), math.floor(box.upper[i])) for i in network.integer_inputs}
    for i, (least, most) in network.integer_limits.items():
        ends[i] = max(ends[i][0], least), min(ends[i][1], most)
    return ends


def check_truncated(region: Region, i: int, name: str) -> None:
    """Truncation maps a range with whole ends onto its whole numbers. Rows or a ball can keep a
    point and leave out its truncation."""
    lower, upper = region.box.lower[i], region.box.upper[i]
    rows = (row for case in region.cases for row in case)
    is_tied = lower < upper and (region.box.ball or any(i in row.inputs for row in rows))
    if lower % 1 or upper % 1 or is_tied:
        raise InputError(
            f"The model rounds {name} to a category. Fix that input at a whole number, or give it "
            "a range with whole ends and no other constraint."
        )


def _check_layout(kind: str, *sides: Sequence[tuple[int, ...]]) -> None:
    """Flat on either side is unambiguous; two different layouts of one size are not."""
    declared, actual = ([[n for n in shape if n != 1] for shape in side] for side in sides)
    if any(not side or (len(side) == 1 and len(side[0]) <= 1) for side in (declared, actual)):
        return
    if len(declared) != len(actual) or not all(map(_same_order, declared, actual)):
        ours, theirs = (" then ".join(str(list(shape)) for shape in side) for side in sides)
        raise InputError(
            f"The property's {kind} has shape {ours} and the model's {theirs}. "
            "Declare the model's shapes, in the model's order."
        )


def _same_order(a: list[int], b: list[int]) -> bool:
    return a == b or (min(len(a), len(b)) <= 1 and math.prod(a) == math.prod(b))


def with_whole_ends(property: Property, network: Network) -> Property:
    """The same property of this model, with each integer input's range cut to what it holds."""

    def rounded(region: Region) -> Region:
        lower, upper = list(region.box.lower), list(region.box.upper)
        for i, ends in _whole_ends(region.box, network).items():
            lower[i], upper[i] = map(Fraction, ends)
        return replace(region, box=replace(region.box, lower=tuple(lower), upper=tuple(upper)))

    if not network.integer_inputs:
        return property
    return replace(property, regions=tuple(map(rounded, property.regions)))
