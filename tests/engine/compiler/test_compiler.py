"""What the compiler finds in a program, and its cache."""

import pickle

import pytest

from flowcert_engine.certifier import load_certifier
from flowcert_engine.compiler import cache
from flowcert_engine.compiler.ir import Op
from tests.engine.networks import dense_network
from tests.engine.runtime.certifiers import interval, poly
from tests.engine.runtime.oracle import assert_equals_interpreter, boxes, certifier, roughened

NETWORK = roughened(dense_network(3))


def affine_rule(text):
    return certifier(text).compiled.flows[0].rules["Affine"]


@pytest.mark.parametrize(
    ("body", "splits"),
    [
        ("-(n[lo] * -c) / 2 + max(c, 0) * n[hi] - min(2 * c, c)", True),
        ("!(c <= 0 or n[lo] > 0) and c != 0 ? c * n[hi] : c * n[lo] < c * n[hi] ? 0 : c", True),
        ("c > 1 / 4 ? c * n[hi] : c * n[lo]", False),
        ("c * n[hi] + 1", False),
        ("c * c", False),
        ("n[hi] / (c == 0 ? 1 : c)", False),
    ],
)
def test_functions_that_are_linear_on_each_side_of_zero(body, splits):
    affine = "(prev.dot(curr[weight]).map(g) + 999, prev.dot(curr[weight]).map(g) - 999)"
    text = interval(f"func g(Neuron n, Float c) = {body};", affine)
    (node,) = (each for each in affine_rule(text).nodes if each.op is Op.MAP)
    assert (node.data.split is not None) == splits
    assert_equals_interpreter(text, dense_network(3, (3, 4)), *boxes(0, 3), sound=False)


def test_a_function_inside_another_keeps_the_outer_arguments():
    functions = """
    func inner(Neuron m, Neuron n, Float c) = c * (m[hi] + n[lo]);
    func outer(PolyExp p, Neuron n, Float c) = c * p.map(inner(n));
    func times(Neuron m, Neuron n) = m[hi] * n[hi];
    func each(Neuron List xs, Float List ws, Neuron n) = xs.map_list(times(n)).dot(ws);"""
    value = """e(prev, curr).map(outer(e(prev, curr)))
        + prev.map_list(each(prev, curr[weight])).dot(curr[weight])"""
    text = interval(functions, f"({value} + 1, {value})")
    assert_equals_interpreter(text, NETWORK, *boxes(0, 3), sound=False)


def test_a_dot_product_with_the_weights_spells_out_no_list():
    assert not affine_rule("deepz").has_lists


def test_a_branch_does_not_repeat_its_test():
    functions = "func relu(Float x) = x >= 0 ? x : 0;"
    text = interval(functions, relu="(prev[hi] >= 0 ? relu(prev[hi]) : relu(prev[hi]) + 1, 0)")
    field = certifier(text).compiled.flows[0].rules["Relu"].fields[0]
    assert field.args[1].op is Op.FIELD
    assert_equals_interpreter(text, NETWORK, *boxes(0, 3))


def test_only_traversals_that_mirror_each_other_are_paired():
    assert len(affine_rule("deeppoly").mirrors) == len(affine_rule("crown").mirrors) == 2
    assert not affine_rule(poly(sink="c * n[under]")).mirrors


@pytest.mark.parametrize("sides", [("a", "b"), ("over", "under"), ("a", "under")])
@pytest.mark.parametrize("radius", [0, 0.25])
def test_maps_that_mirror_each_other_give_what_each_gives_alone(sides, radius):
    """Over two sources, of which one may have no spread, into numbers and into expressions."""
    high, low = sides
    functions = f"""
    func f(Neuron n, Float c) = c > 0 ? c * n[{low}] : c * n[{high}];
    func g(Neuron n, Float c) = c > 0 ? c * n[{high}] : c * n[{low}];
    func mixed(PolyExp p) = p + p.map(sink) / 4 + 1 / 3;"""
    over, under = "mixed(e(prev, curr)).map(g) + 1", "mixed(e(prev, curr)).map(f) - 1"
    text = poly(functions, over=over, under=under)
    assert len(affine_rule(text).opposites) == 2
    assert_equals_interpreter(text, NETWORK, *boxes(0, 3, (radius,)), sound=False)


@pytest.mark.parametrize("last", [0, 1])
def test_a_test_of_the_layer_hides_no_mirror_image(last):
    rule = affine_rule("tuned").on_layer({"layer": 3, "last_layer": last, "curved": 0})
    assert sum(node.op is Op.TRAVERSE for node in rule.nodes) == 2 + last
    assert sum(node.args[0].op is Op.TRAVERSE for node in rule.mirrors) == 2


@pytest.mark.parametrize(
    "test",
    [
        "curr[layer] > 1 and curr[bias] > 0",
        "curr[bias] > 0 or 3 == curr[layer]",
        "!(curr[last_layer] == 1) and curr[layer] != 1",
        "curr[curved] < curr[last_layer] or curr[layer] <= 5 / 2",
    ],
)
def test_a_test_of_the_layer_is_decided_as_the_interpreter_does(test):
    affine = f"(e(prev, curr).map(up) + ({test} ? 1 : 0), e(prev, curr).map(down))"
    assert_equals_interpreter(interval(affine=affine), NETWORK, *boxes(0, 3))


def test_deciding_a_test_of_the_layer_copies_no_choice():
    choice = "free(0, curr[layer] > 1 ? 1 : 2, 0)"
    rule = affine_rule(interval(affine=f"let k = {choice} in (curr[layer] > 1 ? k : 2 * k, -k)"))
    assert rule.on_layer({"layer": 1}).parameters == rule.parameters


@pytest.fixture
def saved(tmp_path):
    (path := tmp_path / "mine.cf").write_text(text := interval(f"// {tmp_path}"))
    load_certifier(path)
    return path, cache.entry_path(text, path)


def test_a_stored_program_runs_as_a_fresh_one(saved):
    assert cache.read_entry(saved[1]) is not None
    assert_equals_interpreter(str(saved[0]), NETWORK, *boxes(0, 3))


def test_an_edit_is_compiled_again(saved):
    saved[0].write_text(interval(relu="(9, 0)"))
    assert "(9, 0)" in load_certifier(saved[0]).program.source.text


def test_a_damaged_entry_is_a_miss(saved):
    saved[1].write_bytes(saved[1].read_bytes().replace(b"Relu", b"Tanh"))
    assert "Relu" in load_certifier(saved[0]).compiled.flows[0].rules


def test_an_entry_can_hold_nothing_but_records(saved):
    cache.write_entry(saved[1], (print, pickle.Pickler))
    assert cache.read_entry(saved[1]) is None
