"""LSP 3.17, with clients that are strict or know little."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from lsprotocol import types as lsp

from tests.server.editor import Editor, File

NOWHERE = {"textDocument": {"uri": "file:///a.cf"}, "position": {"line": 0, "character": 0}}
INITIALIZE = {"id": "start", "method": "initialize", "params": {"capabilities": {}}}


def converse(*messages):
    """The exit status, and each request's error code."""
    bodies = (json.dumps({"jsonrpc": "2.0"} | each) for each in messages)
    done = subprocess.run(
        [Path(sys.executable).with_name("flowcert-lsp"), "--stdio"],
        input="".join(f"Content-Length: {len(each)}\r\n\r\n{each}" for each in bodies).encode(),
        capture_output=True,
        timeout=120,
    )
    replies = map(json.loads, re.split(rb"Content-Length.*?\r\n\r\n", done.stdout, flags=re.S)[1:])
    codes = {each["id"]: each.get("error", {}).get("code") for each in replies if "id" in each}
    return done.returncode, codes


def hover(name, params=NOWHERE):
    return {"id": name, "method": "textDocument/hover", "params": params}


def test_a_request_out_of_turn_gets_the_error_that_the_protocol_names():
    status, codes = converse(
        hover("early"),
        INITIALIZE,
        INITIALIZE | {"id": "twice"},
        hover("malformed", {}),
        {"id": "stop", "method": "shutdown"},
        hover("late"),
        {"method": "exit"},
    )
    assert status == 0
    assert codes == {
        "early": -32002,
        "start": None,
        "twice": -32600,
        "malformed": -32602,
        "stop": None,
        "late": -32600,
    }


def test_an_exit_without_a_shutdown_is_a_failure():
    assert converse(INITIALIZE, {"method": "exit"})[0] == 1


def test_only_the_kinds_of_action_that_are_asked_for_come(open_file, certifier):
    file = open_file(certifier.replace("chord(prev)", "chrod(prev)"))

    def count(*only):
        context = lsp.CodeActionContext([], list(only))
        where = file.range_of("chrod")
        return len(file.request(lsp.TEXT_DOCUMENT_CODE_ACTION, range=where, context=context))

    assert (count("quickfix"), count("refactor", "source"), count("quick")) == (1, 0, 0)


def test_a_client_gets_no_form_that_it_did_not_ask_for(certifier, tmp_path):
    plain = lsp.ClientCapabilities(lsp.WorkspaceClientCapabilities(apply_edit=True))
    with closing(Editor(capabilities=plain)) as editor:
        file = File(editor, tmp_path / "a.cf", certifier.replace("chord(prev)", "chrod(prev)"))
        shown = file.request(lsp.TEXT_DOCUMENT_HOVER, position=file.at("func l|east")).contents
        assert shown.kind == lsp.MarkupKind.PlainText
        assert shown.value.startswith("func least(")

        items = file.completions("c * n[|l]")
        assert {each.documentation.kind for each in items} == {lsp.MarkupKind.PlainText}
        [signature] = file.request(
            lsp.TEXT_DOCUMENT_SIGNATURE_HELP, position=file.at("flow(|")
        ).signatures
        assert signature.documentation.kind == lsp.MarkupKind.PlainText
        assert all(each.label in signature.label for each in signature.parameters)

        symbols = {each.name: each for each in file.request(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)}
        assert symbols["Relu"].container_name == "deeppoly"
        assert max(each.kind for each in symbols.values()) <= lsp.SymbolKind.Array

        [command] = file.actions("chrod")
        editor.execute(command.command, *command.arguments)
        [request] = editor.sent(lsp.WORKSPACE_APPLY_EDIT)
        assert file.applied(request.edit.changes[file.uri]) == certifier
