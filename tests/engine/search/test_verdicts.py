"""Tiny problems on which other verifiers have given wrong answers, or none."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from flowcert_engine.certifier import certifier_from_text
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import Replay
from flowcert_engine.properties.property import Row
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.bounds import output_bounds
from flowcert_engine.search.results import Verdict
from flowcert_engine.search.verifier import Verifier
from flowcert_language.errors import ProgramError
from tests.engine.networks import node, write_dense, write_onnx
from tests.engine.search.problems import (
    IDENTITY,
    INTERVALS,
    bundled,
    dense_verifier,
    property_of,
    region_property,
    verifier_of,
)

HOLDS, VIOLATED, UNKNOWN = Verdict.HOLDS, Verdict.VIOLATED, Verdict.UNKNOWN
UNIT = [(0, 1)]
CERTIFIERS = ["interval", "deepz", "deeppoly", "twoslope"]
SINGLE_PASS = {"attack": False, "split": False}
EFFORTS = [SINGLE_PASS, {"attack": False}, {}]


@pytest.mark.parametrize("attack", [True, False])
@pytest.mark.parametrize(
    ("unsafe", "verdict"),
    [
        ("(or (<= Y_0 -1) (>= Y_0 0.9))", VIOLATED),
        ("(or (>= Y_0 0.9) (<= Y_0 -1))", VIOLATED),
        ("(or (>= Y_0 1.00001) (<= Y_0 -0.00001))", HOLDS),
        ("(>= Y_0 1)", VIOLATED),
        ("(> Y_0 1)", HOLDS),
        ("(<= Y_0 0)", VIOLATED),
        ("(< Y_0 0)", HOLDS),
        ("(>= Y_0 1.000000000000000000000000000001)", HOLDS),
        ("(and (>= Y_0 0.75) (<= Y_0 0.75))", VIOLATED),
        ("(and (> Y_0 0.75) (<= Y_0 0.75))", HOLDS),
        ("(or (and (>= Y_0 0.6) (<= Y_0 0.4)) (and (>= Y_0 2)))", HOLDS),
        ("(or (and (>= Y_0 0.3) (<= Y_0 0.4)) (and (>= Y_0 2)))", VIOLATED),
        ("(> Y_0 X_0)", HOLDS),
        ("(>= Y_0 X_0)", VIOLATED),
        ("(and (< X_0 0.3) (>= Y_0 0.3))", HOLDS),
        ("(or (and (<= X_0 0.2) (>= Y_0 0.3)) (and (>= X_0 0.6) (<= Y_0 0.5)))", HOLDS),
        ("(or (and (<= X_0 0.2) (>= Y_0 0.3)) (and (>= X_0 0.6) (<= Y_0 0.7)))", VIOLATED),
        ("(>= X_0 0)", VIOLATED),
    ],
)
def test_the_identity_on_the_unit_interval(tmp_path, unsafe, verdict, attack):
    result = dense_verifier(tmp_path, IDENTITY).decide(property_of(UNIT, unsafe), attack=attack)
    assert result.verdict is verdict
    assert (result.counterexample is not None) == (verdict is VIOLATED)


@pytest.mark.parametrize("name", CERTIFIERS)
def test_a_leaf_gives_the_witness_when_the_attack_is_off(tmp_path, name):
    verifier = dense_verifier(tmp_path, IDENTITY, ([[1]], [-0.5]), name=name)
    found = verifier.decide(property_of([(-1, 1)], "(>= Y_0 0)"), attack=False).counterexample
    assert 0.5 <= found.input[0] <= 1
    assert found.output == (found.input[0] - 0.5,)


def test_a_violation_is_explained_as_reaching_the_asserts(tmp_path):
    verifier = dense_verifier(tmp_path, IDENTITY, ([[-1]], [0]))
    result = verifier.decide(property_of([(-1, 1)], "(>= Y_0 0)"))
    assert result.verdict is VIOLATED
    assert "asserts describe what is unsafe" in result.reason
    assert "Y_0 >= 0" in result.reason


@pytest.mark.parametrize("name", CERTIFIERS)
def test_a_tie_along_a_kink_is_settled(tmp_path, name):
    # relu(s) - s is never negative, and is 0 on half of the cube.
    verifier = dense_verifier(tmp_path, ([[1, 2, 3]] * 2, [0, 8]), ([[1, -1]], [8]), name=name)
    assert verifier.decide(property_of([(-1, 1)] * 3, "(< Y_0 0)")).verdict is HOLDS


@pytest.mark.parametrize(
    ("asserts", "verdict"),
    [
        (["(<= X_0 X_1)", "(>= Y_0 0.5)"], HOLDS),
        (["(<= X_0 X_1)", "(> Y_0 0)"], HOLDS),
        (["(<= X_0 X_1)", "(<= Y_0 -0.5)"], VIOLATED),
        (["(<= X_0 X_1)", "(>= X_0 X_1)", "(>= (+ Y_0 X_0) 0.9)"], VIOLATED),
    ],
)
def test_constraints_between_inputs(tmp_path, asserts, verdict):
    verifier = dense_verifier(tmp_path, ([[1, -1]], [0]))
    assert verifier.decide(property_of(UNIT * 2, *asserts)).verdict is verdict


def test_repeated_and_opposed_neurons_lose_no_region(tmp_path):
    verifier = dense_verifier(tmp_path, ([[1, 1], [1, 1], [-1, -1]], [0] * 3), ([[1, -1, 1]], [0]))
    square = [(-1, 1)] * 2
    assert verifier.decide(property_of(square, "(>= Y_0 2)"), attack=False).verdict is VIOLATED
    assert verifier.decide(property_of(square, "(or (> Y_0 2) (< Y_0 0))")).verdict is HOLDS


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("name", CERTIFIERS)
def test_rounding_gives_no_false_proof(tmp_path, name, effort):
    # relu(x + 2^60) - 2^60 is x, but floats make it 0, in onnxruntime too.
    verifier = dense_verifier(tmp_path, ([[1]], [2**60]), ([[1]], [-(2**60)]), name=name)
    assert verifier.decide(property_of([(1, 2)], "(>= Y_0 0.5)"), **effort).verdict is UNKNOWN


def test_a_witness_is_inside_the_region_after_casting(tmp_path):
    verifier = dense_verifier(tmp_path, IDENTITY)
    found = verifier.decide(property_of([(0, 0.1)], "(>= Y_0 0.09999999)")).counterexample
    assert found.input[0] == np.float32(found.input[0])
    assert Fraction("0.09999999") <= found.input[0] <= Fraction("0.1")


def test_a_witness_keeps_off_the_strict_ends_of_many_inputs(tmp_path):
    ends = [f"(and (> X_{i} 0) (< X_{i} 1))" for i in range(100)]
    verifier = dense_verifier(tmp_path, ([[1, -1] * 50], [0]))
    found = verifier.decide(property_of(UNIT * 100, *ends, "(>= Y_0 49.9)"), split=False)
    assert all(0 < x < 1 for x in found.counterexample.input)
    assert verifier.decide(property_of(UNIT * 100, *ends, "(>= Y_0 50)")).verdict is HOLDS


def test_a_violation_that_no_float_shows_is_unknown(tmp_path):
    result = dense_verifier(tmp_path, IDENTITY).decide(property_of([(0, 0.1)], "(>= Y_0 0.1)"))
    assert result.verdict is UNKNOWN
    assert "model's type" in result.reason


def test_a_witness_that_the_model_does_not_confirm_is_not_reported(tmp_path):
    network = load_network(write_dense(tmp_path / "model.onnx", IDENTITY))
    for output in (0.0, np.nan):
        certifier, proofs = bundled("deeppoly")
        verifier = Verifier(certifier, network, lambda x, y=output: np.array([y]), proofs)
        assert verifier.decide(property_of(UNIT, "(>= Y_0 0.5)")).verdict is UNKNOWN


def test_regions_that_are_empty_or_have_no_case_are_safe(tmp_path):
    verifier = dense_verifier(tmp_path, IDENTITY)
    barely_empty = region_property([Fraction(1, 3) + Fraction(1, 10**40)], [Fraction(1, 3)], 1, [])
    assert verifier.decide(barely_empty).verdict is HOLDS
    assert verifier.decide(region_property([0], [1], 1)).verdict is HOLDS
    assert verifier.decide(region_property([0], [1], 1, [Row({}, {}, -1)])).verdict is HOLDS
    assert verifier.decide(region_property([0], [1], 1, [])).verdict is VIOLATED


def test_a_softmax_is_compared_as_the_model_runs_it(tmp_path):
    nodes = [node("Gemm", "x w", "scores"), node("Softmax", "scores", "y")]
    verifier = verifier_of(write_onnx(tmp_path / "m.onnx", nodes, [1, 1], {"w": [[1.0, 2.0]]}))
    assert verifier.decide(property_of([(1, 2)], "(>= Y_0 Y_1)", outputs=2)).verdict is HOLDS
    found = verifier.decide(property_of([(-1, 2)], "(> Y_0 Y_1)", outputs=2)).counterexample
    assert sum(found.output) == pytest.approx(1)
    assert found.output == tuple(Replay(tmp_path / "m.onnx").run(found.input))


@pytest.mark.parametrize("name", CERTIFIERS)
@pytest.mark.parametrize(("ends", "values"), [((0, 1), (0.5, 0.75)), ((0.625,) * 2, (0.625,) * 2)])
def test_a_clamp_of_min_and_max_has_finite_bounds(tmp_path, name, ends, values):
    nodes = [node("Max", "x low", "raised"), node("Min", "raised high", "y")]
    model = write_onnx(tmp_path / "m.onnx", nodes, [1, 1], {"low": [0.5], "high": [0.75]})
    bounds = output_bounds(bundled(name)[0], load_network(model), property_of([ends], "(>= Y_0 2)"))
    assert -1 < bounds.lower[0] <= values[0] <= values[1] <= bounds.upper[0] < 2


@pytest.mark.parametrize(
    "relu", ["(0, 0)", "(max(prev[u], 0), max(prev[l], 0))", "(0, 0.999999 * max(prev[u], 0))"]
)
def test_an_unsound_certifier_never_yields_holds(tmp_path, relu):
    text = INTERVALS.replace("(max(prev[l], 0), max(prev[u], 0))", relu)
    model = write_dense(tmp_path / "model.onnx", IDENTITY, IDENTITY)
    verifier = Verifier.for_model(certifier_from_text(text, "wrong.cf"), model)
    for effort in EFFORTS:
        true_property = verifier.decide(property_of(UNIT, "(>= Y_0 5)"), **effort)
        assert (true_property.verdict, true_property.guaranteed) == (UNKNOWN, False)
        assert "Relu rule" in true_property.reason
    false_property = property_of(UNIT, "(>= Y_0 0.9999999)")
    assert verifier.decide(false_property, attack=False).verdict is UNKNOWN
    assert verifier.decide(false_property).verdict is VIOLATED


def test_only_the_rules_that_run_need_a_proof(tmp_path):
    text = INTERVALS.replace("(max(prev[l], 0), max(prev[u], 0))", "(0, 0)")
    model = write_dense(tmp_path / "model.onnx", IDENTITY)
    verifier = Verifier.for_model(certifier_from_text(text, "wrong.cf"), model)
    assert verifier.decide(property_of(UNIT, "(>= Y_0 5)")).verdict is HOLDS


def test_another_certifiers_proofs_are_not_believed(tmp_path):
    model = write_dense(tmp_path / "model.onnx", IDENTITY, IDENTITY)
    sound, proofs = bundled("interval")
    text = INTERVALS.replace("(max(prev[l], 0), max(prev[u], 0))", "(0, 0)")
    renamed = text.replace("box", sound.program.transformers[0].name)
    verifier = Verifier.for_model(certifier_from_text(renamed, sound.name), model, proofs)
    assert verifier.decide(property_of(UNIT, "(>= Y_0 0.5)"), **SINGLE_PASS).verdict is UNKNOWN


def test_a_rule_that_fails_as_it_runs_gives_no_verdict(tmp_path):
    text = INTERVALS.replace("max(prev[u], 0))", "0 / (prev[u] - prev[u]))")
    model = write_dense(tmp_path / "model.onnx", IDENTITY, IDENTITY)
    verifier = Verifier.for_model(certifier_from_text(text, "wrong.cf"), model)
    with pytest.raises(ProgramError, match="zero"):
        verifier.decide(property_of(UNIT, "(>= Y_0 0.5)"), **SINGLE_PASS)


@pytest.mark.parametrize(
    ("lower", "upper", "empty"),
    [
        (np.nan, np.nan, False),
        (9, np.nan, False),
        (np.inf, np.inf, False),
        (9, -9, False),
        (9, 9, True),
    ],
)
def test_bounds_that_make_no_sense_prove_nothing(tmp_path, monkeypatch, lower, upper, empty):
    run = Analyzer.run

    def faulty(*arguments, **options):
        bounds = run(*arguments, **options)
        ends = {
            "lower": np.full_like(bounds.lower, lower),
            "upper": np.full_like(bounds.upper, upper),
        }
        layers = (*bounds.layers[:-1], replace(bounds.layers[-1], **ends))
        return replace(bounds, layers=layers, empty=np.full_like(bounds.empty, empty))

    monkeypatch.setattr(Analyzer, "run", faulty)
    verifier, property = dense_verifier(tmp_path, IDENTITY), property_of(UNIT, "(>= Y_0 0.5)")
    assert verifier.decide(property, **SINGLE_PASS).verdict is UNKNOWN
    assert verifier.decide(property, attack=False).verdict is VIOLATED


def test_margins_bound_the_distance_to_each_case(tmp_path):
    property = property_of(UNIT, "(or (>= Y_0 3) (and (>= Y_0 0.5) (<= Y_0 0.75)))")
    result = dense_verifier(tmp_path, IDENTITY).decide(property, **SINGLE_PASS)
    far, near = result.margins
    assert (far.condition, far.ruled_out) == ("Y_0 >= 3", True)
    assert (far.lower, far.upper) == pytest.approx((2, 3))
    assert (near.condition, near.ruled_out) == ("Y_0 >= 0.5 and Y_0 <= 0.75", False)
    assert near.condition in result.reason
