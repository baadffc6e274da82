"""The lenses that start a run, and the commands behind them."""

import logging
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from lsprotocol import types as lsp

from flowcert import write_example
from flowcert.answers import wording_of
from flowcert.reports import Action, Report, Tone, in_words_of, respelt
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.files import refuse_overwriting
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_language.workers import WorkerCrashed, WorkerTimeout
from flowcert_server import client
from flowcert_server.documents import Document
from flowcert_server.runs import jobs, paths
from flowcert_server.runs.comments import (
    Kind,
    RunComment,
    parse_comment,
    run_comments,
    spelling,
    write_comment,
)
from flowcert_server.runs.runner import Runner
from flowcert_server.server import Server

DEFAULT_SECONDS = 60
MOST_REMEMBERED = 32
TITLES = {Kind.CERTIFY: "Run certifier", Kind.PRECONDITION: "Derive precondition"}

log = logging.getLogger(__name__)


def register(server: Server) -> Runner:
    runs = Runs(server)
    server.diagnostic_providers.append(paths.diagnostics)
    server.completion_providers.append(paths.completions)
    server.lens_providers.append(lenses)
    server.save_listeners.append(runs.prepare)
    server.commands(
        {
            "flowcert.run": runs.run,
            "flowcert.chooseRun": runs.choose,
            "flowcert.cancel": runs.cancel,
            "flowcert.export": runs.export,
            "flowcert.repair": runs.repair,
            "flowcert.writeExample": runs.write_example,
        }
    )
    return runs.runner


def lenses(document: Document) -> Iterator[lsp.CodeLens]:
    def lens(span: Span, comment: RunComment | None) -> lsp.CodeLens:
        command = lsp.Command(TITLES[Kind.CERTIFY], "flowcert.chooseRun", arguments=[document.uri])
        if comment:
            command = lsp.Command(
                TITLES[comment.kind], "flowcert.run", arguments=[document.uri, comment.text]
            )
        return lsp.CodeLens(document.range(Span(span.start, span.start)), command)

    comments = run_comments(document)
    yield from (lens(comment.span, comment) for comment in comments)
    certifying = [comment for comment in comments if comment.kind is Kind.CERTIFY]
    for flow in _flows(document):
        above = bisect_left(certifying, flow.span, key=lambda comment: comment.span)
        yield lens(flow.span, certifying[max(above - 1, 0)] if certifying else None)


def _flows(document: Document) -> list[tree.Flow]:
    return [each for each in document.analysis.parsed.statements if isinstance(each, tree.Flow)]


