import numpy as np
import onnx
import pytest

import flowcert
from flowcert_engine.network.replay import Replay
from flowcert_engine.repair.results import RepairVerdict
from flowcert_engine.repair.run import repair
from flowcert_language.errors import InputError
from tests.engine.networks import (
    conv_onnx,
    dense_onnx,
    node,
    write_dense,
    write_onnx,
    write_property,
)

GRID = np.linspace(0, 1, 201)[:, None]


@pytest.fixture
def ramp(tmp_path):
    """y = relu(x) + 4 relu(x - 0.8), which passes 1.5 near x = 1."""
    return write_dense(tmp_path / "ramp.onnx", ([[1], [1]], [0, -0.8]), ([[1, 4]], [0]))


@pytest.fixture
def below(tmp_path):
    return write_property(tmp_path / "below.vnnlib", [0], [1], 1, "(>= Y_0 1.5)")


def without_weights(path):
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        tensor.ClearField("raw_data")
    return model


def test_the_last_layer_is_mended_where_the_fault_is(ramp, below, tmp_path):
    before, output = ramp.read_bytes(), tmp_path / "new.onnx"
    result = repair(ramp, below, output)
    old, new = Replay(ramp).run(GRID), Replay(output).run(GRID)
    assert result.verdict is RepairVerdict.HOLDS
    assert old.max() > 1.5 > new.max()
    assert np.abs(new - old)[:160].max() < np.abs(new - old).max() / 4
    assert len(result.change.layers) == 1
    assert result.agreement.largest_difference == pytest.approx(np.abs(new - old).max(), rel=0.02)
    assert without_weights(output) == without_weights(ramp)
    assert ramp.read_bytes() == before


def test_hidden_layers_are_retrained_when_the_last_cannot_tell_inputs_apart(tmp_path):
    # Every hidden neuron is off on [0, 0.5], so the last layer can only give it one value.
    hidden = ([[1], [2], [-1], [-2]], [-0.6, -1.5, -0.05, -0.2])
    model = write_dense(tmp_path / "flat.onnx", hidden, ([[1, 1, 1, 1]], [0]))
    high = write_property(tmp_path / "high.vnnlib", [0], [0.1], 1, "(<= Y_0 0.1)")
    low = write_property(tmp_path / "low.vnnlib", [0.4], [0.5], 1, "(>= Y_0 0.05)")
    result = repair(model, high, tmp_path / "new.onnx", keep=[low])
    y = Replay(tmp_path / "new.onnx").run(GRID)
    assert result.verdict is RepairVerdict.HOLDS
    assert len(result.change.layers) == 2
    assert y[:21].min() > 0.1 and y[80:101].max() < 0.05


def test_the_nearest_way_out_is_not_taken_where_a_kept_property_bars_it(tmp_path):
    model = write_dense(tmp_path / "m.onnx", ([[1]], [0]), ([[0]], [0.9]))
    band = write_property(tmp_path / "band.vnnlib", [0], [1], 1, "(>= Y_0 0)", "(<= Y_0 1)")
    cap = write_property(tmp_path / "cap.vnnlib", [0], [1], 1, "(>= Y_0 1)")
    assert repair(model, band, tmp_path / "new.onnx", keep=[cap]).verdict is RepairVerdict.HOLDS
    assert Replay(tmp_path / "new.onnx").run(GRID).max() < 0


def test_a_conflict_writes_nothing(ramp, below, tmp_path):
    above = write_property(tmp_path / "above.vnnlib", [0.5], [1], 1, "(<= Y_0 2)")
    result = repair(ramp, below, tmp_path / "new.onnx", keep=[above])
    assert result.verdict is RepairVerdict.CONFLICT
    assert "below.vnnlib and above.vnnlib" in result.reason
    assert not (tmp_path / "new.onnx").exists()


def test_a_property_that_bars_every_output_is_a_conflict(ramp, tmp_path):
    box = write_property(tmp_path / "box.vnnlib", [0], [1], 1)
    assert repair(ramp, box, tmp_path / "new.onnx", timeout=20).verdict is RepairVerdict.CONFLICT


