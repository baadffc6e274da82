"""Removing the rows that the others imply. A row goes only with a proof."""

import time
from collections.abc import Callable

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.numerics.rounding import add_up, linear_range
from flowcert_engine.preconditions.regions.exact import has_member
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import (
    conversion_error,
    program_of,
    relaxed_bounds,
)

# An optimum that passes a row by this share of the row's size is taken to show that it is needed.
CLEAR_EXCESS = 1e-10


def cuts_box(polytope: Polytope) -> Mask:
    """The rows that a closed form cannot show true on the whole box."""
    coefficients, bounds = polytope.floats
    true_at_zero = np.where(polytope.strict, polytope.bounds > 0, polytope.bounds >= 0)
    needed: Mask = (polytope.coefficients != 0).any(axis=1) | ~true_at_zero
    if polytope.has_box:
        highest = linear_range(coefficients, polytope.lower, polytope.upper)[1]
        needed &= ~(add_up(highest, conversion_error(polytope)) < bounds)
    return needed


def minimal_rows(
    polytope: Polytope,
    inside: Floats | None = None,
    deadline: float | None = None,
    progress: Callable[[float], None] | None = None,
) -> tuple[Mask, bool]:
    """The rows to keep of a polytope that has members, and whether each was shown to be needed.

    `inside`, a point of the interior, saves the programs for the rows that can be seen from it.
    """
    kept = cuts_box(polytope)
    kept[kept] = _first_copies(polytope.take(kept))
    rows = polytope.take(kept)
    needed = np.zeros(len(rows), bool) if inside is None else _visible(rows, inside)
    left = _sift(rows, needed, deadline, progress)
    for row in np.flatnonzero(left & ~needed).tolist():
        if deadline is not None and time.monotonic() > deadline:
            break
        left[row] = False
        escapes = has_member(rows.take(needed) & ~rows.take([row]))
        if escapes is not False:
            escapes = has_member(rows.take(left) & ~rows.take([row]))
        left[row], needed[row] = escapes is not False, escapes is True
    kept[kept] = left
    return kept, bool(needed[left].all())


def _first_copies(polytope: Polytope) -> Mask:
    """Of rows with the same left side, the tightest."""
    rows = polytope.coefficients
    key = tuple if polytope.in_fractions else lambda row: (row + 0.0).tobytes()
    loosest_first = sorted(
        range(len(rows)), key=lambda k: (-polytope.bounds[k], polytope.strict[k], -k)
    )
    kept = np.zeros(len(rows), bool)
    kept[list({key(rows[k]): k for k in loosest_first}.values())] = True
    return kept


def _visible(polytope: Polytope, inside: Floats) -> Mask:
    """The rows that a ray from `inside` crosses well before any other, aiming at each in turn."""
    coefficients, bounds = polytope.floats
    slack, seen = bounds - coefficients @ inside, np.zeros(len(bounds), bool)
    if not len(bounds) or (slack <= 0).any():
        return seen
    room = np.where(coefficients > 0, polytope.upper - inside, inside - polytope.lower)
    rays = np.sign(coefficients) * room if polytope.has_box else coefficients
    for aims in np.array_split(rays, 1 + len(rays) // 512):
        # The inverse of the distance to each row, and to the end of the ray.
        speeds = np.column_stack(
            [aims @ coefficients.T / slack, np.full(len(aims), 1.0 * polytope.has_box)]
        )
        second, first = np.partition(speeds, -2, axis=1)[:, -2:].T
        hits = speeds.argmax(axis=1)[first > second * (1 + 1e-6)]
        seen[hits[hits < len(seen)]] = True
    return seen


def _is_hopeless(started: float, done: float, deadline: float | None) -> bool:
    """Whether, at the pace so far, not even a fifth of the rows would be decided in time."""
    if deadline is None:
        return False
    spent = (time.monotonic() - started) / max(deadline - started, 1e-9)
    return spent > 1 or (spent > 0.1 and done < spent / 5)


def _sift(
    polytope: Polytope,
    needed: Mask,
    deadline: float | None,
    progress: Callable[[float], None] | None,
) -> Mask:
    """The rows that no program proves redundant. Those that one shows `needed` are marked."""
    left, undecided = np.ones(len(polytope), bool), np.flatnonzero(~needed)
    if not len(undecided):
        return left
    (coefficients, bounds), (relaxed, _) = polytope.floats, relaxed_bounds(polytope)
    program, error = program_of(polytope), conversion_error(polytope)
    started = time.monotonic()
    for done, row in enumerate(undecided.tolist()):
        if _is_hopeless(started, done / len(undecided), deadline):
            break
        if progress:
            progress(done / len(undecided))
        size = np.abs(coefficients[row])
        program.set_row_range(row, -np.inf, relaxed[row] + size.max() + abs(bounds[row]))
        found = program.minimize(-coefficients[row], deadline)
        left[row] = found.infeasible or not error[row] - found.bound < bounds[row]
        if left[row] and found.point is not None:
            excess = coefficients[row] @ found.point - bounds[row]
            needed[row] = excess > CLEAR_EXCESS * (size @ np.abs(found.point) + size.max())
        program.set_row_range(row, -np.inf, relaxed[row] if left[row] else np.inf)
    return left
