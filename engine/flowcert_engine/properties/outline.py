"""As much of a property as a reader can take in. Reading it needs no numpy."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from flowcert_engine.properties.property import Property, Row

MOST_INPUTS, FEW_INPUTS, MOST_CASES = 60, 10, 12


@dataclass(frozen=True)
class Outline:
    """The first `ranges` and `unsafe` cases of the first region. `ball` is its norm, if any."""

    regions: int
    inputs: int
    cases: int
    ranges: tuple[tuple[float, float], ...]
    unsafe: tuple[tuple[Row, ...], ...]
    ball: int | None


def outline(property: Property) -> Outline | None:
    if not property.regions:
        return None
    box, cases = property.regions[0].box, property.regions[0].cases
    shown = MOST_INPUTS if property.input_size <= MOST_INPUTS else FEW_INPUTS
    ends = zip(box.lower[:shown], box.upper, strict=False)
    return Outline(
        len(property.regions),
        property.input_size,
        len(cases),
        tuple((_float(low), _float(high)) for low, high in ends),
        cases[:MOST_CASES],
        box.ball.power if box.ball else None,
    )


def _float(end: Fraction) -> float:
    return float(Decimal(end.numerator) / end.denominator)
