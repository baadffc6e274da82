"""Gives runs of element-wise layers to the rules that bound them as a whole.

A run goes to a declared operator where both are shown to be the same function, up to a scale and a
shift of the result. What is left goes to the `Elementwise` rule, if it holds a function that has no
rule, or a product of two values that move together. Other runs stay as the model has them.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

import numpy as np

from flowcert_engine.network.builder import Builder
from flowcert_engine.network.chains import Chain, Chains, Tap
from flowcert_engine.network.functions.declared import Declared, prelude
from flowcert_engine.network.functions.formula import Formula, X, maximum
from flowcert_engine.network.functions.normal_form import affine_relation
from flowcert_engine.network.graph import Affine, Elementwise, Layer
from flowcert_engine.network.reals import from_fractions
from flowcert_engine.network.simplify import with_sources
from flowcert_engine.network.views import View
from flowcert_engine.network.weights import weights_of
from flowcert_engine.numerics.intervals import Interval, around
from flowcert_language.errors import InputError
from flowcert_language.operators import ANY_FUNCTION, ONE, OPERATORS, metadata_of

# How many runs that end at one layer are compared with the declarations.
MOST_RUNS = 64


class _Fused(NamedTuple):
    """The run's last layer is `scale * function(inputs) + shift`."""

    operator: str
    function: Formula
    inputs: Sequence[Tap]
    scale: Fraction = Fraction(1)
    shift: Fraction = Fraction(0)


def fuse(layers: Sequence[Layer], rules: Collection[str], declared: Declared) -> Sequence[Layer]:
    """The same function, for a certifier with these rules. Its own operators are `declared`."""
    declared = {name: each for name, each in declared.items() if name in rules}
    if not declared and not any(_invites_fusion(layer, rules) for layer in layers):
        return layers
    layers = _replaced(layers, _Matcher(layers, rules, declared).match)
    if ANY_FUNCTION not in rules:
        return layers
    return _replaced(layers, _Fuser(layers).longest)


def _invites_fusion(layer: Layer, rules: Collection[str]) -> bool:
    if not isinstance(layer, Elementwise):
        return False
    return layer.formula is not None or (layer.operator == "Neuron_mult" and ANY_FUNCTION in rules)


def _replaced(layers: Sequence[Layer], choose: Callable[[int], _Fused | None]) -> Sequence[Layer]:
    """From the output back, so that a run is seen whole before any part of it is."""
    needed, chosen = {len(layers) - 1}, {}
    for number in range(len(layers) - 1, 0, -1):
        layer = layers[number]
        if number not in needed:
            continue
        # A search reads its objectives from the last affine layer.
        sums = isinstance(layer, Affine) and len(layer.terms) > 1 and number < len(layers) - 1
        if (sums or isinstance(layer, Elementwise)) and (fused := choose(number)):
            chosen[number] = fused
        inputs = [tap.layer for tap in chosen[number].inputs] if number in chosen else layer.sources
        needed.update(inputs)
    if not chosen:
        return layers
    builder, places = Builder.extending(layers[:1]), {0: 0}
    for number in sorted(needed - {0}):
        builder.name = layers[number].name
        if number in chosen:
            places[number] = _append(builder, chosen[number], places)
        else:
            places[number] = builder.append(with_sources(layers[number], places)).source
    return builder.finish(builder.whole(places[len(layers) - 1]))


def _append(builder: Builder, fused: _Fused, places: dict[int, int]) -> int:
    sources = tuple(builder.in_order(View(places[tap.layer], tap.neurons)) for tap in fused.inputs)
    size = len(fused.inputs[0].neurons)
    view = builder.append(
        Elementwise(builder.name, fused.operator, sources, size, formula=fused.function)
    )
    scale, shift = (from_fractions([each]) for each in (fused.scale, fused.shift))
    return builder.in_order(view * scale + shift)


