"""A pole that the region's own inputs reach, which no split can remove."""

import numpy as np

from flowcert_engine.network.evaluate import layer_values
from flowcert_engine.network.functions.extremes import value_range
from flowcert_engine.network.graph import Elementwise, Network
from flowcert_engine.numerics.intervals import Interval
from flowcert_engine.search.bounding import batch_size
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.goal import Goal

MOST_BOXES, MOST_SAMPLES = 8, 256


def reached_pole(network: Network, goal: Goal, boxes: Boxes) -> str | None:
    """The name of its node, if samples find one.

    On the way from one sample to another, a neuron takes every value between theirs. That fails
    for whole numbers, and a sample of the box may lie outside a ball or a row.
    """
    if goal.ball or network.whole.any() or any(inputs for inputs, _ in goal.sides):
        return None
    shape = min(batch_size(network), MOST_SAMPLES), network.input_size
    shares = np.clip(np.random.default_rng(0).uniform(-0.5, 1.5, shape), 0, 1)
    for lower, upper in zip(boxes.lower[:MOST_BOXES], boxes.upper, strict=False):
        with np.errstate(all="ignore"):
            values = layer_values(network, np.clip(lower + shares * (upper - lower), lower, upper))
        for layer in network.layers:
            if isinstance(layer, Elementwise) and layer.formula and layer.formula.is_partial:
                first, *others = (values[each] for each in layer.sources)
                seen = Interval(first.min(axis=0), first.max(axis=0))
                if not others and np.isnan(value_range(layer.formula, seen).magnitude).any():
                    return layer.name
    return None
