"""Completion and signature help, at the end of a text that is being typed."""

import pytest
from lsprotocol import types as lsp

from flowcert_language.operators import OPERATORS
from tests.server.features.sample import HEAD, WHOLE

ANY_METADATA = ["weight", "bias", "slope", "equations", "layer", "last_layer", "curved"]


def at_end(open_file, method, text, after=""):
    file = open_file(text + after)
    return file.request(method, position=file.at(text + "|"))


def labels(open_file, text, after=""):
    return [item.label for item in at_end(open_file, lsp.TEXT_DOCUMENT_COMPLETION, text, after)]


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        (HEAD + "Abs -> (prev[", ["l", "u", "layer", "last_layer", "curved"]),
        (
            HEAD + "Affine -> (curr[la",
            ["l", "u", "weight", "bias", *ANY_METADATA[4:]],
        ),
        (WHOLE + "func f(Neuron n) = n[", ["l", "u", *ANY_METADATA]),
        (HEAD + "Affine -> (prev.", ["map", "traverse", "map_list", "dot", "concat"]),
        (WHOLE + "flow(", ["forward", "backward"]),
        (WHOLE + "flow(forward, max(1, 2), true, ", ["box"]),
        (WHOLE + "fu", ["import", "const", "operator", "func", "transformer", "flow"]),
        ("", ["def Shape as", "import", "const", "operator", "func", "transformer", "flow"]),
        (WHOLE + "func f(Float ", ["List"]),
        (WHOLE + "func f(Float List ", []),
        (WHOLE + "transformer t ", ["extends"]),
        (WHOLE + "transformer t extends ", ["box"]),
        (WHOLE + "// prev[", []),
        (HEAD + "Abs -> (1 /", []),
        (HEAD + "Abs -> (1.", []),
    ],
)
def test_completion_offers_what_fits(open_file, text, offered):
    assert labels(open_file, text) == offered


def test_completion_offers_types_in_a_declaration(open_file):
    assert {"Float", "PolyExp"} < set(labels(open_file, WHOLE + "func f(Float x, "))


@pytest.mark.parametrize("typed", ["", "Si", "Sigmoid"])
def test_completion_offers_the_missing_operators(open_file, typed):
    offered = labels(open_file, HEAD + typed, "\nAbs -> (0, 0);\n}")
    assert set(offered) == set(OPERATORS) - {"Relu", "Abs"}


def test_completion_knows_the_scope(open_file):
    in_rule = labels(open_file, HEAD + "Neuron_add -> (")
    assert in_rule[:5] == ["curr", "prev_0", "prev_1", "least", "most"]
    before, after = WHOLE.split("u >= 0 ? u * n[u] : u * n[l];")
    assert labels(open_file, before, after)[:4] == ["n", "u", "least", "sum"]
    assert labels(open_file, WHOLE + "flow(forward, ")[0] == "n"


@pytest.mark.parametrize(
    ("typed", "label", "active"),
    [
        ("Abs -> (least(prev, ", "func least(Neuron n, Float c): Float", "Float c"),
        ("Abs -> (least(prev, max(", "max(a, b)", "a"),
        ("Abs -> (max(min([1, 2]), (1 + ", "max(a, b)", "b"),
        ("Abs -> (prev.traverse(backward, 1, ", "e.traverse(direction, priority, stop,", "stop"),
        ("Abs -> true ? (0, 0) : (max(1, 2), (", "Abs -> (Float l, Float u)", "Float u"),
        ("Abs -> (", "Abs -> (Float l, Float u)", "Float l"),
        ("} flow(forward, ", "flow(direction, priority, stop, transformer)", "priority"),
    ],
)
def test_signature_help(open_file, typed, label, active):
    found = at_end(open_file, lsp.TEXT_DOCUMENT_SIGNATURE_HELP, HEAD + typed)
    (signature,) = found.signatures
    start, end = signature.parameters[found.active_parameter].label
    assert signature.label.startswith(label)
    assert (signature.label[start:end], start > signature.label.index("(")) == (active, True)


def test_no_signature_help_in_a_declaration(open_file):
    assert at_end(open_file, lsp.TEXT_DOCUMENT_SIGNATURE_HELP, WHOLE + "func least(") is None
