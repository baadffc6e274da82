"""Element-wise nodes: their import, how runs of them meet a certifier's rules, and their bounds."""

import random
import re
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from flowcert_engine.certifier import certifier_from_text
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.exact import Irrational, exact_evaluate
from flowcert_engine.network.functions.declared import prelude
from flowcert_engine.network.functions.formula import X, call, maximum, select
from flowcert_engine.network.functions.normal_form import affine_relation
from flowcert_engine.network.functions.pieces import kinks, pieces
from flowcert_engine.network.graph import Elementwise, Input, Network
from flowcert_engine.network.load import load_network
from flowcert_engine.network.path import curved_layer
from flowcert_engine.network.replay import Replay
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.values.space import Grids, Space
from flowcert_language.checker.analysis import load_program
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.soundness.prove import prove_rule
from tests.engine.network.agreement import agrees, model_of, outline
from tests.engine.runtime.oracle import certifier

EXPORTS = Path(__file__).parent / "exports"
WEIGHTS = np.random.default_rng(0).normal(size=(3, 4, 4)) / 2


def model(*lines, **constants):
    """From lines such as "s = Sigmoid h", between two dense layers that give `h` and read `z`."""
    nodes = [helper.make_node("MatMul", ["x", "first"], ["h"])]
    for line in lines:
        name, _, operator, *inputs = line.split()
        domain, _, operator = operator.rpartition(".")
        attributes = {"to": TensorProto.FLOAT} if operator == "Cast" else {}
        nodes.append(helper.make_node(operator, inputs, [name], name, domain=domain, **attributes))
    nodes.append(helper.make_node("MatMul", ["z", "last"], ["y"]))
    numbers = {"zero": 0.0, "half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0}
    weights = dict(zip(("first", "other", "last"), WEIGHTS, strict=True))
    return model_of(nodes, {"x": [1, 4]}, opset=20, **numbers, **weights, **constants)


def extension(declaration, rule=""):
    text = f"import interval; {declaration} transformer t extends interval {{ {rule} }}"
    return certifier_from_text(f"{text} flow(forward, n[layer], false, t);", "test")


def bounds_of(given, network, radius=0.5, centre=0.25):
    analyzer = Analyzer(certifier(given) if isinstance(given, str) else given, network)
    centres = np.full((1, network.input_size), centre)
    return analyzer, analyzer.run(centres - radius, centres + radius)


def assert_bounds_hold(given, network, radius=0.5):
    """Against the network as it was loaded, so that fusing is checked too."""
    analyzer, bounds = bounds_of(given, network, radius)
    shares = np.clip(np.random.default_rng(0).uniform(-1.5, 1.5, (300, network.input_size)), -1, 1)
    x, last = 0.25 + radius * shares, bounds.layers[-1]
    y = evaluate(network, x)
    np.testing.assert_allclose(evaluate(analyzer.network, x), y, 1e-9, 1e-9)
    assert np.all(last.lower - 1e-9 <= y) and np.all(y <= last.upper + 1e-9)
    return analyzer, bounds


SILU = ("s = Sigmoid h", "z = Mul h s")
CHAINS = {
    "silu": SILU,
    "square": ("z = Mul h h",),
    "gelu of an old opset": ("d = Div h two", "e = Erf d", "p = Add e one", "z = Mul p h"),
    "softsign": ("a = Abs h", "d = Add a one", "z = Div h d"),
    "elu": ("c = Greater h zero", "e = Exp h", "m = Sub e one", "z = Where c h m"),
    "guarded root": ("c = GreaterOrEqual h zero", "r = Sqrt h", "z = Where c r zero"),
    "mask": ("a = Less h one", "b = Greater h zero", "c = And a b", "m = Cast c", "z = Mul m h"),
    "cube of a relu": ("r = Relu h", "z = Pow r three"),
    "snake": ("a = Mul h each", "s = Sin a", "q = Pow s two", "z = Add q h"),
    "power of two": ("z = Pow two h",),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_of_one_value_is_one_function(name):
    network = agrees(model(*CHAINS[name], each=[0.5, 1, 2, 3]))
    for each in ("interval", "deepz", "deeppoly", "crown"):
        analyzer, bounds = assert_bounds_hold(each, network)
        assert outline(analyzer.network) == "Dense Elementwise Dense"
        assert bounds.reason is None


def test_a_condition_on_another_value_is_a_product():
    lines = "g = MatMul x other", "c = Less g h", "t = Tanh g", "z = Where c t h"
    assert "Neuron_mult" in outline(
        assert_bounds_hold("deeppoly", agrees(model(*lines)))[0].network
    )


def test_what_other_certifiers_ran_on_stays_as_it_was():
    network = load_network(model("r = Relu h", "s = Sigmoid r", "a = Abs s", "z = Add a h"))
    assert Analyzer(certifier("deeppoly"), network).network is network


def without_any_function(name):
    """As 0.1.0 had it."""
    whole = certifier(name)
    text = whole.program.source.text
    rule = next(each for each in whole.program.rules if each.operator.name == "Elementwise")
    return certifier_from_text(text[: rule.span.start] + text[rule.span.end :].lstrip(";"), name)


@pytest.mark.parametrize("name", ["interval", "deepz", "deeppoly"])
def test_without_an_elementwise_rule_a_product_keeps_its_parts(name):
    old, network = without_any_function(name), load_network(model(*SILU))
    assert assert_bounds_hold(old, network)[0].network is network
    squares = assert_bounds_hold(old, load_network(model("z = Pow h two")))[0]
    assert outline(squares.network) == "Dense Neuron_mult Dense"
    with pytest.raises(ProgramError, match=r"no rule for `Elementwise`.*'z'"):
        Analyzer(old, load_network(model("z = Exp h")))


def test_the_manuals_silu_is_proved_and_beats_sigmoid_and_mul():
    page = (Path(__file__).parents[3] / "docs" / "language.md").read_text()
    (text,) = re.findall(r"(?s)```cf\n(import deeppoly;\noperator Silu.*?)```", page)
    assert len(text.splitlines()) < 10
    for variant, verdict in ((text, "proved"), (text.replace("- sag", "+ sag"), "refuted")):
        program = load_program(variant)
        (rule,) = (each for each in program.rules if each.operator.name == "Silu")
        assert prove_rule(program, rule, 60).verdict.value == verdict
    own, parts = certifier_from_text(text, "silu"), without_any_function("deeppoly")
    for path, radius in product(sorted(EXPORTS.glob("silu_*.onnx")), (0.05, 2)):
        analyzer, whole = assert_bounds_hold(own, load_network(path), radius)
        apart = bounds_of(parts, load_network(path), radius)[1]
        assert outline(analyzer.network) == "Dense Silu Dense Silu Dense"
        assert np.mean(whole.upper - whole.lower) < np.mean(apart.upper - apart.lower)


@pytest.mark.parametrize(
    "lines", [("z = Log h",), ("z = Sqrt h",), ("z = Div one h",), ("g = Tanh x", "z = Div g h")]
)
@pytest.mark.parametrize("name", ["interval", "deeppoly"])
def test_a_pole_gives_no_bound_and_names_its_node(lines, name):
    bounds = bounds_of(name, load_network(model(*lines)), radius=2)[1]
    assert "(z)" in bounds.reason and "pole" in bounds.reason
    assert np.isinf(bounds.layers[-1].upper).all()


def test_a_declared_operator_is_not_run_outside_its_domain():
    own = extension("operator Root(x) = sqrt(x);", "Root -> (0, sqrt(max(prev[u], 0)));")
    analyzer, bounds = bounds_of(own, load_network(model("z = Sqrt h")), radius=2)
    assert "Root" in outline(analyzer.network) and "(z)" in bounds.reason


@pytest.mark.parametrize(
    "body",
    [
        "let r = sqrt(x) in x * x * x",
        "let r = sqrt(x) in x < 0 ? x * x * x : x * x * x + 0 * r",
        "let (a, b) = (x * x * x, log(x)) in a",
    ],
)
def test_a_value_that_is_not_read_still_limits_the_domain(body):
    """A proof may take x not to be negative, and so the lower bound to be 0."""
    own = extension(f"operator Cube(x) = {body};", "Cube -> (0, 1e9);")
    analyzer, bounds = bounds_of(own, load_network(model("z = Pow h three")), radius=2)
    assert "Cube" in outline(analyzer.network) and "(z)" in bounds.reason


def test_a_pole_that_cancels_still_limits_the_domain():
    own = extension("operator Root(x) = sqrt(x + 3);", "Root -> (0, 1e9);")
    lines = "p = Add h three", "r = Sqrt p", "g = Log h", "s = Add r g", "z = Sub s g"
    analyzer, bounds = bounds_of(own, load_network(model(*lines)))
    assert "Root" in outline(analyzer.network) and "pole" in bounds.reason
    assert pieces(maximum(X, 0) + call("log", X) - call("log", X)) is None


def test_a_variance_is_known_not_to_be_negative():
    lines = "q = Pow h two", "v = MatMul q mean", "e = Add v small", "r = Sqrt e", "z = Div h r"
    network = agrees(model(*lines, mean=np.full((4, 1), 0.25), small=0.01))
    assert assert_bounds_hold("deeppoly", network, radius=2)[1].reason is None


@pytest.mark.parametrize(
    ("body", "lines", "matches"),
    [
        ("x * sigma(x)", SILU, True),
        ("x / (1 + exp(-x))", SILU, True),
        ("x * (1 + tanh(x / 2)) / 2", SILU, True),
        ("x - x * sigma(-x)", SILU, True),
        ("3 * x * sigma(x) + 1", SILU, True),
        ("x * sigma(x)", ("a = Mul h two", "s = Sigmoid a", "z = Mul s a"), True),
        ("x >= 0 ? x : exp(x) - 1", CHAINS["elu"], True),
        ("x >= 0 ? x : exp(x) - 1", ("z = Elu h",), True),
        ("x * x * x", ("z = Pow h three",), True),
        ("x * sigma(-x)", SILU, False),
        ("x * sigma(1.0000001 * x)", SILU, False),
        ("x * sigma(x)", ("g = MatMul x other", "s = Sigmoid g", "z = Mul h s"), False),
        ("x >= 0 ? x : 2 * (exp(x) - 1)", ("z = Elu h",), False),
        ("x == 7 ? 0 : x * sigma(x)", SILU, False),
    ],
)
def test_a_declaration_matches_the_same_function_alone(body, lines, matches):
    own = extension(f"operator Own(x) = {body};", "Own -> (-1e9, 1e9);")
    analyzer, _ = assert_bounds_hold(own, load_network(model(*lines)))
    assert ("Own" in outline(analyzer.network)) == matches


@pytest.mark.parametrize("body", ["a * sigma(b)", "b * sigma(a)"])
def test_a_declaration_of_two_inputs_matches_a_subgraph(body):
    own = extension(f"operator Gate(a, b) = {body};", "Gate -> (-1e9, 1e9);")
    network = load_network(model("s = Sigmoid h", "g = MatMul x other", "z = Mul g s"))
    assert outline(assert_bounds_hold(own, network)[0].network) == "Dense Dense Gate Dense"


def test_the_reverse_of_a_declared_operator_tightens_its_first_input_alone():
    """x sigma(y) > 0 shows that x is at least as large, and says nothing of y."""
    text = """import interval; operator Gate(x, y) = x * sigma(y);
    transformer t extends interval {
        Gate -> prev_0[l] >= 0
            ? (prev_0[l] * sigma(prev_1[l]), prev_0[u]) : (prev_0[l], max(prev_0[u], 0));
    }
    transformer b { rev_Gate -> (prev_0[l] > 0 ? max(curr[l], prev_0[l]) : curr[l], curr[u]); }
    flow(forward, n[layer], false, t); flow(backward, n[layer], false, b);"""
    lines = "p = Add h three", "g = MatMul x other", "s = Sigmoid g", "z = Mul p s"
    network = load_network(model(*lines))
    forward = bounds_of(certifier_from_text(text.rpartition("flow")[0], "test"), network)[1]
    analyzer, both = bounds_of(certifier_from_text(text, "test"), network)
    assert [rule.operator.name for rule in analyzer.rules][-1] == "rev_Gate"
    (gate,) = (each for each in analyzer.network.layers if isinstance(each, Elementwise))
    second = gate.sources[1]
    np.testing.assert_array_equal(both.layers[second].lower, forward.layers[second].lower)


def test_a_node_in_any_domain_is_read_by_its_declaration():
    own, custom = extension("operator Bent(x) = x + abs(x) * x;"), model("z = my.lab.Bent h")
    with pytest.raises(InputError, match="Bent"):
        load_network(custom)
    network = load_network(custom, lambda: own.declared)
    h = np.ones((1, 4)) @ WEIGHTS[0].astype(np.float32)
    np.testing.assert_allclose(
        evaluate(network, np.ones((1, 4))), (h + abs(h) * h) @ WEIGHTS[2], 1e-5
    )
    assert_bounds_hold(own, network)


def test_a_declared_node_may_read_one_value_twice():
    own = extension("operator Gate(a, b) = a * sigma(b);", "Gate -> (-1e9, 1e9);")
    network = load_network(model("z = my.lab.Gate h h"), lambda: own.declared)
    assert outline(assert_bounds_hold(own, network)[0].network) == "Dense Gate Dense"
    other = extension("operator Gate(a, b) = a * tanh(b);", "Gate -> (-1e9, 1e9);")
    with pytest.raises(InputError, match="another `Gate`"):
        Analyzer(other, network)


def test_a_declaration_that_a_runtime_contradicts_is_refused():
    right = extension("operator BiasGelu(x, b) = (x + b) * (1 + erf((x + b) / sqrt(2))) / 2;")
    wrong = extension("operator BiasGelu(x, b) = max(x + b, 0);")
    biased = model("z = com.microsoft.BiasGelu h each", each=[0.5, 1, 2, 3])
    assert load_network(biased, lambda: right.declared)
    with pytest.raises(InputError, match="Mend the declaration"):
        load_network(biased, lambda: wrong.declared)


@pytest.mark.parametrize("domain", ["my.lab.", ""])
def test_a_declared_node_is_replayed_as_it_is_declared(domain):
    own, x = extension("operator Bent(x) = x + abs(x) * x;"), np.ones((1, 4))
    custom = model(f"z = {domain}Bent h")
    expected = evaluate(load_network(custom, lambda: own.declared), x)
    np.testing.assert_allclose(Replay(custom, own.declared).run(x), expected, 1e-5)


def test_a_hidden_built_in_keeps_the_meaning_that_onnx_gives_it():
    own = extension("operator Softplus(x) = max(x, 0);", "Softplus -> (0, max(prev[u], 0));")
    network = load_network(model("z = Softplus h"), lambda: own.declared)
    assert outline(assert_bounds_hold(own, network)[0].network) == "Dense Elementwise Dense"


def test_a_quantised_layer():
    lines = "q = QuantizeLinear h scale point", "z = DequantizeLinear q scale point"
    network = agrees(model(*lines, scale=0.03125, point=np.uint8(100)))
    exact = bounds_of("deeppoly", load_network(model("z = Identity h")))[1].layers[-1]
    rounded = assert_bounds_hold("deeppoly", network)[1].layers[-1]
    assert np.all(rounded.upper <= exact.upper + 0.03125 * np.abs(WEIGHTS[2]).sum(axis=0))


def test_pieces_and_kinks_come_from_the_formula():
    three = select(call("<", X, 1), maximum(X, 0), 3 * X - 2)
    found = [(each.end, float(each.slope), float(each.offset)) for each in pieces(three)]
    assert found == [(0, 0, 0), (1, 1, 0), (np.inf, 3, -2)]
    assert kinks(prelude()["HardSwish"]) == [-3, 3] and pieces(prelude()["HardSwish"]) is None
    jump, hole = select(call("<", X, 1), X, 2), select(call("==", X, 1), 5, maximum(X, 1))
    assert pieces(jump) is None and pieces(hole) is None
    assert affine_relation(jump, select(call("<=", X, 1), X, 2)) is None


def test_a_piecewise_linear_chain_needs_no_rule_of_its_own():
    network = agrees(model("c = Less h one", "a = Mul h half", "b = Sub h half", "z = Where c a b"))
    assert curved_layer(network) is None
    assert_bounds_hold("hybrid", network)


def test_no_function_is_taken_to_be_small_or_rational():
    layers = Input("x", 1), Elementwise("e", "Elementwise", (0,), 1, formula=call("exp", X))
    network = Network(layers, (1,))
    space = Space(network, Grids(1), dyadic=False, floored=False)
    space.set_magnitude(0, np.array([3.0]))
    assert np.exp(3) <= space.estimate(layers[1])[0] < 21
    with pytest.raises(Irrational):
        exact_evaluate(network, [1])
    unknown = Network((layers[0], Elementwise("e", "Unheard", (0,), 1)), (1,))
    for use in (lambda: exact_evaluate(unknown, [1]), lambda: space.estimate(unknown.layers[1])):
        with pytest.raises(KeyError):
            use()
    third = Network((layers[0], Elementwise("r", "Elementwise", (0,), 1, formula=1 / X)), (1,))
    assert exact_evaluate(third, [3]) == [Fraction(1, 3)]


UNARY = "Gelu Elu Selu Celu Softplus Softsign Mish Erf Sin Cos Relu Tanh Sigmoid Abs Neg HardSwish"
UNARY += " Atan Asinh"
STEPS = ["Sign", "Floor", "Ceil", "Round"]


def random_lines(seed):
    draw, names, lines = random.Random(seed), ["h"], []
    for number in range(draw.randint(2, 6)):
        a, b, new = draw.choice(names[-2:]), draw.choice(names), f"v{number}"
        positive = [f"{new}a = Tanh {a}", f"{new}b = Add {new}a three"]
        lines += draw.choice(
            [
                *[[f"{new} = {draw.choice(UNARY.split())} {a}"]] * 3,
                [f"{new}a = MatMul x other", f"{new} = {draw.choice(STEPS)} {new}a"],
                [f"{new} = {draw.choice(['Add', 'Mul', 'Max', 'Sub'])} {a} {b}"],
                [f"{new} = Mul {a} each"],
                [f"{new} = Pow {a} two"],
                [f"{new} = MatMul {a} other"],
                [f"{new}a = Greater {a} half", f"{new} = Where {new}a {b} {a}"],
                [*positive, f"{new} = {draw.choice(['Exp', 'Log', 'Sqrt', 'Reciprocal'])} {new}b"],
                [*positive, f"{new} = Div {b} {new}b"],
            ]
        )
        names.append(new)
    return [*lines, f"z = Add {names[-1]} {draw.choice(names)}"]


@pytest.mark.parametrize("seed", range(40))
def test_bounds_contain_sampled_outputs_on_random_graphs(seed):
    network = agrees(model(*random_lines(seed), each=[-1.5, 0.25, 1, 2]), scale=1)
    name = ("interval", "deepz", "deeppoly")[seed % 3]
    assert assert_bounds_hold(name, network, radius=(0.02, 0.6)[seed % 2])[1].reason is None
