"""The commands behind the lenses of runs and the buttons of their reports."""

import asyncio
import json
import logging
import math
from base64 import b64decode
from dataclasses import replace
from functools import partial
from pathlib import Path

from lsprotocol import types as lsp

from flowcert import write_example
from flowcert.answers import wording_of
from flowcert.reports import Action, Report, Tone, in_words_of, respelt
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.files import refuse_overwriting, write_atomically
from flowcert_language.workers import Worker, WorkerCrashed, WorkerTimeout
from flowcert_server import client
from flowcert_server.basis import Basis, open_or_saved
from flowcert_server.documents import Document
from flowcert_server.runs import completion, jobs, lenses, paths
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
}
EXPORT = "flowcert.exportStored"

log = logging.getLogger(__name__)


def register(server: Server) -> Runner:
    runs = Runs(server)
    server.diagnostic_providers.append(paths.diagnostics)
    server.completion_providers.append(completion.completions)
    server.lens_providers.append(lenses.lenses)
    server.save_listeners.append(runs.prepare)
    server.commands(
        {
            "flowcert.run": runs.run,
            "flowcert.runComment": runs.run_comment,
            "flowcert.chooseRun": runs.choose,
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
        self._previous: dict[tuple[str, tuple[Path, ...]], bytes] = {}
        self._export: Action | None = None
        self._shown: tuple[Report, Basis] | None = None

    def prepare(self, document: Document) -> None:
        """Load the engine while the user reads, so that the first click is quick."""
        if run_comments(document):
            self.runner.warm()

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
            report = in_words_of(partial(spelling, comment), finished.report)
            await self._show(
                document, comment, report, replace(basis, files=finished.files | basis.files)
            )

    async def _answer(self, document: Document, comment: str, turn: int) -> jobs.Finished:
        question = question_of(document, comment)
        key, title = (
            (document.uri, question.files),
            f"{DOING[question.kind]} {question.files[0].name}",
        )
        timeout = question.keywords["timeout"] if question.kind is Kind.CERTIFY else math.inf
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
        await client.show_report(self._server, document, report, basis)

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
        try:
            files = [paths.resolve(document, each) for each in (model, property, output)]
            refuse_overwriting(files[-1], [document.path])
            title = f"Repairing {files[0].name}"
            finished = await self.runner.run(
                self.runner.take_turn(), title, jobs.repair, uri, *files
            )
        except Superseded:
            return
        except Exception as error:
            failure = in_words_of(partial(spelling, ""), _failure(error, document, model))
            self._server.tell(f"Not repaired. {failure.paragraphs[0]}", lsp.MessageType.Warning)
            return
        report = in_words_of(partial(spelling, ""), finished.report)
        basis = replace(Basis.of(document), files=finished.files)
        await client.show_report(self._server, document, report, basis, detail=True)

    async def write_example(self, folder: str) -> str:
        return str(write_example(paths.home_expanded(folder)))


def _failure(error: Exception, document: Document, subject: str) -> Report:
    """A report on why a run gave none. A failure never reads as a verdict."""
    match error:
        case Cancelled():
            title, reason = "Cancelled", "It was stopped before it had an answer."
        case InputError():
            title, reason = "Cannot run", wording_of(error)
        case ProgramError():
            line = f"Line {document.source.position(error.span.start)[0]}: " if error.span else ""
            title, reason = "Cannot run", f"{line}{error}"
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
