import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

from flowcert_engine.batch import cluster
from flowcert_engine.batch.competition import result_text
from flowcert_engine.batch.instance_list import read_instances
from flowcert_engine.batch.instances import run_instances
from flowcert_engine.batch.journal import InstanceResult, Journal, load_results
from flowcert_engine.batch.tasks import file_digest
from flowcert_engine.certifier import load_certifier
from flowcert_engine.network.replay import Replay
from flowcert_engine.properties.vnnlib import parse_property
from flowcert_engine.search.results import Counterexample, Result, Verdict
from flowcert_language.errors import InputError
from tests.engine.networks import write_dense, write_property

BIN = Path(sys.executable).parent
SCRIPTS = Path(__file__).parents[3] / "competition"
HOLDS, VIOLATED = "y.onnx,far.vnnlib,60", "y.onnx,near.vnnlib,60"
HARD = "zero.onnx,tiny.vnnlib"


@pytest.fixture
def folder(tmp_path):
    """y = x on [0, 1], and f(x) - f(x), which no splitting of 30 inputs shows to be 0."""
    write_dense(tmp_path / "y.onnx", ([[1]], [0]))
    write_property(tmp_path / "far.vnnlib", [0], [1], 1, "(>= Y_0 2)")
    write_property(tmp_path / "near.vnnlib", [0], [1], 1, "(>= Y_0 0.9)")
    weights = np.tile(np.random.default_rng(0).normal(size=(40, 30)), (2, 1))
    write_dense(tmp_path / "zero.onnx", (weights, np.zeros(80)), ([[1] * 40 + [-1] * 40], [0]))
    write_property(tmp_path / "tiny.vnnlib", [-1] * 30, [1] * 30, 1, "(>= Y_0 0.01)")
    return tmp_path


def listing(folder, *rows):
    (folder / "list.csv").write_text("\n".join(rows))
    return folder / "list.csv"


def run(folder, **options):
    results = folder / "list.results.jsonl"
    return run_instances(load_certifier("interval"), folder / "list.csv", results, **options)


def verdicts(report):
    return [entry.verdict for entry in report.entries]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def test_results_are_reused_only_for_the_same_question(folder):
    listing(folder, HOLDS, VIOLATED, f"{HARD},0.3", "missing.onnx,far.vnnlib,60")
    first = run(folder)
    assert verdicts(first) == ["holds", "violated", "timeout", "error"]
    assert first.entries[1].counterexample["input"][0] >= 0.9
    assert "missing.onnx" in first.entries[3].reason
    with (folder / "list.results.jsonl").open("a") as results:
        results.write('{"model": "cut sh')
    write_property(folder / "far.vnnlib", [0], [3], 1, "(>= Y_0 2)")
    second = run(folder)
    assert (verdicts(second), second.resumed) == (["violated", "violated", "timeout", "error"], 2)
    assert len(Journal(folder / "list.results.jsonl").finished) == 4


def test_a_changed_certifier_or_limit_is_another_question(folder):
    path, results = listing(folder, HOLDS), folder / "list.results.jsonl"
    assert [run(folder).resumed, run(folder).resumed, run(folder, timeout=30).resumed] == [0, 1, 0]
    assert run_instances(load_certifier("deeppoly"), path, results).resumed == 0


def test_a_file_that_changes_during_the_run_leaves_no_result(folder):
    listing(folder, VIOLATED)
    before = (folder / "near.vnnlib").read_bytes()
    changed = run(
        folder, progress=lambda _: shutil.copy(folder / "far.vnnlib", folder / "near.vnnlib")
    )
    (folder / "near.vnnlib").write_bytes(before)
    assert verdicts(changed) + verdicts(run(folder)) == ["error", "violated"]


def test_a_changed_data_file_is_another_question(tmp_path):
    for source in (Path(__file__).parents[1] / "network" / "exports").glob("residual_dynamo.*"):
        shutil.copy(source, tmp_path)
    before = file_digest(tmp_path / "residual_dynamo.onnx", True)
    data = tmp_path / "residual_dynamo.onnx.data"
    data.write_bytes(data.read_bytes()[::-1])
    assert "" != before != file_digest(tmp_path / "residual_dynamo.onnx", True)


