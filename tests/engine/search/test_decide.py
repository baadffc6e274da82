"""The one call on files, and its hard time limit."""

import json
import os
import threading

import psutil
import pytest

from flowcert import certify
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.search.results import Verdict
from flowcert_engine.search.verifier import Verifier
from tests.engine.networks import write_dense, write_property
from tests.engine.search.problems import IDENTITY, bundled


@pytest.fixture
def files(tmp_path):
    model = write_dense(tmp_path / "model.onnx", IDENTITY)
    return model, write_property(tmp_path / "unsafe.vnnlib", [0], [1], 1, "(>= Y_0 0.5)")


@pytest.fixture
def stuck_model(tmp_path):
    """A file whose reading never ends."""
    os.mkfifo(tmp_path / "stuck.onnx")
    return tmp_path / "stuck.onnx"


@pytest.mark.parametrize("timeout", [None, float("inf"), 60])
def test_two_paths_give_a_verdict(files, timeout):
    assert certify("interval", *files, timeout=timeout).counterexample.output[0] >= 0.5


def test_the_time_limit_covers_loading(files, stuck_model):
    before = set(psutil.Process().children())
    assert certify("interval", stuck_model, files[1], timeout=0.1).verdict is Verdict.TIMEOUT
    assert set(psutil.Process().children()) <= before


def test_a_killed_run_is_unknown(files, stuck_model):
    before = set(psutil.Process().children())

    def kill_once_it_reads():
        with stuck_model.open("wb"):
            (child,) = set(psutil.Process().children()) - before
            child.kill()

    threading.Thread(target=kill_once_it_reads, daemon=True).start()
    assert certify("interval", stuck_model, files[1], timeout=60).verdict is Verdict.UNKNOWN


def test_one_pass_proves_what_the_reference_pass_does(vnncomp):
    entries = json.loads((vnncomp / "reference-bounds.json").read_text())
    dense = [
        e for e in entries if "deeppoly" in e and e["onnx"].startswith(("acas", "mnist", "eran"))
    ]
    certifier, proofs = bundled("deeppoly")
    assert any(entry["single_pass_holds"] for entry in dense)
    for entry in dense:
        verifier = Verifier.for_model(certifier, vnncomp / entry["onnx"], proofs)
        result = verifier.decide(
            load_property(vnncomp / entry["vnnlib"]), attack=False, split=False
        )
        expected = Verdict.HOLDS if entry["single_pass_holds"] else Verdict.UNKNOWN
        assert result.verdict is expected, entry["vnnlib"]
