"""Narrowing hidden neurons: each bound is an objective, with a few splits of its own.

In a deep network the looseness of one layer is multiplied by all that follow. So layers are taken
in order, each with the lines that the narrower ranges before it allow.
"""

from dataclasses import replace
from operator import attrgetter

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.graph import Affine, Input, Network
from flowcert_engine.network.layout import cone_of_influence
from flowcert_engine.network.local import operands_of
from flowcert_engine.plan.plan import Range, Ranges
from flowcert_engine.plan.subproblems import Subproblem
from flowcert_engine.runtime.plans import Executors
from flowcert_engine.search.neurons.objectives import Conditions, of_neurons
from flowcert_engine.search.neurons.solver import ROOT, Solver
from flowcert_engine.search.stability import kinks_of, unstable

# A bound's splits are made in at most so many rounds, several of its leaves at a time.
ROUNDS = 16


def narrowable(network: Network, conditions: Conditions) -> list[int]:
    """The hidden layers that rules read. On a plain box, those linear in the inputs are exact."""
    linear, read = {0}, set[int]()
    for number, layer in enumerate(network.layers):
        if not isinstance(layer, Affine | Input):
            read.update(layer.sources)
        elif linear.issuperset(layer.sources):
            linear.add(number)
    return sorted(read - ({0} if len(conditions.columns) or conditions.ball else linear))


def wanted(network: Network, ranges: Ranges, source: int) -> Indices:
    """The neurons of a layer that are operands of a relaxed neuron, and matter to an output."""
    lower, upper = ranges[source]
    needed = np.zeros(len(lower), bool)
    for layer in network.layers:
        if source in layer.sources and not isinstance(layer, Affine):
            bent = unstable(layer, lambda k: (ranges[k][0][None], ranges[k][1][None]))
            for places in (places for read, places in operands_of(layer) if read == source):
                needed[places if bent is None else places[:, bent[0]]] = True
    return np.flatnonzero(needed & (lower < upper) & cone_of_influence(network)[source])


def narrow(
    executors: Executors,
    ranges: Ranges,
    layer: int,
    neurons: Indices,
    conditions: Conditions,
    splits: int,
    deadline: float | None,
    steps: int = ROOT.steps,
) -> Range:
    """Bounds on some neurons of a layer, on the inputs that meet the conditions."""
    plan, known = executors.planner.plan(ranges, layer), (end[neurons] for end in ranges[layer])
    lower, upper = known
    targets = _targets(executors.network, layer, (lower, upper))
    solver = Solver(
        executors, plan, of_neurons(layer, neurons, conditions, ranges), targets, deadline
    )
    trees: list[list[Subproblem]] = [[] for _ in targets]
    leaves = solver.roots(replace(ROOT, steps=steps), cut=splits > 0)
    rounds = min(splits, ROUNDS)
    for turn in range(rounds + 1):
        for leaf in leaves:
            trees[leaf.tree].append(leaf)
        if turn < rounds:
            leaves = solver.children(
                _take_worst(trees, targets, splits // rounds), turn + 1 < rounds
            )
    leaves = [leaf for tree in trees for leaf in tree]
    bounds = np.full(len(trees), np.inf)
    np.minimum.at(bounds, [leaf.tree for leaf in leaves], solver.confirmed(leaves))
    least, most = np.maximum(lower, bounds[::2]), np.minimum(upper, -bounds[1::2])
    # They cross only where no input meets the conditions, which the property's own search shows.
    return np.where(least <= most, least, lower), np.where(least <= most, most, upper)


def _take_worst(trees: list[list[Subproblem]], targets: Floats, count: int) -> list[Subproblem]:
    """Removes each tree's lowest leaves, to be split. A stable neuron needs neither bound."""
    for tree in trees:
        tree.sort(key=attrgetter("bound"))
    stable = [tree[0].bound > target for tree, target in zip(trees, targets, strict=True)]
    taken = []
    for k, tree in enumerate(trees):
        if not (stable[k] or stable[k ^ 1] or tree[0].cut is None):
            taken += [leaf for leaf in tree[:count] if leaf.cut is not None]
            tree[:count] = [leaf for leaf in tree[:count] if leaf.cut is None]
    return taken


def _targets(network: Network, source: int, ends: Range) -> Floats:
    """For each objective, a bound past which the neuron is clear of every kink that reads it."""
    readers = [e for e in network.layers if source in e.sources and not isinstance(e, Affine)]
    kinks = [kinks_of(layer) for layer in readers]
    if not (kinks and all(kinks)):
        return np.full(2 * len(ends[0]), np.inf)
    points = np.concatenate(kinks)[:, None]
    highest = np.where(points < ends[1], points, -np.inf).max(axis=0)
    lowest = np.where(points > ends[0], points, np.inf).min(axis=0)
    return np.column_stack([highest, -lowest]).ravel()


def with_bounds(ranges: Ranges, layer: int, neurons: Indices, ends: Range) -> Ranges:
    lower, upper = (end.copy() for end in ranges[layer])
    lower[neurons], upper[neurons] = ends
    return {**ranges, layer: (lower, upper)}
