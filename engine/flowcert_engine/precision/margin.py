"""Where one pass loses a property's smallest margin."""

from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Input, Network
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.plan.plan import Range
from flowcert_engine.precision.losses import ROUNDING, Ledger
from flowcert_engine.precision.reach import reached
from flowcert_engine.precision.results import Losses, NeuronLoss, RuleLoss
from flowcert_engine.precision.snapshot import Snapshot
from flowcert_engine.properties.property import Property
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.rules.frames import Unbounded
from flowcert_engine.search.bounding import batch_size
from flowcert_engine.search.goal import Goal, as_rows, goals_of
from flowcert_engine.search.optimising import optimised_pass
from flowcert_engine.search.wording import describe_case
from flowcert_language.program import Direction

COSTLIEST = 10
LEAST_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class Nearest:
    """The unsafe case that a pass comes nearest to. Its margin is the `output` less the `limit`."""

    margin: float
    analyzer: Analyzer
    box: Range
    output: int
    limit: float
    condition: str
    ball: FloatBall | None


def nearest_case(certifier: Certifier, network: Network, property: Property) -> Nearest | None:
    found = (_nearest(certifier, network, goal) for goal in goals_of(property))
    return min(filter(None, found), key=lambda each: each.margin, default=None)


def _nearest(certifier: Certifier, network: Network, goal: Goal) -> Nearest | None:
    rows = np.flatnonzero(goal.reads_outputs(np.arange(len(goal.columns))))
    if not len(rows):
        return None
    analyzer = Analyzer(certifier, with_outputs(network, as_rows(goal.sides)))
    regions, size = np.arange(len(goal.regions)), batch_size(analyzer.network)
    batches = np.split(regions, range(size, len(regions), size))
    passes = (
        optimised_pass(analyzer, goal.lower[x], goal.upper[x], 0, ball=goal.ball) for x in batches
    )
    lower = np.concatenate([each.lower for each in passes])
    # A row on the inputs alone loses nothing, so a case goes by its best row on the outputs.
    excess = np.full((len(regions), len(goal.columns)), np.nan)
    excess[:, rows] = goal.excess(regions, lower)[:, rows]
    margins = np.fmax.reduceat(excess, goal.starts, axis=1)
    if not np.isfinite(margins).any():
        return None
    region, case = np.unravel_index(np.nanargmin(margins), margins.shape)
    row = np.flatnonzero((goal.case_of_row == case) & (excess[region] == margins[region, case]))[0]
    return Nearest(
        float(margins[region, case]),
        analyzer,
        (goal.lower[region], goal.upper[region]),
        int(goal.columns[row]),
        float(goal.limits[region, row]),
        describe_case(goal.regions[region].cases[case]),
        goal.ball,
    )


def losses(nearest: Nearest, layers: int) -> Losses | None:
    """None where some bound is infinite. A layer that the property adds counts as the last."""
    analyzer, output = nearest.analyzer, nearest.output
    with np.errstate(all="ignore"):
        try:
            state = Snapshot(analyzer, nearest.box, ball=nearest.ball)
        except Unbounded:
            return None
        if not all(np.isfinite(each).all() for each in state.ranges):
            return None
        ledger = Ledger(analyzer, state)
        found, _ = reached(analyzer.network, nearest.box, np.array([output]), nearest.ball)
        least = float(min(found[0], ledger.inner[-1][0][output]))
        lower, upper = (float(end[output]) for end in state.ranges[-1])
        is_exact = least - lower <= ROUNDING * max(-lower, upper)
        charges = [] if is_exact else ledger.charges(output)
    by_layer = [float(each.sum()) for each in charges]
    return Losses(
        nearest.condition,
        nearest.margin,
        max(least - nearest.limit, nearest.margin),
        _by_rule(analyzer, by_layer),
        (*by_layer[: layers - 1], sum(by_layer[layers - 1 :])) if charges else (),
        _costliest(analyzer.network, charges[: layers - 1]),
    )


def _by_rule(analyzer: Analyzer, by_layer: list[float]) -> tuple[RuleLoss, ...]:
    """A layer's fields are those of the last forward flow that has a rule for it."""
    flows = [x for x in analyzer.certifier.program.flows if x.direction is Direction.FORWARD]
    rules = {rule.operator.name: rule for flow in flows for rule in flow.transformer.rules}
    shares: dict[str, float] = {}
    for layer, share in zip(analyzer.network.layers, by_layer, strict=False):
        if not isinstance(layer, Input):
            shares[layer.operator] = shares.get(layer.operator, 0) + share
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    return tuple(RuleLoss(rules[name].transformer, name, shares[name]) for name in ranked)


def _costliest(network: Network, charges: list[Floats]) -> tuple[NeuronLoss, ...]:
    found = [
        NeuronLoss(number, int(index), layer.operator, float(shares[index]))
        for number, (layer, shares) in enumerate(zip(network.layers, charges, strict=False))
        if not isinstance(layer, Input)
        for index in np.argsort(-shares)[:COSTLIEST]
        if shares[index] > LEAST_SHARE
    ]
    found.sort(key=lambda each: -each.share)
    first = {each.layer: each for each in reversed(found)}
    return tuple(x for k, x in enumerate(found) if k < COSTLIEST or first[x.layer] is x)
