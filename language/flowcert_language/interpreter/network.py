"""A small network with exact weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from flowcert_language.checker.operators import built_in
from flowcert_language.interpreter.curves import CURVE
from flowcert_language.interpreter.operators import apply
from flowcert_language.interpreter.reals import ZERO, Real
from flowcert_language.interpreter.values import Value
from flowcert_language.operators import Operator, curved_layers

Place = tuple[int, int]  # a layer, where the inputs are 0, and a neuron in it


@dataclass(frozen=True)
class Assignment:
    """One neuron. `operands` has the places of `prev`, or those of `prev_0` and of `prev_1`.

    `curve` is the function of an `Elementwise` neuron, and `declared` a program's own operator.
    """

    operator: str
    operands: tuple[tuple[Place, ...], ...]
    weights: tuple[Fraction, ...] = ()
    bias: Fraction = ZERO
    slope: Fraction = ZERO
    curve: tuple[Fraction, ...] = ()
    declared: Operator | None = None

    @property
    def metadata(self) -> dict[str, Value]:
        return {"weight": self.weights, "bias": self.bias, "slope": self.slope, CURVE: self.curve}


@dataclass(frozen=True)
class Network:
    """`layers` follow the inputs, so the first is layer 1. Each reads only earlier ones."""

    layers: tuple[tuple[Assignment, ...], ...]
    inputs: int

    @property
    def curved(self) -> set[int]:
        layers = [
            ({e.operator for e in layer}, {k for e in layer for one in e.operands for k, _ in one})
            for layer in ((), *self.layers)
        ]
        return curved_layers(layers)

    def values(self, point: Sequence[Fraction]) -> list[list[Real]]:
        """The value of every neuron, layer by layer."""
        found: list[list[Real]] = [list(point)]

        def value(node: Assignment) -> Real:
            operands = ([found[k][i] for k, i in places] for places in node.operands)
            return apply(node.declared or built_in()[node.operator], node.metadata, *operands)

        for layer in self.layers:
            found.append([value(node) for node in layer])
        return found
