"""The commands behind the lenses of runs and the buttons of their reports."""

import asyncio
import json
import logging
import math
import re
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from flowcert import write_example
from flowcert.answers import wording_of
from flowcert.limits import OutOfTime
from flowcert.reports import Action, Report, Tone, in_words_of, respelt
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.files import refuse_overwriting, write_atomically
from flowcert_language.workers import Worker, WorkerCrashed, WorkerTimeout
from flowcert_server import client
from flowcert_server.basis import Basis, open_or_saved
from flowcert_server.documents import Document
from flowcert_server.runs import completion, jobs, lenses, paths, shares
from flowcert_server.runs.comments import run_comments, spelling, write_comment
from flowcert_server.runs.options import OPERANDS, Kind
from flowcert_server.runs.questions import named_files, question_of
from flowcert_server.runs.runner import Cancelled, Runner, Superseded
from flowcert_server.server import Server
from flowcert_server.stamps import stamps

MOST_REMEMBERED = 32
DOING = {
    Kind.CERTIFY: "Certifying",
    Kind.PRECONDITION: "Deriving a precondition of",
    Kind.COMPARE: "Comparing on",
    Kind.BOUNDS: "Bounding",
    Kind.RADIUS: "Finding the radii of",
}
EXPORT = "flowcert.exportStored"

log = logging.getLogger(__name__)


def register(server: Server) -> Runner:
    runs = Runs(server)
    server.diagnostic_providers.append(paths.diagnostics)
    server.completion_providers.append(completion.completions)
    server.lens_providers.append(lenses.lenses)
    server.lens_providers.append(runs.share_lenses)
    server.save_listeners.append(runs.prepare)
    server.commands(
        {
            "flowcert.run": runs.run,
            "flowcert.runComment": runs.run_comment,
            "flowcert.chooseRun": runs.choose,
            shares.NEURON: runs.show_neuron,
            "flowcert.cancel": runs.cancel,
            "flowcert.export": runs.export,
            EXPORT: runs.export_stored,
            "flowcert.save": runs.save,
            "flowcert.repair": runs.repair,
            "flowcert.writeExample": runs.write_example,
        }
    )
    return runs.runner


