"""Every job from a run comment."""

import json
import os
from base64 import b64decode
from importlib import import_module

import pytest

from flowcert.limits import silent, supervise
from flowcert_language.workers import Worker
from tests.processes import is_alive
from tests.server.problems import deep, pooled
from tests.server.test_runs import ENGINE, SEVEN, press, section

DIGITS = "nets/digits.onnx specs/seven.vnnlib"
BOX = 'where="0 <= X_0 <= 1" where="0 <= X_1 <= 1"'


@pytest.fixture
def run(editor, open_file, certifier):
    def run(comment):
        file = open_file(certifier.replace(SEVEN, f"// {comment}"))
        assert file.diagnostics() == []
        lens = next(each for each in file.lenses() if f"// {comment}" in each.command.arguments)
        editor.execute(lens.command.command, *lens.command.arguments)
        return file.report()

    return run


def test_a_property_in_the_users_terms(run, tmp_path):
    holds = run(f'certify: nets/tiny.onnx {BOX} post="Y_0 < 100" save-property=box.vnnlib')
    assert (holds.title, holds.paragraphs[-1]) == ("Holds", "Wrote box.vnnlib.")
    assert "(declare-const X_1 Real)" in (tmp_path / "box.vnnlib").read_text()
    broken = run(f"certify: nets/tiny.onnx {BOX} --post 'Y_0 > 100'")
    assert broken.title == "Violated"
    assert "Repair" not in [each.title for each in broken.actions]


def test_a_data_set_agrees_with_the_terminal(run, flowcert, tmp_path):
    options = "--data data/digits.csv --epsilon 0.06 --limit 6 --single-pass"
    report = run(f"certify: nets/digits.onnx {options}")
    done = flowcert(
        "certify", "certifier.cf", "nets/digits.onnx", *options.split(), "--json", cwd=tmp_path
    )
    verdicts = [each["verdict"] for each in json.loads(done.stdout)["samples"]]
    assert [row[3] for row in section(report, "Samples").rows] == verdicts


@pytest.mark.parametrize(
    ("comment", "title"),
    [
        (f"bounds: {DIGITS}", "Guaranteed bounds"),
        ("radius: nets/digits.onnx data=data/digits.csv limit=1 single-pass", "Certified radii"),
        ("precondition: nets/tiny.onnx input=1,2 epsilon=0.01 verify", "Holds"),
    ],
)
def test_each_job_has_a_comment(run, comment, title):
    assert run(comment).title.startswith(title)


@pytest.mark.parametrize("way", ["cover", "widen", "cover data=rows.csv"])
def test_a_cover_and_a_widening_are_exported(editor, run, tmp_path, way):
    (tmp_path / "rows.csv").write_text("a,b\n0,1\n1,2\n2,3\n0.5,1.5\n")
    region = "input=1,2 epsilon=1" * ("data" not in way)
    report = run(f'precondition: nets/tiny.onnx {region} post="Y_0 < 7" {way}')
    assert report.subject.startswith("file0.cf on tiny.onnx")
    press(editor, report, "Export JSON")
    assert json.loads((tmp_path / "tiny.precondition.json").read_text())["regions"]


@pytest.mark.parametrize(
    ("comment", "said"),
    [
        (f"certify: {DIGITS} epsilon=0.1", "`epsilon` goes with `data`"),
        (f"certify: {DIGITS} data=data/digits.csv", "`property` does not go with `data`"),
        ("precondition: nets/tiny.onnx input=1,2 cover widen", "separate runs"),
        ("precondition: nets/tiny.onnx input=1,2 verify", "`epsilon=E`"),
        (f"compare: depoly {DIGITS}", "Did you mean `deeppoly`"),
    ],
)
def test_advice_is_in_the_words_of_a_comment(run, comment, said):
    report = run(comment)
    assert report.title == "Cannot run"
    assert said in report.paragraphs[0]


def test_a_comparison_beside_baselines(run):
    rows = section(run(f"compare: interval intervals.cf {DIGITS}"), "One pass").rows
    assert [row[:2] for row in rows] == [
        ["file0.cf", "holds"],
        ["interval", "unknown"],
        ["intervals.cf", "unknown"],
    ]