def test_an_output_that_cannot_be_written_is_refused_before_the_work(ramp, below, tmp_path):
    for output in (tmp_path, below / "new.onnx"):
        with pytest.raises(InputError, match="Cannot write"):
            flowcert.repair(ramp, below, output, progress=pytest.fail)


def test_running_out_of_time_leaves_the_output_as_it_was(ramp, below, tmp_path):
    output = tmp_path / "new.onnx"
    output.write_text("earlier")
    assert repair(ramp, below, output, timeout=1e-6).verdict is RepairVerdict.TIMEOUT
    assert output.read_text() == "earlier"


def test_an_unproved_certifier_proves_no_repair(ramp, below, tmp_path):
    liar = tmp_path / "liar.cf"
    liar.write_text(
        "def Shape as (Float l, Float u) {[curr[l] <= curr, curr <= curr[u]]};"
        "transformer t { Affine -> (0, 0); Relu -> (0, 0); } flow(forward, 0, true, t);"
    )
    result = repair(ramp, below, tmp_path / "new.onnx", certifier=str(liar))
    assert result.verdict is RepairVerdict.UNKNOWN
    assert not (tmp_path / "new.onnx").exists()


def test_no_input_is_overwritten(ramp, below, tmp_path):
    (tmp_path / "link.onnx").symlink_to(ramp)
    onnx.save(
        onnx.load(ramp), ramp, save_as_external_data=True, location="ramp.data", size_threshold=0
    )
    for output in (ramp, tmp_path / "link.onnx", tmp_path / "ramp.data", below):
        with pytest.raises(InputError, match="overwrite an input"):
            flowcert.repair(ramp, below, output)
    output = tmp_path / "elsewhere" / "new.onnx.gz"
    repair(ramp, below, output)
    assert Replay(output).run(GRID).max() < 1.5


def test_a_seed_fixes_the_result(ramp, below, tmp_path):
    first, second = (repair(ramp, below, tmp_path / name, seed=3).output for name in "ab")
    assert first.read_bytes() == second.read_bytes()


def test_behaviour_is_judged_on_rows_that_were_held_out(ramp, below, tmp_path):
    np.save(tmp_path / "rows.npy", np.linspace(0, 0.7, 50)[:, None])
    agreement = repair(ramp, below, tmp_path / "new.onnx", data=tmp_path / "rows.npy").agreement
    assert agreement.inputs == 10
    assert agreement.largest_difference < 0.03  # A tenth of what the fault needs.


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weights_go_back_in_the_form_that_the_graph_has(tmp_path, dtype):
    nodes = [
        node("Sub", "x mean", "centred"),
        node("Div", "centred spread", "scaled"),
        node("MatMul", "scaled w", "h"),
        node("Relu", "h", "r"),
        node("Transpose", "v", "turned"),
        node("Identity", "c", "copied"),
        node("Gemm", "r turned copied", "z", alpha=2.0, beta=0.5),
        node("Relu", "z", "y"),
    ]
    constants = {
        "mean": [0.5],
        "spread": [0.3],
        "w": [[1.0, -1.0]],
        "v": [[1.0, 0.125], [0.25, 0.75]],
        "c": [2.0, 1.0],
    }
    model = write_onnx(tmp_path / "m.onnx", nodes, [1, 1], constants, dtype=dtype)
    wins = write_property(tmp_path / "p.vnnlib", [0], [1], 2, "(>= Y_1 Y_0)")
    assert repair(model, wins, tmp_path / "new.onnx").verdict is RepairVerdict.HOLDS
    old, new = (np.diff(Replay(each).run(GRID)) for each in (model, tmp_path / "new.onnx"))
    assert old.max() > 0 > new.max()


def test_shared_weights_are_refused(below, tmp_path):
    nodes = [
        node("MatMul", "x w", "h"),
        node("Relu", "h", "r"),
        node("Transpose", "w", "tied"),
        node("MatMul", "r tied", "y"),
    ]
    model = write_onnx(tmp_path / "m.onnx", nodes, [1, 1], {"w": [[1.0, 2.0]]})
    with pytest.raises(InputError, match="shares the weights 'w'"):
        repair(model, below, tmp_path / "new.onnx")


