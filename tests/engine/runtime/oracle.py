"""The exact interpreter as the engine's reference."""

from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np

from flowcert_engine.certifier import certifier_from_text, load_certifier
from flowcert_engine.network.evaluate import layer_values
from flowcert_engine.network.graph import Affine, InnerProduct, Pool, Term
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_language.interpreter import network as exact
from flowcert_language.interpreter.run import run


@cache
def certifier(name_or_text):
    if "Shape" in name_or_text:
        return certifier_from_text(name_or_text, "test")
    return load_certifier(name_or_text)


def reweighted(network, change):
    def layer(old):
        if not isinstance(old, Affine):
            return old
        terms = [Term(t.source, t.weights.with_values(change(t.weights.values))) for t in old.terms]
        return replace(old, terms=tuple(terms), bias=change(old.bias))

    return replace(network, layers=tuple(map(layer, network.layers)))


def roughened(network):
    """The network with weights too long for the engine to compute with exactly."""
    rng = np.random.default_rng(0)
    return reweighted(network, lambda w: w + (2 * rng.integers(-99, 99, w.shape) + 1) * 2.0**-15)


def nodes_of(layer):
    if isinstance(layer, Affine):
        fan_in = [[] for _ in range(layer.size)]
        for term in layer.terms:
            for row, column, position in zip(*term.weights.entries(), strict=True):
                weight = Fraction(term.weights.values.flat[position])
                fan_in[row].append(((term.source, int(column)), weight))
        fan_in = [row or [((0, 0), Fraction(0))] for row in fan_in]
        return [
            exact.Assignment(
                "Affine", (tuple(p for p, _ in row),), tuple(w for _, w in row), Fraction(b)
            )
            for row, b in zip(fan_in, layer.bias, strict=True)
        ]
    if isinstance(layer, InnerProduct):
        lists = [
            [tuple((source, i) for i in row) for row in windows.tolist()]
            for source, windows in zip(layer.sources, layer.windows, strict=True)
        ]
        return [exact.Assignment(layer.operator, pair) for pair in zip(*lists, strict=True)]
    if isinstance(layer, Pool):
        windows = [tuple((layer.source, i) for i in row) for row in layer.windows.tolist()]
        return [exact.Assignment(layer.operator, (window,)) for window in windows]
    slopes = np.zeros(layer.size) if layer.slope is None else layer.slope
    return [
        exact.Assignment(
            layer.operator, tuple(((k, i),) for k in layer.sources), slope=Fraction(slope)
        )
        for i, slope in enumerate(slopes)
    ]


def interpreted(certifier, network, lower, upper):
    """Each layer's bounds as a [neurons, 2] array."""
    layers = tuple(tuple(nodes_of(layer)) for layer in network.layers[1:])
    box = ([Fraction(x) for x in side] for side in (lower, upper))
    outcome = run(
        certifier.program, exact.Network(layers, network.input_size), *box, certifier.compiled.roles
    )
    return [
        np.array([[-np.inf if a is None else a, np.inf if b is None else b] for a, b in row], float)
        for row in outcome.bounds
    ]


def boxes(seed, size, radii=(0.25, 0.0625)):
    centres = np.random.default_rng(seed).integers(-16, 17, (len(radii), size)) / 16
    return centres - np.array(radii)[:, None], centres + np.array(radii)[:, None]


def assert_contains_samples(analyzer, bounds, lower, upper):
    rng = np.random.default_rng(0)
    for k in range(len(lower)):
        shares = np.clip(rng.uniform(-0.5, 1.5, (200, lower.shape[1])), 0, 1)
        values = layer_values(analyzer.network, lower[k] + shares * (upper[k] - lower[k]))
        for layer, value in zip(bounds.layers, values, strict=True):
            assert (layer.lower[k] - 1e-9 <= value).all()
            assert (value <= layer.upper[k] + 1e-9).all()


def assert_equals_interpreter(name_or_text, network, lower, upper, sound=True, checked=slice(None)):
    """On every layer, for the `checked` boxes of one batch."""
    analyzer = Analyzer(certifier(name_or_text), network)
    bounds = analyzer.run(lower, upper)
    for k in range(len(lower))[checked]:
        expected = interpreted(analyzer.certifier, analyzer.network, lower[k], upper[k])
        for number, (layer, ends) in enumerate(zip(bounds.layers, expected, strict=True)):
            found = np.stack([layer.lower[k], layer.upper[k]], axis=1)
            np.testing.assert_allclose(found, ends, 1e-7, 1e-7, err_msg=f"box {k}, layer {number}")
    if sound:
        assert_contains_samples(analyzer, bounds, lower, upper)
    return bounds
