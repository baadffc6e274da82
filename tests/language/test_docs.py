"""The language's pages say what its tables say."""

import re
from pathlib import Path

import pytest

from flowcert_language import limits
from flowcert_language.builtins import FUNCTIONS, METADATA, METHODS, TYPE_MEANINGS, WORDS
from flowcert_language.checker.analysis import analyze
from flowcert_language.diagnostics import Code
from flowcert_language.operators import OPERATORS

DOCS = Path(__file__).parents[2] / "docs"


def operands(operator):
    return ", ".join(f"`{type_} {name}`" for name, type_ in operator.operands)


def owner(metadata):
    return f"`curr` in `{metadata.operator}`" if metadata.operator else "Any neuron"


TABLES = {
    ("language.md", "Type"): [(f"`{type_}`", text) for type_, text in TYPE_MEANINGS.items()],
    ("language.md", "Word"): [(f"`{word}`", text) for word, text in WORDS.items()],
    ("language.md", "Built-in"): [
        (f"`{each.signature}`", each.meaning) for each in (*FUNCTIONS.values(), *METHODS.values())
    ],
    ("language.md", "Metadata"): [
        (f"`{each.name}`", f"`{each.type}`", owner(each), each.meaning)
        for each in METADATA.values()
    ],
    ("language.md", "Operator"): [
        (f"`{each.name}`", operands(each), f"`{each.fact}`")
        for each in OPERATORS.values()
        if each.reverses in (None, "Affine", "Maxpool")
    ],
    ("diagnostics.md", "Code"): [(f"`{code.value}`", code.meaning) for code in Code],
}


def rows(page, heading):
    """The rows of the table whose first column has this heading."""
    table = re.search(rf"(?m)^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", (DOCS / page).read_text())
    return [tuple(line[2:-2].split(" | ")) for line in table[1].splitlines()]


@pytest.mark.parametrize(("page", "heading"), TABLES)
def test_a_table_matches_its_source(page, heading):
    assert rows(page, heading) == TABLES[page, heading]


def test_every_limit_is_stated():
    stated = re.findall(r"\d[\d,]*", " ".join(row[1] for row in rows("language.md", "Limit")))
    values = {f"{value:,}" for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert set(stated) == values


def test_the_references_certifier_is_well_typed():
    blocks = re.findall(r"(?s)```constraintflow\n(.*?)```", (DOCS / "language.md").read_text())
    assert len(blocks) > 1
    assert analyze("".join(blocks)).diagnostics == ()
