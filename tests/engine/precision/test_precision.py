import json
from functools import cache

import numpy as np
import pytest

import flowcert as api
from flowcert_engine.certifier import certifier_from_text, load_certifier
from flowcert_engine.network.evaluate import evaluate, layer_values
from flowcert_engine.network.load import load_network
from flowcert_engine.precision.inspection import Inspection
from flowcert_engine.precision.slack import by_lines
from flowcert_engine.precision.snapshot import Snapshot
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.runtime.analyzer import Analyzer
from tests.engine import networks

RELU_RANGE = "max(prev[l], 0), max(prev[u], 0)"
RELU_LINES = "under(prev, prev[l], prev[u]), over(prev, prev[l], prev[u])"
SUM = "let e = affine(prev, curr) in"
LOOSENED = [
    ("deeppoly", f"Affine -> {SUM} (low(e, curr) - 2, high(e, curr) + 2, e, e)"),
    ("deeppoly", f"Affine -> {SUM} (low(e, curr), high(e, curr), e - 1, e + 1)"),
    ("deeppoly", f"Relu -> ({RELU_RANGE}, 0, max(prev[u], 0) + 1)"),
    ("deeppoly", f"Relu -> ({RELU_RANGE} + 9, {RELU_LINES})"),
    ("deeppoly", "Maxpool -> (max(prev[l]), max(prev[u]), min(prev[l]) - 1, max(prev[u]) + 1)"),
    ("deepz", "Affine -> enclosed(affine(prev, curr) + eps)"),
    ("deepz", "Relu -> enclosed(relu(prev) + eps)"),
    ("interval", f"Relu -> ({RELU_RANGE} + 9)"),
    ("interval", "Maxpool -> (max(prev[l]) - 3, max(prev[u]) + 3)"),
]
bundled = cache(load_certifier)


def inspection(tmp_path, certifier, network, box=None, steps=0):
    box = box or networks.random_box(0, network.input_size)
    path = networks.write_property(tmp_path / "p.vnnlib", *box, network.output_size, "(<= Y_0 0)")
    return Inspection(certifier, network, load_property(path), steps)


@pytest.mark.parametrize(("base", "rule"), LOOSENED)
def test_a_rule_loosened_on_purpose_comes_first(tmp_path, base, rule):
    text = f"import {base}; transformer t extends {base} {{ {rule}; }} flow(forward, 0, false, t);"
    network = networks.conv_network(0, "Maxpool")
    found = inspection(tmp_path, certifier_from_text(text, "t"), network).losses()
    assert found.rules[0].operator == rule.split()[0] and found.rules[0].share > 0.5
    assert sum(found.layers) == pytest.approx(1)


def test_the_reference_pool_comes_first(reference, vnncomp):
    files = vnncomp / "verivital"
    found = api.bounds(
        reference / "cases" / "certifiers" / "loose_maxpool.cf",
        files / "Convnet_maxpool.onnx",
        files / "specs" / "maxpool_specs" / "prop_0_0.004.vnnlib",
        layers=True,
    )
    assert (
        found.losses.rules[0].operator == "Maxpool" == found.report(True).sections[0].bars[0].label
    )


def test_a_loss_worked_by_hand(tmp_path):
    """Chords are exact at a corner. Of 3 relu(x) - relu(x), only the lower line x loses, at -1."""
    exact = networks.network_of(([[1], [-1]], [0, 0]), ([[-1, -3]], [0]))
    assert inspection(tmp_path, bundled("deeppoly"), exact, ([-1], [1])).losses().rules == ()
    loose = networks.network_of(([[1], [1]], [0, 0]), ([[3, -1]], [0]))
    found = inspection(tmp_path, bundled("deeppoly"), loose, ([-1], [2])).losses()
    assert (found.bound, found.reached) == pytest.approx((-3, 0))
    assert [(x.layer, x.index, round(x.share, 6)) for x in found.neurons] == [(2, 0, 1)]