def test_a_model_with_an_absent_data_file_is_decided_anew(folder):
    listing(folder, HOLDS)
    found = []
    for weight in (1, 3):
        model = onnx.load(write_dense(folder / "y.onnx", ([[weight]], [0])))
        unused = model.graph.initializer.add(name="unused", data_type=1, dims=[1], data_location=1)
        unused.external_data.add(key="location", value="absent.bin")
        (folder / "y.onnx").write_bytes(model.SerializeToString())
        found += verdicts(run(folder))
    assert found == ["holds", "violated"]


def test_results_of_the_first_release_open_whole_and_are_not_reused(folder):
    stored = Path(__file__).with_name("version-1.results.jsonl")
    results = Path(shutil.copy(stored, folder / "list.results.jsonl"))
    records = [json.loads(line) for line in stored.read_text().splitlines()[1:]]
    assert [each["verdict"] for each in records] == ["holds", "violated", "error"]
    listing(folder, HOLDS)
    assert run(folder).resumed == 0
    *old, new = load_results(results)
    assert old == [InstanceResult(**record) for record in records]
    assert (new.certifier, new.margin) == ("interval", pytest.approx(1))


def test_a_short_write_is_an_error(tmp_path):
    resource = pytest.importorskip("resource")
    journal, before = Journal(tmp_path / "r.jsonl"), resource.getrlimit(resource.RLIMIT_FSIZE)
    result = InstanceResult("m", "p", "holds", 1, "", None, "key")
    resource.setrlimit(resource.RLIMIT_FSIZE, (journal.path.stat().st_size + 20, before[1]))
    try:
        with pytest.raises(InputError, match="too large"):
            journal.add(result)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    journal.add(result)
    assert load_results(journal.path) == [result]


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cores that a process may use")
def test_a_killed_worker_loses_its_instance_and_an_interrupted_run_resumes(folder):
    path, results = (
        listing(folder, HOLDS, f"{HARD},100", VIOLATED, f"{HARD},101"),
        folder / "list.results.jsonl",
    )

    def written():
        lines = results.read_text().split("\n")[1:-1] if results.exists() else []
        return [json.loads(line)["verdict"] for line in lines]

    with subprocess.Popen(
        [BIN / "flowcert", "certify", "interval", "--instances", path],
        cwd=folder,
        preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
    ) as process:
        try:
            wait_for(written)
            (worker,) = psutil.Process(process.pid).children()
            idle = worker.cpu_times().user
            wait_for(lambda: worker.cpu_times().user > idle + 0.1)
            worker.kill()
            wait_for(lambda: len(written()) == 3)
            children = psutil.Process(process.pid).children()
        finally:
            process.send_signal(signal.SIGINT)
    assert written() == ["holds", "error", "violated"]
    assert not psutil.wait_procs(children, timeout=10)[1]
    listing(folder, HOLDS, VIOLATED)
    assert run(folder).resumed == 2


def test_a_cluster_survives_a_killed_worker_and_stops_with_its_client(folder):
    distributed = pytest.importorskip("distributed")
    path = listing(folder, f"{HARD},2", HOLDS, VIOLATED)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
    ) as local:
        victim = psutil.Process(local.workers[0].pid)
        options = "--instances", path, "--scheduler", local.scheduler_address, "--json"
        command = [BIN / "flowcert", "certify", "interval", *options]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
            wait_for(lambda: victim.children() or process.poll() is not None)
            victim.kill()
            report = json.loads(process.communicate(timeout=200)[0])
        assert local.workers[0].pid != victim.pid
        host = psutil.Process(local.workers[0].pid)
        listing(folder, f"{HARD},1000")
        with subprocess.Popen(command, cwd=folder) as process:
            wait_for(host.children)
            process.terminate()
        wait_for(lambda: not host.children())
    assert [each["verdict"] for each in report["instances"]] == ["timeout", "holds", "violated"]


