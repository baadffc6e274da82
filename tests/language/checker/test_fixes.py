"""A fix is offered only where it is the one reading of the broken text."""

import random

import pytest

from flowcert_language.checker.analysis import analyze
from flowcert_language.checker.fixes import safe_fixes
from flowcert_language.soundness.keys import outline

SOUND = """\
def Shape as (Float l, Float u, PolyExp L, PolyExp U) {[curr[l] <= curr, curr <= curr[U]]};
func least(Neuron n, Float c) = c >= 0 ? c * n[l] : c * n[u];
func chord(Neuron x) = x[u] / (x[u] - x[l]) * (x - x[l]);
func pick(Neuron n) = 2 * if n[l] > 0 then 1 else n[l] fi + 1;
transformer t {
    Relu -> prev[l] >= 0 ? (prev[l], prev[u], prev, prev[U]) : (0, max(prev[u], 0), 0, chord(prev));
    Abs -> (prev[L].map(least), pick(prev), 0, prev[u]);
}
flow(forward, n[layer], true, t);
"""


def offered(text):
    analysis = analyze(text)
    fixes = (fix for each in analysis.diagnostics for fix in safe_fixes(analysis, each, analyze))
    return [text[: fix.span.start] + fix.text + text[fix.span.end :] for fix in fixes]


def meaning(text):
    program = analyze(text).program
    return program and outline(program.shape, *program.rules, *program.flows).key


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("c >= 0", "c => 0"),
        ("curr[l] <= curr", "curr[l] =< curr"),
        ("Relu -> prev", "Relu => prev"),
        ("Relu -> prev", "Relu - prev"),
        ("Relu -> prev", "Relu > prev"),
        ("n[l] : c", "n[l] ; c"),
        ("prev[U]", "prev[UU]"),
        ("prev[u],", "prev[uu],"),
        (".map(", ".mpa("),
        ("max(prev[u], 0)", "max(prev[u], 0"),
        ("pick(prev),", "pick(prev,"),
        ("map(least),", "map(least,"),
        ("c * n[l] :", "c * n[l :"),
        ("curr[U]]};", "curr[U]];"),
        ("prev[u]);\n}", "prev[u]);"),
        ("prev[u]);\n}", "prev[u]));\n}"),
    ],
)
def test_the_fix_gives_back_what_was_meant(right, wrong):
    assert offered(SOUND.replace(right, wrong, 1)) == [SOUND]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("x[l]) * (x", "x[l] * (x"),
        ("/ (x[u] - x[l])", "/ x[u] - x[l])"),
        ("n[l] fi + 1", "n[l] + 1"),
        ("Relu -> prev", "Relu -prev"),
        ("(Neuron x) = x", "(Neuron x) - x"),
        ("c >= 0", "c > 0 => c > 1"),
        ("prev[U]", "prev[x]"),
    ],
)
def test_a_guess_is_not_offered(right, wrong):
    text = SOUND.replace(right, wrong, 1)
    assert analyze(text).errors
    assert offered(text) == []


def test_two_slips_each_keep_their_fix():
    text = SOUND.replace("c >= 0", "c => 0 && true").replace("prev[U]", "prev[UU]")
    assert len(offered(text)) == 3


def test_no_fix_for_a_lost_token_gives_another_program():
    tokens = [each for each in analyze(SOUND).parsed.tokens if each.kind not in ("NAME", "NUMBER")]
    mended = 0
    for token in random.Random(0).sample(tokens, 60):
        for text in offered(SOUND[: token.start] + " " + SOUND[token.end :]):
            assert not analyze(text).parsed.errors, text
            assert meaning(text) in (meaning(SOUND), None), text
            mended += 1
    assert mended > 20
