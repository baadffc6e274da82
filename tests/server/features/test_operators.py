"""Every feature of the editor, on an operator that the file declares."""

from lsprotocol import types as lsp

TEXT = """\
import interval;
// A gate.
operator Gate(a, b) = a * sigma(b);
operator Cube(x) = x * x * x;
transformer mine extends interval {
    Cube -> (Cube(prev[l]), Cube(prev[u]));
}
transformer back {
    rev_Cube -> (curr[l], curr[u]);
}
"""


def labels(file, marked):
    return [item.label for item in file.completions(marked)]


def test_hover_gives_the_comment_and_the_fact(open_file):
    file = open_file(TEXT)
    assert not file.diagnostics()
    for part in ("operator Gate(a, b)", "A gate", "curr = prev_0 * sigma(prev_1)"):
        assert part in file.hover("Ga|te(a")
    assert "curr = prev * prev * prev" in file.hover("Cu|be ->")


def test_a_faulty_declaration_can_be_hovered(open_file):
    assert "Wide" in open_file("operator Wide(a, b, c) = a;").hover("Wi|de")


def test_completion_offers_its_rule_its_operands_and_its_function(open_file):
    file = open_file(TEXT.replace("    Cube ->", "    Gate -> (0, 0);\n    Cube ->"))
    assert {"Gate", "rev_Gate"} < set(labels(file, "|Gate ->"))
    assert {"prev_0", "prev_1", "Cube"} < set(labels(file, "Gate -> (|"))


def test_signature_help_and_outline(open_file):
    file = open_file(TEXT)
    found = file.request(lsp.TEXT_DOCUMENT_SIGNATURE_HELP, position=file.at("(Cube(|"))
    assert found.signatures[0].label == "operator Cube(x)"
    symbols = {each.name: each for each in file.request(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)}
    assert symbols["Cube"].kind == lsp.SymbolKind.Operator
    assert symbols["back"].children[0].detail == "prev = curr * curr * curr"


def test_a_rename_reaches_rules_reverses_and_calls(open_file):
    file = open_file(TEXT)
    edit = file.request(lsp.TEXT_DOCUMENT_RENAME, position=file.at("Cu|be ->"), new_name="Third")
    assert file.applied(edit.changes[file.uri]) == TEXT.replace("Cube", "Third")


def test_a_missing_rule_is_offered(open_file):
    actions = open_file(TEXT).actions("transformer mi|ne")
    assert "Add a rule for `Gate`" in [each.title for each in actions]
