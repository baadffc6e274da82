"""About how far each neuron really ranges over a box, against which a bound's slack is measured."""

from dataclasses import replace
from itertools import product

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.evaluate import layer_value, layer_values
from flowcert_engine.network.graph import Elementwise, Layer, Network
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.plan.plan import Range
from flowcert_engine.search.chords import chords_over

STEPS = 6
GRID = 9
# Rows times neurons in one batch of objectives.
BATCH_VALUES = 2**21


def batch_rows(network: Network) -> int:
    return int(np.clip(BATCH_VALUES // sum(each.size for each in network.layers), 16, 256))


def up_to(network: Network, layer: int) -> Network:
    return replace(network, layers=network.layers[: layer + 1])


def selecting(size: int, neurons: Indices, signs: Floats) -> Floats:
    """[objectives, size]: objective k is signs[k] times the neuron neurons[k]."""
    weights = np.zeros((len(neurons), size))
    weights[np.arange(len(neurons)), neurons] = signs
    return weights


def inside(points: Floats, box: Range, ball: FloatBall | None) -> Floats:
    return ball.project(points, *box) if ball else points


def reached(network: Network, box: Range, neurons: Indices, ball: FloatBall | None = None) -> Range:
    """The least and greatest values found for some outputs, by Frank and Wolfe's method.

    Each step goes towards the corner that the gradient points to. The gradient is smoothed at
    first, so that it feels neurons that are about to switch on.
    """
    signs = np.repeat([1.0, -1.0], len(neurons))
    weights = selecting(network.output_size, np.tile(neurons, 2), signs)
    x = np.tile(inside(box[0] / 2 + box[1] / 2, box, ball), (len(weights), 1))
    values, least = layer_values(network, x), np.full(len(weights), np.inf)
    for step in range(STEPS):
        radii = [(0.3 / 4**step + 1e-7) * np.abs(each).mean() + 1e-12 for each in values]
        around = [(value - r, value + r) for value, r in zip(values, radii, strict=True)]
        gradient = chords_over(network, around.__getitem__).backward(weights)[0]
        corner = ball.tangent(gradient, *box)[1] if ball else np.where(gradient > 0, *box)
        x = x + (corner - x) * min(1, 3 / (step + 1))
        values = layer_values(network, x)
        least = np.fmin(least, (values[-1] * weights).sum(axis=1))
    return least[: len(neurons)], -least[len(neurons) :]


def image(layer: Layer, ranges: list[Range]) -> Range:
    """About the range of a layer that is not affine, if its operands were independent."""
    shares, sources = np.linspace(0, 1, GRID), sorted(set(layer.sources))
    grid = np.array([*product(shares, repeat=len(sources))])
    values = [np.empty((len(grid), 0))] * len(ranges)
    for source, share in zip(sources, grid.T[:, :, None], strict=True):
        lower, upper = ranges[source]
        values[source] = lower * (1 - share) + upper * share
        if len(sources) == 1:  # Most functions that are not monotone turn at zero.
            values[source] = np.vstack([values[source], np.clip(0, lower, upper)])
    found = layer_value(layer, values)
    return found.min(axis=0), found.max(axis=0)


def inner_ranges(
    network: Network, outer: list[Range], seen: list[Floats], ball: FloatBall | None = None
) -> list[Range]:
    """Within the `outer` bounds, and around the values `seen` [points, size], the centre's first.

    In a large layer only a sample is searched. The others are taken to get as far from their
    central value, as a share of the way to their bound, as the sample's median does.
    """
    inner, rng = [outer[0]], np.random.default_rng(0)
    for number, layer in enumerate(network.layers[1:], 1):
        if isinstance(layer, Elementwise) and len(layer.sources) == 1:
            lower, upper = image(layer, inner)
        else:
            before, centre = up_to(network, number), seen[number][0]
            open_neurons = np.flatnonzero(outer[number][0] < outer[number][1])
            picked = rng.permutation(open_neurons)[: batch_rows(before) // 2]
            found = reached(before, outer[0], picked, ball) if len(picked) else (centre[:0],) * 2
            pairs = zip(outer[number], found, strict=True)
            lower, upper = (_extrapolated(centre, bound, picked, ends) for bound, ends in pairs)
        lower = np.fmax(np.fmin(lower, seen[number].min(axis=0)), outer[number][0])
        upper = np.fmin(np.fmax(upper, seen[number].max(axis=0)), outer[number][1])
        inner.append((np.minimum(lower, upper), upper))
    return inner


def _extrapolated(centre: Floats, bound: Floats, picked: Indices, found: Floats) -> Floats:
    ways = bound[picked] - centre[picked]
    shares = ((found - centre[picked]) / ways)[ways != 0]
    ends: Floats = centre + (np.median(shares) if len(shares) else 1) * (bound - centre)
    ends[picked] = found
    return ends
