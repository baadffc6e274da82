import json
import pickle
from fractions import Fraction as F
from itertools import islice

import pytest

from flowcert_language.interpreter.reals import Irrational
from flowcert_language.interpreter.state import State
from flowcert_language.interpreter.stored import state_from_json, state_to_json
from flowcert_language.interpreter.values import Linear, Neuron, Noise
from flowcert_language.operators import OPERATORS
from flowcert_language.soundness.plot import rule_plot
from flowcert_language.soundness.replay import Judgement, judge, replay
from flowcert_language.soundness.sampling import search, states
from flowcert_language.soundness.verdicts import Fault
from tests.language.interpreter.snippets import BOX, POLY, ZONO, affine, neuron, program_of

LOW = "func low(PolyExp e, Neuron y) = e.traverse(backward, 0, false, {}){{{}}}.map(least);"
EVERYTHING = """def Shape as (Float r, Float m, Int k, Bool on, PolyExp L, SymExp z, Ct c) {[
    curr[m] - curr[r] <= curr, curr <= curr[m] + curr[r], curr[k] >= 0, curr[L] <= curr,
    curr In curr[z] + curr[r] * eps, curr[c]]};"""


def replayed(prelude, rule, curr=None, **operands):
    program = program_of(prelude, rule)
    found = replay(program, program.rules[0], State(curr or Neuron("curr"), operands))
    return found, found and program.source.excerpt(found.span)


def test_a_broken_conjunct_is_traced_through_calls_to_the_term_that_overshoots():
    prelude = f"""{BOX}
    func top(Neuron n, Float c) = c >= 0 ? c * n[u] : c * n[u] + 0;
    func roof(PolyExp e) = e.map(top);"""
    rule = "Affine -> len(prev) > 5 ? (0, 0) : (-99, roof(affine(prev, curr)))"
    prev = (neuron(1, l=0, u=1), neuron("1/2", l=0, u=2))
    found, blamed = replayed(prelude, rule, affine(1, -1), prev=prev)
    assert (found.fault, found.gap, blamed) == (Fault.CONJUNCT, "3/2", "c * n[u] + 0")
    assert found.summary == "`curr <= curr[u]` fails by 3/2: it reads 1/2 <= -1."
    assert [each.message for each in found.branches + found.calls] == [
        "`len(prev) > 5` is false",
        "`c >= 0` is false",
        "in roof(e = prev[0] - prev[1])",
        "in top(n = prev[1], c = -1)",
    ]
    assert {("prev[1][u]", "2"), ("curr[weight]", "[1, -1]"), ("new curr[u]", "-1")} < {*found.rows}
    assert pickle.loads(pickle.dumps(found)).summary == found.summary


@pytest.mark.parametrize(
    ("replace", "invariant", "shift", "fault"),
    [
        ("below", "e <= y", "+ 5", Fault.INVARIANT_ENTRY),
        ("above", "e <= y", "", Fault.INVARIANT_STEP),
        ("above", "true", "", Fault.CONJUNCT),
        ("below", "true", "", None),
        # The induction fails on entry, and yet the result is right.
        ("below", "e <= y - 1", "", None),
    ],
)
def test_an_invariant_counts_only_if_the_result_breaks_it(replace, invariant, shift, fault):
    rule = f"Affine -> (low(affine(prev, curr) {shift}, curr), 9, -9, 9)"
    prev = (neuron(0, l=-1, u=1, L=-1, U=1),)
    found, _ = replayed(POLY + LOW.format(replace, invariant), rule, affine(1), prev=prev)
    assert (found and found.fault) == fault


def test_an_irrational_gap_is_found_by_enclosures():
    prev = neuron(1, l=1, u=1)
    assert not replayed(BOX, "Sigmoid -> (sigma(prev[l]), sigma(prev[u]))", prev=prev)[0]
    assert not replayed(BOX, "Sigmoid -> (1 / (1 + exp(-prev[l])), 1)", prev=prev)[0]
    found, _ = replayed(BOX, "Sigmoid -> (sigma(prev[l] + 1e-50), 1)", prev=prev)
    assert found.gap == "~1.96612e-51"


def test_every_free_slope_must_be_sound():
    prev = neuron(-1, l=-1, u=1, L=-1, U=1)
    assert not replayed(POLY, "Relu -> (0, 1, (eps + 1) / 2 * prev, 1)", prev=prev)[0]
    found, _ = replayed(POLY, "Relu -> (0, 1, eps * prev, 1)", prev=prev)
    assert ("free slope 1", "-1") in found.rows


