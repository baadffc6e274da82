"""A scripted editor: pytest-lsp's client talking to a real `flowcert-lsp` process."""

import asyncio
import sys
import time
from pathlib import Path

import psutil
from lsprotocol import types as lsp
from pytest_lsp import client_capabilities, make_test_lsp_client

from tests.processes import is_alive

PATIENCE = 120


class Editor:
    """Each method runs the client's event loop until it is done, so tests are plain functions."""

    def __init__(self, encoding="utf-16", options=None, capabilities=None, command=None):
        self.encoding = encoding
        self.runner = asyncio.Runner()
        self.client = make_test_lsp_client()
        self.received = []
        self.answer = lambda request: None
        self._listen()
        if capabilities is None:
            capabilities = client_capabilities("neovim@v0.11.0")
            capabilities.general.position_encodings = [encoding]
            capabilities.workspace.code_lens = lsp.CodeLensWorkspaceClientCapabilities(True)
        command = command or [Path(sys.executable).with_name("flowcert-lsp")]
        self.run(self.client.start_io(*map(str, command)))
        params = lsp.InitializeParams(capabilities, initialization_options=options)
        self.capabilities = self.run(self.client.initialize_session(params)).capabilities

    def _listen(self):
        def record(method):
            def handler(params):
                self.received.append((method, params))
                if method in (lsp.WINDOW_SHOW_MESSAGE_REQUEST, "flowcert/pickFile"):
                    return self.answer(params)
                if method == lsp.WORKSPACE_APPLY_EDIT:
                    return lsp.ApplyWorkspaceEditResult(applied=True)
                return None

            self.client.protocol.fm.features[method] = handler

        for method in (
            lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS,
            lsp.WINDOW_SHOW_MESSAGE_REQUEST,
            lsp.WORKSPACE_APPLY_EDIT,
            lsp.WORKSPACE_CODE_LENS_REFRESH,
            lsp.WORKSPACE_INLAY_HINT_REFRESH,
            "flowcert/begun",
            "flowcert/pickFile",
            "flowcert/report",
            "flowcert/rules",
        ):
            record(method)

    @property
    def pid(self):
        return self.client._server.pid

    def workers(self, module=""):
        """The server's live child processes, or those that preload a module."""
        children = psutil.Process(self.pid).children()
        return [each for each in children if is_alive(each) and module in " ".join(each.cmdline())]

    def start(self, command, *arguments):
        params = lsp.ExecuteCommandParams(command, list(arguments))
        return self.send(lsp.WORKSPACE_EXECUTE_COMMAND, params)

    def execute(self, command, *arguments):
        return self.finish(self.start(command, *arguments))

    def run(self, awaitable):
        return self.runner.run(asyncio.wait_for(awaitable, PATIENCE))

    def send(self, method, params):
        """Start a request, for `finish` to wait on."""
        return self.client.protocol.send_request(method, params)

    def finish(self, request):
        return self.run(asyncio.wrap_future(request, loop=self.runner.get_loop()))

    def request(self, method, params):
        return self.finish(self.send(method, params))

    def notify(self, method, params):
        self.client.protocol.notify(method, params)

    def until(self, condition):
        """The first true value of `condition()`."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline, "the server never got there"
            self.run(asyncio.sleep(0.01))
        return value

    def sent(self, method):
        """The parameters of each message of one kind that the server has sent."""
        return [params for name, params in self.received if name == method]

    def close(self):
        if self.client._server.returncode is None:
            self.run(self.client.shutdown_session())
        self.run(self.client.stop())
        self.runner.close()


class File:
    """An open file. In `at` and `range_of`, a `|` in the text to find marks the cursor."""

    def __init__(self, editor, path, text, uri=None):
        self.editor, self.path, self.text, self.version = editor, path, text, 1
        self.uri = uri or path.as_uri()
        self.id = lsp.TextDocumentIdentifier(self.uri)
        item = lsp.TextDocumentItem(self.uri, "constraintflow", 1, text)
        editor.notify(lsp.TEXT_DOCUMENT_DID_OPEN, lsp.DidOpenTextDocumentParams(item))

    def edit(self, text):
        self.text = text
        self._send([lsp.TextDocumentContentChangeWholeDocument(text)])

    def edit_ranges(self, *pairs):
        """Replace each old text by its new one, in one message of incremental changes."""
        changes = []
        for old, new in pairs:
            changes.append(lsp.TextDocumentContentChangePartial(self.range_of(old), new))
            self.text = self.text.replace(old, new, 1)
        self._send(changes)

    def _send(self, changes):
        self.version += 1
        identifier = lsp.VersionedTextDocumentIdentifier(self.version, self.uri)
        params = lsp.DidChangeTextDocumentParams(identifier, changes)
        self.editor.notify(lsp.TEXT_DOCUMENT_DID_CHANGE, params)

    def replace(self, old, new):
        assert old in self.text
        self.edit(self.text.replace(old, new, 1))

    def save(self):
        self.editor.notify(lsp.TEXT_DOCUMENT_DID_SAVE, lsp.DidSaveTextDocumentParams(self.id))

    def close(self):
        self.editor.notify(lsp.TEXT_DOCUMENT_DID_CLOSE, lsp.DidCloseTextDocumentParams(self.id))

    def _width(self, text):
        if self.editor.encoding == "utf-8":
            return len(text.encode())
        return sum(2 if ord(character) > 0xFFFF else 1 for character in text)

    def _position(self, offset):
        lines = self.text[:offset].split("\n")
        return lsp.Position(len(lines) - 1, self._width(lines[-1]))

    def _offset(self, position):
        lines = self.text.split("\n")
        start = sum(len(line) + 1 for line in lines[: position.line])
        line = lines[position.line] if position.line < len(lines) else ""
        widths = [self._width(line[:i]) for i in range(len(line) + 1)]
        return start + widths.index(position.character)

    def at(self, marked):
        return self._position(self.text.index(marked.replace("|", "")) + max(marked.find("|"), 0))

    def range_of(self, marked):
        end = self.text.index(marked.replace("|", "")) + len(marked.replace("|", ""))
        return lsp.Range(self.at(marked), self._position(end))

    def text_of(self, range):
        return self.text[self._offset(range.start) : self._offset(range.end)]

    def applied(self, edits):
        """The text after these edits."""
        text = self.text
        for edit in sorted(edits, key=lambda edit: edit.range.start)[::-1]:
            start, end = self._offset(edit.range.start), self._offset(edit.range.end)
            text = text[:start] + edit.new_text + text[end:]
        return text

    def request(self, method, **fields):
        """Send any `textDocument/` request about this file."""
        params = lsp.METHOD_TO_TYPES[method][2](text_document=self.id, **fields)
        return self.editor.request(method, params)

    def published(self):
        """Each set of diagnostics that the server has sent for this file."""
        sent = self.editor.sent(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        return [params for params in sent if params.uri == self.uri]

    def diagnostics(self):
        """The latest diagnostics of the current text."""
        current = self.editor.until(
            lambda: [p for p in self.published() if p.version == self.version]
        )
        return list(current[-1].diagnostics)

    def hover(self, marked):
        found = self.request(lsp.TEXT_DOCUMENT_HOVER, position=self.at(marked))
        return found and found.contents.value

    def hints(self):
        whole = lsp.Range(lsp.Position(0, 0), self._position(len(self.text)))
        return list(self.request(lsp.TEXT_DOCUMENT_INLAY_HINT, range=whole))

    def lenses(self):
        return list(self.request(lsp.TEXT_DOCUMENT_CODE_LENS))

    def click(self, title):
        """Click the first lens with this in its title, and return the report that it brings."""
        command = next(each.command for each in self.lenses() if title in each.command.title)
        self.editor.execute(command.command, *command.arguments)
        return self.report()

    def report(self):
        shown = [each for each in self.editor.sent("flowcert/report") if each.uri == self.uri]
        return shown[-1].report if shown else None

    def outdated(self):
        """What has changed since the latest report, as the panel asks."""
        basis = self.editor.sent("flowcert/report")[-1].basis
        return self.editor.request("flowcert/outdated", {"basis": basis})

    def states(self):
        """The state of each rule in the gutter, once the server has seen the current text."""
        sent = self.editor.sent("flowcert/rules")
        current = [each for each in sent if (each.uri, each.version) == (self.uri, self.version)]
        return [rule.state for rule in current[-1].rules] if current else None

    def await_states(self, *states):
        self.editor.until(lambda: self.states() == list(states))

    def completions(self, marked):
        return list(self.request(lsp.TEXT_DOCUMENT_COMPLETION, position=self.at(marked)))

    def actions(self, marked):
        context = lsp.CodeActionContext(diagnostics=[])
        method = lsp.TEXT_DOCUMENT_CODE_ACTION
        return list(self.request(method, range=self.range_of(marked), context=context))
