"""Certifiers of several files, and the constructs that come with them."""

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from tests.server.editor import File

BASE = """\
def Shape as (Float l, Float u) {[curr[l] <= curr, curr <= curr[u]]};
const slack = 0;
// Never negative.
operator Ramp(x) = max(x, 0);
func least(Neuron n, Float c) = c >= 0 ? c * n[l] : c * n[u];
func most(Neuron n, Float c) = c >= 0 ? c * n[u] : c * n[l];
func clip(Float x) = max(x, 0);
func ends(PolyExp e) = (e.map(least), e.map(most));
transformer base {
    Affine -> ends(prev.dot(curr[weight]) + curr[bias]);
    Relu -> (clip(prev[l]), clip(prev[u]));
}
"""
MINE = """\
import "base.cf";
transformer mine extends base {
    Ramp -> let (a, b) = (prev[l], prev[u]) in (clip(a), Ramp(b) + slack);
    Abs -> (free(-1, 0, 0), max(prev[u], -prev[l]));
}
// certify: nets/digits.onnx specs/seven.vnnlib single-pass
flow(forward, n[layer], true, mine);
"""
UNSOUND = ("func clip(Float x) = max(x, 0)", "func clip(Float x) = max(x, 1)")


@pytest.fixture
def mine(open_file, certifier, tmp_path):
    (tmp_path / "base.cf").write_text(BASE)
    file = open_file(MINE)
    file.await_states(*["proved"] * 4)
    return file


@pytest.fixture
def base(editor, mine, tmp_path):
    file = File(editor, tmp_path / "base.cf", BASE)
    yield file
    file.close()


def defined(file, place):
    return file.request(lsp.TEXT_DOCUMENT_DEFINITION, position=file.at(place))


def test_an_unsaved_edit_of_an_import_outdates_just_the_rules_that_use_it(editor, mine, base):
    assert mine.click("Run certifier").title == "Unknown"
    base.replace("// Never", "// Not ever")
    assert mine.outdated() is None
    base.replace(*UNSOUND)
    assert mine.outdated() == "the certifier has changed"
    mine.await_states("stale", "proved", "proved", "stale")  # Ramp, Abs, Affine and Relu
    assert "Relu" in mine.click("Run certifier").paragraphs[0]

    base.save()
    mine.await_states("refuted", "proved", "proved", "refuted")
    found = editor.until(lambda: len(mine.diagnostics()) == 2 and mine.diagnostics())
    assert [mine.text_of(each.range) for each in found] == ["Ramp", "base"]
    assert all(each.message.startswith("In base.cf:") for each in found)
    assert "Given" in mine.hover("extends b|ase")
    assert [each.position.line for each in mine.hints()] == [2, 1]
    assert mine.click("Relu refuted").title == "Refuted"
    inherited = mine.click("Inherited rules: 1 proved, 1 refuted")
    assert inherited.sections[0].rows[0] == ["Relu", "refuted", "base.cf:11"]


def test_closing_an_import_unsaved_brings_back_the_disks_text(editor, mine, tmp_path):
    base = File(editor, tmp_path / "base.cf", BASE.replace(*UNSOUND))
    mine.await_states("refuted", "proved", "proved", "refuted")
    base.close()
    mine.await_states(*["proved"] * 4)


def test_an_import_that_another_program_changes_is_noticed(mine, tmp_path):
    (tmp_path / "base.cf").write_text(BASE.replace("slack = 0", "slack = -1"))
    mine.await_states("refuted", "proved", "proved", "proved")
    (tmp_path / "base.cf").unlink()
    mine.await_states("stale", "stale")


def test_definition_and_references_follow_imports(mine, tmp_path):
    uri = (tmp_path / "base.cf").as_uri()
    for place, line in [("|clip(a)", 6), ("|Ramp ->", 3), ("|slack", 1), ("extends |base", 8)]:
        found = defined(mine, place)
        assert (found.uri, found.range.start.line) == (uri, line)
    assert defined(mine, '"ba|se.cf"').uri == uri
    assert defined(mine, "clip(|a)").range.start == mine.at("let (|a")
    context = lsp.ReferenceContext(include_declaration=True)
    found = mine.request(lsp.TEXT_DOCUMENT_REFERENCES, position=mine.at("|clip"), context=context)
    assert [each.uri for each in found] == [mine.uri, uri, uri, uri]