@pytest.mark.parametrize(
    ("prelude", "rule", "curr", "prev"),
    [
        (BOX, "Relu -> (1, 0)", None, neuron(2, l=0, u=1)),
        (BOX, "Relu -> (1, 0)", None, neuron(0, l=0)),
        (BOX, "Relu -> (1, 0)", neuron(0, l=0, u=0), neuron(0, l=0, u=1)),
        (BOX, "Maxpool -> (1, 0)", None, ()),
        (BOX, "Affine -> (1, 0)", affine(1, 1), (neuron(0, l=0, u=1),)),
        (BOX, "rev_Relu -> (1, 0)", neuron(1, l=0, u=1), neuron(0, l=0, u=1)),
        (BOX, "rev_Relu -> (1, 0)", neuron(1, l=0, u=0), neuron(1, l=0, u=1)),
        (ZONO, "Relu -> (7)", None, neuron(2, z=Linear(F(0), {Noise("e", F(2)): F(1)}))),
        (ZONO, "Relu -> (7)", None, neuron(0, z=Linear(F(0), {Noise("e", F(1)): F(1)}))),
        (
            POLY,
            "Relu -> (1, 0, 0, 0)",
            None,
            neuron(0, l=0, u=0, U=0, L=neuron(0, l=1, u=1, L=0, U=0)),
        ),
    ],
)
def test_a_state_that_is_not_valid_refutes_nothing(prelude, rule, curr, prev):
    program, state = program_of(prelude, rule), State(curr or Neuron("curr"), {"prev": prev})
    assert judge(program, program.rules[0], state) is Judgement.INVALID
    assert replay(program, program.rules[0], state) is None


@pytest.mark.parametrize("operator", OPERATORS)
def test_sampled_states_are_valid_and_survive_json(operator):
    program = program_of(EVERYTHING, f"{operator} -> (0, 1e9, 0, true, 0, 0, true)")
    rule, drawn = program.rules[0], list(islice(states(program, program.rules[0]), 0, 72, 6))
    found = [each for state in drawn if (each := replay(program, rule, state))]
    # The interpreter does not compute the exponential of the largest samples.
    assert len(found) >= (9 if "exp" in rule.operator.fact else 11)
    # The output of a smooth function has no exact form, and a backward rule's state holds it.
    rational = [
        e for e in found if not any(isinstance(n.value, Irrational) for n in e.state.neurons())
    ]
    for each in rational if rule.operator.reverses else found:
        data = state_to_json(each.state, forward=not rule.operator.reverses)
        assert (
            replay(program, rule, state_from_json(json.loads(json.dumps(data)))).rows == each.rows
        )


def test_the_search_gives_the_smallest_fan_in_and_simple_numbers():
    program = program_of(BOX, "Maxpool -> (max(prev[l]), min(prev[u]))")
    state = search(program, program.rules[0], 30).state
    assert len(state.operands["prev"]) == 2
    assert all(x.denominator == 1 for each in state.neurons() for x in each.fields.values())


@pytest.mark.parametrize(
    ("prelude", "rule"),
    [
        (POLY, "Abs -> (0, 9, prev, max(-prev[l], prev[u]))"),
        (ZONO, "HardTanh -> (eps)"),
        (ZONO, "Tanh -> (prev[z] + 20 * eps)"),
    ],
)
def test_the_plot_of_a_sound_rule_has_the_curve_between_the_lines(prelude, rule):
    program = program_of(prelude, rule)
    plot = rule_plot(program, program.rules[0])
    assert plot.escape is None
    assert plot.xs[0] < 0 < plot.xs[-1]
    assert {line.is_upper for line in plot.lines} == {False, True}
    for line in plot.lines:
        gaps = (y - truth for y, truth in zip(line.ys, plot.truth, strict=True))
        assert all(gap * (1 if line.is_upper else -1) > -1e-9 for gap in gaps)


def test_the_plot_of_a_refuted_rule_shows_the_escape():
    prelude, rule = POLY, "Relu -> (0, prev[u], 0, prev / 2)"
    program = program_of(prelude, rule)
    state = State(Neuron("curr"), {"prev": neuron(2, l=-1, u=2, L=2, U=2)})
    plot = rule_plot(program, program.rules[0], replay(program, program.rules[0], state))
    (upper,) = (line for line in plot.lines if line.label == "U")
    assert (plot.xs[0], plot.xs[-1], plot.escape) == (-1, 2, (2, 2))
    assert (upper.ys[0], upper.ys[-1]) == (-0.5, 1)
