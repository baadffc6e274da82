"""Running the certifier on boxes, which pass on to their halves what it found."""

from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Mask
from flowcert_engine.network.graph import Affine, InnerProduct, Network, Pool
from flowcert_engine.plan.plan import Ranges
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.bounds import Bounds, Known
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.stability import kinks_of, unstable

# Boxes times neurons in one run of the certifier.
BATCH_VALUES = 2**18
LARGEST_BATCH = 512


def batch_size(network: Network) -> int:
    return int(np.clip(BATCH_VALUES // sum(each.size for each in network.layers), 2, LARGEST_BATCH))


def bound(
    analyzer: Analyzer, goal: Goal, boxes: Boxes, deadline: float | None, keep_stable: bool = False
) -> tuple[Boxes, Bounds]:
    """The boxes with their own ranges, and without the cases that those rule out.

    With `keep_stable`, a neuron that is known to stay clear of the kinks after it is not bounded
    again.
    """
    kept = _stable_operands(analyzer.network, boxes) if keep_stable else {}
    known = {number: Known(*ends, kept.get(number)) for number, ends in boxes.ranges.items()}
    bounds = analyzer.run(boxes.lower, boxes.upper, known or None, deadline)
    return within_bounds(analyzer.network, goal, boxes, bounds), bounds


def within_bounds(network: Network, goal: Goal, boxes: Boxes, bounds: Bounds) -> Boxes:
    ranges = {}
    for number in watched(network):
        lower, upper = bounds.layers[number].lower, bounds.layers[number].upper
        above, below = boxes.ranges.get(number, (-np.inf, np.inf))
        lower, upper = np.maximum(lower, above), np.minimum(upper, below)
        # Where a box is not empty, crossed or NaN bounds are a fault, and so are not believed.
        sane = (lower <= upper) & (lower < np.inf) & (upper > -np.inf) & ~bounds.empty[:, None]
        ranges[number] = np.where(sane, lower, above), np.where(sane, upper, below)
    closed = goal.ruled_out(boxes.regions, ranges[len(bounds.layers) - 1][0])
    closed |= (bounds.empty & boxes.assumed)[:, None]
    if goal.ball:
        closed |= goal.ball.misses(boxes.lower, boxes.upper)[:, None]
    return replace(boxes, ranges=ranges, open=boxes.open & ~closed)


def ranges_of(boxes: Boxes, box: int) -> Ranges | None:
    """What a plan is made from, if it is all finite."""
    ranges = {0: (boxes.lower, boxes.upper)} | boxes.ranges
    own = {layer: (lower[box], upper[box]) for layer, (lower, upper) in ranges.items()}
    finite = all(np.isfinite(ends).all() for ends in own.values())
    return own if boxes.ranges and finite else None


def watched(network: Network) -> list[int]:
    """The layers whose ranges the search reads."""
    watched = {len(network.layers) - 1}
    for number, layer in enumerate(network.layers):
        if not isinstance(layer, Affine):
            watched.update(layer.sources, [number] * isinstance(layer, Pool | InnerProduct))
    return sorted(watched)


def _stable_operands(network: Network, boxes: Boxes) -> dict[int, Mask]:
    """A stable neuron's range still counts if its activation's does, as before a pool."""
    needed: dict[int, Mask] = {}
    for number, layer in reversed(list(enumerate(network.layers))):
        bent = unstable(layer, boxes.range_of) if kinks_of(layer) else None
        for source in () if isinstance(layer, Affine) else layer.sources:
            everything = np.ones(boxes.ranges[source][0].shape, bool)
            wanted = everything if bent is None else bent | needed.get(number, False)
            needed[source] = needed.get(source, False) | wanted
    return {source: ~wanted for source, wanted in needed.items()}
