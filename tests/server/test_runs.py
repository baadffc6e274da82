import io
import json
from base64 import b64decode
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from lsprotocol import types as lsp
from onnx import helper, numpy_helper, save
from pygls.exceptions import JsonRpcRequestCancelled

from tests.processes import is_alive
from tests.server.editor import File

ENGINE = "flowcert_server.runs"
SEVEN = "// certify: nets/digits.onnx specs/seven.vnnlib"
TINY = "// certify: nets/tiny.onnx specs/tiny.vnnlib"


def section(report, title):
    return next(each for each in report.sections if each.title.startswith(title))


def press(editor, report, title):
    action = next(each for each in report.actions if each.title == title)
    editor.execute(action.command, *action.arguments, *filter(None, [action.file]))
    return action.file


def start_stuck_run(editor, file):
    """A run whose worker is frozen, so that it is certain to be under way."""
    [worker] = editor.until(lambda: editor.workers(ENGINE))
    worker.suspend()
    editor.client.progress_reports.clear()
    request = editor.start("flowcert.run", file.uri, SEVEN)
    [token] = editor.until(
        lambda: [t for t, steps in editor.client.progress_reports.items() if steps]
    )
    return worker, request, token


def test_the_panel_agrees_with_the_terminal(open_file, certifier, flowcert, tmp_path):
    report = open_file(certifier).click("Run certifier")
    files = ("certifier.cf", "nets/digits.onnx", "specs/seven.vnnlib")
    bounds = json.loads(flowcert("bounds", *files, "--json", cwd=tmp_path).stdout)
    assert (report.title, report.tone) == ("Holds", "good")
    shown = [bar.interval for bar in section(report, "Output bounds").bars]
    assert np.allclose(shown, np.transpose([bounds["lower"], bounds["upper"]]), rtol=1e-9)
    assert [bar.tone for bar in section(report, "Margins").bars] == ["good"] * 9
    assert len(section(report, "Width by layer").bars) == 6


def test_a_run_takes_the_unsaved_text_and_shows_the_change(open_file, certifier):
    file = open_file(certifier)
    before = section(file.click("Run certifier"), "Output bounds").bars
    file.replace("chord(prev))", "prev[u])")
    after = section(file.click("Run certifier"), "Output bounds").bars
    assert [bar.previous for bar in after] == [bar.interval for bar in before]
    assert all(bar.change.endswith("wider") for bar in after)


def test_an_unsound_certifier_never_holds(open_file, certifier):
    report = open_file(certifier.replace("(x - x[l])", "(x + x[l])")).click("Run certifier")
    assert (report.title, report.tone) == ("Unknown", "open")
    assert "Relu" in report.paragraphs[0]
    assert all(bar.tone != "good" for each in report.sections for bar in each.bars)


def test_the_witness_of_an_image_is_a_picture_that_can_be_saved(
    editor, open_file, certifier, tmp_path
):
    from PIL import Image

    report = open_file(certifier.replace("seven.", "seven_wide.")).click("Run certifier")
    assert report.title == "Violated"
    png = b64decode(section(report, "Counterexample").source.split(",")[1])
    assert Image.open(io.BytesIO(png)).size == (8, 8)
    assert Path(press(editor, report, "Save image")).read_bytes() == png
    x = np.loadtxt(press(editor, report, "Save input"), "f", delimiter=",")
    session = onnxruntime.InferenceSession(tmp_path / "nets/digits.onnx")
    [given] = session.get_inputs()
    assert session.run(None, {given.name: x.reshape(1, *given.shape[1:])})[0].argmax() != 7


def test_repair_mends_the_witness(editor, open_file, certifier):
    file = open_file(certifier.replace(SEVEN, TINY))
    report = file.click("Run certifier")
    x = np.array([[float(value) for _, value in section(report, "Counterexample").rows]], "f")
    repaired = press(editor, report, "Repair")
    assert file.report().title.startswith("Repaired")
    sessions = map(onnxruntime.InferenceSession, [file.path.parent / "nets/tiny.onnx", repaired])
    old, new = (each.run(None, {each.get_inputs()[0].name: x})[0][0, 0] for each in sessions)
    assert new < 8 <= old
    press(editor, file.report(), "Certify the new model")
    assert (file.report().title, "repaired" in file.report().subject) == ("Holds", True)


