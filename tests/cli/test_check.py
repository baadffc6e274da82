import json
import os
import re
from pathlib import Path

import z3

from tests.language.interpreter.snippets import BOX, POLY, text_of

BROKEN = Path(__file__).parents[2] / "examples" / "broken.cf"
SOUND = text_of(BOX, "Relu -> (0, max(prev[u], 0))")


def test_a_counterexample_is_shown_on_its_source_line(flowcert):
    done = flowcert("check", BROKEN.name, cwd=BROKEN.parent)
    head, line, marks, summary, *_ = lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert re.fullmatch(r"broken.cf:\d+:\d+: error\[refuted\]: The `Relu` rule is unsound.", head)
    assert line[marks.index("^") : len(marks)] == "x[u] / (x[u] - x[l]) * (x + x[l])"
    assert "`curr <= curr[U]` fails by" in summary
    assert max(map(len, lines)) <= 80
    assert lines[-1] == "Checked 1 file: 2 rules (1 proved, 1 refuted)."


def test_a_folder_as_json_goes_on_past_bad_files(flowcert, tmp_path):
    (tmp_path / "a.cf").write_bytes(b"\xef\xbb\xbf" + SOUND.replace("\n", "\r\n").encode())
    (tmp_path / "b.cf").write_text(SOUND.replace("prev[u]", "prev[w]"))
    (tmp_path / "c.cf").write_bytes(b"\xff\xfe")
    (tmp_path / "d.cf").write_text(text_of(BOX, "Relu -> (0, prev[u])"))
    done = flowcert("check", tmp_path, "--json")
    sound, mistyped, unreadable, unsound = json.loads(done.stdout)["files"]
    assert done.returncode == 2
    assert [each["verdict"] for each in sound["rules"] + unsound["rules"]] == ["proved", "refuted"]
    assert [(d["code"], d["line"]) for d in mistyped["diagnostics"]] == [("unknown-field", 6)]
    assert "not UTF-8" in unreadable["error"]
    assert unsound["rules"][0]["counterexample"]["blame"]["text"] == "prev[u]"


def test_an_undecided_rule_has_status_3(flowcert, tmp_path):
    lower = "affine(prev, curr).traverse(backward, 0, false, below){true}.map(least)"
    rule = f"Affine -> ({lower}, affine(prev, curr).map(most), curr, curr)"
    (path := tmp_path / "weak.cf").write_text(text_of(POLY, rule))
    done = flowcert("check", path, "--timeout", 1)
    assert done.returncode == 3
    assert "The `Affine` rule is not proved" in done.stdout


def test_without_proving_only_the_text_is_checked(flowcert):
    done = flowcert("check", BROKEN, "deepz", "--no-prove", "--upstream")
    assert done.returncode == 0
    assert "warning[upstream-" in done.stdout


def test_a_plain_check_loads_neither_numpy_nor_onnx(flowcert):
    done = flowcert("check", BROKEN, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "flowcert_engine.checking" in loaded
    assert not loaded & {"numpy", "onnx"}


def test_written_queries_stand_alone(flowcert, tmp_path):
    (path := tmp_path / "sound.cf").write_text(SOUND)
    assert flowcert("check", path, "--smt2", tmp_path / "queries").returncode == 0
    answers = set()
    for query in (tmp_path / "queries").glob("sound-t-Relu-*.smt2"):
        (solver := z3.Solver()).from_file(str(query))
        answers.add(answer := str(solver.check()))
        assert f":status {answer})" in query.read_text()
    assert "unsat" in answers


def test_bounds_are_wrong_on_the_witness(flowcert, tmp_path):
    done = flowcert("check", BROKEN, "--witness", tmp_path, "--json")
    witness = json.loads(done.stdout)["files"][0]["rules"][1]["witness"]
    files = witness["model"], witness["property"]
    wrong = json.loads(flowcert("bounds", BROKEN, *files, "--json").stdout)
    found = json.loads(flowcert("certify", "deeppoly", *files, "--json").stdout)["counterexample"]
    assert not wrong["guaranteed"]
    assert not wrong["lower"][0] <= found["output"][0] <= wrong["upper"][0]


def test_the_reference_cases_get_their_verdicts(flowcert, reference):
    files = json.loads(flowcert("check", reference / "soundness-cases", "--json").stdout)["files"]
    assert files
    for file in files:
        operator, allowed = Path(file["path"]).read_text().splitlines()[0].split()[2:]
        (rule,) = (each for each in file["rules"] if each["operator"] == operator)
        assert rule["verdict"] in allowed.split("|"), file["path"]
