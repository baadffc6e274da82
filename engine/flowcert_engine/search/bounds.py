"""Bounds on a network's outputs over a property's inputs, from one pass."""

import time
from collections.abc import Iterator

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.graph import Input, Network
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.properties.balls import float_ball
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.fit import check_fits
from flowcert_engine.properties.property import Property
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.bounds import Bounds
from flowcert_engine.search.bounding import batch_size
from flowcert_engine.search.goal import is_empty
from flowcert_engine.search.proofs import doubt, prove_certifier
from flowcert_engine.search.results import Gain, LayerSummary, OutputBounds
from flowcert_engine.search.stability import unstable
from flowcert_language.errors import InputError


def output_bounds(
    certifier: Certifier, network: Network, property: Property, steps: int = 0
) -> OutputBounds:
    """An unproved certifier runs too. Over several boxes, the layers' figures are averages.

    With `steps`, each bound takes so many on the certifier's free parameters.
    """
    check_fits(property, network)
    boxes = np.array([outer_bounds(each.box) for each in property.regions if not is_empty(each)])
    if not len(boxes):
        raise InputError("The property allows no input at all. Check its input ranges.")
    shared, *others = {each.box.ball for each in property.regions}
    ball = float_ball(shared, network.input_size) if shared and not others else None
    analyzer = Analyzer(certifier, network)
    unproved = doubt(analyzer.rules, prove_certifier(certifier, analyzer.rules))
    lower, upper = np.full(network.output_size, np.inf), np.full(network.output_size, -np.inf)
    totals, seconds, unbounded = np.zeros((len(analyzer.network.layers), 3)), 0.0, None
    size = batch_size(analyzer.network)
    for batch in np.split(boxes, range(size, len(boxes), size)):
        start = time.perf_counter()
        bounds = _pass(analyzer, batch[:, 0], batch[:, 1], steps, ball)
        seconds += time.perf_counter() - start
        lower, upper = (
            np.minimum(lower, bounds.lower.min(0)),
            np.maximum(upper, bounds.upper.max(0)),
        )
        totals += _layer_totals(analyzer.network, bounds)
        unbounded = unbounded or bounds.reason
    plain = output_bounds(certifier, network, property) if steps else None
    return OutputBounds(
        tuple(lower.tolist()),
        tuple(upper.tolist()),
        seconds,
        guaranteed=not unproved,
        reason=" ".join(filter(None, [unproved, unbounded])) or None,
        layers=tuple(_summaries(analyzer.network, totals, len(boxes))),
        gain=Gain(steps, _can_optimise(analyzer), plain.lower, plain.upper) if plain else None,
    )


def _pass(
    analyzer: Analyzer, lower: Floats, upper: Floats, steps: int, ball: FloatBall | None
) -> Bounds:
    """Plans and their executors load slowly, and a plain pass needs neither."""
    if not (steps or ball):
        return analyzer.run(lower, upper)
    from flowcert_engine.search.optimising import optimised_pass

    return optimised_pass(analyzer, lower, upper, steps, ball=ball)


def _can_optimise(analyzer: Analyzer) -> bool:
    from flowcert_engine.runtime.planner import has_plans

    flow = analyzer.certifier.compiled.flows[0]
    used = [
        flow.rules[rule.operator.name]
        for rule in analyzer.rules
        if rule.operator.name in flow.rules
    ]
    return has_plans(analyzer) and any(rule.parameters for rule in used)


def _layer_totals(network: Network, bounds: Bounds) -> Floats:
    """For each layer: mean width and unstable neurons, both summed over the boxes, and time."""
    ranges, totals = [(each.lower, each.upper) for each in bounds.layers], []
    for layer, found in zip(network.layers, bounds.layers, strict=True):
        bent = unstable(layer, ranges.__getitem__)
        with np.errstate(over="ignore"):
            width = (found.upper - found.lower).mean(axis=1).sum()
        totals.append((width, np.nan if bent is None else bent.sum(), found.seconds))
    return np.array(totals)


def _summaries(network: Network, totals: Floats, boxes: int) -> Iterator[LayerSummary]:
    for layer, (width, bent, seconds) in zip(network.layers, totals.tolist(), strict=True):
        operator = "Input" if isinstance(layer, Input) else layer.operator
        count = None if np.isnan(bent) else round(bent / boxes)
        yield LayerSummary(layer.name, operator, layer.size, width / boxes, count, seconds)
