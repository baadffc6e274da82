"""The postconditions that are not typed out: the winning class, and a property's safe side."""

from collections.abc import Iterable
from fractions import Fraction

from flowcert_engine.arrays import Floats
from flowcert_engine.network.graph import Network
from flowcert_engine.properties.classes import class_head, class_heads, class_scores, wins
from flowcert_engine.properties.condition import Condition
from flowcert_engine.properties.property import Box, Property, Region, Row


def winning_class(network: Network, outputs: Floats, name: str | None) -> Condition:
    """The class that wins at outputs[1, m] keeps winning."""
    if not class_heads(network) and network.output_size == 1:
        return Condition((), "none (the path alone)")
    head = class_head(network, name)
    winner = int(class_scores(head, outputs).argmax())
    text = f"Y_{head.start + winner} is the largest output"
    if head.labels or head.size == 1 or head.size < network.output_size:
        text = f"class = {head.classes[winner]}"
    return Condition(tuple((row,) for row in wins(head, winner)), text)


def safe_side(stated: Property, region: Region, name: str) -> Condition:
    """No unsafe case is met on the region's box, those of boxes that overlap it included."""
    clauses = [
        (*(~row for row in case), *_ways_out(region.box, other.box))
        for other in stated.regions
        if _overlap(region.box, other.box)
        for case in other.cases
    ]
    return Condition(tuple(clauses), f"the safe side of {name}")


def _overlap(box: Box, other: Box) -> bool:
    ranges = zip(box.lower, box.upper, other.lower, other.upper, strict=True)
    return all(
        low <= other_high and other_low <= high for low, high, other_low, other_high in ranges
    )


def _ways_out(box: Box, other: Box) -> Iterable[Row]:
    """The rows by which a point of `box` can lie outside `other`."""
    for i, (low, high) in enumerate(zip(other.lower, other.upper, strict=True)):
        if box.lower[i] < low:
            yield Row({i: Fraction(1)}, {}, low, True)
        if box.upper[i] > high:
            yield Row({i: Fraction(-1)}, {}, -high, True)
