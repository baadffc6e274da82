"""Deciding properties of one network with one certifier."""

import time
from collections.abc import Sequence
from typing import Self

from flowcert_engine.certifier import Certifier
from flowcert_engine.network.graph import Network
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import Runner
from flowcert_engine.network.source import Model
from flowcert_engine.properties.fit import check_fits, with_whole_ends
from flowcert_engine.properties.property import Property
from flowcert_engine.properties.scores import Extras, restated
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search import reasons
from flowcert_engine.search.analyzers import Analyzers
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.first_pass import FirstPass, first_pass
from flowcert_engine.search.goal import Goal, goals_of
from flowcert_engine.search.poles import reached_pole
from flowcert_engine.search.proofs import Proofs, doubt, prove_certifier
from flowcert_engine.search.results import EARLY_TIMEOUT, Result, Verdict
from flowcert_engine.search.search import Progress, Search
from flowcert_engine.search.witness import Run
from flowcert_language.soundness.service import Prover
from flowcert_language.workers import WorkerCrashed

# On a network with more neurons, one round of the attack is quicker than a pass, so it goes first.
SLOW_PASS_NEURONS = 2**15


class Verifier:
    """`run` gives the model's own outputs, by which a counterexample is confirmed.

    Any rule that `proofs` lacks is proved once, when it is first needed.
    """

    def __init__(
        self, certifier: Certifier, network: Network, run: Run, proofs: Proofs | None = None
    ) -> None:
        self.certifier, self.network = certifier, network
        self._run, self._proofs = run, proofs
        self._analyzers: dict[Extras | None, Analyzers] = {None: Analyzers(certifier, network)}

    @classmethod
    def for_model(cls, certifier: Certifier, model: Model, proofs: Proofs | None = None) -> Self:
        return cls(
            certifier,
            load_network(model, lambda: certifier.declared),
            Runner(model, certifier.declared),
            proofs,
        )

    def prove(self, property: Property, prover: Prover) -> None:
        """Proves the rules that a property needs ahead of `decide`, with a prover that is warm."""
        self._doubt(*self._posed(property), prover)

    def decide(
        self,
        property: Property,
        *,
        attack: bool = True,
        split: bool = True,
        timeout: float | None = None,
        progress: Progress | None = None,
        witnesses: int = 1,
        cores: int = 1,
        optimise: int = 0,
    ) -> Result:
        """Run the certifier once, then attack and split what is left, if asked to.

        It looks for up to `witnesses` counterexamples, and starts workers only with several
        `cores`. The first pass takes `optimise` steps on each bound. The time-out is checked
        between steps.
        """
        start = time.monotonic()
        deadline = None if timeout is None else start + timeout
        analyzers, goals = self._posed(property)
        try:
            unproved = self._doubt(analyzers, goals)
            whole = [Boxes.of_regions(goal) for goal in goals]
            if attack and sum(layer.size for layer in self.network.layers) > SLOW_PASS_NEURONS:
                early = Search(analyzers, goals, whole, self._run, witnesses, deadline)
                early.only_attack(rounds=1)
                if found := tuple(early.counterexamples.values()):
                    seconds, reason = time.monotonic() - start, reasons.violated(found[0])
                    return Result(Verdict.VIOLATED, seconds, reason, found, guaranteed=not unproved)
            passes = [first_pass(analyzers.of(g).analyzer, g, deadline, optimise) for g in goals]
        except TimeoutError:
            return Result(Verdict.TIMEOUT, time.monotonic() - start, EARLY_TIMEOUT)
        # An unproved certifier rules nothing out, so the attack aims at every case.
        roots = whole if unproved else [p.open for p in passes]
        search = Search(analyzers, goals, roots, self._run, witnesses, deadline)
        stopped, pole = None, _pole(analyzers, goals, passes)
        try:
            if split and not unproved and pole is None:
                search.run(attack, cores, progress or (lambda status: None))
            elif attack:
                search.only_attack()
        except (TimeoutError, WorkerCrashed) as error:
            stopped = error
        if search.counterexamples:
            first = next(iter(search.counterexamples.values()))
            verdict, reason = Verdict.VIOLATED, reasons.violated(first)
        elif unproved:
            verdict, reason = Verdict.UNKNOWN, unproved
        elif search.complete and stopped is None:
            verdict, reason = Verdict.HOLDS, reasons.HOLDS if goals else reasons.NOTHING_UNSAFE
        elif pole is not None:
            verdict, reason = Verdict.UNKNOWN, reasons.pole(pole)
        elif isinstance(stopped, TimeoutError):
            verdict, reason = Verdict.TIMEOUT, reasons.timeout(search.decided, passes)
        else:
            verdict, reason = Verdict.UNKNOWN, reasons.unknown(search, passes, stopped, split)
        return Result(
            verdict,
            time.monotonic() - start,
            reason,
            tuple(search.counterexamples.values()),
            tuple(margin for each in passes for margin in each.margins),
            guaranteed=not unproved,
            decided=0.0 if unproved else search.decided,
            boxes=search.bounded,
        )

    def _posed(self, property: Property) -> tuple[Analyzers, tuple[Goal, ...]]:
        """On the scores, where the model ends in probabilities."""
        check_fits(property, self.network)
        property, extras = restated(with_whole_ends(property, self.network), self.network)
        if extras and extras not in self._analyzers:
            self._analyzers[extras] = Analyzers(self.certifier, extras.network(self.network))
        return self._analyzers[extras], goals_of(property)

    def _doubt(
        self, analyzers: Analyzers, goals: Sequence[Goal], prover: Prover | None = None
    ) -> str | None:
        rules = {rule for goal in goals for rule in analyzers.of(goal).rules}
        rules = rules or set(Analyzer(self.certifier, self.network).rules)
        in_order = sorted(rules, key=lambda rule: (rule.transformer, rule.operator.name))
        self._proofs = prove_certifier(self.certifier, in_order, self._proofs, prover)
        return doubt(in_order, self._proofs)


def _pole(analyzers: Analyzers, goals: Sequence[Goal], passes: Sequence[FirstPass]) -> str | None:
    unbounded = ((goal, each.open) for goal, each in zip(goals, passes, strict=True) if each.reason)
    names = (reached_pole(analyzers.of(g).analyzer.network, g, boxes) for g, boxes in unbounded)
    return next((each for each in names if each is not None), None)
