"""Bounds from a plan and their gradients, in float32 and with no account of rounding.

They only propose. Going backward gives each neuron's coefficient c, and the corner of the box at
which the bound is attained. Going forward from that corner through the lines that were used gives
each operand z. The bound is linear in each line, so the gradient of a share is c times the change
of its line at z, and that of a split's multiplier is how far z is on the wrong side.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.arrays import Floats, Singles
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.plan.lines import Lines, position
from flowcert_engine.plan.plan import Plan, Relaxation
from flowcert_engine.plan.subproblems import Batch, Narrowed, Objectives
from flowcert_engine.runtime.executors.equations import Equations
from flowcert_engine.runtime.executors.stages import Linear, Stage

_ZERO = np.float32(0)
# For the multiplier of a ball, to within a percent.
BISECTIONS = 12


class Gradients(NamedTuple):
    shares: Singles
    multipliers: Singles
    weights: Singles


@dataclass(frozen=True, eq=False)
class Fast:
    """`cells` gives the neurons that the objectives read."""

    plan: Plan
    stages: Mapping[int, Stage]
    objectives: Objectives
    cells: Linear
    equations: Equations | None

    def start(self, batch: Batch) -> "Descent":
        return Descent(self, batch)


class Descent:
    """Passes over one batch, whose shares, multipliers and weights may change between them."""

    def __init__(self, fast: Fast, batch: Batch) -> None:
        self._fast, self._batch = fast, batch
        self.layers = {
            layer: Layer(fast.plan, relaxation, batch)
            for layer, relaxation in fast.plan.relaxations.items()
        }
        objectives = fast.objectives
        self._limits = objectives.limits[:, batch.trees].clip(-1e30, 1e30).astype(np.float32)
        self.inputs: Singles = np.zeros((len(fast.stages[0].neurons), len(batch)), np.float32)

    def bounds(self) -> Singles:
        """The backward pass. It leaves the coefficients of the scaled inputs in `inputs`."""
        fast, batch = self._fast, self._batch
        stages: dict[int, Singles] = {}
        if fast.equations:
            batch.weights[fast.equations.rows] = 0
        total = fast.cells.backward(
            fast.objectives.coefficients(batch.trees, batch.weights), stages
        )
        total -= np.einsum("rb,rb->b", batch.weights, self._limits)
        for number, layer in reversed(self.layers.items()):
            stage = fast.stages[number]
            own = stages.pop(number, None)
            if own is None:
                own = np.zeros((len(stage.neurons), len(batch)), np.float32)
            total += stage.linear.backward(layer.backward(own, total), stages)
        self.inputs = stages.get(0, self.inputs)
        if fast.equations:
            total += fast.equations.eliminate(self.inputs, batch.weights)
        if fast.objectives.ball:
            return total + self._least_on(fast.objectives.ball)
        bounds: Singles = total - np.abs(self.inputs).sum(axis=0)
        return bounds

    def _least_on(self, ball: FloatBall) -> Singles:
        """Of the scaled inputs' terms. It leaves the point that attains it."""
        stage, box = self._fast.stages[0], self._fast.plan.ranges[0]
        costs = np.zeros((len(self._batch), len(stage.constant)))
        costs[:, stage.neurons] = self.inputs.T / stage.scales
        normals, points = ball.tangent(costs, *box, BISECTIONS)
        scaled = (points - stage.constant)[:, stage.neurons] / stage.scales
        self._on_ball = np.ascontiguousarray(scaled.T, np.float32)
        reach = np.abs(costs + normals)[:, stage.neurons] @ stage.scales
        return np.asarray(normals @ stage.constant - ball.support(normals) - reach, np.float32)

    def gradients(self) -> Gradients:
        """The forward pass, after a backward one."""
        fast, batch = self._fast, self._batch
        found = Gradients(
            np.empty_like(batch.shares),
            np.empty(len(batch.splits), np.float32),
            np.zeros_like(batch.weights),
        )
        stages = {0: self._corner()}
        for number, layer in self.layers.items():
            rows = fast.stages[number].linear.forward(stages, len(batch))
            stages[number] = layer.forward(rows, found)
        if len(batch.weights) > 1:
            objectives, values = fast.objectives, fast.cells.forward(stages, len(batch))
            read = np.take_along_axis(values, objectives.cells[:, batch.trees], axis=0)
            found.weights[:] = objectives.signs[:, batch.trees] * read - self._limits
        return found

    def corners(self) -> Floats:
        """[batch, inputs]: where each bound is attained."""
        stage = self._fast.stages[0]
        points = np.tile(stage.constant, (len(self._batch), 1))
        points[:, stage.neurons] += self._corner().T.clip(-1, 1) * stage.scales
        return points

    def _corner(self) -> Singles:
        on_ball = self._fast.objectives.ball
        corner = self._on_ball.copy() if on_ball else np.copysign(np.float32(1), -self.inputs)
        if self._fast.equations:
            self._fast.equations.solve(corner)
        return corner