@pytest.mark.parametrize("name", ["clip", "Ramp", "slack"])
def test_a_rename_reaches_importers_that_are_not_open(mine, base, tmp_path, name):
    (tmp_path / "other.cf").write_text(MINE)
    edit = base.request(lsp.TEXT_DOCUMENT_RENAME, position=base.at(name), new_name="Other")
    assert base.applied(edit.changes[base.uri]) == BASE.replace(name, "Other")
    for uri in (mine.uri, (tmp_path / "other.cf").as_uri()):
        assert mine.applied(edit.changes[uri]) == MINE.replace(name, "Other")


def test_a_bundled_certifier_has_a_read_only_address_and_is_never_renamed(open_file):
    file = open_file("import interval;\nflow(forward, n[layer], true, interval);")
    found = defined(file, "true, |interval")
    assert found.uri.startswith("flowcert-bundled:") and found.uri.endswith("/interval.cf")
    with pytest.raises(JsonRpcException, match="bundled"):
        file.request(lsp.TEXT_DOCUMENT_RENAME, position=file.at("true, |interval"), new_name="x")


@pytest.mark.parametrize(
    ("typed", "offered", "absent"),
    [
        ("import |", {"deeppoly", "tuned"}, {"func"}),
        ('import "|', {"base.cf", "nets/"}, {"deeppoly"}),
        ("transformer t extends |", {"base", "mine"}, {"clip"}),
        ("transformer t { |", {"Ramp", "rev_Ramp", "Elementwise", "Gelu"}, {"clip"}),
        ("transformer t { Ramp -> let d = 1 in (|", {"d", "prev", "slack", "Ramp"}, {"lowest"}),
        ("transformer t { Elementwise -> (|", {"lowest", "free", "iterate", "let"}, {"prev_0"}),
        ("operator Cube(v) = |", {"v", "erf", "slack"}, {"curr"}),
        ("func f(Neuron |", {"List"}, {"clip"}),
        ("// certify: a b set=|", {"slack="}, {"clip"}),
    ],
)
def test_completion_knows_imports_and_every_construct(mine, typed, offered, absent):
    mine.edit(MINE + typed.replace("|", ""))
    labels = {each.label for each in mine.completions("mine);\n" + typed)}
    assert (offered - labels, absent & labels) == (set(), set())


def test_a_declared_operator_has_a_hover_a_plot_a_signature_and_a_skeleton(mine):
    shown = mine.hover("R|amp ->")
    for part in ("Ramp proved", "image/svg", "operator Ramp(x)", "Never negative", "max(prev, 0)"):
        assert part in shown
    help = mine.request(lsp.TEXT_DOCUMENT_SIGNATURE_HELP, position=mine.at("Ramp(|b"))
    assert help.signatures[0].label == "operator Ramp(x)"
    mine.edit(MINE.replace("transformer", "operator Cube(x) = x * x * x;\ntransformer"))
    assert mine.actions("transformer |mine")[0].title == "Add a rule for `Cube`"


def test_every_feature_answers_at_every_token(mine):
    """The server raises for a construct that a feature does not know."""
    extra = "const k = 2;\noperator Two(x, y) = x * y;\nfunc one() = (1, k);\n"
    extra += "func far(Float x) = iterate(2, x, clip);\n"
    rules = "transformer t { rev_Two -> one(); Elementwise -> (lowest(0, prev[l], prev[u]), 1); }\n"
    mine.edit(MINE + extra + rules)
    assert not [each for each in mine.diagnostics() if each.severity == 1]
    requests = []
    for row, line in enumerate(mine.text.splitlines()):
        for column in range(0, len(line), 4):
            for method in ("hover", "signatureHelp", "documentHighlight", "definition"):
                kind = lsp.METHOD_TO_TYPES[f"textDocument/{method}"][2]
                params = kind(text_document=mine.id, position=lsp.Position(row, column))
                requests.append(mine.editor.send(f"textDocument/{method}", params))
    assert sum(bool(mine.editor.finish(each)) for each in requests) > 100
    symbols = mine.request(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
    assert [each.name for each in symbols] == [
        "base.cf",
        "mine",
        "flow",
        "k",
        "Two",
        "one",
        "far",
        "t",
    ]
