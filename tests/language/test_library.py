import pytest

from flowcert_language.checker.analysis import analyze, load_program
from flowcert_language.errors import InputError
from flowcert_language.library import bundled_names, certifier_path
from flowcert_language.operators import RESERVED_OPERATORS
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.verdicts import Verdict
from flowcert_language.syntax.formatter import format_text


@pytest.mark.parametrize("name", bundled_names())
def test_every_bundled_rule_is_proved(name):
    analysis = analyze(certifier_path(name).read_text())
    assert not analysis.diagnostics
    results = [prove_rule(analysis.program, rule, 60) for rule in analysis.program.rules]
    assert results
    assert [each for each in results if each.verdict is not Verdict.PROVED] == []


@pytest.mark.parametrize("name", bundled_names())
def test_every_bundled_certifier_is_formatted(name):
    text = certifier_path(name).read_text()
    assert format_text(text) == text


@pytest.mark.parametrize("name", ["interval", "deepz", "deeppoly"])
def test_the_main_three_have_every_forward_operator(name):
    rules = load_program(certifier_path(name).read_text()).rules
    assert {rule.operator.name for rule in rules} == RESERVED_OPERATORS


def test_a_file_wins_over_a_bundled_name_but_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deepz").write_text("")
    (tmp_path / "interval").mkdir()
    assert certifier_path("deepz").resolve() == (tmp_path / "deepz").resolve()
    assert certifier_path("interval").suffix == ".cf"


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean `deeppoly`"):
        certifier_path("DeepPoly")
