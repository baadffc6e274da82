"""Folding a property's linear forms into a network, so that a certifier bounds them directly."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Protocol

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.builder import is_finite
from flowcert_engine.network.graph import Affine, Network
from flowcert_engine.network.maps import Dense
from flowcert_engine.network.reals import Reals, derived, from_fractions, reals
from flowcert_engine.network.weights import bias_of, dense_term, make_affine, matrix_of
from flowcert_language.errors import InputError

# A last layer with structure is written out as a matrix up to this size, and else left as it is.
LARGEST_MATRIX = 2**22


class LinearRow(Protocol):
    """A property's row, as coefficients by input and by output."""

    @property
    def inputs(self) -> Mapping[int, Fraction]: ...

    @property
    def outputs(self) -> Mapping[int, Fraction]: ...


def with_outputs(network: Network, rows: Sequence[LinearRow]) -> Network:
    """The network whose output k is the left side of `rows[k]`."""
    *layers, last = network.layers
    outputs = _matrix([row.outputs for row in rows], network.output_size)
    if isinstance(last, Affine) and all(
        isinstance(term.weights, Dense) or last.size * term.weights.shape[1] <= LARGEST_MATRIX
        for term in last.terms
    ):
        matrices = {term.source: _product(outputs, matrix_of(term)) for term in last.terms}
        bias = _product(outputs, bias_of(last).reshape(-1, 1)).reshape(len(rows))
    else:
        matrices, bias = {len(layers): outputs}, reals(np.zeros(len(rows)))
        layers.append(last)
    if any(row.inputs for row in rows):
        inputs = _matrix([row.inputs for row in rows], network.input_size)
        matrices[0] = inputs + matrices.get(0, reals(0))
    terms = [dense_term(source, matrix) for source, matrix in matrices.items()]
    folded = make_affine(last.name, terms, bias)
    if not is_finite(folded):
        raise InputError(
            "The property's coefficients overflow float64 in this model. Rescale them."
        )
    return replace(network, layers=(*layers, folded), softmax=False, heads=())


def _matrix(forms: Sequence[Mapping[int, Fraction]], width: int) -> Reals:
    index = np.full((len(forms), width), -1)
    coefficients: list[Fraction] = []
    for row, form in enumerate(forms):
        index[row, list(form)] = range(len(coefficients), len(coefficients) + len(form))
        coefficients += form.values()
    return from_fractions(coefficients).take(index)


def _product(forms: Reals, matrix: Reals) -> Reals:
    """`forms @ matrix`, one coefficient of each form at a time, which shows where it is exact."""
    count, width = forms.shape
    nonzero = forms.nonzero()
    order: Indices = np.argsort(~nonzero, axis=1, kind="stable")
    total = reals(np.zeros((count, matrix.shape[1])))
    for columns in order.T[: nonzero.sum(axis=1).max(initial=0)]:
        coefficients = forms.take(np.arange(count) * width + columns).reshape(-1, 1)
        total += coefficients * matrix.take(columns, axis=0)
    return derived(total.value, total.radius, operator.matmul, forms, matrix)
