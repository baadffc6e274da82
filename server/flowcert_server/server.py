"""The server: its open documents, and the answers that several features give together."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer

from flowcert_language.diagnostics import Diagnostic
from flowcert_language.library import FOLDER, read_certifier
from flowcert_language.source import Span
from flowcert_server.capabilities import APPLY_EDIT, supports
from flowcert_server.diagnostics import to_protocol
from flowcert_server.documents import BUNDLED_SCHEME, Document, real_path
from flowcert_server.protocol import Protocol

# Edits that arrive together are analysed once.
SETTLE_SECONDS = 0.002
PAUSE_SECONDS = 0.4
POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Hover:
    span: Span
    markdown: str


class Server(LanguageServer):
    """A feature adds a provider to a list here, or takes a whole method with `feature`."""

    protocol: Protocol

    def __init__(self) -> None:
        super().__init__(
            "flowcert", version("flowcert"), lsp.TextDocumentSyncKind.Full, protocol_cls=Protocol
        )
        self.documents: dict[str, Document] = {}
        self._published: dict[str, list[Diagnostic]] = {}
        self._typed_in: set[str] = set()
        self.graphical = False
        self.diagnostic_providers: list[Callable[[Document], Iterable[Diagnostic]]] = [
            lambda document: document.analysis.diagnostics,
            lambda document: () if document.uri in self._typed_in else document.hints,
        ]
        self.hover_providers: list[Callable[[Document, int], Hover | None]] = []
        self.hint_providers: list[Callable[[Document], Iterable[lsp.InlayHint]]] = []
        self.lens_providers: list[Callable[[Document], Iterable[lsp.CodeLens]]] = []
        self.action_providers: list[Callable[[Document, Span], Iterable[lsp.CodeAction]]] = []
        self.completion_providers: list[
            Callable[[Document, int], Iterable[lsp.CompletionItem]]
        ] = []
        self.edit_listeners: list[Callable[[Document], None]] = []
        self.save_listeners: list[Callable[[Document], None]] = []  # Opening counts as a save.
        self.close_listeners: list[Callable[[Document], None]] = []
        self.commands({APPLY_EDIT: self.apply})
        _synchronise(self)
        _merge_providers(self)

    def commands(self, handlers: Mapping[str, Callable[..., Awaitable[object]]]) -> None:
        for name, handler in handlers.items():
            self.protocol.fm.commands[name] = handler

    def document(self, uri: str) -> Document:
        if uri not in self.documents:
            raise JsonRpcInvalidParams(f"{uri} is not open. Open it, and try again.")
        return self.documents[uri]

    def open_at(self, path: Path) -> Document | None:
        real = real_path(path)
        return next(
            (d for d in self.documents.values() if d.path and real_path(d.path) == real), None
        )

    def read(self, path: Path) -> str:
        """A certifier's text as the user sees it, saved or not."""
        document = self.open_at(path)
        return document.text if document else read_certifier(path)

    def view(self, path: Path, text: str, encoding: str) -> Document:
        """A file that need not be open, under the address at which the client should show it."""
        if document := self.open_at(path):
            return document if document.text == text else replace(document, text=text)
        uri = path.absolute().as_uri()
        if self.graphical and path.parent == FOLDER:
            uri = BUNDLED_SCHEME + uri.removeprefix("file")
        return Document(uri, 0, text, encoding, self.read)

    def locate(self, document: Document, span: Span) -> lsp.Location:
        """The place of a span, in the document or in a file that it imports."""
        file = document.analysis.source.file(span.start)
        if file.start and file.path:
            document = self.view(file.path, file.text, document.encoding)
            span = Span(span.start - file.start, span.end - file.start)
        return lsp.Location(document.uri, document.range(span))

    def renew_importers(self, changed: Document | None = None) -> list[Document]:
        """Replaces each document whose imports read otherwise now, or just the `changed` one."""
        among = [real_path(path) for path in [changed.path] if path] if changed else None
        stale = [each for each in self.documents.values() if each.imports_changed(among)]
        self.documents |= {each.uri: replace(each) for each in stale}
        return [self.documents[each.uri] for each in stale]

    def is_current(self, document: Document) -> bool:
        return self.documents.get(document.uri) is document

    def diagnostics(self, document: Document) -> list[Diagnostic]:
        return [each for provider in self.diagnostic_providers for each in provider(document)]

    def tell(self, message: str, kind: lsp.MessageType = lsp.MessageType.Info) -> None:
        self.protocol.tell(message, kind)

    async def apply(self, edit: lsp.WorkspaceEdit) -> bool:
        return (await self.workspace_apply_edit_async(lsp.ApplyWorkspaceEditParams(edit))).applied

    def publish(self, document: Document) -> None:
        self._published[document.uri] = diagnostics = self.diagnostics(document)
        found = [to_protocol(document, each, self.locate) for each in diagnostics]
        if not supports(self.client_capabilities, "publish_diagnostics.related_information"):
            for each in found:
                each.related_information = None
        self.text_document_publish_diagnostics(
            lsp.PublishDiagnosticsParams(document.uri, found, document.version)
        )

    def withdraw(self, uri: str) -> None:
        self._published.pop(uri, None)
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))

    def announce(self, document: Document, listeners: list[Callable[[Document], None]]) -> None:
        if self.is_current(document):
            if listeners is self.save_listeners:
                self._typed_in.discard(document.uri)
            for listener in listeners:
                listener(document)
            self.publish(document)

    def announce_edit(self, document: Document) -> None:
        """Its importers are replaced at once, so that no answer rests on its old text."""
        loop = asyncio.get_running_loop()
        for each in (document, *self.renew_importers(document)):
            self._typed_in.add(each.uri)
            loop.call_later(SETTLE_SECONDS, self._announce_typing, each)

    def _announce_typing(self, document: Document) -> None:
        """Hints take half as long again as errors to find, so they wait for a pause."""
        self.announce(document, self.edit_listeners)
        asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._add_hints, document)

    def _add_hints(self, document: Document) -> None:
        if self.is_current(document):
            self._typed_in.discard(document.uri)
            self._publish_if_changed(document)

    def _publish_if_changed(self, document: Document) -> None:
        if self.diagnostics(document) != self._published.get(document.uri):
            self.publish(document)

    def notice_disk(self) -> None:
        """An imported file that another program has changed counts as saved."""
        for each in self.renew_importers():
            self.announce(each, self.save_listeners)

    def watch_disk(self) -> None:
        """By polling, since not every client watches files, and none those outside its folders."""
        asyncio.get_running_loop().call_later(POLL_SECONDS, self.watch_disk)
        self.notice_disk()
        for document in list(self.documents.values()):  # A run comment's file may come or go.
            self._publish_if_changed(document)

    def announce_save(self, uri: str) -> None:
        """A file's importers are proved again with it, and so are any whose imports changed."""
        renewed, saved = self.renew_importers(), self.documents.get(uri)
        path = saved and saved.path and real_path(saved.path)
        for each in list(self.documents.values()):
            if each is saved or each in renewed or path in each.imported:
                self.announce(each, self.save_listeners)


