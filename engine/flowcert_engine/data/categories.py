"""Inputs that take only a few values, and the boxes in which they take no others."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import product

from flowcert_engine.network.graph import Network
from flowcert_engine.properties.property import Box

Categories = Mapping[int, Sequence[int | Fraction]]

MOST_COMBINATIONS = 256


def encoded_categories(network: Network) -> dict[int, tuple[int, ...]]:
    """Those that the model itself encodes. A string stands as its position."""
    return {
        i: tuple(k if isinstance(value, str) else value for k, value in enumerate(values))
        for i, values in network.categories.items()
    }


def enumerated(box: Box, categories: Categories) -> dict[int, list[int | Fraction]]:
    """The values in the box of as many inputs as give few enough combinations.

    Any other keeps its whole range, which only adds inputs to the region.
    """
    inside = {
        i: [v for v in vs if box.lower[i] <= v <= box.upper[i]] for i, vs in categories.items()
    }
    chosen, count = {}, 1
    for i in sorted(inside, key=lambda i: len(inside[i])):
        if (count := count * len(inside[i])) <= MOST_COMBINATIONS:
            chosen[i] = inside[i]
    return chosen


def split_by_category(box: Box, categories: Categories) -> list[Box]:
    """A box for each combination of values."""
    chosen, boxes = enumerated(box, categories), []
    for values in product(*chosen.values()):
        lower, upper = list(box.lower), list(box.upper)
        for i, value in zip(chosen, values, strict=True):
            lower[i] = upper[i] = Fraction(value)
        boxes.append(Box(tuple(lower), tuple(upper), ball=box.ball))
    return [each for each in boxes if not each.misses_ball()]
