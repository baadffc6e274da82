import json

import onnx

from tests.engine.networks import write_dense, write_property


def test_the_exit_status_tells_a_repair_from_a_conflict(flowcert, tmp_path):
    model = write_dense(tmp_path / "m.onnx", ([[1]], [0]), ([[2]], [0]))
    low = write_property(tmp_path / "low.vnnlib", [0], [1], 1, "(>= Y_0 1.5)")
    high = write_property(tmp_path / "high.vnnlib", [0], [1], 1, "(<= Y_0 1.5)")
    output = tmp_path / "new.onnx"
    conflict = flowcert("repair", model, low, "--keep", high, "--output", output)
    assert (conflict.returncode, output.exists()) == (1, False)
    assert "Nothing was written." in conflict.stdout
    done = flowcert("repair", model, low, "--output", output, "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["output"] == str(output)
    assert flowcert("certify", "interval", output, low).returncode == 0


def test_a_repair_takes_constants_and_its_model_carries_the_evidence(flowcert, tmp_path):
    model = write_dense(tmp_path / "m.onnx", ([[1]], [0]), ([[2]], [0]))
    low = write_property(tmp_path / "low.vnnlib", [0], [1], 1, "(>= Y_0 1.5)")
    (certifier := tmp_path / "k.cf").write_text(
        "import interval; const k = 1; transformer t extends interval "
        "{ Relu -> (k, max(prev[u], 0)); } flow(forward, n[layer], false, t);"
    )
    output = tmp_path / "new.onnx"
    done = flowcert(
        "repair", model, low, "--output", output, "--certifier", certifier, "--set", "k=0", "--json"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    evidence = json.loads(done.stdout)["evidence"]
    assert evidence["inputs"].pop()["role"] == "output"
    (stored,) = onnx.load(output).metadata_props
    assert (stored.key, json.loads(stored.value)) == ("flowcert.evidence", evidence)
