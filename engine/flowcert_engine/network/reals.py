"""Arithmetic on a network's constants that loses nothing.

A result is held as floats, a rigorous radius around them, and the recipe by which it can be worked
out in fractions when someone asks. Where no operation rounded, the floats are all there is.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.numerics import radii
from flowcert_engine.numerics.rationals import Fractions, round_down, round_up, to_fractions
from flowcert_engine.numerics.rounding import UNDERFLOW, UNIT, sum_residual

# Repeated squaring would otherwise make fractions, and the work on them, grow exponentially.
MOST_STEPS = 200
BLOCK_ENTRIES = 2**14


class Irrational(Exception):
    """A value cannot be given as a fraction."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """A function of arrays of fractions, and the numbers to apply it to."""

    function: Callable[..., Fractions]
    operands: tuple["Reals", ...]
    steps: int


@dataclass(frozen=True, eq=False)
class Reals:
    """An array of real numbers, each within `radius` of `value`. Operators broadcast."""

    value: Floats
    radius: Floats | None = None
    recipe: Recipe | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def slack(self) -> Floats:
        return np.broadcast_to(0.0, self.shape) if self.radius is None else self.radius

    def equals(self, number: float) -> bool:
        return self.radius is None and bool(np.all(self.value == number))

    def is_finite(self) -> bool:
        parts = [self.value] if self.radius is None else [self.value, self.radius]
        return all(np.isfinite(part).all() for part in parts)

    def nonzero(self) -> Mask:
        mask: Mask = self.value != 0
        return mask if self.radius is None else mask | (self.radius != 0)

    def exact(self) -> Fractions:
        if self.radius is None:
            return to_fractions(self.value)
        if self.recipe is None:
            raise Irrational
        return to_fractions(self.recipe.function(*(each.exact() for each in self.recipe.operands)))

    def moved(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> "Reals":
        """After a picklable function that only moves, repeats or drops entries, or adds zeros."""
        radius = None if self.radius is None else move(self.radius)
        return derived(move(self.value), radius, move, self)

    def take(self, index: Indices, axis: int | None = None) -> "Reals":
        """As `np.take`, but an index of -1 gives zero."""
        return self.moved(partial(_take, index=index, axis=axis))

    def reshape(self, *shape: int) -> "Reals":
        return self.moved(operator.methodcaller("reshape", shape))

    def broadcast(self, shape: tuple[int, ...]) -> "Reals":
        return self if shape == self.shape else self.moved(partial(np.broadcast_to, shape=shape))

    def per_row(self) -> "Reals | None":
        """The one number in each row of a matrix, or None if a row has several."""
        if any((part != part[:, :1]).any() for part in (self.value, self.slack)):
            return None
        return self.moved(_first_column)

    def __neg__(self) -> "Reals":
        return derived(-self.value, self.radius, operator.neg, self)

    @np.errstate(all="ignore")
    def __add__(self, other: "Reals") -> "Reals":
        if other.shape == () and other.equals(0):
            return self
        total = self.value + other.value
        radius = self.slack + other.slack + np.abs(sum_residual(self.value, other.value, total))
        return derived(total, padded(radius, radius != 0), operator.add, self, other)

    def __sub__(self, other: "Reals") -> "Reals":
        return self + -other

    @np.errstate(all="ignore")
    def __mul__(self, other: "Reals") -> "Reals":
        if other.shape == () and other.equals(1):
            return self
        parts = np.broadcast_arrays(self.value, self.slack, other.value, other.slack)
        product, radius = self.value * other.value, np.empty(parts[0].shape)
        for block in _blocks(radius.shape):
            radius[block] = _product_radius(*(part[block] for part in parts))
        return derived(product, radius, operator.mul, self, other)

    @np.errstate(all="ignore")
    def __truediv__(self, other: "Reals") -> "Reals":
        if not np.all(np.abs(other.value) > other.slack):
            raise ZeroDivisionError
        quotient = self.value / other.value
        rounded = (quotient * other.value != self.value) | ~_is_product(
            self.value, quotient, other.value
        )
        rounding = np.abs(quotient) * UNIT * rounded
        radius = radii.of_quotient(rounding, quotient, self.radius, other.value, other.radius)
        rounded = (rounded | (self.slack != 0) | (other.slack != 0)) & self.nonzero()
        return derived(quotient, padded(radius, rounded), operator.truediv, self, other)

    @np.errstate(all="ignore")
    def sqrt(self) -> "Reals":
        if np.any(self.value < self.slack):
            raise ValueError("the square root of a negative number")
        root = np.sqrt(self.value)
        rounded = (root * root != self.value) | ~_is_product(self.value, root, root)
        radius = np.where(self.slack != 0, self.slack / root, 0) + root * UNIT * rounded
        return derived(root, padded(radius, rounded | (self.slack != 0)), None)


def reals(values: ArrayLike) -> Reals:
    """Numbers that floats hold exactly."""
    return Reals(np.asarray(values, dtype=np.float64))


def from_fractions(values: Sequence[Fraction]) -> Reals:
    below = np.array([round_down(value) for value in values])
    above = np.array([round_up(value) for value in values])
    return derived(below, above - below, partial(to_fractions, np.array(values, dtype=object)))


def concatenate(parts: Sequence[Reals]) -> Reals:
    """The entries of all the parts in one vector."""
    radius = _join(*(part.slack for part in parts))
    return derived(_join(*(part.value for part in parts)), radius, _join, *parts)


def derived(
    value: Floats, radius: Floats | None, function: Callable[..., Any] | None, *operands: Reals
) -> Reals:
    """The result of `function` on the operands. Without a function it has no recipe."""
    value = np.asarray(value)
    if radius is None or not radius.any():
        return Reals(value)
    inexact = [each.recipe for each in operands if each.radius is not None]
    steps = 1 + sum(MOST_STEPS if recipe is None else recipe.steps for recipe in inexact)
    recipe = Recipe(function, operands, steps) if function and steps <= MOST_STEPS else None
    return Reals(value, np.asarray(radius), recipe)


def padded(radius: Floats, inexact: Mask) -> Floats:
    """Zero where exact, and elsewhere enlarged for the few roundings in the radius itself."""
    return np.where(inexact, radius * (1 + 32 * UNIT) + UNDERFLOW, 0.0)


def _blocks(shape: tuple[int, ...]) -> list[Any]:
    """Slices of the first axis, so that a large matrix needs no large temporaries."""
    if not shape:
        return [()]
    step = max(1, BLOCK_ENTRIES // max(1, math.prod(shape[1:])))
    return [slice(start, start + step) for start in range(0, shape[0], step)]


def _product_radius(a: Floats, a_slack: Floats, b: Floats, b_slack: Floats) -> Floats:
    product = a * b
    rounded = ~_is_product(product, a, b)
    radius = radii.of_product(np.abs(product) * UNIT * rounded, a, a_slack, b, b_slack)
    nonzero = ((a != 0) | (a_slack != 0)) & ((b != 0) | (b_slack != 0))
    return padded(radius, nonzero & (rounded | (a_slack != 0) | (b_slack != 0)))


def _is_product(product: Floats, a: Floats, b: Floats) -> Mask:
    """Whether `product`, the rounded a * b, is exact: Dekker's product on the significands."""
    x, y = np.frexp(a)[0], np.frexp(b)[0]
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    rest = ((x_high * y_high - x * y) + x_high * y_low + x_low * y_high) + x_low * y_low
    exact: Mask = (rest == 0) & ((np.abs(product) > UNDERFLOW) | (x == 0) | (y == 0))
    return exact


def _halves(x: Floats) -> tuple[Floats, Floats]:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _take(array: NDArray[Any], index: Indices, axis: int | None) -> NDArray[Any]:
    if array.size == 0:
        return np.zeros(index.shape, array.dtype)
    if axis is None:
        return np.where(index >= 0, array.ravel()[index], 0)
    taken = np.take(array, index, axis)
    np.moveaxis(taken, axis, 0)[index < 0] = 0
    return taken


def _first_column(matrix: NDArray[Any]) -> NDArray[Any]:
    if (matrix != matrix[:, :1]).any():  # Fractions that differ can round to one float.
        raise Irrational
    return matrix[:, 0]


def _join(*arrays: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([array.ravel() for array in arrays])
