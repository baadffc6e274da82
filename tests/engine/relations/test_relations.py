import json
from itertools import pairwise

import numpy as np
import pytest

import flowcert
from flowcert_engine.batch.competition import result_text
from flowcert_engine.certifier import certifier_from_text
from flowcert_engine.data.terms import Terms
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import Replay
from flowcert_engine.properties.vnnlib import load_property, load_query
from flowcert_engine.relations.claims import Claims
from flowcert_engine.relations.halves import decide_by_halves
from flowcert_engine.search.results import Verdict
from flowcert_language.errors import InputError
from tests.engine.networks import dense_parameters, node, write_dense, write_onnx
from tests.engine.search.problems import INTERVALS, bundled, property_of

HOLDS, VIOLATED = Verdict.HOLDS, Verdict.VIOLATED
SQUARE = ["-1 <= a <= 1", "-1 <= b <= 1"]
TWINS = """(vnnlib-version <2.0>)
(declare-network f (declare-input X real [1,2]) (declare-output Y real [1,1]))
(declare-network g {} (declare-input U real [1,2]) (declare-output V real [1,1]))
(assert (and (<= -1 X[0,0] 1) (<= -1 X[0,1] 1)))
"""
SAME_INPUT = "(assert (and (== U[0,0] X[0,0]) (== U[0,1] X[0,1])))"


def ask(*models, where=SQUARE, search=True, **options):
    terms = Terms(where=where, names=["a", "b"], same_as=(*models, None)[1], **options)
    certifier, proofs = bundled("tuned")
    return Claims.of_terms(lambda: certifier, terms, models).decide(search, None, proofs=proofs)[0]


def query(path, text, model, **named):
    path.write_text(text)
    certifier, proofs = bundled("tuned")
    claims = Claims.of_query(lambda: certifier, load_query(path), model, named)
    return claims.decide(True, None, proofs=proofs)[0]


