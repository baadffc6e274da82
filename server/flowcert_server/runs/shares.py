"""Each rule's share of the margin that the latest run lost, in a lens above the rule."""

from collections.abc import Iterator
from dataclasses import dataclass

from lsprotocol import types as lsp

from flowcert_server.documents import Document
from flowcert_server.proofs.places import place_of
from flowcert_server.runs.jobs import Share

NEURON = "flowcert.showNeuron"
# A smaller share of an inherited rule would only crowd its transformer's line.
LEAST_INHERITED = 0.005


@dataclass(frozen=True)
class Shares:
    """They are shown only on the code with this `digest`."""

    digest: str
    comment: str
    rules: tuple[Share, ...]


def lenses(document: Document, shares: Shares | None) -> Iterator[lsp.CodeLens]:
    if not shares or shares.digest != document.digest or not document.analysis.program:
        return
    rules = {(r.transformer, r.operator.name): r for r in document.analysis.program.rules}
    for each in shares.rules:
        rule = rules.get((each.transformer, each.operator))
        if rule and (document.is_local(rule.span) or each.share >= LEAST_INHERITED):
            title = f"{each.operator}: {each.share:.0%} of the last run's lost margin"
            command = lsp.Command(title, "")
            if each.neuron:
                arguments = [document.uri, shares.comment, each.neuron]
                command = lsp.Command(title, NEURON, arguments=arguments)
            yield lsp.CodeLens(document.range(place_of(document, rule)), command)
