import inspect
import re
from pathlib import Path

import pytest

import flowcert
from flowcert_server.runs.comments import faults, parse_comment, write_comment
from flowcert_server.runs.options import OPERANDS, OTHER_JOBS, Kind

SPECS = ("seven", "seven_hard", "seven_wide", "tiny")
FILES = "nets/digits.onnx specs/seven.vnnlib"


@pytest.mark.parametrize(
    "text",
    [
        '// precondition: "my nets/a.onnx" input=1,2 post="5 < Y_0" post="Y_1 >= 2"',
        "//precondition:\t'my nets/a.onnx'\u00a0input=1,2  post='5 < Y_0' post='Y_1 >= 2' ",
        "// precondition: post=\u201c5 < Y_0\u201d \u2018my nets/a.onnx\u2019 input=1,2 "
        "post=\u201cY_1 >= 2\u201d",
    ],
)
def test_a_comment_is_read_however_it_is_typed(text):
    comment = parse_comment(text)
    assert list(faults(comment)) == []
    assert (comment.value("model"), comment.value("input")) == ("my nets/a.onnx", "1,2")
    assert comment.values("post") == ["5 < Y_0", "Y_1 >= 2"]


@pytest.mark.parametrize("name", ["a b.onnx", "eps=2.onnx", "it's.onnx", 'a "b".onnx', "é.onnx"])
def test_a_written_comment_reads_back(name):
    assert parse_comment(write_comment(name, "p.vnnlib")).value("model") == name


@pytest.mark.parametrize(
    ("words", "marked", "said"),
    [
        ("certify: nets/digits.onnx", "// certify: nets/digits.onnx", "names no property"),
        (f"certify: {FILES} extra", "extra", "one word too many"),
        (f"certify: {FILES} timeout=nan", "nan", "positive number"),
        (f"certify: {FILES} timeout=1 timeout=2", "2", "given twice"),
        (f"certify: {FILES} timeout=", "timeout", "has no value"),
        ("certify: nets specs/seven.vnnlib", "nets", "no file"),
        ('precondition: nets/tiny.onnx input=1,2 post="Y_0 > 1', "Y_0 > 1", "never closed"),
        ("precondition: nets/tiny.onnx input=data/x.csv", "data/x.csv", "no file"),
    ],
)
def test_a_faulty_comment_is_marked(open_file, certifier, words, marked, said):
    file = open_file(f"// \U0001f600\r\n\t// {words}\r\n")
    [warning] = [each for each in file.diagnostics() if each.code == "run-comment"]
    assert file.text_of(warning.range) == marked
    assert said in warning.message


@pytest.mark.parametrize(("right", "slip"), [("digits.onnx", "digts.onnx"), ("post=", "pst=")])
def test_a_slip_has_a_quick_fix(open_file, certifier, right, slip):
    file = open_file(certifier.replace(right, slip, 1))
    [action] = file.actions(slip)
    assert file.applied(action.edit.changes[file.uri]) == certifier


def test_windows_paths_are_found(open_file, certifier):
    assert open_file(certifier.replace("nets/", "nets\\")).diagnostics() == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("certify: ./|", ["data/", "nets/", "specs/"]),
        ("certify: nets/d|", ["digits.onnx", "tiny.onnx"]),
        ("certify: nets/tiny.onnx nets/|", []),
        ("certify: a specs/|", [f"{each}.vnnlib" for each in SPECS]),
        ("precondition: a input=data/|", ["digits.csv", "seven.csv"]),
        ("certify: a data=x norm=|", ["inf", "2", "1"]),
        ("compare: deeppoly nets/|", ["digits.onnx", "tiny.onnx"]),
        ("see nets/|", []),
    ],
)
def test_completion_offers_the_files_that_fit(open_file, certifier, typed, offered):
    file = open_file("// " + typed.replace("|", ""))
    assert [each.label for each in file.completions(typed)] == offered


def test_a_completed_name_with_a_space_is_quoted(open_file, certifier, tmp_path):
    (tmp_path / "nets" / "my net.onnx").touch()
    file = open_file("// certify: nets/my")
    [item] = [each for each in file.completions("nets/my|") if each.label == "my net.onnx"]
    assert file.applied([item.text_edit]) == '// certify: "nets/my net.onnx"'


@pytest.mark.parametrize("kind", Kind)
def test_completion_offers_every_keyword_of_the_jobs_and_no_other(open_file, kind):
    others = OTHER_JOBS.get(kind, {})
    jobs = (getattr(flowcert, name) for name in (kind.value, *others.values()))
    keywords = {name for job in jobs for name in inspect.signature(job).parameters} | {*others}
    keywords -= {*OPERANDS, "certifier", "certifiers", "progress", "with_bounds", "layers"}
    items = open_file(f"// {kind.value}: ").completions(": |")
    options = {each.label.rstrip("=").replace("-", "_"): each.detail for each in items}
    assert {name for name, meaning in options.items() if meaning} == keywords | {"report"}


def test_a_remark_is_no_run(open_file, certifier):
    file = open_file(f"// bounds: lower and upper\n// compare: the paper's figure 3\n{certifier}")
    assert file.diagnostics() == []
    assert not [each for each in file.lenses() if each.range.start.line < 2]


def test_the_manuals_comments_have_no_fault(open_file, certifier):
    page = (Path(__file__).parents[2] / "docs" / "editor.md").read_text()
    comments = re.findall(r"^// \w+: .*\n", page, re.MULTILINE)
    file = open_file(certifier[: certifier.index("// certify")] + "".join(comments))
    assert file.diagnostics() == []
    assert sum("runComment" in each.command.command for each in file.lenses()) == len(comments) > 5


def test_a_warning_goes_when_its_file_comes(editor, open_file, certifier, tmp_path):
    file = open_file(certifier.replace("seven.vnnlib", "later.vnnlib"))
    assert [each.code for each in file.diagnostics()] == ["run-comment"]
    (tmp_path / "specs" / "later.vnnlib").touch()
    editor.until(lambda: file.diagnostics() == [])
