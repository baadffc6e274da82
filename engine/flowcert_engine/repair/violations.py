"""Inputs at which a model is unsafe or nearly so."""

from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Network
from flowcert_engine.network.path import trace_path
from flowcert_engine.numerics.lp import LinearProgram
from flowcert_engine.numerics.rationals import to_fractions
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.property import Box, Region
from flowcert_engine.repair.requirement import Case, Requirement
from flowcert_engine.search.attack import unsafe_points

PATHS_A_ROUND = 4
REVISITED, REACHES = 4, (0.003, 0.03)


def attacked_points(
    network: Network, requirement: Requirement, margin: float, rng: np.random.Generator
) -> Floats:
    """Inputs within `margin` of an unsafe case.

    A violation can be far too small to come upon twice, and a change seldom mends all of it. So
    the search is made again in small boxes around the latest ones.
    """
    whole = requirement.widened(margin)
    near = tuple(
        Region(box, region.cases)
        for x in requirement.latest[:REVISITED]
        for region in whole.regions
        for reach in REACHES
        if (box := _around(x, reach, region.box))
    )
    searched = (whole, replace(whole, regions=near))
    return np.vstack([unsafe_points(network, p, seed=int(rng.integers(2**32))) for p in searched])


def _around(x: Floats, reach: float, box: Box) -> Box | None:
    """The part of the box within this share of its width from x, if x is in it."""
    lower, upper = outer_bounds(box)
    if ((x < lower) | (x > upper)).any():
        return None
    ends = np.clip(x + np.outer([-reach, reach], upper - lower), lower, upper)
    return Box(*map(tuple, to_fractions(ends)))


def with_path_vertices(
    network: Network, requirement: Requirement, x: Floats, deadline: float
) -> Floats:
    """The points, and for the first few the worst vertex of their activation path.

    The network is affine on a path, so a row that is false at that vertex is false on all of it.
    """
    found = [x]
    for point in x[:PATHS_A_ROUND, None]:
        y = evaluate(network, point)
        reached = [case for case in requirement.cases if len(case.reached_by(point))]
        slacks = [case.slack(point, y)[0] for case in reached]
        if slacks and all(len(slack) for slack in slacks):
            nearest = int(np.argmin([slack.max() for slack in slacks]))
            row = int(slacks[nearest].argmax())
            found.append(_worst_vertex(network, reached[nearest], row, point[0], deadline))
    return np.vstack(found)


def _worst_vertex(network: Network, case: Case, row: int, x: Floats, deadline: float) -> Floats:
    path = trace_path(network, x, np.maximum(np.abs(case.lower), np.abs(case.upper)))
    matrix = np.vstack([path.guards.coefficients, case.inputs[~case.reads_outputs]])
    limits = np.append(-path.guards.constants, case.bounds[~case.reads_outputs])
    program = LinearProgram(matrix, np.full(len(limits), -np.inf), limits, case.lower, case.upper)
    objective = case.inputs[row] + case.outputs[row] @ path.output.coefficients
    vertex = program.minimize(objective, deadline).point
    return x if vertex is None else vertex
