"""A pass whose free parameters are optimised for each bound, with no split."""

from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.plan.plan import Ranges
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.bounds import Bounds, Known
from flowcert_engine.runtime.planner import has_plans
from flowcert_engine.runtime.plans import Executors
from flowcert_engine.runtime.rules.frames import Unbounded
from flowcert_engine.search.balls import first_ranges
from flowcert_engine.search.bounding import watched
from flowcert_engine.search.neurons.narrowing import narrow, narrowable, wanted, with_bounds
from flowcert_engine.search.neurons.objectives import NO_CONDITIONS, Conditions

NEURONS_AT_ONCE = 512


def optimised_pass(
    analyzer: Analyzer,
    lower: Floats,
    upper: Floats,
    steps: int,
    deadline: float | None = None,
    ball: FloatBall | None = None,
) -> Bounds:
    """A plain pass, if there are no steps or the certifier has no plans, and never a looser one.

    Rules see only a box. What a `ball` adds to it reaches them as known ranges.
    """
    known = first_ranges(analyzer.network, ball, len(lower)) if ball else {}
    plain = analyzer.run(lower, upper, known or None, deadline)
    if plain.empty.any():  # Only an unsound certifier does that, and the pass should say so.
        return analyzer.run(lower, upper, deadline=deadline)
    if not (steps or ball) or plain.reason or not has_plans(analyzer):
        return plain
    executors, read = Executors(analyzer), {k: plain.layers[k] for k in watched(analyzer.network)}
    known = {k: Known(each.lower.copy(), each.upper.copy()) for k, each in read.items()}
    for box in range(len(lower)):
        ranges = {k: (each.lower[box], each.upper[box]) for k, each in read.items()}
        if all(np.isfinite(ends).all() for ends in ranges.values()):
            ranges[0] = lower[box], upper[box]
            best = _optimised(executors, ranges, replace(NO_CONDITIONS, ball=ball), steps, deadline)
            for layer, each in known.items():
                each.lower[box], each.upper[box] = best[layer]
    # The rules run once more, to carry the new ranges to the layers in between.
    known.pop(0, None)
    found = analyzer.run(lower, upper, known, deadline)
    return plain if found.reason or found.empty.any() else found


def _optimised(
    executors: Executors, ranges: Ranges, conditions: Conditions, steps: int, deadline: float | None
) -> Ranges:
    """Layer by layer, as each has its lines from the ranges before it."""
    network, last = executors.network, len(executors.network.layers) - 1
    for layer in (*narrowable(network, conditions), last):
        before, everyone = ranges, np.arange(network.output_size)
        neurons = everyone if layer == last else wanted(network, ranges, layer)
        for start in range(0, len(neurons), NEURONS_AT_ONCE):
            some = neurons[start : start + NEURONS_AT_ONCE]
            try:
                ends = narrow(executors, before, layer, some, conditions, 0, deadline, steps)
            except Unbounded:
                return ranges
            ranges = with_bounds(ranges, layer, some, ends)
    return ranges