def test_a_refused_repair_leaves_the_counterexample(editor, open_file, certifier, tmp_path):
    file = open_file(certifier.replace(SEVEN, TINY))
    repair = file.click("Run certifier").actions[0]
    editor.execute(repair.command, *repair.arguments, str(tmp_path / "nets/tiny.onnx"))
    assert editor.client.messages[-1].message.startswith("Not repaired.")
    assert file.report().title == "Violated"


def two_branches(path):
    """Y = X + 10 + Relu(X), with its bias in a file of its own."""
    nodes = [
        helper.make_node("Relu", ["x"], ["r"]),
        helper.make_node("Add", ["x", "ten"], ["s"]),
        helper.make_node("Add", ["r", "s"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, 1, [1, 2]) for name in "xy")
    ten = numpy_helper.from_array(np.full(2, 10, "f"), "ten")
    graph = helper.make_graph(nodes, "g", [x], [y], [ten])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)


def test_repair_is_not_offered_for_a_model_that_it_refuses(open_file, certifier, tmp_path):
    two_branches(tmp_path / "nets/tiny.onnx")
    report = open_file(certifier.replace(SEVEN, TINY)).click("Run certifier")
    assert report.title == "Violated"
    assert "Repair" not in [each.title for each in report.actions]


@pytest.mark.parametrize("name", ["nets/tiny.onnx", "nets/weights.bin", "specs/tiny.vnnlib"])
def test_a_file_that_changes_on_disk_outdates_the_result(open_file, certifier, tmp_path, name):
    two_branches(tmp_path / "nets/tiny.onnx")
    file = open_file(certifier.replace(SEVEN, TINY))
    file.click("Run certifier")
    assert file.outdated() is None
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes() + b" ")
    assert file.outdated() == f"{name.split('/')[1]} has changed on disk"


def test_a_result_follows_its_code_and_its_comment_and_nothing_else(editor, open_file, certifier):
    file = open_file(certifier)
    file.path.write_text(certifier)
    report = file.click("Run certifier")
    file.edit(f"// A remark.\n{certifier}")
    assert file.outdated() is None
    file.close()
    assert file.outdated() is None
    press(editor, report, "Run again")
    assert file.report().title == "Holds"
    file.path.write_text(certifier.replace("chord(prev))", "prev[u])"))
    assert file.outdated() == "the certifier has changed"

    file = File(editor, file.path, certifier.replace(SEVEN, TINY))
    assert file.outdated() == "the run's comment has changed"
    press(editor, report, "Run again")
    assert (file.report().title, file.outdated()) == ("Violated", None)
    file.replace(TINY, "")
    press(editor, report, "Run again")
    assert "comment is gone" in editor.client.messages[-1].message


def test_an_export_needs_no_memory_and_ends_no_run(editor, own_editor, open_file, certifier):
    file = open_file(certifier)
    report = file.click("Derive precondition")
    assert json.loads(Path(press(own_editor, report, "Export JSON")).read_text())["regions"]
    worker, request, _ = start_stuck_run(editor, file)
    assert "assert" in Path(press(editor, report, "Export VNN-LIB")).read_text()
    worker.resume()
    editor.finish(request)
    assert file.report().title == "Holds"