@pytest.mark.parametrize("name", ["interval", "deepz", "deeppoly", "twoway"])
@pytest.mark.parametrize(
    "network",
    [
        networks.residual_network(1, "Neuron_add"),
        networks.product_network(2),
        networks.dense_network(3, activation="Sigmoid"),
    ],
)
def test_shares_add_up_and_lines_enclose_the_function(tmp_path, name, network):
    inside = inspection(tmp_path, bundled(name), network)
    found, layers = inside.losses(), inside.snapshot().network.layers
    assert min(found.layers) >= 0 and sum(x.share for x in found.rules) == pytest.approx(1)
    for view in (inside.neuron(f"{k}:0") for k in range(len(layers))):
        lower, upper = view.plain.range
        assert lower - 1e-9 <= view.reached[0] <= view.reached[1] <= upper + 1e-9
        for line, side in zip(view.plain.lines, (-1, 1), strict=False):
            assert all(side * (line.slope * x + line.intercept - y) > -1e-9 for x, y in view.curve)


def test_the_lines_losses_are_the_gap_at_a_corner():
    network, box = networks.dense_network(0, (2, 6, 6, 1)), (-np.ones(2), np.ones(2))
    state = Snapshot(Analyzer(bundled("deeppoly"), network), box)
    slack = by_lines(state, len(network.layers) - 1, np.ones((1, 1)))
    corners = evaluate(network, np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]))
    assert slack.bound == pytest.approx(state.ranges[-1][0]) and slack.total() > 0.1
    assert np.isclose(corners, slack.bound + slack.total()).any()


def test_optimising_moves_a_free_slope(tmp_path):
    """relu(x) - x / 4 on [-1, 2] is bounded best by the lower line x / 4."""
    network = networks.network_of(([[1], [1]], [0, 2]), ([[1, -0.25]], [0]))
    view = inspection(tmp_path, bundled("tuned"), network, ([-1], [2]), steps=30).neuron("2:0")
    assert view.plain.lines[0].slope == 1
    assert view.optimised.lines[0].slope == pytest.approx(0.25, abs=0.05)


def test_dumped_lines_hold_at_an_input(tmp_path):
    model, dump = networks.dense_onnx(tmp_path / "m.onnx", 0), tmp_path / "fields.npz"
    stated = networks.write_property(tmp_path / "p.vnnlib", [-1] * 3, [1] * 3, 2)
    api.bounds("deeppoly", model, stated, dump=dump, neuron="2:0", plot=tmp_path / "n.svg")
    arrays, values = np.load(dump), layer_values(networks.dense_network(0), np.full((1, 3), 0.3))
    upper = arrays["2/fields/U/constant"].copy()
    rows, columns = arrays["2/fields/U/layer1/places"]
    np.add.at(upper, rows, arrays["2/fields/U/layer1/coefficients"] * values[1][0, columns])
    assert (values[2][0] <= upper).all() and (upper < arrays["2/fields/u"]).any()
    assert json.loads(arrays["evidence"].item())["inputs"][0]["name"] == str(model)
    assert "U, one pass" in (tmp_path / "n.svg").read_text()
    for neuron, words in (("2", "LAYER:INDEX"), ("9:0", "no layer 9"), ("2:5", "no neuron 5")):
        with pytest.raises(api.InputError, match=words):
            api.bounds("deeppoly", model, stated, neuron=neuron)


@pytest.mark.parametrize("name", ["interval", "deeppoly"])
def test_a_ball_is_explained_and_not_its_box(tmp_path, name):
    """5 x + 12 y ranges over [-13, 13] on the unit disc, and over [-17, 17] on its box."""
    model = networks.write_dense(tmp_path / "m.onnx", ([[5, 12]], [0]), ([[1]], [0]))
    declared = "".join(f"(declare-const {each} Real)" for each in ("X_0", "X_1", "Y_0"))
    (path := tmp_path / "p.vnnlib").write_text(
        f"{declared}(assert (<= (+ (* X_0 X_0) (* X_1 X_1)) 1))(assert (>= Y_0 15))"
    )
    found = Inspection(bundled(name), load_network(model), load_property(path), 0)
    losses = found.losses()
    assert (losses.bound, losses.reached) == pytest.approx((2, 2), abs=1e-3)
    assert np.ravel(found.snapshot().ranges[1]) == pytest.approx([-13, 13])
