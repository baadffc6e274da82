"""The relations that one command asks about, read from a query or from the user's terms."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from flowcert_engine.certifier import Certifier
from flowcert_engine.data.terms import Pairing, Terms
from flowcert_engine.network.graph import Network
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import Runner
from flowcert_engine.network.source import Model
from flowcert_engine.properties.property import Property
from flowcert_engine.properties.relation import Relation
from flowcert_engine.properties.write import relation_to_vnnlib
from flowcert_engine.relations.queries import models_for, posed
from flowcert_engine.relations.verifier import RelationVerifier
from flowcert_engine.search.proofs import Proofs
from flowcert_engine.search.results import Result, Verdict
from flowcert_engine.search.search import Progress
from flowcert_language.errors import InputError


@dataclass(frozen=True, eq=False)
class Claims:
    """All must hold. `certifier` is called only once it is needed, as it may still be loading."""

    certifier: Callable[[], Certifier]
    models: Sequence[Model]
    networks: Sequence[Network]
    asked: Sequence[tuple[Relation, Pairing]]

    @classmethod
    def of_query(
        cls,
        certifier: Callable[[], Certifier],
        query: Property,
        model: Model,
        named: Mapping[str, Model],
    ) -> Self:
        models = models_for(query, model, named)
        networks = [load_network(each, lambda: certifier().declared) for each in models]
        return cls(certifier, models, networks, [posed(query, networks)])

    @classmethod
    def of_terms(
        cls, certifier: Callable[[], Certifier], terms: Terms, models: Sequence[Model]
    ) -> Self:
        from flowcert_engine.data.relations import read_relations

        networks = [load_network(each, lambda: certifier().declared) for each in models]
        return cls(certifier, models, networks, read_relations(terms, networks, _titles(models)))

    def to_vnnlib(self) -> str:
        if len(self.asked) > 1:
            raise InputError("--save-property writes one query. Give --monotone one input.")
        ((relation, pairing),) = self.asked
        stated, lines = pairing.statement, []
        if stated:
            lines.append(
                f"The asserts describe two runs on inputs {stated.region} where {pairing.broken}."
            )
            for letter, names in (("X", stated.inputs), ("Y", stated.outputs)):
                lines += [f"Entry {k} of {letter} is {name}" for k, name in enumerate(names)]
        return relation_to_vnnlib(
            relation, [len(x.outputs) for x in pairing.runs], "\n".join(lines)
        )

    def decide(
        self,
        search: bool,
        timeout: float | None,
        progress: Progress = lambda status: None,
        cores: int = 1,
        proofs: Proofs | None = None,
    ) -> tuple[Result, Pairing]:
        """The first that is violated, or else undecided. Each has its share of the time."""
        start, runners = (
            time.monotonic(),
            [Runner(x, self.certifier().declared) for x in self.models],
        )
        found: list[tuple[Result, Pairing]] = []
        for number, (relation, pairing) in enumerate(self.asked):
            left = None if timeout is None else start + timeout - time.monotonic()
            result = RelationVerifier(
                self.certifier(), relation, self.networks, runners, proofs
            ).decide(
                search=search,
                timeout=left and left / (len(self.asked) - number),
                progress=progress,
                cores=cores,
            )
            found.append((in_names(result, relation, pairing), pairing))
            if result.verdict is Verdict.VIOLATED:
                return found[-1]
        result, pairing = next((x for x in found if x[0].verdict is not Verdict.HOLDS), found[0])
        if result.verdict is not Verdict.HOLDS and len(found) > 1:
            return replace(
                result, reason=f"It is open whether {pairing.holds}. {result.reason}"
            ), pairing
        together = replace(
            result,
            margins=tuple(margin for each, _ in found for margin in each.margins),
            boxes=sum(each.boxes for each, _ in found),
        )
        return together, replace(pairing, holds=", and ".join(each.holds for _, each in found))


def _titles(models: Sequence[Model]) -> list[str]:
    """As short as tells two models apart."""
    names = [each.name if isinstance(each, Path) else str(each) for each in models]
    choices = (names, [*map(str, models)], ["the model", "the other model"])
    return next(each for each in choices if len(set(each)) == len(each))


def in_names(result: Result, relation: Relation, pairing: Pairing) -> Result:
    def named(text: str) -> str:
        return pairing.in_names(text, relation.places)

    return replace(
        result,
        reason=named(result.reason),
        counterexamples=tuple(
            replace(x, condition=named(x.condition)) for x in result.counterexamples
        ),
        margins=tuple(replace(x, condition=named(x.condition)) for x in result.margins),
    )
