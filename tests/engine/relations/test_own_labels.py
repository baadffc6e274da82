"""A question about a class, a value or an output means the one that the model itself has."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import parser

from flowcert_engine.batch.samples import DataSet, Samples
from flowcert_engine.data.amounts import amount
from flowcert_engine.data.domain import read_domain, read_property
from flowcert_engine.data.terms import Terms
from flowcert_engine.network.load import load_network
from flowcert_engine.network.source import as_model
from flowcert_engine.preconditions.inputs import read_inputs
from flowcert_engine.preconditions.paths.derive import derive
from flowcert_engine.preconditions.reading import load_problem, load_problem_on_rows
from flowcert_engine.properties.classes import class_head
from flowcert_engine.search.results import Verdict
from flowcert_language.errors import InputError
from tests.engine.relations.test_relations import ask

SQUARE = ["0 <= X_0 <= 1, 0 <= X_1 <= 1"]
SCORE = "z = MatMul(X, W) p = Sigmoid(z)"
CONSTANTS = (
    "float[2,1] W = {1, 1}, float zero = {0}, float half = {0.5}, float low = {0.2}, "
    "float[2] costs = {1, 5}, int64 one = {1}"
)


def model(body, outputs="int64[1] label, float[1,N] p", inputs="float[1,2] X"):
    header = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]>'
    return as_model(
        parser.parse_model(f"{header} g ({inputs}) => ({outputs}) <{CONSTANTS}> {{{body}}}")
    )


def linear(coefficients):
    return (
        'label, s = ai.onnx.ml.LinearClassifier <classlabels_ints = [3, 7], post_transform = "NONE"'
        f", coefficients = {coefficients}> (X) p = ai.onnx.ml.ArrayFeatureExtractor(s, one)"
    )


@pytest.mark.parametrize(
    "body",
    [
        f"{SCORE} label = Greater(p, low)",
        f"{SCORE} label = Greater(z, half)",
        f"{SCORE} label = Less(p, half)",
        "p = Sigmoid(X) label = ai.onnx.ml.Binarizer <threshold = 0.5> (p)",
        "p = Softmax(X) q = Mul(p, costs) label = ArgMax <axis = 1> (q)",
        "p = Softmax(X) k = ArgMax <axis = 1> (p) label = Add(k, one)",
        "p = Relu(X) label = ArgMin <axis = 1> (p)",
        linear([1.0, 1.0, 2.0, 2.0]),
    ],
)
def test_a_label_that_is_not_the_highest_output_is_not_taken_for_it(body):
    network = load_network(own := model(body))
    for question in (
        lambda: class_head(network),
        lambda: read_property(Terms(where=SQUARE, post=["class = 0"]), network),
        lambda: ask(own, where=SQUARE, ignore=["X_0"]),
    ):
        with pytest.raises(InputError, match="'label' is the highest of 'p'"):
            question()
    assert class_head(network, "p").name == "p"


@pytest.mark.parametrize(
    ("body", "classes"),
    [
        (f"{SCORE} label = Greater(p, half)", (0, 1)),
        (f"{SCORE} label = Greater(z, zero)", (0, 1)),
        (f"{SCORE} r = Round(p) label = Cast <to = 7> (r)", (0, 1)),
        (f"{SCORE} label = Shape(p)", (0, 1)),
        (linear([-1.0, -2.0, 1.0, 2.0]), (3, 7)),
    ],
)
def test_the_usual_threshold_is_the_class(body, classes):
    assert class_head(load_network(model(body))).classes == classes


@pytest.mark.parametrize(("last", "verdict"), [(0, Verdict.HOLDS), (1, Verdict.VIOLATED)])
def test_a_tie_goes_where_the_model_sends_it(last, verdict):
    own = model(
        f"p = Relu(X) label = ArgMax <axis = 1, select_last_index = {last}> (p)", "int64[1] label"
    )
    result = ask(own, where=["-1 <= X_0 <= 1, -1 <= X_1 <= 0"], ignore=["X_0"])
    assert result.verdict is verdict


def test_outputs_in_another_order_are_not_compared_by_position():
    first = model("a = Neg(X) b = Relu(X)", "float[1,2] a, float[1,2] b")
    second = model("b = Neg(X) a = Relu(X)", "float[1,2] b, float[1,2] a")
    with pytest.raises(InputError, match="`a` in different places"):
        ask(first, second, where=SQUARE, tolerance="0.1")


@pytest.fixture
def graded():
    """Its strings look like numbers, and each is one more than its position."""
    network = load_network(model("p = MatMul(X, W)", "float[1,1] p"))
    return replace(network, categories={0: ("1", "2", "3")})


def positions(network, where):
    terms = Terms(where=[where, "0 <= load <= 1"], names=["grade", "load"])
    return {region.box.lower[0] for region in read_domain(terms, network).regions}


def test_a_value_of_text_is_never_read_as_a_position(graded):
    assert positions(graded, "grade in {1, 3}") == {0, 2}
    assert positions(graded, "'grade' = 2") == {1}
    terms = Terms(where=["0 <= load <= 1"], post=["grade = 2"], names=["grade", "load"])
    property, _ = read_property(terms, graded)
    cases = property.regions[0].cases
    unsafe = [any(all(row.is_met([k, 0], [0]) for row in x) for x in cases) for k in range(3)]
    assert unsafe == [True, False, True]
    for where in ("grade <= 2", "2 = grade", "grade + load = 1", "grade in [1, 2]"):
        with pytest.raises(InputError, match="holds text"):
            positions(graded, where)


def test_a_guard_takes_text_and_not_its_position(graded):
    problem = load_problem(graded, "2,0.5", ["Y_0 > 0.9"], where=["0 <= X_1 <= 0.5"])
    assert problem.input.tolist() == [1, 0.5]
    guard = derive(problem).precondition
    assert ["2", 0] in guard
    assert ["1", 0] not in guard
    assert guard.locate(np.array([["1", 0], ["2", 0]], object)).tolist() == [-1, 0]
    assert guard.locate_written(read_inputs("1,0", guard.schema)).tolist() == [-1]


def test_a_row_of_the_domain_is_never_left_out_silently(graded):
    network, table = replace(graded, categories={0: (1, 5)}), {"zone": [1, 3, 5], "load": [0, 1, 2]}
    with pytest.raises(InputError, match="zone = 3"):
        read_domain(Terms(domain=table), network)
    assert read_domain(Terms(domain=table, where=["zone != 3"]), network).categories == {0: (1, 5)}


@pytest.mark.parametrize("tolerance", ["0", "0%", "1e-20"])
def test_a_tolerance_finer_than_a_samples_own_output_is_refused(graded, tolerance):
    data = DataSet(np.array([[0.1, 0.2]]), tolerance=amount("--tolerance", tolerance))
    with pytest.raises(InputError, match="within the rounding"):
        Samples(data, replace(graded, categories={}))


def test_rules_do_not_claim_that_a_model_without_names_was_matched_by_name():
    own, table = model("p = MatMul(X, W)", "float[1,1] p"), {"a": [0, 1.5], "b": [2, 3.5]}
    given = dict.fromkeys(["within", "domain", "epsilon", "names", "label_column"])
    problem, _, _ = load_problem_on_rows(own, table, None, post=["Y_0 > 0"], **given)
    assert str(problem.columns).startswith("Inputs, by position: a, b")


def test_held_out_rows_have_their_label_where_the_data_have_it():
    own, rows = model("p = Softmax(X)", "float[1,2] p"), np.array([[0, 1, 2.5], [1, 0, 3.5]] * 6)
    given = dict.fromkeys(["within", "domain", "epsilon", "names"]) | {"label_column": "2"}
    _, data, other = load_problem_on_rows(own, rows, rows, post=["class = 1"], **given)
    assert other.inputs.tolist() == data.inputs.tolist() == rows[:, [0, 2]].tolist()
