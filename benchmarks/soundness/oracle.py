"""Runs a certifier on small random networks, and checks each bound against the true values.

The true values come from this file alone: in fractions, or to 80 digits past a smooth function.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import product
from typing import Any
from unittest.mock import patch

import mpmath
import numpy as np

from flowcert_engine.certifier import Certifier
from flowcert_engine.compiler.ir import IRNode, Op
from flowcert_engine.network.functions.declared import Declared, prelude
from flowcert_engine.network.graph import (
    Affine,
    Elementwise,
    InnerProduct,
    Input,
    Layer,
    Network,
    Pool,
    Term,
)
from flowcert_engine.network.maps import Dense
from flowcert_engine.runtime import analyzer as analysis
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.rules.frames import Frame, Operation
from flowcert_engine.runtime.rules.operations import OPERATIONS
from flowcert_engine.runtime.values.constraints import Relaxation
from flowcert_engine.runtime.values.forms import Accumulator
from flowcert_engine.runtime.values.kinds import Items, Value
from flowcert_engine.runtime.values.numbers import Number
from flowcert_language.errors import ProgramError

DIGITS, SLOPE = 80, Fraction(1, 8)
Values = list[Fraction]


def smooth(function: Callable[[Any], Any]) -> Callable[[Fraction], Fraction]:
    def value(x: Fraction) -> Fraction:
        with mpmath.workdps(DIGITS):
            return Fraction(str(function(mpmath.mpf(x.numerator) / x.denominator)))

    return value


def clamp(x: Fraction, low: int, high: int) -> Fraction:
    return min(max(x, Fraction(low)), Fraction(high))


UNARY: Mapping[str, Callable[[Fraction], Fraction]] = {
    "Relu": lambda x: max(x, Fraction(0)),
    "LeakyRelu": lambda x: max(x, SLOPE * x),
    "Relu6": lambda x: clamp(x, 0, 6),
    "Abs": abs,
    "HardTanh": lambda x: clamp(x, -1, 1),
    "HardSigmoid": lambda x: clamp((x + 1) / 2, 0, 1),
    "HardSwish": lambda x: x * clamp(x + 3, 0, 6) / 6,
    "Sigmoid": smooth(mpmath.sigmoid),
    "Tanh": smooth(mpmath.tanh),
    "Gelu": smooth(lambda x: x * mpmath.ncdf(x)),
    "Softplus": smooth(lambda x: mpmath.log1p(mpmath.exp(x))),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Mish": smooth(lambda x: x * mpmath.tanh(mpmath.log1p(mpmath.exp(x)))),
    # A certifier has to declare these.
    "Silu": smooth(lambda x: x * mpmath.sigmoid(x)),
    "Wave": smooth(lambda x: mpmath.sin(x) + mpmath.cos(x)),
}
# What a layer for `Elementwise` computes, besides the certifier's own operators.
ANY_OF = ("Gelu", "Softsign", "Mish", "HardSwish", "Abs")
BINARY: Mapping[str, Callable[[Fraction, Fraction], Fraction]] = {
    "Neuron_add": lambda x, y: x + y,
    "Neuron_mult": lambda x, y: x * y,
    "Neuron_max": max,
    "Neuron_min": min,
}
POOLS: Mapping[str, Callable[[Values], Fraction]] = {
    "Maxpool": max,
    "Minpool": min,
    "Avgpool": lambda xs: sum(xs, Fraction(0)) / len(xs),
}
OPERATORS = (*UNARY, *BINARY, *POOLS, "Elementwise", "Neuron_list_mult")


@dataclass
class Model:
    """Layers for the engine, and beside each its function of the values of all earlier ones."""

    random: np.random.Generator
    layers: list[Layer]
    declared: Declared
    functions: list[Callable[[list[Values]], Values]] = field(default_factory=list)

    def numbers(self, *shape: int, short: bool) -> Any:
        """The engine computes exactly with short numbers, and rounds with others."""
        return self.random.integers(-8, 9, shape) / 4 if short else self.random.normal(size=shape)

    def add_affine(self, size: int, short: bool, source: int | None = None) -> None:
        source = len(self.layers) - 1 if source is None else source
        weights = self.numbers(size, self.layers[source].size, short=short)
        bias = self.numbers(size, short=short)
        self.layers.append(Affine("affine", (Term(source, Dense(weights)),), bias))
        rows = [list(map(Fraction, [b, *row])) for b, row in zip(bias, weights, strict=True)]
        self.functions.append(
            lambda v: [
                sum((w * x for w, x in zip(row, v[source], strict=True)), b) for b, *row in rows
            ]
        )

    def add(self, operator: str, short: bool) -> None:
        last, size = len(self.layers) - 1, self.layers[-1].size
        if operator in POOLS:
            windows = self.random.integers(size, size=(size, 2))
            self.layers.append(Pool("pool", operator, last, windows))
            self.functions.append(
                lambda v: [POOLS[operator]([v[last][k] for k in w]) for w in windows]
            )
        elif operator in BINARY:
            self.add_affine(size, short, source=last - 1)
            self.layers.append(Elementwise("pair", operator, (last, last + 1), size))
            self.functions.append(lambda v: list(map(BINARY[operator], v[last], v[last + 1])))
        elif operator == "Neuron_list_mult":
            a, b = self.random.integers(size, size=(2, size, 2))
            self.layers.append(InnerProduct("products", (last, last), (a, b)))
            self.functions.append(
                lambda v: [
                    v[last][i] * v[last][k] + v[last][j] * v[last][m]
                    for i, j, k, m in np.hstack([a, b])
                ]
            )
        else:
            self._add_activation(operator, last, size)

    def _add_activation(self, operator: str, source: int, size: int) -> None:
        name, formula = operator, None
        if operator == "Elementwise":
            name = str(self.random.choice([*ANY_OF, *self.declared]))
            formula = prelude().get(name)
        formula = self.declared[name][0] if name in self.declared else formula
        slope = np.full(size, float(SLOPE)) if operator == "LeakyRelu" else None
        self.layers.append(Elementwise("activation", operator, (source,), size, slope, formula))
        self.functions.append(lambda v: list(map(UNARY[name], v[source])))

    def values(self, point: Sequence[float]) -> list[Values]:
        values = [list(map(Fraction, point))]
        for function in self.functions:
            values.append(function(values))
        return values


def random_model(
    random: np.random.Generator, operators: Sequence[str], declared: Declared
) -> Model:
    """Few inputs, so that the corners of a box attain the first layers' bounds."""
    model = Model(random, [Input("x", int(random.integers(1, 3)))], declared)
    short = random.random() < 0.3
    for operator in random.choice(operators, 2):
        model.add_affine(3, short)
        model.add(str(operator), short)
    model.add_affine(3, short)
    return model


