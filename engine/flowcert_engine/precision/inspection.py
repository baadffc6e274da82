"""Looking inside a pass over one of a property's boxes: the one with the smallest margin."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from flowcert_engine.certifier import Certifier
from flowcert_engine.network.graph import Network
from flowcert_engine.plan.plan import Range
from flowcert_engine.precision.margin import Nearest, losses, nearest_case
from flowcert_engine.precision.neuron import Viewer, place_of
from flowcert_engine.precision.results import Losses, NeuronView
from flowcert_engine.precision.snapshot import Snapshot
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.property import Property
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.rules.frames import Unbounded
from flowcert_engine.search.goal import is_empty
from flowcert_engine.search.optimising import optimised_pass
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
    def _box(self) -> Range:
        if self._nearest:
            return self._nearest.box
        lower, upper = outer_bounds(
            next(x.box for x in self._problem[2].regions if not is_empty(x))
        )
        return lower, upper

    @cached_property
    def _plain(self) -> Snapshot:
        try:
            return Snapshot(self._analyzer, self._box)
        except Unbounded as lost:
            raise InputError(f"There are no fields to show, since {lost.reason}.") from None

    @cached_property
    def _optimised(self) -> Snapshot | None:
        if not self._steps:
            return None
        lower, upper = self._plain.ranges[0]
        found = optimised_pass(self._analyzer, lower[None], upper[None], self._steps)
        ranges = {k: (each.lower[0], each.upper[0]) for k, each in enumerate(found.layers)}
        return Snapshot(self._analyzer, self._box, ranges)