def test_a_precondition_is_shown_and_exported(editor, open_file, certifier, tmp_path):
    report = open_file(certifier).click("Derive precondition")
    assert len(section(report, "Rows").rows) == 3
    assert b"<svg" in b64decode(section(report, "Plot").source.split(",")[1])
    press(editor, report, "Export SMT-LIB")
    assert "define-fun precondition" in (tmp_path / "tiny.precondition.smt2").read_text()
    model = (tmp_path / "nets/tiny.onnx").read_bytes()
    editor.execute("flowcert.export", str(tmp_path / "nets/tiny.onnx"))
    assert editor.client.messages[-1].type == lsp.MessageType.Error
    assert (tmp_path / "nets/tiny.onnx").read_bytes() == model


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("c * n[l] :", "c * n[lo] :", "Line 6: "),
        ("specs/seven.", "specs/tiny.", "2 inputs"),
        ("nets/digits.onnx", "README.md", "README.md"),
        ("nets/digits.onnx", "nets/gone.onnx", "There is no file"),
    ],
)
def test_bad_input_gets_its_cause_and_no_verdict(open_file, certifier, old, new, said):
    report = open_file(certifier.replace(old, new, 1)).click("Run certifier")
    assert (report.title, report.tone) == ("Cannot run", "open")
    assert said in report.paragraphs[0]


def test_a_time_out_is_no_verdict(open_file, certifier):
    report = open_file(certifier.replace(SEVEN, f"{SEVEN} timeout=1e-9")).click("Run certifier")
    assert (report.title, report.tone) == ("No verdict: the time ran out", "open")


def test_without_a_comment_the_lens_asks_and_offers_to_write_one(editor, open_file, certifier):
    bare = "".join(line for line in certifier.splitlines(True) if ".onnx" not in line)
    file = open_file(bare.replace("\n", "\r\n"))
    editor.answer = lambda asked: (
        asked.actions[0] if hasattr(asked, "actions") else asked.candidates[0]
    )
    assert file.click("Run certifier").title == "Holds"
    [request] = editor.sent(lsp.WORKSPACE_APPLY_EDIT)
    written = file.applied(request.edit.changes[file.uri])
    assert written == file.text.replace("flow(", f"{SEVEN}\r\nflow(")


@pytest.mark.parametrize("way", ["button", "request", "command"])
def test_cancelling_kills_the_work(editor, open_file, certifier, way):
    file = open_file(certifier)
    worker, request, token = start_stuck_run(editor, file)
    assert file.hover("c|hord(prev)")
    if way == "request":
        [identifier] = [
            k for k, v in editor.client.protocol._request_futures.items() if v is request
        ]
        editor.notify(lsp.CANCEL_REQUEST, lsp.CancelParams(identifier))
        with pytest.raises(JsonRpcRequestCancelled):
            editor.finish(request)
    else:
        if way == "button":
            editor.client.window_work_done_progress_cancel(lsp.WorkDoneProgressCancelParams(token))
        else:
            editor.execute("flowcert.cancel")
        editor.finish(request)
    editor.until(lambda: editor.client.progress_reports[token][-1].kind == "end")
    assert not is_alive(worker)
    assert (editor.until(file.report).title, file.report().tone) == ("Cancelled", "open")


def test_a_new_run_ends_the_old_one_and_is_out_of_date_after_an_edit(editor, open_file, certifier):
    file = open_file(certifier)
    worker, request, _ = start_stuck_run(editor, file)
    second = editor.start("flowcert.run", file.uri, TINY)
    editor.finish(request)
    file.replace("chord(prev))", "prev[u])")
    editor.finish(second)
    assert not is_alive(worker)
    [shown] = editor.sent("flowcert/report")
    assert (shown.report.title, shown.outdated) == ("Violated", "the certifier has changed")


def test_a_killed_worker_is_reported_and_the_next_run_works(editor, open_file, certifier):
    file = open_file(certifier)
    worker, request, _ = start_stuck_run(editor, file)
    assert file.hover("c|hord(prev)")
    worker.kill()
    editor.finish(request)
    assert file.report().title == "No verdict: the run was cut short"
    assert file.click("Run certifier").title == "Holds"


def test_the_example_is_written_once_and_never_over_a_file(editor, open_file, tmp_path):
    certifier = tmp_path / "new" / "certifier.cf"
    assert editor.execute("flowcert.writeExample", str(certifier.parent)) == str(certifier)
    certifier.write_text("mine")
    assert editor.execute("flowcert.writeExample", str(certifier.parent)) is None
    assert "already exists" in editor.client.messages[-1].message
    assert certifier.read_text() == "mine"