def test_a_scheduler_that_is_not_there(folder, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    listing(folder, HOLDS)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach"):
            run(folder, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def test_other_files_are_never_taken_for_results(folder):
    path, results = listing(folder, HOLDS), folder / "list.results.jsonl"
    for content, message in (
        ("notes\n", "left alone"),
        ('{"format": "flowcert-results", "version": 2}', "version 2"),
    ):
        results.write_text(content)
        with pytest.raises(InputError, match=message):
            run(folder)
        assert results.read_text() == content
    with pytest.raises(InputError, match="overwrite an input"):
        run_instances(load_certifier("interval"), path, path)


@pytest.mark.parametrize(
    "text",
    [
        "nets/a b.onnx,p.vnnlib,1.5\n\n",
        "\N{ZERO WIDTH NO-BREAK SPACE}nets\\a b.onnx;p.vnnlib;1,5\r\n;;\r\n",
        'My list\nonnx,vnnlib,timeout,verdict\n"nets/a b.onnx", p.vnnlib ,1.5,holds',
        "Timeout\tProperty\tModel\n1.5\tp.vnnlib\tnets/a b.onnx",
        "acasxu,nets/a b.onnx,p.vnnlib,1.5\n# Slow, so left out for now",
        "net,spec,onnx file,vnnlib file,expected,time limit\na,1,nets/a b.onnx,p.vnnlib,sat,1.5",
        "# old.onnx,p.vnnlib,1\n./nets/a b.onnx,p.vnnlib,1.5\n#old.onnx,p.vnnlib,1",
    ],
)
def test_a_list_as_people_save_it(tmp_path, text):
    (tmp_path / "nets").mkdir()
    (model := tmp_path / "nets" / "a b.onnx.gz").touch()
    (tmp_path / "list.csv").write_bytes(text.encode())
    (instance,) = read_instances(tmp_path / "list.csv")
    assert (instance.model, instance.property, instance.timeout) == (
        model,
        tmp_path / "p.vnnlib",
        1.5,
    )
    assert read_instances(tmp_path / "list.csv", 1)[0].timeout == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no instances"),
        (f"{HOLDS}\ny.onnx,,1", ":2: Expected"),
        (f"{HARD},soon", ":1: The time limit"),
    ],
)
def test_a_list_that_cannot_be_read(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_instances(listing(tmp_path, text))


def test_a_witness_for_vnnlib_2_is_a_header_and_a_value_a_line():
    stated = parse_property(
        "(declare-network f (declare-input A real [1, 2]) (declare-output Y real []))"
        "(assert (and (<= 0 A[0,0] 1) (<= 0 A[0,1] 1)))"
    )
    result = Result(Verdict.VIOLATED, 0, "", (Counterexample((0.5, 1e-7), (-2.0,), ""),))
    lines = result_text(result, stated.tensors).splitlines()
    assert lines == ["sat", "A real [1,2]", "0.5", "0.0000001", "Y real []", "-2.0"]


def compete(folder, script, *arguments):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    command = [SCRIPTS / f"{script}_instance.sh", "v1", "category", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True).returncode


def test_the_competitions_scripts(folder):
    result = folder / "out.txt"
    assert compete(folder, "prepare", "y.onnx", "near.vnnlib") == 0
    assert compete(folder, "run", "y.onnx", "near.vnnlib", result, "60") == 0
    x, y = re.fullmatch(r"sat\n\(\(X_0 (\S+)\)\n \(Y_0 (\S+)\)\)\n", result.read_text()).groups()
    assert 0.9 <= Replay(folder / "y.onnx").run([float(x)])[0] == float(y) <= 1
    assert compete(folder, "run", "missing.onnx", "near.vnnlib", result, "60") == 2
    assert result.read_text() == "unknown\n"
    assert compete(folder, "run", "y.onnx", result, "near.vnnlib", "60") == 2
    assert "declare-const" in (folder / "near.vnnlib").read_text()
    write_dense(folder / "smooth.onnx", ([[1]], [0]), ([[1]], [0]), activation="Sigmoid")
    assert compete(folder, "run", "smooth.onnx", "far.vnnlib", result, "60") == 0
    assert result.read_text() == "unsat\n"