class _Matcher:
    def __init__(self, layers: Sequence[Layer], rules: Collection[str], declared: Declared) -> None:
        self._chains, self._rules, self._declared = Chains(layers), rules, declared
        self._built_in = {
            name: (function, 1)
            for name, function in prelude().items()
            if name in rules
            and name not in declared
            and OPERATORS[name].operands == ONE
            and not metadata_of(name)
        }
        self._inputs = max((count for _, count in declared.values()), default=1)

    def match(self, last: int) -> _Fused | None:
        """The longest run that is an operator with a rule."""
        runs = islice(self._chains.ending_at(last, self._inputs), MOST_RUNS)
        for chain in sorted(runs, key=lambda each: -len(each.inside)):
            if found := next(self._matches(chain), None):
                return found
        layer = self._chains.layers[last]
        if (
            isinstance(layer, Elementwise)
            and layer.operator in self._declared
            and layer.function != self._declared[layer.operator][0]
        ):
            raise InputError(
                f"The node '{layer.name}' was read as another `{layer.operator}` than this "
                "certifier declares. Load the model with this certifier's declarations."
            )
        return None

    def _matches(self, chain: Chain) -> Iterator[_Fused]:
        curves = [each for each in chain.layers if isinstance(each, Elementwise)]
        has_rule = len(curves) == 1 and not curves[0].formula and curves[0].operator in self._rules
        is_new = any(_invites_fusion(each, self._rules) for each in curves)
        candidates = {**self._declared, **(self._built_in if is_new else {})}
        if not curves or (has_rule and len(chain.inputs) == len(curves[0].sources)):
            return
        for inputs in dict.fromkeys((chain.inputs, chain.inputs[::-1])):
            function = replace(chain, inputs=inputs).function
            for name, (meaning, count) in candidates.items():
                # Terms that cancel in the comparison may still have poles.
                fits = count == len(inputs) and (meaning.is_partial or not function.is_partial)
                if fits and (relation := affine_relation(function, meaning)):
                    yield _Fused(name, meaning.within(function), inputs, *relation)


class _Fuser:
    def __init__(self, layers: Sequence[Layer]) -> None:
        matched = {
            number
            for number, layer in enumerate(layers)
            if isinstance(layer, Elementwise) and layer.formula and layer.operator != ANY_FUNCTION
        }
        self._layers, self._chains = layers, Chains(layers, matched)
        self._readers: defaultdict[int, set[int]] = defaultdict(set)
        for number, layer in enumerate(layers):
            for source in layer.sources:
                self._readers[source].add(number)
        self._floors: list[float] = []

    def longest(self, last: int) -> _Fused | None:
        """A run starts at a curve, and ends where other layers read its input too."""
        best, curves = None, -1
        for chain in self._chains.ending_at(last, 1):
            if (count := sum(isinstance(each, Elementwise) for each in chain.layers)) > curves:
                best, curves = chain, count
            if not self._readers[chain.inputs[0].layer] <= {tap.layer for tap in chain.inside}:
                break
        if not best or not any(_invites_fusion(each, (ANY_FUNCTION,)) for each in best.layers):
            return None
        function = best.function
        if function.is_partial and (floor := self._floor(best.inputs[0].layer)) > -math.inf:
            function = function.of(maximum(X, floor))
        return _Fused(ANY_FUNCTION, function, best.inputs)

    def _floor(self, number: int) -> float:
        """A number that the layer is never below, as a variance is never below zero.

        Written into a function, it keeps a loose bound on the layer from leaving the domain.
        """
        for layer in self._layers[len(self._floors) : number + 1]:
            floors = [self._floors[source] for source in layer.sources]
            self._floors.append(_floor_of(layer, floors))
        return self._floors[number]


def _floor_of(layer: Layer, floors: list[float]) -> float:
    if isinstance(layer, Elementwise):
        ranges = (Interval(np.asarray(each), np.asarray(math.inf)) for each in floors)
        return float(np.fmax(np.min(layer.function.enclose(*ranges).lower), -math.inf))
    if isinstance(layer, Affine) and min(floors, default=0) >= 0:
        weights = (weights_of(term) for term in layer.terms)
        if all(np.all(each.value >= each.slack) for each in weights):
            return float(around(layer.bias, layer.bias_error).lower.min())
    return -math.inf