class Runs:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.runner = Runner(server)
        self._previous: dict[tuple[str, str, str], bytes] = {}
        self._shares: tuple[str, shares.Shares] | None = None
        self._export: Action | None = None
        self._shown: tuple[Report, Basis] | None = None

    def prepare(self, document: Document) -> None:
        """Load the engine while the user reads, so that the first click is quick."""
        if run_comments(document):
            self.runner.warm()

    def share_lenses(self, document: Document) -> Iterator[lsp.CodeLens]:
        uri, latest = self._shares or (None, None)
        return shares.lenses(document, latest if uri == document.uri else None)

    def _set_shares(self, document: Document, comment: str, rules: tuple[jobs.Share, ...]) -> None:
        if rules or self._shares:
            latest = shares.Shares(document.digest, comment, rules)
            self._shares = (document.uri, latest) if rules else None
            client.refresh(self._server)

    async def cancel(self) -> None:
        self.runner.cancel()

    async def run_comment(self, uri: str, comment: str, place: str) -> None:
        await self.run(uri, lenses.as_it_is_now(open_or_saved(self._server, uri), comment, place))

    async def run(self, uri: str, comment: str) -> None:
        """Do what a run comment says, with the text that is in the editor now."""
        document = open_or_saved(self._server, uri)
        basis = replace(Basis.of(document, comment), files=stamps(named_files(document, comment)))
        turn = self.runner.take_turn()
        client.begin(self._server, comment)
        self._set_shares(document, comment, ())
        try:
            finished = await self._answer(document, comment, turn)
        except Superseded:
            return
        except asyncio.CancelledError:  # The client has cancelled its request.
            if self.runner.is_latest(turn):
                await self._show(document, comment, _failure(Cancelled(), document, comment), basis)
            raise
        except Exception as error:
            finished = jobs.Finished(_failure(error, document, comment))
        if self.runner.is_latest(turn):
            self._set_shares(document, comment, finished.shares)
            report = in_words_of(partial(spelling, comment), finished.report)
            await self._show(
                document, comment, report, replace(basis, files=finished.files | basis.files)
            )

    async def _answer(self, document: Document, comment: str, turn: int) -> jobs.Finished:
        question = question_of(document, comment)
        # Runs that differ in the certifier's settings alone are compared with each other.
        asked = sorted((k, x) for k, x in question.problem.items() if k not in ("set", "optimise"))
        key = document.uri, question.job, repr(asked)
        named = min(question.files, key=lambda each: each.suffix == ".cf")
        title = f"{DOING[question.kind]} {named.name}"
        timeout = question.keywords["timeout"] if question.job == "certify" else math.inf
        try:
            finished = await self.runner.run(
                turn, title, jobs.answer, question, self._previous.get(key), timeout=timeout
            )
        except WorkerTimeout:
            advice = (jobs.limit_advice(timeout),)
            return jobs.Finished(Report("No verdict: the time ran out", Tone.OPEN, comment, advice))
        if finished.result:
            self._previous.pop(key, None)
            remembered = [*self._previous.items(), (key, finished.result)]
            self._previous = dict(remembered[-MOST_REMEMBERED:])
        if question.kind is Kind.PRECONDITION:
            self._export = next((e for e in finished.report.actions if e.command == EXPORT), None)
        return finished

    async def _show(self, document: Document, comment: str, report: Report, basis: Basis) -> None:
        self._shown = report, basis
        again = Action(
            "Run again", *lenses.command_for(document.uri, run_comments(document), comment)
        )
        report = replace(report, actions=(*report.actions, again))
        on_neuron = Action("Show this neuron", shares.NEURON, (document.uri, comment))
        await client.show_report(self._server, document, report, basis, on_neuron=on_neuron)

    async def show_neuron(self, uri: str, comment: str, neuron: str) -> None:
        """One neuron's range and lines, on the problem of a run comment."""
        document = open_or_saved(self._server, uri)
        question = question_of(document, comment).about(neuron, _has_parameters(document))
        title = f"Bounding neuron {neuron}"
        await self._detail(document, comment, "Not shown.", title, jobs.answer, question, None)

    async def _detail(
        self, document: Document, comment: str, refusal: str, title: str, *job: Any
    ) -> None:
        """A report that the user can go back from. A failure leaves the panel as it is."""
        words = partial(in_words_of, partial(spelling, comment))
        basis = Basis.of(document, comment)
        try:
            finished = await self.runner.run(self.runner.take_turn(), title, *job)
        except Superseded:
            return
        except Exception as error:
            reason = words(_failure(error, document, comment)).paragraphs[0]
            self._server.tell(f"{refusal} {reason}", lsp.MessageType.Warning)
            return
        report, basis = words(finished.report), replace(basis, files=finished.files)
        on_neuron = Action("Show this neuron", shares.NEURON, (document.uri, comment))
        await client.show_report(self._server, document, report, basis, True, on_neuron)

    async def choose(self, uri: str) -> None:
        """Ask for a model and a property, run on them, and offer to write that down."""
        document, names = self._server.document(uri), []
        folder = document.path.parent if document.path else None
        for role in ("model", "property"):
            suffixes = OPERANDS[role].suffixes
            found = paths.nearby(document, suffixes)
            name = await client.pick_file(self._server, f"Choose a {role}", folder, suffixes, found)
            if name is None:
                return
            names.append(paths.relative_name(document, name))
        comment = write_comment(*names)
        turn = self.runner.turn + 1
        await self.run(uri, comment)
        if document.is_bundled:
            return
        answer = await client.ask(self._server, "Keep this run as a comment?", ["Write it", "No"])
        written = answer == "Write it" and await self._insert(self._server.document(uri), comment)
        if written and self._server.graphical and self._shown and self.runner.is_latest(turn):
            # From now on the result is that comment's, and so follows its edits.
            report, basis = self._shown
            await self._show(written, comment, report, replace(basis, comment=comment))

    async def _insert(self, document: Document, comment: str) -> Document | None:
        line = document.position(next((f.span.start for f in lenses.flows(document)), 0)).line
        place = lsp.Range(lsp.Position(line, 0), lsp.Position(line, 0))
        text = comment + document.line_ending
        if not await self._server.apply(
            lsp.WorkspaceEdit({document.uri: [lsp.TextEdit(place, text)]})
        ):
            return None
        return document.edited(lsp.TextDocumentContentChangePartial(place, text))

    async def export(self, output: str) -> None:
        """Write the latest precondition, in the format that the file's suffix names."""
        if self._export is None:
            raise InputError("There is no precondition to export. Derive one first.")
        stored, inputs = self._export.arguments
        await self.export_stored(stored, inputs, output)

    async def export_stored(self, stored: str, inputs: str, output: str) -> None:
        """In a process of its own, so that a run goes on."""
        try:
            with Worker() as worker:
                job = partial(jobs.export, stored, self._protected(inputs), Path(output))
                await asyncio.to_thread(worker.call, job)
        except InputError as error:
            words = partial(spelling, "// precondition:")
            raise InputError(respelt(wording_of(error), words)) from None
        self._server.tell(f"Wrote {Path(output).name}.")

    async def save(self, data_uri: str, inputs: str, output: str) -> None:
        refuse_overwriting(Path(output), self._protected(inputs))
        write_atomically(Path(output), b64decode(data_uri.partition(",")[2]))
        self._server.tell(f"Wrote {Path(output).name}.")

    def _protected(self, inputs: str) -> list[Path]:
        certifiers = (each.path for each in self._server.documents.values() if each.path)
        return [*map(Path, json.loads(inputs)), *certifiers]

    async def repair(self, uri: str, model: str, property: str, output: str) -> None:
        """Unless it gives a new model, the counterexample stays one step back in the panel."""
        document = open_or_saved(self._server, uri)
        files = [paths.resolve(document, each) for each in (model, property, output)]
        refuse_overwriting(files[-1], self._protected("[]"))
        title = f"Repairing {files[0].name}"
        await self._detail(document, "", "Not repaired.", title, jobs.repair, uri, *files)

    async def write_example(self, folder: str) -> str:
        return str(write_example(paths.home_expanded(folder)))


