from fractions import Fraction as F

import numpy as np
import pytest

from flowcert_engine.data.schema import Schema
from flowcert_engine.preconditions.inputs import read_inputs, read_names
from flowcert_engine.preconditions.reading import load_problem
from flowcert_language.errors import InputError
from tests.engine.networks import network_of, node, write_onnx, write_property
from tests.engine.preconditions.cases import PAPER, paper_problem


@pytest.mark.parametrize(
    "text",
    ["-1.5,2", " -1.5, 2 ", "[\N{MINUS SIGN}1.5 2]", "(-3/2,2e0,)", "-1,5;2", "[[-1.5],[2]]"],
)
def test_an_input_as_people_type_it(text):
    assert read_inputs(text, Schema((1, 2))).inputs.tolist() == [[-1.5, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3", "3 values where 2"),
        ("1,,2", "Value 2"),
        ("1,two", "Value 2"),
        ("1,nan", "X_1"),
        ("1,1e999999999", "X_1"),
        ("1,1e300", "X_1"),
        ("", "Value 1"),
        ("x.csv", "x.csv"),
    ],
)
def test_a_bad_input_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        paper_problem(text)


def test_a_files_header_names_the_inputs(tmp_path):
    (tmp_path / "x.csv").write_bytes(b"\xef\xbb\xbfspeed;angle\r\n1,5;2\r\n")
    problem = paper_problem(str(tmp_path / "x.csv"))
    assert (problem.input.tolist(), problem.names) == ([1.5, 2], ("speed", "angle"))


@pytest.mark.parametrize("text", ["a b, c", "\ufeffa b\r\nc\r\n\r\n", '"a b";c'])
def test_names_from_a_file(tmp_path, text):
    (tmp_path / "names").write_text(text, "utf-8")
    assert read_names(str(tmp_path / "names")) == ["a b", "c"]


@pytest.mark.parametrize("header", ["angle,speed", "Angle, SPEED"])
def test_a_header_puts_the_columns_in_the_order_of_the_names(tmp_path, header):
    (tmp_path / "x.csv").write_text(f"{header}\n2,1\n")
    problem = paper_problem(str(tmp_path / "x.csv"), names=["speed", "angle"])
    assert problem.input.tolist() == [1, 2]


def test_a_header_with_a_name_out_of_place_is_refused(tmp_path):
    (tmp_path / "x.csv").write_text("angle,velocity\n2,1\n")
    with pytest.raises(InputError, match="one column for the input 'speed'"):
        read_inputs(tmp_path / "x.csv", Schema((2,), ["speed", "angle"]))


def test_an_extra_column_is_not_taken_for_a_label(tmp_path):
    (tmp_path / "x.csv").write_text("speed,angle,weight\n1,2,0.5\n")
    with pytest.raises(InputError, match="'weight'"):
        paper_problem(str(tmp_path / "x.csv"))


def test_the_default_postcondition(tmp_path):
    box = [-3, -3], [3, 3]
    stated = write_property(tmp_path / "p.vnnlib", *box, 2, "(>= Y_0 8)")
    plain = write_property(tmp_path / "box.vnnlib", *box, 2)
    assert paper_problem(post=[]).postcondition.text == "Y_0 is the largest output"
    assert paper_problem(post=[], within=plain).postcondition.text == "Y_0 is the largest output"
    safe = paper_problem(post=[], within=stated).postcondition
    assert safe.is_met([0, 0], [7.9, 9]) and not safe.is_met([0, 0], [8, 0])
    with pytest.raises(InputError, match="outside the box"):
        paper_problem("1,4", within=stated)


def test_epsilon_stays_inside_the_property(tmp_path):
    stated = write_property(tmp_path / "p.vnnlib", [0, 0], [3, 2.05], 2)
    box = paper_problem("0.1,2", within=stated, epsilon=0.7).stated_box
    assert (box.lower, box.upper) == ((0, F("1.3")), (F("0.8"), F("2.05")))


def test_the_safe_side_covers_boxes_that_overlap(tmp_path):
    cases = "(or (and (<= X_0 2) (>= Y_0 8)) (and (>= X_0 1) (>= Y_1 4)))"
    stated = write_property(tmp_path / "p.vnnlib", [0, 0], [3, 3], 2, cases)
    safe = load_problem(network_of(*PAPER), "0.5,1", within=stated).postcondition
    assert safe.is_met([0.5, 1], [0, 5]) and not safe.is_met([1.5, 1], [0, 5])


def test_after_a_softmax_the_postcondition_is_on_the_scores(tmp_path):
    nodes = [node("MatMul", "x w", "z"), node("Softmax", "z", "y")]
    model = write_onnx(tmp_path / "m.onnx", nodes, [1, 2], {"w": np.eye(2)})
    assert load_problem(model, "1,2").postcondition.text == "Y_1 is the largest output"
    likelier = load_problem(model, "1,2", ["Y_1 > 0.5"]).postcondition
    assert (likelier.is_met([], [-3, -2]), likelier.is_met([], [3, 2])) == (True, False)
