"""Models that end in probabilities, in every job."""

import math

import numpy as np
import pytest
from onnx import TensorProto

import flowcert
from flowcert_engine.network.replay import REFERENCE, Replay
from flowcert_language.errors import InputError
from tests.engine.network.agreement import model_of
from tests.engine.networks import node, write_property

WEIGHTS = np.array([[2.0, 0, -1], [0, 1, 1]])
BOX = "0 <= X_0 <= 1 and 0 <= X_1 <= 1"
GRID = np.stack(np.meshgrid(*[np.linspace(0, 1, 21)] * 2), axis=-1).reshape(-1, 2)
BOTH_CLASSES = [
    node("Sigmoid", "z", "s"),
    node("Sub", "one s", "r"),
    node("Concat", "r s", "y", axis=1),
]
ENDINGS = {
    "sigmoid": (1, [node("Sigmoid", "z", "y")]),
    "both classes": (1, BOTH_CLASSES),
    "sigmoids": (3, [node("Sigmoid", "z", "y")]),
    "softmax of 1": (1, [node("Softmax", "z", "y")]),
    "softmax of 2": (2, [node("Softmax", "z", "y")]),
    "softmax": (3, [node("Softmax", "z", "y")]),
    "log softmax": (3, [node("LogSoftmax", "z", "y")]),
    "softmax as truths": (
        3,
        [
            node("Softmax", "z", "p"),
            node("Cast", "p", "q", to=TensorProto.BOOL),
            node("Cast", "q", "y", to=TensorProto.FLOAT),
        ],
    ),
    "two heads": (3, [node("Softmax", "z", "y"), node("Sigmoid", "z", "v")]),
}


@pytest.fixture
def write(tmp_path):
    def write(ending, **options):
        size, last = ENDINGS[ending]
        first = [node("Gemm", "x u a", "g"), node("Relu", "g", "h"), node("Gemm", "h w b", "z")]
        outputs = dict.fromkeys("yv" if ending == "two heads" else "y", TensorProto.FLOAT)
        weights = {"u": np.eye(2), "a": np.zeros(2), "w": WEIGHTS[:, :size], "b": -np.ones(size)}
        model = model_of(first + last, {"x": [1, 2]}, outputs, one=1.0, **weights, **options)
        (path := tmp_path / "model.onnx").write_bytes(model.content)
        return path

    return write


def certify(model, post, **options):
    return flowcert.certify(
        model, where=BOX, post=post, certifier="deeppoly", timeout=None, **options
    )


@pytest.mark.parametrize(
    ("ending", "form"),
    [
        ("sigmoid", {0: 1}),
        ("both classes", {0: 3, 1: 1}),
        ("sigmoids", {0: 1, 2: -2}),
        ("softmax of 2", {1: 1}),
        ("softmax", {0: 1}),
        ("softmax", {0: 1, 1: -2}),
        ("log softmax", {1: 1}),
        ("two heads", {1: 1, 3: 1}),
    ],
)
def test_a_threshold_on_probabilities_is_decided_on_either_side(write, ending, form):
    """The extremes lie on the grid, or within 0.002 of it."""
    model, text = write(ending), " + ".join(f"{c} * Y_{j}" for j, c in form.items())
    values = Replay(model).run(GRID)[:, list(form)] @ list(form.values())
    for sign, symbol, end in ((1, "<=", values.max()), (-1, ">=", values.min())):
        assert certify(model, f"{text} {symbol} {end + sign * 0.004}")
        found = certify(model, f"{text} {symbol} {end - sign * 0.004}").counterexample
        assert list(found.output) == list(Replay(model).run(found.input))
        assert sign * (sum(c * found.output[j] for j, c in form.items()) - end) > -0.004


def test_margins_and_conditions_are_in_the_stated_units(write):
    (margin,) = certify(write("sigmoid"), "Y_0 < 0.9", single_pass=True).margins
    assert margin.condition == "Y_0 >= 0.9"
    assert margin.lower == pytest.approx(0.9 - 1 / (1 + math.exp(-1)))
    corner = {"where": "X_0 = 1 and X_1 = 0", "certifier": "deeppoly", "single_pass": True}
    (margin,) = flowcert.certify(write("softmax"), post="Y_0 < 0.9", **corner).margins
    assert margin.lower == pytest.approx(0.9 - 1 / (1 + math.exp(-2) + math.exp(-3)))