def _synchronise(server: Server) -> None:
    @server.feature(lsp.INITIALIZE)
    def initialize(params: lsp.InitializeParams) -> None:
        options = params.initialization_options
        server.graphical = isinstance(options, dict) and options.get("graphical") is True
        server.watch_disk()

    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    def did_open(params: lsp.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        encoding = lsp.PositionEncodingKind(server.workspace.position_encoding).value
        server.documents[item.uri] = Document(
            item.uri, item.version, item.text, encoding, server.read
        )
        server.announce_save(item.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def did_change(params: lsp.DidChangeTextDocumentParams) -> None:
        item = params.text_document
        document = reduce(Document.edited, params.content_changes, server.document(item.uri))
        document = server.documents[item.uri] = replace(document, version=item.version)
        server.announce_edit(document)

    @server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
    def did_save(params: lsp.DidSaveTextDocumentParams) -> None:
        server.announce_save(server.document(params.text_document.uri).uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def did_close(params: lsp.DidCloseTextDocumentParams) -> None:
        if document := server.documents.pop(params.text_document.uri, None):
            for listener in server.close_listeners:
                listener(document)
            server.withdraw(document.uri)
            server.announce_save(document.uri)


def _merge_providers(server: Server) -> None:
    @server.feature(lsp.TEXT_DOCUMENT_HOVER)
    def hover(params: lsp.HoverParams) -> lsp.Hover | None:
        document = server.document(params.text_document.uri)
        offset = document.offset(params.position)
        found = [
            each for provider in server.hover_providers if (each := provider(document, offset))
        ]
        if not found:
            return None
        text = "\n\n---\n\n".join(each.markdown for each in found)
        narrowest = min((each.span for each in found), key=lambda span: span.end - span.start)
        return lsp.Hover(
            lsp.MarkupContent(lsp.MarkupKind.Markdown, text), document.range(narrowest)
        )

    @server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
    def hints(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
        document = server.document(params.text_document.uri)
        found = (each for provider in server.hint_providers for each in provider(document))
        return [each for each in found if params.range.start <= each.position <= params.range.end]

    @server.feature(lsp.TEXT_DOCUMENT_CODE_LENS)
    def lenses(params: lsp.CodeLensParams) -> list[lsp.CodeLens]:
        document = server.document(params.text_document.uri)
        return [each for provider in server.lens_providers for each in provider(document)]

    @server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION)
    def actions(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
        document = server.document(params.text_document.uri)
        span = document.span(params.range)
        return [each for provider in server.action_providers for each in provider(document, span)]

    @server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(["[", ".", "/"]))
    def completions(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        document = server.document(params.text_document.uri)
        offset = document.offset(params.position)
        providers = server.completion_providers
        return [each for provider in providers for each in provider(document, offset)]
