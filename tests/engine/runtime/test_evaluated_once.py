"""What a proof takes to be one result of a traversal, the engine computes once."""

import numpy as np
import pytest

from benchmarks.soundness.oracle import coarse_rounding
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_language.soundness.proof import Proof
from flowcert_language.soundness.smt.solver import Solver
from tests.engine.networks import dense_network
from tests.engine.runtime.oracle import certifier, roughened

TEXT = """
def Shape as (Float u, Float l, Float zero) {[curr[l] <= curr, curr <= curr[u], curr[zero] == 0]};
func least(Neuron n, Float c) = c >= 0 ? c * n[l] : c * n[u];
func most(Neuron n, Float c) = c >= 0 ? c * n[u] : c * n[l];
func line(PolyExp p, PolyExp y) = p.traverse(backward, 0, false, least){p <= y};
func low(PolyExp p, PolyExp y) = line(p, y).map(least);
func high(PolyExp p, PolyExp y) = p.traverse(backward, 0, false, most){p >= y}.map(most);
func e(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
func own(Neuron n) = low(n, n);
func lesser(Neuron n, Float c) = min(c * n[l], c * n[u]);
func weighed(Float List xs, Float List w) = sum(xs * w) - sum(xs.concat([0.0]) * w);
func given(Float a, Bool test, Float one) = test ? a : 0;
func times(Float a, Neuron n, Float c) = c * a;
func chosen(Float a, Bool test, Float List w) = (test ? a : 0) - max(w.map_list(given(a, test)));
func fixed(Float a, Neuron n) = (1 * n).map(times(a)) - a;
func constant(Neuron n) = fixed(low(0.1, 1), n);
func forked(Neuron n, Float c) =
    (n[u] > 0.2 ? c * own(n) : 0) - (n[u] <= 0.2 ? 0 : c * own(n));
transformer t {
    Affine -> (high(e(prev, curr), curr), low(e(prev, curr), curr), ZERO);
    Relu -> (max(prev[u], 0), max(prev[l], 0), 0);
}
flow(forward, 0, false, t);
"""
LOW = "low(e(prev, curr), curr)"
ZEROS = {
    "a mirrored walk": f"{LOW} - line(e(prev, curr), curr).map(lesser)",
    "along the fan-in": "weighed(prev.map_list(own), curr[weight])",
    "a captured branch": (
        "chosen(curr[bias] > 0 ? low(curr[bias], curr[bias]) : 1, curr[bias] > 0, curr[weight])"
    ),
    "a captured constant": "max(prev.map_list(constant))",
    "the sides of a sign split": "prev.dot(curr[weight]).map(forked)",
}


@pytest.mark.parametrize("name", ZEROS)
def test_a_proved_zero_is_zero_however_traversals_are_rounded(name):
    loaded = certifier(TEXT.replace("ZERO", ZEROS[name]))
    assert Proof(loaded.program, loaded.program.rules[0], Solver(60)).advance(30) is None
    # With the zero as the only bound, a run shows it.
    shown = f"(high(e(prev, curr), curr) * 0 + abs({ZEROS[name]}), {LOW} - 99, 0)"
    shown = TEXT.replace("curr[zero] == 0", "true").replace(
        f"(high(e(prev, curr), curr), {LOW}, ZERO)",
        f"curr[last_layer] == 1 ? {shown} : (high(e(prev, curr), curr), {LOW}, 0)",
    )
    analyzer = Analyzer(certifier(shown), roughened(dense_network(1, (3, 6, 6))))
    with coarse_rounding(np.random.default_rng(0)):
        bounds = analyzer.run(np.full((1, 3), -0.1), np.full((1, 3), 0.1))
    assert bounds.upper.max() < 1e-9
