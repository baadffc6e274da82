"""A plan's linear maps as the fast executor wants them: in float32, and with nothing to spare.

Each relaxed layer is one **stage**, an array with three runs of rows:

    operands of the relaxed neurons | exact neurons that are not constant | relaxed neurons

One product gives the first two runs from the last two of earlier stages, so affine layers, exact
neurons and constants all vanish into it. Stage 0 is the inputs, each scaled to [-1, 1].
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Singles
from flowcert_engine.network import maps
from flowcert_engine.network.graph import Affine, Network
from flowcert_engine.plan.plan import Plan, Range, Relaxation

# A sparse product takes about this many times as long as a dense one for each entry.
SPARSE_COST = 9


class Product:
    """A matrix, dense or sparse as is quicker, and its transpose."""

    def __init__(self, matrix: Any) -> None:
        if not isinstance(matrix, np.ndarray) and SPARSE_COST * matrix.nnz > np.prod(matrix.shape):
            matrix = matrix.toarray()
        self.is_dense = isinstance(matrix, np.ndarray)
        self.matrix = matrix.astype(np.float32)
        self.transposed = self.matrix.T if self.is_dense else self.matrix.T.tocsr()


@dataclass(frozen=True, eq=False)
class Linear:
    """Some neurons as a constant, and a product with each of some stages, by layer."""

    products: Mapping[int, Product]
    constant: Singles

    def forward(self, stages: Mapping[int, Singles], columns: int) -> Singles:
        total = self.constant[:, None]
        for layer, product in self.products.items():
            part = product.matrix @ stages[layer]
            total = np.add(part, total, part)
        return total if self.products else total.repeat(columns, axis=1)

    def backward(self, coefficients: Singles, stages: dict[int, Singles]) -> Singles:
        """Adds to the coefficients of the stages, and gives the constant's part."""
        for layer, product in self.products.items():
            part = product.transposed @ coefficients
            stages[layer] = np.add(part, stages[layer], part) if layer in stages else part
        constant: Singles = self.constant @ coefficients
        return constant


@dataclass(frozen=True, eq=False)
class Stage:
    """A layer's neuron is `constant`, plus `scales` times a row of the stage if it is in `neurons`.

    `linear` gives the operands and the exact neurons, from the stages `before`.
    """

    linear: Linear
    neurons: Indices
    scales: Floats
    constant: Floats
    before: tuple["Stage", ...]


class Stages:
    """Makes the stages of a network's plans, and keeps them while their relaxations last."""

    def __init__(self, network: Network) -> None:
        self._layers = network.layers
        self._matrices = cache(_matrix)
        self._kept: WeakKeyDictionary[Relaxation, Stage] = WeakKeyDictionary()
        self._inputs: tuple[bytes, Stage] | None = None

    def of(self, plan: Plan) -> dict[int, Stage]:
        key = b"".join(end.tobytes() for end in plan.ranges[0])
        if self._inputs is None or self._inputs[0] != key:
            self._inputs = key, _input_stage(plan.ranges[0])
        stages = {0: self._inputs[1]}
        for layer, relaxation in plan.relaxations.items():
            stage = self._kept.get(relaxation)
            if stage is None or stage.before != tuple(stages.values()):
                stage = self._kept[relaxation] = self._stage(relaxation, stages)
            stages[layer] = stage
        return stages

    def neurons(self, layers: Indices, neurons: Indices, stages: Mapping[int, Stage]) -> Linear:
        terms = np.arange(len(neurons)), layers, neurons, np.ones(len(neurons))
        return self._linear(len(neurons), *terms, stages)

    def _stage(self, relaxation: Relaxation, stages: Mapping[int, Stage]) -> Stage:
        slopes, relaxed = relaxation.exact[0].slopes[0], relaxation.relaxed
        passed = np.flatnonzero(slopes.any(axis=0))
        sources, first = np.array(relaxation.sources), len(slopes) * len(relaxed)
        operand, row = np.nonzero(slopes[:, passed])
        linear = self._linear(
            first + len(passed),
            np.append(np.arange(first), first + row),
            np.append(sources.repeat(len(relaxed)), sources[operand]),
            np.append(relaxation.places[:, relaxed], relaxation.places[operand, passed[row]]),
            np.append(np.ones(first), slopes[operand, passed[row]]),
            stages,
        )
        neurons = np.append(passed, relaxed)
        constant = relaxation.exact[0].intercepts[0]
        return Stage(linear, neurons, np.ones(len(neurons)), constant, tuple(stages.values()))

    def _linear(
        self,
        count: int,
        rows: Indices,
        layers: Indices,
        neurons: Indices,
        factors: Floats,
        stages: Mapping[int, Stage],
    ) -> Linear:
        """Row r is the sum of its terms, each a factor times a neuron of a layer."""
        from scipy import sparse  # It loads slowly, and a short search never gets here.

        pending: dict[int, Any] = {}
        for layer in np.unique(layers).tolist():
            own, shape = layers == layer, (count, self._layers[layer].size)
            pending[layer] = sparse.csr_array((factors[own], (rows[own], neurons[own])), shape)
        products, constant = {}, np.zeros(count)
        while pending:
            matrix = pending.pop(number := max(pending))
            if isinstance(affine := self._layers[number], Affine):
                constant += matrix @ affine.bias
                for term in affine.terms:
                    part, source = matrix @ self._matrices(term.weights), term.source
                    if abs(part).sum():
                        pending[source] = pending[source] + part if source in pending else part
            else:
                stage = stages[number]
                constant += matrix @ stage.constant
                if len(stage.neurons):
                    part = matrix[:, stage.neurons] @ sparse.diags_array(stage.scales)
                    products[number] = Product(part)
        return Linear(products, constant.astype(np.float32))


def _matrix(weights: maps.LinearMap) -> Any:
    return weights.values if isinstance(weights, maps.Dense) else weights.to_sparse()


def _input_stage(box: Range) -> Stage:
    lower, upper = box
    free = np.flatnonzero(lower < upper)
    nothing = Linear({}, np.zeros(0, np.float32))
    return Stage(nothing, free, (upper / 2 - lower / 2)[free], lower / 2 + upper / 2, ())
