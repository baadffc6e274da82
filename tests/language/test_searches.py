"""`iterate`, `sort` and `best` in the checker, the interpreter, the prover and the engine."""

from fractions import Fraction

import numpy as np
import pytest

from flowcert_engine.network.graph import Input, Network, Pool
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_language.checker.analysis import load_program
from flowcert_language.interpreter.evaluator import Evaluator
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.verdicts import Fault, Verdict
from tests.engine.runtime.oracle import assert_equals_interpreter, boxes, certifier
from tests.language.checker.marked import check

TEMPLATE = """
const steps = 6;
def Shape as (Float l, Float u, PolyExp L, PolyExp U) {[
    curr[l] <= curr, curr <= curr[u], curr[L] <= curr, curr <= curr[U]
]};
func lo(Neuron n) = n[l];
func hi(Neuron n) = n[u];
func down(Neuron n) = -n[u];
func middle(Neuron n) = sigma(n[l] + n[u]);
func same(Float x) = x;
func over(Neuron a, Neuron b) = a[l] > b[u];
func least(Neuron n, Float c) = c >= 0 ? c * n[l] : c * n[u];
func minus(Neuron w, Neuron n) = n - w;
func floor(PolyExp e) = e.map(least);
func halve(Float goal, Float a, Float b) = let t = (a + b) / 2 in t >= goal ? (a, t) : (t, b);
func newton(Float y, Float x) = x - (x * x - y) / (2 * x);
func gather(Neuron List xs, Float t) = t + max(xs[u]) / 2 + (t * best(xs, hi)).map(least) / 8;
func above(Neuron List xs) = let (a, b) = iterate(steps, (-4, 4), halve(max(xs[u]))) in b;
func tested(Neuron List xs, Float t) = t >= max(xs[u]) ? t : max(xs[u]);
func second(Neuron List xs) = sort(xs, down)[u].dot([0, 1]);
func leader(Neuron List w) = w[l].dot([1]) >= w[u].dot([0, 1]) ? w.dot([1]) : w[u].dot([1]);
transformer t { Maxpool -> (max(prev[l]), max(prev[u]), UNDER, OVER); }
flow(forward, n[layer], false, t);
"""
WINDOWS = np.array([[0, 1, 2], [3, 1, 4], [2, 2, 0], [4, 3, 0]])
POOLS = Network(
    (Input("x", 5), Pool("a", "Maxpool", 0, WINDOWS), Pool("b", "Maxpool", 1, WINDOWS[:, 1:] % 4)),
    (1, 5),
)


def text_of(under="max(prev[l])", over="max(prev[u])"):
    return TEMPLATE.replace("UNDER", under).replace("OVER", over)


def verdict(**lines):
    program = load_program(text_of(**lines))
    return prove_rule(program, program.rules[0], 30)


def value_of(expression):
    program = load_program(text_of() + f"func result() = {expression};")
    return Evaluator().call(program.functions[-1], ())


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("iterate(3, (0, 8), halve(2.5))", (2, 3)),
        ("iterate(0, 5, newton(2))", 5),
        ("iterate(steps - 4, 1, newton(9))", Fraction(3.4)),
        ("iterate(9, 1, newton(-1))", 0),  # The second step would divide by zero.
        ("sort([3, -1, 2], same)", (-1, 2, 3)),
        ("sort([3, -1, 2], 0)", (3, -1, 2)),
        ("best([3, 7, 2], same)", 7),
        ("best([3, 7, 2], 0)", 3),
    ],
)
def test_values(expression, value):
    assert value_of(expression) == value


