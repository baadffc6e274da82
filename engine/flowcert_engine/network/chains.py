"""Runs of layers in which each neuron depends on one or two earlier neurons and nothing else.

Such a run is one element-wise function, however the model's file spelt it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.functions.formula import Formula, constant
from flowcert_engine.network.graph import Affine, Elementwise, Layer, Term
from flowcert_engine.network.maps import Convolution, Diagonal
from flowcert_engine.network.weights import bias_of, weights_of

# A run has at most this many layers, and on the way back it may branch this many ways.
LONGEST, WIDEST = 32, 6


class Tap(NamedTuple):
    """For each neuron of the run's last layer, the one neuron of `layer` that it depends on."""

    layer: int
    places: bytes

    @property
    def neurons(self) -> Indices:
        return np.frombuffer(self.places, np.intp)


@dataclass(frozen=True, eq=False)
class Chain:
    """The first of `inside` is the run's last layer, as a function of the `inputs`."""

    chains: "Chains"
    inputs: tuple[Tap, ...]
    inside: tuple[Tap, ...]

    @property
    def layers(self) -> list[Layer]:
        return [self.chains.layers[tap.layer] for tap in self.inside]

    @cached_property
    def function(self) -> Formula:
        formulas = {tap: Formula("input", data=k) for k, tap in enumerate(self.inputs)}
        for tap in reversed(self.inside):
            operands = [formulas[each] for each in self.chains.operands(tap) or ()]
            formulas[tap] = self.chains.function(tap.layer).take(tap.neurons).of(*operands)
        return formulas[self.inside[0]]


class _Picked(NamedTuple):
    """The one column that each row of a term reads, and where its weight is stored."""

    columns: Indices
    positions: Indices


class Chains:
    """No run goes through a layer of `barriers`."""

    def __init__(self, layers: Sequence[Layer], barriers: Collection[int] = ()) -> None:
        self.layers, self._barriers = layers, barriers
        self._picks: dict[int, list[_Picked] | None] = {}

    def ending_at(self, last: int, inputs: int) -> Iterator[Chain]:
        """The runs of up to this many inputs. With one input they come shortest first."""
        tap = Tap(last, np.arange(self.layers[last].size).tobytes())
        if (operands := self.operands(tap)) is not None:
            yield from self._grown(frozenset(operands), (), (tap,), inputs)

    def _grown(
        self, open_: frozenset[Tap], inputs: tuple[Tap, ...], inside: tuple[Tap, ...], most: int
    ) -> Iterator[Chain]:
        """The latest open tap either is an input, or gives way to its operands."""
        if not open_:
            yield Chain(self, inputs, inside)
            return
        latest = max(open_)
        rest = open_ - {latest}
        if len(inputs) + 1 + bool(rest) <= most:
            yield from self._grown(rest, (*inputs, latest), inside, most)
        has_room = len(inside) < LONGEST and len(open_) <= WIDEST
        if has_room and (operands := self.operands(latest)) is not None:
            yield from self._grown(rest.union(operands), inputs, (*inside, latest), most)

    def operands(self, tap: Tap) -> list[Tap] | None:
        """None for a layer that mixes neurons."""
        layer = self.layers[tap.layer]
        if tap.layer in self._barriers:
            return None
        if isinstance(layer, Elementwise):
            return [Tap(source, tap.places) for source in layer.sources]
        if not (picks := self._picks_of(tap.layer)):
            return None
        pairs = zip(layer.sources, picks, strict=True)
        return [Tap(source, each.columns[tap.neurons].tobytes()) for source, each in pairs]

    def function(self, number: int) -> Formula:
        """Of the layer's operands."""
        layer = self.layers[number]
        if isinstance(layer, Elementwise):
            return layer.function
        assert isinstance(layer, Affine)
        terms = [
            Formula("input", data=k) * weights_of(term).take(each.positions)
            for k, (term, each) in enumerate(
                zip(layer.terms, self._picks[number] or (), strict=True)
            )
        ]
        return sum(terms[1:], terms[0]) + constant(bias_of(layer))

    def _picks_of(self, number: int) -> list[_Picked] | None:
        if number not in self._picks:
            layer = self.layers[number]
            picks = [_picked(term) for term in layer.terms] if isinstance(layer, Affine) else []
            self._picks[number] = None if None in picks else [each for each in picks if each]
        return self._picks[number]


def _picked(term: Term) -> _Picked | None:
    weights, size = term.weights, term.weights.shape[0]
    if isinstance(weights, Diagonal):
        return _Picked(np.arange(size), np.arange(size))
    if isinstance(weights, Convolution):
        return None
    live = weights_of(term).nonzero().ravel()
    if np.count_nonzero(live) != size:
        return None
    rows, columns, positions = weights.entries()
    kept = live[positions]
    if not np.array_equal(rows[kept], np.arange(size)):
        return None
    return _Picked(columns[kept].astype(np.intp), positions[kept])
