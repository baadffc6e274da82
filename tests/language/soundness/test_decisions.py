"""For each decision on the language, a rule that would be sound only if it were decided otherwise.

Each has a sound twin, which shows that the decision is what the verdict turns on.
"""

from fractions import Fraction as F

import pytest

from flowcert_language.checker.analysis import analyze, load_program
from flowcert_language.diagnostics import Code
from flowcert_language.errors import ProgramError
from flowcert_language.interpreter.network import Assignment, Network
from flowcert_language.interpreter.run import run
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.roles import shape_roles
from flowcert_language.soundness.verdicts import Verdict
from tests.language.interpreter.snippets import BOX, POLY, ZONO, text_of

E = "affine(prev, curr)"
HELPERS = f"""{POLY}
func one(Neuron n, Float c) = 1;
func late(Neuron n) = n[layer] > 1;
func early(Neuron n) = n[layer] <= 1;
func never(Neuron a, Neuron b) = false;
func boxed(Neuron n) = n[l] <= n and n <= n[u];
func hopeless(Neuron n) = n > n[u];
func deep(Neuron n, Float c) = n[layer] > 1 ? above(n, c) : below(n, c);
"""


def relu(lower="0", upper="max(prev[u], 0)", line="0"):
    return text_of(HELPERS, f"Relu -> (({lower}), {upper}, {line}, max(prev[u], 0))")


def traversal(priority, stop, replace):
    low = f"func low(PolyExp e, Neuron n) = e.traverse(backward, {priority}, {stop}, {replace})"
    rule = f"Affine -> (low({E}, curr), {E}.map(most), {E}, {E})"
    return text_of(f"{HELPERS}{low}{{e <= n}}.map(least);", rule)


def zonotope(value):
    return text_of(f"{ZONO} func gap(SymExp e) = e - e;", f"HardTanh -> ({value})")


def added(lower):
    return text_of(
        BOX + "func one(Neuron n, Float c) = 1;", f"Neuron_add -> ({lower}, prev_0[u] + prev_1[u])"
    )


def optimum(constraint):
    rule = f"Affine -> (lp(minimize, {E}, prev.map_list({constraint})), {E}.map(most), {E}, {E})"
    return text_of(HELPERS, rule)


def second_flow(lower):
    first = "transformer s { Relu -> (0, max(prev[u], 0)); } flow(forward, 0, false, s);"
    return text_of(BOX + first, f"Relu -> ({lower}, curr[u])")


SUM = "prev_0[l] + prev_1[l]"
CASES = {
    "products bind tighter": (relu("1 + 1 * 0"), relu("(1 + 1) * 0")),
    "minus binds tighter than plus": (relu("-prev[u] * 0 + 1"), relu("-(prev[u] * 0 + 1)")),
    "conditionals group right": (
        relu("true ? 1 : false ? 0 : 0"),
        relu("true ? 0 : false ? 1 : 1"),
    ),
    "sigma is a call": (relu("sigma(0) * 2 - 0.9"), relu("sigma(0 * 2) - 0.9")),
    "juxtaposed arguments are bare names": (
        text_of(
            f"{BOX} func no(Float a) = 0; func f(Float x) = no x + 1;",
            "Abs -> (f(0), max(-prev[l], prev[u]))",
        ),
        text_of(
            f"{BOX} func no(Float a) = 0; func f(Float x) = no(x + 1);",
            "Abs -> (f(0), max(-prev[l], prev[u]))",
        ),
    ),
    "numbers are exact": (relu("1e-300"), relu("0.1 + 0.2 - 0.3")),
    "minus is an operator": (relu("2-1"), relu("1-1")),
    "whole numbers divide as reals": (relu("1 / 2"), relu("1 / 2 - 0.5")),
    "a lone prev is a list of one": (relu("len(prev)"), relu("len(prev) - 1")),
    "inline n is the visited neuron": (
        traversal("-n[layer]", "n[layer] == 0", "deep"),
        traversal("-n[layer]", "n[layer] == 0", "below"),
    ),
    "every order is proved": (
        traversal("n[layer]", "false", "deep"),
        traversal("n[layer]", "false", "below"),
    ),
    "a true literal never stops": (
        traversal("0", "true", "above"),
        traversal("0", "true", "below"),
    ),
    "a false literal never stops": (
        traversal("0", "false", "above"),
        traversal("0", "false", "below"),
    ),
    "true stops": (traversal("0", "early", "deep"), traversal("0", "late", "below")),
    "map sees merged terms": (relu("1 - (prev - prev).map(one)"), relu("(prev - prev).map(one)")),
    "map sees a subtraction's sign": (
        relu("(0 - prev).map(most) + prev[u]"),
        relu("(0 - prev).map(most) + prev[l]"),
    ),
    "operands may be one neuron": (
        added(f"{SUM} + 2 - (prev_0 + prev_1).map(one)"),
        added(f"{SUM} + 1 - (prev_0 + prev_1).map(one)"),
    ),
    "division by zero refutes": (
        relu("0 * (1 / prev[u])"),
        relu("prev[u] > 0 ? 0 * (1 / prev[u]) : 0"),
    ),
    "a negative root refutes": (relu("0 * sqrt(prev[u])"), relu("0 * sqrt(max(prev[u], 0))")),
    "an empty maximum refutes": (
        text_of(HELPERS, "Maxpool -> (max(argmax(prev, never)[l]), max(prev[u]), curr, curr)"),
        text_of(HELPERS, "Maxpool -> (max(prev[l]), max(prev[u]), curr, curr)"),
    ),
    "a free slope takes every value": (relu(line="eps * prev"), relu(line="(1 + eps) / 2 * prev")),
    "two free slopes are not one": (relu(line="(eps - eps) * prev"), relu(line="0 * eps * prev")),
    "one symbol passed twice is one": (zonotope("gap(eps)"), zonotope("eps - eps")),
    "stored symbols keep their values": (
        text_of(ZONO, "Neuron_add -> (prev_0[z] - prev_1[z])"),
        text_of(ZONO, "Neuron_add -> (prev_0[z] + prev_1[z])"),
    ),
    "curr may not be mapped in a first flow": (
        relu("(1 * curr).map(least)"),
        relu("(0 * curr).map(least)"),
    ),
    "a later flow may read curr": (second_flow("curr[u]"), second_flow("curr[l]")),
}