@pytest.mark.parametrize(
    "lines",
    [
        {"under": "best(prev, middle)"},
        {"over": "best(prev, hi)[u]"},
        {"under": "best([max(prev[l]), min(prev[l]), avg(prev[l])], same)"},
        {"under": "avg(sort(prev, middle))"},
        {"over": "sort(prev, down)[u].dot([1])"},
        {"over": "leader(sort(prev, down))"},
        {"over": "tested(prev, above(prev))"},
        {"over": "above(prev) >= max(prev[u]) ? above(prev) : max(prev[u])"},
        {"over": "tested(prev, iterate(5, 1, newton(max(prev[l]))))"},
        {"over": "tested(prev, iterate(9, 1, newton(-1)))"},
        {"over": "tested(prev, iterate(3, 0, gather(prev)))"},
    ],
    ids=lambda lines: next(iter(lines.values())),
)
def test_a_proved_rule_runs_as_the_interpreter_does(lines):
    assert verdict(**lines).verdict is Verdict.PROVED
    (line,) = lines.values()
    ends = f"(floor({line}) - 99, floor({line}) + 99,"
    shown = text_of(**lines).replace("(max(prev[l]), max(prev[u]),", ends)
    assert_equals_interpreter(shown, POOLS, *boxes(3, 5), sound=False)


@pytest.mark.parametrize(
    "lines",
    [
        {"over": "best(prev, lo)[u]"},
        {"over": "best(prev, hi)"},
        {"over": "sort(prev, hi)[u].dot([1])"},
        {"over": "len(prev) > 1 ? second(prev) : max(prev[u])"},
        {"over": "above(prev)"},
        {"under": "best(prev, lo) + 1 + floor(best(prev, lo) - best(prev, hi))"},
    ],
    ids=lambda lines: next(iter(lines.values())),
)
def test_a_wrong_choice_is_refuted(lines):
    assert verdict(**lines).verdict is Verdict.REFUTED


def test_the_best_of_no_items_is_refuted():
    assert verdict(under="best(argmax(prev, over), lo)").counterexample.fault is Fault.EMPTY_LIST


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("iterate(1, max(prev[u]) + 1, same)", "what `iterate` gives"),
        ("best(prev[u], same)", "only where the key is a field"),
        ("max(prev[u]) + sum(sort(prev, lo)[l] - prev[l])", "may not line up"),
    ],
)
def test_what_the_engine_does_not_promise_is_not_proved(line, reason):
    result = verdict(over=line)
    assert result.verdict is not Verdict.PROVED and reason in result.reason


def test_an_order_that_a_proof_knows_is_never_guessed():
    text = """
    def Shape as (Float m, Float r) {[curr[m] - curr[r] <= curr, curr <= curr[m] + curr[r]]};
    func centre(Neuron n) = n[m];
    transformer t { Maxpool -> (best(prev, centre)[m], max(prev[r])); }
    flow(forward, n[layer], false, t);
    """
    lower = np.array([[0.1, 0.1, 3, 4, 5], [0.1, 1.1, 3, 4, 5]])
    network = Network((POOLS.layers[0], Pool("a", "Maxpool", 0, WINDOWS[:1, :2])), (1, 5))
    bounds = Analyzer(certifier(text), network).run(lower, lower + 0.7)
    assert np.isfinite(bounds.upper[:, 0]).tolist() == [False, True]


def test_what_they_take():
    check("""
        func next(Float x) = x + 1;
        func pair(Float a, Float b) = a;
        func noise(Neuron n) = eps;
        func a(Int k) = iterate(k, 0, next);
        //                      ^ limit: numbers and constants alone
        func b() = iterate(1001, 0, next);
        //                 ^^^^ limit: from 0 to 1,000
        func c(Neuron n) = iterate(2, n, next);
        //                            ^ type-mismatch: a number or a tuple of numbers
        func d() = iterate(2, (0, 1), pair);
        //                            ^^^^ type-mismatch: must give
        func e(Neuron List xs) = best(xs.map_list(noise), 0);
        //                            ^^^^^^^^^^^^^^^^^^ type-mismatch: numbers, neurons
        func f(Float x) = iterate(1000, x, next);
        func g(Float x) = iterate(1000, x, f);
        //   ^ limit: operations
    """)
