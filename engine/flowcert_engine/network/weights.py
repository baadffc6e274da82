"""The true weights of affine layers, as `Reals`."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.graph import Affine, Term
from flowcert_engine.network.maps import Dense, Diagonal, LinearMap, Sparse
from flowcert_engine.network.reals import Reals, derived, padded, reals
from flowcert_engine.numerics.rationals import Fractions
from flowcert_engine.numerics.rounding import UNIT


def weights_of(term: Term) -> Reals:
    """In the layout of `term.weights.values`."""
    return Reals(term.weights.values, term.error.values if term.error else None, term.recipe)


def bias_of(layer: Affine) -> Reals:
    return Reals(layer.bias, layer.bias_error, layer.bias_recipe)


def matrix_of(term: Term) -> Reals:
    """The whole matrix, [out, in]."""
    if isinstance(term.weights, Dense):
        return weights_of(term)
    rows, columns, positions = term.weights.entries()
    index = np.full(term.weights.shape, -1)
    index[rows, columns] = positions
    return weights_of(term).take(index)


def make_term(source: int, structure: LinearMap, weights: Reals) -> Term:
    values = structure.with_values(np.ascontiguousarray(weights.value))
    if weights.radius is None:
        return Term(source, values)
    return Term(source, values, values.with_values(np.array(weights.radius)), weights.recipe)


def dense_term(source: int, matrix: Reals) -> Term:
    return make_term(source, Dense(matrix.value), matrix)


def sparse_term(
    source: int, shape: tuple[int, int], rows: Indices, columns: Indices, weights: Reals
) -> Term:
    """From entries in order of rows. A diagonal one is held as such."""
    if shape[0] == shape[1] and np.array_equal(rows, columns):
        position = np.full(shape[0], -1)
        position[rows] = np.arange(len(rows))
        diagonal = weights.take(position)
        return make_term(source, Diagonal(diagonal.value), diagonal)
    return make_term(source, Sparse(weights.value, rows, columns, *shape), weights)


def make_affine(name: str, terms: Iterable[Term], bias: Reals) -> Affine:
    error = None if bias.radius is None else np.array(bias.radius)
    return Affine(name, tuple(terms), np.array(bias.value), error, bias.recipe)


@np.errstate(all="ignore")
def apply_term(term: Term, x: Reals) -> Reals:
    """W x for a vector x. A sum of n products errs by at most about n u |W| |x|, in any order."""
    structure, weights = term.weights, weights_of(term)
    if x.equals(0):
        return reals(np.zeros(structure.shape[0]))

    def times(matrix: Floats, vector: Floats) -> Floats:
        product: Floats = structure.with_values(matrix).apply(vector[None])[0]
        return product

    value = times(weights.value, x.value)
    magnitude = times(np.abs(weights.value), np.abs(x.value))
    # Whole multiples of one power of two add up exactly while they fit in a significand.
    grain = _grain(weights.value) * _grain(x.value)
    inexact = ~(magnitude < grain * 2.0**52)
    gamma = 2 * (structure.fan_in + 2) * UNIT
    radius = gamma * magnitude * inexact
    if x.radius is not None or weights.radius is not None:
        radius += carried(term, np.abs(x.value)[None], x.slack[None])[0]
        inexact[:] = True
    radius = padded(radius * (1 + gamma), inexact)
    return derived(value, radius, partial(apply_exactly, structure), weights, x)


def carried(term: Term, size: Floats, radius: Floats) -> Floats:
    """How far the true W x can be from the stored one, where x [B, n] has this size and radius.

    It is at most |W| r + E (|x| + r), where E has the radii of the weights.
    """
    moved: Floats = term.weights.absolute().apply(radius)
    return moved if term.error is None else moved + term.error.apply(size + radius)


def apply_exactly(structure: LinearMap, weights: Fractions, x: Fractions) -> Fractions:
    rows, columns, positions = structure.entries()
    used = (x != 0)[columns] & (weights != 0).ravel()[positions]
    total = np.zeros(structure.shape[0], dtype=object)
    np.add.at(total, rows[used], weights.ravel()[positions[used]] * x[columns[used]])
    return total


def _grain(values: Floats) -> float:
    """The largest power of two, up to 1, of which all the values are whole multiples."""
    fraction, exponent = np.frexp(values[values != 0])
    bits = np.ldexp(np.abs(fraction), 53).astype(np.int64)
    return float(np.ldexp((bits & -bits).astype(np.float64), exponent - 53).min(initial=1.0))
