"""Real networks against reference bounds, and the certifiers of the language's authors."""

import json

import numpy as np
import pytest

from benchmarks.reference_bounds import REFERENCES, figures
from flowcert_engine.certifier import certifier_from_text, load_certifier
from flowcert_engine.network.load import load_network
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_language.checker.analysis import analyze
from tests.engine.networks import conv_network, dense_network, residual_network
from tests.engine.runtime.oracle import boxes, roughened

MODELS = [
    "1_1",
    "256x6",
    "relu_9_200",
    "SIGMOID",
    "base_kw",
    "resnet_2b",
    "small",
    "avgpool",
    "maxpool",
]


@pytest.mark.parametrize("model", MODELS)
def test_reference_bounds(vnncomp, model):
    entries = json.loads((vnncomp / "reference-bounds.json").read_text())
    found = dict(figures(vnncomp, next(each for each in entries if model in each["onnx"])))
    assert len(found) == 2
    assert all(figure <= REFERENCES[kind][1] for kind, figure in found.items())


def networks_for(operators):
    """A network for each forward operator, if there is an `Affine` rule to lead up to it."""
    for operator in sorted(operators - {"Neuron_list_mult"}) if "Affine" in operators else ():
        if operator == "Affine":
            yield dense_network(0, (3, 2))
        elif operator.endswith("pool"):
            yield from [conv_network(0, operator)] if "Relu" in operators else []
        elif operator.startswith("Neuron_"):
            yield from [residual_network(0, operator)] if "Relu" in operators else []
        elif not operator.startswith("rev_"):
            yield dense_network(0, activation=operator)


def test_upstream_examples_run(upstream_examples):
    """Bounds are finite, unless the shape is one-sided or an `lp` may be unbounded."""
    ran = 0
    for path in sorted(upstream_examples.rglob("*.cf")):
        text = path.read_text()
        program = analyze(text).program
        if program is None or not program.flows:
            continue
        operators = {rule.operator.name for rule in program.flows[0].transformer.rules}
        if networks := list(networks_for(operators)):
            certifier = certifier_from_text(text, path.name)
        for network in networks:
            bounds = Analyzer(certifier, roughened(network)).run(*boxes(0, network.input_size))
            one_sided = not (certifier.compiled.lower and certifier.compiled.upper)
            assert np.isfinite(bounds.upper - bounds.lower).all() or one_sided or "lp(" in text, (
                path
            )
            ran += 1
    assert ran > 100


def test_crown_is_no_wider_than_the_reference_on_sigmoids(vnncomp):
    entries = json.loads((vnncomp / "reference-bounds.json").read_text())
    entries = [each for each in entries if "SIGMOID" in each["onnx"]]
    analyzer = Analyzer(load_certifier("crown"), load_network(vnncomp / entries[0]["onnx"]))
    for entry in entries:
        lower, upper = outer_bounds(load_property(vnncomp / entry["vnnlib"]).regions[0].box)
        bounds, theirs = analyzer.run(lower[None], upper[None]), entry["auto_lirpa_crown"]
        assert (bounds.upper - bounds.lower <= np.subtract(theirs["upper"], theirs["lower"])).all()
