"""A hint marks the cause, and a program has a `slow-path` one just if it goes term by term."""

import pytest

import flowcert
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.rules import mapping, traversal
from flowcert_language.checker.analysis import load_program
from flowcert_language.library import bundled_names
from tests.engine.networks import dense_network
from tests.engine.runtime.certifiers import CASES, PROGRAMMED, SOUND, interval, poly
from tests.engine.runtime.oracle import boxes, certifier, roughened

THRESHOLD = poly(sink="c > 0.001 ? c * n[under] : c < 0 ? c * n[over] : c * n[b]")
SHIFTED = "func shifted(Float k, Neuron n, Float c) = up(n, c) + abs(c) * k * k;"
SLOW = {
    "c > 0.001": THRESHOLD,
    "c * c": SOUND["curved replacement"],
    "-n[layer] * 100 + n[b] - n[a]": SOUND["widest first"],
    "c * c < 0.1": SOUND["stop at small terms"],
    "up(n, c) + abs(c) * k * k": interval(
        SHIFTED, "(e(prev, curr).map(shifted(curr[bias])), e(prev, curr).map(down))"
    ),
}
FAST = [
    "lines by centre and radius",
    "stop at constants",
    "stop at open signs",
    "depth stop",
    "curved bound",
]


def marked(text):
    return {
        text[d.span.start : d.span.end]: d.code.value for d in flowcert.hints(load_program(text))
    }


def goes_by_term(text, monkeypatch):
    calls, arguments = [], mapping.term_arguments
    for module in (mapping, traversal):
        monkeypatch.setattr(module, "term_arguments", lambda *a: calls.append(1) or arguments(*a))
    Analyzer(certifier(text), roughened(dense_network(2, (3, 5, 4, 3, 2)))).run(*boxes(5, 3))
    return bool(calls)


@pytest.mark.parametrize("cause", SLOW)
def test_the_cause_of_a_slow_path_is_marked(cause, monkeypatch):
    assert marked(SLOW[cause]) == {cause: "slow-path"}
    assert goes_by_term(SLOW[cause], monkeypatch)


@pytest.mark.parametrize("name", FAST)
def test_other_spellings_stay_on_the_fast_path(name, monkeypatch):
    assert not marked(SOUND[name]) and not goes_by_term(SOUND[name], monkeypatch)


def test_a_list_for_each_affine_neuron():
    text = interval(affine="(e(prev, curr).map(up) + len(prev), e(prev, curr).map(down))")
    assert marked(text) == {"len(prev)": "slow-path"}


@pytest.mark.parametrize(
    ("constraint", "causes"),
    [
        (CASES, [CASES[1:-1]]),
        ("!(curr < 0 and curr < prev)", ["curr < 0 and curr < prev"]),
        ("curr >= 0 and curr != prev - 1", ["curr != prev - 1"]),
        ("!(curr < 0 or curr < prev)", []),
        ("prev[lo] < 0 or curr == prev", []),
    ],
)
def test_what_an_lp_relaxes(constraint, causes):
    assert marked(PROGRAMMED.format(relu=constraint)) == dict.fromkeys(causes, "relaxed")


@pytest.mark.parametrize(
    ("conditions", "missing"),
    [
        ("curr[L] <= curr, curr[U] >= curr", None),
        ("0 <= 2 * (curr - curr[L]), curr - curr[U] <= 0", None),
        ("curr[L] <= curr, curr[U] <= curr", "over"),
        ("curr[U] >= curr", "under"),
    ],
)
def test_a_shape_has_no_plan_just_if_the_solver_finds_none(conditions, missing):
    text = f"def Shape as (PolyExp L, PolyExp U) {{[{conditions}]}};"
    found = [each.message for each in flowcert.hints(load_program(text))]
    assert [f"field {missing} `curr`" in each for each in found] == [True] * bool(missing)
    assert all(certifier(text).compiled.line_fields) == (missing is None)


@pytest.mark.parametrize("name", bundled_names())
def test_bundled_certifiers_have_no_hint(name):
    assert flowcert.check_all([name], prove=False).files[0].diagnostics == ()


def test_check_shows_a_hint_and_still_passes(tmp_path):
    (path := tmp_path / "threshold.cf").write_text(THRESHOLD)
    [checked] = flowcert.check_all([path], prove=False).files
    assert checked and "note[slow-path]: This is not linear" in str(checked)
