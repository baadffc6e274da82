"""Bounds on two runs at once, whose errors shrink with the distance between the runs.

Side by side, each neuron is relaxed twice and the errors add, however alike the runs are. Here a
neuron of the second run is its twin plus a change, which the mean value theorem bounds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.builder import Builder
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Elementwise, Input, Network
from flowcert_engine.network.reals import reals
from flowcert_engine.network.views import View
from flowcert_engine.numerics.intervals import Interval
from flowcert_engine.numerics.rounding import up
from flowcert_engine.relations.bounder import Bounder
from flowcert_engine.relations.program import Kinks, Program
from flowcert_engine.relations.runs import copy_layer, copy_run, is_relu, network_of
from flowcert_engine.relations.slopes import linear_part, slopes_of
from flowcert_engine.relations.tree import Switches, Tree
from flowcert_engine.relations.twins import Twins, twins_of
from flowcert_engine.search.goal import Goal, as_rows
from flowcert_engine.search.neurons.objectives import shared_conditions
from flowcert_engine.search.paths.exact import is_affordable, settle_exactly
from flowcert_engine.search.paths.linear import Leaf, deepest_on_path, has_paths

SAMPLES = 32
SCORE_CUTS = (0.4, 1.5, 3.0, 6.0)

Band = tuple[float, float]
WHOLE: Band = -np.inf, np.inf


@dataclass(frozen=True, eq=False)
class Pair:
    """Two runs of networks with plain kinks, on one region of a goal. Run r reads `places[r]`."""

    networks: Sequence[Network]
    places: Sequence[Indices]
    goal: Goal
    region: int

    @cached_property
    def box(self) -> Interval:
        return Interval(self.goal.lower[self.region], self.goal.upper[self.region])

    @cached_property
    def twins(self) -> dict[int, Twins]:
        shares = np.random.default_rng(0).random((SAMPLES, len(self.box.lower)))
        points = self.box.lower * (1 - shares) + self.box.upper * shares
        return twins_of(self.networks, [points[:, own] for own in self.places])

    def with_sides(self, builder: Builder, ends: Sequence[int]) -> Network:
        """The builder's layers as they stand, and then the goal's sides."""
        builder.in_order(builder.join([builder.whole(each) for each in ends]))
        joined = Network(tuple(builder.layers), (builder.layers[0].size,))
        return with_outputs(joined, as_rows(self.goal.sides))


def bound_sides(pair: Pair, steps: Interval | None, bounder: Bounder) -> Interval:
    """In a graph where a change s d is k d + e, and e is one more input. It takes a pass a layer.

    `steps` bound the second run's inputs less the first's, where rows keep them near each other.
    """
    size, (first, second) = len(pair.box.lower), pair.networks
    extra = second.input_size + sum(second.layers[number].size for number in pair.twins)
    builder, used = Builder(Input("X", size + extra)), size + second.input_size
    box = Interval(*(np.append(end, np.zeros(extra)) for end in pair.box))
    earlier, inputs = copy_run(builder, first, View(0, pair.places[0])), View(0, pair.places[1])
    if steps is not None:
        near = steps.upper - steps.lower < (box.upper - box.lower)[pair.places[1]]
        near &= pair.places[0] != pair.places[1]
        box.lower[size:used], box.upper[size:used] = (np.where(near, end, 0) for end in steps)
        start = View(0, np.where(near, *pair.places))
        inputs = builder.add([start, View(0, np.arange(size, used))]) if near.any() else inputs
    later = [builder.in_order(inputs)]
    for number, layer in enumerate(second.layers[1:], 1):
        later.append(copy_layer(builder, layer, later))
        if twins := pair.twins.get(number):
            places = np.arange(used, used := used + len(twins.second))
            layers = earlier[twins.layer], later[-1]
            later[-1] = _from_twins(builder, layers, twins, box, places, bounder)
    return bounder.outputs(pair.with_sides(builder, [earlier[-1], later[-1]]), box)


def _slopes_between(
    layer: Elementwise, twins: Twins, first: Interval, second: Interval
) -> Interval:
    lower, upper = np.zeros((2, layer.size))
    lower[twins.second] = np.minimum(first.lower, second.lower)
    upper[twins.second] = np.maximum(first.upper, second.upper)
    return Interval(*(end[twins.second] for end in slopes_of(layer, [Interval(lower, upper)])))


def _from_twins(
    builder: Builder,
    layers: tuple[int, int],
    twins: Twins,
    box: Interval,
    places: Indices,
    bounder: Bounder,
) -> int:
    """The second layer again. The inputs at `places` get the ranges of what is not linear."""
    layer = builder.layers[layers[1]]
    assert isinstance(layer, Elementwise)
    before, after = (
        View(builder.layers[k].sources[0], own) for k, own in zip(layers, twins[1:], strict=True)
    )
    step = builder.add([after, -before])
    ends = bounder.outputs(network_of(builder, builder.join([before, after, step])), box)
    first, second, change = map(Interval, *(end.reshape(3, -1) for end in ends))
    slopes = _slopes_between(layer, twins, first, second)
    factor, rest = linear_part(slopes, change)
    # A neuron that is far from its twin is better relaxed by itself.
    chosen: Mask = np.isfinite([factor, *rest]).all(axis=0) & (
        change.magnitude < second.upper - second.lower
    )
    chosen |= (slopes.lower == slopes.upper) & np.isfinite(rest).all(axis=0)
    if not chosen.any():
        return layers[1]
    box.lower[places[chosen]], box.upper[places[chosen]] = (end[chosen] for end in rest)

    def spread(view: View) -> View:
        index = np.full(layer.size, -1)
        index[twins.second[chosen]] = view.index[chosen]
        return View(view.source, index)

    linear = builder.whole(builder.in_order(step * reals(np.where(chosen, factor, 0))))
    parts = [spread(each) for each in (View(layers[0], twins.first), linear, View(0, places))]
    if len(own := np.flatnonzero(parts[0].index < 0)):
        parts.append(
            View(
                layers[1], np.where(np.isin(np.arange(layer.size), own), np.arange(layer.size), -1)
            )
        )
    return builder.in_order(builder.add(parts))


def bands_of(network: Network) -> list[Band]:
    """A tree splits no curve, and a Sigmoid is steep only where a binary classifier is unsure."""
    cuts = [-np.inf, *(-each for each in reversed(SCORE_CUTS)), *SCORE_CUTS, np.inf]
    steepest_first = sorted(pairwise(cuts), key=lambda band: abs(sum(band)))
    return steepest_first if _probability(network) else [WHOLE]


def _probability(network: Network) -> int:
    """The layer of a last activation that is one Sigmoid, or else 0."""
    for number, layer in reversed(list(enumerate(network.layers))):
        if isinstance(layer, Elementwise):
            return number if (layer.operator, layer.size) == ("Sigmoid", 1) else 0
    return 0


class DifferenceTree:
    """Splits ReLUs of both runs, and of their changes. `tried` gets inputs that seem unsafe.

    It covers the inputs on which the first run's score lies in one of the `bands_of` its network.
    """

    def __init__(
        self,
        pair: Pair,
        cases: Indices,
        band: Band,
        bounder: Bounder,
        tried: Callable[[Floats], None],
    ) -> None:
        self._pair, self._tried, self._deadline = pair, tried, bounder.deadline
        builder = Builder(Input("X", len(pair.box.lower)))
        runs = [
            copy_run(builder, each, View(0, own))
            for each, own in zip(pair.networks, pair.places, strict=True)
        ]
        self._network = pair.with_sides(builder, [run[-1] for run in runs])
        twins = {runs[1][k]: x._replace(layer=runs[0][x.layer]) for k, x in pair.twins.items()}
        self._program = program = Program(bounder)
        self._variables = variables = [program.free(pair.box)]
        shared = shared_conditions(pair.goal, pair.region, cases)
        program.require_rows(as_rows(pair.goal.sides[k] for k in shared.columns), shared.limits)
        self._kinks: dict[int, Kinks] = {}
        self._changes: list[Kinks] = []
        for number, layer in enumerate(self._network.layers[1:], 1):
            if band != WHOLE and number == runs[0][_probability(pair.networks[0])]:
                program.require([(1.0, variables[layer.sources[0]])], *band)
            variables.append(program.layer(layer, variables))
            if is_relu(layer):
                self._kinks[number] = program.kinks(variables[layer.sources[0]], variables[number])
            if number in twins:
                self._tie(number, twins[number])
        self._case = 0

    def _tie(self, number: int, twins: Twins) -> None:
        program, variables, layers = self._program, self._variables, self._network.layers
        layer = layers[number]
        assert isinstance(layer, Elementwise)
        before = variables[layers[twins.layer].sources[0]][twins.first]
        after = variables[layer.sources[0]][twins.second]
        slopes = _slopes_between(layer, twins, program.range_of(before), program.range_of(after))
        if np.isfinite(slopes).all():
            change = program.difference(
                variables[number][twins.second], variables[twins.layer][twins.first]
            )
            self._changes.append(
                program.mean_value(program.difference(after, before), slopes, change)
            )

    def close(self, case: int, solved: Callable[[float], None]) -> bool:
        """The row that reads most outputs is bounded where the case's other rows hold."""
        self._case, goal, program = case, self._pair.goal, self._program
        rows = goal.rows_of(case).tolist()
        leading = max(rows, key=lambda row: len(goal.sides[goal.columns[row]][1]))
        rows.remove(leading)
        sides, limits = self._variables[-1][goal.columns], goal.limits[self._pair.region]
        upper = program.upper.copy()
        np.minimum.at(upper, sides[rows], up(limits[rows]))
        switches = Switches.of([[each] for each in self._kinks.values()], self._changes)
        tree = Tree(program, switches, sides[leading], limits[leading], upper, self._deadline)
        return tree.close(self, solved)

    def _leaf(self, pieces: dict[int, Indices]) -> Leaf:
        pair = self._pair
        return Leaf(self._network, pair.goal, pair.region, *pair.box, pieces, self._deadline)

    def suspect(self, point: Floats) -> None:
        x = point[: self._network.input_size]
        deeper = deepest_on_path(self._leaf({}), x, self._case) if has_paths(self._network) else []
        for each in (*deeper, x):
            self._tried(each)

    def is_tie(self, sides: Indices) -> bool:
        return False

    def settle(self, sides: Indices) -> bool:
        if not (has_paths(self._network) and is_affordable(self._network)):
            return False
        starts = np.cumsum([len(each.operand) for each in self._kinks.values()], dtype=int)
        leaf = self._leaf(dict(zip(self._kinks, np.split(sides, starts), strict=False)))
        outcome = settle_exactly(leaf, np.arange(len(leaf.goal.starts)) == self._case)
        for each in outcome.suspects:
            self._tried(each)
        return not outcome.open.any()
