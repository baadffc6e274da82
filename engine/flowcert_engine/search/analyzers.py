"""A certifier set up on a network whose outputs are a goal's sides."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from flowcert_engine.certifier import Certifier
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Network
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.executors.pair import Executors
from flowcert_engine.search.goal import Goal, LeftSide, as_rows

# Enough for every label of most data sets.
KEPT = 32


@dataclass(frozen=True, eq=False)
class Folded:
    """The analyzer's own network is this one as rewritten for the certifier's rules."""

    network: Network
    analyzer: Analyzer

    @cached_property
    def executors(self) -> Executors:
        return Executors(self.analyzer)


class Analyzers:
    """Keeps the latest ones, since many properties differ in their boxes alone."""

    def __init__(self, certifier: Certifier, network: Network) -> None:
        self.certifier, self.network = certifier, network
        self._folded = lru_cache(KEPT)(self._fold)

    def __reduce__(self) -> tuple[Any, ...]:
        return Analyzers, (self.certifier, self.network)

    def of(self, goal: Goal) -> Folded:
        return self._folded(goal.sides)

    def _fold(self, sides: tuple[LeftSide, ...]) -> Folded:
        network = with_outputs(self.network, as_rows(sides))
        return Folded(network, Analyzer(self.certifier, network))