@pytest.fixture
def dense(tmp_path):
    def write(*parameters, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.onnx"
        return write_dense(path, *parameters, **options)

    return write


def test_a_dip_too_narrow_to_sample_is_found(dense):
    """The slope is 1, but -1 where a lies between 1/4 and 1/4 + 2^-14."""
    kinks = [[1, 0], [1, 0], [1, 0]], [2, -0.25, -0.25 - 2**-14]
    result = ask(dense(kinks, ([[1, -2, 2]], [-2.25])), monotone=["a:+"])
    (before, _, after, _), (high, low) = result.counterexample.input, result.counterexample.output
    assert 0.249 < before < after < 0.251
    assert low < high


@pytest.mark.parametrize(
    "parameters",
    [
        [([[1, 0], [1, 0]], [0, 0]), ([[1, -1]], [0])],  # Slopes that cancel exactly.
        [([[1, 0], [-1, 0]], [0, 0]), ([[1, -1]], [0])],  # Two kinks in one place.
        [([[1, 1], [1, 1]], [0, -0.5]), ([[1, -1]], [0])],  # Flat on both sides of a ramp.
        [([[0, 1]], [0]), ([[-1]], [0])],  # It is not read at all.
    ],
)
def test_a_slope_of_exactly_zero_is_no_fall(dense, parameters):
    assert ask(dense(*parameters), monotone=["a:+"]).verdict is HOLDS


def test_a_fall_between_two_parts_of_the_region_counts(dense):
    model = dense(([[1, 0], [1, 0], [1, 0]], [2, 0.25, -0.25]), ([[1, -3, 3]], [0]))
    assert ask(model, where=[*SQUARE, "a >= 0.5"], monotone=["a:+"]).verdict is HOLDS
    apart = [*SQUARE, "a <= -0.5 or a >= 0.5"]
    assert ask(model, where=apart, monotone=["a:+"]).verdict is VIOLATED
    assert ask(model, where=[*SQUARE, "a in {-1, 1}"], monotone=["a:+"]).verdict is HOLDS
    assert ask(model, monotone=["a:+"], tolerance="1.01").verdict is HOLDS


def test_each_input_of_several_has_its_own_direction(dense):
    model = dense(([[1, -1], [2, -1]], [0, 0.5]), ([[1, 1]], [0]))
    assert ask(model, monotone=["a:+, b:-"], search=False).verdict is HOLDS
    first, _, second, _ = ask(model, monotone=["a:+", "b:+"]).counterexample.input
    assert first == second


@pytest.mark.parametrize(("weight", "verdict"), [(-0.3, HOLDS), (-0.6, VIOLATED)])
def test_a_smooth_network(dense, weight, verdict):
    """The slope at a = -b = 0 is 1 + 2 weight, and at a = b = 1 it is under 0.08 + 0.14 weight."""
    model = dense(([[1, 1], [2, 2]], [0, 0]), ([[1, weight]], [0]), activation="Tanh")
    assert ask(model, monotone=["a:+"]).verdict is verdict


@pytest.mark.parametrize(("final", "size"), [("Sigmoid", 1), ("Softmax", 2)])
def test_a_binary_classifier_speaks_for_its_second_class(tmp_path, final, size):
    nodes = [node("MatMul", "x w", "z"), node(final, "z", "y")]
    weights = np.array([[0.0, 3.0], [0.0, 0.125]])[:, -size:]
    model = write_onnx(tmp_path / "m.onnx", nodes, [1, 2], {"w": weights})
    assert ask(model, monotone=["a:+"]).verdict is HOLDS
    assert ask(model, monotone=["a:+:P(0)"]).verdict is VIOLATED
    assert ask(model, where=[*SQUARE, "a >= 0.1"], ignore=["b"]).verdict is HOLDS
    second = np.reshape(ask(model, ignore=["b"]).counterexample.output, (2, -1))[:, -1]
    assert (second > 0.5).sum() == 1
    # The steepest slope is 1/4, and the score moves by 1/4.
    assert ask(model, ignore=["b"], tolerance="0.07").verdict is HOLDS
    assert ask(model, ignore=["b"], tolerance="0.06").verdict is VIOLATED


def test_a_probability_moves_only_where_its_sigmoid_is_steep(tmp_path):
    """The scores differ by a tenth of themselves, and the probabilities by at most 0.0213."""
    nodes = [node("MatMul", "x w", "z"), node("Sigmoid", "z", "y")]
    models = [
        write_onnx(tmp_path / f"{w}.onnx", nodes, [1, 2], {"w": [[w], [w]]}) for w in (20.0, 22.0)
    ]
    assert ask(*models, tolerance="0.0214").verdict is HOLDS
    assert ask(*models, tolerance="0.0212").verdict is VIOLATED


def test_nothing_rises_where_it_is_undefined(dense):
    rising = dense(([[1, 0]], [2]), ([[1]], [0]), activation="Log")
    undefined = dense(([[-1, 0]], [-2]), ([[1]], [0]), activation="Log")
    assert ask(rising, monotone=["a:+"], search=False).verdict is HOLDS
    assert ask(undefined, monotone=["a:+"], search=False).verdict is Verdict.UNKNOWN


def test_a_model_is_the_same_without_its_dead_neurons_and_in_another_order(dense):
    (w, b), (v, c) = dense_parameters(1, (2, 12, 3))
    b[:3], kept = -3, np.random.default_rng(0).permutation(np.arange(3, 12))
    models = dense((w, b), (v, c)), dense((w[kept], b[kept]), (v[:, kept], c))
    assert ask(*models, search=False).verdict is HOLDS
    assert ask(*models, search=False, tolerance=0).verdict is HOLDS
    assert ask(*models, where=["-9 <= a <= 9", "-9 <= b <= 9"], tolerance=0).verdict is VIOLATED


def test_one_pass_bounds_the_difference_of_deep_networks_and_not_each(dense):
    rng, sizes = np.random.default_rng(0), (2, 40, 40, 40, 1)
    first = [(rng.normal(0, n**-0.5, (m, n)), rng.normal(0, 0.1, m)) for n, m in pairwise(sizes)]
    rounded = [(weights.astype(np.float16), bias) for weights, bias in first]
    assert ask(dense(*first), dense(*rounded), tolerance="0.03", search=False).verdict is HOLDS


def test_a_tolerance_may_be_a_share_of_the_first_runs_output(dense):
    models = dense(([[1, 1]], [0])), dense(([[1.25, 1.25]], [0]))
    assert ask(*models, where=["1 <= a <= 2", "1 <= b <= 2"], tolerance="26%").verdict is HOLDS
    assert (
        ask(*models, where=["-2 <= a <= -1", "-2 <= b <= -1"], tolerance="24%").verdict is VIOLATED
    )


def test_an_unproved_certifier_proves_nothing(dense):
    wrong = certifier_from_text(INTERVALS.replace("max(prev[u], 0))", "0)"), "wrong")
    terms = Terms(where=SQUARE, names=["a", "b"], monotone=["a:+"])
    claims = Claims.of_terms(lambda: wrong, terms, [dense(([[1, 1]], [0]), ([[1]], [0]))])
    result, _ = claims.decide(True, None)
    assert (result.verdict, result.guaranteed) == (Verdict.UNKNOWN, False)


@pytest.mark.parametrize(("limit", "verdict"), [("0.0041", HOLDS), ("0.0039", VIOLATED)])
def test_a_query_bounds_a_lipschitz_constant(tmp_path, dense, limit, verdict):
    model = dense(([[1, 1], [1, -1], [-1, 0]], [0, 0, 0]), ([[2, 1, 1]], [0]))
    near = "".join(f"(assert (<= -0.001 (- U[0,{i}] X[0,{i}]) 0.001))" for i in (0, 1))
    text = TWINS.format("(equal-to f)") + near + f"(assert (>= (- V[0,0] Y[0,0]) {limit}))"
    assert query(tmp_path / "q.vnnlib", text, model).verdict is verdict


def test_the_witness_of_two_models_lists_network_after_network(tmp_path, dense):
    f, g, path = dense(([[1, 1]], [0])), dense(([[1, 2]], [0])), tmp_path / "q.vnnlib"
    text = TWINS.format("(isomorphic-to f)") + SAME_INPUT + "(assert (>= (- V[0,0] Y[0,0]) 1))"
    lines = result_text(query(path, text, f, g=g), load_query(path).tensors).splitlines()
    headers = ["sat", "X real [1,2]", "Y real [1,1]", "U real [1,2]", "V real [1,1]"]
    assert [lines[k] for k in (0, 1, 4, 6, 9)] == headers
    assert lines[2:4] == lines[7:9]
    assert float(lines[10]) - float(lines[5]) >= 1
    with pytest.raises(InputError, match="Add --network g=FILE"):
        query(path, text, f)
    with pytest.raises(InputError, match="no network `gg`"):
        query(path, text, f, gg=g)
    with pytest.raises(InputError, match="declares 2 networks"):
        load_property(path)
    listed = tmp_path / "list.csv"
    listed.write_text(f"\"[('f', '{f.name}'), ('g', '{g.name}')]\",q.vnnlib,60\n")
    found = flowcert.certify_instances(listed, results=tmp_path / "results.jsonl")
    assert found.entries[0].verdict == "violated"


@pytest.mark.parametrize("options", [{"monotone": ["b:+"]}, {"ignore": ["a"], "tolerance": 1}])
@pytest.mark.parametrize("weight", [0.25, -1])
def test_a_saved_query_has_the_same_verdict(tmp_path, dense, options, weight):
    model = dense(([[1, 1]], [0]), ([[weight]], [0]))
    terms = Terms(where=[*SQUARE, "a + b <= 1.5"], names=["a", "b"], **options)
    text = Claims.of_terms(lambda: bundled("tuned")[0], terms, [model]).to_vnnlib()
    assert query(tmp_path / "q.vnnlib", text, model).verdict is (HOLDS if weight > 0 else VIOLATED)


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        (1, {"monotone": ["a"]}, "Write NAME:\\+"),
        (1, {"monotone": ["A_:+"]}, "no input `A_`"),
        (3, {"monotone": ["a:+"]}, "Say which is meant"),
        (1, {"ignore": ["a"]}, "--tolerance 5"),
        (2, {"ignore": ["a"], "where": [*SQUARE, "a = 0"]}, "any model would pass"),
    ],
)
def test_a_question_that_cannot_be_meant(dense, outputs, options, message):
    with pytest.raises(InputError, match=message):
        ask(dense(*dense_parameters(0, (2, outputs))), **options)