class Runs:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.runner = Runner(server)
        self._previous: dict[tuple[str, Path, Path], bytes] = {}
        self._precondition: bytes | None = None

    def prepare(self, document: Document) -> None:
        """Load the engine while the user reads, so that the first click is quick."""
        if run_comments(document):
            self.runner.warm()

    async def cancel(self) -> None:
        self.runner.cancel()

    async def run(self, uri: str, comment: str) -> None:
        """Do what a run comment says, with the text that is in the editor now."""
        document = self._server.document(uri)
        again = Action("Run again", "flowcert.run", (uri, comment))
        if report := await _explained(comment, lambda: self._run(document, comment)):
            report = in_words_of(partial(spelling, comment), report)
            report = replace(report, actions=(*report.actions, again))
            client.show_report(self._server, document, report)

    async def _run(self, document: Document, text: str) -> Report | None:
        if not (comment := parse_comment(text)):
            raise InputError("This is not a run comment. Write `// certify: MODEL PROPERTY`.")
        if problems := paths.problems(document, comment):
            raise InputError(problems[0].message)
        if comment.kind is Kind.CERTIFY:
            return await self._certify(document, comment)
        return await self._derive(document, comment)

    async def _certify(self, document: Document, comment: RunComment) -> Report | None:
        model, property = (
            paths.resolve(document, comment.values(role)[0]) for role in ("model", "property")
        )
        key, timeout = (document.uri, model, property), comment.value("timeout") or DEFAULT_SECONDS
        name = document.path.name if document.path else "untitled"
        job = jobs.Certifying(
            document.uri,
            document.text,
            name,
            model,
            property,
            float(timeout),
            self._previous.get(key),
        )
        try:
            outcome = await self.runner.run(
                f"Certifying {model.name}", jobs.certify, job, timeout=job.timeout
            )
        except WorkerTimeout:
            advice = (jobs.limit_advice(job.timeout),)
            return Report("No verdict: the time ran out", Tone.OPEN, comment.text, advice)
        except ProgramError as error:
            line = f"Line {document.source.position(error.span.start)[0]}: " if error.span else ""
            raise InputError(f"{line}{error}") from None
        if not outcome or not outcome.kept:
            return None
        self._previous.pop(key, None)
        self._previous = dict([*self._previous.items(), (key, outcome.kept)][-MOST_REMEMBERED:])
        return outcome.report

    async def _derive(self, document: Document, comment: RunComment) -> Report | None:
        model = paths.resolve(document, comment.values("model")[0])
        within, epsilon = comment.value("within"), comment.value("epsilon")
        job = jobs.Deriving(
            model,
            paths.test_input(document, comment.values("input")[0]),
            tuple(comment.values("post")),
            paths.resolve(document, within) if within else None,
            float(epsilon) if epsilon else None,
            (document.path or model).parent,
        )
        outcome = await self.runner.run(
            f"Deriving a precondition of {model.name}", jobs.derive, job
        )
        if outcome:
            self._precondition = outcome.kept
        return outcome.report if outcome else None

    async def choose(self, uri: str) -> None:
        """Ask for a model and a property, run on them, and offer to write that down."""
        document, names = self._server.document(uri), []
        folder = document.path.parent if document.path else None
        for role in ("model", "property"):
            suffixes = paths.SUFFIXES[role]
            found = paths.nearby(document, suffixes)
            name = await client.pick_file(self._server, f"Choose a {role}", folder, suffixes, found)
            if name is None:
                return
            names.append(paths.relative_name(document, name))
        comment = write_comment(*names)
        await self.run(uri, comment)
        answer = await client.ask(self._server, "Keep this run as a comment?", ["Write it", "No"])
        if answer == "Write it":
            await self._insert(self._server.document(uri), comment)

    async def _insert(self, document: Document, comment: str) -> None:
        line = document.position(next((f.span.start for f in _flows(document)), 0)).line
        start = lsp.Position(line, 0)
        insertion = lsp.TextEdit(lsp.Range(start, start), comment + document.line_ending)
        edit = lsp.WorkspaceEdit({document.uri: [insertion]})
        await self._server.workspace_apply_edit_async(lsp.ApplyWorkspaceEditParams(edit))

    async def export(self, output: str) -> None:
        """Write the latest precondition, in the format that the file's suffix names."""
        if self._precondition is None:
            raise InputError("There is no precondition to export. Derive one first.")
        try:
            path = await self.runner.run("Exporting", jobs.export, self._precondition, Path(output))
        except InputError as error:
            raise InputError(
                respelt(wording_of(error), partial(spelling, "// precondition:"))
            ) from None
        if path:
            self._server.tell(f"Wrote {path.name}.")

    async def repair(self, uri: str, model: str, property: str, output: str) -> None:
        document = self._server.document(uri)

        async def work() -> Report | None:
            files = [paths.resolve(document, each) for each in (model, property, output)]
            refuse_overwriting(files[-1], [document.path])
            outcome = await self.runner.run(f"Repairing {files[0].name}", jobs.repair, *files)
            return outcome.report if outcome else None

        if report := await _explained(Path(model).name, work):
            client.show_report(self._server, document, in_words_of(partial(spelling, ""), report))

    async def write_example(self, folder: str) -> str:
        return str(write_example(Path(folder)))


async def _explained(subject: str, work: Callable[[], Awaitable[Report | None]]) -> Report | None:
    """The report of a run, or one on why there is none. A failure never reads as a verdict."""
    try:
        return await work()
    except InputError as error:
        title, reason = "Cannot run", wording_of(error)
    except WorkerCrashed as error:
        title = "No verdict: the run was cut short"
        reason = f"The cause: {error}. Check that the machine has memory to spare, and run again."
    except Exception as error:
        log.exception("A run failed")
        title = "No verdict: a bug in Flowcert"
        reason = f"{type(error).__name__}: {error}. Please report it, with the server's log."
    return Report(title, Tone.OPEN, subject, (reason,))
