import pytest

from tests.engine.networks import write_dense, write_property


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with y = relu(a) + relu(b) on the unit square, where y <= 2."""
    monkeypatch.chdir(tmp_path)
    write_dense(tmp_path / "sum.onnx", ([[1, 0], [0, 1]], [0, 0]), ([[1, 1]], [0]))
    write_property(tmp_path / "true.vnnlib", [0, 0], [1, 1], 1, "(>= Y_0 3)")
    write_property(tmp_path / "false.vnnlib", [0, 0], [1, 1], 1, "(>= Y_0 1.5)")
    (tmp_path / "list.csv").write_text("sum.onnx,false.vnnlib,60\n")
    return tmp_path
