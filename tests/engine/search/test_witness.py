"""Regions that hold no float of the model's type, and regions that rows alone bound."""

from dataclasses import replace

import numpy as np
import pytest

from flowcert_engine.network.signature import InputTensor
from flowcert_engine.properties.vnnlib import parse_property
from flowcert_engine.search.results import Verdict
from flowcert_engine.search.witness import confirm
from flowcert_language.errors import InputError
from tests.engine.networks import network_of
from tests.engine.search.problems import dense_verifier, property_of

SUM = ([[1, 2]], [0]), ([[1]], [0])
FIXED = [("0.1", "0.1"), (0, 1)]


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_an_input_fixed_at_a_decimal_is_violated_there(tmp_path, activation):
    verifier = dense_verifier(tmp_path, *SUM, activation=activation)
    result = verifier.decide(property_of(FIXED, "(>= Y_0 0.8)"))
    assert result.verdict is Verdict.VIOLATED
    assert result.counterexample.input[0] == 0.1 and result.counterexample.output[0] >= 0.8


@pytest.mark.parametrize(("unsafe", "violated"), [("(> Y_0 0.1)", False), ("(>= Y_0 0.1)", True)])
def test_the_nearest_float_alone_does_not_violate(tmp_path, unsafe, violated):
    """In float32 and in float64, 0.1 rounds up."""
    result = dense_verifier(tmp_path, *SUM).decide(property_of([FIXED[0], (0, 0)], unsafe))
    assert (result.verdict is Verdict.VIOLATED) == violated


def test_inputs_tied_by_an_equation_that_no_floats_meet(tmp_path):
    property = property_of([(0, 1)] * 2, "(= (+ X_0 X_1) 0.7)", "(>= Y_0 1)", "(<= Y_0 1.2)")
    found = dense_verifier(tmp_path, *SUM).decide(property, timeout=60).counterexample
    assert sum(found.input) == pytest.approx(0.7, abs=1e-15) and 1 <= found.output[0] <= 1.2


def declared(*asserts, inputs=2):
    names = [*(f"X_{i}" for i in range(inputs)), "Y_0"]
    lines = [f"(declare-const {name} Real)" for name in names]
    return parse_property("".join([*lines, *(f"(assert {each})" for each in asserts)]))


@pytest.mark.parametrize(("limit", "verdict"), [(2.1, Verdict.HOLDS), (1.9, Verdict.VIOLATED)])
def test_a_region_that_rows_alone_bound(tmp_path, limit, verdict):
    diamond = "(<= -1 (+ X_0 X_1) 1)", "(<= -1 (- X_0 X_1) 1)"
    property = declared(*diamond, f"(>= Y_0 {limit})")
    assert (property.regions[0].box.lower, property.regions[0].box.upper) == ((-1, -1), (1, 1))
    assert dense_verifier(tmp_path, *SUM).decide(property, timeout=60).verdict is verdict


def test_each_case_is_bounded_by_its_own_rows():
    either = "(or (<= (+ X_0 X_1) 1) (<= (+ X_0 X_1) -1) (< (+ X_0 (* 2 X_1)) 6))"
    regions = declared("(>= X_0 0)", "(>= X_1 0)", either).regions
    assert [region.box.upper for region in regions] == [(1, 1), (6, 3)]
    with pytest.raises(InputError, match="X_0 has no upper bound"):
        declared("(>= X_0 0)", "(>= X_1 0)", "(<= (- X_0 X_1) 1)")


@pytest.mark.parametrize("inputs", [2, 6000])
def test_a_region_without_inputs_is_refused(inputs):
    total = f"(+ {' '.join(f'X_{i}' for i in range(inputs))})"
    box = [f"(<= 0 X_{i} 1)" for i in range(inputs)]
    declared(*box, f"(<= 0.1 {total} 0.2)", "(>= Y_0 0)", inputs=inputs)
    with pytest.raises(InputError, match="No input meets the region"):
        declared(*box, f"(<= 0.2 {total} 0.1)", "(>= Y_0 0)", inputs=inputs)


def test_strict_rows_that_only_touch_leave_no_input():
    with pytest.raises(InputError, match="No input meets the region"):
        property_of([(0, 1)] * 2, "(< X_0 X_1)", "(>= X_0 X_1)")


def test_whole_numbers_and_categories_stay_so():
    tensors = tuple(InputTensor(name, (1,), i, np.dtype("int64")) for i, name in enumerate("ab"))
    network = replace(network_of(*SUM), inputs=tensors, categories={1: (10, 20, 40)})
    (region,) = property_of([(0.5, 3.5), (12, 50)], "(>= Y_0 0)").regions
    assert confirm(np.sum, network, region, np.array([0.5, 12])).input == (1, 20)
    (region,) = property_of([(0.2, 0.8), (12, 50)], "(>= Y_0 0)").regions
    assert confirm(np.sum, network, region, np.array([0.5, 12])) is None
