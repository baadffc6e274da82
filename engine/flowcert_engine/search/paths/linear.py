"""Deciding a box by linear programs, where its inputs all take one activation path."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.forms import Forms
from flowcert_engine.network.graph import Network
from flowcert_engine.network.path import ActivationPath, curved_layer, trace_path
from flowcert_engine.numerics.lp import LinearProgram, Solution
from flowcert_engine.numerics.rounding import add_up, linear_range, up
from flowcert_engine.search.goal import Goal
from flowcert_language.errors import InputError

# Neurons times inputs of the largest network whose paths are traced.
LARGEST_TRACE = 2**25
# A point whose rows miss by less than this share of their range is still worth running.
NEAR = 1e-9
# A point is cut off if it lies outside a ball by more than this share of its radius.
OUTSIDE, MOST_TANGENTS = 1e-6, 100


@dataclass(frozen=True, eq=False)
class Leaf:
    """The inputs of a box whose neurons are on the `pieces` given, by layer (-1 leaves one free).

    The network's outputs are the goal's sides.
    """

    network: Network
    goal: Goal
    region: int
    lower: Floats
    upper: Floats
    pieces: dict[int, Indices]
    deadline: float | None

    @property
    def magnitude(self) -> Floats:
        return np.maximum(np.abs(self.lower), np.abs(self.upper))

    def can_fail(self, guards: Forms) -> Mask:
        _, highest = linear_range(guards.coefficients, self.lower, self.upper)
        highest[~guards.coefficients.any(axis=1)] = 0
        return ~(add_up(add_up(highest, guards.constants), guards.error) <= 0)

    def is_given(self, layers: Indices, neurons: Indices) -> Mask:
        """Whether each of these neurons has its piece given."""
        given = np.zeros(len(layers), bool)
        for number, pieces in self.pieces.items():
            given[layers == number] = pieces[neurons[layers == number]] >= 0
        return given


@dataclass(frozen=True, eq=False)
class Remainder:
    """The cases that are still open, and points that seem to meet one."""

    open: Mask
    suspects: tuple[Floats, ...] = ()


def has_paths(network: Network) -> bool:
    neurons = sum(layer.size for layer in network.layers)
    return curved_layer(network) is None and neurons * network.input_size <= LARGEST_TRACE


def settle_linearly(leaf: Leaf, cases: Mask) -> Remainder:
    """Rule out the cases that the path through the leaf's middle covers and cannot meet."""
    still_open, suspects = cases.copy(), list[Floats]()
    middle = _trace(leaf, leaf.lower / 2 + leaf.upper / 2)
    if middle is None:
        return Remainder(cases)
    for rows, group in _by_input_rows(leaf, cases):
        path = middle
        if len(rows):
            inside = _deepest(leaf, middle.output, rows, middle.guards.take(rows[:0]))
            if inside.bound > 0:
                still_open[group] = False
                continue
            path = (inside.point is not None and _trace(leaf, inside.point)) or middle
        covered = _covers(leaf, path, rows)
        for case in group:
            solutions = list(_solutions(leaf, path, case))
            still_open[case] = not (covered and solutions[0].bound > 0)
            suspects += _near(solutions)
    return Remainder(still_open, tuple(suspects))


def deepest_on_path(leaf: Leaf, x: Floats, case: int) -> list[Floats]:
    """The points of x's activation path that lie deepest in a case, if they reach it."""
    path = _trace(leaf, x)
    return [] if path is None else _near(list(_solutions(leaf, path, case)))


def _trace(leaf: Leaf, x: Floats) -> ActivationPath[Forms] | None:
    try:
        return trace_path(leaf.network, x, leaf.magnitude, leaf.pieces)
    except InputError:  # It overflows, which decides nothing.
        return None


def _by_input_rows(leaf: Leaf, cases: Mask) -> list[tuple[Indices, list[int]]]:
    """Each set of rows that read only inputs, with the cases that have just that set."""
    goal = leaf.goal
    groups: dict[bytes, tuple[Indices, list[int]]] = {}
    for case in np.flatnonzero(cases).tolist():
        rows = goal.rows_of(case)
        rows = rows[~goal.reads_outputs(rows)]
        key = goal.columns[rows].tobytes() + goal.limits[leaf.region, rows].tobytes()
        groups.setdefault(key, (rows, []))[1].append(case)
    return list(groups.values())


