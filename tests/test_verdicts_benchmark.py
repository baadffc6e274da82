"""The script that compares verdicts with a competition's table."""

import subprocess
import sys
from pathlib import Path

from tests.engine.networks import write_dense, write_property


def test_a_contradiction_fails_the_run(tmp_path):
    (tmp_path / "tiny").mkdir()
    write_dense(tmp_path / "tiny" / "m.onnx", ([[1]], [0]))
    write_property(tmp_path / "p.vnnlib", [0], [1], 1, "(>= Y_0 2)")
    (tmp_path / "verdicts.csv").write_text("onnx,vnnlib,verdict\ntiny/m.onnx,p.vnnlib,violated\n")
    command = [sys.executable, "-m", "benchmarks.verdicts", "--folder", str(tmp_path)]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (done.returncode, "contradict the table" in done.stderr) == (1, True)
    assert " ".join(done.stdout.splitlines()[1].split()).startswith("tiny 1 1 1 of 0 0 of 1")
