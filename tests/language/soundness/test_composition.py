"""Proofs by cases, of searches that are written out, and by Cauchy-Schwarz."""

import os
from pathlib import Path

import pytest

from flowcert_language.checker.analysis import load_program
from flowcert_language.soundness.proof import Proof
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.smt.solver import Solver
from flowcert_language.soundness.verdicts import Verdict

HEAD = """
def Shape as (Float l, Float u, PolyExp U) {[curr[l] <= curr, curr <= curr[u], curr <= curr[U]]};
func steep(Float t) = sigma(t) * (1 - sigma(t));
func at(PolyExp x, Float t) = sigma(t) + steep(t) * (x - t);
func fits(Float l, Float t) = sigma(t) + steep(t) * (l - t) >= sigma(l);
func step(Float l, Float h, Float t) = fits(l, t - h) ? t - h : t;
func point(Float l) = step(l, 1 / 8, step(l, 1 / 4, step(l, 1 / 2, step(l, 1, step(l, 2, 4)))));
func tested(Neuron x, Float t) = t >= 0 and fits(x[l], t) ? at(x, t) : 1;
func size(Neuron n) = max(n[l] * n[l], n[u] * n[u]);
func plain(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
"""


def program_of(rule):
    return load_program(f"{HEAD} transformer t {{ {rule} }}")


def is_proved(rule):
    program = program_of(rule)
    return Proof(program, program.rules[0], Solver(60)).advance(10) is None


@pytest.mark.parametrize(
    ("line", "sound"),
    [
        ("tested(prev, point(prev[l]))", True),
        ("prev[l] >= 0 ? at(prev, prev[u]) : prev[u] < -1 ? 0.5 : tested(prev, 2)", True),
        ("prev[l] >= 0 ? at(prev, prev[u]) : prev[u] < 0.1 ? 0.5 : tested(prev, 2)", False),
        ("(prev[l] > 0 ? 1 : 0.5) + (prev[u] > 0 ? 0.5 : 0)", True),
        ("(prev[l] > 0 ? 1 : 0.5) + (prev[u] > 1 ? 0.5 : 0)", False),
    ],
)
def test_every_leaf_has_to_hold(line, sound):
    assert is_proved(f"Sigmoid -> (0, 1, {line});") == sound


def test_the_stuck_leaf_is_named():
    program = program_of(
        "Relu -> (0, max(prev[u], 0), "
        "prev[u] < 0 ? iterate(1, 1, 1) : prev[l] > 0 ? prev : prev[u]);"
    )
    result = prove_rule(program, program.rules[0], 30)
    assert program.source.excerpt(result.span) == "iterate(1, 1, 1)"
    assert "`curr <= curr[U]` holds in the case `iterate(1, 1, 1)`" in result.reason


@pytest.mark.parametrize(
    ("radius", "sound"),
    [
        ("sqrt(sum(w * w)) * sqrt(sum(prev.map_list(size)))", True),
        ("sqrt(sum(w * w) * sum(prev.map_list(size)))", True),
        ("0.99 * sqrt(sum(w * w) * sum(prev.map_list(size)))", False),
        ("sqrt(sum(w * w) * sum(prev[u] * prev[u]))", False),
    ],
)
def test_cauchy_schwarz(radius, sound):
    ends = "curr[bias] - r, curr[bias] + r, plain(prev, curr)"
    assert is_proved(f"Affine -> let w = curr[weight] in let r = {radius} in ({ends});") == sound


@pytest.mark.skipif("FLOWCERT_REFERENCE" not in os.environ, reason="FLOWCERT_REFERENCE is not set")
@pytest.mark.parametrize("name", ["sigmoid_cases", "five_steps", "cauchy_schwarz"])
def test_reference_certifiers_are_proved(name):
    path = Path(os.environ["FLOWCERT_REFERENCE"], "cases", "certifiers", f"{name}.cf")
    program = load_program(path.read_text())
    assert {prove_rule(program, rule, 60).verdict for rule in program.rules} == {Verdict.PROVED}
