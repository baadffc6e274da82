"""Which neurons of two runs move together, and which are the very same function.

The mean value theorem holds for any two neurons with one activation, so a poor match of twins only
loosens a bound.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.evaluate import layer_values
from flowcert_engine.network.graph import Affine, Elementwise, Layer, Network
from flowcert_engine.network.reals import Irrational, Reals
from flowcert_engine.network.weights import bias_of, weights_of
from flowcert_engine.relations.runs import is_relu

# Layers with more pairs of neurons are matched in order, or not at all.
MOST_PAIRS = 2**20
# More weights that import had to round are not compared as fractions.
MOST_FRACTIONS = 2**15
ZERO = 0


class Twins(NamedTuple):
    """Neuron `second[k]` of the second run goes with `first[k]` of the first run's `layer`."""

    layer: int
    first: Indices
    second: Indices


def twins_of(networks: Sequence[Network], inputs: Sequence[Floats]) -> dict[int, Twins]:
    """By layer of the second run. Layers are paired in order, and neurons by sampled values."""
    curves = [
        [
            (k, x)
            for k, x in enumerate(each.layers)
            if isinstance(x, Elementwise) and len(x.sources) == 1
        ]
        for each in networks
    ]
    with np.errstate(all="ignore"):
        values = [*map(layer_values, networks, inputs)]
    found = {}
    for (number, first), (other, second) in zip(*curves, strict=False):
        if first.function != second.function:
            continue
        small = first.function.is_uniform and first.size * second.size <= MOST_PAIRS
        if small and networks[0] is not networks[1]:
            operands = values[0][first.sources[0]], values[1][second.sources[0]]
            found[other] = Twins(number, *_nearest(*operands))
        elif first.size == second.size:
            found[other] = Twins(number, np.arange(first.size), np.arange(first.size))
    return found


def _nearest(first: Floats, second: Floats) -> tuple[Indices, Indices]:
    from scipy.optimize import linear_sum_assignment

    with np.errstate(all="ignore"):
        squares = (first**2).sum(axis=0)[:, None] + (second**2).sum(axis=0) - 2 * first.T @ second
    rows, columns = linear_sum_assignment(np.sqrt(np.nan_to_num(squares).clip(0)))
    return rows, columns


class Numbering:
    """Gives two neurons one number only if they are one function of the variables.

    That is value numbering, as in a compiler. It sees through reordered neurons, weights of zero
    and neurons that are never active, where any bound would leave a tie.
    """

    def __init__(self) -> None:
        self._known: dict[Hashable, int] = {"zero": ZERO}
        self._fresh = count(1)
        self._kept: list[object] = []

    def outputs(self, network: Network, places: Indices, dead: dict[int, Mask]) -> Indices:
        """`dead` marks, by layer, neurons that are zero on the whole region."""
        numbers = [self._numbers(("input", place) for place in places.tolist())]
        for number, layer in enumerate(network.layers[1:], 1):
            numbers.append(np.where(dead.get(number, False), ZERO, self._layer(layer, numbers)))
        return numbers[-1]

    def _numbers(self, keys: Iterator[Hashable]) -> Indices:
        return np.array([self._known.setdefault(key, next(self._fresh)) for key in keys], np.intp)

    def _layer(self, layer: Layer, numbers: list[Indices]) -> Indices:
        if isinstance(layer, Affine):
            return self._numbers(self._sums(layer, numbers))
        if not isinstance(layer, Elementwise):
            return np.array([next(self._fresh) for _ in range(layer.size)])
        places = np.arange(layer.size) * (not layer.function.is_uniform)
        operands = zip(places.tolist(), *(numbers[k].tolist() for k in layer.sources), strict=True)
        (function,) = self._numbers(iter([layer.function]))
        found = self._numbers((int(function), *each) for each in operands)
        return np.where(is_relu(layer) & (numbers[layer.sources[0]] == ZERO), ZERO, found)

    def _sums(self, layer: Affine, numbers: list[Indices]) -> Iterator[Hashable]:
        parts = []
        for term in layer.terms:
            rows, columns, positions = term.weights.entries()
            weights, read = (
                self._constants(weights_of(term))[positions],
                numbers[term.source][columns],
            )
            kept = weights.any(axis=1) & (read != ZERO)
            parts.append(np.column_stack([rows, read, weights])[kept])
        entries = np.concatenate(parts)
        entries = entries[np.lexsort(entries.T[::-1])]
        groups = np.split(entries[:, 1:], np.searchsorted(entries[:, 0], np.arange(1, layer.size)))
        for bias, group in zip(self._constants(bias_of(layer)), groups, strict=True):
            yield (bias.tobytes(), group.tobytes()) if bias.any() or len(group) else "zero"

    def _constants(self, constants: Reals) -> Indices:
        """[entries, 2]: a float's bits, and a number for a true value that is not that float."""
        names = np.zeros(constants.value.size, np.int64)
        if len(rounded := np.flatnonzero(constants.slack)):
            self._kept.append(constants.radius)
            keys: list[Hashable] = [("rounded", id(constants.radius), k) for k in rounded.tolist()]
            if len(names) <= MOST_FRACTIONS:
                with suppress(Irrational):
                    keys = [("exactly", each) for each in constants.exact().ravel()[rounded]]
            names[rounded] = self._numbers(iter(keys))
        return np.column_stack([(constants.value.ravel() + 0.0).view(np.int64), names])
