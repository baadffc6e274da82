"""What the server shows to the user and asks of them, in the way that their editor allows.

A client that starts with the option `graphical` gets messages of our own, for a gutter, a panel
and a file picker. Any other gets the same content through standard messages.
"""

import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from flowcert.reports import Action, Report, Tone, as_message, as_panel
from flowcert_language.errors import InputError
from flowcert_server.basis import Basis, what_changed
from flowcert_server.documents import Document
from flowcert_server.server import Server

MOST_CHOICES = 20


def begin(server: Server, subject: str) -> None:
    """A run has started, so the last one's result is no longer the answer."""
    if server.graphical:
        server.protocol.notify("flowcert/begun", {"subject": subject})


async def show_report(
    server: Server,
    document: Document,
    report: Report,
    basis: Basis,
    detail: bool = False,
    on_neuron: Action | None = None,
) -> None:
    """A `detail` is about the report before it, to which the user can go back.

    A click on a neuron's bar does `on_neuron`, with the neuron as its last argument.
    """
    changed = await what_changed(server, basis)
    if server.graphical:
        shown = {
            "uri": document.uri,
            # A file that is closed and opened again counts its versions afresh.
            "version": document.version if server.is_current(document) else None,
            "basis": str(basis),
            "outdated": changed,
            "detail": detail,
            "onNeuron": on_neuron and asdict(on_neuron),
            "report": as_panel(report),
        }
        server.protocol.notify("flowcert/report", shown)
        return
    is_good = report.tone is Tone.GOOD and not changed
    kind = lsp.MessageType.Info if is_good else lsp.MessageType.Warning
    server.tell((f"Out of date: {changed}.\n" if changed else "") + as_message(report), kind)


async def ask(server: Server, question: str, answers: Sequence[str]) -> str | None:
    actions = [lsp.MessageActionItem(answer) for answer in answers]
    chosen = await server.window_show_message_request_async(
        lsp.ShowMessageRequestParams(lsp.MessageType.Info, question, actions)
    )
    return chosen.title if chosen else None


async def pick_file(
    server: Server, title: str, folder: Path | None, suffixes: Sequence[str], candidates: list[str]
) -> str | None:
    """A path from the user. The `candidates` start from `folder`."""
    if server.graphical:
        question = {
            "title": title,
            "folder": folder and str(folder),
            "suffixes": suffixes,
            "candidates": candidates,
        }
        chosen: str | None = await server.protocol.send_request_async("flowcert/pickFile", question)
        return chosen
    if not candidates:
        raise InputError(
            f"There is no {suffixes[0]} file near this one. "
            "Name the run in a comment: `// certify: MODEL PROPERTY`."
        )
    return await ask(server, title, candidates[:MOST_CHOICES])


def refresh(server: Server) -> None:
    """Have the client ask again for its lenses and hints."""
    workspace = server.client_capabilities.workspace
    if workspace and workspace.code_lens and workspace.code_lens.refresh_support:
        server.workspace_code_lens_refresh(None)
    if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
        server.workspace_inlay_hint_refresh(None)


@asynccontextmanager
async def progress_bar(
    server: Server, title: str, cancel: Callable[[], object]
) -> AsyncIterator[Callable[[str, float], None]]:
    """A function that shows a step and the share of it that is done."""
    window, progress = server.client_capabilities.window, server.work_done_progress
    token = uuid.uuid4().hex
    if window and window.work_done_progress:
        with suppress(JsonRpcException):  # A client may refuse, and the run goes on without.
            await progress.create_async(token)
    if token not in progress.tokens:
        yield lambda step, share: None
        return
    progress.tokens[token].add_done_callback(lambda _: cancel())
    progress.begin(token, lsp.WorkDoneProgressBegin(title, cancellable=True, percentage=0))

    def report(step: str, share: float) -> None:
        if token in progress.tokens:
            percentage = int(100 * min(max(share, 0), 1))
            progress.report(token, lsp.WorkDoneProgressReport(message=step, percentage=percentage))

    try:
        yield report
    finally:
        progress.end(token, lsp.WorkDoneProgressEnd())
