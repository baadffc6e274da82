"""What is left open of a relation, and the steps that close its cases or find a pair."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.builder import Builder
from flowcert_engine.network.graph import Network
from flowcert_engine.numerics.intervals import Interval
from flowcert_engine.numerics.rationals import floats_above, floats_below
from flowcert_engine.properties.property import Property, Region
from flowcert_engine.properties.relation import Relation
from flowcert_engine.relations.bounder import Bounder
from flowcert_engine.relations.cases import is_contradictory, rises_against, steps_in
from flowcert_engine.relations.derivative import (
    DerivativeTree,
    Rise,
    bound_derivative,
    falling_pairs,
    sample,
)
from flowcert_engine.relations.difference import DifferenceTree, Pair, bands_of, bound_sides
from flowcert_engine.relations.program import fits_a_program
from flowcert_engine.relations.runs import is_relu, network_of, with_plain_kinks
from flowcert_engine.relations.slopes import NoBound
from flowcert_engine.relations.twins import Numbering
from flowcert_engine.search.goal import goals_of
from flowcert_engine.search.results import Margin, Status
from flowcert_engine.search.search import Progress
from flowcert_engine.search.wording import describe_case

NODES_A_REPORT = 64

# Raises if the model confirms that the point is unsafe.
Confirm = Callable[[Region, Floats], None]


class Part(NamedTuple):
    """A region, with a flag for each case that is still `open`.

    A case in `rises` is ruled out once those claims are shown, and they leave the list as they are.
    """

    pair: Pair
    open: Mask
    rises: dict[int, list[Rise]]

    @property
    def region(self) -> Region:
        return self.pair.goal.regions[self.pair.region]

    @property
    def cases(self) -> list[int]:
        return list(map(int, np.flatnonzero(self.open)))


class Question:
    """For two runs. Each step may raise TimeoutError, and leaves a sound state.

    `saturates` tells that the networks give scores, of which the models make probabilities.
    """

    def __init__(
        self,
        relation: Relation,
        networks: Sequence[Network],
        bounder: Bounder,
        confirm: Confirm,
        saturates: bool,
    ) -> None:
        self._relation, self._bounder, self._confirm = relation, bounder, confirm
        self._saturates = saturates
        self._networks = list(map(cache(with_plain_kinks), networks))
        self._places = [np.array(each, np.intp) for each in relation.places]
        self.parts = [
            Part(Pair(self._networks, self._places, goal, k), np.ones(len(region.cases), bool), {})
            for goal in goals_of(relation.property)
            for k, region in enumerate(goal.regions)
        ]
        self.margins: list[Margin] = []
        self.nodes = 0

    @property
    def rest(self) -> Property:
        left = (
            replace(x.region, cases=tuple(x.region.cases[k] for k in x.cases)) for x in self.parts
        )
        return replace(self._relation.property, regions=tuple(each for each in left if each.cases))

    @property
    def decided(self) -> float:
        """The share of the cases that are ruled out."""
        flags = np.concatenate([np.zeros(0, bool), *(part.open for part in self.parts)])
        return float((~flags).mean()) if len(flags) else 1.0

    def one_pass(self) -> None:
        numbers = self._output_numbers() if self.parts else []
        contradictory = cache(lambda rows: is_contradictory(rows, numbers))
        for part in self.parts:
            region = part.region
            part.open[:] = [
                not contradictory(tuple(x for x in case if x.outputs)) for case in region.cases
            ]
            place = part.pair.goal.numbers[part.pair.region]
            for k, (low, high) in enumerate(zip(*self._bound_difference(part), strict=True)):
                condition = describe_case(region.cases[k])
                if part.open[k] and (slope := self._bound_derivatives(part, k)):
                    condition, (low, high) = f"the slope, for {condition}", slope
                low = low if part.open[k] else max(low, 0)
                self.margins.append(
                    Margin(place, condition, float(low), float(high), not part.open[k])
                )

    def _output_numbers(self) -> list[int]:
        boxes = np.array([part.pair.box for part in self.parts])
        hull, numbering = Interval(boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)), Numbering()
        runs = zip(self._networks, self._places, strict=True)
        return [
            int(k) for x, own in runs for k in numbering.outputs(x, own, self._dead(x, own, hull))
        ]

    def _dead(self, network: Network, places: Indices, hull: Interval) -> dict[int, Mask]:
        """By layer, the ReLUs that are never active."""
        box, dead = Interval(hull.lower[places], hull.upper[places]), {}
        for number, layer in enumerate(network.layers):
            if is_relu(layer):
                builder = Builder.extending(network.layers)
                before = network_of(builder, builder.whole(layer.sources[0]))
                dead[number] = self._bounder.outputs(before, box).upper <= 0
        return dead

    def _bound_difference(self, part: Part) -> tuple[Floats, Floats]:
        """The ends of each case's margin."""
        goal, region, steps = part.pair.goal, np.array([part.pair.region]), None
        if len(self._places[0]) == len(self._places[1]):
            ends = np.array(
                [steps_in(part.region.box, x, self._relation.places) for x in part.region.cases]
            )
            steps = Interval(
                floats_below(ends[..., 0].min(axis=0)), floats_above(ends[..., 1].max(axis=0))
            )
        sides = bound_sides(part.pair, steps, self._bounder)
        part.open[goal.ruled_out(region, sides.lower[None])[0]] = False
        lower, upper = (goal.by_case(goal.excess(region, end[None]))[0] for end in sides)
        return lower, upper

    def _bound_derivatives(self, part: Part, case: int) -> tuple[float, float] | None:
        """The ends of the least slope, if the case is about one."""
        network, region, slopes = self._networks[0], part.region, []
        if network is not self._networks[1]:
            return None

        def is_shown(rise: Rise) -> bool:
            slopes.append(bound_derivative(rise, self._bounder))
            return bool(slopes[-1].lower[0] >= 0)

        rises = rises_against(network, region.box, region.cases[case], self._relation.places)
        # Between two encoded categories lies no input, and the slope there may have either sign.
        if rises is not None and not any(each.input in network.categories for each in rises):
            part.rises[case] = rises
            self.show(part, case, is_shown)
        return tuple(np.min(slopes, axis=(0, 2))) if slopes else None

    def show(self, part: Part, case: int, is_shown: Callable[[Rise], bool]) -> None:
        rises = part.rises[case]
        for rise in list(rises):
            with suppress(NoBound):
                if is_shown(rise):
                    rises.remove(rise)
        part.open[case] &= bool(rises)

    def open_rises(self) -> Iterator[tuple[Part, int]]:
        return ((part, k) for part in self.parts for k in part.cases if k in part.rises)

    def sweep(self) -> None:
        """An attack drifts to equal runs, where nothing falls. Lines through samples do not."""
        for part, case in self.open_rises():
            for rise in part.rises[case]:
                self._bounder.check_deadline()
                self.try_lines(part, rise, sample(rise))

    def try_lines(self, part: Part, rise: Rise, points: Floats) -> None:
        for ends in falling_pairs(rise, np.atleast_2d(points), self._saturates):
            point = np.empty(self._relation.property.input_size)
            point[self._places[0]], point[self._places[1]] = ends
            self._confirm(part.region, point)

    def split_derivatives(self, progress: Progress) -> None:
        def is_shown(part: Part, rise: Rise) -> bool:
            tree = DerivativeTree(rise, self._bounder, partial(self.try_lines, part, rise))
            return tree.close(self._counter(progress))

        for part, case in self.open_rises() if self._has_programs() else ():
            self.show(part, case, partial(is_shown, part))

    def split_differences(self, progress: Progress) -> None:
        for part in (each for each in self.parts if each.cases and self._has_programs()):
            tried, closed = partial(self._confirm, part.region), part.open.copy()
            with suppress(NoBound):
                for band in (each for each in bands_of(self._networks[0]) if closed.any()):
                    cases = np.flatnonzero(closed)
                    tree = DifferenceTree(part.pair, cases, band, self._bounder, tried)
                    for case in cases.tolist():
                        closed[case] = tree.close(case, self._counter(progress))
                part.open[closed] = False

    def _has_programs(self) -> bool:
        return fits_a_program(self._networks) and self._bounder.has_rule("Relu")

    def _counter(self, progress: Progress) -> Callable[[float], None]:
        """For one tree. It hears of each node, with the share of the tree that the node closes."""
        closed, before = 0.0, self.decided
        cases = sum(len(part.open) for part in self.parts) * len(bands_of(self._networks[0]))

        def solved(share: float) -> None:
            nonlocal closed
            self.nodes, closed = self.nodes + 1, closed + share
            if not self.nodes % NODES_A_REPORT:
                progress(Status("splitting neurons of both runs", before + closed / cases, None))

        return solved