def test_a_comparison_on_a_list_has_a_cactus_plot_and_follows_its_models(editor, run, tmp_path):
    (tmp_path / "list.csv").write_text("nets/digits.onnx,specs/seven.vnnlib,60\n")
    report = run("compare: interval instances=list.csv single-pass csv=table.csv")
    assert [row[:2] for row in section(report, "Certifiers").rows] == [
        ["file0.cf", "1"],
        ["interval", "0"],
    ]
    assert b"<svg" in b64decode(section(report, "Cactus plot").source.split(",")[1])
    assert (tmp_path / "table.csv").is_file()
    assert (tmp_path / "list.results.jsonl").is_file()
    asked = {"basis": editor.sent("flowcert/report")[-1].basis}
    assert editor.request("flowcert/outdated", asked) is None
    (tmp_path / "nets/digits.onnx").write_bytes(b"")
    assert editor.request("flowcert/outdated", asked) == "digits.onnx has changed on disk"


LOOSE = """\
import deeppoly;
transformer mine extends deeppoly {
    Maxpool -> (max(prev[l]), max(prev[u]), max(prev[l]), max(prev[u]));
}
// KIND: pooled.onnx pooled.vnnlib
flow(forward, n[layer], true, mine);
"""


@pytest.mark.parametrize(("kind", "lens"), [("certify", "Run certifier"), ("bounds", "Bound the")])
def test_a_loose_rule_has_its_share_above_it_until_the_code_changes(
    editor, open_file, tmp_path, kind, lens
):
    def shares():
        return [each for each in file.lenses() if "lost margin" in each.command.title]

    pooled(tmp_path)
    file = open_file(LOOSE.replace("KIND", kind))
    first = section(file.click(lens), "Lost margin by rule").bars[0]
    assert (first.label, first.interval[1] > 0.5) == ("Maxpool", True)
    assert shares()[0].command.title.startswith(f"Maxpool: {first.interval[1]:.0%}")
    assert shares()[0].range.start == file.at("|Maxpool")

    neuron = file.click("Maxpool: ")
    assert (neuron.title, neuron.sections[0].kind) == (f"Neuron {first.neuron}", "picture")
    assert editor.sent("flowcert/report")[-1].detail
    file.replace("import", "// A remark.\nimport")
    assert shares()[0].range.start == file.at("|Maxpool")
    file.replace("max(prev[u]));", "max(prev[u]) + 1);")
    assert shares() == []


def test_a_constant_is_set_and_parameters_are_optimised(open_file, certifier):
    text = certifier.replace("prev[u] > -prev[l] ? prev : 0", "free(0, 1, k) * prev")
    text = text.replace("func least", "const k = 0;\nfunc least")

    def width(options):
        file = open_file(text.replace(SEVEN, f"// bounds: {DIGITS} {options}"))
        bars = section(file.click("Bound the"), "Output bounds").bars
        return sum(bar.interval[1] - bar.interval[0] for bar in bars)

    assert width("set=k=1 optimise=5") < width("set=k=1") != width("")


def test_a_search_tells_its_best_margin_until_it_is_cancelled(
    editor, open_file, certifier, tmp_path
):
    deep(tmp_path)
    file, steps = open_file(certifier), editor.client.progress_reports
    steps.clear()
    request = editor.start("flowcert.run", file.uri, "// certify: deep.onnx deep.vnnlib")
    editor.until(lambda: any("margin -" in (e.message or "") for s in steps.values() for e in s))
    searching = [each for worker in editor.workers(ENGINE) for each in (worker, *worker.children())]
    editor.execute("flowcert.cancel")
    editor.finish(request)
    assert file.report().title == "Cancelled"
    editor.until(lambda: not any(map(is_alive, searching)))


OVERRUN = """\
import time, flowcert
def job(progress):
    progress(flowcert.Step("Bounding the outputs", so_far="the verdict"))
    time.sleep(3600)
"""


def test_a_second_pass_that_overruns_is_killed_and_the_verdict_stands(tmp_path, monkeypatch):
    (tmp_path / "overrun.py").write_text(OVERRUN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Worker(["overrun", "flowcert.limits"]) as worker:
        worker.call(os.getpid)
        assert supervise(worker, 1, silent, import_module("overrun").job) == "the verdict"


def test_a_relational_property_and_a_page(run, tmp_path):
    report = run(f"certify: nets/tiny.onnx {BOX} same-as=nets/tiny.onnx tolerance=1 report=a.html")
    assert (report.title, report.paragraphs[-1]) == ("Holds", "Wrote a.html.")
    assert "Holds" in (tmp_path / "a.html").read_text()
