"""Softmax, normalisations, attention and recurrent layers, in random graphs."""

import tracemalloc

import numpy as np
import pytest

from flowcert_engine.certifier import load_certifier
from flowcert_engine.network import softmax
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.load import load_network
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.attack import unsafe_points
from flowcert_language.errors import InputError
from tests.engine.network.agreement import agrees, model_of
from tests.engine.networks import node, write_property

TOKENS, WIDTH = 3, 4
SHAPE = [1, TOKENS, WIDTH]
FUTURE = np.triu(np.ones((TOKENS, TOKENS), bool), 1)


class Graph:
    """Every tensor is a sequence of tokens, so that any block can follow any other."""

    def __init__(self, seed):
        self.rng, self.nodes, self.constants = np.random.default_rng(seed), [], {}

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def weights(self, *shape):
        return self.constant(self.rng.uniform(-1, 1, shape))

    def add(self, operator, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(operator, " ".join(inputs), name, **attributes))
        return name

    def dense(self, x):
        return self.add("MatMul", x, self.weights(WIDTH, WIDTH))

    def model(self, *blocks):
        x = "x"
        for block in blocks:
            x = BLOCKS[block](self, self.dense(x))
        flat = self.add("Flatten", x)
        nodes = [*self.nodes, node("MatMul", f"{flat} {self.weights(TOKENS * WIDTH, 2)}", "y")]
        return model_of(nodes, {"x": SHAPE}, opset=23, ir_version=10, **self.constants)


def spelt_attention(g, x, mask):
    scores = g.add("MatMul", g.dense(x), g.add("Transpose", g.dense(x), perm=[0, 2, 1]))
    return g.add("MatMul", g.add("Softmax", mask(scores)), x)


def biased(depth):
    def block(g, x):
        bias = g.constant(np.where(FUTURE, depth, 0.0))
        return spelt_attention(g, x, lambda scores: g.add("Add", scores, bias))

    return block


def filled(g, x):
    inputs = g.constant(FUTURE), g.constant(-np.inf)
    return spelt_attention(g, x, lambda scores: g.add("Where", *inputs, scores))


def shares(g, x):
    powers = g.add("Exp", x)
    return g.add("Div", powers, g.add("ReduceSum", powers, g.constant([2])))


def long_softmax(g, x):
    wide = g.add("Softmax", g.add("MatMul", x, g.weights(WIDTH, 70)))
    return g.add("MatMul", wide, g.weights(70, WIDTH))


def recurrent(operator, gates, **attributes):
    def block(g, x):
        ways = 2 if attributes.get("direction") == "bidirectional" else 1
        hidden = WIDTH // ways
        sizes = ((gates * hidden, WIDTH), (gates * hidden, hidden), (2 * gates * hidden,))
        weights = (g.weights(ways, *each) for each in sizes)
        steps = g.add("Transpose", x, perm=[1, 0, 2])
        y = g.add(operator, steps, *weights, hidden_size=hidden, **attributes)
        return g.add("Reshape", y, g.constant(SHAPE))

    return block


def reduced(operator):
    return lambda g, x: g.add("Add", x, g.add(operator, x, g.constant([2])))


BLOCKS = {
    "softmax": lambda g, x: g.add("Softmax", x, axis=1),
    "long softmax": long_softmax,
    "log softmax": lambda g, x: g.add("LogSoftmax", x),
    "attention": lambda g, x: g.add(
        "Attention", x, g.dense(x), g.dense(x), q_num_heads=2, kv_num_heads=2, is_causal=1
    ),
    "infinite mask": biased(-np.inf),
    "finite mask": biased(-1e4),
    "least float mask": biased(float(np.finfo(np.float32).min)),
    "filled mask": filled,
    "shares": shares,
    "layer norm": lambda g, x: g.add("LayerNormalization", x, g.weights(WIDTH), g.weights(WIDTH)),
    "rms norm": lambda g, x: g.add("RMSNormalization", x, g.weights(WIDTH)),
    "instance norm": lambda g, x: g.add("InstanceNormalization", x, g.weights(3), g.weights(3)),
    "unit length": lambda g, x: g.add("LpNormalization", x, p=int(g.rng.integers(1, 3))),
    "length": reduced("ReduceL2"),
    "log sum exp": reduced("ReduceLogSumExp"),
    "lstm": recurrent("LSTM", 4, direction="bidirectional"),
    "coupled lstm": recurrent("LSTM", 4, input_forget=1),
    "gru": recurrent("GRU", 3, direction="reverse"),
    "torch's gru": recurrent("GRU", 3, linear_before_reset=1),
    "rnn": recurrent("RNN", 1, activations=["Relu"]),
    "running sum": lambda g, x: g.add("CumSum", x, g.constant(1)),
}


