"""Multipliers in closed form for equations between inputs, as tie two copies of a network.

Gradient steps only circle around such a multiplier. But where an equation, or a thin slab, gives
one input in terms of others and keeps it in its range, the best multiplier is the one that leaves
that input no coefficient. So the input is eliminated.
"""

from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Indices, Singles
from flowcert_engine.plan.subproblems import Objectives
from flowcert_engine.runtime.executors.stages import Linear

# The eliminated input may leave its range by this share of it.
SLACK = 0.1


@dataclass(frozen=True, eq=False)
class Equations:
    """Row `rows[k]` of every objective is matrix[k] . inputs + offsets[k].

    It eliminates `pivots[k]`. Rows 2 j and 2 j + 1 are the two sides of one slab.
    """

    rows: Indices
    pivots: Indices
    matrix: Singles
    offsets: Singles

    def eliminate(self, coefficients: Singles, weights: Singles) -> Singles:
        """Sets the rows' weights and adds the rows to the coefficients. Gives their constant."""
        own = self.matrix[np.arange(len(self.rows)), self.pivots, None]
        weights[self.rows] = chosen = np.maximum(-coefficients[self.pivots] / own, 0)
        coefficients += self.matrix.T @ chosen
        constant: Singles = self.offsets @ chosen
        return constant

    def solve(self, inputs: Singles) -> None:
        """Moves each eliminated input to the middle of its slab."""
        own = self.matrix[np.arange(len(self.rows)), self.pivots, None]
        moves = (self.matrix @ inputs + self.offsets[:, None]) / own
        inputs[self.pivots[::2]] -= (moves[::2] + moves[1::2]) / 2


def equations_of(objectives: Objectives, cells: Linear) -> Equations | None:
    """Among the rows between inputs that all the objectives have."""
    alike = [(each == each[:, :1]).all(axis=1) for each in (objectives.cells, objectives.limits)]
    rows = np.flatnonzero(alike[0] & alike[1] & ~objectives.leading.any(axis=1))
    if len(rows) < 2 or 0 not in cells.products:
        return None
    own, product = objectives.cells[rows, 0], cells.products[0]
    matrix = product.matrix[own] if product.is_dense else product.matrix[own].toarray()
    offsets = (cells.constant[own] - objectives.limits[rows, 0]).astype(np.float32)
    pairs = _independent(matrix, _slabs(matrix, offsets))
    if not pairs:
        return None
    chosen, pivots = np.ravel([pair[:2] for pair in pairs]), np.repeat([p[2] for p in pairs], 2)
    return Equations(rows[chosen], pivots, matrix[chosen], offsets[chosen])


def _slabs(matrix: Singles, offsets: Singles) -> list[tuple[int, int, int]]:
    """Pairs of opposite rows, each with an input that they keep in [-1, 1], or nearly."""
    pivots = np.abs(matrix).argmax(axis=1)
    own = matrix[np.arange(len(matrix)), pivots]
    seen: dict[tuple[bytes, bool], int] = {}
    slabs = []
    for k in np.flatnonzero(own).tolist():
        scaled = matrix[k] / own[k]
        key, rising = (scaled.round(5) + 0).tobytes(), bool(own[k] > 0)
        seen[key, rising] = k
        if (other := seen.get((key, not rising))) is not None:
            shift = max(abs(offsets[k] / own[k]), abs(offsets[other] / own[other]))
            if np.abs(scaled).sum() - 1 + shift <= 1 + SLACK:
                slabs.append((other, k, int(pivots[k])))
    return slabs


def _independent(matrix: Singles, slabs: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """Some slabs, none of which reads another's pivot. A tie can take either input for that."""
    read, eliminated, kept = np.zeros(matrix.shape[1], bool), np.zeros(matrix.shape[1], bool), []
    for first, second, pivot in slabs:
        sizes = np.abs(matrix[first])
        choices = np.flatnonzero((sizes >= sizes[pivot] * (1 - SLACK)) & ~read)
        if len(choices) and not sizes[eliminated].any():
            kept.append((first, second, int(choices[-1])))
            eliminated[choices[-1]] = True
            read |= sizes > 0
    return kept
