"""Deciding a relation: by the difference or the derivative first, and then side by side."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Network
from flowcert_engine.network.heads import on_scores
from flowcert_engine.network.path import curved_layer
from flowcert_engine.network.replay import Runner
from flowcert_engine.network.signature import Final
from flowcert_engine.properties.fit import check_has_input, without_value
from flowcert_engine.properties.property import Property, Region, Row
from flowcert_engine.properties.relation import Relation
from flowcert_engine.relations.bounder import Bounder
from flowcert_engine.relations.derivative import Rise, exact_derivative
from flowcert_engine.relations.question import Part, Question
from flowcert_engine.relations.runs import side_by_side, with_probabilities
from flowcert_engine.search import reasons
from flowcert_engine.search.proofs import Proofs, doubt, prove_certifier
from flowcert_engine.search.results import EARLY_TIMEOUT, Counterexample, Result, Verdict
from flowcert_engine.search.search import Progress
from flowcert_engine.search.verifier import Verifier
from flowcert_engine.search.witness import confirm, is_really_met
from flowcert_language.errors import ProgramError

# Of the time left. What it leaves goes to the runs side by side, where splitting inputs may win.
OWN_SHARE = 0.75


class _Found(Exception):
    def __init__(self, pair: Counterexample) -> None:
        self.pair = pair


class RelationVerifier:
    """`networks` and `runners` are by model. A counterexample has each run's inputs in turn."""

    def __init__(
        self,
        certifier: Certifier,
        relation: Relation,
        networks: Sequence[Network],
        runners: Sequence[Runner],
        proofs: Proofs | None = None,
    ) -> None:
        self._certifier, self._relation, self._proofs = certifier, relation, proofs
        posed = [on_scores(x) if relation.on_scores else with_probabilities(x) for x in networks]
        self._networks = [posed[k] for k in relation.models]
        finals = {head.final for each in networks for head in each.heads}
        self._saturates = relation.on_scores and bool(finals & {Final.SIGMOID, Final.SOFTMAX})
        self._runners = [runners[k] for k in relation.models]
        self._places = [np.array(each, np.intp) for each in relation.places]
        self._joint = side_by_side(self._networks, self._places)
        check_has_input(relation.property, self._joint)
        cases = (case for region in relation.property.regions for case in region.cases)
        self._unsafe = list(dict.fromkeys(tuple(x for x in case if x.outputs) for case in cases))

    def decide(
        self,
        *,
        search: bool = True,
        timeout: float | None = None,
        progress: Progress = lambda status: None,
        cores: int = 1,
    ) -> Result:
        start = time.monotonic()
        deadline = None if timeout is None else start + timeout
        try:
            if len(self._networks) == 2:
                result = self._decide_pair(search, deadline, progress, cores)
            else:
                result = self._side_by_side(
                    self._relation.property, search, search, deadline, progress, cores
                )
        except TimeoutError:
            result = Result(Verdict.TIMEOUT, 0, EARLY_TIMEOUT)
        pairs = tuple(map(self._by_run, result.counterexamples))
        return replace(result, seconds=time.monotonic() - start, counterexamples=pairs)

    def _decide_pair(
        self, search: bool, deadline: float | None, progress: Progress, cores: int
    ) -> Result:
        bounder = Bounder(self._certifier, deadline)
        question = Question(self._relation, self._networks, bounder, self._confirm, self._saturates)
        question.one_pass()
        for part in question.parts:
            part.open[:] &= without_value(part.region, self._joint) is None
        result = None
        try:
            if search and (self._doubt(bounder) or question.rest.regions):
                self._attack(question, bounder)
            if search and not self._doubt(bounder):
                self._split(question, bounder, progress, cores)
        except _Found as found:
            result = Result(Verdict.VIOLATED, 0, reasons.violated(found.pair), (found.pair,))
        unproved, share = self._doubt(bounder), question.decided
        if result is None and unproved:
            result = Result(Verdict.UNKNOWN, 0, unproved)
        elif result is None and question.rest.regions:
            result = self._side_by_side(
                question.rest,
                search,
                search,
                deadline,
                lambda now: progress(replace(now, decided=share + (1 - share) * now.decided)),
                cores,
            )
            unproved = None if result.guaranteed else result.reason
        elif result is None:
            result = Result(Verdict.HOLDS, 0, reasons.HOLDS)
        decided = 0.0 if unproved else share + (1 - share) * result.decided
        return replace(
            result,
            reason=reasons.timeout(decided) if result.verdict is Verdict.TIMEOUT else result.reason,
            margins=tuple(question.margins),
            guaranteed=not unproved,
            decided=decided,
            boxes=max(question.nodes + result.boxes, len(question.parts)),
        )

    def _attack(self, question: Question, bounder: Bounder) -> None:
        """An unproved certifier rules nothing out, so the attack then aims at every case."""
        aims = self._relation.property if self._doubt(bounder) else question.rest
        with suppress(TimeoutError):
            question.sweep()
        if found := self._side_by_side(aims, True, False, bounder.deadline).counterexample:
            raise _Found(found)

    def _split(self, question: Question, bounder: Bounder, progress: Progress, cores: int) -> None:
        if bounder.deadline is not None:
            bounder.deadline -= (1 - OWN_SHARE) * (bounder.deadline - time.monotonic())
        with suppress(TimeoutError):
            question.split_derivatives(progress)
            for part, case in question.open_rises():
                question.show(
                    part, case, partial(self._search_derivative, question, part, bounder, cores)
                )
            question.split_differences(progress)

    def _search_derivative(
        self, question: Question, part: Part, bounder: Bounder, cores: int, rise: Rise
    ) -> bool:
        """That of a smooth network is a network too, whose sign is an ordinary property."""
        if not curved_layer(rise.network) or (network := exact_derivative(rise)) is None:
            return False
        falls = Row({}, {0: Fraction(1)}, Fraction(0), strict=True)
        property = Property(network.input_size, 1, (Region(rise.box, ((*rise.rows, falls),)),))
        verifier = Verifier(
            self._certifier, network, lambda x: evaluate(network, x[None]), self._proofs
        )
        try:
            result = verifier.decide(property, timeout=_left(bounder.deadline), cores=cores)
        except ProgramError:  # The certifier has no rule for a product.
            return False
        question.nodes += result.boxes
        if result.counterexample:
            question.try_lines(part, rise, np.array(result.counterexample.input))
        return result.verdict is Verdict.HOLDS

    def _side_by_side(
        self,
        property: Property,
        attack: bool,
        split: bool,
        deadline: float | None,
        progress: Progress | None = None,
        cores: int = 1,
    ) -> Result:
        verifier = Verifier(self._certifier, self._joint, self._run, self._proofs)
        return verifier.decide(
            property,
            attack=attack,
            split=split,
            timeout=_left(deadline),
            progress=progress,
            cores=cores,
        )

    def _run(self, x: Floats) -> Floats:
        """NaN unless the real networks are unsafe too, since equal runs may round apart."""
        exact, y = cache(lambda: list(map(Fraction, x.tolist()))), evaluate(self._joint, x[None])[0]
        near = (
            case for case in self._unsafe if np.isfinite(y).all() and _is_nearly_met(case, x, y)
        )
        if not any(is_really_met(self._joint, case, exact()) for case in near):
            return np.full(len(y), np.nan)
        return np.concatenate(
            [run(x[own]) for run, own in zip(self._runners, self._places, strict=True)]
        )

    def _confirm(self, region: Region, point: Floats) -> None:
        if found := confirm(self._run, self._joint, region, point):
            raise _Found(found)

    def _by_run(self, found: Counterexample) -> Counterexample:
        inputs = tuple(found.input[k] for own in self._relation.places for k in own)
        runtime = " and ".join(dict.fromkeys(each.replay.runtime for each in self._runners))
        return replace(found, input=inputs, runtime=runtime)

    def _doubt(self, bounder: Bounder) -> str | None:
        rules = sorted(bounder.rules, key=lambda rule: (rule.transformer, rule.operator.name))
        self._proofs = prove_certifier(self._certifier, rules, self._proofs)
        return doubt(rules, self._proofs)


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else deadline - time.monotonic()


def _is_nearly_met(case: Sequence[Row], x: Floats, y: Floats) -> bool:
    room = Fraction(1e-9 * (1 + np.abs(y).max()))
    return all(replace(row, bound=row.bound + room).is_met(x.tolist(), y.tolist()) for row in case)