def _covers(leaf: Leaf, path: ActivationPath[Forms], input_rows: Indices) -> bool:
    """Whether all of the leaf's inputs that meet these rows take the path, or lie on its faces."""
    doubtful = leaf.can_fail(path.guards) & ~leaf.is_given(path.layers, path.neurons)
    if not doubtful.any() or not len(input_rows):
        return not doubtful.any()
    matrix, bounds = _system(leaf, path.output, input_rows)
    program = LinearProgram(matrix, np.full(len(bounds), -np.inf), bounds, leaf.lower, leaf.upper)
    guards = path.guards.take(np.flatnonzero(doubtful))
    pairs = zip(guards.coefficients, add_up(guards.constants, guards.error), strict=True)
    return all(program.minimize(-row, leaf.deadline).bound >= least for row, least in pairs)


def _solutions(leaf: Leaf, path: ActivationPath[Forms], case: int) -> Iterator[Solution]:
    """Where the rows on inputs leave no room, as an equation does, the others get a second try."""
    rows = leaf.goal.rows_of(case)
    guards = path.guards.take(np.flatnonzero(leaf.can_fail(path.guards)))
    yield (first := _deepest(leaf, path.output, rows, guards))
    on_outputs = leaf.goal.reads_outputs(rows)
    if first.value is not None and abs(first.value) <= NEAR and not on_outputs.all():
        yield _deepest(leaf, path.output, rows, guards, on_outputs)


def _deepest(
    leaf: Leaf, sides: Forms, rows: Indices, guards: Forms, eased: Mask | bool = True
) -> Solution:
    """The least t for which the guards hold, and the rows do if each is eased by t times its range.

    A point that meets them all has t = 0, so a bound above 0 proves that there is none.
    """
    matrix, bounds = _system(leaf, sides, rows)
    with np.errstate(over="ignore", invalid="ignore"):
        spans = np.nan_to_num(np.abs(matrix) @ (leaf.upper - leaf.lower), posinf=0)
    scales = np.where(spans > 0, spans, 1) * eased
    program = LinearProgram(
        np.block([[matrix, -scales[:, None]], [guards.coefficients, 0 * guards.error[:, None]]]),
        np.full(len(rows) + len(guards.error), -np.inf),
        np.append(bounds, add_up(guards.error, -guards.constants)),
        np.append(leaf.lower, -1),
        np.append(leaf.upper, 1),
    )
    found = _least_in_ball(program, leaf)
    return Solution(found.bound, None if found.point is None else found.point[:-1], found.value)


def _least_in_ball(program: LinearProgram, leaf: Leaf) -> Solution:
    """Of the last variable. An optimum outside any ball is cut off by a tangent (Kelley)."""
    ball, objective = leaf.goal.ball, np.append(np.zeros(len(leaf.lower)), 1)
    for _ in range(MOST_TANGENTS):
        found = program.minimize(objective, leaf.deadline)
        if not ball or found.point is None or found.bound > 0:
            break
        if ball.norm(x := found.point[:-1]) <= 1 + OUTSIDE:
            break
        normal = ball.normal(x)[None]
        program.add_rows(
            np.pad(normal, ((0, 0), (0, 1))), np.array([-np.inf]), ball.support(normal)
        )
    return found


def _system(leaf: Leaf, sides: Forms, rows: Indices) -> tuple[Floats, Floats]:
    """matrix @ x <= bounds, which each input of the path meets if it meets the rows."""
    forms = sides.take(leaf.goal.columns[rows])
    bounds = up(leaf.goal.limits[leaf.region, rows])
    return forms.coefficients, add_up(add_up(bounds, -forms.constants), forms.error)


def _near(solutions: list[Solution]) -> list[Floats]:
    return [
        each.point
        for each in solutions
        if each.point is not None and each.value is not None
        if each.value <= NEAR and each.bound <= 0
    ]
