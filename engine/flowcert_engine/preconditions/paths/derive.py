"""DeepTBFV: from one test input to the region of its path that meets the postcondition."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import islice
from operator import and_

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.forms import ExactForms
from flowcert_engine.preconditions.paths.conditions import (
    CHEAP_PRODUCTS,
    Conditions,
    Part,
    PathConditions,
    parts_of,
    path_conditions,
    products,
)
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.preconditions.regions.exact import has_member
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import Extent, bounding_box
from flowcert_engine.preconditions.regions.redundancy import cuts_box, minimal_rows
from flowcert_engine.preconditions.regions.summary import influence, inner_box, nearest_row, radius
from flowcert_engine.preconditions.results import DEFAULT_SECONDS, Derivation

MOST_PARTS = 32
# With this few inputs a limit's faces become rows, so that those never reached can be removed.
MOST_INPUTS_WITH_FACES = 32
LIMIT = "limit of rounding"


def derive(
    problem: Problem,
    *,
    exact: bool = False,
    timeout: float = DEFAULT_SECONDS,
    progress: Callable[[float], None] | None = None,
) -> Derivation:
    """Rows that are still undecided after `timeout` seconds are kept, which is always sound."""
    started, x = time.monotonic(), problem.required_input()
    deadline = started + timeout
    if problem.box is not None:  # An encoder switches at each value, so the path has just one.
        problem = replace(problem, box=problem.box_of_codes(x[None]))
    found, path, limit = conditions_of(problem, exact)
    clauses = [each.within(path.inner.lower, path.inner.upper) for each in found.clauses]
    parts = list(islice(parts_of(path.cutting(), clauses, x, deadline), MOST_PARTS + 1))
    reduced = [_reduced(part, limit, deadline, progress) for part in parts[:MOST_PARTS]]
    regions = tuple(region for region, _ in reduced)
    demands = reduce(and_, clauses, path.take([])).inner
    region = regions[0] if regions else _contradiction(path.inner)
    written, function = problem.exact_input(), found.path.output
    output = function.at(written if isinstance(function, ExactForms) else x)
    precondition = problem.precondition(regions)
    member = any(each.contains_exactly(written) for each in regions)
    member &= exact or x in precondition
    room = (limit or math.inf) - float(np.abs(x).max()) if member else 0.0
    full = bool(parts) and parts[0].extent is Extent.FULL
    return Derivation(
        problem=problem,
        precondition=precondition,
        region=region,
        extent=parts[0].extent if parts else Extent.EMPTY,
        output=np.asarray(output, float),
        function=function.matrix if exact else function.matrix.astype(float),
        met=member or problem.postcondition.is_met(written.tolist(), output.tolist()),
        member=member,
        rows=len(found.guards) + len(demands),
        minimal=all(minimal for _, minimal in reduced),
        complete=len(parts) <= MOST_PARTS,
        limit=limit if found.needs_box and _is_limited(region, limit) else None,
        radius=min(radius(region, x, written, math.inf), room),
        radius_l2=min(radius(region, x, written, 2), room),
        inner_box=_inner_box(region, parts[0].point, problem, deadline) if full else None,
        influence=_influence([demands, region], x, problem),
        seconds=time.monotonic() - started,
    )


def conditions_of(problem: Problem, exact: bool) -> tuple[PathConditions, Conditions, float | None]:
    """The test input's conditions, its path on the inputs considered, and any limit on those.

    A rounded coefficient has no bounded effect on an unbounded region, so without a box the
    inputs are then limited to a multiple of the test input's size.
    """
    network, x = problem.network, problem.exact_input() if exact else problem.required_input()
    if problem.box is not None:
        found = path_conditions(network, x, problem.member_condition, problem.box, exact)
        return found, found.guards, None
    reach = 2**16 if products(network) <= CHEAP_PRODUCTS else 2**4
    limit = reach * 2.0 ** math.ceil(math.log2(max(1, np.abs(x).max())))
    ends = np.full(len(x), limit)
    found = path_conditions(network, x, problem.postcondition, (-ends, ends), exact)
    few = len(x) <= MOST_INPUTS_WITH_FACES
    # Fractions need no limit, but one that the path never reaches lets floats do the proofs.
    if not (found.needs_box or (exact and few and _stays_inside(found.guards.inner))):
        return found, found.guards.within(-ends * np.inf, ends * np.inf), None
    if not few:
        return found, found.guards, limit
    # The larger box keeps the programs bounded.
    faces = Polytope.of_box(-2 * ends, 2 * ends).faces(-ends, ends, LIMIT)
    return found, Conditions(faces, faces) & found.guards, limit


def _stays_inside(path: Polytope) -> bool:
    return bool(np.abs(bounding_box(path)).max() < path.upper[0] / 2)


def _reduced(
    part: Part, limit: float | None, deadline: float, progress: Callable[[float], None] | None
) -> tuple[Polytope, bool]:
    region = part.conditions.inner
    if part.extent is not Extent.FULL and not has_member(region):
        return region.take(cuts_box(region)), False
    inside = part.point if part.extent is Extent.FULL else None
    kept, minimal = minimal_rows(region, inside, deadline, progress)
    region = region.take(kept)
    if limit is not None and region.upper[0] > limit:
        # The rows are convex and have members, none between the limit and the larger box: so
        # none beyond that box either.
        region = region.within(region.lower * np.inf, region.upper * np.inf)
    return region, minimal


def _contradiction(path: Polytope) -> Polytope:
    """The row 0 < 0, so that whoever reads only the rows finds no member either."""
    zero = np.zeros((1, len(path.lower)))
    origins = np.array(["postcondition, which no input of the path meets"], object)
    return Polytope(path.lower, path.upper, zero, np.zeros(1), np.ones(1, bool), origins)


def _is_limited(region: Polytope, limit: float | None) -> bool:
    return limit is not None and (region.has_box or LIMIT in region.origins)


def _inner_box(
    region: Polytope, inside: Floats | None, problem: Problem, deadline: float
) -> tuple[Floats, Floats] | None:
    """With no box, that of an unbounded region stays near the test input."""
    if inside is None:
        return None
    x = problem.required_input()
    if problem.box is None:
        inside = x if region.contains(x[None])[0] else inside
        reach = 2 * max(1, np.abs(x).max())
        region = region.within(
            np.maximum(inside - reach, region.lower), np.minimum(inside + reach, region.upper)
        )
    return inner_box(region, x, inside, problem.categories, deadline)


def _influence(candidates: list[Polytope], x: Floats, problem: Problem) -> Floats:
    """By the postcondition's nearest row, or by the region's if no input enters those."""
    for rows in candidates:
        if (row := nearest_row(rows, x)) is not None:
            return influence(rows.floats[0][row], problem.box)
    return np.zeros(len(x))
