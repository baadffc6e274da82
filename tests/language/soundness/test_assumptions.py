"""The prover assumes no more than holds of a run, and blames what is at fault."""

from importlib.metadata import version

import pytest

from flowcert_language.checker.analysis import load_program
from flowcert_language.errors import ProgramError
from flowcert_language.soundness import keys
from flowcert_language.soundness.cache import Cache
from flowcert_language.soundness.proof import Proof
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.roles import shape_roles
from flowcert_language.soundness.smt.solver import Answer, Satisfiability, Solver
from flowcert_language.soundness.verdicts import RuleResult, Verdict

POLY = """
def Shape as (Float l, Float u, PolyExp L) {[curr[l] <= curr, curr <= curr[u], curr[L] <= curr]};
func least(Neuron n, Float c) = c >= 0 ? c * n[l] : c * n[u];
func most(Neuron n, Float c) = c >= 0 ? c * n[u] : c * n[l];
func below(Neuron n, Float c) = c >= 0 ? c * n[L] : c * n[u];
func low(PolyExp y, PolyExp e) = e.traverse(backward, -n[layer], false, below){e <= y}.map(least);
func e(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
"""
AFFINE = "transformer t { Affine -> (low(curr, e(prev, curr)), e(prev, curr).map(most), curr); }"


def has_proof(text):
    program = load_program(text)
    return Proof(program, program.rules[0], Solver(60)).advance(30) is None


@pytest.mark.parametrize("never", ["sigma(curr[l]) > 1", "exp(curr[l]) <= 0"])
def test_a_shape_that_no_neuron_meets_does_not_vouch_for_itself(never):
    counted = "(1).traverse(backward, 0, false, 1){true}.map(2) >= 0"
    with pytest.raises(ProgramError, match="Input neurons cannot meet"):
        shape_roles(load_program(f"def Shape as (Float l) {{[{never}, {counted}]}};"))


def test_a_shape_that_maps_a_field_has_roles_and_proofs():
    shape = "def Shape as (Float l, PolyExp P) {[curr[l] <= curr, {}]};"
    shape = shape.replace("{}", "(curr[P] - curr[P].map(0)).map(1) >= 0")
    assert [each.name for each in shape_roles(load_program(shape)).lower] == ["l"]
    assert has_proof(shape + "transformer t { Relu -> (prev[l], 2 * prev); }")
    assert not has_proof(shape + "transformer t { Relu -> (1, prev[P]); }")


@pytest.mark.parametrize(
    "rounded", ["e.traverse(backward, 0, false, 0){true}.map(0)", "lp(minimize, e, [y >= 0])"]
)
@pytest.mark.parametrize(
    ("difference", "cancels"),
    [
        ("[1, 1 / 3 * 3].map_list(f(1)).dot([1, -1])", False),
        ("max(prev.map_list(same)) - min(prev.map_list(same))", False),
        ("f(1, 1 + 0 * eps * curr) - f(1, 1 + 0 * eps * curr)", False),
        ("sum([1, 0].map_list(f(1))) - sum([1, 0].map_list(f(1)))", True),
        ("max(prev.map_list(same)) - max(prev.map_list(same))", True),
    ],
)
def test_each_item_has_a_rounded_result_of_its_own(rounded, difference, cancels):
    text = f"""
    def Shape as (Float zero) {{[curr[zero] == 0]}};
    func f(PolyExp y, PolyExp e) = {rounded};
    func same(Neuron n) = f(1, 1);
    func term(Neuron n, Float c) = f(1, 1);
    transformer t {{ Maxpool -> ({difference}); }}
    """
    assert has_proof(text) == cancels


def test_a_map_that_is_wrong_for_the_terms_of_an_early_stop_is_refuted(tmp_path):
    program = load_program(POLY.replace("c >= 0 ? c * n[l] : c * n[u]", "n[u] * c") + AFFINE)
    rule, cache = program.rules[0], Cache(tmp_path)
    cache.store(program, rule, prove_rule(program, rule, 60))
    found = cache.result(program, rule).counterexample
    assert program.source.excerpt(found.span) == "n[u] * c"
    assert "each traversal stops at once" in found.summary


def test_a_time_out_is_not_blamed_on_an_invariant(monkeypatch):
    check = Solver.check

    def without_lemmas(solver, formulas, purpose, seconds):
        if purpose == "goal":
            return check(solver, formulas, purpose, seconds)
        solver.timeouts += 1
        return Answer(Satisfiability.UNDECIDED)

    monkeypatch.setattr(Solver, "check", without_lemmas)
    program = load_program(POLY + AFFINE)
    proof = Proof(program, program.rules[0], Solver(60))
    assert [proof.advance(30).is_hard for _ in range(2)] == [True, True]


def test_a_verdict_of_another_prover_is_not_trusted(tmp_path, monkeypatch):
    program, cache = load_program(POLY + AFFINE), Cache(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(keys, "prover_version", lambda: version("z3-solver"))
        cache.store(program, program.rules[0], RuleResult.of(program.rules[0], Verdict.PROVED))
        cache.store_met_shape(program)
        assert cache.result(program, program.rules[0]) and cache.shape_is_met(program)
    assert not cache.result(program, program.rules[0]) and not cache.shape_is_met(program)
