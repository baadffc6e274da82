"""From "this input must not be unsafe" to linear inequalities on its outputs.

A case is avoided when any one of its rows is false. Choosing that row makes the constraint linear.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.numerics.smt import LinearSolver, Undecided, below, joined, products
from flowcert_engine.properties.property import Row
from flowcert_engine.repair.dense import DenseModel
from flowcert_engine.repair.requirement import Case, Requirement, cases_at

INPUTS_SHOWN = 8


class Conflict(Exception):
    """No outputs at all are safe at this input."""

    def __init__(self, x: Floats, names: Sequence[str]) -> None:
        values = [f"{value:.6g}" for value in x[:INPUTS_SHOWN]] + ["..."] * (len(x) > INPUTS_SHOWN)
        super().__init__(
            f"No model can meet {' and '.join(names)}: at the input "
            f"({', '.join(values)}) every output is unsafe. Check the asserts."
        )


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraint k: at input `x[points[k]]`, normals[k] @ y >= limits[k] + margins[k]."""

    x: Floats
    points: Indices
    normals: Floats
    limits: Floats
    margins: Floats

    def on_product(self, model: DenseModel, product: Floats) -> Floats:
        """Normals for the last layer's product. Through a final ReLU, relu(z) >= z where an output
        must be large, and the present piece stands in where it must be small.
        """
        if not model.layers[-1].relu:
            return self.normals
        return np.where((self.normals > 0) | (product[self.points] > 0), self.normals, 0)


def constraints_at(requirements: Sequence[Requirement], x: Floats, guide: Floats) -> Constraints:
    """For each case that a point reaches, the row that the outputs `guide` break by most."""
    parts = [(np.empty(0, np.intp), guide[:0], np.empty(0), np.empty(0))]
    for requirement, case, at in cases_at(requirements, x):
        if case.reads_outputs.any():
            rows = case.slack(x[at], guide[at]).argmax(axis=1)
            limits = case.limits(x[at])[np.arange(len(at)), rows]
            parts.append((at, case.outputs[rows], limits, np.full(len(at), requirement.margin)))
    points, normals, limits, margins = map(np.concatenate, zip(*parts, strict=True))
    return Constraints(x, points, normals, limits, margins)


def check_outputs_matter(requirements: Sequence[Requirement], x: Floats) -> None:
    """Raises Conflict at a point of a case that is unsafe whatever the outputs are."""
    for requirement, case, at in cases_at(requirements, x):
        for point in () if case.reads_outputs.any() else x[at]:
            _nearest_safe([(requirement, case)], point, np.zeros(case.outputs.shape[1]))


def safe_outputs(requirements: Sequence[Requirement], x: Floats, y: Floats) -> Floats:
    """The outputs `y`, with each unsafe one moved to the nearest that all the properties allow.

    The row nearest to breaking may lead into another case, which only a search over all of them
    can see. Raises Conflict where nothing is allowed.
    """
    safe = y.copy()
    unsafe = np.min([each.distance(x, y) for each in requirements], axis=0) <= 0
    for point in np.flatnonzero(unsafe):
        reached = [(each, case) for each, case, _ in cases_at(requirements, x[point, None])]
        safe[point] = _nearest_safe(reached, x[point], y[point])
    return safe


def _nearest_safe(reached: list[tuple[Requirement, Case]], x: Floats, y: Floats) -> Floats:
    exact, solver = [Fraction(value) for value in x.tolist()], LinearSolver(len(y))
    try:
        for _, case in reached:
            box = case.region.box
            if all(
                low <= at <= high for low, at, high in zip(box.lower, exact, box.upper, strict=True)
            ):
                solver.require(joined("or", (_on_outputs(~row, exact) for row in case.rows)))
        found = solver.nearest([Fraction(value) for value in y.tolist()])
    except Undecided:
        return y
    if found is None:
        raise Conflict(x, list(dict.fromkeys(each.name for each, _ in reached)))
    return found.astype(float)


def _on_outputs(row: Row, x: Sequence[Fraction]) -> str:
    """The row at this input, with the outputs as the solver's unknowns."""
    bound = row.bound - sum(c * x[i] for i, c in row.inputs.items())
    return below(products(row.outputs.items()), bound, row.strict)
