"""A property's exact boxes as floats."""

from collections.abc import Sequence

from flowcert_engine.arrays import Floats
from flowcert_engine.numerics.rationals import floats_above, floats_below
from flowcert_engine.properties.property import Box


def hull(boxes: Sequence[Box]) -> Box:
    """The smallest box around them all."""
    lower = zip(*(box.lower for box in boxes), strict=True)
    upper = zip(*(box.upper for box in boxes), strict=True)
    return Box(tuple(map(min, lower)), tuple(map(max, upper)))


def outer_bounds(box: Box) -> tuple[Floats, Floats]:
    """The smallest box of floats that contains the box."""
    return floats_below(box.lower), floats_above(box.upper)


def inner_bounds(box: Box) -> tuple[Floats, Floats]:
    """The largest box of floats inside the box. Where a range holds no float, lower > upper."""
    return floats_above(box.lower), floats_below(box.upper)
