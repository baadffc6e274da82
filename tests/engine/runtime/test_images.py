"""Patches, tiles, pools and chunks of nearby neurons, against the network as plain matrices."""

from dataclasses import replace

import numpy as np
import pytest

from flowcert_engine.network.exact import exact_layer_values
from flowcert_engine.network.graph import Affine, Input, Network, Pool, Term
from flowcert_engine.network.layout import as_convolution, cone_of_influence
from flowcert_engine.network.maps import Convolution, Dense, Diagonal
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.blocks import tiles
from flowcert_engine.runtime.rules import traversal
from tests.engine.networks import add_activation, add_affine
from tests.engine.runtime.certifiers import SOUND
from tests.engine.runtime.oracle import assert_contains_samples, boxes, certifier


def windows(image, kernel, stride):
    places = np.arange(np.prod(image)).reshape(image)
    views = np.lib.stride_tricks.sliding_window_view(places, kernel, (1, 2))
    return views[:, ::stride, ::stride].reshape(-1, np.prod(kernel))


def detector(pool, kernel):
    """A residual block, a pool and two more convolutions. The outputs read one corner."""
    rng, layers = np.random.default_rng(0), [Input("x", 12 * 14)]

    def convolve(before, after, *skips):
        taps = rng.normal(size=(after[0], before[0], 3, 3)) / 3
        bias = rng.normal(size=np.prod(after)) / 3
        add_affine(layers, Convolution(taps, before, after, padding=(1, 1)), bias, *skips)
        add_activation(layers)

    large, small = (2, 12, 14), (2, (14 - kernel) // 2, (16 - kernel) // 2)
    convolve((1, 12, 14), large)
    convolve(large, large)
    convolve(large, large, Term(2, Diagonal(rng.normal(size=336))))
    if pool:
        layers.append(Pool("pool", pool, 6, windows(large, (kernel, kernel), 2)))
    convolve(*[small if pool else large] * 2)
    corner = np.zeros((2, layers[-1].size))
    corner[:, :2] = rng.normal(size=(2, 2))
    add_affine(layers, Dense(corner), np.zeros(2))
    return Network(tuple(layers), (1, 1, 12, 14))


def as_matrices(network):
    def plain(layer):
        if not isinstance(layer, Affine):
            return layer
        return replace(
            layer, terms=[Term(t.source, Dense(t.weights.to_dense())) for t in layer.terms]
        )

    return replace(network, layers=tuple(map(plain, network.layers)))


@pytest.mark.parametrize(("budget", "radii"), [(2**21, [0.03]), (2**13, [0.03]), (2**14, [0.1, 0])])
@pytest.mark.parametrize(
    ("name", "pool", "kernel"),
    [
        ("deeppoly", "Avgpool", 2),
        ("crown", "Avgpool", 3),
        ("deeppoly", "Maxpool", 2),
        ("stop at constants", None, 0),
        ("stop at open signs", None, 0),
    ],
)
def test_layout_changes_no_bound(name, pool, kernel, budget, radii, monkeypatch):
    chosen, network = certifier(SOUND.get(name, name)), detector(pool, kernel)
    box = boxes(1, network.input_size, radii)
    expected = Analyzer(chosen, as_matrices(network)).run(*box)
    monkeypatch.setattr(traversal, "BUDGET_ENTRIES", budget)
    found = Analyzer(chosen, network).run(*box)
    for ours, theirs in zip(found.layers, expected.layers, strict=True):
        np.testing.assert_allclose(
            [ours.lower, ours.upper], [theirs.lower, theirs.upper], atol=1e-8
        )


def test_a_convolution_too_large_for_tiles(monkeypatch):
    network = detector(None, 0)
    box, chosen = boxes(1, network.input_size), certifier("crown")
    expected = Analyzer(chosen, network).run(*box).lower
    monkeypatch.setattr(tiles, "MAX_TILED_ENTRIES", 0)
    np.testing.assert_allclose(Analyzer(chosen, network).run(*box).lower, expected)


@pytest.mark.parametrize("name", ["deeppoly", "tuned", "shallow"])
def test_neurons_that_no_output_reads_are_skipped_and_still_bounded(name):
    network = detector("Avgpool", 2)
    box = boxes(1, network.input_size)
    skipping = Analyzer(certifier(name), network, outputs_only=True)
    found, expected = skipping.run(*box), Analyzer(certifier(name), network).run(*box)
    assert_contains_samples(skipping, found, *box)
    cone = cone_of_influence(network)
    for inside, ours, theirs in zip(cone, found.layers, expected.layers, strict=True):
        np.testing.assert_allclose(ours.upper[:, inside], theirs.upper[:, inside], atol=1e-9)
    assert cone[-3].sum() == 2 and (found.layers[-3].upper > expected.layers[-3].upper + 0.1).any()


def test_only_windows_in_a_grid_are_a_convolution():
    image, regular = (2, 5, 6), windows((2, 5, 6), (3, 2), 2)
    x = np.random.default_rng(0).normal(size=(1, 60))
    summing = as_convolution(Pool("pool", "Avgpool", 0, regular), image)
    np.testing.assert_allclose(summing.apply(x)[0], x[0, regular].sum(axis=1))
    for other in (regular[::-1], regular[:, ::-1], regular[:-1], regular % 30, regular[:, :5]):
        assert as_convolution(Pool("pool", "Avgpool", 0, other), image) is None


@pytest.mark.parametrize("name", ["interval", "deepz", "deeppoly"])
def test_the_rounding_of_a_mean_of_nine_is_accounted_for(name):
    """Its weights are 1 / 9, and its huge terms all but cancel."""
    image, layers = (1, 3, 5), [Input("x", 15)]
    add_affine(layers, Convolution(np.full((1, 1, 1, 1), 1e12 / 3), image, image), np.zeros(15))
    layers.append(Pool("pool", "Avgpool", 1, windows(image, (3, 3), 1)))
    network = Network(tuple(layers), (1, *image))
    points = np.random.default_rng(0).normal(size=(8, 3, 5))
    points = (points - points.mean(axis=1, keepdims=True)).reshape(8, 15)
    bounds = Analyzer(certifier(name), network).run(points, points)
    for point, lower, upper in zip(
        points, bounds.lower.tolist(), bounds.upper.tolist(), strict=True
    ):
        exact = exact_layer_values(network, point)[-1]
        assert all(a <= x <= b < a + 0.1 for a, x, b in zip(lower, exact, upper, strict=True))
