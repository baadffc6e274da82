"""Families of lines that lie on one side of a neuron's function.

A rule with free parameters gives another line for each of their values. A few of those, the
**knots**, are kept in order of slope. A weighted mean of two lines under a function is under it
too, so every **share** from 0 to 1 along the knots names a sound line. However a rule spells its
parameters, and however many it has, an optimiser therefore moves one number for each line.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.arrays import Floats, Indices

# Lines that differ by less than this share of their size are taken for one.
SAME = 1e-7


@dataclass(frozen=True, eq=False)
class Lines:
    """Knot k of neuron n is intercepts[k, n] + sum_w slopes[k, w, n] * (operand w).

    The knots of neuron n run from 0 to `last[n]`, and later ones repeat that.
    """

    slopes: Floats
    intercepts: Floats
    last: Indices

    @staticmethod
    def of(slopes: Floats, intercepts: Floats) -> "Lines":
        return Lines(slopes, intercepts, np.full(intercepts.shape[1], len(intercepts) - 1))

    @property
    def knots(self) -> int:
        return len(self.intercepts)

    def take(self, neurons: Indices) -> "Lines":
        return Lines(self.slopes[:, :, neurons], self.intercepts[:, neurons], self.last[neurons])

    def negated(self) -> "Lines":
        return Lines(-self.slopes, -self.intercepts, self.last)

    def first(self, knots: int) -> "Lines":
        return Lines(self.slopes[:knots], self.intercepts[:knots], np.minimum(self.last, knots - 1))

    def values(self, operands: Floats) -> Floats:
        """[knots, neurons], at operands [operands, neurons]."""
        values: Floats = np.einsum("kwn,wn->kn", self.slopes, operands) + self.intercepts
        return values

    def sizes(self, magnitudes: Floats) -> Floats:
        """For each neuron, the most that the terms of any of its lines add up to in size."""
        absolute = Lines(np.abs(self.slopes), np.abs(self.intercepts), self.last)
        sizes: Floats = absolute.values(magnitudes).max(axis=0)
        return sizes


def joined(parts: Sequence[Lines]) -> Lines:
    """The neurons of each, one after another."""
    columns = zip(*((each.slopes, each.intercepts, each.last) for each in parts), strict=True)
    slopes, intercepts, last = (np.concatenate(arrays, axis=-1) for arrays in columns)
    return Lines(slopes, intercepts, last)


def position(last: Indices, shares: NDArray[Any]) -> tuple[Indices, NDArray[Any]]:
    """The knot before each share, and the weight, from 0 to 1, of the knot after it."""
    along = shares * last.astype(shares.dtype)
    knots = np.minimum(along.astype(np.intp), np.maximum(last - 1, 0))
    return knots, along - knots.astype(shares.dtype)


def envelope(candidates: Lines, lower: Floats, upper: Floats, knots: int) -> tuple[Lines, Floats]:
    """Of some lower lines, the highest at evenly spaced points of the operands' ranges.

    Also gives the share at which they come nearest to the first candidate. The points lie on the
    diagonal along which the candidates' slopes differ, so the slopes of the knots rise along it.
    """
    middle, radius = lower / 2 + upper / 2, upper / 2 - lower / 2
    neurons = np.arange(lower.shape[1])
    diagonal = _diagonal(candidates.slopes * radius) * radius
    heights, rises = candidates.values(middle), np.einsum("kwn,wn->kn", candidates.slopes, diagonal)
    steps = np.linspace(-1, 1, knots) if knots > 1 else np.zeros(1)
    best = np.array([(heights + step * rises).argmax(axis=0) for step in steps])
    # A knot that repeats the one before it would be a plateau to the optimiser.
    repeats = np.zeros(best.shape, bool)
    repeats[1:] = np.diff(rises[best, neurons], axis=0) <= SAME * np.abs(rises).max(axis=0)
    last = knots - 1 - repeats.sum(axis=0)
    order = np.argsort(repeats, axis=0, kind="stable")
    best = best[order[np.minimum(np.arange(knots)[:, None], last), neurons], neurons]
    slopes = np.take_along_axis(candidates.slopes, best[:, None], axis=0)
    lines = Lines(slopes, candidates.intercepts[best, neurons], last)
    return lines, share_at(rises[best, neurons], last, rises[0])


def share_at(slopes: Floats, last: Indices, wanted: Floats) -> Floats:
    """The share at which some slopes [knots, neurons], which rise or fall, are nearest to one."""
    passed = np.nan_to_num((wanted - slopes[:-1]) / np.diff(slopes, axis=0), posinf=0).clip(0, 1)
    return np.asarray(passed.sum(axis=0) / np.maximum(last, 1))


def _diagonal(slopes: Floats) -> Floats:
    """A sign for each operand of each neuron. The first operand's is never negative."""
    moves = slopes - slopes[0]
    farthest = np.abs(moves).sum(axis=1).argmax(axis=0)
    signs = np.sign(np.take_along_axis(moves, farthest[None, None], axis=0)[0])
    return np.asarray(np.where(signs[0] < 0, -signs, signs))
