"""The certifier's passes over the graphs that a relation needs."""

import time

import numpy as np

from flowcert_engine.certifier import Certifier
from flowcert_engine.network.graph import Network
from flowcert_engine.numerics.intervals import Interval
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_language.program import Rule


class Bounder:
    """`rules` are those that have run. What they bounded counts only once they are proved."""

    def __init__(self, certifier: Certifier, deadline: float | None) -> None:
        self.certifier, self.deadline = certifier, deadline
        self.rules: set[Rule] = set()

    def check_deadline(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise TimeoutError

    def has_rule(self, operator: str) -> bool:
        return operator in self.certifier.compiled.flows[0].rules

    def analyzer(self, network: Network) -> Analyzer:
        analyzer = Analyzer(self.certifier, network)
        self.rules.update(analyzer.rules)
        return analyzer

    def outputs(self, network: Network, box: Interval) -> Interval:
        """Where the certifier gives no range, or a crossed one, it is infinite."""
        bounds = self.analyzer(network).run(box.lower[None], box.upper[None], None, self.deadline)
        lower, upper = bounds.lower[0], bounds.upper[0]
        sane = (lower <= upper) & (lower < np.inf) & (upper > -np.inf) & ~bounds.empty[0]
        return Interval(np.where(sane, lower, -np.inf), np.where(sane, upper, np.inf))
