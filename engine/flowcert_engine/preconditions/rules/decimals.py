"""Rows with short decimals, so that a rule can be printed in full and still be the proved one."""

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.numerics.rounding import TINY, gamma, linear_range
from flowcert_engine.preconditions.regions.polytope import Polytope

# Rounding moves a row by at most about this share of the range of its largest term.
RESOLUTION = 0.01


@np.errstate(all="ignore")
def in_decimals(polytope: Polytope) -> Polytope:
    """A polytope inside this one, in each row of which the largest term has the coefficient ±1.

    For a row a.x <= b, a scale s > 0 and any c, s a.x is at most c.x + max over the box of
    (s a - c).x. So c.x < s b - that maximum implies the row. The bound also gives way for the
    distance from each decimal to its float, so the row may be read either way.
    """
    coefficients, bounds = polytope.floats
    lower, upper, size = polytope.lower, polytope.upper, len(polytope.lower)
    widths = np.where(polytope.free, upper - lower, 0)
    largest = (np.abs(coefficients) * widths).argmax(axis=1)
    leading = np.abs(coefficients[np.arange(len(largest)), largest])
    scales = 1 / np.where(leading > 0, leading, 1)
    scaled, step = scales[:, None] * coefficients, RESOLUTION * widths[largest] / size
    short = _rounded(scaled, step[:, None] / widths)
    reach = (np.abs(scaled) + np.abs(short)) @ np.maximum(-lower, upper) + np.abs(scales * bounds)
    room = scales * bounds - linear_range(scaled - short, lower, upper)[1]
    room -= gamma(size + 16) * reach + TINY * (1 + np.maximum(-lower, upper).sum())
    ends = np.minimum(_rounded(room - _unit(step) / 2, step), room)
    if not (np.isfinite(short).all() and np.isfinite(ends).all()):
        return polytope
    return Polytope(lower, upper, short, ends, np.zeros(len(ends), bool), polytope.origins)


def _unit(step: Floats) -> Floats:
    return 10 ** np.floor(np.log10(step))


def _rounded(values: Floats, steps: Floats) -> Floats:
    """To the nearest multiple of the largest power of ten within each step."""
    places = np.nan_to_num(-np.floor(np.log10(steps)), nan=-300).clip(-300, 300).astype(int)
    pairs = zip(values.ravel().tolist(), places.ravel().tolist(), strict=True)
    return np.reshape([round(value, place) for value, place in pairs], values.shape) + 0.0
