from itertools import product

import numpy as np
import pytest
from onnx import load
from onnx.reference import ReferenceEvaluator

from flowcert_engine.certifier import certifier_from_text
from flowcert_engine.network.load import load_network
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.witness import write_witness
from flowcert_language.library import certifier_path
from flowcert_language.operators import OPERATORS
from flowcert_language.soundness.sampling import search
from tests.language.interpreter.snippets import BOX, text_of

AFFINE = "Affine -> (affine(prev, curr).map(least), affine(prev, curr).map(most));"
# No ONNX node is imported as `Neuron_list_mult`.
FORWARD = [
    n for n, o in OPERATORS.items() if not o.reverses and n not in ("Affine", "Neuron_list_mult")
]


def witness_of(text, operator, folder):
    certifier = certifier_from_text(text, "mine")
    (rule,) = (each for each in certifier.program.rules if each.operator.name == operator)
    refuted = {rule: search(certifier.program, rule, 30)}
    return certifier, write_witness(certifier.program, rule, refuted, folder / "w")


def assert_escapes(certifier, witness):
    lower, upper = outer_bounds(load_property(witness.property).regions[0].box)
    bounds = Analyzer(certifier, load_network(witness.model)).run(lower[None], upper[None])
    model = ReferenceEvaluator(load(witness.model))
    grid = product(*np.linspace(lower, upper, 5).T)
    outputs = [model.run(None, {"X": np.array([point])})[0].item() for point in grid]
    assert min(outputs) < bounds.lower.item() or max(outputs) > bounds.upper.item()


@pytest.mark.parametrize("operator", FORWARD)
def test_every_operator_has_a_witness(operator, tmp_path):
    text = text_of(BOX, f"{AFFINE} {operator} -> (0.3, 0.4)")
    assert_escapes(*witness_of(text, operator, tmp_path))


def test_a_declared_operator_has_a_witness(tmp_path):
    text = text_of(f"{BOX} operator Cube(x) = x * x * x;", f"{AFFINE} Cube -> (prev[l], prev[u])")
    certifier, witness = witness_of(text, "Cube", tmp_path)
    lower, upper = outer_bounds(load_property(witness.property).regions[0].box)
    network = load_network(witness.model, lambda: certifier.declared)
    bounds = Analyzer(certifier, network).run(lower[None], upper[None])
    assert lower.item() ** 3 < bounds.lower.item() or upper.item() ** 3 > bounds.upper.item()


@pytest.mark.parametrize(
    ("name", "old", "new", "operator"),
    [
        ("deeppoly", "* (x - l);", "* (x - l) - 0.01;", "Relu"),
        ("deepz", "between(l, 0)", "between(l / 2, 0)", "Relu"),
        ("interval", "c * n[l] : c * n[u]", "c * n[l] : c * n[l]", "Affine"),
    ],
)
def test_a_wrong_expression_shows_in_the_output(name, old, new, operator, tmp_path):
    text = certifier_path(name).read_text().replace(old, new, 1)
    assert_escapes(*witness_of(text, operator, tmp_path))


def test_a_state_that_no_tiny_network_reaches_writes_nothing(tmp_path):
    text = text_of(BOX, "Relu -> (curr[layer] > 5 ? 1 : 0, max(prev[u], 0))")
    assert witness_of(text, "Relu", tmp_path)[1] is None
    assert not list(tmp_path.iterdir())
