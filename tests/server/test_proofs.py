import re
import time
import uuid
from base64 import b64decode
from contextlib import closing, contextmanager
from xml.etree import ElementTree

import psutil
import pytest
from lsprotocol import types as lsp

from flowcert_engine.example import write_example
from tests.processes import is_alive
from tests.server.editor import Editor, File

PROVER = "flowcert_language.soundness"
SOUND, UNSOUND = "(x - x[l])", "(x + x[l])"
SVG = "{http://www.w3.org/2000/svg}"


def uncached(text):
    """The same certifier, with a Relu rule that the prover has never seen."""
    return text.replace("chord", f"chord{uuid.uuid4().hex[:8]}")


def plot_in(hover):
    return ElementTree.fromstring(b64decode(re.search(r"base64,([^)]*)", hover)[1]))


@contextmanager
def frozen_provers(editor):
    """Until the block ends, a proof that has started is certain to be under way."""
    workers = editor.workers(PROVER)
    for worker in workers:
        worker.suspend()
    try:
        yield workers
    finally:
        for worker in filter(is_alive, workers):
            worker.resume()


def test_rules_are_proved_on_opening(open_file, certifier):
    file = open_file(certifier)
    file.await_states("proved", "proved")
    assert [each.command.title for each in file.lenses()][:2] == ["Affine proved", "Relu proved"]
    assert file.diagnostics() == []
    plot = plot_in(file.hover("R|elu ->"))
    assert plot.findall(f"{SVG}polyline")
    assert not plot.findall(f"{SVG}circle")
    assert "base64" not in file.hover("A|ffine ->")


def test_a_broken_rule_is_stale_then_refuted_then_mended(open_file, certifier):
    file = open_file(certifier)
    file.await_states("proved", "proved")
    file.replace(SOUND, UNSOUND)
    file.await_states("proved", "stale")
    assert file.diagnostics() == []
    file.save()
    file.await_states("proved", "refuted")
    [error] = file.diagnostics()
    assert error.code == "refuted"
    assert UNSOUND in file.text_of(error.range)
    [hint] = [each for each in file.hints() if each.kind is None]
    assert hint.position == file.at("(x + x[l]);|")
    assert len(hint.label) <= 43
    assert re.match(r"prev=\S+, prev\[l\]=-\d", hint.label)
    hover = file.hover("(|x + x[l])").replace("\N{NO-BREAK SPACE}", " ")
    assert all(f"{name} = " in hover for name in ("prev", "prev[l]", "prev[u]", "curr[U]"))
    assert plot_in(hover).findall(f"{SVG}circle")
    assert file.click("Relu refuted").title == "Refuted"
    file.replace(UNSOUND, SOUND)
    file.await_states("proved", "stale")
    assert file.diagnostics() == []
    assert file.click("Relu stale").title == "Proved"
    file.await_states("proved", "proved")


def test_a_counterexample_follows_its_expression_past_emoji_tabs_and_crlf(open_file, certifier):
    file = open_file(certifier.replace(SOUND, UNSOUND))
    file.await_states("proved", "refuted")
    blamed = file.text_of(file.diagnostics()[0].range)
    file.edit(
        "// \U0001f600\r\n\r\n" + file.text.replace("\n", "\r\n").replace("func ", "\tfunc\t")
    )
    file.await_states("proved", "refuted")
    assert file.text_of(file.diagnostics()[0].range) == blamed


def test_no_verdict_is_shown_while_the_file_has_an_error(open_file, certifier):
    file = open_file(certifier.replace(SOUND, UNSOUND))
    file.await_states("proved", "refuted")
    file.replace("func most(", "func most((")
    file.await_states("stale", "stale")
    assert "refuted" not in [each.code for each in file.diagnostics()]


@pytest.mark.parametrize(
    ("old", "new", "states"),
    [
        ("c * n[l] : c * n[u]", "c * n[u] : c * n[l]", ("stale", "proved")),
        ("curr <= curr[u],", "curr < curr[u],", ("stale", "stale")),
        ("// DeepPoly", "\n// Mine", ("proved", "proved")),
    ],
)
def test_an_edit_outdates_just_the_rules_that_rest_on_it(open_file, certifier, old, new, states):
    file = open_file(certifier)
    file.await_states("proved", "proved")
    file.replace(old, new)
    assert file.editor.until(file.states) == list(states)


def test_a_proof_of_a_closed_file_never_reaches_its_successor(editor, open_file, certifier):
    open_file(certifier).await_states("proved", "proved")
    text = uncached(certifier)
    with frozen_provers(editor):
        old = open_file(text)
        old.await_states("proved", "checking")
        old.close()
        File(editor, old.path, text.replace(SOUND, UNSOUND))
    old.await_states("proved", "refuted")
    shown = [each for each in editor.sent("flowcert/rules") if each.uri == old.uri]
    assert "proved" not in [each.rules[1].state for each in shown]