def _has_parameters(document: Document) -> bool:
    files = (document.analysis.parsed, *(each.parsed for each in document.analysis.imports))
    return any(token.text == "free" for each in files for token in each.tokens)


def _failure(error: Exception, document: Document, subject: str) -> Report:
    """A report on why a run gave none. A failure never reads as a verdict."""
    match error:
        case Cancelled():
            title, reason = "Cancelled", "It was stopped before it had an answer."
        case OutOfTime():
            title, reason = "No verdict: the time ran out", f"{error} Set another with --timeout."
        case InputError():
            title, reason = "Cannot run", wording_of(error)
        case ProgramError():
            title, reason = "Cannot run", _placed(error, document)
        case WorkerCrashed():
            title = "No verdict: the run was cut short"
            reason = (
                f"The cause: {error}. Check that the machine has memory to spare, and run again."
            )
        case _:
            log.error("A run failed", exc_info=error)
            title = "No verdict: a bug in Flowcert"
            reason = f"{type(error).__name__}: {error}. Please report it, with the server's log."
    return Report(title, Tone.OPEN, subject, (reason,))


def _placed(error: ProgramError, document: Document) -> str:
    """A fault of a baseline comes with its place."""
    if not error.span or re.match(r".+?:\d+:\d+: ", str(error)):
        return str(error)
    return f"{'In ' * (not document.is_local(error.span))}{document.place(error.span)}: {error}"
