"""The functions of one number: their facts are true, and prove the usual relaxations."""

import math
from fractions import Fraction
from random import Random

import mpmath
import pytest

from flowcert_language.checker.analysis import analyze, load_program
from flowcert_language.interpreter import reals
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.smt.curves import CURVES, ERF_SLOPE, curve_facts
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic.evaluator import curve
from flowcert_language.soundness.verdicts import Fault, Verdict
from flowcert_language.upstream.differences import upstream_differences

NEW = ("abs", "log", "erf", "sin", "cos")
SHAPE = "def Shape as (Float l, Float u) {[curr[l] <= curr, curr <= curr[u]]};"


def value_at(point):
    """A term's value to 80 digits, where the unknowns have the values of `point`."""
    known = {x: t.number(y) for x, y in point.items()}

    def value(term):
        for leaf in (each for each in t.leaves((term,)) if each not in known):
            known[leaf] = t.number(precise(leaf, [value(each) for each in leaf.args]))
        return t.substituter(known)(term).data

    return value


def precise(leaf, arguments):
    if leaf.op == "/":
        return arguments[0] / arguments[1] if arguments[1] else 7
    if leaf.op == "log" and arguments[0] <= 0:
        return 7
    with mpmath.workdps(80):
        if leaf == ERF_SLOPE:
            return Fraction(str(2 / mpmath.sqrt(mpmath.pi)))
        x = mpmath.mpf(arguments[0].numerator) / arguments[0].denominator
        return Fraction(str(getattr(mpmath, leaf.op.replace("sigma", "sigmoid"))(x)))


@pytest.mark.parametrize("name", CURVES)
def test_every_fact_holds_at_random_points(name):
    random, unknowns = Random(0), [t.unknown(each) for each in ("value", "a", "b")]
    facts = t.all_of(curve_facts([curve(name, each) for each in unknowns], shapely=True))
    for _ in range(40):
        reach = random.choice((2, 4, 9))
        point = {each: Fraction(random.uniform(-reach, reach)) for each in unknowns}
        assert value_at(point)(facts) is True, list(map(float, point.values()))


@pytest.mark.parametrize("name", ["log", "erf", "sin", "cos"])
def test_the_interpreter_encloses_what_the_c_library_computes(name):
    for x in (1e-300, 1e-9, 0.3, -0.3, 1.0, 2.5, -4.0, math.pi, 1e6, 1e22):
        if x > 0 or name != "log":
            low, high = reals.enclosure(reals.FUNCTIONS[name](Fraction(x)), 120)
            assert low <= high
            assert float(low) == float(high) == pytest.approx(getattr(math, name)(x), 1e-14, 0)


def result_of(claim, where="true"):
    """A claim about l <= x <= u, where x is an unknown number in between."""
    fields = "Float l, Float x, Float u, Bool ok"
    condition = "curr[l] <= curr[x], curr[x] <= curr[u], curr[ok]"
    program = load_program(
        f"def Shape as ({fields}) {{[{condition}]}};"
        f"func claim(Float l, Float x, Float u) = {where} ? {claim} : true;"
        "transformer t { Relu -> (0, 0, 0, claim(prev[l], prev[x], prev[u])); }"
    )
    return prove_rule(program, program.rules[0], 60)


def chord(name):
    return f"{name}(l) + ({name}(u) - {name}(l)) / (u - l) * (x - l)"


@pytest.mark.parametrize(
    ("claim", "where"),
    [
        ("abs(x) <= max(abs(l), abs(u))", "true"),
        ("log(l) <= log(x) and log(x) <= log(u) + (x - u) / u", "l > 0"),
        (f"log(x) >= {chord('log')}", "l > 0 and l < u"),
        ("log(exp(x)) == x and log(1 + exp(x)) > x", "true"),
        ("erf(l) <= erf(x) and erf(x) < 1 and erf(-x) == -erf(x)", "true"),
        (f"erf(x) >= {chord('erf')}", "l >= 0 and l < u"),
        ("erf(x) <= erf(l) + 1.13 * (x - l)", "true"),
        ("abs(sin(x) - sin(l)) <= u - l and abs(cos(x)) <= 1", "true"),
        ("sin(l) <= sin(x)", "l >= -1.5 and u <= 1.5"),
        ("cos(u) <= cos(x)", "l >= 0 and u <= 3"),
        ("sin(x) <= sin(l) + cos(l) * (x - l)", "l >= 0 and u <= 3"),
        ("cos(x) <= cos(l) - sin(l) * (x - l) + (x - l) * (x - l) / 2", "true"),
    ],
)
def test_a_true_claim_is_proved(claim, where):
    result = result_of(claim, where)
    assert result.verdict is Verdict.PROVED, result.reason


@pytest.mark.parametrize(
    ("claim", "where", "fault"),
    [
        ("log(x) < x", "l >= 0", Fault.LOGARITHM),
        ("erf(x) <= erf(l) + (x - l)", "true", Fault.CONJUNCT),
        ("sin(l) <= sin(x)", "l >= -1.5 and u <= 2", Fault.CONJUNCT),
        ("cos(x) >= 0", "l >= 0 and u <= 2", Fault.CONJUNCT),
    ],
)
def test_a_false_claim_is_refuted(claim, where, fault):
    assert result_of(claim, where).counterexample.fault is fault


@pytest.mark.parametrize("name", NEW)
def test_a_programs_own_name_hides_a_function(name):
    rule = f"transformer t {{ Relu -> (0, {name}(prev[u])); }}"
    own = analyze(f"{SHAPE} func {name}(Float {name}) = max({name}, 0); {rule}")
    assert prove_rule(own.program, own.program.rules[0], 60).verdict is Verdict.PROVED
    assert list(upstream_differences(own)) == []
    (warning,) = upstream_differences(analyze(SHAPE + rule))
    assert f"does not have `{name}`" in warning.message
