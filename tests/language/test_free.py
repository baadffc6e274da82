"""`free` in the checker, the interpreter, the prover and the engine."""

import pytest

from flowcert_engine.compiler.ir import Op
from flowcert_language.checker.analysis import load_program
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.verdicts import Fault, Verdict
from tests.engine.networks import dense_network
from tests.engine.runtime.oracle import assert_equals_interpreter, boxes, certifier, roughened
from tests.language.checker.marked import check

TEMPLATE = """
def Shape as (Float l, Float u, PolyExp L) {[curr[l] <= curr, curr <= curr[u], curr[L] <= curr]};
func least(Neuron n, Float c) = c >= 0 ? c * n[l] : c * n[u];
func most(Neuron n, Float c) = c >= 0 ? c * n[u] : c * n[l];
func below(Neuron n, Float c) = c >= 0 ? c * n[L] : c * n[u];
func lower(PolyExp e, Neuron y) = e.traverse(backward, -n[layer], false, below){e <= y}.map(least);
func sum_of(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
func share(Float start) = free(0, 1, start);
func twice(Float k) = k - k;
func blended(Float k, Neuron n, Float c) = k * least(n, c) + (1 - k) * below(n, c);
transformer t {
    Relu -> (max(prev[l], 0), max(prev[u], 0), LINE);
    Affine -> (
        lower(sum_of(prev, curr), curr), sum_of(prev, curr).map(most), sum_of(prev, curr)
    );
}
flow(forward, n[layer], false, t);
"""
SOUND = [
    "free(0, 1, prev[u] > -prev[l] ? 1 : 0) * prev",
    "share(7) * prev",
    "share(0.3) * share(-1) * prev",
    "free(0, 1, 1 / (prev[l] - prev[l])) * prev",
    "twice(share(0.5)) + prev",
    "prev[l] < 0 ? free(prev[l], 0, -0.01) : prev",
    "prev.map(blended(share(0.25)))",
]


def verdict(line):
    program = load_program(TEMPLATE.replace("LINE", line))
    return prove_rule(program, program.rules[0], 30)


@pytest.mark.parametrize("line", SOUND)
def test_a_proved_rule_runs_from_its_start(line):
    assert verdict(line).verdict is Verdict.PROVED
    network = roughened(dense_network(2, (3, 4, 3, 2)))
    assert_equals_interpreter(TEMPLATE.replace("LINE", line), network, *boxes(5, 3))


@pytest.mark.parametrize(
    "line",
    [
        "free(0, 1.001, 0) * prev",
        "share(0) - share(0) + prev",
        "free(0, 1, 0) > 0.3 and free(0, 1, 0) < 0.2 ? 2 * prev : prev",
    ],
)
def test_a_rule_is_refuted_away_from_its_start(line):
    found = verdict(line).counterexample
    assert found.fault is Fault.CONJUNCT
    assert any(name.startswith("free(0, 1") for name, _ in found.given)


def test_a_counterexample_shows_a_value_inside_the_range():
    text = TEMPLATE.replace("k - k", "k > 0.31 and k < 0.32 ? 1 : 0")
    program = load_program(text.replace("LINE", "prev + twice(share(0))"))
    found = prove_rule(program, program.rules[0], 30).counterexample
    assert 0.31 < found.state.shares[0] < 0.32


def test_an_empty_range_refutes():
    assert verdict("0 * free(prev[u], 0, 0)").counterexample.fault is Fault.EMPTY_RANGE


def test_each_evaluation_is_one_node():
    line = "share(0) * prev + share(0) * prev + twice(share(0))"
    rule = certifier(TEMPLATE.replace("LINE", line)).compiled.flows[0].rules["Relu"]
    assert sum(node.op is Op.FREE for node in rule.nodes) == 3


def test_where_it_cannot_stand():
    check("""
        func pick(Neuron n, Float c) = free(0, 1, 0) * c;
        func same(Neuron n, Float c) = c * n[L];
        transformer t {
            Relu -> (prev.map(pick), 0, 0, 0);
            //                ^^^^ misplaced-free: leading argument
            Abs -> (0, 0, prev.traverse(backward, 0, false, same){free(0, 1, 0) >= 0}, 0);
            //                                                    ^^^^^^^^^^^^^^^^^^ misplaced-free
        }
        flow(forward, free(0, 1, 0), false, t);
        //            ^^^^^^^^^^^^^ misplaced-free: only stand in a rule
    """)


def test_a_programs_own_name_hides_it():
    check("func free(Float x) = x;\nfunc g(Float y) = free(y);")
