"""A layer's neurons as affine functions of the input: in floats with an error, or exactly.

Row i of a matrix holds neuron i's coefficients, and then its constant.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any, Self

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.exact import exact_bias, exact_entries
from flowcert_engine.network.graph import Affine, Term
from flowcert_engine.network.maps import Dense, LinearMap
from flowcert_engine.network.weights import carried
from flowcert_engine.numerics.rounding import TINY, add_up, gamma, inflate, sum_residual


@dataclass(frozen=True, eq=False)
class Forms:
    """Where |x| <= `magnitude`, the true function i is within `errors[i].sum()` of the stored one.

    `errors[:, 0]` is due to the coefficients, and is 0 only if they are exact, so that the bound
    holds for every x. `errors[:, 1]` is due to the constant.
    """

    matrix: Floats
    errors: Floats
    magnitude: Floats
    is_input: bool = False

    @classmethod
    def of_input(cls, magnitude: Floats) -> Self:
        size = len(magnitude)
        return cls(np.eye(size, size + 1), np.zeros((size, 2)), np.maximum(magnitude, TINY), True)

    @property
    def coefficients(self) -> Floats:
        return self.matrix[:, :-1]

    @property
    def constants(self) -> Floats:
        return self.matrix[:, -1]

    @property
    def error(self) -> Floats:
        return add_up(self.errors[:, 0], self.errors[:, 1])

    def at(self, x: Floats) -> Floats:
        """The values at x. That of an exact function has the right sign."""
        point = np.append(x, 1)
        values: Floats = self.matrix @ point
        exact = np.flatnonzero(~self.errors.any(axis=1))
        doubt = gamma(len(point) + 1) * (np.abs(self.matrix[exact]) @ np.abs(point))
        for row in exact[np.abs(values[exact]) < doubt]:
            values[row] = float(exact_dot(self.matrix[row], point))
        return values

    def take(self, rows: Indices) -> "Forms":
        return Forms(self.matrix[rows], self.errors[rows], self.magnitude)

    def joined(self, others: Sequence["Forms"]) -> "Forms":
        matrix = np.concatenate([each.matrix for each in (self, *others)])
        return Forms(matrix, np.concatenate([e.errors for e in (self, *others)]), self.magnitude)

    def scaled(self, factors: Floats, divisor: int = 1) -> "Forms":
        ratios = factors / divisor
        matrix, errors = self.matrix * ratios[:, None], self.errors * (ratios != 0)[:, None]
        rows = np.flatnonzero((ratios != 0) & (np.abs(ratios) != 1))
        if len(rows):
            sizes = self._sizes(self.matrix[rows])
            moved = np.abs(ratios[rows, None]) * (errors[rows] + gamma(3) * sizes)
            errors[rows] = self._padded(moved, errors[rows] + sizes, 4)
        return Forms(matrix, errors, self.magnitude)

    def plus(self, other: "Forms") -> "Forms":
        total = self.matrix + other.matrix
        lost = self._sizes(sum_residual(self.matrix, other.matrix, total))
        return Forms(total, add_up(add_up(self.errors, other.errors), lost), self.magnitude)

    def shifted(self, offsets: Floats) -> "Forms":
        return Forms(self.matrix.copy(), self.errors.copy(), self.magnitude)._shift(offsets, None)

    def _shift(self, offsets: Floats, error: Floats | None) -> "Forms":
        """In place, so only for forms that were just made."""
        total = self.constants + offsets
        lost = np.abs(sum_residual(self.constants, offsets, total))
        self.matrix[:, -1] = total
        self.errors[:, 1] = add_up(
            self.errors[:, 1], lost if error is None else add_up(lost, error)
        )
        return self

    def combined(self, weights: Any, added: Any) -> "Forms":
        """weights @ self + added, for two matrices of fractions."""
        nearest, error = _nearest(*_integers(weights))
        product = self._mapped(Term(0, Dense(nearest), Dense(error) if error.any() else None))
        return product.plus(ExactForms(*_integers(added)).rounded(self.magnitude))

    @staticmethod
    def of_layer(layer: Affine, forms: Sequence["Forms"]) -> "Forms":
        parts = [forms[term.source]._mapped(term) for term in layer.terms]
        zero = forms[0].take(np.zeros(0 if parts else layer.size, np.intp))
        total = reduce(Forms.plus, parts or [zero.scaled(np.zeros(layer.size))])
        return total._shift(layer.bias, layer.bias_error)

    def _mapped(self, term: Term) -> "Forms":
        weights, zeros = term.weights, np.zeros((term.weights.shape[0], 1))
        if self.is_input:
            errors = zeros if term.error is None else self._sizes_through(term.error)
            matrix = np.hstack([weights.to_dense(), zeros])
            return Forms(matrix, np.hstack([errors, zeros]), self.magnitude)
        live, sizes = np.flatnonzero(self.matrix.any(axis=1)), np.zeros_like(self.errors)
        rows = self.matrix[live]
        sizes[live] = self._sizes(rows)
        errors = carried(term, sizes.T, (self.errors + gamma(weights.fan_in + 1) * sizes).T).T
        entered = (sizes + self.errors > 0).T.astype(float)
        touched = carried(term, entered, entered).T
        stored = weights.values if isinstance(weights, Dense) else weights.to_sparse()
        matrix = stored[:, live] @ rows
        return Forms(matrix, self._padded(errors, touched, weights.fan_in + 4), self.magnitude)

    def _sizes_through(self, error: LinearMap) -> Floats:
        sizes, touched = error.apply(np.stack([self.magnitude, np.ones(len(self.magnitude))]))
        return self._padded(sizes, touched, error.fan_in)[:, None]

    def _sizes(self, matrix: Floats) -> Floats:
        """Bounds on the size of the linear part and of the constant, 0 only where those are."""
        weights = np.zeros((matrix.shape[1], 3))
        weights[:-1, 0], weights[:-1, 1], weights[-1, 2] = self.magnitude, 1, 1
        linear, touched, constant = (np.abs(matrix) @ weights).T
        return np.column_stack([self._padded(linear, touched, len(weights)), constant])

    def _padded(self, errors: Floats, touched: Floats, operations: int) -> Floats:
        """Room for the rounding and underflow of an error bound, where anything entered it."""
        padded = inflate(errors, operations) + TINY * self.magnitude.sum()
        return np.where(touched == 0, 0.0, padded)


@dataclass(frozen=True, eq=False)
class ExactForms:
    """Python integers over one denominator, which multiply far faster than fractions."""

    numerators: Any
    denominator: int = 1

    @classmethod
    def of_input(cls, size: int) -> Self:
        return cls(np.eye(size, size + 1, dtype=int).astype(object))

    @property
    def matrix(self) -> Any:
        return self.numerators * Fraction(1, self.denominator)

    def fits_floats(self) -> bool:
        """Whether the entries are small enough that products of them stay finite as floats."""
        return bool(np.abs(self.numerators).max(initial=0) < self.denominator << 400)

    def rounded(self, magnitude: Floats) -> Forms:
        nearest, error = _nearest(self.numerators, self.denominator)
        frame = Forms(nearest, np.zeros((len(nearest), 2)), np.maximum(magnitude, TINY))
        return Forms(nearest, frame._sizes(error), frame.magnitude)

    def at(self, x: Floats) -> Any:
        point, denominator = _integers(np.append(x, 1))
        return (self.numerators @ point) * Fraction(1, denominator * self.denominator)

    def take(self, rows: Indices) -> "ExactForms":
        return ExactForms(self.numerators[rows], self.denominator)

    def joined(self, others: Sequence["ExactForms"]) -> "ExactForms":
        common = math.lcm(*(each.denominator for each in (self, *others)))
        return ExactForms(np.concatenate([each._over(common) for each in (self, *others)]), common)

    def scaled(self, factors: Floats, divisor: int = 1) -> "ExactForms":
        integers, denominator = _integers(factors)
        return ExactForms(
            self.numerators * integers[:, None], self.denominator * denominator * divisor
        )

    def plus(self, other: "ExactForms") -> "ExactForms":
        common = math.lcm(self.denominator, other.denominator)
        return ExactForms(self._over(common) + other._over(common), common)

    def shifted(self, offsets: Any) -> "ExactForms":
        integers, denominator = _integers(offsets)
        common = math.lcm(self.denominator, denominator)
        numerators = self._over(common)
        numerators[:, -1] += integers * (common // denominator)
        return ExactForms(numerators, common)

    def combined(self, weights: Any, added: Any) -> "ExactForms":
        integers, denominator = _integers(weights)
        product = ExactForms(integers @ self.numerators, self.denominator * denominator)
        return product.plus(ExactForms(*_integers(added)))

    @staticmethod
    def of_layer(layer: Affine, forms: Sequence["ExactForms"]) -> "ExactForms":
        total = ExactForms(np.zeros((layer.size, forms[0].numerators.shape[1]), object))
        for term in layer.terms:
            total = total.plus(forms[term.source]._mapped(term, term.source == 0))
        return total.shifted(exact_bias(layer))

    def _mapped(self, term: Term, is_input: bool) -> "ExactForms":
        if term.error is None:
            rows, columns, positions = term.weights.entries()
            values = term.weights.values.ravel()[positions]
        else:
            rows, columns, values = exact_entries(term)
        live = self.numerators.any(axis=1).astype(bool)[columns]
        rows, columns, size = rows[live], columns[live], term.weights.shape[0]
        weights, denominator = _integers(values[live])
        numerators = np.zeros((size, self.numerators.shape[1]), object)
        if is_input:
            numerators[rows, columns] = weights
        else:
            starts = np.searchsorted(rows, np.arange(size + 1))
            for row in np.unique(rows):
                span = slice(starts[row], starts[row + 1])
                numerators[row] = weights[span] @ self.numerators[columns[span]]
        return ExactForms(numerators, self.denominator * denominator)

    def _over(self, denominator: int) -> Any:
        return self.numerators * (denominator // self.denominator)


def exact_dot(left: Any, right: Any) -> Fraction:
    """The exact inner product of two vectors of floats or fractions."""
    terms = np.flatnonzero((left != 0) & (right != 0))
    return sum((Fraction(left[k]) * Fraction(right[k]) for k in terms), Fraction(0))


def _integers(numbers: Any) -> tuple[Any, int]:
    """Floats or fractions as numerators over their common denominator."""
    places = np.nonzero(numbers)
    ratios = [each.as_integer_ratio() for each in numbers[places].tolist()]
    common, numerators = (
        math.lcm(*{bottom for _, bottom in ratios}),
        np.zeros(numbers.shape, object),
    )
    numerators[places] = np.array([top * (common // bottom) for top, bottom in ratios], object)
    return numerators, common


def _nearest(numerators: Any, denominator: int) -> tuple[Floats, Floats]:
    """The nearest floats, and a bound on each one's error that is 0 where it has none."""
    places = np.nonzero(numerators)
    nearest, moved = np.zeros(numerators.shape), np.zeros(numerators.shape, bool)
    nearest[places] = numerators[places] / denominator
    ratios = map(float.as_integer_ratio, nearest[places].tolist())
    pairs = zip(numerators[places], ratios, strict=True)
    moved[places] = [exact * bottom != top * denominator for exact, (top, bottom) in pairs]
    return nearest, np.where(moved, np.spacing(np.abs(nearest)) / 2 + TINY, 0.0)
