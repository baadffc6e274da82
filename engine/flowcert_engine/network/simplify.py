"""Fewer layers for the same network, and the same interval bounds.

A layer that only scales, shifts, reorders or sums affine layers takes over their weights. Two
layers that each mix neurons are never multiplied out: that would change a certifier's bounds.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.graph import Affine, Elementwise, InnerProduct, Layer, Pool, Term
from flowcert_engine.network.maps import Convolution, Dense, Diagonal, Sparse
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.weights import (
    bias_of,
    dense_term,
    make_affine,
    make_term,
    matrix_of,
    sparse_term,
    weights_of,
)

# Up to this size a dense matrix is quicker than a sparse one, and spares importing scipy.
SMALL_MATRIX = 2**12


def simplify(layers: Sequence[Layer], output: int) -> tuple[Layer, ...]:
    """The layers that `output` needs, which is last among them."""
    needed = _needed(layers, output)
    if len(needed) == 1:
        size = needed[0].size
        identity = Term(0, Diagonal(np.ones(size)))
        return needed[0], Affine(needed[0].name, (identity,), np.zeros(size))
    readers = Counter(source for layer in needed for source in layer.sources)
    for position, layer in enumerate(needed):
        if isinstance(layer, Affine):
            for term in layer.terms:
                inner = needed[term.source]
                if isinstance(inner, Affine) and readers[term.source] == 1:
                    layer = _absorbed(layer, term, inner) or layer
            needed[position] = layer
    return tuple(map(_compact, _needed(needed, len(needed) - 1)))


def _needed(layers: Sequence[Layer], output: int) -> list[Layer]:
    used = {0, output}
    for position in range(output, 0, -1):
        if position in used:
            used.update(layers[position].sources)
    number = {old: new for new, old in enumerate(sorted(used))}
    return [with_sources(layers[old], number) for old in number]


def with_sources(layer: Layer, number: Mapping[int, int]) -> Layer:
    """The same layer, reading `number[source]` for each source."""
    match layer:
        case Affine():
            terms = tuple(replace(term, source=number[term.source]) for term in layer.terms)
            return replace(layer, terms=terms)
        case Elementwise():
            return replace(layer, sources=tuple(number[source] for source in layer.sources))
        case InnerProduct():
            return replace(layer, sources=(number[layer.sources[0]], number[layer.sources[1]]))
        case Pool():
            return replace(layer, source=number[layer.source])
    return layer


def _absorbed(outer: Affine, term: Term, inner: Affine) -> Affine | None:
    """`outer` with the terms of `inner` in place of the term that reads it, if that only picks."""
    if not isinstance(term.weights, Diagonal | Sparse) or set(inner.sources) & set(outer.sources):
        return None
    rows, columns, _ = term.weights.entries()
    if term.weights.fan_in != 1 or np.bincount(columns).max() > 1:
        return None
    picked, place = np.full(outer.size, -1), np.full(outer.size, -1)
    picked[rows], place[rows] = columns, np.arange(len(rows))
    scale = weights_of(term).take(place)
    terms = [each for each in outer.terms if each is not term]
    for each in inner.terms:
        if (scaled := _picked_rows(each, picked, scale)) is None:
            return None
        terms.append(scaled)
    # Picking one step of a sequence leaves nothing of the terms for the others.
    terms = [each for each in terms if each.weights.values.size] or terms
    bias = bias_of(outer) + bias_of(inner).take(picked) * scale
    if not (bias.is_finite() and all(weights_of(each).is_finite() for each in terms)):
        return None
    return make_affine(inner.name if len(outer.terms) == 1 else outer.name, terms, bias)


def some_neurons(layer: Affine, picked: Indices) -> Affine | None:
    """A layer of just these, reading only what they read. None if it would break up a kernel."""
    terms = [_picked_rows(term, picked, reals(np.ones(len(picked)))) for term in layer.terms]
    if None in terms:
        return None
    live = [term for term in terms if term and weights_of(term).nonzero().any()]
    return make_affine(layer.name, live, bias_of(layer).take(picked)) if live else None


def _picked_rows(term: Term, picked: Indices, scale: Reals) -> Term | None:
    """The term whose row i is `scale[i]` times row `picked[i]`, or zero where that is -1."""
    structure, weights = term.weights, weights_of(term)
    in_place = np.array_equal(picked, np.arange(structure.shape[0]))
    if in_place and scale.equals(1):
        return term
    if isinstance(structure, Convolution):
        factors = scale.reshape(len(structure.values), -1).per_row() if in_place else None
        if factors is None:
            return None
        return make_term(term.source, structure, weights * factors.reshape(-1, 1, 1, 1))
    if isinstance(structure, Dense):
        if len(picked) > 4 * structure.shape[0]:
            return None
        return dense_term(term.source, weights.take(picked, axis=0) * scale.reshape(-1, 1))
    rows, columns, _ = structure.entries()
    new_row = np.full(structure.shape[0], -1)
    new_row[picked[picked >= 0]] = np.flatnonzero(picked >= 0)
    kept = np.flatnonzero(new_row[rows] >= 0)
    kept = kept[np.argsort(new_row[rows[kept]], kind="stable")]
    rows, shape = new_row[rows[kept]], (len(picked), structure.shape[1])
    return sparse_term(
        term.source, shape, rows, columns[kept], weights.take(kept) * scale.take(rows)
    )


def _compact(layer: Layer) -> Layer:
    if not isinstance(layer, Affine):
        return layer
    terms = [
        dense_term(term.source, matrix_of(term))
        if isinstance(term.weights, Sparse) and layer.size * term.weights.inputs <= SMALL_MATRIX
        else term
        for term in layer.terms
    ]
    return replace(layer, terms=tuple(terms))