@pytest.mark.parametrize(("seed", "block"), list(enumerate(BLOCKS)))
def test_bounds_contain_sampled_outputs(seed, block):
    graph = Graph(seed)
    network, rng = agrees(graph.model(block, graph.rng.choice(list(BLOCKS)))), graph.rng
    centre, radii = rng.normal(size=network.input_size), np.array([[1e-6], [0.02], [1]])
    moves = np.clip(rng.normal(size=(200, 1, len(centre))), -1, 1) * radii
    y = evaluate(network, (centre + moves).reshape(-1, len(centre))).reshape(200, len(radii), -1)
    for certifier in ("interval", "deepz", "deeppoly"):
        bounds = Analyzer(load_certifier(certifier), network).run(centre - radii, centre + radii)
        assert (bounds.lower <= y.min(axis=0)).all()
        assert (bounds.upper >= y.max(axis=0)).all()
        assert (bounds.upper - bounds.lower)[0].max() < 0.1


@pytest.mark.parametrize("block", ["log softmax", "attention", "least float mask", "filled mask"])
def test_the_form_for_many_scores_keeps_to_masks(block, monkeypatch):
    monkeypatch.setattr(softmax, "SHORT_ROW", 0)
    monkeypatch.setattr(softmax, "MOST_PAIRS", 0)
    test_bounds_contain_sampled_outputs(0, block)


@pytest.mark.parametrize("block", ["attention", "layer norm", "long softmax", "lstm", "gru"])
def test_the_attack_climbs_past_every_sample(block, tmp_path):
    network = load_network(Graph(0).model(block))
    ones = np.ones(network.input_size)
    x = np.random.default_rng(0).uniform(0.5 * ones, ones, (20_000, len(ones)))
    best = evaluate(network, x)[:, 0].max()
    path = write_property(tmp_path / "p.vnnlib", 0.5 * ones, ones, 2, f"(>= Y_0 {best})")
    found = unsafe_points(network, load_property(path), seed=0)
    assert evaluate(network, found)[:, 0].max() > best


@pytest.mark.parametrize(("steps", "hidden", "what"), [(5000, 4, "steps"), (400, 256, "weights")])
def test_a_long_sequence_is_refused_before_it_is_unrolled(steps, hidden, what):
    weights = {"w": np.ones((1, 4 * hidden, 1)), "r": np.ones((1, 4 * hidden, hidden))}
    model = model_of([node("LSTM", "x w r", "y")], {"x": [steps, 1, 1]}, **weights)
    tracemalloc.start()
    with pytest.raises(InputError, match=f"{what}, past the limit .* shorter sequence"):
        load_network(model)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**24


def test_shares_of_a_sum_cancel_what_moves_all_alike():
    nodes = [node("Mul", "x c", "a"), node("Relu", "a", "q"), node("ReduceSum", "q", "s")]
    network = load_network(model_of([*nodes, node("Div", "q s", "y")], {"x": [1]}, c=[1.0] * 4))
    bounds = Analyzer(load_certifier("deeppoly"), network).run([[1.0]], [[2.0]])
    np.testing.assert_allclose([bounds.lower, bounds.upper], 0.25)


def test_a_number_that_marks_a_missing_value_is_replaced():
    options = {"imputed_value_floats": [5.0, 7.0], "replaced_value_float": -1.0}
    model = model_of([node("Imputer", "x", "y", domain="ai.onnx.ml", **options)], {"x": [1, 2]})
    assert evaluate(load_network(model), [[-1, 2], [3, -1]]).tolist() == [[5, 2], [3, 7]]


def test_a_wholly_masked_row_is_refused():
    nodes = [node("Add", "x mask", "a"), node("Softmax", "a", "y")]
    with pytest.raises(InputError, match="whole row"):
        load_network(model_of(nodes, {"x": [2, 2]}, mask=[[0, 0], [-np.inf, -np.inf]]))
