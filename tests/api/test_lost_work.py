import os
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

import flowcert as api
from flowcert.limits import Overrun, time_limit
from flowcert_engine.preconditions.paths import verify

PATH = ("sum.onnx", [0.5, 0.5], "Y_0 < 3")


def test_no_output_replaces_an_input_under_any_name(folder):
    model = onnx.load("sum.onnx")
    onnx.save(model, "sum.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    Path("base.cf").write_text("import interval;")
    Path("mine.cf").write_text('import "base.cf"; flow(forward, n[layer], true, interval);')
    Path("rows.json").write_text("0.5,0.5\n")
    for link, target in (("w.png", "w.bin"), ("w.npz", "w.bin"), ("w.html", "w.bin")):
        os.link(target, link)
    problem = ("sum.onnx", "true.vnnlib")
    before = {each: each.read_bytes() for each in folder.iterdir()}
    for attempt in (
        lambda: api.compete(*problem, "w.bin", 10),
        lambda: api.compete(*problem, "base.cf", 10, certifier="mine.cf"),
        lambda: api.compare(["interval"], *problem, plot="w.png"),
        lambda: api.compare_instances(["interval"], "list.csv", csv="absent/../w.bin"),
        lambda: api.certify_instances("list.csv", results="w.bin"),
        lambda: api.certify(*problem, save_property="true.vnnlib"),
        lambda: api.bounds(*problem, dump="w.npz"),
        lambda: api.bounds("interval", *problem).save_report("w.html"),
        lambda: api.precondition("sum.onnx", "rows.json", "Y_0 < 3", export="rows.json"),
        lambda: api.repair(*problem, "w.bin"),
    ):
        with pytest.raises(api.InputError, match="overwrite an input"):
            attempt()
    assert {each: each.read_bytes() for each in folder.iterdir()} == before


def test_an_export_replaces_only_a_property_that_flowcert_wrote(folder):
    before = Path("false.vnnlib").read_text()
    for _ in range(2):
        found = api.precondition(*PATH, epsilon=0.25, export="own.vnnlib")
    with pytest.raises(api.InputError, match="did not write"):
        api.precondition(*PATH, epsilon=0.25, export="false.vnnlib")
    with pytest.raises(api.InputError, match="did not write"):
        api.save_precondition(found.precondition, "false.vnnlib")
    assert Path("false.vnnlib").read_text() == before


def test_an_earlier_answer_never_outlives_a_competition_run(folder):
    Path("result.txt").write_text("unsat\n")
    with pytest.raises(api.InputError):
        api.compete("sum.onnx", "true.vnnlib", "result.txt", float("inf"), certifier="absent")
    assert Path("result.txt").read_text() == "unknown\n"


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell")
@pytest.mark.parametrize("redirection", ["", ">&- 2>&-"])
def test_a_closed_standard_output_costs_neither_the_export_nor_the_status(folder, redirection):
    reading, writing = os.pipe()
    os.close(reading)
    command = f'"$0" precondition sum.onnx --input 1,1 --post "Y_0<3" --export g.json {redirection}'
    program = Path(sys.executable).with_name("flowcert")
    status = subprocess.call(["sh", "-c", command, program], stdout=writing, timeout=120)
    os.close(writing)
    assert status == 0 and [1, 1] in api.load_precondition("g.json")


def test_a_step_that_ignores_its_deadline_is_interrupted(folder, monkeypatch):
    def endless(*_, **__):
        while True:
            time.sleep(0.01)

    with pytest.raises(Overrun), time_limit(0):
        endless()
    monkeypatch.setattr(verify, "verify_path", endless)
    monkeypatch.setattr("flowcert.preconditions.derive", endless)
    assert api.verify_path(*PATH, epsilon=0.1, timeout=0.2).verdict is api.Verdict.TIMEOUT
    with pytest.raises(api.OutOfTime):
        api.precondition(*PATH, timeout=0, export="g.json")
    assert not Path("g.json").exists()


def test_a_repair_that_is_killed_leaves_nothing(folder):
    before = set(folder.iterdir())
    found = api.repair("sum.onnx", "false.vnnlib", "new.onnx", timeout=0)
    assert found.verdict is api.RepairVerdict.TIMEOUT and set(folder.iterdir()) == before
