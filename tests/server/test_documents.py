import pytest
from lsprotocol import types as lsp

from flowcert_language.limits import MAX_BYTES
from flowcert_server.documents import Document

SHAPE = "def Shape as (Float l) {[curr[l] <= curr]};"


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 8), ("utf-16", 5), ("utf-32", 4)])
def test_columns_count_the_negotiated_units(encoding, column):
    document = Document("untitled:a", 1, "a\r\nb\rc\f\u2028\n\t\U0001f600\u00e9 x", encoding)
    offset = document.text.index("x")
    assert document.position(offset) == lsp.Position(3, column)
    assert document.offset(lsp.Position(3, column)) == offset


def test_a_position_past_an_end_stands_for_that_end():
    document = Document("untitled:a", 1, "ab\r\ncd", "utf-16")
    assert document.offset(lsp.Position(0, 99)) == 2
    assert document.offset(lsp.Position(9, 0)) == 6


def test_errors_follow_the_text_as_it_is_typed(open_file):
    file = open_file(f"{SHAPE}\r\n// \U0001f600\r\n\tfunc f(Neuron x) = x[l];\r\n")
    assert file.diagnostics() == []
    file.replace("x[l];", "\U0001f600 x[lo];")
    marked = {file.text_of(each.range): each.code for each in file.diagnostics()}
    assert marked["\U0001f600"] == "bad-character"
    file.replace("\U0001f600 x", "x")
    [error] = file.diagnostics()
    assert (file.text_of(error.range), error.code) == ("lo", "unknown-field")


def test_incremental_changes_land_after_a_form_feed_a_mark_and_emoji(open_file):
    file = open_file(f"\ufeff{SHAPE}\f\r\n// \U0001f600\u2028 a\r\n\tfunc f(Neuron x) = x[l];")
    file.edit_ranges(("\u2028 a", "\u2028 b\r\n"), ("x[l]", "x[lo]"))
    [error] = file.diagnostics()
    assert (file.text_of(error.range), error.code) == ("lo", "unknown-field")
    file.edit_ranges(("[lo]", "[l]"))
    assert file.diagnostics() == []


def test_a_file_past_the_limit_gets_one_error(open_file):
    file = open_file(SHAPE + " " * MAX_BYTES)
    assert [each.code for each in file.diagnostics()] == ["limit"]
    assert file.lenses() == []


def test_closing_a_file_clears_its_diagnostics(editor, open_file):
    file = open_file("func")
    assert file.diagnostics()
    file.close()
    editor.until(lambda: not file.published()[-1].diagnostics)


def test_a_hint_follows_the_text_as_it_is_typed(open_file):
    file = open_file(
        f"{SHAPE} func f(Neuron n, Float c) = c > 0 ? c * n[l] : 0;"
        "transformer t { Affine -> prev.dot(curr[weight]).map(f); }"
    )
    file.replace("c > 0", "c > 0.5")
    [hint] = file.editor.until(lambda: [e for e in file.diagnostics() if e.code == "slow-path"])
    assert (file.text_of(hint.range), hint.severity) == (
        "c > 0.5",
        lsp.DiagnosticSeverity.Information,
    )
