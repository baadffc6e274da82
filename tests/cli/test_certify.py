"""`flowcert certify` on one property, and `flowcert bounds`."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from flowcert_language.checker.analysis import analyze
from flowcert_language.workers import available_cores
from tests.engine.networks import dense_onnx, write_dense, write_property
from tests.engine.search.problems import IDENTITY, INTERVALS
from tests.language.checker.marked import fixed
from tests.processes import is_alive


@pytest.fixture
def model(tmp_path):
    """relu(x) + relu(-x), which intervals take for [0, 2] on [-1, 1]."""
    return write_dense(tmp_path / "model.onnx", ([[1], [-1]], [0, 0]), ([[1, 1]], [0]))


def at_least(folder, threshold):
    return write_property(folder / "unsafe.vnnlib", [-1], [1], 1, f"(>= Y_0 {threshold})")


@pytest.mark.parametrize(
    ("threshold", "options", "verdict", "status"),
    [
        (3, ["--single-pass"], "holds", 0),
        (1.5, ["--single-pass"], "unknown", 3),
        (0.5, ["--single-pass"], "unknown", 3),
        (1.5, [], "holds", 0),
        (1.5, ["--timeout", 0.001], "timeout", 3),
    ],
)
def test_verdicts_and_exit_statuses(flowcert, tmp_path, model, threshold, options, verdict, status):
    done = flowcert("certify", "interval", model, at_least(tmp_path, threshold), "--json", *options)
    result = json.loads(done.stdout)
    assert (result["verdict"], result["counterexample"], done.returncode) == (verdict, None, status)
    assert result["seconds"] > 0


def test_a_violation_shows_its_counterexample(flowcert, tmp_path, model):
    arguments = ("certify", "interval", model, at_least(tmp_path, 0.5))
    found = json.loads(flowcert(*arguments, "--json").stdout)["counterexample"]
    assert abs(found["input"][0]) == found["output"][0] >= 0.5
    done = flowcert(*arguments)
    assert (done.stdout.split()[0], done.returncode) == ("violated", 1)
    assert f"X_0 = {found['input'][0]}" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_bounds_by_layer(flowcert, tmp_path, model):
    arguments = ("bounds", "interval", model, at_least(tmp_path, 3), "--layers")
    result = json.loads(flowcert(*arguments, "--json").stdout)
    assert result["lower"] + result["upper"] == pytest.approx([0, 2])
    assert result["guaranteed"]
    assert [layer["mean_width"] for layer in result["layers"]] == pytest.approx([2, 2, 1, 2])
    assert [layer["unstable"] for layer in result["layers"]] == [None, None, 2, None]
    lines = flowcert(*arguments).stdout.splitlines()
    assert lines[3].split()[2:6] == ["Relu", "2", "1", "2"]
    assert max(map(len, lines)) <= 80


def test_bounds_of_an_unproved_certifier_are_marked(flowcert, tmp_path, model):
    (tmp_path / "wrong.cf").write_text(INTERVALS.replace("max(prev[u], 0)", "0"))
    done = flowcert("bounds", tmp_path / "wrong.cf", model, at_least(tmp_path, 3))
    assert done.returncode == 0
    assert done.stdout.splitlines()[1].split() == ["Y_0", "0", "0"]
    assert "not guaranteed" in done.stdout
    assert "Relu rule" in done.stdout


@pytest.mark.parametrize("command", ["bounds", "certify"])
def test_faults_are_named_with_their_place(flowcert, tmp_path, model, command):
    (tmp_path / "typo.cf").write_text(INTERVALS.replace("max(prev[u]", "max(prev[v]"))
    done = flowcert(command, "typo.cf", model, at_least(tmp_path, 3), cwd=tmp_path)
    assert done.returncode == 1
    assert "typo.cf:8:" in done.stderr
    other = write_property(tmp_path / "two.vnnlib", [0, 0], [1, 1], 1, "(>= Y_0 0)")
    done = flowcert(command, "interval", write_dense(tmp_path / "one.onnx", IDENTITY), other)
    assert done.returncode == 2
    assert "2 inputs" in done.stderr


@pytest.mark.skipif(available_cores() < 2, reason="a search starts workers only on several cores")
def test_an_interrupt_leaves_no_process(tmp_path):
    model = dense_onnx(tmp_path / "hard.onnx", 0, (12, 40, 40, 40, 1))
    unsafe = write_property(tmp_path / "hard.vnnlib", [-1] * 12, [1] * 12, 1, "(>= Y_0 1000)")
    command = [Path(sys.executable).with_name("flowcert"), "certify", "interval", model, unsafe]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        started, since = [], time.monotonic()
        while len(started) < 3 or time.monotonic() - since < 2:
            assert process.poll() is None
            time.sleep(0.05)
            started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        # Standard error closes once every process that inherited it has ended.
        _, errors = process.communicate(timeout=20)
    assert "Traceback" not in errors
    assert process.returncode not in (0, 1)
    time.sleep(0.2)
    assert not any(map(is_alive, started))


def test_the_papers_figure_is_proved_and_certifies(flowcert, reference, tmp_path):
    paper = (reference / "papers" / "constraintflow.md").read_text(encoding="utf-8")
    figure = tmp_path / "figure.cf"
    figure.write_text(fixed(analyze(re.sub(r"(?m)^\d+", "", paper.split("```")[1]))))
    assert "2 proved" in flowcert("check", figure).stdout
    examples = Path(__file__).parents[2] / "examples"
    problem = examples / "nets" / "digits.onnx", examples / "specs" / "seven.vnnlib"
    assert flowcert("certify", figure, *problem).stdout.startswith("holds")
