"""Looking inside a pass over one of a property's boxes: the one with the smallest margin."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from flowcert_engine.certifier import Certifier
from flowcert_engine.network.graph import Network
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.plan.plan import Range
from flowcert_engine.precision.margin import Nearest, losses, nearest_case
from flowcert_engine.precision.neuron import Viewer, place_of
from flowcert_engine.precision.results import Losses, NeuronView
from flowcert_engine.precision.snapshot import Snapshot, ranges_of_pass
from flowcert_engine.properties.balls import float_ball
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.property import Property
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.rules.frames import Unbounded
from flowcert_engine.search.goal import is_empty
from flowcert_language.errors import InputError


class Inspection:
    """For a property that fits the network and allows an input. `steps` are those of optimising."""

    def __init__(
        self, certifier: Certifier, network: Network, property: Property, steps: int
    ) -> None:
        self._problem, self._steps = (certifier, network, property), steps
        self._analyzer = Analyzer(certifier, network)

    def losses(self) -> Losses | None:
        """Of a plain pass. None without finite bounds, or the memory to explain them."""
        with suppress(MemoryError):
            if self._nearest:
                return losses(self._nearest, len(self._analyzer.network.layers))
        return None

    def neuron(self, text: str) -> NeuronView:
        place = place_of(text, self._analyzer.network)
        with np.errstate(all="ignore"):
            return Viewer(self._plain, place).view(self._optimised, self._nearest, self._steps)

    def snapshot(self) -> Snapshot:
        return self._optimised or self._plain

    @cached_property
    def _nearest(self) -> Nearest | None:
        return nearest_case(*self._problem)

    @cached_property
    def _region(self) -> tuple[Range, FloatBall | None]:
        if self._nearest:
            return self._nearest.box, self._nearest.ball
        _, network, property = self._problem
        box = next(x.box for x in property.regions if not is_empty(x))
        lower, upper = outer_bounds(box)
        return (lower, upper), float_ball(box.ball, network.input_size) if box.ball else None

    @cached_property
    def _plain(self) -> Snapshot:
        box, ball = self._region
        try:
            return Snapshot(self._analyzer, box, ball=ball)
        except Unbounded as lost:
            raise InputError(f"There are no fields to show, since {lost.reason}.") from None

    @cached_property
    def _optimised(self) -> Snapshot | None:
        if not self._steps:
            return None
        box, ball = self._plain.ranges[0], self._plain.ball
        ranges = ranges_of_pass(self._analyzer, box, self._steps, ball)
        return Snapshot(self._analyzer, box, ranges, ball)