@contextmanager
def coarse_rounding(random: np.random.Generator) -> Iterator[None]:
    """Moves each traversal's and each `lp`'s result further the safe way, by a random amount.

    What `free` and `iterate` give, and any order that no proof knows, are drawn at random too.
    Proofs allow all of that. It shows where the engine computes twice what they take to be one
    result, as the two may otherwise happen to round alike.
    """
    bound, minimum = Accumulator.bound, Relaxation.minimum

    def coarse_bound(total: Accumulator, direction: int) -> Any:
        constant = bound(total, direction)
        return constant + direction * 1e-4 * random.random(constant.shape)

    def coarse_minimum(*arguments: Any) -> float:
        return minimum(*arguments) - 1e-4 * random.random()

    with (
        patch.object(Accumulator, "bound", coarse_bound),
        patch.object(Relaxation, "minimum", coarse_minimum),
        patch.object(analysis, "OPERATIONS", {**OPERATIONS, **_arbitrary(random)}),
    ):
        yield


def _arbitrary(random: np.random.Generator) -> dict[Op, Operation]:
    def free(frame: Frame, node: IRNode) -> Value:
        shares = np.clip(random.uniform(-0.5, 1.5, frame.space.boxes), 0, 1)
        with patch.object(frame.run, "parameters", {node: shares}):
            return OPERATIONS[Op.FREE](frame, node)

    def iterate(frame: Frame, node: IRNode) -> Value:
        last = OPERATIONS[Op.ITERATE](frame, node)
        assert isinstance(last, Items)
        return last._replace(items=Number(3 * random.normal(size=last.starts[-1])))

    def sort(frame: Frame, node: IRNode) -> Value:
        ranked = OPERATIONS[Op.SORT](frame, node)
        assert isinstance(ranked, Items)
        shuffled = np.lexsort((random.random(ranked.starts[-1]), ranked.owners))
        return ranked if node.data else ranked._replace(items=ranked.items.take(shuffled))

    return {Op.FREE: free, Op.ITERATE: iterate, Op.SORT: sort}


@dataclass
class Audit:
    """`bounds` counts the finite ones that were checked. `fault` tells of the first wrong one."""

    bounds: int = 0
    fault: str | None = None


def audit(certifier: Certifier, operators: Sequence[str], seed: int, networks: int) -> Audit:
    """A run that meets a division by zero or the like is at fault too. An endless one is not."""
    random, found = np.random.default_rng(seed), Audit()
    for turn in range(networks):
        model = random_model(random, operators, certifier.declared)
        try:
            with coarse_rounding(random) if turn % 2 else nullcontext():
                found.fault = next(_faults(certifier, model, found), None)
        except ProgramError as error:
            found.fault = None if "replaces one neuron" in error.message else error.message
        if found.fault:
            break
    return found


def _faults(certifier: Certifier, model: Model, found: Audit) -> Iterator[str]:
    size, random = model.layers[0].size, model.random
    analyzer = Analyzer(certifier, Network(tuple(model.layers), (1, size)))
    centres = model.numbers(5, size, short=random.random() < 0.3)
    radii = np.array([[0], [2.0**-30], [0.125], [1], [4]])
    lower, upper = centres - radii, centres + radii
    bounds = analyzer.run(lower, upper)
    if "not sound" in (bounds.reason or ""):
        yield str(bounds.reason)
    for box, (low, high) in enumerate(zip(lower, upper, strict=True)):
        inside = np.clip(random.uniform(low, high, (4, size)), low, high)
        for point in {*product(*zip(low, high, strict=True)), *map(tuple, inside)}:
            for k, (layer, values) in enumerate(
                zip(bounds.layers, model.values(point), strict=True)
            ):
                ends = zip(
                    layer.lower[box].tolist(), values, layer.upper[box].tolist(), strict=True
                )
                for least, value, most in ends:
                    if not least <= value <= most:
                        yield f"layer {k} takes {float(value)!r}, outside [{least!r}, {most!r}]"
        found.bounds += sum(
            int(np.isfinite([e.lower[box], e.upper[box]]).sum()) for e in bounds.layers[1:]
        )