def test_the_command_shows_a_pair_in_the_tables_names(tmp_path, dense, request):
    run, table = request.getfixturevalue("flowcert"), tmp_path / "people.csv"
    table.write_text("age,sex\n" + "".join(f"{20 + k},{1 + k % 2}\n" for k in range(40)))
    given = "certify", dense(([[1, 3]], [0])), "--domain", table, "--ignore", "sex"
    done = run(*given, "--tolerance", 2, "--json")
    first, second = json.loads(done.stdout)["runs"]
    assert (done.returncode, first["inputs"]["sex"], second["inputs"]["sex"]) == (1, 1, 2)
    assert first["inputs"]["age"] == second["inputs"]["age"]
    assert "each say what must hold" in run(*given, "--post", "Y_0 < 1").stderr


@pytest.mark.parametrize(("limit", "verdict"), [("0.0041", HOLDS), ("0.0039", VIOLATED)])
def test_two_copies_in_one_model_are_two_runs(dense, limit, verdict):
    """The copies' inputs and neurons alternate."""
    weights = np.array([[1, 1], [1, -1], [-1, 0]]), np.array([[2, 1, 1]])
    model = dense(*((np.kron(each, np.eye(2)), np.zeros(2 * len(each))) for each in weights))
    near = [f"(<= -0.001 (- X_{i} X_{i + 1}) 0.001)" for i in (0, 2)]
    property = property_of([(-1, 1)] * 4, *near, f"(>= (- Y_1 Y_0) {limit})", outputs=2)
    certifier, proofs = bundled("tuned")
    result = decide_by_halves(certifier, model, load_network(model), property, None, proofs=proofs)
    assert result.verdict is verdict
    if found := result.counterexample:
        y = Replay(model).run(found.input).tolist()
        assert all(row.is_met(found.input, y) for row in property.regions[0].cases[0])
        assert y == list(found.output)
    joined = dense(*dense_parameters(0, (4, 3, 2)))
    assert decide_by_halves(certifier, joined, load_network(joined), property, None) is None
