import csv
import hashlib
import json
from pathlib import Path

import pytest

from flowcert import InputError, compare, compare_instances, load_results
from tests.engine.networks import write_dense, write_property

EXAMPLES = Path(__file__).parents[2] / "examples"
PROBLEM = (EXAMPLES / "nets" / "digits.onnx", EXAMPLES / "specs" / "seven.vnnlib")


def test_each_certifier_gets_its_own_bounds_and_verdict(flowcert, tmp_path):
    broken = tmp_path / "_a $x^$ b.cf"
    broken.write_text((EXAMPLES / "broken.cf").read_text())
    plot = tmp_path / "plot.svg"
    done = flowcert("compare", "interval", "deeppoly", broken, *PROBLEM, "--json", "--plot", plot)
    entries = json.loads(done.stdout)["certifiers"]
    alone = json.loads(flowcert("bounds", "deeppoly", *PROBLEM, "--json").stdout)
    assert [entry["verdict"] for entry in entries] == ["unknown", "holds", "unknown"]
    assert [entry["guaranteed"] for entry in entries] == [True, True, False]
    assert entries[1]["lower"] == pytest.approx(alone["lower"])
    assert "_a $x^$ b.cf (not guaranteed)" in plot.read_text()


def test_a_list_is_run_with_each_certifier_and_resumes(flowcert, tmp_path):
    write_dense(tmp_path / "=m.onnx", ([[1], [1]], [2, 2]), ([[1, -1]], [0]))
    for name, limit in (("far", 3), ("near", 0.5)):
        write_property(tmp_path / f"{name}.vnnlib", [0], [1], 1, f"(>= Y_0 {limit})")
    (tmp_path / "list.csv").write_text("=m.onnx,far.vnnlib,60\n=m.onnx,near.vnnlib,60\n")
    listed = "--instances", "list.csv", "--single-pass", "--json"
    flowcert("certify", "interval", *listed, cwd=tmp_path)
    saved = "--csv", "table.csv", "--plot", "cactus.svg"
    done = flowcert("compare", "interval", "deeppoly", *listed, *saved, cwd=tmp_path)
    report = json.loads(done.stdout)
    table = [(x["certifier"], x["settled"], x["alone"]) for x in report["certifiers"]]
    assert (table, report["resumed"]) == ([("interval", 1, 0), ("deeppoly", 2, 1)], 2)
    # Intervals give Y_0 in [-1, 1], and it is 0.
    assert [x["median_margin"] for x in report["certifiers"]] == pytest.approx([0.75, 1.75])
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert [row["verdict"] for row in rows] == ["holds", "holds", "unknown", "holds"]
    assert rows[0]["model"] == "'=m.onnx"
    assert "deeppoly (2)" in (tmp_path / "cactus.svg").read_text()
    stored = load_results(tmp_path / "list.results.jsonl")
    assert [each.certifier for each in stored] == ["interval"] * 2 + ["deeppoly"] * 2
    near = hashlib.sha256((tmp_path / "near.vnnlib").read_bytes()).hexdigest()
    # Results are stored in the order in which they end.
    [last] = (each for each in stored[2:] if each.property == "near.vnnlib")
    assert json.loads(rows[-1]["evidence"]) == last.evidence
    assert {x["role"]: x["sha256"] for x in last.evidence["inputs"]}["property"] == near
    assert [x.evidence["command"].split()[1] for x in stored[1:3]] == ["certify", "compare"]
    with pytest.raises(InputError, match="overwrite an input"):
        compare_instances(["interval"], tmp_path / "list.csv", csv=tmp_path / "far.vnnlib")


def test_one_problem_can_be_optimised():
    plain, optimised = (compare(["tuned"], *PROBLEM, optimise=n).entries[0] for n in (0, 5))
    assert optimised.mean_width < plain.mean_width
