"""Deciding a leaf in exact arithmetic, one activation path after another.

Floats cannot tell whether outputs that touch the unsafe set enter it. Fractions can, and Z3 decides
linear rows over them, strict ones too.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.network.exact import Irrational
from flowcert_engine.network.graph import Affine, Network
from flowcert_engine.network.path import trace_exact_path
from flowcert_engine.numerics.smt import (
    LinearSolver,
    Undecided,
    below,
    between,
    joined,
    number,
    products,
)
from flowcert_engine.search.goal import left_side
from flowcert_engine.search.paths.linear import Leaf, Remainder

# Products of long integers in tracing one path, and the paths in one leaf.
MOST_PRODUCTS = 2**21
MOST_PATHS = 32


def is_affordable(network: Network) -> bool:
    terms = [t for layer in network.layers if isinstance(layer, Affine) for t in layer.terms]
    weights = sum(term.weights.shape[0] * term.weights.fan_in for term in terms)
    return weights * (network.input_size + 1) <= MOST_PRODUCTS


def settle_exactly(leaf: Leaf, cases: Mask) -> Remainder:
    """Rule out all the cases, or find a point that meets one, or give up with neither."""
    try:
        point = _unsafe_point(leaf, np.flatnonzero(cases).tolist())
    except (Undecided, Irrational, OverflowError):
        return Remainder(cases)
    return Remainder(np.zeros_like(cases)) if point is None else Remainder(cases, (point,))


def _unsafe_point(leaf: Leaf, cases: list[int]) -> Floats | None:
    goal, region, solver = leaf.goal, leaf.goal.regions[leaf.region], _solver(leaf)
    columns = {side: column for column, side in enumerate(goal.sides) if side[1]}
    placed = [[(columns.get(left_side(row)), row) for row in region.cases[case]] for case in cases]
    on_inputs = [
        [
            below(products(row.inputs.items()), row.bound, row.strict)
            for at, row in case
            if at is None
        ]
        for case in placed
    ]
    solver.require(joined("or", (joined("and", each) for each in on_inputs)))
    for _ in range(MOST_PATHS + len(cases)):
        if (x := solver.point()) is None:
            return None
        path = trace_exact_path(leaf.network, x, leaf.pieces)
        live = np.flatnonzero(leaf.can_fail(path.guards.rounded(leaf.magnitude)))
        # The network is continuous, so a path's function also holds on its faces.
        guards = [below(_form(form), 0) for form in path.guards.take(live).matrix]
        sides = [_form(form) for form in path.output.matrix]
        on_outputs = [
            [below(sides[at], row.bound, row.strict) for at, row in case if at is not None]
            for case in placed
        ]
        pairs = zip(on_inputs, on_outputs, strict=True)
        unsafe = joined("or", (joined("and", given + rest) for given, rest in pairs))
        if (found := solver.point(joined("and", [*guards, unsafe]))) is not None:
            return np.asarray(found, dtype=float)
        chosen = np.flatnonzero(~leaf.is_given(path.layers[live], path.neurons[live]))
        solver.require(f"(not {joined('and', (guards[each] for each in chosen))})")
    raise Undecided


def _solver(leaf: Leaf) -> LinearSolver:
    """For the inputs that lie both in the leaf's box and in its region's."""
    solver, box = LinearSolver(len(leaf.lower), leaf.deadline), leaf.goal.regions[leaf.region].box
    lower = map(max, box.lower, map(Fraction, leaf.lower))
    upper = map(min, box.upper, map(Fraction, leaf.upper))
    solver.require(*map(between, range(len(leaf.lower)), lower, upper))
    return solver


def _form(form: Any) -> list[str]:
    """The summands of coefficients and then a constant."""
    return [*products(enumerate(form[:-1])), number(form[-1])]
