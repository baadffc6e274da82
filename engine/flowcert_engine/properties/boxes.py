"""A property's exact boxes as floats."""

from flowcert_engine.arrays import Floats
from flowcert_engine.numerics.rationals import floats_above, floats_below
from flowcert_engine.properties.property import Box


def outer_bounds(box: Box) -> tuple[Floats, Floats]:
    """The smallest box of floats that contains the box."""
    return floats_below(box.lower), floats_above(box.upper)


def inner_bounds(box: Box) -> tuple[Floats, Floats]:
    """The largest box of floats inside the box. Where a range holds no float, lower > upper."""
    return floats_above(box.lower), floats_below(box.upper)