@pytest.mark.parametrize(
    ("write", "inputs", "operator"),
    [
        (lambda path: conv_onnx(path, 0), 16, "Conv"),
        (lambda path: dense_onnx(path, 0, activation="Sigmoid"), 3, "Sigmoid"),
    ],
)
def test_other_models_are_refused_by_node(write, inputs, operator, tmp_path):
    property = write_property(tmp_path / "p.vnnlib", [0] * inputs, [1] * inputs, 2, "(>= Y_0 0)")
    with pytest.raises(InputError, match=rf"cannot repair node .*\({operator}\)"):
        repair(write(tmp_path / "m.onnx"), property, tmp_path / "new.onnx")


def test_without_data_each_input_keeps_its_own_range(tmp_path):
    model = write_dense(tmp_path / "m.onnx", ([[1, 0], [0, 1e-3]], [0, 0]), ([[1, 1]], [0]))
    cap = write_property(tmp_path / "cap.vnnlib", [0, 900], [1, 1000], 1, "(>= Y_0 1.9)")
    agreement = repair(model, cap, tmp_path / "new.onnx").agreement
    assert 0.1 < agreement.largest_difference < 0.2


@pytest.fixture
def flowers(tmp_path):
    """It sees "tall" by the height, but also takes a wide flower for a short one."""
    nodes = [node("Gemm", "x w b", "h", transB=1), node("Relu", "h", "r")]
    nodes += [node("Gemm", "r v c", "z", transB=1), node("Sigmoid", "z", "y")]
    weights = {
        "w": [[1, -0.8], [-1, 0.8], [0.1, 0.1]],
        "b": np.zeros(3),
        "v": [[4, -4, 0.1]],
        "c": [-4.0],
    }
    rows = np.random.default_rng(0).uniform([0, 0], [2, 0.3], (200, 2)).round(2)
    rows[0] = 0, 3
    labels = rows[:, 0] - 0.8 * rows[:, 1] > 1
    header = "height,width,label"
    np.savetxt(tmp_path / "t.csv", np.c_[rows, labels], "%g", ",", header=header, comments="")
    return write_onnx(tmp_path / "m.onnx", nodes, [1, 2], weights), tmp_path / "t.csv", rows, labels


def test_a_typed_property_is_repaired_without_giving_up_on_the_data(flowers, tmp_path):
    model, table, rows, labels = flowers
    output, asked = tmp_path / "new.onnx", {"where": ["height >= 1.8"], "post": ["class = 1"]}
    result = repair(model, None, output, domain=table, **asked)
    old, new = (np.mean((Replay(x).run(rows).ravel() > 0.5) == labels) for x in (model, output))
    assert (result.accuracy.before, result.accuracy.after) == (old, new)
    assert new > 0.9 and result.held_out_accuracy.rows == result.agreement.inputs
    assert Replay(model).run(np.array([[1.8, 3]])) < 0.5 < Replay(output).run(np.array([[1.8, 3]]))


def test_heads_side_by_side_are_repaired_in_the_order_of_the_outputs(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("Relu", "h", "r"), node("MatMul", "r u", "value")]
    nodes += [node("MatMul", "r v", "z"), node("Softmax", "z", "y")]
    weights = {"w": [[1.0, 2]], "u": [[3.0], [1]], "v": np.eye(2)}
    graph = onnx.load(model := write_onnx(tmp_path / "m.onnx", nodes, [1, 1], weights))
    graph.graph.output.append(onnx.helper.make_tensor_value_info("value", 1, [1, 1]))
    onnx.save(graph, model)
    repair(model, None, tmp_path / "new.onnx", where=["0.5 <= X_0 <= 1"], post=["class = 0"])
    old, new = (Replay(each).run(GRID[100:]) for each in (model, tmp_path / "new.onnx"))
    assert (old[:, 0] < old[:, 1]).all() and (new[:, 0] > new[:, 1]).all()


def test_a_repair_that_is_killed_has_left_no_file(ramp, below, tmp_path, monkeypatch):
    (scratch := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    seen = []
    repair(ramp, below, tmp_path / "new.onnx", progress=lambda _: seen.append([*scratch.iterdir()]))
    assert seen and not any(seen)
