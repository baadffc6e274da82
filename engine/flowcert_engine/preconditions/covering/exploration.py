"""Choosing test inputs until every path through a box has been taken.

A cell is the part of a box in which some neurons have given states. Its centre is the next test
input. Each further guard of that path starts a new cell, in which the guards before it hold and
it does not. So the cells never overlap, and with the path they fill the old cell.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.graph import Network
from flowcert_engine.preconditions.paths.conditions import Part, parts_of, path_conditions
from flowcert_engine.preconditions.regions.exact import has_member
from flowcert_engine.preconditions.regions.geometry import share_of_box
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import Extent, centre_of
from flowcert_engine.preconditions.regions.redundancy import cuts_box, minimal_rows
from flowcert_engine.properties.condition import Condition

SAMPLES = 10_000
SAMPLED_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class Cell:
    """`states` are those of the first guards, 1 for active. `share` is the box's, of the whole.

    `depth` is the width of the largest cube inside, with the box's as 1.
    """

    lower: Floats
    upper: Floats
    share: float
    states: Indices
    test_input: Floats
    depth: float = 1.0


@dataclass(frozen=True, eq=False)
class Decided:
    """A region, and its share of the whole box: computed if `measured`, and else sampled."""

    region: Polytope
    safe: bool
    share: float
    measured: bool = True
    depth: float = 1.0


def explore(
    network: Network, postcondition: Condition, cell: Cell, exact: bool, deadline: float
) -> Iterator[Decided | Cell]:
    """The parts of one path through the cell, and the cells that are left, in a `Relu` network."""
    box, forced = (cell.lower, cell.upper), _forced(network, cell.states)
    found = path_conditions(network, cell.test_input, postcondition, box, exact, forced)
    cutting = np.flatnonzero(cuts_box(found.guards.inner))
    path = found.guards.take(cutting)
    for part in parts_of(path, found.clauses, cell.test_input, deadline, broken=True):
        if part.extent is Extent.FULL or has_member(part.conditions.inner):
            yield _measured(part, cell, deadline)
    active = found.path.strict.astype(np.intp)
    for place in np.flatnonzero(cutting >= len(cell.states)).tolist():
        # A cell that inward rounding leaves empty has no region to give.
        rest = (path.take(slice(place)) & ~path.take([place])).inner
        centre = centre_of(rest, deadline)
        depth = _relative(centre.depth, cell)
        if not (centre.empty or (depth < 1e-9 and has_member(rest) is False)):
            states = np.append(active[: cutting[place]], 1 - active[cutting[place]])
            point = cell.test_input if centre.point is None else centre.point
            yield Cell(*box, cell.share, states, point, depth)


def _forced(network: Network, states: Indices) -> dict[int, Indices]:
    relus = {
        k: each.size
        for k, each in enumerate(network.layers)
        if getattr(each, "operator", "") == "Relu"
    }
    padded = np.append(states, np.full(sum(relus.values()) - len(states), -1))
    return dict(
        zip(relus, np.split(padded, np.cumsum(list(relus.values()), dtype=int)), strict=False)
    )


def _relative(depth: float, cell: Cell) -> float:
    return 2 * max(depth, 0) / (float((cell.upper - cell.lower).max()) or 1)


def _measured(part: Part, cell: Cell, deadline: float) -> Decided:
    region = part.conditions.inner
    if part.extent is Extent.FLAT:
        return Decided(
            region.take(minimal_rows(region, None, deadline)[0]), part.safe, 0.0, depth=0
        )
    centre = centre_of(region, deadline)
    region = region.take(minimal_rows(region, centre.point, deadline)[0])
    share = None if centre.point is None else share_of_box(region, centre.point)
    filled = _sampled_share(region) if share is None else share
    return Decided(
        region, part.safe, filled * cell.share, share is not None, _relative(centre.depth, cell)
    )


def _sampled_share(region: Polytope) -> float:
    """Every region of a box gets the same points, so that their shares add up to at most 1."""
    size = len(region.lower)
    shape = min(SAMPLES, SAMPLED_VALUES // size), size
    points = np.random.default_rng(0).uniform(region.lower, region.upper, shape)
    return float(region.contains(points).mean())
