"""Corners, slices and volumes of polytopes."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.numerics.rationals import to_fractions
from flowcert_engine.preconditions.regions.polytope import Polytope

# The number of a polytope's corners explodes past this many dimensions.
MOST_MEASURED_INPUTS = 6

Polygon = list[tuple[Any, Any]]


def clipped(lower: Any, upper: Any, coefficients: Any, bounds: Any) -> Polygon:
    """The corners of a rectangle cut by closed rows, anticlockwise, in floats or in fractions."""
    (left, bottom), (right, top) = lower, upper
    polygon = [(left, bottom), (right, bottom), (right, top), (left, top)]
    for (a, b), bound in zip(coefficients, bounds, strict=True):
        ends = [(corner, a * corner[0] + b * corner[1] - bound) for corner in polygon]
        polygon = []
        for (p, at_p), (q, at_q) in zip(ends, ends[1:] + ends[:1], strict=True):
            if at_p <= 0:
                polygon.append(p)
            if at_p < 0 < at_q or at_q < 0 < at_p:
                share = at_p / (at_p - at_q)
                polygon.append((p[0] + share * (q[0] - p[0]), p[1] + share * (q[1] - p[1])))
    return list(dict.fromkeys(polygon))


def area(polygon: Polygon) -> Any:
    edges = zip(polygon, polygon[1:] + polygon[:1], strict=True)
    return sum((p[0] * q[1] - q[0] * p[1] for p, q in edges), Fraction(0)) / 2


def corners(polytope: Polytope) -> Polygon | None:
    """The exact corners of a bounded region of two inputs, from the leftmost."""
    if len(polytope.lower) != 2:
        return None
    far = 2.0**500
    box = (np.clip(ends, -far, far) for ends in (polytope.lower, polytope.upper))
    polygon = clipped(*map(to_fractions, (*box, polytope.coefficients, polytope.bounds)))
    if not polygon or any(abs(value) == far for corner in polygon for value in corner):
        return None
    first = polygon.index(min(polygon))
    return polygon[first:] + polygon[:first]


def slice_of(
    polytope: Polytope, axes: list[int], through: Floats, lower: Floats, upper: Floats
) -> Polygon:
    """What is seen in a window of two inputs, with the others held at `through`."""
    held = np.ones(len(through), bool)
    held[axes] = False
    low, high = np.maximum(polytope.lower[axes], lower), np.minimum(polytope.upper[axes], upper)
    outside = (through < polytope.lower) | (through > polytope.upper)
    if outside[held].any() or (low > high).any():
        return []
    coefficients, bounds = polytope.floats
    rest = bounds - coefficients[:, held] @ through[held]
    return clipped(low.tolist(), high.tolist(), coefficients[:, axes].tolist(), rest.tolist())


def share_of_box(polytope: Polytope, inside: Floats) -> float | None:
    """The share of its own box that a polytope fills, or None where that cannot be computed."""
    free = polytope.free
    if not len(polytope) or not free.any():
        return 1.0
    if free.sum() > MOST_MEASURED_INPUTS:
        return None
    # In units of the box, from `inside`. One input gets a second that no row mentions.
    widths, (coefficients, bounds) = (polytope.upper - polytope.lower)[free], polytope.floats
    rows, slack = coefficients[:, free] * widths, bounds - coefficients @ inside
    low = (polytope.lower - inside)[free] / widths
    if len(low) == 1:
        rows, low = np.column_stack([rows, np.zeros(len(rows))]), np.append(low, 0)
    if len(low) == 2:
        return float(area(clipped(low, low + 1, rows, slack)))
    faces = np.eye(len(low))
    return _hull_volume(np.vstack([rows, faces, -faces]), np.concatenate([slack, low + 1, -low]))


def _hull_volume(rows: Floats, slack: Floats) -> float | None:
    from scipy.spatial import ConvexHull, HalfspaceIntersection, QhullError

    try:
        spaces = np.column_stack([rows, -slack])[rows.any(axis=1)]
        points = HalfspaceIntersection(spaces, np.zeros(rows.shape[1])).intersections
        volume = float(ConvexHull(points).volume)
    except (QhullError, ValueError):
        return None
    return volume if math.isfinite(volume) else None