def test_a_client_with_no_capabilities_proves_and_runs_an_untitled_file(certifier, tmp_path):
    folder = tmp_path / "my c\u00e9rtifiers"
    write_example(folder)
    with closing(Editor(capabilities=lsp.ClientCapabilities())) as editor:
        file = File(editor, None, certifier.replace(SOUND, UNSOUND), "untitled:Untitled-1")
        editor.until(lambda: "refuted" in [each.code for each in file.diagnostics()])
        file.click("Run certifier")
        assert "Save it first" in editor.client.messages[-1].message
        paths = f'"{folder}/nets/digits.onnx" "{folder}/specs/seven.vnnlib"'
        file.edit_ranges((UNSOUND, SOUND), ("nets/digits.onnx specs/seven.vnnlib", paths))
        file.click("Run certifier")
        assert editor.client.messages[-1].message.startswith("Holds: untitled on digits.onnx")
        assert {method for method, _ in editor.received} == {lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS}


def test_a_shape_that_inputs_cannot_meet_proves_nothing(open_file, certifier):
    file = open_file(certifier.replace("curr <= curr[u],", "curr <= curr[u], curr[u] < curr[l],"))
    file.await_states("unknown", "unknown")
    file.editor.until(lambda: "unmeetable-shape" in [each.code for each in file.diagnostics()])


def test_a_burst_of_edits_and_saves_never_shows_a_verdict_on_other_text(
    editor, open_file, certifier
):
    file = open_file(certifier)
    file.await_states("proved", "proved")
    sound = {1: True}
    with frozen_provers(editor):
        file.edit(uncached(certifier))
        sound[file.version] = True
        file.save()
        file.await_states("proved", "checking")
        assert file.hover("l|east(Neuron")
    for step in range(40):
        file.edit(uncached(certifier.replace(SOUND, SOUND if step % 2 else UNSOUND)))
        sound[file.version] = bool(step % 2)
        if step % 3 == 0:
            file.save()
        if step % 9 == 0:
            file.await_states("proved", "proved" if step % 2 else "refuted")
    file.await_states("proved", "proved")
    shown = [each for each in editor.sent("flowcert/rules") if each.uri == file.uri]
    verdicts = {(sound[each.version], each.rules[1].state) for each in shown}
    settled = {pair for pair in verdicts if pair[1] not in ("stale", "checking")}
    assert settled == {(True, "proved"), (False, "refuted")}
    assert not any(each.diagnostics for each in file.published() if sound[each.version])


def test_a_killed_prover_is_no_verdict_and_the_next_save_works(editor, open_file, certifier):
    file = open_file(certifier)
    file.await_states("proved", "proved")
    with frozen_provers(editor) as workers:
        file.edit(uncached(certifier))
        file.save()
        file.await_states("proved", "checking")
        time.sleep(0.3)  # For the job to reach its worker.
        for worker in workers:
            worker.kill()
    file.await_states("proved", "unknown")
    [warning] = file.diagnostics()
    assert (warning.code, warning.severity) == ("unknown", lsp.DiagnosticSeverity.Warning)
    assert "stopped" in warning.message
    file.save()
    file.await_states("proved", "proved")


def test_a_plain_client_gets_everything_and_a_kill_leaves_nothing(own_editor, certifier, tmp_path):
    file = File(own_editor, tmp_path / "a.cf", "// \u00e9\n" + certifier.replace(SOUND, UNSOUND))
    [error] = own_editor.until(file.diagnostics)
    assert UNSOUND in file.text_of(error.range)
    assert "prev[l] = " in error.message
    hover = file.hover("R|elu ->")
    assert "prev[l] = " in hover
    assert "base64" not in hover
    file.replace(UNSOUND, SOUND)
    file.click("Run certifier")
    assert own_editor.client.messages[-1].message.startswith("Holds: a.cf on digits.onnx")
    assert not [method for method, _ in own_editor.received if method.startswith("flowcert/")]

    server, workers = psutil.Process(own_editor.pid), own_editor.workers()
    if psutil.LINUX:
        libraries = " ".join(each.path for each in server.memory_maps())
        assert not re.search(r"/(z3|numpy|onnx\w*)/", libraries)
    assert len(workers) >= 2
    server.kill()
    own_editor.until(lambda: not any(map(is_alive, workers)))


@pytest.mark.parametrize("farewell", ["exit", "closed input"])
def test_the_server_ends_with_its_client_even_during_a_run(
    own_editor, certifier, tmp_path, farewell
):
    file = File(own_editor, tmp_path / "a.cf", certifier)
    [engine] = own_editor.until(lambda: own_editor.workers("flowcert_server.runs"))
    engine.suspend()
    run = next(each.command for each in file.lenses() if each.command.title == "Run certifier")
    own_editor.start(run.command, *run.arguments)
    own_editor.until(lambda: any(own_editor.client.progress_reports.values()))
    processes = [psutil.Process(own_editor.pid), *own_editor.workers()]
    if farewell == "exit":
        own_editor.run(own_editor.client.shutdown_session())
    else:
        own_editor.client._server.stdin.close()
    own_editor.until(lambda: own_editor.client._server.returncode is not None)
    own_editor.until(lambda: not any(map(is_alive, processes)))