def verdict(text):
    program = load_program(text)
    return prove_rule(program, program.rules[-1], 60).verdict


@pytest.mark.parametrize("decision", CASES)
def test_the_other_reading_gets_no_proof(decision):
    unsound, sound = CASES[decision]
    assert verdict(unsound) is Verdict.REFUTED
    assert verdict(sound) is Verdict.PROVED


def test_a_byte_order_mark_crlf_and_optional_parts_hide_no_rule():
    text = f"{BOX} transformer t(curr, prev) {{\r\nRelu -> (1, 0)\r\n}} flow(forward, 0, true, t)"
    assert verdict("\ufeff" + text) is Verdict.REFUTED


def test_an_infeasible_lp_proves_nothing():
    assert verdict(optimum("hopeless")) is not Verdict.PROVED
    assert verdict(optimum("boxed")) is Verdict.PROVED


def test_two_fields_cannot_choose_one_symbol_differently():
    # Each field's expression makes symbols of its own, and no field may be in two conjuncts.
    shape = "def Shape as (SymExp a, SymExp b) {[curr In curr[a], curr In curr[b]]};"
    rule = "HardTanh -> (eps, -eps)"
    assert verdict(text_of(shape, rule)) is Verdict.PROVED
    codes = [each.code for each in analyze(text_of(shape.replace("[b]]", "[a]]"), rule)).errors]
    assert codes == [Code.MISPLACED_IN]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (text_of(BOX, "Relu -> (curr[l], curr[u])"), Code.UNSET_FIELD),
        (text_of(BOX + "func f(Neuron n) = n[l];", "Relu -> (f(curr), 0)"), Code.UNSET_FIELD),
        (
            text_of(
                "def Shape as (SymExp z, PolyExp L) {[curr In curr[z]]};",
                "Relu -> (0, prev[z] * prev)",
            ),
            Code.STORED_SYMBOL,
        ),
        (
            text_of("def Shape as (SymExp z) {[true or curr In curr[z]]};", "Relu -> (0)"),
            Code.MISPLACED_IN,
        ),
    ],
)
def test_what_no_proof_could_cover_is_an_error(text, code):
    assert code in [each.code for each in analyze(text).errors]


@pytest.mark.parametrize(
    "condition", ["curr[l] < curr[l]", "curr[l] == curr", "curr >= 0", "1 / 0 > 0"]
)
def test_a_shape_that_inputs_cannot_meet_is_an_error(condition):
    with pytest.raises(ProgramError, match="cannot meet"):
        shape_roles(
            load_program(text_of(f"def Shape as (Float l) {{[{condition}]}};", "Relu -> (7)"))
        )


def relu_bounds(text):
    return run(
        load_program(text), Network(((Assignment("Relu", (((0, 0),),)),),), 1), [F(1)], [F(2)]
    ).bounds


def test_starts_and_output_bounds_come_from_the_condition_and_not_from_names():
    swapped = "def Shape as (Float l, Float u) {[curr[u] <= curr, curr <= curr[l]]};"
    text = text_of(swapped, "Relu -> (max(prev[l], 0), max(prev[u], 0))")
    assert relu_bounds(text)[-1] == [(1, 2)]
    one_sided = text_of("def Shape as (Float l, Float u) {[curr[l] <= curr]};", "Relu -> (0, 0)")
    assert verdict(one_sided) is Verdict.PROVED
    assert relu_bounds(one_sided)[-1] == [(0, None)]


def test_a_flow_that_stops_or_a_traversal_that_does_not_gives_no_bounds():
    stopped = f"{BOX} transformer t {{ Relu -> (0, prev[u]); }} flow(forward, 0, n[layer] > 0, t);"
    assert relu_bounds(stopped)[-1] == [(None, None)]
    endless = "(1 * prev).traverse(backward, 0, false, same){true}.map(least)"
    with pytest.raises(ProgramError, match="more than 100 times"):
        relu_bounds(
            text_of(f"{BOX} func same(Neuron n, Float c) = c * n;", f"Relu -> ({endless}, 9)")
        )


@pytest.mark.parametrize(
    "rounded",
    ["e.traverse(backward, 0, false, below){e <= y}.map(least)", "lp(minimize, e, [y >= 0])"],
    ids=["traverse", "lp"],
)
def test_rounded_results_cancel_only_if_they_are_written_alike(rounded):
    """The engine rounds each spelling on its own, and a large factor would show the difference."""

    def verdict(other):
        functions = f"""{HELPERS} func f(PolyExp e, Neuron y) = {rounded};
            func g(PolyExp e, Neuron y, Neuron n, Float c) = c * f(e, y);"""
        top = "max(prev[u], 0)"
        rule = f"Relu -> (1e20 * (f(prev, curr) - {other}), {top}, 0, {top})"
        program = load_program(text_of(functions, rule))
        return prove_rule(program, program.rules[0], 1).verdict

    assert verdict("f(prev, curr)") is Verdict.PROVED
    assert verdict("f(prev / 3 * 3, curr)") is not Verdict.PROVED
    assert verdict("(prev + 0).map(g(prev, curr))") is not Verdict.PROVED
