"""What linear programs tell of a polytope: its deepest point, its extent and its bounding box."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.path import tie_step
from flowcert_engine.numerics.lp import LinearProgram
from flowcert_engine.numerics.rounding import TINY, add_up, gamma
from flowcert_engine.preconditions.regions.exact import has_member
from flowcert_engine.preconditions.regions.polytope import Polytope


class Extent(Enum):
    FULL = "full"
    FLAT = "flat"  # It has no volume, or none that is wider than rounding error.
    EMPTY = "empty"
    UNDECIDED = "undecided"


@dataclass(frozen=True, eq=False)
class Centre:
    """The solver's deepest point and its depth. `empty` is proved."""

    point: Floats | None
    depth: float
    empty: bool


def conversion_error(polytope: Polytope) -> Floats:
    """How far each row can move, on the box, when its fractions become floats."""
    if not polytope.in_fractions:
        return np.zeros(len(polytope))
    if not polytope.has_box:
        return np.full(len(polytope), np.inf)
    coefficients, bounds = polytope.floats
    magnitude = np.maximum(-polytope.lower, polytope.upper)
    size: Floats = (np.abs(coefficients) + TINY) @ magnitude + np.abs(bounds)
    return gamma(4) * size + TINY


def relaxed_bounds(polytope: Polytope) -> tuple[Floats, bool]:
    """Bounds for the rows in floats, and whether they are sure to keep every member."""
    bounds, error = polytope.floats[1], conversion_error(polytope)
    return (add_up(bounds, error), True) if np.isfinite(error).all() else (bounds, False)


def program_of(polytope: Polytope) -> LinearProgram:
    below, above = np.full(len(polytope), -np.inf), relaxed_bounds(polytope)[0]
    return LinearProgram(polytope.floats[0], below, above, polytope.lower, polytope.upper)


def centre_of(polytope: Polytope, deadline: float | None = None) -> Centre:
    """The centre of the largest box inside that has the proportions of the polytope's own."""
    coefficients, (bounds, rigorous) = polytope.floats[0], relaxed_bounds(polytope)
    size, free = len(polytope.lower), polytope.free
    widths = np.where(free, polytope.upper - polytope.lower, 0) if polytope.has_box else 1.0 * free
    deepest = float(widths.max()) or 1.0
    shape = widths / deepest
    program = LinearProgram(
        np.column_stack([coefficients, np.abs(coefficients) @ shape]),
        np.full(len(polytope), -np.inf),
        bounds,
        np.append(polytope.lower, -deepest),
        np.append(polytope.upper, deepest),
    )
    if polytope.has_box:
        program.add_rows(
            _faces(shape), np.full(2 * size, -np.inf), np.append(polytope.upper, -polytope.lower)
        )
    found = program.minimize(np.append(np.zeros(size), -1), deadline)
    empty = rigorous and found.bound > 0
    if found.point is None:
        return Centre(None, -np.inf, empty)
    return Centre(found.point[:-1], float(found.point[-1]), empty)


def _faces(shape: Floats) -> object:
    """The rows x + t * shape and -x + t * shape, sparse where a dense matrix would be large."""
    size = len(shape)
    if size <= 512:
        return np.column_stack([np.vstack([np.eye(size), -np.eye(size)]), np.tile(shape, 2)])
    from scipy.sparse import block_array, eye_array

    return block_array([[sign * eye_array(size), shape[:, None]] for sign in (1, -1)])


def extent_of(
    inner: Polytope, outer: Polytope, hint: Floats | None = None, deadline: float | None = None
) -> tuple[Extent, Floats | None]:
    """The extent of a set that lies between two polytopes, and a point at or near it."""
    interior = inner.interior()
    if hint is not None:
        nudged = np.minimum(hint + 1e-8 * tie_step(len(hint)), inner.upper)
        for point in (hint, nudged):
            if interior.contains(point[None])[0]:
                return Extent.FULL, point
    centre = centre_of(outer, deadline)
    if centre.empty:
        return Extent.EMPTY, None
    if centre.depth > 0 and centre.point is not None and interior.contains(centre.point[None])[0]:
        return Extent.FULL, centre.point
    if has_member(outer) is False:
        return Extent.EMPTY, None
    shrunk = [
        np.where(inner.free, np.nextafter(a, b), a)
        for a, b in ((inner.lower, inner.upper), (inner.upper, inner.lower))
    ]
    full = has_member(interior.within(*shrunk) if inner.has_box else interior)
    if full is None and centre.point is None:
        return Extent.UNDECIDED, None
    return (Extent.FULL if full else Extent.FLAT), centre.point


def bounding_box(polytope: Polytope, deadline: float | None = None) -> tuple[Floats, Floats]:
    """The smallest box around the members, up to rounding. A side with no bound is infinite."""
    lower, upper = polytope.lower.copy(), polytope.upper.copy()
    if len(polytope):
        program = program_of(polytope)
        for i in np.flatnonzero(polytope.free).tolist():
            axis = np.eye(1, len(lower), i)[0]
            lower[i] = max(lower[i], program.minimize(axis, deadline).bound)
            upper[i] = min(upper[i], -program.minimize(-axis, deadline).bound)
    return lower, upper
