"""Proving a file when it is opened or saved, and telling the client of each verdict as it comes."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from lsprotocol import types as lsp

from flowcert_language.diagnostics import Diagnostic
from flowcert_language.errors import InputError
from flowcert_language.program import Program, Rule
from flowcert_language.soundness.service import Prover
from flowcert_language.soundness.verdicts import RuleResult, Verdict
from flowcert_server import client
from flowcert_server.basis import Basis
from flowcert_server.documents import Document
from flowcert_server.proofs import views
from flowcert_server.proofs.knowledge import Knowledge, RuleState
from flowcert_server.server import Hover, Server

# Verdicts that come together, as from the cache, reach the client together.
GATHER_SECONDS = 0.005
SETTLED = (Verdict.PROVED, Verdict.REFUTED)


def register(server: Server) -> Prover:
    proofs = Proofs(server)
    server.save_listeners.append(proofs.start)
    server.edit_listeners.append(lambda document: proofs.schedule_update(document.uri))
    server.close_listeners.append(proofs.forget)
    server.diagnostic_providers.append(proofs.diagnostics)
    server.lens_providers.append(proofs.lenses)
    server.hint_providers.append(proofs.hints)
    server.hover_providers.insert(0, proofs.hover)
    server.commands({"flowcert.prove": proofs.prove, "flowcert.explain": proofs.explain})
    return proofs.prover


@dataclass
class OpenFile:
    """`cancel` ends the latest proof. `changed` holds if the client has not heard of a verdict."""

    knowledge: Knowledge = field(default_factory=Knowledge)
    cancel: threading.Event = field(default_factory=threading.Event)
    update_due: bool = False
    changed: bool = False
    states: list[str] = field(default_factory=list)
    updated: asyncio.Event = field(default_factory=asyncio.Event)


class Proofs:
    """Everything here runs on the event loop, except `work`."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.prover = Prover()
        self._files: dict[str, OpenFile] = {}

    def _knowledge(self, document: Document) -> Knowledge:
        return self._files[document.uri].knowledge

    def start(self, document: Document) -> None:
        if not self._files:
            self.prover.warm()
        file = self._files.setdefault(document.uri, OpenFile())
        self.schedule_update(document.uri, changed=True)
        if not (program := document.analysis.program):
            return
        known = file.knowledge
        results = ((rule, known.result(program, rule)) for rule in program.rules)
        rules = [rule for rule, result in results if not result or result.verdict not in SETTLED]
        if rules and known.checking == {known.outline(program, rule).key for rule in rules}:
            return  # Saving again does not restart a slow proof.
        file.cancel.set()
        file.cancel = threading.Event()
        known.begin(program, rules)
        self._launch(document.uri, file, program, rules)

    def _launch(self, uri: str, file: OpenFile, program: Program, rules: list[Rule]) -> None:
        loop, cancel, known = asyncio.get_running_loop(), file.cancel, file.knowledge
        outlines = {(r.transformer, r.operator.name): known.outline(program, r) for r in rules}

        def record(change: Callable[..., None], *arguments: Any) -> None:
            if not cancel.is_set():
                change(*arguments)
                self.schedule_update(uri, changed=True)

        def learn(result: RuleResult) -> None:
            proved = outlines[result.transformer, result.operator]
            loop.call_soon_threadsafe(record, known.learn, proved, result)

        def work() -> None:
            unanswered = {(rule.transformer, rule.operator.name): rule for rule in rules}
            try:
                for result in self.prover.prove(program, rules, cancel):
                    learn(result)
                    del unanswered[result.transformer, result.operator]
                errors = self.prover.shape_errors(program, cancel)
                loop.call_soon_threadsafe(record, known.learn_shape, program, errors)
            except Exception as failure:
                if loop.is_closed():
                    return
                reason = f"a bug in Flowcert ({type(failure).__name__}: {failure})"
                for rule in unanswered.values():
                    learn(RuleResult.of(rule, Verdict.UNKNOWN, reason=reason))
                raise

        threading.Thread(target=work, daemon=True).start()

    def forget(self, document: Document) -> None:
        file = self._files.pop(document.uri)
        file.cancel.set()
        file.updated.set()

    def schedule_update(self, uri: str, changed: bool = False) -> None:
        file = self._files[uri]
        file.changed |= changed
        if not file.update_due:
            file.update_due = True
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self._update, uri, file)

    def _update(self, uri: str, file: OpenFile) -> None:
        if self._files.get(uri) is not file:
            return
        server, document = self._server, self._server.documents[uri]
        changed, file.changed, file.update_due = file.changed, False, False
        states = file.knowledge.states(document)
        before, file.states = file.states, [state.name for state in states]
        file.updated.set()
        if changed:
            server.publish(document)
        if changed or before != file.states:
            client.refresh(server)
        if server.graphical:
            rules = [
                {
                    "line": document.position(state.span.start).line,
                    "state": state.name,
                    "inherited": state.is_inherited,
                }
                for state in states
            ]
            params = {"uri": uri, "version": document.version, "rules": rules}
            server.protocol.notify("flowcert/rules", params)

    def diagnostics(self, document: Document) -> list[Diagnostic]:
        if not (program := document.analysis.program):
            return []
        known, graphical = self._knowledge(document), self._server.graphical
        found = (views.diagnostics(document, each, graphical) for each in known.failures(document))
        return [*chain.from_iterable(found), *known.shape_errors(program)]

    def lenses(self, document: Document) -> list[lsp.CodeLens]:
        return [*views.lenses(document, self._knowledge(document).states(document))]

    def hints(self, document: Document) -> list[lsp.InlayHint]:
        failures = self._knowledge(document).failures(document)
        return [hint for each in failures if (hint := views.hint(document, each))]

    def hover(self, document: Document, offset: int) -> Hover | None:
        if not (program := document.analysis.program):
            return None
        known = self._knowledge(document)
        named = (
            rule for rule in program.rules if rule.name_span.start <= offset < rule.name_span.end
        )
        own = (each for each in (known.state(document, r) for r in named) if not each.is_inherited)
        places = [(state, state.span) for state in own]
        places += [(each, views.squiggle(document, each)) for each in known.failures(document)]
        for state, span in places:
            if span.start <= offset < span.end:
                on_squiggle = state.name != "proved" and span == views.squiggle(document, state)
                text = views.explanation(program, state, self._server.graphical, on_squiggle)
                return Hover(span, text)
        return None

    async def prove(self, uri: str) -> None:
        document = self._server.document(uri)
        if document.analysis.program is None:
            raise InputError("The file has an error, so nothing can be proved. Mend that first.")
        self.start(document)

    async def explain(self, uri: str, transformer: str, operator: str) -> None:
        """Report on a rule as it is now, which is proved first if it is stale.

        With no `operator`, it reports on all the rules that the transformer inherits.
        """

        def names() -> set[str]:
            return {each.name for each in self._states(uri, transformer, operator)}

        if "stale" in names():
            await self.prove(uri)
        while "checking" in names():
            self._files[uri].updated.clear()
            await self._files[uri].updated.wait()
            if uri not in self._files:
                return
        document, states = self._server.document(uri), self._states(uri, transformer, operator)
        if document.analysis.program:
            report = (
                views.report(document, states[0]) if operator else views.summary(document, states)
            )
            await client.show_report(self._server, document, report, Basis.of(document))

    def _states(self, uri: str, transformer: str, operator: str) -> list[RuleState]:
        document = self._server.document(uri)
        states = [
            each
            for each in self._knowledge(document).states(document)
            if each.transformer == transformer
            and (each.operator == operator if operator else each.is_inherited)
        ]
        if not states:
            raise InputError(f"There is no {operator or 'inherited'} rule of {transformer} here.")
        return states
