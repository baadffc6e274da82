import json
import threading
import time

import pytest

from flowcert_language import workers
from flowcert_language.checker.analysis import load_program
from flowcert_language.diagnostics import Code
from flowcert_language.soundness import keys, prove, service
from flowcert_language.soundness.cache import Cache
from flowcert_language.soundness.keys import rule_key
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.service import Prover
from flowcert_language.soundness.verdicts import RuleResult, Verdict
from tests.language.interpreter.snippets import BOX, program_of, text_of

RULES = """Relu -> (0, prev[u]);
    Affine -> (affine(prev, curr).map(least), affine(prev, curr).map(most));"""
TEXT = text_of(BOX, RULES)
VERDICTS = {"Relu": Verdict.REFUTED, "Affine": Verdict.PROVED}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWCERT_CACHE", str(tmp_path))
    return tmp_path / "proofs"


def verdicts(results):
    return {each.operator: each.verdict for each in results}


def rule_keys(text):
    program = load_program(text)
    return [rule_key(program, rule) for rule in program.rules]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("func least", "// A comment.\n\n  func   least", [False, False]),
        ("func least", "func unused(Float x) = 1 / 0; func least", [False, False]),
        ("(0, prev[u])", "(0, prev[l])", [True, False]),
        ("(0, prev[u])", "(1e-300, prev[u])", [True, False]),
        ("c >= 0 ? c * n[l]", "c > 0 ? c * n[l]", [False, True]),
        ("curr <= curr[u]", "curr < curr[u]", [True, True]),
    ],
)
def test_a_key_changes_with_what_the_rule_depends_on(old, new, changed):
    pairs = zip(rule_keys(TEXT), rule_keys(TEXT.replace(old, new)), strict=True)
    assert [before != after for before, after in pairs] == changed


def test_a_key_changes_with_the_prover(monkeypatch):
    before = rule_keys(TEXT)
    monkeypatch.setattr(keys, "prover_version", lambda: "another")
    assert not set(before) & set(rule_keys(TEXT))


def test_cached_results_need_no_worker_and_point_into_the_new_text(folder, monkeypatch):
    with Prover() as prover:
        assert verdicts(prover.prove(load_program(TEXT))) == VERDICTS
    monkeypatch.setattr(workers, "Worker", None)
    moved = load_program("// Two new\n// lines.\n" + TEXT.replace("(0, prev[u])", "(0, prev [u])"))
    with Prover() as prover:
        results = {each.operator: each for each in prover.prove(moved)}
        assert prover.shape_errors(moved) == ()
    assert verdicts(results.values()) == VERDICTS
    assert all(each.cached for each in results.values())
    assert moved.source.excerpt(results["Relu"].counterexample.span) == "prev [u]"


def test_a_damaged_entry_is_a_miss(folder):
    program, cache = load_program(TEXT), Cache(folder)
    for rule in program.rules:
        cache.store(program, rule, prove_rule(program, rule, 60))
    refuted, proved = (folder / f"{key}.json" for key in rule_keys(TEXT))
    stored, good = json.loads(refuted.read_text()), refuted.read_bytes()
    stored["entry"] |= {"verdict": "proved", "span": 0}
    damage = [b"", good[:-9], b"\xff\xfe", b"[]", b"7", b"[" * 10**5, json.dumps(stored).encode()]
    for content in (*damage, proved.read_bytes()):
        refuted.write_bytes(content)
        assert cache.result(program, program.rules[0]) is None
    refuted.write_bytes(good)
    assert cache.result(program, program.rules[0]).verdict is Verdict.REFUTED


def test_a_passing_failure_is_not_cached_and_a_settled_unknown_is(folder):
    program, cache = load_program(TEXT), Cache(folder)
    rule = program.rules[0]
    for transient in (True, False):
        result = RuleResult.of(rule, Verdict.UNKNOWN, reason="why", transient=transient)
        cache.store(program, rule, result)
        assert (cache.result(program, rule) is None) == transient


def test_a_time_out_is_remembered_until_more_time_is_offered(folder, monkeypatch):
    program, cache = load_program(TEXT), Cache(folder)
    rule = program.rules[1]
    for share, remembered in ((1e9, False), (0, True)):
        monkeypatch.setattr(prove, "FAIR_SHARE", share)
        cache.store(program, rule, prove_rule(program, rule, 1e-9))
        assert (cache.result(program, rule, 1e-9) is not None) == remembered
    with Prover(1e-9) as prover:
        (result,) = prover.prove(program, [rule])
    assert result.cached and result.verdict is Verdict.UNKNOWN and "--timeout" in result.reason
    with Prover(60) as prover:
        assert verdicts(prover.prove(program, [rule])) == {"Affine": Verdict.PROVED}


def test_a_cache_that_cannot_be_written_is_no_obstacle(folder):
    folder.write_text("a file, where the folder should be")
    with Prover() as prover:
        assert verdicts(prover.prove(load_program(TEXT))) == VERDICTS


def test_an_unmeetable_shape_proves_nothing(folder):
    program = program_of("def Shape as (Float l) {[curr[l] < curr[l]]};", "Relu -> (0)")
    with Prover() as prover:
        for _ in range(2):
            assert verdicts(prover.prove(program)) == {"Relu": Verdict.UNKNOWN}
        assert [each.code for each in prover.shape_errors(program)] == [Code.UNMEETABLE_SHAPE]


def stall(*_):
    time.sleep(600)


@pytest.fixture
def stalling(folder, monkeypatch, request):
    """Every proof overruns, as Z3 can."""
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    monkeypatch.setattr(service, "_prove", stall)


def test_a_proof_that_overruns_is_killed(stalling, monkeypatch):
    monkeypatch.setattr(service, "GRACE_SECONDS", 0)
    program = load_program(TEXT)
    with Prover(0.2) as prover:
        (result,) = prover.prove(program, program.rules[1:])
    assert (result.verdict, result.transient) == (Verdict.UNKNOWN, True)
    assert "no answer within 0.2 s" in result.reason


def test_cancelling_frees_the_workers(stalling, monkeypatch):
    program, cancel = load_program(TEXT), threading.Event()
    with Prover(600) as prover:
        prover.shape_errors(program)
        threading.Timer(1, cancel.set).start()
        assert list(prover.prove(program, cancel=cancel)) == []
        monkeypatch.undo()
        assert verdicts(prover.prove(program)) == VERDICTS