@pytest.mark.parametrize(
    ("ending", "post", "holds"),
    [
        ("sigmoid", "0 < Y_0 < 1", True),
        ("softmax", "0 < Y_0 < 1", True),
        ("softmax", "Y_0 >= 1", False),
        ("softmax of 1", "Y_0 < 1", False),
        ("softmax as truths", "Y_0 < 0.9", False),
        ("softmax", "Y_0 < 21 * Y_2", True),
        ("softmax", "Y_0 < 20 * Y_2", False),
    ],
)
def test_the_ends_of_the_range_and_ratios(write, ending, post, holds):
    result = certify(write(ending), post)
    assert (bool(result), result.counterexample is None) == (holds, holds)


@pytest.mark.parametrize("ending", ["sigmoid", "both classes", "softmax of 2", "softmax"])
def test_a_precondition_on_a_probability(write, ending, tmp_path):
    model, j = write(ending), int(ending == "both classes")
    found = flowcert.precondition(model, [0.9, 0.1], f"Y_{j} > 0.6", export=tmp_path / "g.json")
    guard, points = flowcert.load_precondition(tmp_path / "g.json"), GRID + 0.001
    inside, met = np.array([x in guard for x in points]), Replay(model).run(points)[:, j] > 0.6
    assert inside.any()
    assert met[inside].all()
    assert (inside == met).all() or "enough alone" in found.problem.postcondition.text
    # What is stored speaks of the model's own outputs.
    assert guard.postcondition.is_met([0.9, 0.1], Replay(model).run([0.9, 0.1]).tolist())


def test_a_precondition_on_a_sum_of_probabilities_is_refused(write):
    with pytest.raises(InputError, match="scores before them"):
        flowcert.precondition(write("softmax"), [0.9, 0.1], "Y_0 + Y_1 > 0.6")


@pytest.mark.parametrize(("ending", "size"), [("sigmoid", 1), ("both classes", 2), ("softmax", 3)])
def test_a_repair_on_a_probability(write, ending, size, tmp_path):
    unsafe = write_property(tmp_path / "p.vnnlib", [0.5, 0], [1, 1], size, "(>= Y_0 0.45)")
    model, region = write(ending), GRID[GRID[:, 0] >= 0.5]
    assert Replay(model).run(region)[:, 0].max() > 0.45
    flowcert.repair(model, unsafe, tmp_path / "new.onnx")
    assert Replay(tmp_path / "new.onnx").run(region)[:, 0].max() < 0.45


def test_a_binary_classifier_with_one_output_on_a_data_set(write, tmp_path):
    (data := tmp_path / "d.csv").write_text("a,b,label\n0.9,0,1\n0.55,0,1\n0.1,0,0\n0.1,0,1\n")
    found = flowcert.certify_data(write("sigmoid"), data, epsilon=0.1)
    assert [x.outcome for x in found.samples] == ["holds", "violated", "holds", "misclassified"]


def test_the_report_names_the_runtime_that_stood_in(write):
    result = certify(write("sigmoid", ir_version=1000), "Y_0 < 0.5")
    assert f"confirmed by {REFERENCE}" in str(result)


@pytest.mark.parametrize("scale", [1, 2000])
def test_bounds_after_a_softmax_contain_the_models_outputs(scale):
    nodes = [node("MatMul", "x w", "z"), node("Softmax", "z", "y")]
    model = model_of(nodes, {"x": [1, 2]}, w=WEIGHTS * scale)
    found = flowcert.bounds(model, where=BOX).to_json()["probabilities"]
    lower, upper = np.array([[each["lower"], each["upper"]] for each in found]).T
    outputs = Replay(model).run(GRID[::7])
    assert ((lower - 1e-6 <= outputs) & (outputs <= upper + 1e-6)).all()
    # The scores range over [0, 2], [0, 1] and [-1, 1].
    widest = [1 / (1 + 2 * math.e), 1 / (1 + math.exp(-2) + math.exp(-3))] if scale == 1 else [0, 1]
    assert [lower[0], upper[0]] == pytest.approx(widest)
