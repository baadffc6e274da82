"""Rules for operators that a program declares, and for `Elementwise`."""

from fractions import Fraction

import mpmath as mp
import pytest

from flowcert_language.checker.analysis import analyze, load_program
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.smt.calculus import X
from flowcert_language.soundness.smt.profile import cells_of
from flowcert_language.soundness.smt.solver import Solver
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic.evaluator import curve
from flowcert_language.soundness.verdicts import Verdict
from flowcert_language.syntax.formatter import format_text

SILU, GELU = "x * sigma(x)", "x * (1 + erf(x / sqrt(2))) / 2"
ENDS = "max(F(l), F(u))"
CHORD = "F(l) + (F(u) - F(l)) / (u - l) * (prev - l)"


def decided(body, values, name="F", seconds=60):
    rule = f"{name} -> let (l, u) = (prev[l], prev[u]) in ({values});"
    program = load_program(f"import deeppoly; operator F(x) = {body}; transformer t {{ {rule} }}")
    return prove_rule(program, program.transformers[-1].rules[0], seconds)


@pytest.mark.parametrize(
    ("body", "values"),
    [
        (SILU, f"-0.2785, {ENDS}, free(0, 1, 0) * prev - 0.2785, upper(prev, 1)"),
        (SILU, f"-1, {ENDS}, prev / 2, -2.39 <= l and l < u and u <= 2.39 ? {CHORD} : {ENDS}"),
        (SILU, "u <= -1.28 ? F(u) : -1, max(u, 0), F(l) - (prev - l) / 10, max(u, 0)"),
        (GELU, f"-0.17, {ENDS}, prev / 2, upper(prev, 1)"),
        ("x >= 0 ? x : exp(x) - 1", "F(l), F(u), prev, F(u)"),
        ("sqrt(x)", "0, F(max(u, 0)), 0, prev + 0.25"),
    ],
)
def test_a_sound_rule_is_proved(body, values):
    assert decided(body, values).verdict is Verdict.PROVED


@pytest.mark.parametrize(
    ("body", "values"),
    [
        (SILU, "-0.278, max(u, 0), prev / 2, max(u, 0)"),
        (SILU, "F(l), max(u, 0), prev / 2, max(u, 0)"),
        (SILU, "-1, F(u), prev / 2, max(u, 0)"),
        (SILU, "-1, max(u, 0), -prev / 2, max(u, 0)"),
        (GELU, "-0.16, max(u, 0), prev / 2, max(u, 0)"),
        ("x * x * x", "F(l), F(u), prev, F(u)"),
    ],
)
def test_an_unsound_rule_is_refuted(body, values):
    assert decided(body, values).verdict is Verdict.REFUTED


@pytest.mark.parametrize(
    "values",
    [
        f"-1, {ENDS}, prev / 2, -2.41 <= l and l < u and u <= 0 ? {CHORD} : {ENDS}",
        "-0.278464, max(u, 0), prev / 2, max(u, 0)",
        "-1, max(u, 0), F(l) - (prev - l) * 0.0998, max(u, 0)",
    ],
)
def test_a_rule_that_is_only_just_unsound_is_not_proved(values):
    assert decided(SILU, values, seconds=1.5).verdict is not Verdict.PROVED


def test_a_rule_for_any_function():
    lines = "lowest(0, l, u), highest(0, l, u), 2 * prev + lowest(2, l, u), {}"
    sound = lines.format("highest(-1, l, u) - prev")
    assert decided("x", sound, "Elementwise").verdict is Verdict.PROVED
    for wrong in ("highest(1, l, u) - prev", "highest(0, u, u)", "lowest(0, l, u)"):
        result = decided("x", lines.format(wrong), "Elementwise")
        assert any("f(x)" in name for name, _ in result.counterexample.rows)


def logistic(x):
    return 1 / (1 + mp.exp(-x))


PROFILED = {
    "silu": (X * curve("sigma", X), lambda x: x * logistic(x)),
    "erf": (X * curve("erf", X), lambda x: x * mp.erf(x)),
    "softplus": (curve("log", t.ONE + curve("exp", X)), lambda x: mp.log1p(mp.exp(x))),
    "bump": (t.divide(X, X * X + t.ONE), lambda x: x / (x * x + 1)),
    "pole": (t.divide(t.ONE, X - t.number(Fraction(1, 3))), lambda x: 1 / (x - mp.mpf(1) / 3)),
    "root": (curve("sqrt", X * X + t.ONE) - X, lambda x: mp.sqrt(x * x + 1) - x),
    "far bend": (curve("sigma", X - t.number(30)), lambda x: logistic(x - 30)),
}


def real(fraction):
    return mp.mpf(fraction.numerator) / fraction.denominator


@pytest.mark.parametrize("name", PROFILED)
@mp.workdps(40)
def test_a_profile_agrees_with_numerical_derivatives(name):
    term, function = PROFILED[name]
    cells = cells_of(term, Solver(60))
    assert cells
    for start, end, bend, least, most, values in cells:
        a, b = end - 48 if start is None else start, start + 48 if end is None else end
        assert name != "pole" or not a <= Fraction(1, 3) <= b
        for x, (low, high) in values.items():
            assert real(low) - 1e-25 <= function(real(x)) <= real(high) + 1e-25
        for x in mp.linspace(real(a), real(b), 7):
            _, slope, second = mp.diffs(function, x, 2)
            assert bend * second >= -1e-25
            assert least is None or real(least) <= slope + 1e-15
            assert most is None or slope - 1e-15 <= real(most)


@pytest.mark.parametrize(
    ("declaration", "code"),
    [
        ("operator Relu(x) = x;", "reserved-name"),
        ("operator rev_F(x) = x;", "reserved-name"),
        ("operator F(x, y, z) = x;", "argument-count"),
        ("operator F(x) = free(0, 1, 0) * x;", "type-mismatch"),
        ("operator F(x) = x; operator F(y) = y;", "duplicate-name"),
        ("operator F(x) = F(x);", "unknown-name"),
        ("transformer t { Relu -> (lowest(0, 1, 2), 0); }", "misplaced-extreme"),
    ],
)
def test_a_faulty_declaration_is_reported(declaration, code):
    found = analyze(f"import interval; {declaration}").diagnostics
    assert code in [each.code.value for each in found]


def test_a_declaration_is_formatted():
    assert format_text("operator  F( x,y )=x*sigma(y);") == "operator F(x, y) = x * sigma(y);\n"
