"""A certifier set up on a network whose outputs are a goal's sides."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from flowcert_engine.certifier import Certifier
from flowcert_engine.compiler.compiled import CompiledRule
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Network
from flowcert_engine.network.rewrite import rewrite
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.planner import has_plans
from flowcert_engine.runtime.plans import Executors
from flowcert_engine.search.goal import Goal, LeftSide, as_rows
from flowcert_engine.search.stability import CHOICES, chooses
from flowcert_language.errors import InputError
from flowcert_language.program import Rule

# Enough for every label of most data sets.
KEPT = 32


@dataclass(frozen=True, eq=False)
class Folded:
    """The analyzer's own network is this one as rewritten for the certifier's rules."""

    network: Network
    analyzer: Analyzer

    @property
    def rules(self) -> set[Rule]:
        """All that a search may run."""
        relu = self._first_flow.get("Relu") if self._has_choices else None
        return {*self.analyzer.rules, *([relu.source] if relu and relu.source else [])}

    @cached_property
    def planned(self) -> Analyzer | None:
        """The one whose neurons are split, if it has plans.

        A maximum has its kink where two operands meet, so it is written as b + Relu(a - b).
        """
        analyzer = self.analyzer
        if not has_plans(analyzer):
            return None
        if not self._has_choices:
            return analyzer
        try:
            rules = self._first_flow.keys() - CHOICES
            network = rewrite(analyzer.network, rules, analyzer.certifier.declared)
        except InputError:  # It outgrew the limits on a network's size.
            return analyzer
        other = Analyzer(analyzer.certifier, network)
        return other if has_plans(other) and self.rules.issuperset(other.rules) else analyzer

    @cached_property
    def executors(self) -> Executors:
        assert self.planned is not None
        return Executors(self.planned)

    @property
    def _first_flow(self) -> Mapping[str, CompiledRule]:
        return self.analyzer.certifier.compiled.flows[0].rules

    @property
    def _has_choices(self) -> bool:
        return any(map(chooses, self.analyzer.network.layers))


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
        return Folded(network, Analyzer(self.certifier, network, outputs_only=True))
