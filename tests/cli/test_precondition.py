import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.engine.networks import dense_onnx, write_dense, write_property
from tests.engine.preconditions.cases import PAPER, rough_parameters

RANGES = ("--post", "5 < Y_0 < 7", "--post", "3 < Y_1 < 5")


@pytest.fixture
def paper(tmp_path):
    return write_dense(tmp_path / "paper.onnx", *PAPER)


def test_json_has_the_papers_system(flowcert, paper):
    done = flowcert("precondition", paper, "--input", "1,2", *RANGES, "--exact", "--json")
    result = json.loads(done.stdout)
    rows = [(row["coefficients"], row["relation"], row["bound"]) for row in result["constraints"]]
    assert rows == [([2, -1], "<=", 0), ([0, -3], "<", -5), ([-0.5, 2.5], "<", 5)]
    assert (done.returncode, result["radius"], result["area"]) == (0, 0, "25/36")


def test_steps_follow_the_paper(flowcert, paper):
    done = flowcert("precondition", paper, "--input", "1,2", *RANGES, "--steps", "--names", "a,b")
    for line in ("Relu(2 a - b = 0)", "-a + 2 b > 0", "3 b < 7", "(10/9, 20/9)", "area 25/36"):
        assert line in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_an_export_guards_inputs(flowcert, paper, tmp_path):
    saved, rows = tmp_path / "guard.json", tmp_path / "rows.csv"
    flowcert("precondition", paper, "--input", "1,2", *RANGES, "--names", "a,b", "--export", saved)
    assert flowcert("member", saved, "--input", "1,2").returncode == 0
    outside = flowcert("member", saved, "--input", "0,5/3")
    assert outside.returncode == 1 and "postcondition Y_0 > 5" in outside.stdout
    rows.write_text("b,a\n2,1\n1,2\n")
    assert json.loads(flowcert("member", saved, "--input", rows, "--json").stdout)["members"] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (("--post", "Y_0 < 0"), 1, "empty"),
        (("--verify", "--epsilon", "1"), 0, "holds"),
        (("--verify", "--epsilon", "1", *RANGES), 1, "confirmed"),
        (("--widen", "deeppoly", "--epsilon", "1"), 0, "Proved by"),
        (("--cover",), 2, "needs a box"),
        (("--widen", "deeppoly", "--export", "p.vnnlib"), 2, "not linear rows"),
    ],
)
def test_exit_statuses(flowcert, paper, options, status, words):
    done = flowcert("precondition", paper, "--input", "1,2", *options)
    assert done.returncode == status and words in done.stdout + done.stderr


def test_a_smooth_model_is_refused_by_node(flowcert, tmp_path):
    model = dense_onnx(tmp_path / "m.onnx", 0, activation="Sigmoid")
    done = flowcert("precondition", model, "--input", "1,2,3")
    assert done.returncode == 2 and "'act1' (Sigmoid)" in done.stderr


def test_an_export_never_overwrites_the_property(flowcert, paper, tmp_path):
    stated = write_property(tmp_path / "p.vnnlib", [-3, -3], [3, 3], 2, "(>= Y_0 8)")
    before = stated.read_text()
    done = flowcert("precondition", paper, "--input", "1,2", "--within", stated, "--export", stated)
    assert done.returncode == 2 and stated.read_text() == before


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_ends_a_cover_with_its_report_and_export(tmp_path):
    model = write_dense(tmp_path / "m.onnx", *rough_parameters(0, (5, 40, 40, 3)))
    command = [Path(sys.executable).with_name("flowcert"), "precondition", model, "--cover"]
    command += ["--input", "0,0,0,0,0", "--epsilon", "1", "--json", "--export", tmp_path / "p.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as running:
        while psutil.Process(running.pid).cpu_times().user < 2.5 and running.poll() is None:
            time.sleep(0.05)
        running.send_signal(signal.SIGINT)
        result = json.loads(running.communicate(timeout=60)[0])
    assert running.returncode == 0 and not result["finished"] and result["open"] > 0
    assert len(json.loads((tmp_path / "p.json").read_text())["regions"]) == result["region_count"]


def test_a_certifier_that_would_not_run_is_refused(flowcert):
    done = flowcert("precondition", "m.onnx", "--input", "1", "--certifier", "interval")
    assert done.returncode == 2 and "--certifier decides boxes for --cover" in done.stderr


def test_the_label_column_that_messages_advise_can_be_named(flowcert, tmp_path):
    model = write_dense(tmp_path / "m.onnx", ([[1, 1]], [0]), ([[1]], [0]))
    (table := tmp_path / "row.csv").write_text("a,note,b\n1,9,2\n")
    asked = "--input", table, "--label-column", "note", "--post", "Y_0 < 5", "--json"
    assert json.loads(flowcert("precondition", model, *asked).stdout)["input"] == [1, 2]