class Layer:
    """The relaxed neurons of one layer. Arrays are [neurons, batch], after an axis of operands.

    After the two passes it holds each neuron's `coefficient`, the `line` that was used, which is
    its slopes and then its intercept, the coefficients that this `pulls` on the operands, and the
    `operands` at the corner.
    """

    def __init__(self, plan: Plan, relaxation: Relaxation, batch: Batch) -> None:
        self._shape = len(relaxation.sources), len(relaxation.relaxed), len(batch)
        narrowed = batch.narrowed.get(relaxation.layer)
        self.sides = [
            _Side(lines, narrowed, side, plan.shares.get((relaxation.layer, side)), batch)
            for side, lines in enumerate(relaxation.envelopes.sides)
        ]
        self._own = np.flatnonzero(batch.splits["layer"] == relaxation.layer)
        splits, self._owners = batch.splits[self._own], batch.owners[self._own]
        cells = splits["operand"], splits["neuron"], self._owners
        self._cells = np.ravel_multi_index(cells, self._shape)
        self._signs, self._points = splits["side"], splits["point"].astype(np.float32)
        self._multipliers, self._inherited = batch.splits["multiplier"], splits["inherited"]
        self._fresh = np.flatnonzero(np.isnan(splits["multiplier"]))

    def backward(self, coefficients: Singles, total: Singles) -> Singles:
        """From the coefficients of the stage's last two runs to those of its first two."""
        operands, count, columns = self._shape
        exact = len(coefficients) - count
        result = np.empty((operands * count + exact, columns), np.float32)
        result[operands * count :] = coefficients[:exact]
        c = self.coefficient = coefficients[exact:]
        self.lower = (c > _ZERO).astype(np.float32)
        below, above = (side.line() for side in self.sides)
        self.line = line = below - above
        line = self.line = np.multiply(line, self.lower, line if line.shape[2] > 1 else None)
        line += above
        self.pulls = np.multiply(line[:-1], c, result[: operands * count].reshape(self._shape))
        total += np.einsum("nb,nb->b", c, line[-1])
        if len(self._own):
            self._add_multipliers(self.pulls.reshape(-1), total)
        return result

    def _add_multipliers(self, pulls: Singles, total: Singles) -> None:
        fresh = self._fresh
        self._multipliers[self._own[fresh]] = 0
        signed = self._multipliers[self._own] * self._signs
        np.subtract.at(pulls, self._cells, signed)
        if len(fresh):
            cells, signs = self._cells[fresh], self._signs[fresh]
            start = np.fmax((pulls[cells] - self._inherited[fresh]) * signs, 0)
            self._multipliers[self._own[fresh]], signed[fresh] = start, start * signs
            pulls[cells] -= signed[fresh]
            self._fresh = fresh[:0]
        total += np.bincount(self._owners, signed * self._points, len(total))

    def forward(self, rows: Singles, found: Gradients) -> Singles:
        """From the values of the stage's first two runs to those of its last two."""
        operands, count, columns = self._shape
        z = self.operands = rows[: operands * count].reshape(self._shape)
        exact = len(rows) - operands * count
        result = np.empty((exact + count, columns), np.float32)
        result[:exact] = rows[operands * count :]
        along(self.line, z, result[exact:])
        for side, clip in zip(self.sides, (np.maximum, np.minimum), strict=True):
            if side.shares is not None:
                change = along(side.change, z, found.shares[side.shares])
                change *= clip(self.coefficient, _ZERO)
        if len(self._own):
            found.multipliers[self._own] = self._signs * (self._points - z.reshape(-1)[self._cells])
        return result


def along(line: Singles, operands: NDArray[Any], out: Singles | None = None) -> Singles:
    """The value of lines, given as their slopes and then their intercept."""
    total: Singles = np.multiply(line[0], operands[0], out)
    for slopes, operand in zip(line[1:-1], operands[1:], strict=True):
        total += slopes * operand
    total += line[-1]
    return total


class _Side:
    """The lower or the upper lines of a layer in a batch. `change` is their derivative."""

    def __init__(
        self, lines: Lines, narrowed: Narrowed | None, side: int, shares: slice | None, batch: Batch
    ) -> None:
        self.shares, self._batch, self._knots = shares, batch, lines.knots
        count = len(lines.last)
        lines = narrowed.table.sides[side] if narrowed else lines
        if lines.knots > 2:
            entries = spread(np.arange(len(lines.last)), count, narrowed, len(batch))
            self._last, self._entries = lines.last[entries], entries * lines.knots
            table = _table(lines).transpose(1, 2, 0)
            self._table = table.reshape(len(table), -1)
            self._changes = np.diff(table, axis=2, append=table[..., -1:]).reshape(len(table), -1)
            return
        table = _table(lines)
        self._first = spread(table[0], count, narrowed, len(batch))
        if lines.knots == 2:
            self.change = spread(table[1] - table[0], count, narrowed, len(batch))

    def line(self) -> Singles:
        if self.shares is None:
            return self._first
        shares = self._batch.shares[self.shares]
        if self._knots > 2:
            knots, shares = position(self._last, shares)
            knots += self._entries
            self._first = self._table.take(knots, axis=1, mode="clip")
            self.change = self._changes.take(knots, axis=1, mode="clip")
        line: Singles = self.change * shares
        line += self._first
        return line


def _table(lines: Lines) -> Singles:
    table = np.concatenate([lines.slopes, lines.intercepts[:, None]], axis=1, dtype=np.float32)
    # What rounding outward leaves of a zero would make subnormal products, which are slow.
    table[np.abs(table) < 1e-12 * np.abs(table).max(axis=0, initial=0) + 1e-20] = 0
    return table


def spread(
    table: NDArray[Any], count: int, narrowed: Narrowed | None, columns: int
) -> NDArray[Any]:
    """[..., entries] as [..., neurons, batch]."""
    spread = np.empty((*table.shape[:-1], count, columns), table.dtype)
    spread[:] = table[..., :count, None]
    if narrowed:
        spread[..., narrowed.neurons, narrowed.columns] = table[..., narrowed.entries]
    return spread
