"""A region's unsafe cases, and the bounds of hidden neurons, as objectives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.numerics.rounding import up
from flowcert_engine.plan.plan import Ranges
from flowcert_engine.plan.subproblems import Objectives
from flowcert_engine.search.goal import Goal


@dataclass(frozen=True, eq=False)
class Conditions:
    """Rows between inputs: the last layer's neuron `columns[r]` is at most `limits[r]`.

    The inputs also lie in any `ball`.
    """

    columns: Indices
    limits: Floats
    ball: FloatBall | None = None


NO_CONDITIONS = Conditions(np.empty(0, np.intp), np.empty(0))


def of_cases(goal: Goal, region: int, cases: Indices, ranges: Ranges) -> Objectives:
    """A bound above zero rules its case out. A case with fewer rows repeats its last."""
    on_outputs = goal.reads_outputs(np.arange(len(goal.columns)))
    # Rows between inputs come first, so that those which the cases share stand side by side.
    own = [goal.rows_of(case) for case in cases.tolist()]
    own = [rows[np.argsort(on_outputs[rows], kind="stable")] for rows in own]
    longest = max(map(len, own))
    rows = np.array([np.pad(each, (0, longest - len(each)), "edge") for each in own]).T
    leading = on_outputs[rows]
    leading |= ~leading.any(axis=0)
    last, (neurons, cells) = max(ranges), np.unique(goal.columns[rows], return_inverse=True)
    return Objectives(
        np.full(len(neurons), last),
        neurons,
        cells.reshape(rows.shape),
        np.ones(rows.shape),
        _limits(goal, region)[rows],
        leading,
        _spans(ranges, last, goal.columns[rows]),
        goal.ball,
    )


def shared_conditions(goal: Goal, region: int, cases: Indices) -> Conditions:
    """The rows between inputs that all of these cases have, so that no other input matters."""
    limits, shared = _limits(goal, region), None
    for case in cases.tolist():
        rows = goal.rows_of(case)
        own: dict[int, float] = {}
        for row in rows[~goal.reads_outputs(rows)].tolist():
            own[goal.columns[row]] = min(limits[row], own.get(goal.columns[row], np.inf))
        shared = own if shared is None else {k: max(shared[k], own[k]) for k in own if k in shared}
    shared = shared or {}
    return Conditions(
        np.array(list(shared), np.intp), np.array(list(shared.values()), float), goal.ball
    )


def of_neurons(layer: int, neurons: Indices, conditions: Conditions, ranges: Ranges) -> Objectives:
    """Objective 2 k is neuron k, and objective 2 k + 1 its negation, where the conditions hold."""
    last, trees, rows = max(ranges), np.arange(2 * len(neurons)), len(conditions.columns)

    def stacked(first: NDArray[Any], others: NDArray[Any]) -> Floats:
        return np.vstack([first, np.broadcast_to(others[:, None], (rows, len(trees)))])

    layers = np.append(np.full(len(neurons), layer), np.full(rows, last))
    # The last layer is both that of the neurons and that of the conditions, if it is optimised.
    both, cells = np.unique(
        [layers, np.append(neurons, conditions.columns)], axis=1, return_inverse=True
    )
    cells = cells.ravel()
    return Objectives(
        both[0],
        both[1],
        stacked(cells[trees // 2], cells[len(neurons) :]).astype(np.intp),
        stacked(1.0 - 2 * (trees % 2), np.ones(rows)),
        stacked(np.zeros(len(trees)), conditions.limits),
        stacked(np.ones(len(trees)), np.zeros(rows)) > 0,
        stacked(
            _spans(ranges, layer, neurons[trees // 2]), _spans(ranges, last, conditions.columns)
        ),
        conditions.ball,
    )


def _limits(goal: Goal, region: int) -> Floats:
    """A goal's limits are rounded down, to be compared with floats. A neuron is any real number."""
    return up(goal.limits[region])


def _spans(ranges: Ranges, layer: int, neurons: Indices) -> Floats:
    lower, upper = ranges[layer]
    spans = upper[neurons] - lower[neurons]
    return np.where(spans > 1e-20, spans, 1)
